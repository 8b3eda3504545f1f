"""What a provider rejects or needs in a request, so that the user's app does not have to know."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from canaryone.providers.table import Provider
from canaryone.providers.target import Target
from canaryone.wire.chat.write_request import STAND_IN_SIGNATURE, attach_state
from canaryone.wire.model import Dialect, Json, Reasoning
from canaryone.wire.protocols import CHAT, PROTOCOLS, RESPONSES, FieldPath, ProtocolName

CAP_NAMES = ("max_completion_tokens", "max_tokens", "max_output_tokens")
SAMPLING = ("temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty")
_LEAST_THINKING = 1024

_OPENAI_REASONING = re.compile(r"(^|openai\.)(o\d|gpt-([5-9]|[1-2]\d)(?![\w.]*-chat))")
_FIXED_TEMPERATURE = re.compile(
    r"claude-(opus-4[.-][7-9]\b|(opus|sonnet|fable)-[5-9]\b)|^kimi-k(2\.[5-9]|[3-9])"
)
_REJECTED = re.compile(
    r"unsupported|not support|unknown|unrecognized|deprecated|not (permitted|allowed)|only\b|cannot both"
)
_CAP = re.compile(r"max_?(completion_|output_|new_)?tokens|maximum tokens")
# How errors spell the fields that a request can do without. Backwards, so that "temperature and top_p cannot
# both be set" keeps the temperature.
_OPTIONAL = {name: name.replace("_", "_?") for name in (*reversed(SAMPLING), "stream_options")}
_REASONING = {
    "reasoning_effort": "(reasoning[._ ]?)?effort|support thinking",
    "reasoning": "reasoning",
    "include": "encrypted.content",
}
_SMALLEST_LIMIT = 1024


class RequestFields:
    """A body on its way upstream, and a line for each change to it. The client's own body is not touched.

    Its settings are read and set by their Chat names, whatever its protocol.
    """

    def __init__(self, protocol: ProtocolName, body: Json, changes: list[str]) -> None:
        self.protocol, self.body, self.changes = protocol, dict(body), changes

    def get(self, name: str) -> Any:
        value: Any = self.body
        for key in self._place(name) or ("",):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def set(self, name: str, value: Any) -> bool:
        """None removes the field. False if the protocol has no such setting."""
        place = self._place(name)
        if place is None:
            return False
        if value is not None or self.get(name) is not None:
            *parents, last = place
            holder = self.section(*parents)
            holder[last] = value
            if value is None:
                del holder[last]
        return True

    def section(self, *path: str) -> Json:
        """The object at this path, as a copy that is safe to change."""
        holder = self.body
        for key in path:
            inner = holder.get(key)
            holder[key] = dict(inner) if isinstance(inner, dict) else {}
            holder = holder[key]
        return holder

    def drop(self, name: str, reason: str) -> None:
        if self.get(name) is not None:
            self.set(name, None)
            self.changes.append(f"dropped {name}: {reason}")

    def force(self, params: Mapping[str, Any]) -> None:
        for name, value in params.items():
            before = self.get(name)
            if name == "stop" and isinstance(value, str):
                value = [value]
            if name in CAP_NAMES and isinstance(value, int):
                self.set_cap(value)
            elif not self.set(name, value) and value is not None:
                self.changes.append(f"dropped {name}: {self.protocol} has no such setting")
            if before is not None and before != value:
                self.changes.append(f"{'removed' if value is None else 'replaced'} {name}, as the lane says")

    @property
    def cap(self) -> int | None:
        cap = self.get("max_tokens")
        return cap if isinstance(cap, int) and cap > 0 else None

    def set_cap(self, cap: int) -> None:
        """Thinking is paid from the cap, and a budget for it that reaches the cap is rejected."""
        self.set("max_tokens", cap)
        thinking = self.get("thinking")
        budget = thinking.get("budget_tokens") if isinstance(thinking, dict) else None
        if isinstance(budget, int) and budget >= cap:
            if cap > _LEAST_THINKING:
                self.set("thinking", {**thinking, "budget_tokens": cap - 1})
            else:
                self.drop("thinking", "the output cap leaves no room for it")

    def name_cap(self, name: str) -> None:
        """Chat only: send the cap under this one of its two names."""
        other = "max_tokens" if name == "max_completion_tokens" else "max_completion_tokens"
        if (cap := self.body.pop(other, None)) is not None:
            self.body[name] = self.body.get(name) or cap
            self.changes.append(f"sent {other} as {name}")

    def _place(self, name: str) -> FieldPath | None:
        if name in CAP_NAMES:
            newer = self.protocol == CHAT and self.body.get("max_completion_tokens") is not None
            name = "max_completion_tokens" if newer else "max_tokens"
        return PROTOCOLS[self.protocol].settings.get(name, (name,))


@dataclass
class Quirks:
    """Of one model on one route: those known in advance, and those that its 400s have taught."""

    rejected: set[str] = field(default_factory=set)
    cap_name: str | None = None
    cap_limit: int | None = None
    fixed_while_reasoning: bool = False
    tools_need_responses: bool = False

    @classmethod
    def known(cls, provider: Provider, model: str) -> "Quirks":
        quirks = cls(cap_name="max_tokens" if provider.only_max_tokens else None)
        if provider.name in ("openai", "bedrock") and _OPENAI_REASONING.search(model):
            quirks.cap_name, quirks.fixed_while_reasoning = "max_completion_tokens", True
        if provider.name.startswith(("anthropic", "bedrock", "moonshot")) and _FIXED_TEMPERATURE.search(
            model
        ):
            quirks.rejected.add("temperature")
        return quirks

    def apply(self, fields: RequestFields) -> None:
        reasoning = self.fixed_while_reasoning and fields.get("reasoning_effort") != "none"
        for name in sorted(self.rejected | ({"temperature", "top_p"} if reasoning else set())):
            fields.drop(name, "the model rejects it")
        if self.cap_limit and (fields.cap or 0) > self.cap_limit:
            fields.set_cap(self.cap_limit)
            fields.changes.append(f"lowered the output cap to the model's limit of {self.cap_limit}")
        if fields.protocol == CHAT:
            both = "max_tokens" in fields.body and "max_completion_tokens" in fields.body
            if name_to_use := self.cap_name or ("max_completion_tokens" if both else None):
                fields.name_cap(name_to_use)

    def learn(self, target: Target, sent: RequestFields, message: str, foreign: bool) -> bool:
        """Take in why a request was rejected. True if a changed one is worth sending.

        `foreign`: the client did not write this request for this model, so is not to blame for a poor fit.
        """
        text = message.lower()
        if (
            sent.protocol == CHAT
            and "/responses" in text
            and RESPONSES in target.protocols(sent.body["model"])
        ):
            self.tools_need_responses = True
            return bool(sent.get("tools"))
        # Claude Code asks every model for an effort, whether or not it can reason.
        optional = _OPTIONAL | (_REASONING if foreign else {})
        if _REJECTED.search(text) and (
            self._learn_field(sent, text, optional) or self._learn_cap_name(sent, text)
        ):
            return True
        return foreign and self._learn_limit(sent, text)

    def _learn_field(self, sent: RequestFields, text: str, optional: Mapping[str, str]) -> bool:
        for name, spelling in optional.items():
            if sent.get(name) is not None and re.search(rf"\b({spelling})\b", text):
                self.rejected.add(name)
                return True
        return False

    def _learn_cap_name(self, sent: RequestFields, text: str) -> bool:
        if sent.protocol != CHAT or str(sent.cap) in text:
            return False
        if "max_tokens" in sent.body and "max_completion_tokens" in text:
            self.cap_name = "max_completion_tokens"
        elif "max_completion_tokens" in sent.body and "max_completion_tokens" in text:
            self.cap_name = "max_tokens"
        else:
            return False
        return True

    def _learn_limit(self, sent: RequestFields, text: str) -> bool:
        if not sent.cap or not _CAP.search(text):
            return False
        # A model's name may end in a date, and digits there are no limit.
        numbers = [int(number.replace(",", "")) for number in re.findall(r"(?<![\w.-])\d[\d,]{2,10}", text)]
        # A limit on the context covers the prompt too, so it does not say how much output fits.
        candidates = [sent.cap // 2] if "context" in text else numbers
        limits = [number for number in candidates if _SMALLEST_LIMIT <= number < sent.cap]
        self.cap_limit = max(limits, default=self.cap_limit)
        return bool(limits)


def pin_host(target: Target, fields: RequestFields) -> None:
    """Leave the router no other host, and no other model, to fall back on."""
    if not target.host and not target.lane.model:
        return
    if target.provider.name == "openrouter":
        fields.drop("models", "the lane allows no fallback")
        if target.host:
            routing = fields.section("provider")
            routing.pop("order", None)
            routing.update(only=[target.host], allow_fallbacks=False)
    elif target.provider.name == "vercel" and (target.host or "providerOptions" in fields.body):
        routing = fields.section("providerOptions", "gateway")
        if routing.pop("models", None):
            fields.changes.append("dropped gateway.models: the lane allows no fallback")
        if target.host:
            routing.pop("order", None)
            routing["only"] = [target.host]


def mend_history(dialect: Dialect, fields: RequestFields, reasoning: Mapping[str, list[Reasoning]]) -> None:
    """Make the earlier turns of a Chat request acceptable. `reasoning` is by a turn's first tool call id."""
    messages = fields.body.get("messages")
    if (dialect.echo_reasoning is None and not dialect.thought_signatures) or not isinstance(messages, list):
        return
    mended = [_mended(dialect, message, reasoning) for message in messages]
    if any(new is not old for new, old in zip(mended, messages, strict=True)):
        fields.body["messages"] = mended
        fields.changes.append(
            "dropped reasoning_content from earlier turns: the provider rejects it"
            if dialect.echo_reasoning is False
            else "added the reasoning or signature that the provider needs with earlier tool calls"
        )


def _mended(dialect: Dialect, message: Any, reasoning: Mapping[str, list[Reasoning]]) -> Any:
    match message:
        case {"reasoning_content": _, **rest} if dialect.echo_reasoning is False:
            return rest
        case {"tool_calls": [dict() as first, *others]}:
            thoughts = reasoning.get(str(first.get("id")), [])
            if dialect.echo_reasoning and message.get("reasoning_content") is None:
                return {**message, "reasoning_content": "".join(thought.text for thought in thoughts)}
            if dialect.thought_signatures and not first.get("extra_content"):
                signed = {**first, "extra_content": STAND_IN_SIGNATURE}
                for thought in thoughts:
                    attach_state({}, thought.state or {}, [signed])
                return {**message, "tool_calls": [signed, *others]}
    return message
