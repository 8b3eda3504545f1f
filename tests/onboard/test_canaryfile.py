import subprocess

import pytest

from canaryone.errors import UsageError
from canaryone.suite import load

OLD = """
    version: 1
    agent:
      adapter: claude-code
      model: opus
      timeout: 2m
      command: null
    defaults: {runs: 7, budget: 1.25}
    stats: {slack: 0.1, costMultiplier: 1.2}
    tasks:
      - name: fix-date
        prompt: |
          Dates are off: by one.
          Fix it.
        setup: 0123456
        verify:
          - run: npm test -- dates
        services: [server]
        runs: null
        budget: 2
        tags: [smoke]
        colour: red
    services:
      server: {start: npm run dev, ready: "curl -sf localhost:3000", stop: null}
"""


def convert(here, invoke, content, *args):
    here.write("canaryfile.yaml", content)
    return invoke("init", "--yes", "--from", "canaryfile.yaml", *args), load()


def with_agent(**agent):
    return {
        "version": 1,
        "agent": agent,
        "tasks": [{"name": "a", "prompt": "x", "verify": [{"run": "true"}]}],
    }


def test_every_key_carries_over_or_is_reported(here, invoke):
    said, suite = convert(here, invoke, OLD)
    task, gate = suite.tasks["fix-date"], suite.config.gate
    assert (task.prompt, task.setup, task.tags) == ("Dates are off: by one.\nFix it.\n", "0123456", ["smoke"])
    assert (task.agent.name, task.runs, task.timeout, task.budget) == ("claude-code", 7, 120, 2)
    assert (task.verify[0].run, task.services) == ("npm test -- dates", ["server"])
    assert (suite.lanes["native"].model, gate.slack, gate.cost_tolerance) == ("opus", 0.1, 0.2)
    assert suite.config.services["server"].ready == "curl -sf localhost:3000"
    assert suite.config.jobs == 1
    assert "`tasks.0.colour` is not a key of canaryfile" in said


def test_a_task_name_with_spaces_is_mended(here, invoke):
    said, suite = convert(here, invoke, OLD.replace("name: fix-date", "name: Fix the date"))
    assert list(suite.tasks) == ["fix-the-date"]
    assert "`Fix the date` is now `fix-the-date`" in said


def test_the_new_config_lands_beside_the_old_one(here, invoke):
    here.write("my evals/canaryfile.yaml", OLD)
    said = invoke("init", "--yes", "--from", "my evals/canaryfile.yaml")
    assert "canaryone record -c 'my evals/canaryone.yaml'" in said
    assert list(here.suite(name="my evals/canaryone.yaml").tasks) == ["fix-date"]


def test_a_budget_that_could_not_hold_is_reported(here, invoke):
    said, suite = convert(here, invoke, with_agent(adapter="codex", model="default"))
    assert (suite.tasks["a"].budget, suite.lanes["native"].model) == (None, None)
    assert "`budget` did not carry over" in said


def test_a_custom_command_gets_the_same_arguments_as_before(here, invoke):
    template = "printf [%s] --in={{workdir}} {{prompt}} $HOME;*"
    _, suite = convert(here, invoke, with_agent(adapter="custom", command=template))
    prompt = here.write("prompt.txt", 'It\'s $(broken) * "here"')
    env = {"CANARYONE_PROMPT_FILE": prompt}
    printed = subprocess.check_output(suite.tasks["a"].agent.command, shell=True, env=env, text=True)
    assert printed == f"[--in={here.root}][{prompt.read_text()}][$HOME;*]"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (OLD.replace("claude-code", "cursor"), "canaryfile.yaml:4: `adapter` cannot be `cursor`"),
        (with_agent(adapter="custom"), "no `command`"),
        ("", "canaryfile.yaml:1"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(here, invoke, content, message):
    with pytest.raises(UsageError, match=message):
        convert(here, invoke, content)
    assert not (here.root / "canaryone.yaml").exists()
