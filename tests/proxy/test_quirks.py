"""What the proxy changes so that the user's app does not have to."""

import pytest
from support.provider import error, says
from support.proxy import HELLO, KEY
from support.wire import CHAT, CLIENTS, CONVERSE, MESSAGES, RESPONSES

CALL = {"id": "call_1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
TOOLS = [{"type": "function", "function": {"name": "look"}}]


@pytest.mark.parametrize(
    ("route", "model", "asked", "sent"),
    [
        ("direct:openai", "gpt-5-mini", {"max_tokens": 50, "temperature": 0}, {"max_completion_tokens": 50}),
        ("direct:openai", "gpt-4o", {"max_tokens": 50, "temperature": 0}, None),
        ("direct:openai", "gpt-5.2", {"reasoning_effort": "none", "temperature": 0}, None),
        ("direct:together", "m", {"max_completion_tokens": 50}, {"max_tokens": 50}),
        (
            "direct:fireworks",
            "m",
            {"max_tokens": 9, "max_completion_tokens": 50},
            {"max_completion_tokens": 50},
        ),
        ("direct:moonshot-intl", "kimi-k3", {"temperature": 0}, {}),
    ],
)
async def test_known_quirks_are_fixed_and_listed(start, provider, route, model, asked, sent):
    trial = await start(route=route, model=model)
    await trial.ask(**asked)
    assert provider.requests[0].json == {
        "model": model,
        "messages": HELLO,
        **(asked if sent is None else sent),
    }
    assert bool((await trial.only_call()).changes) == (sent is not None)


@pytest.mark.parametrize(
    ("message", "field", "value"),
    [
        (
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
            "max_completion_tokens",
            32000,
        ),
        ("Unsupported value: 'temperature' does not support 0.2 with this model.", "temperature", None),
        ("`temperature` and `top_p` cannot both be specified for this model.", "top_p", None),
        ('Invalid JSON payload received. Unknown name "seed"', "seed", None),
        ("This model does not support parameter reasoningEffort.", "reasoning_effort", None),
        (
            "max_tokens is too large: 32000. This model supports at most 16384 completion tokens",
            "max_tokens",
            16384,
        ),
        ("max_tokens: 32000 > 8192, which is the maximum for claude-3-5-haiku-20241022", "max_tokens", 8192),
    ],
)
async def test_a_rejected_field_is_learned_once(start, provider, message, field, value):
    provider.default = lambda seen: says() if seen.json.get(field) == value else error(400, message)
    trial = await start(retries=0)
    for _ in range(2):
        await trial.ask(max_tokens=32000, temperature=0.2, top_p=0.9, seed=1, reasoning_effort="high")
    assert [(call.attempts, call.fault, len(call.changes)) for call in await trial.end()] == [
        (2, None, 1),
        (1, None, 1),
    ]


@pytest.mark.parametrize("message", ["temperature must be at most 2", "max_tokens: 32000 > 8192"])
async def test_the_apps_own_mistake_is_not_hidden(start, provider, message):
    provider.script(error(400, message))
    trial = await start(model=None)
    await trial.ask(temperature=7, max_tokens=32000)
    call = await trial.only_call()
    assert (call.fault, call.attempts) == ("request", 1)


async def test_tools_move_to_responses_where_chat_rejects_them(start, provider):
    provider.script(
        error(400, "Function tools with reasoning are not supported here. Use /v1/responses instead.")
    )
    answer = await (await start(route="direct:openai", model="gpt-5.6")).ask(tools=TOOLS)
    assert answer.json["choices"][0]["message"]["content"] == "OK"
    assert [seen.protocol for seen in provider.requests] == [CHAT, RESPONSES]


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [
        (CHAT, {"max_tokens": 77, "temperature": 0.5, "seed": 3}),
        (RESPONSES, {"max_output_tokens": 77, "temperature": 0.5, "seed": None}),
        (MESSAGES, {"max_tokens": 77, "temperature": 0.5, "seed": None}),
        (CONVERSE, {"inferenceConfig": {"maxTokens": 77, "temperature": 0.5}, "seed": None}),
    ],
)
async def test_params_and_flags_pin_sampling_in_every_protocol(start, provider, protocol, expected):
    params = {"max_tokens": 77, "top_p": None, "temperature": 1}
    trial = await start(protocol=protocol, params=params, flags={"seed": 3, "temperature": 0.5})
    await trial.ask(temperature=0.9, top_p=0.1, max_tokens=5)
    sent = provider.requests[0].json
    assert {name: sent.get(name) for name in expected} == expected
    assert "top_p" not in sent
    changes = " ".join((await trial.only_call()).changes)
    assert "replaced temperature" in changes
    assert ("dropped seed" in changes) == (protocol != CHAT)


