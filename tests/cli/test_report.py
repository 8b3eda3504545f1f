import os
import pty
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from support.project import CANARYONE
from support.runs import StoredRun, call


@pytest.fixture
def red(project):
    project.write("canaryone.yaml", "not: [a valid config")
    run = StoredRun(project.root, "test").add("refund", "x", "FFFFFF", before="P" * 10)
    run.finish()
    return run.folder


def test_it_rebuilds_the_latest_run_and_exits_0_whatever_the_verdict(project, red):
    (project.root / "sub").mkdir()
    done = project.canaryone("report", "--junit", "out/junit.xml", cwd="sub")
    assert "✗ Regression: pass rate fell for refund on x" in done.stdout
    assert "\x1b" not in done.stdout
    assert red.report.exists() and red.result.exists()
    assert ElementTree.parse(project.root / "sub/out/junit.xml").getroot().get("failures") == "1"


def test_json_is_the_stored_result(project, red):
    done = project.canaryone("report", red.path.name[:-2], "--json")
    assert done.stdout == red.result.read_text()
    assert done.json["exit_code"] == 1


def test_a_downloaded_run_needs_no_config(project, red, tmp_path):
    shutil.move(red.path, tmp_path / "download")
    assert project.canaryone("report", "download", "--markdown", cwd="..").stdout.startswith(
        "### ❌ Regression"
    )
    assert project.canaryone("report", "--json", cwd="../download").json["run_dir"] == str(
        tmp_path / "download"
    )


def test_a_named_config_gets_its_own_latest_run(project, red):
    StoredRun(project.root, config="other.yaml").add("a", "x", "P").finish()
    assert project.canaryone("report", "-c", "canaryone.yaml", "--json").json["run_id"] == red.path.name
    assert "typo.yaml does not exist" in project.canaryone("report", "-c", "typo.yaml", expect=2).stderr


def test_a_killed_run_is_shown_as_interrupted(project):
    StoredRun(project.root, "record").add("a", "x", "PP").store()
    assert "Interrupted" in project.canaryone("report").stdout


def test_no_run_is_a_usage_error(project):
    assert "has no stored run" in project.canaryone("report", expect=2).stderr


def test_open_hands_the_page_to_the_browser(project, red):
    browser = project.write("browser", '#!/bin/sh\necho "$1" > opened\n', executable=True)
    project.canaryone("report", "--open", env={"BROWSER": str(browser)})
    assert (project.root / "opened").read_text().strip() == red.report.as_uri()


def test_reprice_fills_in_costs_and_leaves_the_verdict(project):
    lane = {"base_url": "http://127.0.0.1:9/v1", "model": "m1", "price": {"input": 10, "output": 100}}
    project.write("canaryone.yaml", {"lanes": {"x": lane}, "tasks": [{"name": "a", "ask": "Hi?"}]})
    unpriced = [call(cost_usd=None, sent_model="m1")]
    before = StoredRun(project.root, "test").add("a", "x", "P" * 10, before="P" * 10, calls=unpriced).finish()
    assert before.lanes[0].usd_per_pass is None
    after = project.canaryone("report", "--reprice", "--json").json
    assert after["lanes"][0]["usd_per_pass"] == pytest.approx(0.02)
    assert after["headline"] == before.headline


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colour_unless_it_is_refused(project, red, env, coloured):
    reader, writer = pty.openpty()
    with os.fdopen(reader, "rb", buffering=0) as screen:
        process = subprocess.Popen(
            [*CANARYONE, "report"], cwd=project.root, env=os.environ | env, stdout=writer
        )
        os.close(writer)
        shown = b""
        while b"index.html" not in shown:
            shown += screen.read(4096)
        assert process.wait() == 0
    assert (b"\x1b[31m" in shown) is coloured
