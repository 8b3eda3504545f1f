"""Every protocol, with all that the rest of canaryone must know about it besides its codec."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Final, Literal, NamedTuple
from urllib.parse import quote

ProtocolName = Literal["openai-chat", "openai-responses", "anthropic-messages", "bedrock-converse"]


CHAT: Final = "openai-chat"
RESPONSES: Final = "openai-responses"
MESSAGES: Final = "anthropic-messages"
CONVERSE: Final = "bedrock-converse"

FieldPath = tuple[str, ...]


class StreamEnding(NamedTuple):
    hint: bytes
    """Text that the closing event holds, and that is quick to look for."""
    pattern: re.Pattern[bytes]


class ClientVariables(NamedTuple):
    """What points the protocol's SDKs at a server."""

    base_urls: tuple[str, ...]
    base_path: str
    """What those SDKs expect a base URL to end in."""
    key: str


@dataclass(frozen=True)
class WireProtocol:
    codec: str
    """Its package under `canaryone.wire`, which is imported on first use."""
    path: str
    clients: ClientVariables | None = None
    """None if it is spoken to providers only."""
    model_path: Callable[[str, bool], str] = lambda model, stream: ""
    """What follows `path`, where the address names the model and whether to stream."""
    count_path: str | None = None
    """Where a client has a request's tokens counted."""
    key_header: str | None = None
    """Where it takes a key, if not as a bearer token."""
    headers: Mapping[str, str] = field(default_factory=dict)
    binary_stream: bool = False
    stream_ending: StreamEnding | None = None
    """The event that closes a stream, if that is not also the one which tells how the reply went."""
    bills_cache_writes: bool = False
    settings: Mapping[str, FieldPath | None] = field(default_factory=dict)
    """Where a request keeps each of Chat's settings; None if it has no such. Others keep their name."""


def _converse_path(model: str, stream: bool) -> str:
    segment = quote(model, safe="") if model.strip(".") else "%2E" * len(model)
    return f"/{segment}/converse{'-stream' * stream}"


_OPENAI_CLIENTS = ClientVariables(("OPENAI_BASE_URL", "OPENAI_API_BASE"), "/v1", "OPENAI_API_KEY")
_CHAT_ONLY: dict[str, FieldPath | None] = dict.fromkeys(("seed", "frequency_penalty", "presence_penalty"))

PROTOCOLS: dict[ProtocolName, WireProtocol] = {
    CHAT: WireProtocol(
        "chat",
        "/chat/completions",
        _OPENAI_CLIENTS,
        stream_ending=StreamEnding(b"[DONE]", re.compile(rb"^data: ?\[DONE\]", re.MULTILINE)),
    ),
    RESPONSES: WireProtocol(
        "responses",
        "/responses",
        _OPENAI_CLIENTS,
        count_path="/responses/input_tokens",
        settings={
            **_CHAT_ONLY,
            "stop": None,
            "max_tokens": ("max_output_tokens",),
            "reasoning_effort": ("reasoning", "effort"),
        },
    ),
    MESSAGES: WireProtocol(
        "messages",
        "/messages",
        ClientVariables(
            ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"), "", "ANTHROPIC_API_KEY"
        ),
        count_path="/messages/count_tokens",
        key_header="x-api-key",
        headers={"anthropic-version": "2023-06-01"},
        stream_ending=StreamEnding(
            b"message_stop", re.compile(rb'^(event: ?|data: ?\{\s*"type":\s*")message_stop', re.MULTILINE)
        ),
        bills_cache_writes=True,
        settings={**_CHAT_ONLY, "stop": ("stop_sequences",), "reasoning_effort": ("output_config", "effort")},
    ),
    CONVERSE: WireProtocol(
        "converse",
        "/model",
        model_path=_converse_path,
        binary_stream=True,
        bills_cache_writes=True,
        settings={
            **_CHAT_ONLY,
            "reasoning_effort": None,
            "max_tokens": ("inferenceConfig", "maxTokens"),
            "temperature": ("inferenceConfig", "temperature"),
            "top_p": ("inferenceConfig", "topP"),
            "stop": ("inferenceConfig", "stopSequences"),
            "top_k": ("additionalModelRequestFields", "top_k"),
            "thinking": ("additionalModelRequestFields", "thinking"),
        },
    ),
}

BY_CLIENT_PATH = {protocol.path: name for name, protocol in PROTOCOLS.items() if protocol.clients}
BY_COUNT_PATH = {protocol.count_path: name for name, protocol in PROTOCOLS.items() if protocol.count_path}
