"""The scale on which the gate compares costs that come with no price list."""

import pytest
from support.provider import ScriptedProvider
from support.shop import snapshot

from canaryone.model.outcomes import Cell
from canaryone.model.snapshot import Fingerprint, RecordedCell
from canaryone.model.trial import RecordedTrial, Trial
from canaryone.model.usage import Spend, Tokens
from canaryone.plan.planner import make_plan
from canaryone.plan.selection import Options
from canaryone.run.requests import lane_scale
from canaryone.store.snapshots import update_snapshots

CELL = Cell("fix", "native")


def spend(models, usd):
    return {"cost_usd": usd, "cold_cost_usd": usd, "cold_tokens": {models: Tokens(1000, output=10)}}


@pytest.mark.parametrize(("models", "ratio"), [("small+usual", 1), ("large+small", 3)])
def test_a_higher_bill_counts_only_after_a_move_to_another_model(project, models, ratio):
    task = {"name": "fix", "prompt": "Fix it.", "agent": {"command": "true"}, "verify": {"run": "true"}}
    suite = project.suite({"tasks": [task]})
    trials = [RecordedTrial(status="pass", seconds=1, **spend(used, 1)) for used in ("usual", "small+usual")]
    recorded = RecordedCell(recorded_at="then", fingerprint=Fingerprint(route="native"), trials=trials * 5)
    update_snapshots(suite, {CELL: recorded})
    now = Trial(
        task="fix",
        lane="native",
        index=0,
        status="pass",
        started_at=0,
        duration_s=1,
        spend=Spend(**spend(models, 3)),
    )

    scale = lane_scale(make_plan(suite, Options("test")), [CELL])
    scale.update({CELL: [now]})
    assert scale.current[CELL][0].cost_usd / scale.baseline[CELL][0].cost_usd == ratio


def billed_from_a_warm_cache(seen):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 1000}}
    return {
        "choices": [{"message": {"role": "assistant", "content": "OK"}, "finish_reason": "stop"}],
        "usage": usage | {"cost": {"cheap": 0.011, "dear": 0.055}[seen.json["model"]]},
    }


def test_a_dearer_model_fails_though_its_cache_is_warm_and_only_its_bill_is_known(project):
    with ScriptedProvider(billed_from_a_warm_cache) as provider:

        def use(model):
            lane = {"base_url": provider.base_url, "model": model, "stream": False}
            project.write("canaryone.yaml", {"lanes": {"main": lane}, "tasks": {"name": "hi", "ask": "Hi"}})

        use("cheap")
        project.canaryone("record")
        use("dear")
        (cell,) = project.canaryone("test", "--json", expect=1).json["cells"]

    assert (cell["comparison"]["check"], cell["comparison"]["cost_basis"]) == ("cost", "usd")
    assert cell["comparison"]["cost_ratio"]["estimate"] == pytest.approx(5)
    recorded = snapshot(project)["cells"]["hi"]["trials"][0]
    # On a typical price list, a cached token costs a tenth of an input token and an output token four.
    cold = 0.011 * (1000 + 4 * 10) / (1000 / 10 + 4 * 10)
    assert (recorded["cost_usd"], recorded["cold_cost_usd"]) == pytest.approx((0.011, cold))
