"""What the runner and an agent's driver hand each other."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from canaryone.agents.login import Login
from canaryone.config.keys import Keys
from canaryone.model.usage import Tokens


@dataclass(frozen=True)
class AgentInput:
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
    declared: Collection[str] = ()
    """The variables that the task's `env` sets, as opposed to those inherited from the user's shell."""


@dataclass(frozen=True)
class Launch:
    command: str | list[str]
    """A shell line, or a program and its arguments."""
    env: dict[str, str] = field(repr=False)
    stdin: bytes
    notes: list[str] = field(default_factory=list)
    login: Login = field(default_factory=Login, repr=False)

    @property
    def secrets(self) -> list[str]:
        """What to mask. Read it after the agent has ended, since the agent may have renewed its tokens."""
        return self.login.secrets()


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
    notes: list[str] = field(default_factory=list)


class Driver(Protocol):
    def identify(self, env: Mapping[str, str], folder: Path) -> str:
        """The agent's name and version. Blocks; raises CannotRun if it is missing or does not start."""

    def launch(self, given: AgentInput) -> Launch:
        """Write the trial's settings into its scratch folder, and say what to start. Blocks."""

    def report(self, launch: Launch, returncode: int | None, stdout: bytes, stderr: bytes) -> AgentReport:
        """Read what the agent printed. A `returncode` of None means that it was stopped."""
