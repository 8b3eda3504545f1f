"""Running a command so that it can neither outlive its trial, hang the run nor fill the memory."""

import asyncio
import errno
import os
import re
import selectors
import subprocess
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from canaryone.process import tree
from canaryone.process.cancellation import in_thread, in_thread_uncancelled

HEAD_BYTES = 256 << 10
TAIL_BYTES = 768 << 10
_WORD_AT_START = re.compile(rb"""[^\s"']*""")


_READ_BYTES = 1 << 16
_OUT_OF_RESOURCES = (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM)
_DRAIN_S = 0.25


class BoundedOutput:
    """The start and end of a stream."""

    def __init__(self, head: int = HEAD_BYTES, tail: int = TAIL_BYTES) -> None:
        self._head, self._tail = head, tail
        self._kept = bytearray()
        self._total = 0

    def add(self, data: bytes) -> None:
        self._total += len(data)
        self._kept += data
        if len(self._kept) > self._head + 2 * self._tail:
            del self._kept[self._head : -self._tail]

    def value(self) -> bytes:
        if self._total <= self._head + self._tail:
            return bytes(self._kept)
        # A key that is cut in two would escape the masker, so the cut takes whole words.
        head = _WORD_AT_START.sub(b"", self._kept[: self._head][::-1], count=1)[::-1]
        tail = _WORD_AT_START.sub(b"", self._kept[-self._tail :], count=1)
        return _around_gap(bytes(head), bytes(tail), self._total)


def _around_gap(head: bytes, tail: bytes, total: int) -> bytes:
    return head + f"\n[{total - len(head) - len(tail):,} bytes left out]\n".encode() + tail


def excerpt(output: bytes, limit: int) -> str:
    """At most about `limit` bytes of masked output. Most come from the end, where errors are."""
    if len(output) > limit:
        output = _around_gap(output[: limit // 4], output[limit // 4 - limit :], len(output))
    return output.decode(errors="replace").strip()


class Child:
    """A command and all that it starts. Threads serve it, so a flood of output never reaches the loop."""

    def __init__(self) -> None:
        self.stdout, self.stderr = BoundedOutput(), BoundedOutput()
        self.exited: asyncio.Future[int] = asyncio.Future()
        self._mark = tree.new_mark()
        self._process: subprocess.Popen[bytes] | None = None
        self._stop_reading_at = float("inf")

    @asynccontextmanager
    async def running(
        self,
        command: str | list[str],
        cwd: Path,
        env: Mapping[str, str],
        stdin: bytes,
        merged: bool,
    ) -> AsyncIterator[None]:
        words = ["/bin/sh", "-c", command] if isinstance(command, str) else command
        try:
            await in_thread_uncancelled(self._start, words, cwd, env, stdin, merged)
            self.exited = in_thread(self._wait)
            yield
        finally:
            await in_thread_uncancelled(self._end)

    def _start(self, words: list[str], cwd: Path, env: Mapping[str, str], stdin: bytes, merged: bool) -> None:
        # From a file, input cannot block us on a child that never reads it.
        with tempfile.TemporaryFile() as source:
            source.write(stdin)
            source.seek(0)
            try:
                self._process = subprocess.Popen(
                    tree.marked(words, self._mark),
                    cwd=cwd,
                    env=env,
                    bufsize=0,
                    stdin=source,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT if merged else subprocess.PIPE,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                # As an exit code, the machine's trouble would count against the agent.
                if getattr(error, "errno", None) in _OUT_OF_RESOURCES:
                    raise
                self.stderr.add(f"Cannot start {words[0]}: {error}\n".encode(errors="replace"))
                return
        self._reader = threading.Thread(target=self._read, args=(self._process,), daemon=True)
        self._reader.start()

    def _wait(self) -> int:
        return self._process.wait() if self._process else 126

    def _end(self) -> None:
        if self._process:
            tree.end_command(self._mark, self._process.pid)
            # The pipes close with the tree, unless one was handed to a process that is not ours.
            self._stop_reading_at = time.monotonic() + _DRAIN_S
            self._reader.join()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_DRAIN_S)

    def _read(self, process: "subprocess.Popen[bytes]") -> None:
        pipes = {
            pipe: into
            for pipe, into in ((process.stdout, self.stdout), (process.stderr, self.stderr))
            if pipe
        }
        with selectors.DefaultSelector() as selector:
            for pipe, capture in pipes.items():
                selector.register(pipe, selectors.EVENT_READ, capture)
            overdue = False
            while selector.get_map() and not overdue:
                overdue = time.monotonic() > self._stop_reading_at
                for key, _ in selector.select(_DRAIN_S):
                    if data := os.read(key.fd, _READ_BYTES):
                        key.data.add(data)
                    else:
                        selector.unregister(key.fileobj)
        for pipe in pipes:
            pipe.close()
