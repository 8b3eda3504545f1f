"""What a call in the provider's own protocol keeps, and what never leaves the machine."""

import asyncio
import gzip
import io
import json
import threading
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.provider import CUT, FOREVER, Raw, ScriptedProvider, error, says
from support.proxy import HELLO, KEY, REQUESTS
from support.wire import CHAT, CLIENTS, CONVERSE, MESSAGES, PROVIDERS, RESPONSES, bytewise, read, served, sse

from canaryone.errors import CannotRun
from canaryone.proxy import reading, server
from canaryone.proxy.relay import Relay


def delta(text=None, finish=None, **fields):
    return {"choices": [{"index": 0, "delta": {"content": text, **fields}, "finish_reason": finish}]}


USAGE = {"choices": [], "usage": {"prompt_tokens": 11, "completion_tokens": 3}}


@pytest.mark.parametrize("protocol", CLIENTS)
async def test_only_the_model_and_the_key_change(start, provider, protocol):
    trial = await start(protocol=protocol)
    private = {"x-codex-turn-metadata": "/home/me", "cookie": "a=b", "openai-organization": "org-1"}
    await trial.ask(protocol, {"anthropic-beta": "effort", **private}, brand_new={"nested": [1.5, None]})
    (seen,) = provider.requests
    assert seen.json == REQUESTS[protocol][1] | {"model": "lane-model", "brand_new": {"nested": [1.5, None]}}
    assert seen.headers["anthropic-beta"] == "effort"
    assert not private.keys() & seen.headers.keys()
    call = await trial.only_call()
    assert (call.asked_model, call.sent_model, call.served_model) == ("asked", "lane-model", "served-model")
    assert call.changes == []
    assert call.ttft_ms <= call.total_ms


async def test_a_lane_without_a_model_keeps_the_clients(start, provider):
    await (await start(model=None)).ask()
    assert provider.requests[0].json["model"] == "asked"


async def test_each_event_reaches_the_client_before_the_next_is_sent(start, provider):
    events = [b": keep-alive\n\n", sse(delta(role="assistant")), sse(delta("a")), sse(delta("b", "stop"))]
    gates = [threading.Event() for _ in events]
    provider.default = Raw(
        [*(part for pair in zip(events, gates, strict=True) for part in pair), sse(b"[DONE]")]
    )
    async with (await start()).open(stream=True) as response:
        for event, gate in zip(events, gates, strict=True):
            assert await asyncio.wait_for(response.content.readexactly(len(event)), 20) == event
            gate.set()
        assert await response.content.read() == sse(b"[DONE]")


@pytest.mark.parametrize("upstream", PROVIDERS)
@pytest.mark.parametrize("inbound", [CHAT, MESSAGES])
async def test_a_stream_ends_with_its_closing_event_though_the_connection_stays_open(
    start, provider, monkeypatch, inbound, upstream
):
    monkeypatch.setattr(reading, "_PAUSE_S", FOREVER)
    received = threading.Event()
    provider.default = Raw([served(upstream, says(), stream=True)[1], received])
    trial = await start(protocol=upstream)
    try:
        answer = await asyncio.wait_for(trial.ask(inbound, stream=True), 20)
    finally:
        received.set()
    assert read(inbound, [answer.data])[1].stop == "complete"
    assert (await trial.only_call()).input_tokens == 10


@pytest.mark.parametrize("asked", [False, True])
async def test_usage_is_always_requested_but_only_shown_to_a_client_that_asked(start, provider, asked):
    provider.default = Raw([sse(delta("a", "stop"), USAGE, b"[DONE]")])
    trial = await start()
    answer = await trial.ask(stream=True, **({"stream_options": {"include_usage": True}} if asked else {}))
    assert provider.requests[0].json["stream_options"] == {"include_usage": True}
    assert answer.data == sse(delta("a", "stop"), *[USAGE] * asked, b"[DONE]")
    assert (await trial.only_call()).input_tokens == 11


