"""Errors cannot hide failures, and what this machine lacks is no failure."""

import os
import sys
from itertools import cycle
from pathlib import Path

import pytest
from support import app, shop
from support.provider import after, error, says

PROMPT = "chat(open('prompt.md').read().format(name='Ada'))"


def statuses(result):
    return {trial["status"] for trial in result["trials"]}


def test_a_crash_before_the_first_call_fails_with_the_exception(project, provider):
    app.script(project, provider, PROMPT, files={"prompt.md": "Hi {name}"})
    app.record(project)
    project.write("prompt.md", 'Hi {name}. Reply as {"a": 1}')
    assert "KeyError" in project.canaryone("test", expect=1).output


def test_recording_counts_the_crashes_of_a_cell_that_reaches_the_proxy(project, provider):
    turns = cycle([[], [1]])
    provider.pages["/profile"] = lambda seen: next(turns)
    fetch = f"json.load(urllib.request.urlopen('{provider.origin}/profile'))[0]"
    app.script(project, provider, f"import json, urllib.request\n{fetch}\nchat('q')")
    app.record(project, runs=6)
    recorded = [trial["status"] for trial in shop.snapshot(project)["cells"]["t0"]["trials"]]
    assert sorted(recorded) == ["fail"] * 3 + ["pass"] * 3


def test_a_cell_that_never_reached_the_proxy_is_not_recorded(project, provider):
    app.script(project, provider, "raise SystemExit('no base URL')")
    assert "no call reached the proxy" in project.canaryone("record", expect=4).output


def test_timeouts_that_would_fail_the_cell_are_not_green(project, provider):
    app.script(project, provider, "chat('q')", count=3, timeout="2s")
    app.record(project, runs=10)
    provider.default = app.answering(q=cycle([after(30, says("ok")), after(30, says("ok")), "ok"]))
    assert app.gate(project, "--jobs", 12, expect=None)["exit_code"] in (1, 4)


@pytest.mark.parametrize("answer", ["ok", "no"])
def test_an_outage_voids_a_trial_whether_or_not_it_passed(project, provider, answer):
    app.script(project, provider, "try: chat('title')\nexcept KeyError: pass\nassert chat('real') == 'ok'")
    provider.default = app.answering(title=error(500), real=answer)
    assert statuses(app.once(project, expect=4)) == {"error"}


def test_a_trial_in_which_the_model_never_answered_is_no_pass(project, provider):
    app.script(project, provider, "try: chat('q')\nexcept KeyError: print('Sorry, try later.')")
    provider.default = app.answering(q=error(400, "The prompt is too long."))
    [trial] = app.once(project)["trials"]
    assert trial["status"] == "fail"
    assert "The prompt is too long" in trial["reason"]


@pytest.mark.parametrize(
    "check",
    [
        "grader | grep -q ok",
        'test "$(grader)" = ok',
        "grader 2>/dev/null | grep -q ok",
        "sh check.sh",
        "python -S -c \"import subprocess; subprocess.run(['grader'])\"",
    ],
)
def test_a_tool_that_only_the_recording_machine_has_is_exit_4(project, provider, check):
    tool = project.write("../tools/grader", "#!/bin/sh\necho ok\n", executable=True)
    files = {"check.sh": "grader | grep -q ok\n"}
    app.build(project, provider, app.asks("t", verify=[{"run": check}]), files)
    path = [str(tool.parent.resolve()), str(Path(sys.executable).parent), os.environ["PATH"]]
    app.record(project, env={"PATH": os.pathsep.join(path)})
    assert "`grader`" in project.canaryone("test", expect=4).output


def test_a_module_that_is_not_installed_is_exit_4_and_one_that_the_change_lost_fails(project, provider):
    code = "import sys; sys.path.append('vendor')\nimport tone, helpers\nchat('q')"
    files = {".gitignore": "vendor\n", "vendor/tone.py": "", "helpers.py": ""}
    app.script(project, provider, code, files=files)
    app.configure(
        project, provider, [{"name": "t", "run": "python -S app.py"}], workspace={"copy": ["vendor"]}
    )
    app.record(project)
    (project.root / "helpers.py").unlink()
    assert "No module named 'helpers'" in project.canaryone("test", expect=1).output
    project.git("checkout", "helpers.py")
    (project.root / "vendor/tone.py").rename(project.root / "vendor/other.py")
    assert "the module `tone` is missing" in project.canaryone("test", expect=4).output


def test_an_optional_module_that_was_missing_when_recorded_excuses_no_failure(project, provider):
    code = "try: import speedups\nexcept ImportError as error: print(error)\nassert chat('q') == 'ok'"
    app.script(project, provider, code)
    app.record(project)
    provider.default = app.answering(q="no")
    assert statuses(app.gate(project, expect=1)) == {"fail"}


def test_a_module_that_the_model_made_up_is_its_failure(project, provider):
    verify = [{"run": 'python -S "$CANARYONE_ANSWER_FILE"'}]
    app.build(project, provider, app.asks("code", verify=verify))
    provider.default = app.answering(code="import json")
    app.record(project)
    provider.default = app.answering(code="import json_pro")
    assert statuses(app.gate(project, expect=1)) == {"fail"}
