"""Token counts for when the provider gives none. They err on the high side."""

from collections.abc import Iterable

import orjson

from canaryone.wire.model import Document, Image, Part, Reply, Request, ToolCall, ToolResult

# English runs to about four bytes a token, and code, JSON and CJK text to about three.
_BYTES_PER_TOKEN = 2.5
_PER_MESSAGE = 8
_TOOL_PREAMBLE = 400
_PER_IMAGE = 2500
_PER_DOCUMENT = 3000
_DOCUMENT_BYTES_PER_TOKEN = 20


def estimate_input(request: Request) -> int:
    tokens = sum(_PER_MESSAGE + _parts(message.parts) for message in request.messages)
    if request.tools:
        tools = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
        tokens += _TOOL_PREAMBLE + _tokens(orjson.dumps(tools))
    if request.output:
        tokens += _tokens(orjson.dumps(request.output.schema))
    return tokens


def estimate_output(reply: Reply) -> int:
    """Counts what arrived, so reasoning that the provider hid is missed."""
    return _parts(reply.parts)


def _parts(parts: Iterable[Part]) -> int:
    return sum(map(_part, parts))


def _part(part: Part) -> int:
    match part:
        case Image():
            return _PER_IMAGE
        case Document():
            return _PER_DOCUMENT + len(part.url) // _DOCUMENT_BYTES_PER_TOKEN
        case ToolResult():
            return _PER_MESSAGE + _parts(part.content)
        case ToolCall():
            return _PER_MESSAGE + _tokens((part.name + part.arguments).encode())
        case _:
            return _tokens(part.text.encode())


def _tokens(data: bytes) -> int:
    return int(len(data) / _BYTES_PER_TOKEN) + 1
