"""How much a provider may send. A streamed reply of 128,000 tokens takes about 40 MiB."""

MIB = 1024 * 1024
MAX_EVENT_BYTES = 32 * MIB  # One stream event, or one whole reply.
MAX_STREAM_BYTES = 256 * MIB


class TooLarge(Exception):
    def __init__(self, what: str, limit: int) -> None:
        super().__init__(f"The provider sent {what} of over {limit // MIB} MiB. Set a lower token cap.")


def check_event(size: int) -> None:
    if size > MAX_EVENT_BYTES:
        raise TooLarge("an event or body", MAX_EVENT_BYTES)


def check_content(size: int) -> None:
    if size > MAX_EVENT_BYTES:
        raise TooLarge("a reply", MAX_EVENT_BYTES)


def check_stream(size: int) -> None:
    if size > MAX_STREAM_BYTES:
        raise TooLarge("a stream", MAX_STREAM_BYTES)