@given(st.lists(st.text(), max_size=5), st.sets(st.integers(0, 600)), st.sampled_from([b"\n", b"\r\n"]))
def test_how_a_stream_is_split_does_not_change_what_is_relayed(texts, cuts, newline):
    shown = sse(*map(delta, [*texts, "data: [DONE]\n\n"])).replace(b"\n", newline)
    done = sse(b"[DONE]").replace(b"\n", newline)
    data = shown + sse(USAGE).replace(b"\n", newline) + done + b"data: junk\n\n"
    edges = [0, *sorted(cuts), len(data) + 600]
    relay = Relay(CHAT, hide_usage=True)
    assert b"".join(relay.feed(data[a:b]) for a, b in pairwise(edges)) == shown
    assert relay.finish() == done


async def test_time_to_first_text_skips_the_role_reasoning_and_refusals(start, provider):
    opening = sse(delta(role="assistant"), delta(reasoning_content="Hm"))
    no_answer = sse(delta(None, "length", refusal="No."))
    provider.script(Raw([opening, 0.1, sse(delta("a", "stop"))]), Raw([opening, no_answer]))
    trial = await start()
    await trial.ask(stream=True)
    await trial.ask(stream=True)
    spoke, only_thought = await trial.end()
    assert 95 <= spoke.ttft_ms <= spoke.total_ms
    assert (only_thought.ttft_ms, only_thought.stop, only_thought.raw_stop) == (None, "refusal", "length")


@pytest.mark.parametrize("protocol", CLIENTS)
async def test_a_lane_that_does_not_stream_still_serves_a_streaming_client(start, provider, protocol):
    answer = await (await start(protocol=protocol, stream=False)).ask(protocol, stream=True)
    assert not provider.requests[0].stream
    assert answer.headers["content-type"].startswith("text/event-stream")
    assert read(protocol, [answer.data])[1].text == "OK"


async def test_a_server_that_streams_unasked_still_gives_a_whole_reply(start, provider):
    provider.default = Raw([served(CHAT, says(), stream=True)[1]])
    assert (await (await start()).ask()).json["choices"][0]["message"]["content"] == "OK"


async def test_compressed_bodies_are_read_both_ways(start, provider):
    body = gzip.compress(served(CHAT, says(), stream=False)[1])
    provider.default = Raw([body], content_type="application/json", headers={"content-encoding": "gzip"})
    trial, (path, request) = await start(), REQUESTS[CHAT]
    answer = await trial.send(
        "POST", path, {"content-encoding": "gzip"}, data=gzip.compress(json.dumps(request).encode())
    )
    assert answer.json["choices"][0]["message"]["content"] == "OK"


@pytest.mark.parametrize("path", ["/messages", "/v1/messages?beta=true", "/v1/v1/messages", "//v1/messages/"])
async def test_a_base_url_works_with_or_without_v1(start, path):
    assert (await (await start()).send("POST", path, json=REQUESTS[MESSAGES][1])).status == 200


async def test_a_request_without_the_trials_token_is_refused(start, provider):
    trial = await start()
    other = await start(proxy=trial.proxy)
    origin, body = trial.access.base_url.partition("/t/")[0], REQUESTS[CHAT][1]
    for base in (origin, f"{origin}/t/{'0' * 24}"):
        headers = {"authorization": f"Bearer {trial.access.key}"}
        async with trial.session.post(f"{base}/v1/chat/completions", json=body, headers=headers) as response:
            assert response.status == 401
    for key in ("", "sk-é", other.access.key):
        assert (await trial.ask(headers={"authorization": f"Bearer {key}"})).status == 401
    assert {(call.fault, "OPENAI_API_KEY" in call.error) for call in await trial.end()} == {("proxy", True)}
    assert (await trial.ask()).status == 401
    assert provider.requests == []


async def test_parallel_trials_are_metered_apart(start):
    first = await start()
    second = await start(proxy=first.proxy)
    await asyncio.gather(first.ask(), second.ask(), second.ask())
    assert (len(await first.end()), len(await second.end())) == (1, 2)
    assert KEY not in str(first.access.env)


