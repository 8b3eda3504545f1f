"""`test --baseline`: a change cannot talk its way past the gate."""

import pytest
from support import shop

REFUND, EMAIL = shop.ASKS


def test_recording_again_and_loosening_the_gate_hide_nothing_until_accepted(recorded):
    recorded.write("prompts/policy.md", "Refunds are accepted within a month.\n")
    shop.configure(recorded, gate={"slack": 0.9, "cost": "warn"})
    recorded.canaryone("record")
    shop.configure(recorded, gate={"slack": 0.05, "cost": "warn"})
    recorded.commit("Forget the policy")
    red = recorded.canaryone("test", "--baseline", "HEAD~", expect=1).stdout
    assert "gate.cost went from fail to warn, but the base's value applies" in red

    accepted = recorded.canaryone("test", "--baseline", "HEAD~", "--accept", "--json").json["accepted"]
    assert "refund on main was recorded again: 10/10 passed, now 0/10 passed" in accepted


@pytest.mark.parametrize(
    ("tasks", "named"),
    [
        ([EMAIL], "refund on main was removed"),
        ([{**REFUND, "name": "renamed"}, EMAIL], "refund on main was removed, renamed"),
        ([{**REFUND, "verify": [{"regex": "."}]}, EMAIL], "the verifiers of task refund changed"),
    ],
)
def test_a_base_cell_that_is_gone_or_checked_differently_is_exit_2(recorded, tasks, named):
    shop.configure(recorded, tasks)
    assert named in recorded.canaryone("test", "--baseline", "HEAD", expect=2).stderr


def test_a_task_cannot_slip_out_by_losing_its_tag(recorded):
    shop.configure(recorded, [{**task, "tags": ["pr"]} for task in shop.ASKS])
    recorded.commit()
    shop.configure(recorded, [REFUND, {**EMAIL, "tags": ["pr"]}])
    assert (
        "refund on main" in recorded.canaryone("test", "--baseline", "HEAD", "--tag", "pr", expect=2).stderr
    )


def test_a_new_cell_uses_its_own_snapshot(recorded):
    shop.configure(recorded, [*shop.ASKS, {**EMAIL, "name": "new"}])
    recorded.canaryone("record", "--task", "new")
    result = recorded.canaryone("test", "--baseline", "HEAD", "--json").json
    assert shop.verdicts(result)["new"] == "pass"
    assert any("own snapshot: new on main" in note for note in result["notes"])
