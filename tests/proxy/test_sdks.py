"""The official SDKs finish a tool loop against every upstream protocol."""

import json
import ssl

import anthropic
import httpx2
import openai
import pytest
from support.provider import CUT, Raw, error, says
from support.proxy import HELLO, KEY
from support.wire import CHAT, CLIENTS, CONVERSE, MESSAGES, PROVIDERS, RESPONSES, served

from canaryone.model.usage import Usage
from canaryone.wire.model import Reply, Text, ToolCall

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
# Left to itself, each client would spend most of its test loading certificates.
NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
WEATHER = {"Oslo": "snowing", "Rome": "sunny"}
CALLS = [ToolCall(f"call_{city}", "weather", json.dumps({"city": city})) for city in WEATHER]


def sdk(trial, protocol):
    env, http = trial.access.env, httpx2.AsyncClient(verify=NO_CERTIFICATES)
    make, maker = (
        (anthropic.AsyncAnthropic, "ANTHROPIC") if protocol == MESSAGES else (openai.AsyncOpenAI, "OPENAI")
    )
    return make(base_url=env[f"{maker}_BASE_URL"], api_key=env[f"{maker}_API_KEY"], http_client=http)


async def chat_loop(client, stream):
    messages = [{"role": "system", "content": "Be brief."}, *HELLO]
    tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
    while True:
        request = {"model": "asked", "messages": messages, "tools": tools}
        if stream:
            async with client.chat.completions.stream(**request) as events:
                message = (await events.get_final_completion()).choices[0].message
        else:
            message = (await client.chat.completions.create(**request)).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = WEATHER[json.loads(call.function.arguments)["city"]]
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


async def responses_loop(client, stream):
    items, tools = list(HELLO), [{"type": "function", "name": "weather", "parameters": SCHEMA}]
    while True:
        request = {"model": "asked", "instructions": "Be brief.", "input": items, "tools": tools}
        if stream:
            async with client.responses.stream(**request) as events:
                response = await events.get_final_response()
        else:
            response = await client.responses.create(**request)
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            return response.output_text
        items += [item.model_dump(exclude_none=True) for item in response.output]
        for call in calls:
            result = WEATHER[json.loads(call.arguments)["city"]]
            items.append({"type": "function_call_output", "call_id": call.call_id, "output": result})


async def messages_loop(client, stream):
    messages, tools = list(HELLO), [{"name": "weather", "input_schema": SCHEMA}]
    while True:
        request = {
            "model": "asked",
            "system": "Be brief.",
            "messages": messages,
            "tools": tools,
            "max_tokens": 99,
        }
        if stream:
            async with client.messages.stream(**request) as events:
                message = await events.get_final_message()
        else:
            message = await client.messages.create(**request)
        if message.stop_reason != "tool_use":
            return message.content[0].text
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": WEATHER[block.input["city"]]}
            for block in message.content
            if block.type == "tool_use"
        ]
        messages += [{"role": "assistant", "content": message.content}, {"role": "user", "content": results}]


LOOPS = {CHAT: chat_loop, RESPONSES: responses_loop, MESSAGES: messages_loop}


def sent_upstream(protocol, body):
    """The system prompt, the tool's schema, and the calls and results by id, read without our codecs."""
    if protocol == CHAT:
        system, _, turn, *results = body["messages"]
        calls = {call["id"]: json.loads(call["function"]["arguments"]) for call in turn["tool_calls"]}
        results = {result["tool_call_id"]: result["content"] for result in results}
        return system["content"], body["tools"][0]["function"]["parameters"], calls, results
    if protocol == RESPONSES:
        items = body["input"]
        calls = {item["call_id"]: json.loads(item["arguments"]) for item in items if "arguments" in item}
        results = {item["call_id"]: item["output"] for item in items if "output" in item}
        return body.get("instructions") or items[0]["content"], body["tools"][0]["parameters"], calls, results
    _, turn, last = body["messages"]
    if protocol == MESSAGES:
        calls = {block["id"]: block["input"] for block in turn["content"] if block["type"] == "tool_use"}
        results = {block["tool_use_id"]: block["content"] for block in last["content"]}
        return body["system"], body["tools"][0]["input_schema"], calls, results
    calls = {use["toolUseId"]: use["input"] for block in turn["content"] if (use := block.get("toolUse"))}
    results = {block["toolResult"]["toolUseId"]: block["toolResult"]["content"] for block in last["content"]}
    return body["system"], body["toolConfig"]["tools"][0]["toolSpec"]["inputSchema"]["json"], calls, results


