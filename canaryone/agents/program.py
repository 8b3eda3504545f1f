"""What all agents share as programs: their version, their output, and failing to start."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from canaryone.agents.driver import AgentReport
from canaryone.errors import CannotRun

# A call may wait long in the proxy's queue. The trial's own timeout is the one that counts.
CALL_TIMEOUT_MS = 3_600_000
# Both agents soon go on without a slow MCP server, so the machine's load would decide which tools they get.
MCP_WAIT_MS = 30_000

_VERSION_TIMEOUT_S = 60
_TAIL_BYTES = 400


class Program(NamedTuple):
    command: str
    install: str
    logins: tuple[str, ...]
    """The variables that can log it in. The last is the plain API key."""


PROGRAMS = {
    "claude-code": Program(
        "claude",
        "npm install -g @anthropic-ai/claude-code",
        ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"),
    ),
    "codex": Program("codex", "npm install -g @openai/codex", ("CODEX_ACCESS_TOKEN", "CODEX_API_KEY")),
}


def name_and_version(agent: str, env: Mapping[str, str], folder: Path) -> str:
    program, install = PROGRAMS[agent].command, f"Install it with `{PROGRAMS[agent].install}`."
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
    version = re.search(rb"\d+\.\d+[\w.+-]*", done.stdout)
    if done.returncode or not version:
        raise CannotRun(f"The agent `{program}` does not start: {stderr_tail(done.stderr)}. {install}")
    return f"{agent} {version[0].decode()}"


def refused_to_start(program: str, returncode: int | None, stderr: bytes) -> AgentReport:
    """The report of an agent that printed no event at all."""
    if returncode is None:
        return AgentReport(error=f"The agent `{program}` had not started when its time ran out.")
    return AgentReport(
        unstartable=f"The agent `{program}` does not start: {stderr_tail(stderr)}. "
        "Check its `args` and the project's settings for it, or update it."
    )


def stderr_tail(stderr: bytes) -> str:
    words = stderr[-_TAIL_BYTES:].decode(errors="replace").split()
    # The rest of a key that was cut in two would escape the masker.
    whole = words[1:] if len(stderr) > _TAIL_BYTES else words
    return " ".join(whole).rstrip(".") or "it printed no reason"


def events(stdout: bytes) -> Iterator[dict[str, Any]]:
    """Each JSON line. Long output has lost its middle, so other lines are expected."""
    for line in stdout.splitlines():
        if line.startswith(b"{"):
            with suppress(ValueError):
                yield json.loads(line)
