"""Turn Ctrl-C, SIGTERM and a closed terminal into one orderly cancellation."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")


def run_interruptibly(work: Coroutine[Any, Any, T]) -> T:
    """Raises KeyboardInterrupt if the work gave way to the cancellation instead of returning."""

    async def supervise() -> T:
        task = asyncio.create_task(work)
        interrupted = False

        def interrupt() -> None:
            # A second cancellation would cut short the clean-up that ends the children.
            nonlocal interrupted
            if not interrupted:
                interrupted = task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Under nohup, a hang-up is meant to be ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, interrupt)
        return await task

    try:
        return uvloop.run(supervise())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
