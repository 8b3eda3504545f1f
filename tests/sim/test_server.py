import asyncio
import contextlib
import json
import time

import aiohttp
import anthropic
import openai
import pytest
from support.conversations import Conversation
from support.wire import CLIENTS

from canaryone.config import yaml_tree
from canaryone.config.validation import validate
from canaryone.sim.rules import RuleFile
from canaryone.sim.script import KeyedRandom, RequestFacts, choose
from canaryone.sim.server import NO_RULE, SimServer
from canaryone.wire.codec import client_codec_for

WEATHER = """
rules:
  - when: {result: sunny}
    say: It is sunny.
  - when: {tool: weather}
    think: I need the tool.
    call: [{name: weather, arguments: {city: Oslo}}, {name: weather, arguments: {city: Rome}}]
"""
COIN = "rules: [{chance: 0.3, say: heads}, {say: [tails, edge]}]"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


def rules(text):
    return validate(RuleFile, yaml_tree.parse(text.encode(), "m.yaml"))


@contextlib.asynccontextmanager
async def client_of(text, seed=None):
    async with (
        SimServer(rules(text), seed) as sim,
        openai.AsyncOpenAI(base_url=sim.base_url, api_key="fake", max_retries=0) as client,
    ):
        yield client


def chat(client, text="Hi", **options):
    return client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}], **options)


async def tosses(text, order, seed=None):
    async with SimServer(rules(text), seed) as sim, aiohttp.ClientSession() as session:

        async def toss(number):
            body = {"model": "m", "messages": [{"role": "user", "content": "Toss."}]}
            headers = {"x-sim-draw": f"trial/{number}/0"}
            async with session.post(
                f"{sim.base_url}/chat/completions", json=body, headers=headers
            ) as response:
                return number, (await response.json())["choices"][0]["message"]["content"]

        return dict(await asyncio.gather(*map(toss, order)))


async def test_the_openai_sdk_runs_a_tool_loop_over_chat():
    tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
    async with client_of(WEATHER) as client:
        message = (await chat(client, tools=tools)).choices[0].message
        assert [json.loads(call.function.arguments)["city"] for call in message.tool_calls] == [
            "Oslo",
            "Rome",
        ]
        results = [
            {"role": "tool", "tool_call_id": call.id, "content": "sunny"} for call in message.tool_calls
        ]
        messages = [{"role": "user", "content": "Hi"}, message, *results]
        async with client.chat.completions.stream(model="m", messages=messages) as stream:
            assert (await stream.get_final_completion()).choices[0].message.content == "It is sunny."


async def test_the_openai_sdk_runs_a_tool_loop_over_responses():
    tools = [{"type": "function", "name": "weather", "parameters": SCHEMA}]
    async with client_of(WEATHER) as client:
        async with client.responses.stream(model="m", input="Hi", tools=tools) as stream:
            calls = [
                item for item in (await stream.get_final_response()).output if item.type == "function_call"
            ]
        results = [{"type": "function_call_output", "call_id": c.call_id, "output": "sunny"} for c in calls]
        assert len({call.call_id for call in calls}) == 2
        assert (await client.responses.create(model="m", input=results)).output_text == "It is sunny."


async def test_the_anthropic_sdk_runs_a_tool_loop():
    ask = {"model": "m", "tools": [{"name": "weather", "input_schema": SCHEMA}]}
    messages = [{"role": "user", "content": "Hi"}]
    async with (
        SimServer(rules(WEATHER)) as sim,
        anthropic.AsyncAnthropic(base_url=sim.base_url.removesuffix("/v1"), api_key="fake") as client,
    ):
        async with client.messages.stream(messages=messages, max_tokens=500, **ask) as stream:
            first = await stream.get_final_message()
        counted = await client.messages.count_tokens(messages=messages, **ask)
        assert (first.stop_reason, first.usage.input_tokens) == ("tool_use", counted.input_tokens)
        uses = [block for block in first.content if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": use.id, "content": "sunny"} for use in uses]
        messages += [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]
        second = await client.messages.create(messages=messages, max_tokens=500, **ask)
        assert second.content[0].text == "It is sunny."


@pytest.mark.parametrize("protocol", CLIENTS)
@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("system: careful", True),
        ("system: Fix", False),
        ("user: [Fix, it]", True),
        ("user: a.py", False),
        ("last: x = 1", True),
        ("last: a.py", False),
        ("result: a.py", True),
        ("model: m", True),
        ("tool: shell", True),
        ("tool: she", False),
        ("called: shell", True),
        ("called: edit", False),
        ("turn: [1, 3]", True),
        ("turn: 2", False),
    ],
)
def test_conditions_mean_the_same_in_every_protocol(protocol, condition, holds):
    talk = Conversation(protocol=protocol).use("ls", "a.py").use("cat", "x = 1").say("Done.")
    facts = RequestFacts(client_codec_for(protocol).decode_request(talk.log[-1][1]))
    script = rules(f"rules: [{{when: {{{condition}}}, say: when}}, {{unless: {{{condition}}}, say: unless}}]")
    assert choose(script, facts, KeyedRandom("")).say == ["when" if holds else "unless"]


