"""The checks that decide whether a trial passed."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from canaryone.config.keys import Masker
from canaryone.config.tasks import Task
from canaryone.model.trial import CheckResult
from canaryone.runner.processes.command import ProcessResult, excerpt, how_it_ended, run_process
from canaryone.runner.processes.threads import in_thread_uncancelled
from canaryone.runner.trial import regex_search
from canaryone.runner.trial.missing import require_started
from canaryone.workspace import disk

if TYPE_CHECKING:
    from canaryone.runner.trial.slots import Slot

MAX_OUTPUT_BYTES = 8000
REGEX_TIMEOUT_S = 10

_QUOTED_BYTES = 300
_FAULTS = {
    "contains": "The reply does not contain this text.",
    "not_contains": "The reply contains this text.",
    "equals": "The reply is not this text.",
    "regex": "Nothing in the reply matches.",
}


async def verify(
    task: Task, answer: str, slot: "Slot | None", env: Mapping[str, str], masker: Masker, diff: bytes = b""
) -> list[CheckResult]:
    """Run every verifier, in order, also after one has failed."""
    checks = []
    agents_part = f"{task.prompt or answer}\n{diff.decode(errors='replace')}"
    for kind, argument in (verifier.check for verifier in task.verify):
        if kind == "run":
            assert slot, "a task with a `run` verifier has a worktree"
            ended = await _command(argument, task, masker.text(answer), slot, env)
            require_started(argument, ended, agents_part)
            passed, output = ended.returncode == 0, _output(ended, masker)
        else:
            passed, output = await _text(kind, argument, task, answer, masker)
        checks.append(CheckResult(kind=kind, argument=masker.text(argument), passed=passed, output=output))
    return checks


async def _command(
    command: str, task: Task, answer: str, slot: "Slot", env: Mapping[str, str]
) -> ProcessResult:
    answer_file = await in_thread_uncancelled(_write_answer, slot.scratch, answer)
    env = {**env, "CANARYONE_ANSWER_FILE": str(answer_file)}
    return await run_process(command, cwd=slot.cwd, env=env, timeout=task.timeout, merged=True)


def _output(ended: ProcessResult, masker: Masker) -> str:
    output = excerpt(masker.data(ended.stdout + ended.stderr), MAX_OUTPUT_BYTES)
    if ended.timed_out or (ended.returncode and not output):
        output = f"{output}\nThe command {how_it_ended(ended)}.".lstrip()
    return output


def _write_answer(scratch: Path, answer: str) -> Path:
    # The agent may have removed the folder, or left a link where the file goes.
    path = scratch / "answer.txt"
    disk.make_folder(str(scratch))
    disk.remove(str(path))
    path.write_bytes(answer.encode(errors="replace"))
    return path


async def _text(kind: str, argument: str, task: Task, answer: str, masker: Masker) -> tuple[bool, str]:
    if kind == "regex":
        limit = min(task.timeout, REGEX_TIMEOUT_S)
        if (passed := await regex_search.search(argument, answer, limit)) is None:
            return False, f"The search did not finish in {limit:g} s. Simplify nested repeats like (a+)+."
    elif kind == "equals":
        passed = answer.strip() == argument.strip()
    else:
        passed = (argument in answer) == (kind == "contains")
    if passed:
        return True, ""
    reply = excerpt(masker.text(answer).encode(errors="replace"), _QUOTED_BYTES)
    return False, f"{_FAULTS[kind]} " + (f"It was:\n{reply}" if reply else "It was empty.")
