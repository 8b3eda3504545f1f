from support import shop

from canaryone.plan.planner import make_plan, with_overlay, with_suite
from canaryone.plan.selection import Options


def test_an_edit_after_planning_does_not_reach_the_plan_but_an_overlay_does(project):
    plan = make_plan(shop.stock(project).suite(), Options("run"))
    path = project.write("prompts/policy.md", "Edited")
    assert plan.system_prompts["refund"] == shop.POLICY
    assert with_overlay(plan, {path: b"Old"}).system_prompts["refund"] == "Old"


def test_a_rerun_under_an_old_config_still_withholds_todays_keys(project, monkeypatch):
    monkeypatch.setenv("NEW_LOGIN", "a-real-secret")
    old = shop.stock(project).suite()
    lanes = {"main": {"base_url": "http://127.0.0.1:1/v1", "model": "m", "api_key_env": "NEW_LOGIN"}}
    plan = make_plan(project.suite({"lanes": lanes, "tasks": shop.ASKS}), Options("run"))
    then = with_suite(plan, old, plan.cells, {})
    assert "NEW_LOGIN" not in then.variables
    assert then.masker.text("a-real-secret") == "[masked]"
