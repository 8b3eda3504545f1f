"""Regressions that a pass rate and a price alone would miss, and snapshots that would excuse them."""

import json
import shutil
from itertools import cycle

from support import app, shop
from support.provider import says

NAMES = [f"t{n}" for n in range(10)]


def passing(count):
    """So many of every ten answers are right."""
    return cycle(["ok"] * count + ["no"] * (10 - count))


def test_a_weak_task_that_stops_passing_fails_for_its_pass_rate(project, provider):
    app.build(project, provider, app.asks("weak", "steady"))
    provider.default = app.answering(weak=passing(4))
    app.record(project, runs=10)
    provider.default = app.answering(weak="no")
    result = app.gate(project, expect=1)
    assert shop.verdicts(result) == {"weak": "fail", "steady": "pass"}
    assert "pass rate" in result["headline"]


def test_a_task_that_has_never_passed_is_called_that(project, provider):
    app.build(project, provider, app.asks("hard", "steady"))
    provider.default = app.answering(hard="no")
    app.record(project)
    assert shop.verdicts(app.gate(project)) == {"hard": "never-passed", "steady": "pass"}
    shown = project.canaryone("test").output
    assert "never passed" in shown
    assert "flaky" not in shown


def test_a_move_from_a_free_model_to_a_paid_one_fails(project, provider):
    app.build(project, provider, app.asks("t"), lane={"model": "free", "price": {"input": 0, "output": 0}})
    app.record(project)
    app.configure(project, provider, app.asks("t"))
    assert "cost" in app.gate(project, expect=1)["headline"]


def test_a_move_to_a_model_without_a_price_is_a_warning(project, provider):
    app.build(project, provider, app.asks("t"))
    app.record(project)
    app.configure(project, provider, app.asks("t"), lane={"model": "unlisted", "price": None})
    assert [lane["verdict"] for lane in app.gate(project)["lanes"]] == ["warn"]
    app.gate(project, "--strict", expect=1)


def test_the_headline_blames_no_rise_in_cost_that_is_tolerated(project, provider):
    app.build(project, provider, app.asks("broken", "steady"), gate={"cost_tolerance": 1})
    app.record(project, runs=10)
    provider.default = app.answering(broken=says("no", input=20), steady=says("ok", input=20))
    assert app.gate(project, expect=1)["headline"] == "Regression: pass rate fell for broken on main"


def test_a_failed_check_quotes_the_reply(project, provider):
    app.build(project, provider, app.asks("t"))
    app.record(project)
    provider.default = app.answering(t="I cannot help with that.")
    assert "I cannot help with that." in project.canaryone("test", expect=1).output


def test_a_verifier_asks_the_model_that_it_names_and_the_app_is_not_charged(project, provider):
    verify = [{"run": "test $(python -S client.py grade '' grader-model) = ok"}]
    app.build(project, provider, app.asks("t", verify=verify))
    [trial] = app.once(project)["trials"]
    assert (trial["status"], trial["calls"]) == ("pass", 1)
    assert [call.json["model"] for call in provider.calls] == ["scripted", "grader-model"]


def test_repricing_leaves_a_verifiers_call_at_its_own_price(project, provider):
    judge = {"base_url": provider.base_url, "model": "judge", "price": {"input": 1, "output": 1}}
    app.build(project, provider, app.asks("t", verify=[{"run": "python -S client.py grade"}]), judge=judge)
    verdict = says('{"grounding": 20, "verification": 20, "reason": "fine"}')
    provider.default = verdict
    spent = app.once(project)["spend"]
    assert project.canaryone("report", "--reprice", "--json").json["spend"] == spent


def test_small_falls_add_up_against_the_anchor(project, provider):
    app.build(project, provider, app.asks(*NAMES))
    app.record(project, runs=10)
    refused = []
    for fallen in range(4, 41, 4):
        # Four more failures in a hundred each time, which no comparison with the last snapshot could tell.
        rates = {name: passing(10 - (fallen + n) // 10) for n, name in enumerate(NAMES)}
        provider.default = app.answering(**rates)
        warned = "last accepted" in project.canaryone("record", "--no-preflight").output
        provider.default = app.answering()
        refused.append(project.canaryone("test", "--baseline", "HEAD", expect=None).returncode == 2)
        assert warned == refused[-1]
        if warned:
            break
        project.commit("Record again")
    assert refused[0] is False
    assert refused[-1] is True
    assert fallen <= 20
    project.canaryone("test", "--baseline", "HEAD", "--accept")
    assert not any("anchor" in cell for cell in shop.snapshot(project)["cells"].values())


def test_recording_afresh_or_editing_the_anchor_needs_accepting(project, provider):
    app.build(project, provider, app.asks("one", "two"))
    app.record(project, runs=10)
    provider.default = app.answering(two=passing(9))
    app.record(project, runs=10)
    provider.default = app.answering()
    project.canaryone("test", "--baseline", "HEAD")

    snapshot = shop.snapshot(project)
    del snapshot["cells"]["two"]["anchor"]
    project.write("snapshots/main.json", json.dumps(snapshot))
    assert "two on main" in project.canaryone("test", "--baseline", "HEAD", expect=2).output

    shutil.rmtree(project.root / "snapshots")
    provider.default = app.answering(two="no")
    project.canaryone("record")
    provider.default = app.answering()
    assert "two on main" in project.canaryone("test", "--baseline", "HEAD", expect=2).output


def test_new_tasks_do_not_cover_for_a_fall_in_the_others(project, provider):
    app.build(project, provider, app.asks(*NAMES))
    app.record(project, runs=10)
    added = [f"new{n}" for n in range(10)]
    app.configure(project, provider, app.asks(*NAMES, *added))
    provider.default = app.answering(**{name: passing(4) for name in added})
    project.canaryone("record", *(f"--task={name}" for name in added))
    provider.default = app.answering(**{name: cycle(["no", "ok", "ok"]) for name in NAMES})
    assert "pass rate" in app.gate(project, "--baseline", "HEAD", expect=1)["headline"]
