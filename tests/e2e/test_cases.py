"""Each test in a `run` task is a case, which is recorded and gated by itself."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from support import app, shop
from support.isolation import isolated
from support.provider import ScriptedProvider, error, says
from support.shared import ROOT

from canaryone.onboard.scan.findings import scan
from canaryone.onboard.scan.toolchain import recipe_for

RUNNERS = ROOT / ".tools" / "node-runners" / "node_modules"
REPLIES = "@pytest.mark.parametrize('n', range(4))\ndef test_reply(n): assert chat(f'q{n}') == 'ok'"
KINDS = """
import subprocess, sys, unittest

def test_passes(): chat('a')
def test_asserts(): assert chat('a') == 'other'
@pytest.mark.xfail
def test_xfail(): assert False
@pytest.mark.xfail(strict=True)
def test_mended(): pass
@pytest.mark.skip(reason='slow')
def test_skipped(): pass
@pytest.fixture
def broken(): raise OSError('no database')
def test_fixture(broken): pass
def test_starts_pytest(): subprocess.run([sys.executable, '-m', 'pytest', 'inner.py'])
class Unit(unittest.TestCase):
    @unittest.expectedFailure
    def test_known(self): self.assertEqual(1, 2)
    @unittest.expectedFailure
    def test_surprise(self): pass
"""


def stock(project, provider, code, run=app.PYTEST, **files):
    files = {"test_a.py": app.pytest_file(code)} | {f"{name}.py": text for name, text in files.items()}
    app.build(project, provider, [{"name": "t", "run": run}], files)


def marks(result):
    return {
        name.partition("::")[2]: "skipped" if case["skipped"] else "pass" if case["passes"] else "fail"
        for name, case in app.cases(result).items()
    }


@pytest.mark.parametrize(
    "run", [app.PYTEST, "PYTHONPATH=. pytest -n 2", f"{app.PYTEST} --junitxml=$CANARYONE_JUNIT_FILE"]
)
def test_a_case_is_whether_its_assertion_held_however_it_is_marked(project, provider, run):
    stock(project, provider, KINDS, run, inner="def test_inner(): assert False")
    assert marks(app.once(project)) == {
        "test_passes": "pass",
        "test_asserts": "fail",
        "test_xfail": "fail",
        "test_mended": "pass",
        "test_skipped": "skipped",
        "test_fixture": "fail",
        "test_starts_pytest": "pass",
        "Unit::test_known": "fail",
        "Unit::test_surprise": "pass",
    }


def test_a_test_that_always_fails_hides_no_other_and_every_report_says_why(project, provider, tmp_path):
    stock(project, provider, REPLIES)
    provider.default = app.answering(q0="no")
    app.record(project)
    assert app.cases(app.gate(project))["test_a.py::test_reply[0]"]["verdict"] == "never-passed"

    provider.default = app.answering(q0="no", q2="nonsense")
    junit = tmp_path / "junit.xml"
    markdown = project.canaryone("test", "--junit", junit, "--markdown", expect=1).stdout
    [failure] = ElementTree.parse(junit).iter("failure")
    shown = project.canaryone("report").stdout
    for report in (shown, markdown.replace("\\", ""), failure.get("message") + failure.text):
        assert "test_reply[2]" in report
        assert "nonsense" in report


@pytest.mark.parametrize(
    ("mark", "run"), [("@pytest.mark.xfail\n", app.PYTEST), ("", f"{app.PYTEST} || true")]
)
def test_a_command_that_still_succeeds_hides_no_failed_case(project, provider, mark, run):
    stock(project, provider, f"{mark}def test_reply(): assert chat('q') == 'ok'", run)
    app.record(project)
    provider.default = app.answering(q="no")
    assert app.cases(app.gate(project, expect=1))["test_a.py::test_reply"]["verdict"] == "fail"


@pytest.mark.parametrize(
    ("name", "code", "said"),
    [
        ("test_a.py", "{}['tone']", "KeyError: 'tone'"),
        ("conftest.py", "{}['tone']", "KeyError: 'tone'"),
        ("conftest.py", "import pytest\ndef pytest_runtest_setup(): pytest.exit('agent down')", "agent down"),
    ],
)
def test_tests_that_a_crash_kept_from_running_have_failed_and_not_gone(project, provider, name, code, said):
    stock(project, provider, REPLIES, f"python -S client.py q; {app.PYTEST} || true")
    app.record(project)
    project.write(name, code)
    assert said in project.canaryone("test", expect=1).output


def test_a_runner_that_ends_early_without_an_error_withholds_the_verdict(project, provider):
    write = 'echo \'<testcase name="a"/>\' > "$CANARYONE_JUNIT_FILE"'
    app.build(project, provider, [{"name": "t", "run": "sh run.sh"}], {"run.sh": f"{shop.CALL}\n{write}"})
    app.record(project)
    project.write("run.sh", shop.CALL)
    assert "but none now" in project.canaryone("test", expect=4).output


def test_renaming_adding_and_mending_tests_is_no_regression(project, provider):
    known = "\n@pytest.mark.xfail(strict=True)\ndef test_known(): assert chat('known') == 'ok'"
    stock(project, provider, REPLIES + known)
    provider.default = app.answering(known="no")
    app.record(project)
    project.git("mv", "test_a.py", "test_b.py")
    assert "no longer runs" in project.canaryone("test").output
    project.git("mv", "test_b.py", "test_a.py")
    provider.default = app.answering()
    project.write("test_a.py", app.pytest_file(REPLIES.replace("4", "12") + known))
    result = app.gate(project, "--runs", 4)
    assert shop.verdicts(result) == {"t": "pass"}
    assert any("compared per test" in note for note in result["notes"])


def test_added_tests_that_call_no_model_hide_no_rise_in_cost(project, provider):
    stock(project, provider, REPLIES)
    app.record(project)
    units = "\n@pytest.mark.parametrize('n', range(40))\ndef test_unit(n): pass"
    project.write("test_a.py", app.pytest_file(REPLIES + units))
    provider.default = says("ok", input=40)
    assert "cost" in app.gate(project, expect=1)["headline"]


def test_subtests_verifiers_and_random_ids_are_guarded_beside_a_known_failure(project, provider):
    code = """
