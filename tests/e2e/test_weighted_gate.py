"""The judge's score, through the real command line, to the exit code."""

import json
import shutil

import pytest

from canaryone.demo.walkthrough import FILES

LOOK_UP = {"name": "look_up_order", "arguments": {"order": "1042"}}
# Narrating takes one call where working takes two, so it is billed double and the trials cost the same.
MODEL = {
    "price": {"input": 1, "output": 5},
    "rules": [
        {"when": {"result": "shipped"}, "say": "It has shipped.", "tokens": {"input": 500, "output": 50}},
        {"when": {"system": "Look an order up"}, "call": LOOK_UP, "tokens": {"input": 500, "output": 50}},
        {"say": "I checked, and it has shipped.", "tokens": {"input": 1000, "output": 100}},
    ],
}
CONFIG = {
    "defaults": {"runs": 6, "agent": {"command": "python -S agent.py"}},
    "lanes": {"main": {"route": "sim", "model": "model.yaml"}},
    "judge": {"route": "sim", "model": "models/judge.yaml"},
    "tasks": [{"name": "track", "prompt": "Where is order 1042?", "verify": {"contains": "shipped"}}],
}


def test_an_agent_that_stops_using_its_tools_fails_the_gate(project):
    shutil.copytree(FILES, project.root, dirs_exist_ok=True)
    project.write("model.yaml", json.dumps(MODEL))
    project.write("canaryone.yaml", CONFIG)
    project.commit()
    [before] = project.canaryone("record", "--json").json["lanes"]
    project.write("prompts/system.md", "Answer at once.")

    [now] = project.canaryone("test", "--json", expect=1).json["lanes"]
    assert before["pass_rate"] == now["pass_rate"] == 1
    assert now["usd_per_pass"] == pytest.approx(before["usd_per_pass"])
    assert now["judge"] < 50 < before["judge"]
    assert now["weighted_usd_per_pass"] == pytest.approx(now["usd_per_pass"] / (now["judge"] / 100))
    project.canaryone("test", "--disable-judge", expect=0)
