"""Reads an Anthropic Messages reply."""

from typing import Any, ClassVar

from canaryone.model.call import Stop
from canaryone.model.usage import Usage
from canaryone.wire.decoding import Decoder, PendingCall, reported_cost
from canaryone.wire.failures import read_failure
from canaryone.wire.model import PLAIN, Dialect, Json, Reasoning, Text
from canaryone.wire.values import count, dig, maybe, need, objects, present, total

# These steps are billed, yet left out of the top-level counts.
_UNCOUNTED_STEPS = ("compaction", "advisor_message")


class MessagesDecoder(Decoder):
    protocol = "anthropic-messages"
    stops: ClassVar[dict[str, Stop]] = {
        "end_turn": "complete",
        "stop_sequence": "complete",
        "max_tokens": "length",
        "model_context_window_exceeded": "length",
        "tool_use": "tool_use",
        "refusal": "refusal",
    }

    def __init__(self, status: int = 200, dialect: Dialect = PLAIN) -> None:
        super().__init__(status, dialect)
        self._usage: Json = {}
        self._signature: list[str] = []
        self._inputs: dict[Any, Any] = {}  # A call's input as its block opened, which deltas replace.

    def _read_whole(self, body: Json) -> None:
        self._read_message(body)
        need(body["content"], list)

    def _read_event(self, name: str, event: Json) -> None:
        kind = event.get("type") or name
        if kind == "content_block_delta":
            self._read_delta(event.get("index"), event["delta"])
        elif kind == "content_block_start":
            self._open(event.get("index"), event["content_block"])
        elif kind == "content_block_stop":
            self._close(event.get("index"))
        elif kind == "message_start":
            self._read_message(event["message"])
        elif kind == "message_delta":
            self._read_message({**event["delta"], "usage": event.get("usage")})
        elif kind == "message_stop":
            self._ended = self._reply.raw_stop is not None
        elif kind == "error":
            self._fail(read_failure(event))

    def _read_message(self, message: Json) -> None:
        self._identify(message)
        self._usage |= present(**message.get("usage") or {})
        self._reply.raw_stop = maybe(message.get("stop_reason"), str) or self._reply.raw_stop
        for block in objects(message.get("content")):
            self._open(None, block)
            self._close(None)

    def _open(self, index: Any, block: Json) -> None:
        kind = block["type"]
        if kind == "text":
            self._emit(Text, block.get("text"))
        elif kind == "thinking":
            self._emit(Reasoning, block.get("thinking"))
            self._signature = [maybe(block.get("signature"), str) or ""]
        elif kind == "redacted_thinking":
            self._emit_state({"redacted": need(block["data"], str)})
        elif kind == "tool_use":
            self._pending[index] = PendingCall(block.get("id"), block["name"])
            self._inputs[index] = block.get("input")
        else:
            self._skip(kind)

    def _read_delta(self, index: Any, delta: Json) -> None:
        kind = delta["type"]
        if kind == "text_delta":
            self._emit(Text, delta["text"])
        elif kind == "thinking_delta":
            self._emit(Reasoning, delta["thinking"])
        elif kind == "signature_delta":
            self._signature.append(need(delta["signature"], str))
        elif kind != "input_json_delta":
            self._skip(kind)
        elif call := self._pending.get(index):
            call.add(delta["partial_json"])

    def _close(self, index: Any) -> None:
        if call := self._pending.pop(index, None):
            self._emit_call(call if call.pieces else call.add(self._inputs[index]))
        elif self._signature:
            # Other makers' models sign nothing here, and still want their thinking back.
            self._emit_state({"signature": "".join(self._signature)})
            self._signature = []

    def _settle(self) -> None:
        usage = self._usage
        steps = usage.get("iterations")
        steps = steps if isinstance(steps, list) else []
        billed = [usage, *(step for step in steps if dig(step, "type") in _UNCOUNTED_STEPS)]

        def summed(*path: str) -> int | None:
            return total(*(count(dig(step, *path)) for step in billed))

        fresh = summed("input_tokens")
        read, written = summed("cache_read_input_tokens"), summed("cache_creation_input_tokens")
        self._reply.usage = Usage(
            input=None if fresh is None else total(fresh, read, written),
            cache_read=read,
            cache_write=written,
            cache_write_1h=summed("cache_creation", "ephemeral_1h_input_tokens"),
            # Until the stop reason comes it is a placeholder, which would pass for a cut stream's bill.
            output=summed("output_tokens") if self._reply.raw_stop else None,
            reasoning=summed("output_tokens_details", "thinking_tokens"),
        )
        self._reply.cost_usd = reported_cost(usage)
