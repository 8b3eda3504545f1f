"""What writing a reply takes in the protocols that stream it as a row of blocks."""

import base64
from abc import ABC, abstractmethod
from collections.abc import Iterable

import orjson

from canaryone.wire.decoding import Prose
from canaryone.wire.model import Event, Failure, Json, Reasoning, Reply, Request, ToolCall
from canaryone.wire.protocols import ProtocolName
from canaryone.wire.values import maybe, need, shallow

_SEAL = "c1."


def seal(reasoning: Reasoning) -> str:
    """Wrap another protocol's state for the opaque field that the client already sends back."""
    packed = orjson.dumps([reasoning.text, reasoning.origin, reasoning.state])
    return _SEAL + base64.b64encode(packed).decode()


def unseal(token: str) -> Reasoning | None:
    """The reasoning that `seal` wrapped, or None for a token of the provider's own."""
    if not token.startswith(_SEAL):
        return None
    text, origin, state = orjson.loads(base64.b64decode(token.removeprefix(_SEAL)))
    maybe(origin, str)
    return Reasoning(need(text, str), origin, shallow(maybe(state, dict)))


def native_state(reasoning: Reasoning, *origins: ProtocolName) -> Json:
    """The state, if a provider of one of these protocols made it; else nothing."""
    return (reasoning.state or {}) if reasoning.origin in origins else {}


class BlockEncoder(ABC):
    """Groups events into blocks, one open at a time, which line up with the reply's `parts`."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._out: list[bytes] = []
        self._started = False
        self._index = 0
        self._kind: Prose | None = None
        self._pieces: list[str] = []

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _open(self, first: Event) -> None: ...

    @abstractmethod
    def _delta(self, kind: Prose, text: str) -> None: ...

    @abstractmethod
    def _close(self, part: Event) -> None: ...

    @abstractmethod
    def _ping(self) -> None: ...

    @abstractmethod
    def _end(self, reply: Reply) -> None: ...

    @abstractmethod
    def _abort(self, failure: Failure) -> None: ...

    def feed(self, events: Iterable[Event]) -> bytes:
        for event in events:
            self._begin()
            if isinstance(event, ToolCall):
                self._close_open_block()
                self._open(event)
                self._close_block(event)
                continue
            kind = type(event)
            if kind is not self._kind:
                self._close_open_block()
                self._open(event)
                self._kind = kind
            if event.text:
                self._pieces.append(event.text)
                self._delta(kind, event.text)
            if isinstance(event, Reasoning) and event.state is not None:
                self._close_block(Reasoning("".join(self._pieces), event.origin, event.state))
        return self._take()

    def ping(self) -> bytes:
        self._begin()
        self._ping()
        return self._take()

    def finish(self, reply: Reply) -> bytes:
        self._begin()
        if reply.error:
            self._abort(reply.error)
        else:
            self._close_open_block()
            self._end(reply)
        return self._take()

    def _begin(self) -> None:
        if not self._started:
            self._started = True
            self._start()

    def _close_open_block(self) -> None:
        if self._kind:
            self._close_block(self._kind("".join(self._pieces)))

    def _close_block(self, part: Event) -> None:
        self._close(part)
        self._index += 1
        self._kind, self._pieces = None, []

    def _take(self) -> bytes:
        data = b"".join(self._out)
        self._out.clear()
        return data
