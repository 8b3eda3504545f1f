"""Exit codes of `test`, through the real command."""

import json
import socket

import pytest
from support import shop

SDK_TEST = """\
    import pathlib, openai
    system = pathlib.Path("prompts/policy.md").read_text()
    messages = [{"role": "system", "content": system}, {"role": "user", "content": "A refund?"}]
    reply = openai.OpenAI().chat.completions.create(model="app-model", messages=messages)
    assert "45" in reply.choices[0].message.content
"""
JUDGE = {"route": "sim", "model": "judge.yaml", "retries": 0}
GOOD_JUDGE = {"rules": [{"say": '{"grounding": 20, "verification": 20, "reason": "fine"}'}]}


def test_the_gate_with_the_official_sdk_as_the_client(project):
    project.write("check.py", SDK_TEST)
    tasks = [{"name": "refund", "run": "python check.py"}]
    shop.stock(project, tasks, workspace={"context": ["prompts/"]}, defaults={"runs": 6})

    refused = project.canaryone("test", "--json", expect=2)
    assert "no baseline for refund on main" in refused.stderr
    assert refused.json["exit_code"] == 2
    assert not list(project.root.glob(".canaryone/runs/*"))

    project.canaryone("record")
    project.commit()
    assert shop.verdicts(project.canaryone("test", "--json").json) == {"refund": "pass"}

    project.write("prompts/policy.md", "Be kind to the customer, at all times.\n")
    broken = project.canaryone("test", expect=1)
    assert "refund" in broken.stdout
    assert "prompts/policy.md changed" in broken.stdout

    project.write("prompts/policy.md", shop.POLICY + "Be kind to the customer, and patient as well. " * 2)
    (cell,) = project.canaryone("test", "--json", expect=1).json["cells"]
    assert (cell["passes"], cell["comparison"]["check"]) == (cell["runs"], "cost")

    project.git("checkout", "prompts")
    project.write("rules.yaml", {"rules": [{"chance": 0.5, "error": 429}, {"error": 500}]})
    down = project.canaryone("test", "--json", "--no-preflight", expect=4).json
    assert {trial["status"] for trial in down["trials"]} == {"error"}
    assert down["lanes"][0]["pass_rate"] is None


def test_a_pass_shows_its_evidence_and_never_writes_the_snapshot(recorded):
    done = recorded.canaryone("test")
    assert "10/10" in done.stdout
    assert "probably have caught" in done.stdout
    assert "Likely spend $" in done.stderr
    assert recorded.git("status", "--porcelain") == ""


def test_only_the_broken_task_gets_more_trials(recorded):
    recorded.write("prompts/policy.md", "Refunds are accepted within a month.\n")
    result = recorded.canaryone("test", "--json", expect=1).json
    runs = {cell["task"]: cell["runs"] for cell in result["cells"]}
    assert shop.verdicts(result) == {"refund": "fail", "email": "pass"}
    assert runs["email"] <= runs["refund"] <= 12
    assert json.loads((recorded.root / result["run_dir"] / "result.json").read_text()) == result


def test_twice_the_tokens_fail_but_twice_the_price_does_not(recorded):
    recorded.write("rules.yaml", shop.with_rules(price={"input": 2000, "output": 2000}))
    recorded.canaryone("test")
    tokens = {
        trial["input_tokens"]
        for cell in shop.snapshot(recorded)["cells"].values()
        for trial in cell["trials"]
    }
    dearer = [{**rule, "tokens": {"input": 2 * max(tokens), "output": 12}} for rule in shop.RULES["rules"]]
    recorded.write("rules.yaml", {"rules": dearer})
    (lane,) = recorded.canaryone("test", "--json", expect=1).json["lanes"]
    assert (lane["pass_rate"], lane["usd_per_pass"], lane["comparison"]["cost_basis"]) == (1, None, "tokens")


def test_an_outage_is_exit_4_at_preflight(recorded):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        lane = {"base_url": f"http://127.0.0.1:{deaf.getsockname()[1]}/v1", "model": "m", "retries": 0}
        shop.configure(recorded, lanes={"main": lane})
        result = recorded.canaryone("test", "--json", expect=4).json
    assert result["trials"] == []
    assert "main" in result["problems"][0]


def test_a_regression_is_exit_1_although_another_cell_could_not_finish(recorded):
    recorded.write("rules.yaml", shop.with_rules({"when": {"user": "email"}, "error": 500}))
    recorded.write("prompts/policy.md", "Be kind.\n")
    result = recorded.canaryone("test", "--json", expect=1).json
    assert shop.verdicts(result) == {"refund": "fail", "email": "incomplete"}


def test_a_400_that_the_request_earned_is_a_failure(recorded):
    recorded.write("rules.yaml", shop.with_rules({"when": {"user": "email"}, "error": 400}))
    assert shop.verdicts(recorded.canaryone("test", "--json", expect=1).json)["email"] == "fail"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--task", "refnud"], "Did you mean `refund`?"),
        (["--tag", "smoke"], "No task or lane has the tag smoke"),
        (["--task", ""], "it is empty"),
        (["--runs", "1", "--task", "email"], "No outcome could fail this run"),
        (["--budget", "nan"], "not an amount"),
        (["--strict", "--lenient"], "Choose one"),
        (["--resume"], "no `canaryone test` run to resume"),
    ],
)
def test_what_can_be_refused_for_free_is_exit_2(recorded, arguments, message):
    assert message in recorded.canaryone("test", *arguments, expect=2).stderr
    assert not list(recorded.root.glob(".canaryone/runs/*"))


def test_a_model_change_that_every_lane_overrides_is_not_a_pass(project):
    shop.stock(project, [{"name": "email", "run": shop.CALL}], defaults={"runs": 6})
    project.canaryone("record")
    project.write("client.py", shop.CLIENT.replace("app-model", "newer-model"))
    assert "now asks for newer-model" in project.canaryone("test", expect=4).stdout


def test_a_dead_judge_is_not_a_pass_and_does_not_replace_a_judged_snapshot(project):
    project.write("judge.yaml", GOOD_JUDGE)
    shop.stock(project, judge=JUDGE)
    project.canaryone("record")
    project.commit()
    project.write("judge.yaml", {"rules": [{"say": "Lovely weather."}]})
    result = project.canaryone("test", "--json", expect=4).json
    assert {trial["judge"] for trial in result["trials"]} == {None}
    project.canaryone("record", "--runs", 2, expect=4)
    assert project.git("status", "--porcelain", "snapshots") == ""

    project.write("judge.yaml", GOOD_JUDGE)
    shop.configure(project)
    assert "no judge now" in project.canaryone("test", expect=4).stderr
    project.canaryone("test", "--disable-judge")