async def test_seeded_draws_do_not_depend_on_the_order_of_arrival():
    forwards = await tosses(f"seed: 1\n{COIN}", range(500))
    assert forwards == await tosses(f"seed: 2\n{COIN}", reversed(range(500)), seed=1)
    assert 120 < list(forwards.values()).count("heads") < 180
    assert set(forwards.values()) == {"heads", "tails", "edge"}


async def test_another_seed_or_none_gives_other_draws():
    assert await tosses(COIN, range(60), seed=0) == await tosses(COIN, range(60), seed=0)
    assert await tosses(COIN, range(60), seed=0) != await tosses(COIN, range(60), seed=1)
    assert await tosses(COIN, range(60)) != await tosses(COIN, range(60))


async def test_usage_follows_size_unless_the_rule_sets_it():
    script = (
        "rules: [{when: {user: fixed}, say: a, tokens: {input: 90, cache_read: 60, output: 7}}, {say: a}]"
    )
    async with client_of(script) as client:
        short, long, fixed = [(await chat(client, text)).usage for text in ("a" * 1000, "a" * 2000, "fixed")]
    assert long.prompt_tokens == pytest.approx(2 * short.prompt_tokens, rel=0.05)
    assert (fixed.prompt_tokens, fixed.prompt_tokens_details.cached_tokens) == (90, 60)
    assert fixed.completion_tokens == 7


async def test_a_token_cap_cuts_the_reply():
    async with client_of(f"rules: {{say: {'word ' * 100}, call: f}}") as client:
        reply = await chat(client, max_tokens=10)
    [choice] = reply.choices
    assert (choice.finish_reason, reply.usage.completion_tokens) == ("length", 10)
    assert 0 < len(choice.message.content) < 50
    assert not choice.message.tool_calls


async def test_a_scripted_error_comes_after_its_delay():
    async with client_of(
        "rules: {delay: 50ms, error: {status: 429, message: Slow, retry_after: 3}}"
    ) as client:
        started = time.monotonic()
        with pytest.raises(openai.RateLimitError, match="Slow") as raised:
            await chat(client)
    assert time.monotonic() - started >= 0.045
    assert raised.value.response.headers["retry-after"] == "3"


async def test_no_match_blames_the_rule_file():
    async with client_of(WEATHER) as client:
        with pytest.raises(openai.InternalServerError, match=r"No sim rule matches turn 1.*Hello") as raised:
            await chat(client, "Hello")
        assert raised.value.code == NO_RULE
        with pytest.raises(openai.InternalServerError, match="does not serve POST /v1/embeddings"):
            await client.embeddings.create(model="m", input="a")


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"messages": 7}'])
async def test_a_malformed_request_earns_a_400(body):
    async with SimServer(rules(COIN)) as sim, aiohttp.ClientSession() as session:
        response = await session.post(f"{sim.base_url}/chat/completions", data=body)
        assert response.status == 400


async def test_leaving_does_not_wait_for_a_delayed_reply():
    async with aiohttp.ClientSession() as session:
        async with SimServer(rules("rules: {delay: 1h, say: Late}")) as sim:
            body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
            call = asyncio.ensure_future(session.post(f"{sim.base_url}/chat/completions", json=body))
            await asyncio.sleep(0.1)
        with pytest.raises(aiohttp.ClientError):
            await call
