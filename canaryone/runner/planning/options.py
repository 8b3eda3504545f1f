"""What the command line asks of a run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from canaryone.model.run import CommandName


@dataclass(frozen=True)
class Options:
    command: CommandName
    tasks: tuple[str, ...] = ()
    lanes: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    runs: int | None = None
    jobs: int | None = None
    budget: float | None = None
    timeout: float | None = None
    temperature: float | None = None
    seed: int | None = None
    disable_judge: bool = False
    no_preflight: bool = False
    resume: bool = False
    shard: tuple[int, int] | None = None
    merge: tuple[Path, ...] = ()
    outputs: tuple[Path, ...] = ()
    """Files that the command writes. They are not part of the code under test."""
    prune: bool = False
    baseline: str | None = None
    accept: bool = False
    strictness: Literal["normal", "strict", "lenient"] = "normal"
    blame: bool = False
