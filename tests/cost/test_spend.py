import pytest

from canaryone.cost.billing import usd_at
from canaryone.cost.spend import cold_tokens
from canaryone.model.call import Call
from canaryone.model.usage import Price, Tokens

PRICE = Price(input=1, output=5, cache_read=0.1, cache_write=1.25)


def trial(model, *turns, seconds_apart=1):
    """A turn is (input, read, written)."""
    return [
        Call(
            started_at=index * seconds_apart,
            total_ms=500,
            path="/chat/completions",
            sent_model=model,
            input_tokens=total,
            cache_read_tokens=read,
            cache_write_tokens=written,
            output_tokens=10,
        )
        for index, (total, read, written) in enumerate(turns)
    ]


@pytest.mark.parametrize(
    ("model", "cold", "warm", "tokens"),
    [
        (
            "deepseek",
            [(1000, 0, 0), (1500, 1000, 0)],
            [(1000, 1000, 0), (1500, 1500, 0)],
            (1500, 1000, 0, 20),
        ),
        (
            "claude",
            [(1000, 0, 900), (1500, 900, 500)],
            [(1000, 900, 0), (1500, 1400, 0)],
            (200, 900, 1400, 20),
        ),
    ],
)
def test_warm_and_cold_trials_come_to_the_same_tokens(model, cold, warm, tokens):
    assert cold_tokens(trial(model, *cold)) == cold_tokens(trial(model, *warm)) == {model: Tokens(*tokens)}


def test_breaking_the_cache_within_a_trial_still_shows():
    working = cold_tokens(trial("m", (5000, 5000, 0), *[(5000, 5000, 0)] * 4))["m"]
    broken = cold_tokens(trial("m", *[(5000, 0, 0)] * 5))["m"]
    assert usd_at(PRICE, broken) > 3 * usd_at(PRICE, working)


def test_parallel_calls_and_other_models_warm_nothing():
    assert cold_tokens(trial("m", *[(1000, 1000, 0)] * 2, seconds_apart=0.1))["m"].cache_read == 0
    first, second = trial("m", *[(1000, 1000, 0)] * 2)
    second.sent_model = "other"
    assert cold_tokens([first, second]) == dict.fromkeys(["m", "other"], Tokens(1000, 0, 0, 10))


def test_an_unbilled_failure_is_left_out():
    assert cold_tokens([Call(started_at=0, path="/messages", sent_model="m", cost_usd=0)]) == {}
