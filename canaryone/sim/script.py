"""From rules and a request to a reply, with no I/O."""

import hashlib
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import groupby

import orjson

from canaryone.model.call import Stop
from canaryone.model.usage import Usage
from canaryone.sim.rules import Conditions, Rule, RuleFile
from canaryone.wire.estimate import estimate_input, estimate_output
from canaryone.wire.model import Event, Reasoning, Reply, Request, Role, Text, ToolCall, ToolResult


@dataclass(frozen=True, slots=True)
class KeyedRandom:
    """Chance that is fixed by its key, so that the order in which calls arrive changes nothing."""

    key: str

    def roll(self, purpose: str) -> float:
        return int(self.hex(purpose)[:13], 16) / 16**13

    def hex(self, purpose: str) -> str:
        return hashlib.blake2b(ascii((self.key, purpose)).encode(), digest_size=12).hexdigest()


class RequestFacts:
    """A request, in the terms that conditions use."""

    def __init__(self, request: Request, asked_model: str = "") -> None:
        parts = [part for message in request.messages for part in message.parts]
        roles = [message.role for message in request.messages]
        # Some protocols split one reply into several messages.
        self.turn = 1 + sum(role == "assistant" for role, _ in groupby(roles))
        self.last = _since_last_reply(request)
        self._places: dict[str, Container[str]] = {
            "system": _said_by("system", request),
            "user": _said_by("user", request),
            "last": self.last,
            "result": "\n".join(part.text for part in parts if isinstance(part, ToolResult)),
            "model": asked_model or request.model,
            "tool": {tool.name for tool in request.tools},
            "called": {part.name for part in parts if isinstance(part, ToolCall)},
        }

    def fit(self, rule: Rule) -> bool:
        return all(self._findings(rule.when)) and not any(self._findings(rule.unless))

    def _findings(self, conditions: Conditions) -> Iterator[bool]:
        if conditions.turn:
            yield self.turn in conditions.turn
        for name, place in self._places.items():
            for wanted in getattr(conditions, name):
                yield wanted in place


def _said_by(role: Role, request: Request) -> str:
    return "\n".join(message.text for message in request.messages if message.role == role)


def _since_last_reply(request: Request) -> str:
    # Parallel tool results are one message in some protocols and several in others.
    texts: list[str] = []
    for message in request.messages:
        if message.role == "assistant":
            texts.clear()
        elif message.role == "user":
            texts += [part.text for part in message.parts if isinstance(part, Text | ToolResult)]
    return "\n".join(texts)


def choose(rules: RuleFile, facts: RequestFacts, random: KeyedRandom) -> Rule | None:
    for index, rule in enumerate(rules.rules):
        if facts.fit(rule) and random.roll(f"rule {index}") < rule.chance:
            return rule
    return None


def compose(rule: Rule, request: Request, random: KeyedRandom) -> Reply:
    parts: list[Event] = [Reasoning(rule.think)] if rule.think else []
    if rule.say and (text := rule.say[int(random.roll("say") * len(rule.say))]):
        parts.append(Text(text))
    for index, call in enumerate(rule.call):
        parts.append(
            ToolCall(f"call_{random.hex(str(index))}", call.name, orjson.dumps(call.arguments).decode())
        )
    stop: Stop = rule.stop or ("tool_use" if rule.call else "complete")
    reply = Reply(parts, stop, model=request.model)
    output = estimate_output(reply)
    if request.max_tokens is not None and 0 < request.max_tokens < output:
        reply.parts, reply.stop, output = _cut(parts, request.max_tokens), "length", request.max_tokens
    given = rule.tokens
    cached = given.cache_read or 0
    reply.usage = Usage(
        input=max(cached, estimate_input(request) if given.input is None else given.input),
        cache_read=cached,
        output=output if given.output is None else given.output,
    )
    return reply


def _cut(parts: list[Event], tokens: int) -> list[Event]:
    """What fits under a token cap. A tool call fits whole or not at all."""
    kept: list[Event] = []
    for part in parts:
        size = estimate_output(Reply([part]))
        if size > tokens:
            if isinstance(part, Text | Reasoning) and (text := part.text[: len(part.text) * tokens // size]):
                kept.append(type(part)(text))
            break
        kept.append(part)
        tokens -= size
    return kept
