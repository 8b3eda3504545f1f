"""Blocking work that must run to its end."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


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
