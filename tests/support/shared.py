"""Files kept beside the repository. Tests that need them skip where they are absent."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared, with the recordings, is absent")
