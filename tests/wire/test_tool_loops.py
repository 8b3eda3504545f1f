"""The official SDKs, through a translation, against every protocol."""

import json

import anthropic
import openai
import orjson
import pytest
from pydantic import TypeAdapter
from support.sdks import read_with_sdk, results_for
from support.wire import CHAT, CLIENTS, CONVERSE, MESSAGES, PROVIDERS, RESPONSES, read, served

from canaryone.model.usage import Usage
from canaryone.wire.codec import client_codec_for, codec_for
from canaryone.wire.memory import Memory
from canaryone.wire.model import Failure, Reasoning, Refusal, Reply, Text, ToolCall

DETAILS = [{"type": "reasoning.text", "text": "Two cities.", "signature": "SIG"}]
ITEM = {
    "type": "reasoning",
    "id": "rs_1",
    "summary": [{"type": "summary_text", "text": "Two cities."}],
    "encrypted_content": "SIG",
}
STATES = {
    CHAT: {"details": DETAILS},
    RESPONSES: ITEM,
    MESSAGES: {"signature": "SIG"},
    CONVERSE: {"signature": "SIG"},
}
OSLO, ROME = '{"city":"Oslo"}', '{"city":"Rome"}'
CALLS = [ToolCall("a", "weather", OSLO), ToolCall("b", "weather", ROME)]
USAGE = Usage(input=100, cache_read=60, cache_write=10, output=20)
MARK = {"cache_control": {"type": "ephemeral"}}
SECOND_TURN = {
    CHAT: [
        {"role": "user", "content": "Hi"},
        {
            "role": "assistant",
            "content": "Checking.",
            "reasoning_content": "Two cities.",
            "reasoning_details": DETAILS,
            "tool_calls": [
                {"id": "a", "type": "function", "function": {"name": "weather", "arguments": OSLO}},
                {"id": "b", "type": "function", "function": {"name": "weather", "arguments": ROME}},
            ],
        },
        {"role": "tool", "tool_call_id": "a", "content": "snow"},
        {"role": "tool", "tool_call_id": "b", "content": "sun"},
    ],
    RESPONSES: [
        {"type": "message", "role": "user", "content": "Hi"},
        ITEM,
        {"type": "message", "role": "assistant", "content": "Checking."},
        {"type": "function_call", "call_id": "a", "name": "weather", "arguments": OSLO},
        {"type": "function_call", "call_id": "b", "name": "weather", "arguments": ROME},
        {"type": "function_call_output", "call_id": "a", "output": "snow"},
        {"type": "function_call_output", "call_id": "b", "output": "sun"},
    ],
    MESSAGES: [
        {"role": "user", "content": [{"type": "text", "text": "Hi", **MARK}]},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Two cities.", "signature": "SIG"},
                {"type": "text", "text": "Checking."},
                {"type": "tool_use", "id": "a", "name": "weather", "input": {"city": "Oslo"}},
                {"type": "tool_use", "id": "b", "name": "weather", "input": {"city": "Rome"}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "snow"}]},
                {
                    "type": "tool_result",
                    "tool_use_id": "b",
                    "content": [{"type": "text", "text": "sun"}],
                    **MARK,
                },
            ],
        },
    ],
    CONVERSE: [
        {"role": "user", "content": [{"text": "Hi"}]},
        {
            "role": "assistant",
            "content": [
                {"reasoningContent": {"reasoningText": {"text": "Two cities.", "signature": "SIG"}}},
                {"text": "Checking."},
                {"toolUse": {"toolUseId": "a", "name": "weather", "input": {"city": "Oslo"}}},
                {"toolUse": {"toolUseId": "b", "name": "weather", "input": {"city": "Rome"}}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"toolResult": {"toolUseId": "a", "content": [{"text": "snow"}]}},
                {"toolResult": {"toolUseId": "b", "content": [{"text": "sun"}]}},
            ],
        },
    ],
}
streamed_and_whole = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


class Translation:
    """What the proxy does with the codecs, in front of a scripted provider."""

    def __init__(self, client, provider, replies, memory=None):
        self.client, self.provider, self.replies, self.memory = client, provider, iter(replies), memory
        self.sent = []

    def __call__(self, body):
        codec = client_codec_for(self.client)
        request = codec.decode_request(body, self.memory)
        self.sent.append(codec_for(self.provider).encode_request(request)[0])
        events, reply = read(self.provider, [served(self.provider, next(self.replies), request.stream)[1]])
        if self.memory:
            self.memory.remember(request, reply)
        if not request.stream:
            return served(self.client, reply, False, request)
        encoder = codec.stream_encoder(request)
        if self.client == self.provider:
            # A protocol is re-encoded only for a lane that asks for whole replies.
            events = reply.parts
        return "text/event-stream", encoder.ping() + encoder.feed(events) + encoder.ping() + encoder.finish(
            reply
        )


def script(provider):
    thought = Reasoning("Two cities.", provider, STATES[provider])
    return [
        Reply([thought, Text("Checking."), *CALLS], "tool_use", usage=USAGE),
        Reply([Text("Snow, then sun.")], usage=USAGE),
    ]


def history_of(body):
    return body.get("messages") or body["input"]