ECHO = json.dumps({"error": {"message": f"Bad key {KEY}.", "code": KEY}}).encode()


@pytest.mark.parametrize("inbound", CLIENTS)
@pytest.mark.parametrize(
    "answer",
    [
        Raw(
            [ECHO[:40], 0.01, ECHO[40:]],
            401,
            "application/json",
            {"x-request-id": KEY, "www-authenticate": KEY},
        ),
        Raw([ECHO], 200, "application/json"),
        Raw([f"<p>{KEY}</p>".encode()], 502, "text/html"),
        Raw([sse(delta("a")), 0.01, *bytewise(sse(ECHO))]),
        Raw([], 307, headers={"location": f"/elsewhere/{KEY}"}),
    ],
    ids=["401", "200", "html", "stream", "redirect"],
)
async def test_an_echoed_key_reaches_neither_the_client_nor_the_log(
    start, provider, tmp_path, inbound, answer
):
    provider.default = answer
    trial = await start(retries=0)
    got = await trial.ask(inbound, stream=True)
    call = await trial.only_call()
    await start.traffic.exchanges("trial")
    for shown in (got.data.decode(), call.model_dump_json(), (tmp_path / "traffic.jsonl").read_text()):
        assert "[masked]" in shown
        assert KEY[:12] not in shown + str(got.headers)


async def test_a_redirect_is_not_followed(start, provider):
    with ScriptedProvider() as elsewhere:
        provider.default = Raw([], 307, headers={"location": f"{elsewhere.base_url}/chat/completions"})
        trial = await start()
        assert (await trial.ask()).status == 502
        assert elsewhere.requests == []
    call = await trial.only_call()
    assert (call.fault, call.attempts) == ("host", 1)


async def test_a_web_proxy_is_used_for_remote_hosts_and_never_for_loopback(start, provider, monkeypatch):
    with ScriptedProvider() as web_proxy:
        monkeypatch.setenv("HTTP_PROXY", web_proxy.origin)
        await (await start()).ask()
        assert (len(provider.requests), len(web_proxy.requests)) == (1, 0)
        # The web proxy answers by itself, so this name is never looked up.
        assert (await (await start(base_url="http://models.invalid/v1")).ask()).status == 200
        assert web_proxy.requests[0].headers["host"] == "models.invalid"


async def test_a_model_name_stays_one_segment_of_a_url(start, provider):
    await (await start(protocol=CONVERSE, model=None)).ask(model="arn:a/../b?c#d\r\ne")
    assert provider.requests[0].url == "/v1/model/arn%3Aa%2F..%2Fb%3Fc%23d%0D%0Ae/converse"


@pytest.mark.parametrize("data", [b"{", b"[]", b'{"model": 3}', b"\xff"])
async def test_a_malformed_request_earns_a_400(start, provider, data):
    trial = await start()
    assert (await trial.send("POST", "/v1/chat/completions", data=data)).status == 400
    assert ((await trial.only_call()).fault, provider.requests) == ("request", [])


async def test_a_bug_of_ours_is_not_the_agents_failure(start, monkeypatch):
    monkeypatch.setattr("canaryone.wire.messages.encode_reply", None)
    trial = await start()
    assert (await trial.ask(MESSAGES)).status == 500
    call = await trial.only_call()
    assert (call.fault, call.cost_usd) == ("proxy", pytest.approx(60e-6))


async def test_a_request_over_the_limit_is_refused(start, provider, monkeypatch):
    monkeypatch.setattr(server, "MAX_BYTES", 1000)
    assert (await (await start()).ask(messages=HELLO * 100)).status == 413
    assert provider.requests == []


async def test_a_reply_over_the_limit_is_read_no_further(start, provider, monkeypatch):
    monkeypatch.setattr("canaryone.wire.limits.MAX_EVENT_BYTES", 1000)
    monkeypatch.setattr(reading, "_PAUSE_S", FOREVER)
    monkeypatch.setattr(reading, "_AFTER_ERROR_S", FOREVER)
    provider.script(Raw([b'{"text": "' + b"x" * 2000, FOREVER]))
    answer = await asyncio.wait_for((await start()).ask(), 20)
    assert answer.status == 502
    assert "Set a lower token cap" in answer.json["error"]["message"]


