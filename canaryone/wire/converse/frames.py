"""AWS's binary event stream."""

import struct
from collections.abc import Iterator

import orjson

from canaryone.errors import CannotRun
from canaryone.wire.limits import check_event
from canaryone.wire.sse import Frame

try:
    from botocore.eventstream import EventStreamBuffer, ParserError
except ImportError as error:
    raise CannotRun(
        "Bedrock's Converse API needs botocore. Run `pip install botocore` where canaryone is installed."
    ) from error

FAULT = "fault:"  # Goes before the name of an exception, to tell it from an event.
_SMALLEST_FRAME = 16


class EventStreamFramer:
    """Hands botocore one whole frame at a time, since its own buffer is copied for every chunk and frame."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> Iterator[Frame]:
        self._buffer += chunk
        while len(self._buffer) >= _SMALLEST_FRAME:
            size = int.from_bytes(self._buffer[:4])
            check_event(size)
            if len(self._buffer) < size:
                return
            frame = _parse(bytes(self._buffer[:size]))
            del self._buffer[:size]
            yield frame

    def close(self) -> list[Frame]:
        return []


def _parse(data: bytes) -> Frame:
    parser = EventStreamBuffer()
    parser.add_data(data)
    try:
        message = next(parser)
    except (ParserError, StopIteration, struct.error) as error:
        raise ValueError("a frame of the event stream is damaged") from error
    headers = message.headers
    if headers.get(":message-type", "event") == "event":
        return str(headers[":event-type"]), message.payload
    name = headers.get(":exception-type") or headers.get(":error-code")
    return f"{FAULT}{name}", message.payload or orjson.dumps({"message": headers.get(":error-message")})
