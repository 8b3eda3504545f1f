"""Real provider replies, read in place. The list is empty where they are absent."""

import json

from support.shared import SHARED

FOLDER = SHARED / "recordings"
RECORDINGS = json.loads((FOLDER / "index.json").read_text()) if FOLDER.is_dir() else []


def recorded_bytes(recording):
    return (FOLDER / recording["file"]).read_bytes()