def plain(content):
    return content if isinstance(content, str) else "".join(block["text"] for block in content)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("upstream", PROVIDERS)
@pytest.mark.parametrize("inbound", CLIENTS)
async def test_two_turns_with_two_parallel_tool_calls(start, provider, inbound, upstream, stream):
    provider.script(
        Reply([Text("Looking."), *CALLS], "tool_use", usage=Usage(100, output=20)), says("Done", 150, 7)
    )
    trial = await start(protocol=upstream)
    async with sdk(trial, inbound) as client:
        assert await LOOPS[inbound](client, stream) == "Done"

    assert [(seen.protocol, seen.stream) for seen in provider.requests] == [(upstream, stream)] * 2
    last = provider.requests[-1]
    system, schema, calls, results = sent_upstream(upstream, last.json)
    assert (plain(system), schema) == ("Be brief.", SCHEMA)
    assert calls == {"call_Oslo": {"city": "Oslo"}, "call_Rome": {"city": "Rome"}}
    assert {name: plain(result) for name, result in results.items()} == {
        "call_Oslo": "snowing",
        "call_Rome": "sunny",
    }
    assert (last.path.split("/")[-2] if upstream == CONVERSE else last.json["model"]) == "lane-model"
    assert last.headers["authorization"] == f"Bearer {KEY}"
    assert trial.access.key not in str(last.headers)
    assert not [name for name in last.headers if "stainless" in name]
    metered = [
        (call.input_tokens, call.output_tokens, call.stop, call.tool_calls) for call in await trial.end()
    ]
    assert metered == [(100, 20, "tool_use", 2), (150, 7, "complete", 0)]
    assert [call.cost_usd for call in trial.meter.calls] == pytest.approx([300e-6, 220e-6])


@pytest.mark.parametrize("inbound", CLIENTS)
async def test_the_sdk_adds_no_retries_of_its_own(start, provider, inbound):
    provider.default = error(500)
    trial = await start(retries=2)
    async with sdk(trial, inbound) as client:
        with pytest.raises((openai.InternalServerError, anthropic.InternalServerError)):
            await LOOPS[inbound](client, False)
    assert len(provider.requests) == 3


@pytest.mark.parametrize(("upstream", "ending"), [(CHAT, [CUT]), *((upstream, []) for upstream in PROVIDERS)])
@pytest.mark.parametrize("inbound", CLIENTS)
async def test_a_cut_stream_raises_in_the_sdk(start, provider, inbound, upstream, ending):
    content_type, body = served(upstream, Reply([Text("The start. "), Text("The rest.")]), stream=True)
    provider.default = Raw([body[: body.index(b"The rest")], 0.02, *ending], content_type=content_type)
    trial = await start(protocol=upstream)
    async with sdk(trial, inbound) as client:
        with pytest.raises(
            (openai.APIError, anthropic.APIError), match=r"stopped before its end|connection broke"
        ):
            await LOOPS[inbound](client, True)
    call = await trial.only_call()
    assert (call.stop, call.fault, call.attempts, call.estimated) == ("error", "provider", 1, True)
    assert call.cost_usd > 0


@pytest.mark.parametrize("inbound", CLIENTS)
async def test_the_sdks_read_the_model_listing(start, inbound):
    trial = await start()
    async with sdk(trial, inbound) as client:
        assert [model.id async for model in client.models.list()] == ["lane-model"]
        assert (await client.models.retrieve("a/b")).id == "a/b"
    assert await trial.end() == []
