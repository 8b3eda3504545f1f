import json
import sys

import pytest
from support.briefs import brief, perform

from canaryone.agents import Agent, driver_for

AWKWARD = "--help {x} $(touch spliced) `touch spliced` 'a' \"b\" \\ é 🐤\r\n\n  "


def custom(command, *args):
    return driver_for(Agent(command=command, args=list(args)))


@pytest.mark.parametrize("command", ["cat", 'cat "$CANARYONE_PROMPT_FILE"'])
def test_the_prompt_arrives_byte_for_byte(tmp_path, command):
    assert perform(custom(command), brief(tmp_path, AWKWARD)).answer == AWKWARD
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("ending", ["", "\n"])
def test_args_are_appended_as_they_are(tmp_path, ending):
    echo = f"{sys.executable} -c 'import json, sys; print(json.dumps(sys.argv[1:]))'{ending}"
    args = [AWKWARD, "", "a; b", "*"]
    assert json.loads(perform(custom(echo, *args), brief(tmp_path)).answer) == args


def test_stdout_is_the_answer_whatever_the_exit_code(tmp_path):
    report = perform(custom("echo noise >&2; printf 'ok \\377'; exit 3"), brief(tmp_path))
    assert (report.answer, report.error, report.unstartable) == ("ok \ufffd", None, None)


@pytest.mark.parametrize(("name", "cause"), [("absent", "not found"), ("plain", "Permission denied")])
def test_a_program_that_cannot_start_says_why(tmp_path, name, cause):
    (tmp_path / "plain").write_text("#!/bin/sh\n")
    report = perform(custom(f"./{name}"), brief(tmp_path))
    assert f"`./{name}`" in report.unstartable
    assert cause in report.unstartable


def test_on_native_it_gets_no_key_and_its_cost_is_unknown(tmp_path):
    keys = {"ANTHROPIC_API_KEY": "fake-real-key", "OPENAI_API_KEY": "fake-real-key"}
    report = perform(custom("env"), brief(tmp_path, shell=keys, dotenv=keys))
    assert "CANARYONE_PROMPT_FILE=" in report.answer
    assert "fake-real-key" not in report.answer
    assert (report.cost_usd, report.tokens) == (None, None)