@streamed_and_whole
@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("client", CLIENTS)
def test_two_parallel_calls_and_their_reasoning_come_back(client, provider, stream):
    # Only Chat has no opaque field for the client to carry the state in.
    proxy = Translation(client, provider, script(provider), Memory() if client == CHAT else None)
    first = read_with_sdk(client, stream, proxy)
    assert (first.text, first.input, first.output) == ("Checking.", 100, 20)
    assert [(i, name, json.loads(arguments)["city"]) for i, name, arguments in first.calls] == [
        ("a", "weather", "Oslo"),
        ("b", "weather", "Rome"),
    ]
    history = [
        {"role": "user", "content": "Hi"},
        *first.echo,
        *results_for(client, {"a": "snow", "b": "sun"}),
    ]
    second = read_with_sdk(client, stream, proxy, history)
    assert (second.text, second.calls) == ("Snow, then sun.", [])
    assert history_of(proxy.sent[1]) == SECOND_TURN[provider]


@pytest.mark.parametrize("provider", [CHAT, MESSAGES, CONVERSE])
@pytest.mark.parametrize("by", ["previous_response_id", "item_reference"])
def test_a_stateful_responses_client_works_through_the_memory(provider, by):
    proxy = Translation(RESPONSES, provider, script(provider), Memory())
    tools = [{"type": "function", "name": "weather"}]
    first = orjson.loads(proxy({"input": "Hi", "tools": tools, "instructions": "Only once."})[1])
    results = results_for(RESPONSES, {"a": "snow", "b": "sun"})
    if by == "previous_response_id":
        proxy({"tools": tools, "input": results, "previous_response_id": first["id"]})
    else:
        references = [{"type": by, "id": item["id"]} for item in first["output"]]
        proxy({"tools": tools, "input": [{"role": "user", "content": "Hi"}, *references, *results]})
    assert history_of(proxy.sent[1]) == SECOND_TURN[provider]


def stream_events(client, reply):
    lines = served(client, reply, True)[1].splitlines()
    return [orjson.loads(line[5:]) for line in lines if line.startswith(b"data: {")]


def test_messages_blocks_never_overlap():
    events = stream_events(MESSAGES, script(CHAT)[0])
    marks = [(event["type"].rpartition("_")[2], event["index"]) for event in events if "index" in event]
    deltas = {0: 2, 1: 1, 2: 1, 3: 1}
    assert marks == [(mark, i) for i, n in deltas.items() for mark in ["start", *["delta"] * n, "stop"]]
    kinds = [event["content_block"]["type"] for event in events if "content_block" in event]
    assert kinds == ["thinking", "text", "tool_use", "tool_use"]
    assert [event["type"] for event in events[-2:]] == ["message_delta", "message_stop"]


def test_responses_events_come_in_order_and_fit_the_sdk_types():
    events = stream_events(RESPONSES, script(CHAT)[0])
    call = [
        "output_item.added",
        "function_call_arguments.delta",
        "function_call_arguments.done",
        "output_item.done",
    ]
    assert [event["type"].removeprefix("response.") for event in events] == [
        *("created", "in_progress", "output_item.added", "reasoning_summary_part.added"),
        *("reasoning_summary_text.delta", "reasoning_summary_text.done", "reasoning_summary_part.done"),
        *("output_item.done", "output_item.added", "content_part.added", "output_text.delta"),
        *("output_text.done", "content_part.done", "output_item.done", *call, *call, "completed"),
    ]
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    adapter = TypeAdapter(openai.types.responses.ResponseStreamEvent)
    assert [adapter.validate_python(event).type for event in events] == [event["type"] for event in events]


@pytest.mark.parametrize("client", CLIENTS)
def test_an_error_in_mid_stream_raises_in_the_sdk(client):
    failed = Reply([Text("Half")], "error", error=Failure("It broke.", status=529))
    with pytest.raises((openai.APIError, anthropic.APIError), match="It broke"):
        read_with_sdk(client, True, lambda _: served(client, failed, True))
    assert not any(
        end in served(client, failed, True)[1] for end in (b"[DONE]", b"message_stop", b".completed")
    )


@pytest.mark.parametrize("client", CLIENTS)
def test_an_http_error_raises_in_the_sdk(client):
    body = orjson.dumps(client_codec_for(client).encode_error(Failure("Slow down.", status=429)))
    with pytest.raises((openai.RateLimitError, anthropic.RateLimitError), match="Slow down"):
        read_with_sdk(client, False, lambda _: ("application/json", body, 429))


@streamed_and_whole
@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    "reply",
    [
        Reply([Text("Cu")], "length"),
        Reply([Refusal("No.")], "refusal"),
        Reply([], "refusal"),
        Reply(CALLS, "length"),
    ],
)
def test_a_reply_that_did_not_complete_says_so(client, stream, reply):
    assert read(client, [served(client, reply, stream)[1]])[1].stop == reply.stop


@streamed_and_whole
def test_cut_off_arguments_never_pass_for_an_empty_call(stream):
    reply = Reply([ToolCall("a", "weather", '{"city": "Os')], "tool_use")
    seen = read_with_sdk(MESSAGES, stream, lambda _: served(MESSAGES, reply, stream))
    assert json.loads(seen.calls[0][2]) == {"INVALID_JSON": '{"city": "Os'}
