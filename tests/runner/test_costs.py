"""The scale on which the gate compares what an agent on its own login reports."""

import pytest

from canaryone.providers.tokens import Tokens
from canaryone.runner.planning.options import Options
from canaryone.runner.planning.plan import make_plan
from canaryone.runner.scheduling.costs import LaneScale
from canaryone.store.records import Spend, Trial
from canaryone.store.snapshot import Fingerprint, RecordedCell, RecordedTrial
from canaryone.store.snapshot_files import update_snapshots

CELL = ("fix", "native")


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

    scale = LaneScale(make_plan(suite, Options("test")), "native")
    scale.update({CELL: [now]})
    assert scale.current[CELL][0].cost_usd / scale.baseline[CELL][0].cost_usd == ratio
