"""A task as the config states it."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from canaryone.config.fields import (
    AnyText,
    Argument,
    Command,
    Dollars,
    Duration,
    FilledText,
    Name,
    OneOrMore,
    Params,
    Pattern,
    RelativePath,
    Variable,
)
from canaryone.config.validation import NestedError
from canaryone.model.base import Section

MAX_RUNS = 1000

Kind = Literal["prompt", "run", "ask"]
Runs = Annotated[int, Field(ge=1, le=MAX_RUNS)]
Paths = Annotated[list[RelativePath], OneOrMore]

_KINDS: tuple[Kind, ...] = ("prompt", "run", "ask")
_ONLY_FOR = {"agent": "prompt", "system": "ask", "system_file": "ask", "params": "ask"}


class Agent(Section):
    """The program that works on a `prompt` task."""

    name: Literal["claude-code", "codex"] | None = None
    command: Command | None = None
    """Your own agent. It gets the prompt on stdin and in $CANARYONE_PROMPT_FILE."""
    args: list[Argument] = []
    """Extra arguments."""

    @model_validator(mode="after")
    def _is_one_program(self) -> Self:
        if (self.name is None) == (self.command is None):
            raise ValueError("give either `name` (claude-code or codex) or `command`")
        return self


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


class Verifier(Section):
    """One check. The text checks read an `ask` task's reply, or what the agent or command printed."""

    run: Command | None = None
    """A shell command; exit 0 passes. The reply is in $CANARYONE_ANSWER_FILE."""
    contains: FilledText | None = None
    not_contains: FilledText | None = None
    equals: AnyText | None = None
    """Space around the reply is ignored."""
    regex: Pattern | None = None
    """A Python regular expression, searched for anywhere in the reply."""

    @property
    def check(self) -> tuple[str, str]:
        """The kind of check and its argument."""
        return next((kind, value) for kind, value in self if value is not None)

    @model_validator(mode="after")
    def _is_one_check(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError(
                "each entry holds one of run, contains, not_contains, equals or regex, with a value. "
                "Start each with its own `- `"
            )
        return self


class Defaults(Section):
    """What every task gets unless it says otherwise."""

    runs: Runs = 10
    """Trials per cell in `record` and `run`."""
    timeout: Duration = 360.0
    """Like 90s or 6m; for the agent or command, and again for each verifier."""
    budget: Dollars | None = None
    """USD for all trials of one task in one run."""
    agent: Annotated[Agent | None, BeforeValidator(_named)] = None
    """claude-code, codex, {name: codex, args: [...]} or {command: ./my-agent}."""
    env: dict[Variable, Argument] = {}
    """Extra variables. A value may name one that canaryone sets, like ${OPENAI_BASE_URL}."""


class Task(Defaults):
    """One job with a pass/fail check."""

    name: Name
    prompt: FilledText | None = None
    """A coding agent works on this in the repository."""
    run: Command | None = None
    """One of your own tests that calls a model; exit 0 passes."""
    ask: FilledText | None = None
    """One streamed call with this user message."""
    system: FilledText | None = None
    system_file: RelativePath | None = None
    params: Params = {}
    """Request fields for an `ask` task, in OpenAI Chat's names."""
    setup: Command | None = None
    """A git ref to start from; default: the working tree as it is now."""
    protect: Paths = []
    """Put back before verifying; a change to them is reported."""
    hidden: Paths = []
    """Absent while the agent works, present for the verifiers."""
    services: Annotated[list[Name], OneOrMore] = []
    verify: Annotated[list[Verifier], OneOrMore] = []
    tags: Annotated[list[Name], OneOrMore] = []

    @property
    def kind(self) -> Kind:
        return next(kind for kind in _KINDS if getattr(self, kind) is not None)

    @property
    def needs_worktree(self) -> bool:
        return self.kind != "ask" or any(verifier.run for verifier in self.verify)

    def with_defaults(self, defaults: Defaults) -> "Task":
        inherited = {key: value for key, value in defaults if key not in self.model_fields_set}
        if self.kind != "prompt":
            inherited["agent"] = None
        return self.model_copy(update=inherited | {"env": defaults.env | self.env})

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError(f"task {self.name} needs exactly one of `prompt`, `run` and `ask`")
        for key, kind in _ONLY_FOR.items():
            if getattr(self, key) and self.kind != kind:
                raise NestedError((key,), f"only `{kind}` tasks take this key. Remove it")
        if self.system and self.system_file:
            raise NestedError(("system_file",), "`system` is set as well. Keep one of the two")
        if self.kind == "prompt" and not self.verify:
            raise ValueError(f"task {self.name} has nothing to check the agent's work. Add `verify`")
        for key in ("setup", "protect", "hidden", "services"):
            if getattr(self, key) and not self.needs_worktree:
                raise NestedError(
                    (key,), "this has no effect on an `ask` task with no `run` verifier. Remove it"
                )
        return self
