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


@pytest.mark.parametrize("reply", [error(400, "Bad tool schema."), says("")])
def test_an_embedding_is_no_answer_and_nor_is_an_empty_reply(project, provider, reply):
    provider.pages["/v1/embeddings"] = {"data": [], "usage": {"prompt_tokens": 5}}
    embed = """
import os, urllib.request as r
key = {'Authorization': 'Bearer ' + os.environ['OPENAI_API_KEY']}
r.urlopen(r.Request(os.environ['OPENAI_BASE_URL'] + '/embeddings', b'{"model": "e", "input": "x"}', key))
"""
    app.script(project, provider, f"{embed}try: chat('q')\nexcept KeyError: pass")
    provider.default = app.answering(q=reply)
    assert "the model never answered" in app.once(project)["trials"][0]["reason"]


def test_a_refusal_that_the_app_swallows_fails_only_if_it_is_new(project, provider):
    app.script(project, provider, "chat('a')\ntry: chat('b')\nexcept KeyError: pass")
    app.record(project)
    provider.default = app.answering(b=error(400, "Bad tool schema."))
    assert "Bad tool schema" in project.canaryone("test", expect=1).output
    app.record(project)
    assert statuses(app.gate(project)) == {"pass"}


def test_a_model_that_was_always_refused_voids_no_trial(project, provider):
    def answer(text):
        unknown = error(404, "The model `big` does not exist", code="model_not_found")
        return lambda seen: unknown if seen.json["model"] == "big" else says(text)

    app.script(project, provider, "try: chat('q', model='big')\nexcept KeyError: assert chat('q') == 'ok'")
    app.configure(project, provider, [{"name": "t", "run": "python -S app.py"}], lane={"model": None})
    provider.default = answer("no")
    assert "does not exist" in project.canaryone("record", "--no-preflight", expect=4).output
    assert not (project.root / "snapshots").exists()
    provider.default = answer("ok")
    app.record(project)
    assert statuses(app.gate(project)) == {"pass"}
    provider.default = answer("no")
    assert statuses(app.gate(project, expect=1)) == {"fail"}


@pytest.mark.parametrize(
    "check",
    [
        "grader | grep -q ok",
        'test "$(grader)" = ok',
        "grader 2>/dev/null | grep -q ok",
        "sh check.sh",
        "python -S -c \"import subprocess as s; s.run('grader', shell=1, check=1, capture_output=1)\"",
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
    project.write("app.py", "import helpres")
    assert "No module named 'helpres'" in project.canaryone("test", expect=1).output
    project.git("checkout", "app.py")
    (project.root / "vendor/tone.py").rename(project.root / "vendor/other.py")
    assert "the module `tone` is missing" in project.canaryone("test", expect=4).output


def test_an_optional_module_that_is_missing_excuses_no_failure(project, provider):
    code = "assert chat('q') == 'ok'"
    app.script(project, provider, code, run="python -S \\\n  app.py")
    app.record(project)
    optional = "try: import speedups\nexcept ImportError as error: print(error)"
    project.write("app.py", f"from client import chat\n{optional}\n{code}")
    provider.default = app.answering(q="no")
    result = app.gate(project, expect=1)
    assert all(code in trial["reason"] for trial in result["trials"])


def test_a_module_that_the_model_made_up_is_its_failure(project, provider):
    verify = [{"run": 'python -S "$CANARYONE_ANSWER_FILE"'}]
    app.build(project, provider, app.asks("code", verify=verify))
    provider.default = app.answering(code="import json")
    app.record(project)
    provider.default = app.answering(code="import json_pro")
    assert statuses(app.gate(project, expect=1)) == {"fail"}
