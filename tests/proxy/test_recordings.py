"""Real providers' replies, served from a local socket and read through the proxy."""

import json

import pytest
from support.provider import Raw
from support.recordings import RECORDINGS, recorded_bytes
from support.shared import needs_shared
from support.wire import CHAT, CLIENTS, MESSAGES, bytewise, read

from canaryone.providers.table import PROVIDERS
from canaryone.proxy import upstream_call
from canaryone.proxy.reading import read_reply

pytestmark = needs_shared
each_recording = pytest.mark.parametrize("recording", RECORDINGS, ids=lambda recording: recording["file"])
FAULTS = {"401": "key", "403": "key", "openai_chat_400": "request", "xai_responses_400": "key"} | {
    "openai_responses_429": "credit",
    "openrouter_chat_429": "provider",
    "openrouter_chat_error": "provider",
    "groq_chat_error": "request",
}


async def replay(start, provider, recording, client, **fields):
    provider.default = Raw([recorded_bytes(recording)], recording["status"], recording["content_type"])
    provider.pages["/v1/generation"] = {"data": {"total_cost": 0.5}}
    name = recording["provider"]
    route = name if name in PROVIDERS else f"direct:{name}"
    trial = await start(route=route, protocol=recording["protocol"], model=recording["model"], retries=0)
    answer = await trial.ask(client, stream=recording["stream"], **fields)
    return answer, await trial.only_call()


def check(recording, client, answer, call):
    expect = recording["expect"]
    assert call.stop == expect["stop"]
    for name in ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"):
        if expect[name] is not None or not call.estimated:
            assert getattr(call, name) == expect[name], name
    if expect["reported_cost_usd"]:
        assert call.cost_source == "provider"
        assert call.cost_usd >= expect["reported_cost_usd"] * (1 - 1e-9)
    _, got = read(client, [answer.data], answer.status)
    if expect["stop"] == "error":
        assert got.error
        assert call.fault == next(fault for part, fault in FAULTS.items() if part in recording["file"])
        return
    assert call.fault is None
    assert recording["served_by"] in (None, call.served_by)
    refused_as_text = recording["refusal_text"] if client == MESSAGES else None
    assert got.text == expect["text"] + (refused_as_text or "")
    assert [tool.name for tool in got.tool_calls] == [tool["name"] for tool in expect["tool_calls"]]
    for tool, expected in zip(got.tool_calls, expect["tool_calls"], strict=True):
        if isinstance(expected["arguments"], dict):
            assert json.loads(tool.arguments) == expected["arguments"]


@each_recording
async def test_every_client_gets_the_reply_and_the_meter_agrees(start, provider, recording):
    for client in CLIENTS:
        same = client == recording["protocol"]
        usage = {"stream_options": {"include_usage": True}} if same else {}
        answer, call = await replay(start, provider, recording, client, **usage)
        check(recording, client, answer, call)
        if same and not call.error:
            # OpenRouter's trailer is left off, because it breaks Anthropic's SDK.
            assert answer.data.strip() == recorded_bytes(recording).partition(b"event: data")[0].strip()


@each_recording
async def test_a_byte_at_a_time(start, provider, recording, monkeypatch):
    # TCP joins small writes up again, so the bytes are parted where the proxy reads them.
    async def trickled(response, feed):
        async def feed_each_byte(chunk):
            for byte in bytewise(chunk):
                if (progress := await feed(byte)) == "done":
                    break
            return progress

        return await read_reply(response, feed_each_byte)

    monkeypatch.setattr(upstream_call, "read_reply", trickled)
    client = recording["protocol"] if recording["protocol"] in CLIENTS else CHAT
    check(recording, client, *await replay(start, provider, recording, client))
