import json

import orjson
import pytest
from support.recordings import RECORDINGS, recorded_bytes
from support.sdks import read_with_sdk
from support.shared import needs_shared
from support.wire import CLIENTS, read, served

from canaryone.wire.model import Dialect, Reply

pytestmark = needs_shared
RULES = {"xai": "outside", "vercel": "outside-for-gemini", "google-gemini": "total-only"}


def each(recordings):
    return pytest.mark.parametrize("recording", recordings, ids=lambda recording: recording["file"])


def replay(recording, chunks=None):
    dialect = Dialect(reasoning_tokens=RULES.get(recording["provider"], "inside"))
    return read(recording["protocol"], chunks or [recorded_bytes(recording)], recording["status"], dialect)[1]


def parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


def real_spend(recording):
    """The index has `usage.cost` as sent, which with the user's own key is only the router's fee."""
    cost, body = recording["expect"]["reported_cost_usd"], recorded_bytes(recording)
    if not recording["stream"] and cost is not None and (usage := json.loads(body)["usage"]).get("is_byok"):
        return cost + usage["cost_details"]["upstream_inference_cost"]
    return cost


@each(RECORDINGS)
def test_a_recording_gives_the_expected_values(recording):
    reply = replay(recording)
    assert {
        "input_tokens": reply.usage.input,
        "cache_read_tokens": reply.usage.cache_read,
        "cache_write_tokens": reply.usage.cache_write,
        "output_tokens": reply.usage.output,
        "reported_cost_usd": reply.cost_usd,
        "stop": reply.stop,
        "text": reply.text,
        "tool_calls": [{"name": call.name, "arguments": parsed(call.arguments)} for call in reply.tool_calls],
    } == recording["expect"] | {"reported_cost_usd": pytest.approx(real_spend(recording))}
    assert reply.raw_stop == recording["raw_stop"]
    assert reply.refusal == (recording["refusal_text"] or "")
    assert reply.model in (recording["model"], None)
    assert reply.served_by == recording["served_by"] or recording["served_by"] is None
    assert all(call.id for call in reply.tool_calls)
    assert Reply.from_json(orjson.loads(orjson.dumps(reply.to_json()))) == reply
    if reply.error:
        assert reply.error.code not in ("bad_reply", "cut_stream")
        assert reply.error.status == recording["status"] or recording["status"] == 200


@each([r for r in RECORDINGS if r["expect"]["stop"] != "error"])
def test_a_recording_cut_in_half_is_an_error(recording):
    body = recorded_bytes(recording)
    # Some routers' last chunk, which only repeats the ending, is over half of the stream.
    end = min(len(body) // 2, body.index(b"finish_reason") if b"finish_reason" in body else len(body))
    assert replay(recording, [body[:end]]).stop == "error"


@each([r for r in RECORDINGS if r["expect"]["stop"] in ("complete", "tool_use")])
def test_every_sdk_reads_a_translated_recording(recording):
    reply = replay(recording)
    for client in CLIENTS:
        for stream in (True, False):
            seen = read_with_sdk(client, stream, lambda _, c=client, s=stream: served(c, reply, s))
            assert seen.text == reply.text
            assert [call[:2] for call in seen.calls] == [(call.id, call.name) for call in reply.tool_calls]
            assert (seen.input, seen.output) == (reply.usage.input or 0, reply.usage.output or 0)
