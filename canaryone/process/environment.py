"""Where a trial runs its commands. It is the only way in which a trial starts a process."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from canaryone.process.child import Child


@dataclass(frozen=True)
class ProcessResult:
    returncode: int | None
    """None after a timeout; negative if a signal ended it."""
    timed_out: bool
    stdout: bytes
    stderr: bytes
    seconds: float


def how_it_ended(ended: ProcessResult) -> str:
    if ended.returncode is None:
        return f"timed out after {ended.seconds:.3g} s"
    return (
        f"was killed by signal {-ended.returncode}" if ended.returncode < 0 else f"exited {ended.returncode}"
    )


@dataclass(frozen=True)
class Environment:
    root: Path
    """The top of the worktree."""
    cwd: Path
    scratch: Path
    """The trial's own folder, outside the worktree."""
    variables: Mapping[str, str] = field(repr=False)

    @staticmethod
    def within(folder: Path, variables: Mapping[str, str]) -> "Environment":
        """For a command that needs no worktree."""
        return Environment(folder, folder, folder, variables)

    def with_variables(self, variables: Mapping[str, str]) -> Self:
        """The same place, with these variables and no others."""
        return replace(self, variables=variables)

    @asynccontextmanager
    async def start(
        self, command: str | list[str], stdin: bytes = b"", merged: bool = True
    ) -> AsyncIterator[Child]:
        """Start a shell line or a program. On leaving, however that happens, its whole tree is dead."""
        child = Child()
        async with child.running(command, self.cwd, self.variables, stdin, merged):
            yield child

    async def run(
        self,
        command: str | list[str],
        *,
        timeout: float,
        stdin: bytes = b"",
        uncounted: Callable[[], float] = lambda: 0.0,
        merged: bool = False,
    ) -> ProcessResult:
        """`uncounted` gives the seconds so far that do not count. `merged` sends stderr to stdout."""
        began = time.monotonic()
        async with self.start(command, stdin, merged) as child:
            while (
                not child.exited.done() and (left := timeout + uncounted() - (time.monotonic() - began)) > 0
            ):
                await asyncio.wait([child.exited], timeout=max(left, 0.01))
            returncode = child.exited.result() if child.exited.done() else None
            seconds = time.monotonic() - began
        return ProcessResult(
            returncode, returncode is None, child.stdout.value(), child.stderr.value(), seconds
        )
