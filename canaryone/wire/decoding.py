"""What reading a reply takes in every protocol: framing, limits, joining pieces, and an honest ending."""

import math
import os
import typing
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, ClassVar

import orjson

from canaryone.model.call import Stop
from canaryone.wire.failures import read_failure
from canaryone.wire.limits import MIB, TooLarge, check_content, check_event, check_stream
from canaryone.wire.model import (
    PLAIN,
    Dialect,
    Event,
    Failure,
    Json,
    Reasoning,
    Refusal,
    Reply,
    Text,
    ToolCall,
)
from canaryone.wire.protocols import ProtocolName
from canaryone.wire.sse import Frame, SseFramer
from canaryone.wire.values import MALFORMED, dig, label, maybe, need, to_text

Prose = type[Text] | type[Reasoning] | type[Refusal]

_PADDING = b" \t\r\n\xef\xbb\xbf"  # Keep-alive whitespace, and a byte order mark.
_TICKS_PER_USD = 1e10
_MAX_SKIPPED_KINDS = 50
_WEIGH_EVERY = 4 * MIB


class Framer(typing.Protocol):
    def feed(self, chunk: bytes) -> Iterable[Frame]: ...

    def close(self) -> list[Frame]: ...


class PendingCall:
    """A tool call whose arguments are still arriving."""

    __slots__ = ("id", "name", "pieces")

    def __init__(self, call_id: Any = None, name: Any = None) -> None:
        self.id = maybe(call_id, str) or ""
        self.name = maybe(name, str) or ""
        self.pieces: list[str] = []

    def add(self, arguments: Any) -> "PendingCall":
        if arguments:
            self.pieces.append(arguments if isinstance(arguments, str) else to_text(arguments))
        return self


