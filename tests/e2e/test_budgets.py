import json
import os

import pytest
from support import shop

CAPPED = [{**task, "params": {"max_tokens": 20}} for task in shop.ASKS]


def test_a_budget_holds_with_calls_in_flight_and_a_resume_pays_for_nothing_twice(project):
    rules = {**shop.RULES, "rules": [{**rule, "delay": "50ms"} for rule in shop.RULES["rules"]]}
    project.write(
        "judge.yaml",
        {
            "price": {"input": 1, "output": 1},
            "rules": [{"say": '{"grounding": 9, "verification": 9, "reason": "x"}'}],
        },
    )
    shop.stock(project, CAPPED, rules, judge={"route": "sim", "model": "judge.yaml"})
    stopped = project.canaryone("record", "--jobs", 16, "--budget", 0.3, "--json", expect=3).json
    kept = {trial["id"] for trial in stopped["trials"] if trial["status"] != "error"}
    assert 0.1 < stopped["spend"]["total_usd"] <= 0.3
    assert 0 < len(kept) < 20
    assert "fail" not in {trial["status"] for trial in stopped["trials"]}

    resumed = project.canaryone("record", "--resume", "--budget", 5, "--json").json
    finished = [trial for trial in resumed["trials"] if trial["status"] != "error"]
    assert resumed["run_id"] == stopped["run_id"]
    assert len(finished) == 20
    assert kept < {trial["id"] for trial in finished}
    assert None not in {trial["judge"] for trial in finished}
    assert [len(cell["trials"]) for cell in shop.snapshot(project)["cells"].values()] == [10, 10]


def test_a_tasks_budget_stops_that_task_alone(project):
    shop.stock(project, [{**CAPPED[0], "budget": 0.15}, CAPPED[1]])
    result = project.canaryone("run", "--json", expect=3).json
    assert shop.verdicts(result) == {"refund": "incomplete", "email": "pass"}
    assert sum(trial["cost_usd"] or 0 for trial in result["trials"] if trial["task"] == "refund") <= 0.15


def test_a_budget_raised_in_the_config_does_not_count_as_changed_code(project):
    task = {"name": "email", "run": shop.CALL, "runs": 2}
    shop.stock(project, [{**task, "budget": 0.000001}])
    stopped = project.canaryone("record", "--json", expect=3).json
    assert "Then --resume continues" in stopped["problems"][0]
    shop.configure(project, [{**task, "budget": 5}], jobs=2)
    assert project.canaryone("record", "--resume", "--json").json["run_id"] == stopped["run_id"]


def test_a_budget_that_ends_a_test_is_no_verdict(recorded):
    result = recorded.canaryone("test", "--budget", 0.05, "--no-preflight", "--json", expect=3).json
    assert result["lanes"][0]["verdict"] == "incomplete"


def test_a_cap_on_an_unpriced_lane_is_refused_up_front(project):
    shop.stock(project, rules={"rules": shop.RULES["rules"]}, budget=5)
    assert "main has no known price" in project.canaryone("run", expect=2).stderr


def test_a_dry_run_prints_the_plan_and_calls_nothing(recorded):
    plan = recorded.canaryone("record", "--dry-run", "--json").json
    spent = sum(
        trial["cost_usd"] for cell in shop.snapshot(recorded)["cells"].values() for trial in cell["trials"]
    )
    assert (plan["likely_trials"], plan["likely_usd"]) == (20, pytest.approx(spent))
    assert "refund" in recorded.canaryone("test", "--dry-run").stdout
    assert not (recorded.root / ".canaryone").exists()


def test_a_stored_run_can_be_priced_afterwards(project):
    shop.stock(project, rules={"rules": shop.RULES["rules"]})
    assert project.canaryone("run", "--runs", 1, "--json").json["lanes"][0]["usd_per_pass"] is None
    shop.configure(project, lane={"price": {"input": 1e6, "output": 0}})
    trials = project.canaryone("report", "--reprice", "--json").json["trials"]
    assert [trial["cost_usd"] for trial in trials] == [trial["input_tokens"] for trial in trials]


@pytest.mark.parametrize(("basis", "code", "trials"), [("list", 3, 3), ("unknown", 4, 1)])
def test_a_budget_on_native_is_checked_between_trials_or_stops_what_it_cannot_price(
    project, tmp_path, basis, code, trials
):
    usage = {"model": {"inputTokens": 9, "costBasis": basis}}
    ending = json.dumps({"type": "result", "result": "Done", "total_cost_usd": 0.4, "modelUsage": usage})
    project.write(tmp_path / "bin/claude", f"#!/bin/sh\necho 2.1.0\necho '{ending}'", executable=True)
    task = {"name": "fix", "prompt": "Fix it.", "agent": "claude-code", "verify": [{"contains": "Done"}]}
    project.write("canaryone.yaml", {"jobs": 1, "budget": 1, "tasks": [task]})
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    result = project.canaryone("run", "--json", env=env, expect=code).json
    assert [trial["status"] for trial in result["trials"]] == ["pass"] * trials
