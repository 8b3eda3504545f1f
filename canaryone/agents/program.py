"""What all agents share as programs: their version, their output, and failing to start."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from canaryone.errors import CannotRun

_VERSION_TIMEOUT_S = 60
_LAST_WORDS = 400


def version_of(program: str, package: str, env: Mapping[str, str], folder: Path) -> str:
    """What `program --version` prints."""
    install = f"Install it with `npm install -g {package}`."
    if not shutil.which(program, path=env.get("PATH", os.defpath)):
        raise CannotRun(f"The agent's command `{program}` is not on the PATH. {install}")
    # Even this writes into the agent's config folder, which must not be the user's.
    with tempfile.TemporaryDirectory(prefix="canaryone-") as config:
        try:
            done = subprocess.run(
                [program, "--version"],
                cwd=folder,
                env={**env, "CLAUDE_CONFIG_DIR": config, "CODEX_HOME": config},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_VERSION_TIMEOUT_S,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise CannotRun(f"The agent `{program}` does not start: {error}. {install}") from None
    if done.returncode or not done.stdout.strip():
        raise CannotRun(f"The agent `{program}` does not start: {last_words(done.stderr)}. {install}")
    return done.stdout.decode(errors="replace")


def last_words(stderr: bytes) -> str:
    text = stderr[-_LAST_WORDS:].decode(errors="replace")
    return " ".join(text.split()).rstrip(".") or "it printed no reason"


def events(stdout: bytes) -> Iterator[dict[str, Any]]:
    """Each JSON line. Long output has lost its middle, so other lines are expected."""
    for line in stdout.splitlines():
        if line.startswith(b"{"):
            with suppress(ValueError):
                yield json.loads(line)
