import shutil

from support import shop

from canaryone.model.outcomes import Cell
from canaryone.model.trial import CountedTrials, Halt, Trial
from canaryone.plan.planner import make_plan
from canaryone.plan.selection import Options
from canaryone.plan.shards import share_of
from canaryone.verdict.conclude import RunState, conclude_fixed

REFUND, EMAIL = Cell("refund", "main"), Cell("email", "main")


def test_a_record_is_concluded_from_its_plan_and_trials_alone(project):
    plan = make_plan(shop.stock(project).suite(), Options("record", runs=2))
    shutil.rmtree(project.root)
    trials = CountedTrials(
        Trial(task=cell.task, lane=cell.lane, index=index, status="pass", started_at=0, duration_s=1)
        for cell, index in ((REFUND, 0), (REFUND, 1), (EMAIL, 0))
    )
    state = RunState(halted={EMAIL: Halt("no money", budget=True)})

    conclusion, cells = conclude_fixed(plan, share_of(plan), trials, state, now=86400)

    assert (conclusion.exit_code, conclusion.unfinished, list(cells)) == (3, [EMAIL], [REFUND])
    assert cells[REFUND].recorded_at == "1970-01-02T00:00:00Z"
    assert list(cells[REFUND].fingerprint.context) == ["prompts/policy.md"]
    assert not project.root.exists()
