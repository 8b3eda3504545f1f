"""A limit on a provider's silence. aiohttp's own sets a new timer for every chunk of a stream."""

import asyncio
from time import monotonic
from types import TracebackType
from typing import Self

SILENCE_LIMIT_S = 600


class IdleTimeout:
    """Its block raises TimeoutError once a single wait has lasted the limit."""

    async def __aenter__(self) -> Self:
        self.waiting_since: float | None = monotonic()
        """None while it is we, or our client, who take the time."""
        self._timeout = await asyncio.timeout(None).__aenter__()
        self._check()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._timer.cancel()
        await self._timeout.__aexit__(kind, error, trace)

    def _check(self) -> None:
        left = SILENCE_LIMIT_S - (monotonic() - self.waiting_since if self.waiting_since else 0)
        if left > 0:
            self._timer = asyncio.get_running_loop().call_later(left, self._check)
        else:
            self._timeout.reschedule(0)