class Decoder(ABC):
    protocol: ClassVar[ProtocolName]
    stops: ClassVar[Mapping[str, Stop]]
    framer: ClassVar[type[Framer]] = SseFramer

    def __init__(self, status: int = 200, dialect: Dialect = PLAIN) -> None:
        self.saw_text = False
        self.error: Failure | None = None
        self._dialect = dialect
        self._reply = Reply()
        self._ended = False  # The protocol's own ending has been seen.
        self._done = False  # `[DONE]` has been seen.
        self._pending: dict[Any, PendingCall] = {}
        self._bad_status = None if 200 <= status < 300 else status
        self._frames: Framer | None = None
        self._body = bytearray()
        self._size = self._weighed_at = 0
        self._given_up = False
        self._events: list[Event] = []
        self._kind: Prose | None = None
        self._pieces: list[str] = []
        self._late_states: list[Json] = []
        self._call_ids: set[str] = set()

    @abstractmethod
    def _read_event(self, name: str, event: Json) -> None: ...

    @abstractmethod
    def _read_whole(self, body: Json) -> None: ...

    @abstractmethod
    def _settle(self) -> None:
        """No more will come: work out usage and cost."""

    @property
    def closed(self) -> bool:
        return self._ended or self._done

    def feed(self, chunk: bytes) -> list[Event]:
        if self._given_up or not chunk:
            return []
        try:
            self._size += len(chunk)
            check_stream(self._size)
            for name, data in self._frames.feed(chunk) if self._frames else self._begin(chunk):
                self._read_frame(name, data)
            if self._size > self._weighed_at + _WEIGH_EVERY:
                self._weigh()
        except TooLarge as error:
            self._give_up(Failure(str(error), "too_large"))
        except MALFORMED as error:
            self._give_up(_unreadable(error))
        events, self._events = self._events, []
        return events

    def finish(self) -> tuple[list[Event], Reply]:
        try:
            self._read_rest()
        except MALFORMED as error:
            self._fail(_unreadable(error))
        self._settle()
        for call in self._pending.values():
            self._emit_call(call)
        self._close_block()
        reply = self._reply
        reply.stop = self._stop()
        reply.error = self.error
        # A client would run a call that it was handed, even from a reply that then fails.
        return [] if self.error else self._events, reply

    def _weigh(self) -> None:
        """A stream may be long, but what it says is kept, and must fit in a whole reply."""
        self._weighed_at = self._size
        ended = (part.arguments if isinstance(part, ToolCall) else part.text for part in self._reply.parts)
        texts = chain(ended, self._pieces, *(call.pieces for call in self._pending.values()))
        check_content(sum(map(len, texts)))

    def _begin(self, chunk: bytes) -> Iterable[Frame]:
        """Go by the first byte, since servers ignore `stream` and mislabel their content."""
        if not self._body:
            chunk = chunk.lstrip(_PADDING)
            if chunk and chunk[0] not in b"{[" and not self._bad_status:
                self._frames = self.framer()
                return self._frames.feed(chunk)
        check_event(len(self._body) + len(chunk))
        self._body += chunk
        return []

    def _read_frame(self, name: str, data: bytes) -> None:
        try:
            event = orjson.loads(data)
        except orjson.JSONDecodeError as error:
            if name == "error":
                self._fail(read_failure(data.decode(errors="replace")))
            elif data.strip() == b"[DONE]":
                self._done = True
            elif data.strip():
                self._fail(_unreadable(error))
            return
        try:
            if name == "error" or event.get("error"):
                self._fail(read_failure(event))
            self._read_event(name, event)
        except MALFORMED as error:
            # Read on: the usage may still come, and the call is billed either way.
            self._fail(_unreadable(error))

    def _read_rest(self) -> None:
        if self._given_up:
            return
        if self._bad_status:
            self._fail(read_failure(_error_body(self._body), self._bad_status))
        elif self._frames:
            self._read_last_frames(self._frames)
        elif self._body:
            self._read_body()

    def _read_last_frames(self, frames: Framer) -> None:
        failed_before = self.error
        try:
            for name, data in frames.close():
                self._read_frame(name, data)
        except TooLarge as error:
            self._fail(Failure(str(error), "too_large"))
        if not failed_before and self.error and self.error.code == "bad_reply":
            self.error = _cut()

    def _read_body(self) -> None:
        body = orjson.loads(self._body)
        if isinstance(body, list) or body.get("error"):
            self._fail(read_failure(body))
        try:
            self._read_whole(body)
        except MALFORMED:
            if not label(dig(body, "message")):
                raise
            self._fail(read_failure(body))
        self._ended = True

    def _stop(self) -> Stop:
        reply = self._reply
        stop = self.stops.get(reply.raw_stop or "", "other")
        if stop == "error":
            self._fail(Failure(f"The provider ended the reply with `{reply.raw_stop}`.", reply.raw_stop))
        if not self._ended:
            self._fail(_cut())
        if self.error:
            return "error"
        if reply.refusal:
            return "refusal"
        return "tool_use" if self._call_ids and (stop == "complete" or not reply.raw_stop) else stop

    def _fail(self, failure: Failure) -> None:
        self.error = self.error or failure

    def _give_up(self, failure: Failure) -> None:
        self._fail(failure)
        self._given_up = True
        self._frames, self._body = None, bytearray()

    def _skip(self, kind: Any) -> None:
        skipped = self._reply.skipped
        if len(skipped) < _MAX_SKIPPED_KINDS and str(kind) not in skipped:
            skipped.append(str(kind))

    def _identify(self, source: Json) -> None:
        reply = self._reply
        reply.id = reply.id or label(source.get("id"))
        reply.model = label(source.get("model")) or reply.model
        reply.served_by = label(source.get("provider")) or _selected_host(source) or reply.served_by

    def _emit(self, kind: Prose, text: Any) -> None:
        if not text:
            return
        need(text, str)
        if kind is not self._kind or self._late_states:
            self._next_block()
            self._kind = kind
        if not self.saw_text and kind is Text:
            self.saw_text = not text.isspace()
        self._pieces.append(text)
        self._events.append(kind(text))

    def _emit_state(self, state: Json) -> None:
        """End the reasoning block with what the provider wants back."""
        if self._kind in (Text, Refusal):
            # Wait for something to follow it: clients take a reply's last block for its answer.
            self._late_states.append(state)
            return
        self._reply.parts.append(Reasoning("".join(self._pieces), self.protocol, state))
        self._events.append(Reasoning("", self.protocol, state))
        self._kind, self._pieces = None, []

    def _emit_call(self, pending: PendingCall) -> None:
        self._next_block()
        usable = pending.id and pending.id not in self._call_ids
        call_id = pending.id if usable else f"call_{os.urandom(12).hex()}"
        arguments = "".join(pending.pieces)
        call = ToolCall(call_id, pending.name, arguments if arguments.strip() else "{}")
        self._call_ids.add(call_id)
        self._reply.parts.append(call)
        self._events.append(call)

    def _next_block(self) -> None:
        self._close_block()
        for state in self._late_states:
            self._emit_state(state)
        self._late_states.clear()

    def _close_block(self) -> None:
        if self._kind:
            self._reply.parts.append(self._kind("".join(self._pieces)))
            self._kind, self._pieces = None, []


def reported_cost(usage: Json) -> float | None:
    if (ticks := dollars(usage.get("cost_in_usd_ticks"))) is not None:
        return ticks / _TICKS_PER_USD
    cost = dollars(usage.get("cost"))
    if cost is None or not usage.get("is_byok"):
        return cost
    # With the user's own key `cost` is only the router's fee, which alone would make the call look free.
    upstream = dollars(dig(usage, "cost_details", "upstream_inference_cost"))
    return None if upstream is None else cost + upstream


def dollars(value: Any) -> float | None:
    try:
        amount = float(value)
    except (TypeError, ValueError):
        return None
    return amount if math.isfinite(amount) and amount >= 0 else None


def _selected_host(source: Json) -> str | None:
    """OpenRouter names the host of a Responses call only in its optional metadata."""
    hosts = dig(source, "openrouter_metadata", "endpoints", "available")
    chosen = (host for host in hosts if dig(host, "selected")) if isinstance(hosts, list) else ()
    return next((label(host.get("provider")) for host in chosen), None)


def _error_body(body: bytearray) -> Any:
    try:
        # Some servers frame a streamed request's HTTP error as an event.
        return orjson.loads(body.removeprefix(b"data:"))
    except orjson.JSONDecodeError:
        return body.decode(errors="replace")


def _cut() -> Failure:
    return Failure("The provider's reply stopped before its end.", "cut_stream")


def _unreadable(error: Exception) -> Failure:
    return Failure(f"The provider's reply could not be read ({type(error).__name__}: {error}).", "bad_reply")
