"""Tests that listen on one fixed port fail each other when trials run side by side."""

import asyncio
import errno
import re
import socket
from collections.abc import Awaitable, Callable

from canaryone.model.trial import Halt, Trial
from canaryone.tasks.kinds import KINDS, Output
from canaryone.tasks.task import Task
from canaryone.tasks.verifiers import VERIFIERS

PORT_CLASH = "a port that it listens on was taken while other trials ran, so it runs again, alone"

_TAKEN = re.compile(
    r"address (?:is )?(?:already )?in use|EADDRINUSE|AddrInUse|port is already allocated"
    r"|port \d+ (?:is|was) already (?:in use|used)|:\d+\S* is already used",
    re.IGNORECASE,
)
_PORT = re.compile(r"""(?:[\d\]:t ]:|port[:=]? ?|["'], )(80|\d{3,5})\b(?![:.]\d)""", re.IGNORECASE)
# Python's error names no port, but its traceback may.
_LISTENS = re.compile(r"(?:bind|listen|server)\(|server_address", re.IGNORECASE)

TrialEnd = tuple[Trial, Halt | None]


class FixedPorts:
    """Once a task has met a taken port, each of its trials runs alone. There, a clash is its own doing."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._alone: set[str] = set()
        self._running = 0
        self._entry = asyncio.Lock()
        self._none_running = asyncio.Event()

    async def run(
        self, task: Task, trial: Callable[[], Awaitable[TrialEnd]], output: Callable[[], Output]
    ) -> TrialEnd:
        """`output` gives the trial's, once it has ended."""
        if not task.needs_worktree:
            return await trial()
        async with self._entry:
            if task.name in self._alone or self._jobs == 1:
                while self._running:
                    self._none_running.clear()
                    await self._none_running.wait()
                return self._after_running_alone(task, await trial(), output())
            self._running += 1
        try:
            ended, halt = await trial()
        finally:
            self._running -= 1
            self._none_running.set()
        # Even a pass is void: its requests may have reached another trial's server.
        if (halt and halt.budget) or not _complaints(task, ended, output()):
            return ended, halt
        self._alone.add(task.name)
        return _void(ended, PORT_CLASH), None

    def _after_running_alone(self, task: Task, ended: TrialEnd, output: Output) -> TrialEnd:
        trial, halt = ended
        if self._jobs > 1:
            note = (
                f"Task {task.name} listens on a fixed port, so its trials ran one at a time. "
                "To run them side by side, listen on port 0, or start the server under `services`."
            )
            trial = trial.model_copy(update={"notes": [*trial.notes, note]})
        texts = _complaints(task, trial, output) if trial.status != "pass" else []
        lines = (
            line for line in "\n".join(texts).splitlines() if _TAKEN.search(line) or _LISTENS.search(line)
        )
        for port in sorted({int(port) for line in lines for port in _PORT.findall(line)}):
            if _is_taken(port):
                reason = f"port {port} is taken by a program outside this run. Stop that, or use another port"
                return _void(trial, reason), halt or Halt(reason)
        return trial, halt


def _void(trial: Trial, reason: str) -> Trial:
    update = {"status": "error", "reason": reason, "unexplained": False, "failure_before_call": None}
    return trial.model_copy(update=update)


def _complaints(task: Task, trial: Trial, output: Output) -> list[str]:
    """The outputs that speak of a taken port."""
    texts = [check.output for check in trial.checks if VERIFIERS[check.kind].is_command]
    # What a model said or read may quote such a line. After an error, the text is a service's.
    if KINDS[task.kind].text_is_command or trial.status == "error":
        texts.append(output.printed.decode(errors="replace"))
    # The search is slow, and output is often long.
    suspects = (text for text in texts if any(map(text.lower().__contains__, ("in use", "inuse", "already"))))
    return list(filter(_TAKEN.search, suspects))


def _is_taken(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError) as error:
        return getattr(error, "errno", None) == errno.EADDRINUSE
    return False
