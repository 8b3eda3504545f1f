"""The rule file that scripts a simulated model."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from canaryone.config import yaml_tree
from canaryone.config.fields import AnyText, Duration, FilledText, OneOrMore, Params
from canaryone.config.validation import NestedError, validate
from canaryone.model.base import Section
from canaryone.model.usage import Price

Phrases = Annotated[list[FilledText], OneOrMore]
WholeNumber = Annotated[int, Field(ge=0, le=10**9)]


class Conditions(Section):
    """What to look for in a request. Text is matched as it is written, anywhere in its place."""

    system: Phrases = []
    """In the system prompt."""
    user: Phrases = []
    """In any user message."""
    last: Phrases = []
    """In the last message, be it the user's or a tool's."""
    result: Phrases = []
    """In any tool result."""
    model: Phrases = []
    """In the name of the model that the client asked for."""
    tool: Phrases = []
    """A tool of this name is offered."""
    called: Phrases = []
    """A tool of this name was called earlier in the conversation."""
    turn: Annotated[list[Annotated[int, Field(ge=1)]], OneOrMore] = []
    """The reply asked for is one of these in its conversation, counting from 1."""


class ScriptedToolCall(Section):
    name: FilledText
    arguments: Params = {}


class ScriptedUsage(Section):
    """Counts to report in place of those that follow from the request's and the reply's size."""

    input: WholeNumber | None = None
    """Cache reads included."""
    cache_read: WholeNumber | None = None
    output: WholeNumber | None = None


class ScriptedError(Section):
    status: Annotated[int, Field(ge=400, le=599)]
    message: FilledText = "The rule file scripts this error."
    retry_after: Annotated[int, Field(ge=0)] | None = None
    """Seconds, sent as Retry-After."""


def _named_calls(value: Any) -> Any:
    calls = value if isinstance(value, list) else [value]
    return [{"name": call} if isinstance(call, str) else call for call in calls] if value else value


def _status(value: Any) -> Any:
    return {"status": value} if isinstance(value, str) else value


class Rule(Section):
    when: Conditions = Field(default_factory=Conditions)
    """All of these must hold."""
    unless: Conditions = Field(default_factory=Conditions)
    """None of these may hold."""
    chance: Annotated[float, Field(ge=0, le=1)] = 1
    """Otherwise the later rules are tried."""
    delay: Duration | None = None
    think: FilledText | None = None
    say: Annotated[list[AnyText], OneOrMore] = []
    """Of several texts, one is drawn."""
    call: Annotated[list[ScriptedToolCall], BeforeValidator(_named_calls)] = []
    stop: Literal["length", "refusal"] | None = None
    tokens: ScriptedUsage = Field(default_factory=ScriptedUsage)
    error: Annotated[ScriptedError | None, BeforeValidator(_status)] = None

    @model_validator(mode="after")
    def _has_one_answer(self) -> Self:
        if self.error is None and not (self.say or self.call or self.think):
            raise ValueError("this rule gives no answer. Add `say`, `call` or `error`")
        stray = sorted({"think", "say", "call", "stop", "tokens"} & self.model_fields_set)
        if self.error and stray:
            raise NestedError((stray[0],), "a rule with `error` sends no reply. Keep one of the two")
        return self

    @property
    def takes_everything(self) -> bool:
        return self.chance == 1 and not any(wanted for _, wanted in (*self.when, *self.unless))


class RuleFile(Section):
    """The first rule that matches a request answers it."""

    seed: int | None = None
    price: Price | None = None
    rules: Annotated[list[Rule], Field(min_length=1), OneOrMore]

    @model_validator(mode="after")
    def _all_can_be_reached(self) -> Self:
        for index, rule in enumerate(self.rules[:-1]):
            if rule.takes_everything:
                raise NestedError(
                    ("rules", index),
                    "this rule answers every request, so those below it never would. "
                    "Move it to the end, or give it `when` or `chance`",
                )
        return self


def load_rules(path: Path) -> RuleFile:
    document = yaml_tree.read(path, os.path.relpath(path))
    if document.data is None:
        raise document.error(1, "the rule file is empty. Start with `rules: [{say: Hello}]`.")
    return validate(RuleFile, document)
