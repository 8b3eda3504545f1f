"""Turn an interrupt into one orderly cancellation, and let the work that must finish outlast it."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, ParamSpec, TypeVar

import uvloop

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

T = TypeVar("T")


def in_thread(
    work: Callable[Arguments, Value], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> "asyncio.Future[Value]":
    """On a thread of its own: in the loop's small pool, a long checkout could hold up a kill."""
    done: Future[Value] = Future()

    def run() -> None:
        try:
            done.set_result(work(*args, **kwargs))
        except BaseException as error:
            done.set_exception(error)

    done.set_running_or_notify_cancel()
    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(done)


async def in_thread_uncancelled(
    work: Callable[Arguments, Value], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Value:
    """A cancellation waits for the work, so that clean-up never races with it."""
    return await uncancelled(in_thread(work, *args, **kwargs))


async def uncancelled(work: Awaitable[Value]) -> Value:
    future, cancelled = asyncio.ensure_future(work), None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        future.exception()  # Marks a failure as seen; the cancellation outranks it.
        raise cancelled
    return future.result()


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
