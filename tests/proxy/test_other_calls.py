"""Embeddings, files, listings and token counts."""

import io

import aiohttp
import pytest
from support.provider import CUT, Raw, ScriptedProvider, error
from support.proxy import KEY, REQUESTS
from support.wire import CHAT, MESSAGES

from canaryone.cost.budget import Budget

EMBED = {"model": "text-embedding-3-small", "input": "Hello"}
VECTORS = {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 1000, "total_tokens": 1000}}


async def test_embeddings_keep_their_model_and_their_own_price(start, provider):
    provider.pages["/v1/embeddings"] = VECTORS
    trial = await start(route="direct:openai", budgets=[Budget("the budget", 1)])
    assert (await trial.send("POST", "/v1/embeddings", json=EMBED)).json == VECTORS
    assert provider.requests[0].json == EMBED
    call = await trial.only_call()
    assert (call.protocol, call.sent_model, call.cost_usd) == (None, EMBED["model"], pytest.approx(20e-6))


@pytest.mark.parametrize("protocol", [CHAT, MESSAGES])
async def test_what_the_lane_cannot_serve_goes_where_the_client_meant(start, provider, protocol):
    with ScriptedProvider() as openai:
        openai.pages["/v1/embeddings"] = VECTORS
        trial = await start(
            protocol=protocol, env={"OPENAI_API_KEY": "sk-own", "OPENAI_BASE_URL": openai.base_url}
        )
        assert (await trial.send("POST", "/v1/embeddings", json=EMBED)).json == VECTORS
    assert openai.requests[0].headers["authorization"] == "Bearer sk-own"
    assert "sk-own" not in str(provider.requests)
    call = await trial.only_call()
    assert (call.fault, call.changes) == (None, ["sent /embeddings to direct:openai"])


async def test_otherwise_the_trial_says_why(start):
    trial = await start()
    answer = await trial.send("POST", "/v1/embeddings", json=EMBED)
    call = await trial.only_call()
    assert (answer.status, call.fault, call.cost_usd) == (501, "proxy", 0)
    assert "does not serve /embeddings for text-embedding-3-small" in call.error
    assert "Set OPENAI_API_KEY" in answer.json["error"]["message"]


async def test_uploads_and_downloads_keep_their_bytes(start, provider):
    provider.pages["/v1/audio/transcriptions"] = Raw([b"\x00\xffsound"], content_type="audio/mpeg")
    provider.pages["/v1/files"] = {"data": []}
    trial = await start()
    form = aiohttp.FormData({"model": "whisper-1", "file": io.BytesIO(b"\x00\xff")})
    answer = await trial.send("POST", "/v1/audio/transcriptions", data=form)
    await trial.send("GET", "/v1/files?purpose=a%26b")
    assert (answer.data, answer.headers["content-type"]) == (b"\x00\xffsound", "audio/mpeg")
    upload, listing = provider.requests
    assert b"\x00\xff" in upload.data
    assert "boundary=" in upload.headers["content-type"]
    assert (listing.url, listing.headers["authorization"]) == ("/v1/files?purpose=a%26b", f"Bearer {KEY}")
    assert [(call.sent_model, call.cost_usd) for call in await trial.end()] == [
        ("whisper-1", None),
        (None, 0),
    ]


@pytest.mark.parametrize("path", ["/v1/keys", "/v1/organization/admin_api_keys", "/v1/key"])
async def test_the_real_key_is_not_lent_for_managing_the_account(start, provider, path):
    assert (await (await start()).send("POST", path, json={})).status == 403
    assert provider.requests == []


async def test_a_cut_download_is_never_passed_off_as_whole(start, provider):
    answers = iter([Raw([b"half", 0.01, CUT]), Raw([b"all of it"])])
    provider.pages["/v1/files/f/content"] = lambda _: next(answers)
    assert (await (await start()).send("GET", "/v1/files/f/content")).data == b"all of it"


@pytest.mark.parametrize(
    ("path", "body"), [("/v1/batches", {}), ("/v1/images/generations", {"model": "painter"})]
)
async def test_what_is_not_priced_by_the_token_is_unknown_and_refused_under_a_cap(
    start, provider, path, body
):
    provider.pages[path] = {"id": "made"}
    uncapped, capped = await start(), await start(budgets=[Budget("the budget", 100)])
    assert [(await trial.send("POST", path, json=body)).status for trial in (uncapped, capped)] == [200, 402]
    assert (await uncapped.only_call()).cost_usd is None
    assert "is unknown" in capped.meter.refused


async def test_token_counts_are_neither_billed_nor_a_turn(start, provider):
    async def count(trial):
        answer = await trial.send("POST", "/v1/messages/count_tokens", json=REQUESTS[MESSAGES][1] | long)
        assert await trial.end() == []
        return answer.json["input_tokens"]

    long = {"messages": [{"role": "user", "content": "word " * 1000}]}
    assert await count(await start()) > 1000
    assert provider.requests == []
    provider.pages["/v1/messages/count_tokens"] = {"input_tokens": 42}
    assert await count(await start(protocol=MESSAGES)) == 42
    assert provider.requests[0].json["model"] == "lane-model"
    provider.pages["/v1/messages/count_tokens"] = error(500)
    assert await count(await start(protocol=MESSAGES)) > 1000


async def test_a_lane_without_a_model_lists_the_providers_models(start, provider):
    provider.pages["/v1/models"] = [{"id": "a"}, {"id": "b"}]
    listing = (await (await start(model=None)).send("GET", "/v1/models")).json
    assert [model["id"] for model in listing["data"]] == ["a", "b"]
