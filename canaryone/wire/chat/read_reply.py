"""Reads a Chat Completions reply, with the ways in which providers bend the format."""

from itertools import groupby
from typing import Any, ClassVar

from canaryone.model.call import Stop
from canaryone.model.usage import Usage
from canaryone.wire.decoding import Decoder, PendingCall, dollars, reported_cost
from canaryone.wire.failures import read_failure
from canaryone.wire.model import PLAIN, Dialect, Json, Reasoning, Refusal, Text
from canaryone.wire.tools import custom_arguments
from canaryone.wire.values import count, dig, label, maybe, need, objects, parse_object, present, shallow


class ChatDecoder(Decoder):
    protocol = "openai-chat"
    stops: ClassVar[dict[str, Stop]] = {
        "stop": "complete",
        "eos": "complete",
        "length": "length",
        "model_context_window_exceeded": "length",
        "tool_calls": "tool_use",
        "function_call": "tool_use",
        "content_filter": "refusal",
        "sensitive": "refusal",
        "error": "error",
        "insufficient_system_resource": "error",
        "network_error": "error",
    }

    def __init__(self, status: int = 200, dialect: Dialect = PLAIN) -> None:
        super().__init__(status, dialect)
        self._usage: Json = {}
        self._gateway: Any = None
        self._calls: dict[int | str | None, PendingCall] = {}  # By index, by id, and the newest under None.
        self._state: Json = {}

    @property
    def closed(self) -> bool:
        # The usage may follow the finish reason.
        return self._done

    def _read_whole(self, body: Json) -> None:
        self._read_event("", body)
        need(body["choices"][0]["message"], dict)

    def _read_event(self, name: str, event: Json) -> None:
        if self._reply.model is None or "usage" in event:
            self._identify(event)
        usage = event.get("usage")
        for choice in event.get("choices") or ():
            if not choice.get("index"):
                usage = usage or choice.get("usage")
                self._read_choice(choice)
        if usage := usage or ("x_groq" in event and dig(event, "x_groq", "usage")):
            self._usage = need(usage, dict)

    def _read_choice(self, choice: Json) -> None:
        if delta := choice.get("delta"):
            self._read_message(delta, whole=False)
        elif message := choice.get("message"):
            self._read_message(message, whole=True)
        if choice.get("error"):
            self._fail(read_failure(choice))
        if reason := choice.get("finish_reason"):
            # A closing chunk may say `stop` after the one that gave the real reason.
            if reason != "stop" or not self._ended:
                self._reply.raw_stop = need(reason, str)
            self._ended = True

    def _read_message(self, message: Json, whole: bool) -> None:
        content = message.get("content")
        if len(message) > 1 or content is None:
            self._read_reasoning(message)
            self._read_extras(message, whole)
        if content:
            if self._state:
                self._flush_state()
            self._read_content(content)

    def _read_content(self, content: Any) -> None:
        if isinstance(content, str):
            self._emit(Text, content)
            return
        for part in objects(content):
            if part["type"] == "text":
                self._emit(Text, part["text"])
            else:
                self._skip(part["type"])

    def _read_reasoning(self, message: Json) -> None:
        if text := message.get("reasoning_content"):
            # A provider that uses this field also takes it back; those that use `reasoning` may not.
            self._state["echo"] = True
        self._emit(Reasoning, text or message.get("reasoning"))
        if details := message.get("reasoning_details"):
            self._state.setdefault("details", []).extend(objects(shallow(details)))
        if extra := message.get("extra_content"):
            self._state["extra"] = shallow(extra)

    def _read_extras(self, message: Json, whole: bool) -> None:
        self._emit(Refusal, message.get("refusal"))
        for fragment in message.get("tool_calls") or ():
            self._read_call(fragment, whole)
        if legacy := message.get("function_call"):
            self._read_call({"function": legacy}, whole)
        if metadata := message.get("provider_metadata"):
            self._gateway = dig(metadata, "gateway") or self._gateway
        for key in ("audio", "images", "annotations"):
            if message.get(key):
                self._skip(key)

    def _read_call(self, fragment: Json, whole: bool) -> None:
        index, call_id = maybe(fragment.get("index"), int), maybe(fragment.get("id"), str)
        spec = fragment.get("function") or fragment.get("custom") or {}
        name, arguments = maybe(spec.get("name"), str), spec.get("arguments")
        if whole and "input" in spec:
            arguments = custom_arguments(spec["input"])
        call = self._calls.get(index)
        if index is None and call_id:
            call = self._calls.get(call_id, call)
        if whole or call is None or (name and _starts_another(call, index, call_id, name, arguments)):
            call = self._pending[len(self._pending)] = PendingCall()
        call.id = call.id or call_id or ""
        if name and name != call.name:
            call.name += name
        call.add(arguments)
        self._calls[index] = self._calls[call.id] = self._calls[None] = call
        if extra := fragment.get("extra_content"):
            # By position, since Gemini's ids can be empty.
            self._state.setdefault("call_extras", {})[str(len(self._pending) - 1)] = shallow(extra)

    def _flush_state(self) -> None:
        state, self._state = self._state, {}
        if "details" in state:
            state["details"] = _join_details(state["details"])
        self._emit_state(state)

    def _settle(self) -> None:
        if self._state:
            self._flush_state()
        reply = self._reply
        # `[DONE]` alone proves little: gateways add it to a stream that broke behind them.
        self._ended = self._ended or (self._done and bool(self._usage))
        reply.usage = _read_usage(self._usage, self._dialect, reply.model or "")
        reply.cost_usd = reported_cost(self._usage)
        if "cost" not in self._usage and reply.cost_usd is None:
            reply.cost_usd = dollars(dig(self._gateway, "cost"))
        reply.served_by = label(dig(self._gateway, "routing", "finalProvider")) or reply.served_by


