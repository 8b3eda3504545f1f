"""One request that uses every feature, from every client to every provider."""

import functools

import botocore.session
import orjson
import pytest
from botocore.validate import ParamValidator
from support.requests import CODEX, FULL, PIXEL, SCHEMA
from support.wire import CHAT, CLIENTS, CONVERSE, MESSAGES, PROVIDERS, RESPONSES, translate

from canaryone.wire.codec import client_codec_for

CALL = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}


@functools.cache
def converse_shape():
    return (
        botocore.session.get_session()
        .get_service_model("bedrock-runtime")
        .operation_model("Converse")
        .input_shape
    )


def test_the_same_request_reads_alike_in_every_protocol():
    def essence(request):
        settings = (request.forced_tool, request.parallel_tools, request.max_tokens, request.sampling)
        parts = [(message.role, part) for message in request.messages for part in message.parts]
        return parts, request.tools, request.output.schema, settings

    chat, responses, messages = (essence(client_codec_for(c).decode_request(FULL[c])) for c in CLIENTS)
    assert chat == responses == messages


IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
URL = f"data:image/png;base64,{PIXEL}"
LATE = "<system-reminder>\nIt is Monday.\n</system-reminder>"
MARK = {"cache_control": {"type": "ephemeral"}}
POINT = {"cachePoint": {"type": "default"}}
UPSTREAM = {
    CHAT: {
        "model": "claude-sonnet-5",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": "Look."},
                    {"type": "image_url", "image_url": {"url": URL}},
                ],
            },
            {"role": "assistant", "content": None, "tool_calls": [CALL]},
            {"role": "tool", "tool_call_id": "a", "content": "Shot."},
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": "Attached to the result of tool call a:"},
                    {"type": "image_url", "image_url": {"url": URL}},
                    {"type": "text", "text": LATE},
                ],
            },
        ],
        "tools": [
            {"type": "function", "function": {"name": "f", "description": "Does.", "parameters": SCHEMA}}
        ],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "parallel_tool_calls": False,
        "max_tokens": 99,
        "temperature": 0,
        "response_format": {"type": "json_schema", "json_schema": {"name": "output", "schema": SCHEMA}},
    },
    RESPONSES: {
        "model": "claude-sonnet-5",
        "instructions": "Be brief.",
        "input": [
            {
                "type": "message",
                "role": "user",
                "content": [
                    {"type": "input_text", "text": "Look."},
                    {"type": "input_image", "image_url": URL, "detail": "auto"},
                ],
            },
            {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"},
            {
                "type": "function_call_output",
                "call_id": "a",
                "output": [
                    {"type": "input_text", "text": "Shot."},
                    {"type": "input_image", "image_url": URL, "detail": "auto"},
                ],
            },
            {
                "type": "message",
                "role": "system",
                "content": "It is Monday.",
            },
        ],
        "tools": [
            {"type": "function", "name": "f", "description": "Does.", "parameters": SCHEMA, "strict": False}
        ],
        "tool_choice": {"type": "function", "name": "f"},
        "parallel_tool_calls": False,
        "max_output_tokens": 99,
        "temperature": 0,
        "text": {"format": {"type": "json_schema", "name": "output", "schema": SCHEMA, "strict": False}},
        "store": False,
        "include": ["reasoning.encrypted_content"],
    },
    MESSAGES: {
        "model": "claude-sonnet-5",
        "system": [{"type": "text", "text": "Be brief.", **MARK}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Look."}, IMAGE | MARK]},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]},
            {
                "role": "user",
                "content": [
                    {
                        "type": "tool_result",
                        "tool_use_id": "a",
                        "content": [{"type": "text", "text": "Shot."}, IMAGE],
                    },
                    {"type": "text", "text": LATE, **MARK},
                ],
            },
        ],
        "tools": [{"name": "f", "description": "Does.", "input_schema": SCHEMA}],
        "tool_choice": {"type": "tool", "name": "f", "disable_parallel_tool_use": True},
        "max_tokens": 99,
        "temperature": 0,
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
    },
    CONVERSE: {
        "system": [{"text": "Be brief."}, POINT],
        "messages": [
            {
                "role": "user",
                "content": [
                    {"text": "Look."},
                    {"image": {"format": "png", "source": {"bytes": PIXEL}}},
                    POINT,
                ],
            },
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "a", "name": "f", "input": {}}}]},
            {
                "role": "user",
                "content": [
                    {
                        "toolResult": {
                            "toolUseId": "a",
                            "content": [
                                {"text": "Shot."},
                                {"image": {"format": "png", "source": {"bytes": PIXEL}}},
                            ],
                        }
                    },
                    {"text": LATE},
                    POINT,
                ],
            },
        ],
        "toolConfig": {
            "tools": [{"toolSpec": {"name": "f", "description": "Does.", "inputSchema": {"json": SCHEMA}}}],
            "toolChoice": {"tool": {"name": "f"}},
        },
        "inferenceConfig": {"maxTokens": 99, "temperature": 0},
        "outputConfig": {
            "textFormat": {
                "type": "json_schema",
                "structure": {"jsonSchema": {"name": "output", "schema": orjson.dumps(SCHEMA).decode()}},
            }
        },
    },
}


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("client", CLIENTS)
def test_a_full_request_goes_upstream_whole(client, provider):
    before = orjson.dumps(FULL[client])
    assert translate(client, provider, FULL[client])[0] == UPSTREAM[provider]
    assert orjson.dumps(FULL[client]) == before


@pytest.mark.parametrize(
    "model", ["us.anthropic.claude-sonnet-4-5-20250929-v1:0", "us.amazon.nova-pro-v1:0", "llama"]
)
@pytest.mark.parametrize(("client", "body"), [*FULL.items(), (RESPONSES, CODEX)])
def test_converse_requests_fit_the_aws_service_model(client, body, model):
    sent = translate(client, CONVERSE, body | {"model": model})[0]
    assert not ParamValidator().validate(sent | {"modelId": model}, converse_shape()).generate_report()
    assert (b"cachePoint" in orjson.dumps(sent)) == (model != "llama")


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("client", CLIENTS)
def test_an_unknown_field_and_a_server_tool_are_reported(client, provider):
    body = FULL[client] | {"novel": 0, "tools": [*FULL[client]["tools"], {"type": "web_search", "name": "w"}]}
    sent, changes = translate(client, provider, body)
    assert sent == UPSTREAM[provider]
    assert {"dropped `novel`", "dropped the provider's own tool `web_search`"} <= set(changes)
