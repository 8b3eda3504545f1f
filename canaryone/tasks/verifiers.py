"""The checks that decide whether a trial passed: how each is written in the config, and what it does."""

import unicodedata
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, create_model, model_validator

from canaryone import disk, words
from canaryone.config.fields import AnyText, Command, FilledText, Pattern
from canaryone.config.keys import Masker
from canaryone.model.base import Section
from canaryone.model.trial import CaseResult, CheckResult
from canaryone.process.cancellation import in_thread_uncancelled
from canaryone.process.environment import Environment
from canaryone.process.output import error_line, excerpt, how_it_ended, was_cut
from canaryone.tasks import regex_search
from canaryone.tasks.answer import as_read, without_reasoning
from canaryone.tasks.kinds import Output
from canaryone.tasks.missing import require_started

if TYPE_CHECKING:
    from canaryone.tasks.task import Task

MAX_OUTPUT_BYTES = 8000
REGEX_TIMEOUT_S = 10

_QUOTED_BYTES = 300
_NAMED_CHARACTERS = 120


@dataclass(frozen=True)
class VerifierContext:
    """What a verifier has to look at."""

    task: "Task"
    output: Output
    environment: Environment | None
    """None if the task needs no worktree."""
    masker: Masker


@dataclass(frozen=True)
class Verifier:
    argument: Any
    """The type of its value in the config."""
    check: Callable[[Any, VerifierContext], Awaitable[tuple[bool, str]]]
    """Given that value: whether the trial passes, and why."""
    help: str | None = None
    is_command: bool = False
    """Its value is a shell line, which needs a worktree to run in."""


async def _run(command: str, context: VerifierContext) -> tuple[bool, str]:
    task, output, environment, masker = context.task, context.output, context.environment, context.masker
    assert environment
    answer = unicodedata.normalize("NFC", without_reasoning(output.answer))
    answer_file = await in_thread_uncancelled(_write_answer, environment.scratch, answer)
    environment = environment.with_variables(
        {**environment.variables, "CANARYONE_ANSWER_FILE": str(answer_file)}
    )
    ended = await environment.run(command, timeout=task.timeout, merged=True)
    require_started(command, ended, f"{task.prompt or output.answer}\n{output.diff.decode(errors='replace')}")
    said = excerpt(masker.data(ended.stdout + ended.stderr), MAX_OUTPUT_BYTES)
    if ended.timed_out or (ended.returncode and not said):
        said = f"{said}\nThe command {how_it_ended(ended)}.".lstrip()
    return ended.returncode == 0, said


def _write_answer(scratch: Path, answer: str) -> Path:
    # The agent may have removed the folder, or left a link where the file goes.
    path = scratch / "answer.txt"
    disk.make_folder(str(scratch))
    disk.remove(str(path))
    path.write_bytes(answer.encode(errors="replace"))
    return path


async def _contains(text: str, context: VerifierContext) -> tuple[bool, str]:
    answer, text = as_read(context.output.answer, text)
    return _on_reply(text in answer, "The reply does not contain this text.", answer, context)


async def _not_contains(text: str, context: VerifierContext) -> tuple[bool, str]:
    answer, text = as_read(context.output.answer, text)
    if was_cut(answer):
        return False, "The output is too long to be searched whole. Print less, or use a `run` check."
    return _on_reply(text not in answer, "The reply contains this text.", answer, context)


async def _equals(text: str, context: VerifierContext) -> tuple[bool, str]:
    answer, text = as_read(context.output.answer, text)
    if answer.strip() == text.strip():
        return True, ""
    return _on_reply(False, "The reply is not this text.", answer, context)


async def _regex(pattern: str, context: VerifierContext) -> tuple[bool, str]:
    answer, pattern = as_read(context.output.answer, pattern, pattern=True)
    limit = min(context.task.timeout, REGEX_TIMEOUT_S)
    if (found := await regex_search.search(pattern, answer, limit)) is None:
        return False, f"The search did not finish in {limit:g} s. Simplify nested repeats like (a+)+."
    return _on_reply(found, "Nothing in the reply matches.", answer, context)


def _on_reply(passed: bool, complaint: str, answer: str, context: VerifierContext) -> tuple[bool, str]:
    if not answer.strip():
        return False, "The reply was empty."
    if passed:
        return True, ""
    reply = excerpt(context.masker.text(answer).encode(errors="replace"), _QUOTED_BYTES)
    return False, f"{complaint} It was:\n{reply}"


VERIFIERS = {
    "run": Verifier(
        Command,
        _run,
        "A shell command; exit 0 passes. The reply is in $CANARYONE_ANSWER_FILE.",
        is_command=True,
    ),
    "contains": Verifier(FilledText, _contains),
    "not_contains": Verifier(FilledText, _not_contains),
    "equals": Verifier(AnyText, _equals, "Space around the reply is ignored."),
    "regex": Verifier(Pattern, _regex, "A Python regular expression, searched for anywhere in the reply."),
}
"""By its key in the config."""


class _OneCheck(Section):
    @property
    def kind(self) -> str:
        """Its key in VERIFIERS."""
        return next(kind for kind, value in self if value is not None)

    @property
    def argument(self) -> Any:
        return getattr(self, self.kind)

    @model_validator(mode="after")
    def _is_one_check(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError(
                f"each entry holds one of {words.choices(VERIFIERS)}, with a value. "
                "Start each with its own `- `"
            )
        return self


if TYPE_CHECKING:
    VerifyEntry = _OneCheck
else:
    VerifyEntry = create_model(
        "Verifier",
        __base__=_OneCheck,
        __doc__="One check. The text checks read an `ask` task's reply, "
        "or what the agent or command printed.",
        **{
            key: (each.argument | None, Field(None, description=each.help)) for key, each in VERIFIERS.items()
        },
    )


def check_failure(checks: Iterable[CheckResult]) -> str | None:
    """The first failed check, and what it saw."""
    for check in checks:
        if not check.passed:
            said = error_line(check.output) if VERIFIERS[check.kind].is_command else check.output
            return (
                f"check failed: {check.kind} `{words.shortened(check.argument, _NAMED_CHARACTERS)}`: {said}"
            )
    return None


async def verify(context: VerifierContext) -> list[CheckResult]:
    """Run every verifier of the task, in order, also after one has failed."""
    results = []
    for entry in context.task.verify:
        passed, said = await VERIFIERS[entry.kind].check(entry.argument, context)
        argument = context.masker.text(str(entry.argument))
        results.append(
            CheckResult(kind=entry.kind, argument=argument, passed=passed, output=context.masker.text(said))
        )
    return results


def as_cases(checks: Iterable[CheckResult]) -> list[CaseResult]:
    """Beside a test that always fails, the trial's own result would hide a check that broke."""
    return [
        CaseResult(
            name=f"check {number} ({check.kind})",
            status="pass" if check.passed else "fail",
            reason=check_failure([check]) or "",
        )
        for number, check in enumerate(checks, 1)
    ]
