import os

import platformdirs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.provider import error

from canaryone.config.keys import Keys
from canaryone.config.lanes import Lane
from canaryone.model.usage import Price, Usage
from canaryone.providers import prices
from canaryone.providers.catalog import published
from canaryone.providers.listing import read_hosts, read_models
from canaryone.providers.table import PROVIDERS

NO_KEYS = Keys({}, {}, {})


def priced(prompt, completion, **entry):
    return {"pricing": {"prompt": prompt, "completion": completion}, **entry}


def test_the_lanes_price_beats_the_catalog_which_beats_the_published_table(provider):
    lane = Lane(route="openrouter", base_url=provider.base_url, model="anthropic/claude-haiku-4.5")
    assert prices.tariff_for(lane, None).source == "genai-prices"
    provider.pages["/v1/models"] = {"data": [priced("0.000002", "0.000008", id=lane.model)]}
    prices.refresh([lane, lane], NO_KEYS)
    prices.refresh([lane], NO_KEYS)
    assert len(provider.requests) == 1
    listed = prices.tariff_for(lane, None)
    assert (listed.source, listed.price) == ("catalog", Price(input=2, output=8))
    assert (
        prices.tariff_for(lane.model_copy(update={"price": Price(input=0, output=0)}), None).source
        == "config"
    )


def test_a_pinned_host_has_its_own_price_and_a_stale_one_outlives_an_outage(provider):
    hosts = [
        priced("1e-6", "2e-6", tag="base/fp8"),
        priced("3e-6", "4e-6", tag="base/bf16"),
        priced("9", "9", tag="baseten"),
    ]
    provider.pages["/v1/models/a/b/endpoints"] = {"data": {"endpoints": hosts}}
    exact, bare = (
        Lane(route=f"openrouter:{host}", base_url=provider.base_url, model="a/b")
        for host in ("base/fp8", "base")
    )
    prices.refresh([exact], NO_KEYS)
    for path in platformdirs.user_cache_path("canaryone").rglob("*.json"):
        os.utime(path, (0, 0))
    provider.pages["/v1/models/a/b/endpoints"] = error(500)
    prices.refresh([exact], NO_KEYS)
    assert [seen.path for seen in provider.requests].count("/v1/models/a/b/endpoints") == 2
    assert [prices.tariff_for(lane, None).price.input for lane in (exact, bare)] == [1, 3]


def test_a_plain_server_has_no_catalog_and_no_price_by_name(provider):
    lane = Lane(base_url=provider.base_url, model="gpt-4o")
    prices.refresh(
        [lane, Lane(route="sim", model="rules.yaml"), Lane(route="native"), Lane(route="nope")], NO_KEYS
    )
    assert (prices.tariff_for(lane, None), provider.requests) == (None, [])


@pytest.mark.parametrize(
    "usage",
    [Usage(1000, 100, 500, 200, 50), Usage(200_000, 0, 0, 0, 50), Usage(300_000, 1000, 5000, 5000, 50)],
)
def test_tiers_and_hourly_writes_agree_with_genai_prices(usage):
    import genai_prices

    theirs = genai_prices.Usage(
        input_tokens=usage.input,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        cache_write_1h_tokens=usage.cache_write_1h,
        output_tokens=usage.output,
    )
    expected = genai_prices.calc_price(theirs, "claude-sonnet-4-5", provider_id="anthropic").total_price
    tariff = published(PROVIDERS["direct:anthropic"], "claude-sonnet-4-5")
    assert tariff.usd(usage) == pytest.approx(float(expected))
    fixed, per_token = tariff.worst(usage)
    assert fixed + per_token * usage.output >= tariff.usd(usage)


def test_every_price_table_exists():
    from genai_prices.data_snapshot import get_snapshot

    tables = {provider.id for provider in get_snapshot().providers}
    assert {provider.price_table for provider in PROVIDERS.values()} - tables == {None}


@pytest.mark.parametrize(
    ("route", "listing", "expected"),
    [
        ("direct:together", [{"id": "a", "type": "chat", "pricing": {"input": 1, "output": 2}}], {"a": 1}),
        (
            "direct:together",
            [{"id": "a", "pricing": {"input": 0, "output": 0}}, {"id": "b", "type": "image"}],
            {"a": None},
        ),
        (
            "openrouter",
            {"data": [priced("-1", "-1", id="auto"), priced("0", "0", id="free")]},
            {"auto": None, "free": 0},
        ),
        ("direct:google-gemini", {"data": [{"id": "models/gemini"}]}, {"gemini": None}),
        (
            "bedrock",
            {"inferenceProfileSummaries": [{"inferenceProfileId": "us.a", "type": "SYSTEM_DEFINED"}]},
            {"us.a": None},
        ),
        (
            "bedrock",
            {"modelSummaries": [{"modelId": "a", "inferenceTypesSupported": ["INFERENCE_PROFILE"]}]},
            {},
        ),
    ],
)
def test_catalog_shapes(route, listing, expected):
    offers = read_models(PROVIDERS[route], listing)
    assert {offer.model: offer.price and offer.price.input for offer in offers} == expected


JUNK = st.none() | st.integers() | st.floats() | st.text(max_size=3) | st.lists(st.integers(), max_size=1)
ENTRY = st.fixed_dictionaries(
    {"pricing": JUNK | st.fixed_dictionaries({"prompt": JUNK, "completion": JUNK})},
    optional=dict.fromkeys(["id", "tag", "type", "inferenceTypesSupported", "context_length"], JUNK),
)


@given(JUNK | st.fixed_dictionaries({"data": st.lists(JUNK | ENTRY, max_size=3)}))
def test_a_garbled_catalog_gives_only_usable_offers(listing):
    router = PROVIDERS["openrouter"]
    for offer in read_models(router, listing) + read_hosts(router, "m", listing):
        assert offer.model.isprintable()
        assert offer.price is None or offer.price.input >= 0