def _starts_another(call: PendingCall, index: int | None, call_id: str | None, name: str, more: Any) -> bool:
    """Whether a named fragment is a new call. Gemini gives parallel calls one index or none, and no ids."""
    if not call.name:
        return False
    if call_id and call.id and call_id != call.id:
        return True
    if index is None and name != call.name:
        return True
    opens = not isinstance(more, str) or more.lstrip().startswith("{") if more else index is None
    if not (opens and call.pieces and call.pieces[-1].rstrip().endswith("}")):
        return False
    return (bool(more) or not call_id) and parse_object("".join(call.pieces)) is not None


def _join_details(fragments: list[Json]) -> list[Json]:
    """OpenRouter streams each reasoning block in pieces, and wants it back whole."""
    details: list[Json] = []
    for (kind, _), group in groupby(fragments, lambda detail: (detail.get("type"), detail.get("index"))):
        if kind not in ("reasoning.text", "reasoning.summary"):
            details.extend(group)
            continue
        key, pieces = kind.removeprefix("reasoning."), list(group)
        joined = {name: value for piece in pieces for name, value in present(**piece).items() if value != ""}
        details.append(joined | {key: "".join(label(piece.get(key)) or "" for piece in pieces)})
    return details


def _read_usage(usage: Json, dialect: Dialect, model: str) -> Usage:
    prompt, output = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
    reasoning = count(
        dig(usage, "completion_tokens_details", "reasoning_tokens"), usage.get("reasoning_tokens")
    )
    rule, everything = dialect.reasoning_tokens, count(usage.get("total_tokens"))
    if output is not None and (rule == "outside" or (rule == "outside-for-gemini" and "gemini" in model)):
        output += reasoning or 0
    elif rule == "total-only" and prompt is not None and everything and everything >= prompt + (output or 0):
        reasoning, output = everything - prompt - (output or 0) or reasoning, everything - prompt
    details = usage.get("prompt_tokens_details")
    return Usage(
        input=prompt,
        cache_read=count(
            dig(details, "cached_tokens"), usage.get("cached_tokens"), usage.get("prompt_cache_hit_tokens")
        ),
        cache_write=count(dig(details, "cache_write_tokens"), usage.get("cache_creation_input_tokens")),
        output=output,
        reasoning=reasoning,
    )