import uuid
def test_all(subtests):
    for n in range(2):
        with subtests.test(n=n): assert chat(f'q{n}') == 'ok'
@pytest.mark.parametrize('order', [str(uuid.uuid4())])
def test_order(order): assert chat('order') == 'ok'
def test_saves(): open('saved', 'w').write(chat('save'))
"""
    task = {"name": "t", "run": app.PYTEST, "verify": [{"run": "grep -qx ok saved"}]}
    app.build(project, provider, [task], {"test_a.py": app.pytest_file(code)})
    provider.default = app.answering(q0="no")
    app.record(project, runs=6)
    provider.default = app.answering(q0="no", q1="no", order="no", save="no")
    found = app.cases(app.gate(project, "--runs", 6, expect=1))
    assert {name for name, case in found.items() if case["verdict"] == "fail"} == {
        "test_a.py::test_all (n=1)",
        "test_a.py::test_order[*]",
        "check 1 (run)",
    }


def test_a_newly_skipped_test_withholds_the_verdict(project, provider):
    code = "def test_smoke(): chat('a')\n@pytest.mark.skipif(not os.path.exists('slow'), reason='too slow')\n"
    stock(project, provider, f"{code}def test_quality(): chat('b')")
    project.write("slow", "")
    app.record(project)
    (project.root / "slow").unlink()
    shown = project.canaryone("test", expect=4).output
    assert "test_quality" in shown
    assert "too slow" in shown


def test_a_test_that_skips_on_an_outage_is_no_pass(project, provider):
    stock(project, provider, "def test_a():\n  try: chat('q')\n  except KeyError: pytest.skip('429')")
    app.record(project)
    provider.default = error(429)
    assert {trial["status"] for trial in app.gate(project, expect=4)["trials"]} == {"error"}


def test_a_case_that_has_gone_is_named_and_needs_accepting(project, provider):
    stock(project, provider, REPLIES)
    app.record(project)
    project.write("test_a.py", app.pytest_file(REPLIES.replace("4", "3")))
    assert "test_reply[3]" in project.canaryone("test").output
    assert "test_reply[3]" in project.canaryone("test", "--baseline", "HEAD", expect=2).output
    project.canaryone("record", "--runs", 4)
    assert "test_reply[3]" in project.canaryone("test", "--baseline", "HEAD", expect=2).output
    project.canaryone("test", "--baseline", "HEAD", "--accept")


def test_a_cell_recorded_without_cases_is_compared_as_a_whole(project, provider):
    stock(project, provider, REPLIES)
    app.record(project)
    snapshot = shop.snapshot(project)
    del snapshot["cells"]["t"]["cases"]
    project.write("snapshots/main.json", json.dumps(snapshot))
    assert shop.verdicts(app.gate(project)) == {"t": "pass"}
    provider.default = app.answering(q1="no")
    assert shop.verdicts(app.gate(project, expect=1)) == {"t": "fail"}


NODE_TESTS = """
async function chat(content) {
  const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json", authorization: `Bearer ${process.env.OPENAI_API_KEY}` },
    body: JSON.stringify({ model: "app-model", messages: [{ role: "user", content }] }),
  });
  return (await reply.json()).choices[0].message.content;
}
for (const question of ["q0", "q1"]) test(question, async () => assert.equal(await chat(question), "ok"));
"""
NODE_HEADS = {
    "vitest": 'import { test } from "vitest"; import assert from "node:assert";',
    "jest": 'const assert = require("node:assert");',
    "node": 'const { test } = require("node:test"); const assert = require("node:assert");',
}


@pytest.mark.skipif(
    not (RUNNERS.exists() and shutil.which("npx")),
    reason="Vitest and Jest are missing: run .ci/install-tools",
)
@pytest.mark.parametrize("runner", NODE_HEADS)
@isolated
def test_the_command_from_init_gives_the_cases_of_a_node_runner(project, runner):
    project.write("package.json", json.dumps({"devDependencies": {} if runner == "node" else {runner: "*"}}))
    project.write(".gitignore", "node_modules\n")
    project.write("a.test.js", NODE_HEADS[runner] + NODE_TESTS)
    (project.root / "node_modules").symlink_to(RUNNERS)
    with ScriptedProvider() as provider:
        app.build(project, provider, [{"name": "t", "run": recipe_for(scan(project.root), "a.test.js").run}])
        provider.default = app.answering(q1="nonsense")
        found = app.cases(app.once(project))
    assert {name: case["passes"] for name, case in found.items()} == {
        "a.test.js > q0": 1,
        "a.test.js > q1": 0,
    }
    assert "nonsense" in str(found["a.test.js > q1"]["reasons"])