async def test_json_that_would_swell_in_memory_is_refused_unparsed(start, provider):
    trial, dense = await start(), b"{}," * server.MAX_VALUES
    answer = await trial.send("POST", "/v1/chat/completions", data=io.BytesIO(b' {"messages":[' + dense))
    assert (answer.status, provider.requests) == (413, [])
    assert "2,000,000 JSON values" in answer.json["error"]["message"]
    await trial.send("POST", "/v1/files", data=io.BytesIO(b"--form\r\n" + dense[: server.MAX_VALUES * 2]))
    assert len(provider.requests) == 1


@pytest.mark.parametrize(("model", "untouched"), [("asked", True), ("another", False)])
async def test_a_request_that_needs_no_change_keeps_its_bytes(start, provider, model, untouched):
    data = b'{ "model": "asked", "messages": [{"role": "user", "content": "caf\\u00e9"}] }'
    await (await start(model=model)).send("POST", "/v1/chat/completions", data=data)
    (seen,) = provider.requests
    assert (seen.data == data, seen.json["model"]) == (untouched, model)


@pytest.mark.parametrize(
    ("lane", "fields"),
    [
        ({}, b'"model": "other", "model": "asked"'),
        ({"params": {"user": "ours"}}, b'"model": "asked", "user": "other", "user": "ours"'),
    ],
)
async def test_a_repeated_field_gives_the_provider_no_choice(start, provider, lane, fields):
    data = b'{%b, "messages": [{"role": "user", "content": "Hi"}]}' % fields
    await (await start(model="asked", **lane)).send("POST", "/v1/chat/completions", data=data)
    (seen,) = provider.requests
    assert b"other" not in seen.data


async def test_what_cannot_be_translated_is_not_the_agents_failure(start, provider):
    trial = await start(protocol=CHAT)
    assert (await trial.ask(RESPONSES, previous_response_id="resp_unknown")).status == 400
    assert ((await trial.only_call()).fault, provider.requests) == ("proxy", [])


@pytest.mark.parametrize("protocol", PROVIDERS)
async def test_a_direct_call_takes_the_same_path(start, provider, protocol):
    provider.script(error(503), Raw([CUT]))
    trial = await start(protocol=protocol)
    reply = await trial.proxy.call(trial.meter, {"messages": HELLO, "stream": True})
    call = await trial.only_call()
    assert (reply.text, call.attempts, call.fault, call.cost_usd) == ("OK", 3, None, pytest.approx(60e-6))
    assert call.ttft_ms is not None
    assert provider.requests[-1].json.get("max_tokens") == (4096 if protocol == MESSAGES else None)


@pytest.mark.parametrize(("value", "problem"), [("", "LANE_KEY is not set"), ("two\nlines", "line break")])
async def test_a_missing_or_mangled_key_stops_the_lane(start, value, problem):
    with pytest.raises(CannotRun, match=problem):
        await start(env={"LANE_KEY": value})


async def test_a_simulated_lane_is_served_and_priced_by_its_rule_file(start, tmp_path):
    rules = "price: {input: 1, output: 2}\nrules:\n  - when: {user: Hello}\n    say: Hi\n"
    (tmp_path / "rules.yaml").write_text(rules)
    trial = await start(route="sim", model="rules.yaml", price=None)
    assert await trial.proxy.preflight(trial.meter) is None
    assert (await trial.ask(MESSAGES)).json["content"][0]["text"] == "Hi"
    await trial.ask(messages=[{"role": "user", "content": "Unscripted"}])
    answered, unmatched = await trial.end()
    assert answered.cost_usd == pytest.approx((answered.input_tokens + 2 * answered.output_tokens) / 1e6)
    assert (unmatched.fault, unmatched.attempts) == ("provider", 1)
