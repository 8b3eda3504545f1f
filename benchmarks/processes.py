"""Timing a command, and keeping a server up. Children inherit the namespace's empty environment."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

Command = Sequence[str | Path]

_START_S = 300


class WorkNotDone(Exception):
    """A side failed or skipped its work, so its time would mean nothing."""


def require(done: object, problem: str) -> None:
    if not done:
        raise WorkNotDone(problem)


@dataclass(frozen=True)
class Timed:
    seconds: float
    cpu_s: float
    """Children included."""
    peak_mb: float
    """Of the largest single process."""
    stdout: str


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def timed(command: Command, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> Timed:
    # Linux starts a child's peak memory at its parent's peak, so ours is set back first.
    Path("/proc/self/clear_refs").write_text("5")
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        began = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise WorkNotDone(
                f"{command} exited {process.returncode}:\n{_text(out)[-2000:]}{_text(err)[-2000:]}"
            )
        return Timed(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, _text(out))


@contextmanager
def serving(
    command: Command, ready: Callable[[], bool], cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            deadline = time.monotonic() + _START_S
            while not ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise WorkNotDone(f"{command} did not start:\n{_text(log)[-2000:]}")
                time.sleep(0.05)
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            process.wait()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def listening(port: int) -> Callable[[], bool]:
    def ready() -> bool:
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    return ready


def cpu_seconds(pid: int) -> float:
    """Of every thread of a live process and its children."""
    pids = [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
    # This is clock_getcpuclockid(3), which Python lacks. The times in /proc come in 10 ms steps.
    return sum(time.clock_gettime(~each << 3 | 2) for each in pids)
