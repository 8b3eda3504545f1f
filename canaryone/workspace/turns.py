"""Very quick trials take turns in the first worktree, where making more would cost more than it saves."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

MAX_WAIT_S = 1.0
SLOW_TRIAL_S = 0.25
# The loop rounds a far shorter wait down to a busy one, which stops the idle clock and so never ends.
_SHORTEST_WAIT_S = 0.005


def _idle_clock() -> float:
    """It runs while this process waits. Its own work is done no sooner with more worktrees."""
    return time.monotonic() - time.process_time()


class WorktreeTurns:
    """Lets one trial in at a time, until one is slow or the time lost would have paid for more worktrees."""

    def __init__(self) -> None:
        self._inside = self._waiting = 0
        self._making_s: float | None = None
        self._idle_at_first = self._idle_at_turn = 0.0
        self._news = asyncio.Event()

    def made(self, seconds: float) -> None:
        """Say how long a worktree took to make."""
        if self._making_s is None:
            self._making_s = seconds
            self._idle_at_first = self._idle_at_turn = _idle_clock()
            self._news.set()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        await self._wait()
        if not self._inside:
            self._idle_at_turn = _idle_clock()
        self._inside += 1
        try:
            yield
        finally:
            self._inside -= 1
            self._news.set()

    async def _wait(self) -> None:
        self._waiting += 1
        try:
            while self._inside and (left := self._wait_left_s()) != 0:
                self._news.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(left):
                        await self._news.wait()
        finally:
            self._waiting -= 1

    def _wait_left_s(self) -> float | None:
        """None until the first worktree is there."""
        if self._making_s is None:
            return None
        paid_for = self._idle_at_first + min(self._making_s * self._waiting, MAX_WAIT_S)
        left = min(paid_for, self._idle_at_turn + SLOW_TRIAL_S) - _idle_clock()
        return left if left >= _SHORTEST_WAIT_S else 0
