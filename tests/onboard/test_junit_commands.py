"""The commands that `init` writes, run with the real Vitest, Jest and Node."""

import json
import os
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from support.isolation import isolated
from support.shared import ROOT

from canaryone.onboard.scan.findings import scan
from canaryone.onboard.scan.toolchain import recipe_for
from canaryone.tasks.reporters import REPORTER_VARIABLES

RUNNERS = ROOT / ".tools" / "node-runners" / "node_modules"
pytestmark = pytest.mark.skipif(
    not (RUNNERS.exists() and shutil.which("npx")),
    reason="Vitest and Jest are missing: run .ci/install-tools",
)

HEADS = {
    "vitest": 'import { test, describe, beforeAll } from "vitest"; import assert from "node:assert";'
    "const expected = test.fails;",
    "jest": 'const assert = require("node:assert"); const expected = test.failing;',
    "node": 'const { test, describe, before: beforeAll } = require("node:test");'
    'const assert = require("node:assert");'
    "const expected = (name, body) => test(name, { todo: true }, body);",
}
TESTS = r"""
test("passes", () => {});
test("asserts", () => { assert.equal("nonsense <b> \u0001", "ok"); });
test("throws", () => { throw new TypeError("boom"); });
test.skip("skipped", () => {});
describe("outer", () => { describe("inner", () => { test('a "b" & <c>', () => {}); }); });
test("twice", () => {});
test("twice", () => { throw new Error("second"); });
expected("known to fail", () => { assert.equal(1, 2); });
expected("mended", () => {});
"""
each_runner = pytest.mark.parametrize("runner", HEADS)


def run(project, runner, tests, variables=REPORTER_VARIABLES, script=None):
    """The finished command, and its cases as (name, outcome, message). No `variables` is a run by hand."""
    needs = {} if runner == "node" else {runner: "*"}
    scripts = {"test": script} if script else {}
    project.write("package.json", json.dumps({"devDependencies": needs, "scripts": scripts}))
    project.write(".gitignore", "node_modules\n")
    project.write("a b.test.js", f"{HEADS[runner]}\n{tests}")
    (project.root / "node_modules").symlink_to(RUNNERS)
    report = project.root.parent / "junit report.xml"
    ours = {} if variables is None else {**variables, "CANARYONE_JUNIT_FILE": str(report)}
    command = recipe_for(scan(project.root), "a b.test.js").run
    done = subprocess.run(command, shell=True, cwd=project.root, env=os.environ | ours, capture_output=True)
    cases = ElementTree.parse(report).iter("testcase") if report.exists() else ()
    return done, [
        (case.get("name"), *((case[0].tag, case[0].get("message")) if len(case) else ("pass", None)))
        for case in cases
    ]


@pytest.mark.parametrize(("runner", "script"), [*((name, None) for name in HEADS), ("jest", "jest -i")])
@isolated
def test_each_test_is_reported_by_whether_its_assertion_held(project, runner, script):
    done, cases = run(project, runner, TESTS, script=script)
    assert [case[:2] for case in cases] == [
        ("passes", "pass"),
        ("asserts", "failure"),
        ("throws", "failure"),
        ("skipped", "skipped"),
        ('outer > inner > a "b" & <c>', "pass"),
        ("twice", "pass"),
        ("twice", "failure"),
        ("known to fail", "failure"),
        ("mended", "pass"),
    ]
    assert "nonsense <b>" in cases[1][2]
    assert cases[2][2] == "TypeError: boom"
    assert done.returncode == 1
    assert b"boom" in done.stdout + done.stderr


@each_runner
@isolated
def test_a_file_that_does_not_load_is_an_error_that_says_why(project, runner):
    _, [(name, outcome, message)] = run(project, runner, 'require("no-such-module");')
    assert (name, outcome) == ("a b.test.js", "error")
    assert "no-such-module" in message


@each_runner
@isolated
def test_a_test_whose_hook_threw_is_not_skipped(project, runner):
    tests = 'describe("a", () => { beforeAll(() => { throw new Error("no db"); }); test("b", () => {}); });'
    _, cases = run(project, runner, tests)
    assert cases[0][:2] == ("a > b", "failure")
    assert "no db" in cases[-1][2]


@isolated
def test_a_node_test_with_subtests_keeps_its_own_failure(project):
    tests = 'test("a", async (t) => { await t.test("b", () => {}); throw new Error("own"); });'
    assert run(project, "node", tests)[1] == [("a > b", "pass", None), ("a", "failure", "Error: own")]


@each_runner
@isolated
def test_the_command_also_works_by_hand(project, runner):
    done, cases = run(project, runner, 'test("passes", () => {});', variables=None)
    assert (done.returncode, cases) == (0, [])
    assert b"pass" in done.stdout + done.stderr
