"""The small git repository that the demo works in."""

import json
import shlex
import sys
import tempfile
from pathlib import Path

from canaryone.errors import UsageError
from canaryone.workspace.git import git

FILES = Path(__file__).parent / "shop"

_AGENT = "python3 -S agent.py"
_IDENTITY = ("-c", "user.name=canaryone demo", "-c", "user.email=demo@example.invalid")


def create(folder: Path | None) -> Path:
    """Fill a new or empty folder, by default a temporary one, and commit it."""
    folder = (folder or Path(tempfile.mkdtemp(prefix="canaryone-demo-"))).resolve()
    if folder.exists() and any(folder.iterdir()):
        raise UsageError(f"{folder} is not empty. Name a new folder, or none for a temporary one.")
    for source in FILES.rglob("*"):
        if source.is_file() and "__pycache__" not in source.parts:
            target = folder / source.relative_to(FILES)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(source.read_bytes())
    # There may be no python3 on the PATH.
    command = _AGENT.replace("python3", shlex.quote(sys.executable))
    replace(folder / "canaryone.yaml", _AGENT, json.dumps(command, ensure_ascii=False))
    git("init", "--template=", "--initial-branch=main", cwd=folder, private=True)
    commit(folder, "Add a support agent and its tasks")
    return folder


def commit(folder: Path, subject: str) -> None:
    git("add", "--all", cwd=folder, private=True)
    git(*_IDENTITY, "commit", "--message", subject, cwd=folder, private=True)


def replace(path: Path, old: str, new: str) -> None:
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