@pytest.mark.parametrize("protocol", CLIENTS)
async def test_a_host_is_pinned_with_no_fallback(start, provider, protocol):
    provider.pages["/v1/generation"] = {"data": {"total_cost": 0}}
    asked = {"provider": {"order": ["other"], "data_collection": "deny"}, "models": ["cheap"]}
    await (await start(route="openrouter:baseten/fp8")).ask(protocol, **asked)
    await (await start(route="vercel:baseten")).ask(
        protocol, providerOptions={"gateway": {"models": ["cheap"]}}
    )
    openrouter, vercel = provider.calls
    assert (openrouter.protocol, vercel.protocol) == (protocol, protocol)
    assert openrouter.json["provider"] == {
        "only": ["baseten/fp8"],
        "allow_fallbacks": False,
        "data_collection": "deny",
    }
    assert "models" not in openrouter.json
    assert vercel.json["providerOptions"] == {"gateway": {"only": ["baseten"]}}


@pytest.mark.parametrize(
    ("route", "model", "inbound", "path", "header"),
    [
        ("direct:anthropic", "m", CHAT, "/v1/messages", "x-api-key"),
        ("direct:openai", "m", MESSAGES, "/v1/responses", "authorization"),
        ("direct:zai", "m", MESSAGES, "/v1/chat/completions", "authorization"),
        (
            "bedrock",
            "us.amazon.nova-lite-v1:0",
            CHAT,
            "/v1/model/us.amazon.nova-lite-v1%3A0/converse",
            "authorization",
        ),
        ("bedrock", "us.anthropic.claude-x", MESSAGES, "/v1/anthropic/v1/messages", "x-api-key"),
        ("bedrock", "openai.gpt-oss-120b", RESPONSES, "/v1/chat/completions", "authorization"),
    ],
)
async def test_an_unconfirmed_protocol_is_translated(start, provider, route, model, inbound, path, header):
    assert (await (await start(route=route, model=model)).ask(inbound)).status == 200
    (seen,) = provider.requests
    assert seen.path == path
    assert [name for name, value in seen.headers.items() if KEY in value] == [header]


async def second_turn(start, provider, route, replied, sent_back):
    message = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    provider.script({"choices": [{"message": message | replied, "finish_reason": "tool_calls"}]})
    trial = await start(route=route)
    await trial.ask(tools=TOOLS)
    result = {"role": "tool", "tool_call_id": "call_1", "content": "seen"}
    await trial.ask(tools=TOOLS, messages=[*HELLO, message | sent_back, result])
    return provider.requests[-1].json["messages"][1]


async def test_reasoning_that_the_app_dropped_goes_back_where_it_must(start, provider):
    thought, signed = (
        {"reasoning_content": "Hm"},
        CALL | {"extra_content": {"google": {"thought_signature": "c2ln"}}},
    )
    assert (await second_turn(start, provider, "direct:deepseek", thought, {}))["reasoning_content"] == "Hm"
    assert "reasoning_content" not in await second_turn(start, provider, "direct:groq", thought, thought)
    turn = await second_turn(start, provider, "direct:google-gemini", {"tool_calls": [signed]}, {})
    assert turn["tool_calls"] == [signed]
