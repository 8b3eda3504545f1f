"""The one retry policy: when to try again, and how a lane slows down."""

import asyncio
import math
import random
import time
from collections import deque
from collections.abc import Mapping
from contextlib import AbstractContextManager
from email.utils import parsedate_to_datetime

from canaryone.wire.model import Failure

FIRST_DELAY_S = 0.5
LONGEST_BACKOFF_S = 30
LONGEST_WAIT_S = 120
"""A provider that asks for more is down, as far as one run is concerned."""


def backoff(retries_so_far: int) -> float:
    return min(LONGEST_BACKOFF_S, FIRST_DELAY_S * 2.0**retries_so_far) * random.uniform(0.5, 1)


def asked_delay(headers: Mapping[str, str], failure: Failure) -> float | None:
    """How long the provider wants us to wait."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if (seconds := _seconds(headers.get(name, ""), unit)) is not None:
            return seconds
    return failure.retry_after


def _seconds(text: str, unit: float) -> float | None:
    try:
        seconds = float(text) * unit
    except ValueError:
        try:
            seconds = parsedate_to_datetime(text).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return max(0, seconds) if math.isfinite(seconds) else None


class Throttle:
    """A lane's queue. A rate limit halves the calls in flight, and each success lets one more in."""

    def __init__(self, concurrency: int | None) -> None:
        self._most = self._limit = concurrency or math.inf
        self._under_way = 0
        self._resume_at = 0.0
        self._queue: deque[asyncio.Future[None]] = deque()

    async def enter(self, waiting: AbstractContextManager[None]) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._queue.append(turn)
        self._admit()
        if turn.done() and self._resume_at <= time.monotonic():
            return
        try:
            with waiting:
                await turn
                while (pause := self._resume_at - time.monotonic()) > 0:
                    await asyncio.sleep(pause)
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            raise

    def leave(self) -> None:
        self._under_way -= 1
        self._admit()

    def slow_down(self, pause_s: float) -> None:
        self._limit = max(1, min(self._limit, (self._under_way + 1) // 2))
        self._resume_at = max(self._resume_at, time.monotonic() + pause_s)

    def speed_up(self) -> None:
        self._limit = min(self._most, self._limit + 1)

    def _admit(self) -> None:
        while self._queue and self._under_way < self._limit:
            if not (turn := self._queue.popleft()).cancelled():
                self._under_way += 1
                turn.set_result(None)
