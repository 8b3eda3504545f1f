"""What the runner and an agent's driver hand each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from canaryone.config.keys import Keys
from canaryone.providers.tokens import Tokens


@dataclass(frozen=True)
class Brief:
    """One trial, as its agent meets it."""

    prompt: str
    model: str | None
    cwd: Path
    root: Path
    """The top of the worktree."""
    scratch: Path
    """This trial's own folder, outside the worktree."""
    env: Mapping[str, str] = field(repr=False)
    base_url: str | None
    """The lane's proxy, without /v1. None on the `native` route."""
    key: str | None = field(repr=False)
    keys: Keys


@dataclass(frozen=True)
class Launch:
    command: str | list[str]
    """A shell line, or a program and its arguments."""
    env: dict[str, str] = field(repr=False)
    stdin: bytes
    notes: list[str] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list, repr=False)
    """What to mask in everything that the trial leaves behind."""


@dataclass(frozen=True)
class AgentReport:
    answer: str = ""
    error: str | None = None
    """An API, login or usage-limit error: not the agent's fault."""
    unstartable: str | None = None
    gave_up: str | None = None
    """It ran out of turns."""
    cost_usd: float | None = None
    tokens: Tokens | None = None
    models: list[str] = field(default_factory=list)


class Driver(Protocol):
    def identify(self, env: Mapping[str, str], folder: Path) -> str:
        """The agent's name and version. Blocks; raises CannotRun if it is missing or does not start."""

    def launch(self, brief: Brief) -> Launch:
        """Write the trial's settings into its scratch folder, and say what to start."""

    def report(self, launch: Launch, returncode: int | None, stdout: bytes, stderr: bytes) -> AgentReport:
        """Read what the agent printed. A `returncode` of None means that it was stopped."""
