"""Read a provider's response for as long as its reply needs, and no longer."""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable
from time import monotonic
from types import TracebackType
from typing import Literal, Self

import aiohttp

from canaryone.providers.faults import MISDIRECTED
from canaryone.proxy.upstream import NETWORK_ERRORS
from canaryone.wire.limits import MAX_STREAM_BYTES, MIB
from canaryone.wire.model import Failure

ReadState = Literal["going", "done", "failed"]
Feed = Callable[[bytes], Awaitable[ReadState]]

_PAUSE_S = 0.2
"""How long a server may take over the next bytes, once its reply has ended or failed."""
_AFTER_ERROR_S = 2
is_keep_alive = re.compile(rb"(\s++|:.*\n|event: ?ping\s+data:.*\n)*+").fullmatch

SILENCE_LIMIT_S = 600


async def read_reply(response: aiohttp.ClientResponse, feed: Feed) -> Failure | None:
    """Gives a failure that the body's reader cannot see. Raises one of NETWORK_ERRORS."""
    if 300 <= response.status < 400:
        address = response.headers.get("location", "another address").partition("?")[0]
        return Failure(f"it redirects to {address}, and redirects are not followed", MISDIRECTED)
    size, progress = 0, "going"
    while progress == "going" and (chunk := await response.content.readany()):
        if (size := size + len(chunk)) > MAX_STREAM_BYTES:
            return Failure(f"the reply is over the limit of {MAX_STREAM_BYTES // MIB} MiB", "too_large")
        progress = await feed(chunk)
    if progress == "failed":
        # The usage may follow an error.
        with contextlib.suppress(*NETWORK_ERRORS):
            async with asyncio.timeout(_AFTER_ERROR_S):
                while progress != "done" and size < MAX_STREAM_BYTES:
                    if not (chunk := await asyncio.wait_for(response.content.readany(), _PAUSE_S)):
                        break
                    size, progress = size + len(chunk), await feed(chunk)
    return None


async def release_connection(response: aiohttp.ClientResponse) -> None:
    """A connection is used again only if its response's last bytes have come."""
    async with response:
        if not response.closed:
            with contextlib.suppress(*NETWORK_ERRORS):
                await asyncio.wait_for(response.content.wait_eof(), _PAUSE_S)


class IdleTimeout:
    """Raises TimeoutError once a single wait has lasted the limit. aiohttp's sets a timer for each chunk."""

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
