"""`test --baseline`: a change cannot talk its way past the gate."""

import json

import pytest
from support import shop

from canaryone.errors import UsageError
from canaryone.plan.planner import make_plan
from canaryone.plan.selection import Options

REFUND, EMAIL = shop.ASKS
SCRIPT = {"name": "refund", "run": shop.CALL}
JUDGE = {"route": "sim", "model": "rules.yaml"}


def baseline(project, config="canaryone.yaml", **options):
    return make_plan(project.suite(name=config), Options("test", baseline="HEAD", **options)).baseline


def edit_snapshot(project, edit, name="snapshots/main.json", **fields):
    snapshot = shop.snapshot(project) | fields
    edit(snapshot["cells"])
    project.write(name, json.dumps(snapshot))


def lower_the_bar(cells):
    for trial in cells["refund"]["trials"]:
        trial["status"] = "fail"


def test_recording_again_and_loosening_the_gate_hide_nothing_until_accepted(recorded):
    recorded.write("prompts/policy.md", "Refunds are accepted within a month.\n")
    edit_snapshot(recorded, lower_the_bar)
    shop.configure(recorded, gate={"slack": 0.9, "cost": "warn"})
    assert "worse than the accepted one" in recorded.canaryone("test", "--baseline", "HEAD", expect=2).stderr
    lowered = shop.snapshot(recorded)
    recorded.git("checkout", "snapshots")
    red = recorded.canaryone("test", "--baseline", "HEAD", "--json", expect=1).json
    recorded.write("snapshots/main.json", json.dumps(lowered))
    assert "gate.cost went from fail to warn, but the base's value applies." in red["notes"]

    shop.configure(recorded, gate={"slack": 0.05})
    accepted = recorded.canaryone("test", "--baseline", "HEAD", "--accept", "--json").json["accepted"]
    assert "refund on main was recorded again: 10/10 passed, now 0/10 passed" in accepted


def test_a_lower_price_for_the_same_model_hides_no_longer_prompt(recorded):
    recorded.write("prompts/policy.md", shop.POLICY * 40)
    shop.configure(recorded, lane={"price": {"input": 0, "output": 1000}})
    result = recorded.canaryone("test", "--baseline", "HEAD", "--json", expect=1).json
    assert "the `price` of lane main changed, but the base's value applies." in result["notes"]


def test_the_price_of_another_model_is_pointed_out(recorded):
    recorded.write("other.yaml", shop.RULES)
    shop.configure(recorded, lane={"model": "other.yaml", "price": {"input": 0, "output": 1}})
    assert "another model and `price`" in baseline(recorded).notes[0]


@pytest.mark.parametrize(
    ("before", "now", "named"),
    [
        ({}, {"tasks": [EMAIL]}, "refund on main was removed"),
        ({}, {"tasks": [{**REFUND, "name": "renamed"}, EMAIL]}, "refund on main was removed, renamed"),
        ({}, {"lanes": {"renamed": JUDGE}}, "email on main was removed, renamed"),
        ({}, {"tasks": [{**REFUND, "verify": [{"regex": "."}]}, EMAIL]}, "verifiers of task refund changed"),
        ({"tasks": [{**SCRIPT, "setup": "main"}]}, {"tasks": [SCRIPT]}, "starts from another `setup`"),
        ({"judge": JUDGE}, {"judge": {**JUDGE, "model": "./rules.yaml"}}, "the judge was replaced"),
    ],
)
def test_a_base_cell_that_is_gone_or_checked_differently_is_refused(recorded, before, now, named):
    shop.configure(recorded, **before)
    edit_snapshot(recorded, lambda cells: cells["refund"]["fingerprint"].update(judge="a judge"))
    recorded.commit()
    shop.configure(recorded, **now)
    with pytest.raises(UsageError, match=named):
        baseline(recorded)


def test_a_task_cannot_slip_out_by_losing_its_tag_but_a_new_tag_may_narrow_the_run(recorded):
    narrowed = [REFUND, {**EMAIL, "tags": ["pr"]}]
    shop.configure(recorded, narrowed)
    assert list(baseline(recorded, tags=("pr",)).cells) == [("email", "main")]

    shop.configure(recorded, [{**task, "tags": ["pr"]} for task in shop.ASKS])
    recorded.commit()
    shop.configure(recorded, narrowed)
    with pytest.raises(UsageError, match="refund on main"):
        baseline(recorded, tags=("pr",))


def move_the_snapshots(project):
    edit_snapshot(project, lower_the_bar, "other/main.json")
    shop.configure(project, snapshots="other")


def link_the_snapshots(project):
    edit_snapshot(project, lower_the_bar)
    (project.root / "snapshots").rename(project.root / "other")
    (project.root / "snapshots").symlink_to("other")


def rename_the_config(project):
    edit_snapshot(project, lower_the_bar, config="../gate.yaml")
    (project.root / "canaryone.yaml").rename(project.root / "gate.yaml")
    return "gate.yaml"


def link_the_config(project):
    edit_snapshot(project, lower_the_bar)
    (project.root / "canaryone.yaml").rename(project.root / "gate.yaml")
    (project.root / "canaryone.yaml").symlink_to("gate.yaml")


@pytest.mark.parametrize("move", [move_the_snapshots, link_the_snapshots, rename_the_config, link_the_config])
def test_moving_files_does_not_lose_the_base(recorded, move):
    with pytest.raises(UsageError, match=r"refund on main \(10/10 passed then, 0/10 now\)"):
        baseline(recorded, move(recorded) or "canaryone.yaml")


def test_a_second_config_is_not_taken_for_the_first(recorded):
    edit_snapshot(recorded, lower_the_bar, "other/main.json", config="../second.yaml")
    recorded.write("second.yaml", {"lanes": {"main": JUDGE}, "snapshots": "other", "tasks": [EMAIL]})
    assert "The config is new" in baseline(recorded, "second.yaml").notes[0]


def test_a_new_cell_uses_its_own_snapshot(recorded):
    shop.configure(recorded, [*shop.ASKS, {**EMAIL, "name": "new"}])
    edit_snapshot(recorded, lambda cells: cells.update(new=cells["email"]))
    found = baseline(recorded)
    assert ("new", "main") in found.cells
    assert "own snapshot: new on main" in found.notes[0]
