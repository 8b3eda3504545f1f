"""Reads an OpenAI Responses reply."""

from typing import ClassVar

from canaryone.model.call import Stop
from canaryone.model.usage import Usage
from canaryone.wire.decoding import Decoder, PendingCall, Prose, reported_cost
from canaryone.wire.failures import read_failure
from canaryone.wire.model import PLAIN, Dialect, Json, Reasoning, Refusal, Text
from canaryone.wire.responses.read_request import CALLS, call_parts, reasoning_text
from canaryone.wire.values import count, dig, label, maybe, need, objects, shallow

_DELTAS: dict[str, Prose] = {
    "response.output_text.delta": Text,
    "response.refusal.delta": Refusal,
    "response.reasoning_text.delta": Reasoning,
    "response.reasoning_summary_text.delta": Reasoning,
}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesDecoder(Decoder):
    """Content may come as deltas, in finished items, in the last event alone, or in all three."""

    protocol = "openai-responses"
    stops: ClassVar[dict[str, Stop]] = {
        "completed": "complete",
        "max_output_tokens": "length",
        "content_filter": "refusal",
        "failed": "error",
    }

    def __init__(self, status: int = 200, dialect: Dialect = PLAIN) -> None:
        super().__init__(status, dialect)
        self._usage: Json = {}
        self._items_done = 0
        # Characters sent on as deltas that no finished item has accounted for. Item ids are not dependable.
        self._streamed: dict[Prose, int] = {Text: 0, Refusal: 0, Reasoning: 0}
        self._called: set[str] = set()

    def _read_whole(self, body: Json) -> None:
        self._read_response(body, "completed")
        need(body["output"], list)

    def _read_event(self, name: str, event: Json) -> None:
        kind = event.get("type") or name
        if prose := _DELTAS.get(kind):
            self._stream(prose, event["delta"])
        elif kind == "response.function_call_arguments.delta":
            if call := self._pending.get(event.get("output_index", event.get("item_id"))):
                call.add(event["delta"])
        elif kind == "response.output_item.added" and (item := event["item"])["type"] == "function_call":
            key = event.get("output_index", item.get("id"))
            self._pending[key] = PendingCall(item.get("call_id"), call_parts(item)[0])
        elif kind == "response.output_item.done":
            self._items_done += 1
            pending = self._pending.pop(event.get("output_index", event["item"].get("id")), None)
            self._read_item(event["item"], pending)
        elif kind == "response.reasoning_summary_part.added" and event.get("summary_index"):
            self._stream(Reasoning, "\n\n")
        elif kind == "response.created":
            self._identify(event["response"])
        elif kind in _ENDINGS:
            self._read_response(event["response"], kind.removeprefix("response."))
            self._identify(event)
            self._ended = True
        elif kind == "error":
            self._fail(read_failure(event))

    def _stream(self, kind: Prose, text: str) -> None:
        self._emit(kind, text)
        self._streamed[kind] += len(text)

    def _catch_up(self, kind: Prose, text: str) -> None:
        sent = self._streamed[kind]
        self._emit(kind, text[sent:])
        self._streamed[kind] = max(0, sent - len(text))

    def _read_response(self, response: Json, status: str) -> None:
        self._identify(response)
        self._usage = maybe(response.get("usage"), dict) or {}
        reason = label(dig(response, "incomplete_details", "reason"))
        self._reply.raw_stop = reason or label(response.get("status")) or status
        if response.get("error"):
            self._fail(read_failure(response))
        items = objects(response.get("output"))
        for position, item in enumerate(items):
            if item["type"] in CALLS:
                # Calls can finish in any order.
                call_id = item.get("call_id")
                if call_id not in self._called if call_id else position >= self._items_done:
                    self._pending.clear()
                    self._read_item(item)
            elif position >= self._items_done:
                self._read_item(item)

    def _read_item(self, item: Json, pending: PendingCall | None = None) -> None:
        kind = item["type"]
        if kind == "message":
            for part in objects(item.get("content")):
                self._read_content(part)
        elif kind == "reasoning":
            self._catch_up(Reasoning, reasoning_text(item))
            self._emit_state(shallow(item))
        elif kind in CALLS and item.get("execution") != "server":
            name, arguments = call_parts(item)
            call = PendingCall(item.get("call_id"), name)
            self._called.add(call.id)
            self._emit_call(call.add(arguments or (pending and "".join(pending.pieces))))
        else:
            self._skip(kind)

    def _read_content(self, part: Json) -> None:
        if part["type"] in ("output_text", "text"):
            self._catch_up(Text, part["text"])
        elif part["type"] == "refusal":
            self._catch_up(Refusal, part["refusal"])
        else:
            self._skip(part["type"])

    def _settle(self) -> None:
        self._pending = {key: call for key, call in self._pending.items() if call.id not in self._called}
        usage = self._usage
        self._reply.usage = Usage(
            input=count(usage.get("input_tokens")),
            cache_read=count(dig(usage, "input_tokens_details", "cached_tokens")),
            cache_write=count(dig(usage, "input_tokens_details", "cache_write_tokens")),
            output=count(usage.get("output_tokens")),
            reasoning=count(dig(usage, "output_tokens_details", "reasoning_tokens")),
        )
        self._reply.cost_usd = reported_cost(usage)
