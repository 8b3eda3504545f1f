"""What must not look like a regression or like a pass, against `base_url` servers.

The prompt cache has its own test, beside the proxy's.
"""

import json
import signal

import pytest
from support import shop
from support.provider import FOREVER, Raw, ScriptedProvider, error, says

ASK = {"name": "ask", "ask": "Hello?", "verify": [{"contains": "OK"}], "runs": 6}
APP = {"name": "app", "run": shop.CALL, "runs": 6}
PRICE = {"input": 1, "output": 1}
DEARER = {"input": 3, "output": 3}


@pytest.fixture
def provider():
    with ScriptedProvider() as provider:
        yield provider


def configure(project, provider, task=ASK, judge=None, **lane):
    lanes = {"main": {"base_url": provider.base_url, "retries": 0, **lane}}
    judging = {"judge": {"base_url": provider.base_url, "model": judge}} if judge else {}
    project.write("canaryone.yaml", {"lanes": lanes, **judging, "tasks": [task]})


def comparison(project, expect):
    (cell,) = project.canaryone("test", "--json", expect=expect).json["cells"]
    return cell["comparison"]


def test_a_new_price_list_passes_even_on_another_port_and_a_dearer_model_fails(project, provider):
    configure(project, provider, model="small", price=PRICE)
    project.canaryone("record")
    with ScriptedProvider() as restarted:
        configure(project, restarted, model="small", price=DEARER)
        comparison(project, expect=0)
        configure(project, restarted, model="large", price=DEARER)
        assert comparison(project, expect=1)["check"] == "cost"


def test_an_app_that_moves_to_a_dearer_model_fails_although_the_lane_has_one_price(project, provider):
    def answer(seen):
        cost = 0.001 if seen.json["model"] == "app-model" else 0.003
        choice = {"message": {"role": "assistant", "content": "OK"}, "finish_reason": "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5, "cost": cost}}

    provider.default = answer
    project.write("client.py", shop.CLIENT)
    configure(project, provider, APP, price=PRICE)
    project.canaryone("record")
    project.write("client.py", shop.CLIENT.replace("app-model", "large-model"))
    assert comparison(project, expect=1)["check"] == "cost"


def test_a_silent_provider_is_an_outage_and_the_run_resumes_on_another_port(project, provider):
    configure(project, provider, model="small")
    project.canaryone("record")
    provider.default = Raw([], delay=FOREVER)
    command = ("test", "--json", "--no-preflight", "--timeout", "0.5")
    assert {trial["status"] for trial in project.canaryone(*command, expect=4).json["trials"]} == {"error"}
    with ScriptedProvider() as restarted:
        configure(project, restarted, model="small")
        project.canaryone(*command, "--resume")


def test_a_harsher_judge_is_no_regression_unless_it_is_the_same_one(project, provider):
    def grading(points):
        opinion = json.dumps({"grounding": points, "verification": points, "reason": "So it seems."})
        return lambda seen: says("OK" if seen.json["model"] == "small" else opinion)

    provider.default = grading(25)
    configure(project, provider, judge="kind", model="small")
    project.canaryone("record")
    provider.default = grading(0)
    assert comparison(project, expect=1)["weighted"]
    configure(project, provider, judge="harsh", model="small")
    assert not comparison(project, expect=0)["weighted"]


def test_an_interrupted_judge_is_not_called_dead(project, provider):
    opinion = json.dumps({"grounding": 20, "verification": 20, "reason": "Fine."})
    provider.default = lambda seen: says("OK" if seen.json["model"] == "small" else opinion)
    configure(project, provider, judge="slow", model="small")
    project.canaryone("record")
    provider.requests.clear()
    provider.default = lambda seen: says() if seen.json["model"] == "small" else Raw([], delay=FOREVER)
    process = project.start("test", "--json", "--no-preflight")
    shop.wait_until(lambda: any(seen.json["model"] == "slow" for seen in provider.calls), process)
    process.send_signal(signal.SIGINT)
    result = json.loads(process.communicate()[0])
    assert result["exit_code"] == 130
    assert not [problem for problem in result["problems"] if "judge" in problem]


def test_a_first_record_with_a_dead_judge_is_stored_as_unjudged(project, provider):
    provider.default = lambda seen: says() if seen.json["model"] == "small" else error(400)
    configure(project, provider, judge="dead", model="small")
    assert "recorded unjudged" in " ".join(project.canaryone("record", "--no-preflight").stdout.split())
    assert "judge" not in shop.snapshot(project)["cells"]["ask"]["fingerprint"]
