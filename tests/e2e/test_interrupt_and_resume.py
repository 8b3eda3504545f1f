"""Interrupted and killed runs."""

import asyncio
import collections
import os
import resource
import secrets
import shutil
import signal
import sqlite3
import subprocess
import sys

import pytest
from support import shop
from support.project import CANARYONE
from support.provider import ScriptedProvider, error, says

from canaryone.plan.planner import make_plan
from canaryone.plan.selection import Options
from canaryone.process.cancellation import run_interruptibly
from canaryone.run.observer import Observer
from canaryone.run.session import execute
from canaryone.trial.attempt import Attempt
from canaryone.workspace.git import git


def checkout_state(root):
    paths = (
        path for path in root.rglob("*") if path.relative_to(root).parts[0] not in (".canaryone", "snapshots")
    )
    return {path: path.read_bytes() for path in paths if path.is_file()}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_the_checkout_alone_and_no_process_behind(project, tmp_path, number):
    mark, started = f"600.{secrets.randbelow(10**9)}", tmp_path / "started"
    meddle = "git config user.name Agent; git branch mine; echo x >> client.py; git stash; git tag t"
    command = f"{shop.CALL}; {meddle}; trap '' TERM; (setsid sleep {mark} &); touch {started}; sleep {mark}"
    shop.stock(project, [{"name": "hang", "run": command}], workspace={"allow": {"write": ".."}})
    project.write("prompts/policy.md", "stashed")
    project.git("stash")
    project.write("staged", "staged")
    project.git("add", "staged")
    project.write("untracked", "untracked")
    before = checkout_state(project.root)

    process = project.start("record")
    shop.wait_until(started.exists, process)
    process.send_signal(number)
    process.communicate()
    assert process.returncode == 130
    assert shop.processes_marked(mark) == []
    assert checkout_state(project.root) == before
    assert not (project.root / "snapshots").exists()


def test_200_trials_survive_two_kills_and_a_fifth_of_calls_failing(project):
    tasks = [{"name": f"t{n}", "ask": "Your email?", "verify": [{"contains": "@"}]} for n in range(20)]
    rules = {
        **shop.RULES,
        "rules": [
            {"chance": 0.2, "error": 500},
            {"chance": 0.2, "delay": "150ms", "say": "No idea."},
            {"delay": "200ms", "say": "help@shop.test"},
        ],
    }
    shop.stock(project, tasks, rules, jobs=16)
    finished = {}
    for flags, enough in (([], 40), (["--resume"], 120)):
        process = project.start("record", "--no-preflight", *flags)
        shop.wait_until(lambda enough=enough: len(shop.stored_trials(project)) >= enough, process)
        process.kill()
        process.communicate()
        finished |= {trial.id: trial for trial in shop.stored_trials(project) if trial.status != "error"}
    assert 80 < len(finished) < 200

    result = project.canaryone("record", "--no-preflight", "--resume", "--json").json
    final = {trial.id: trial for trial in shop.stored_trials(project) if trial.status != "error"}
    assert all(final[name] == trial for name, trial in finished.items())
    assert set(collections.Counter((trial.task, trial.index) for trial in final.values()).values()) == {1}
    assert len(final) == sum(cell["runs"] for cell in result["cells"]) == 200
    assert "fail" in {trial.status for trial in finished.values()}
    assert sum(cell["errors"] for cell in result["cells"]) > 20
    database = sqlite3.connect(project.root / ".canaryone/db.sqlite")
    assert database.execute("SELECT count(*) FROM trials WHERE status != 'error'").fetchone() == (200,)


def test_a_resume_refuses_changed_code_or_config(project):
    tasks = [{"name": "email", "run": shop.CALL}]
    shop.stock(project, tasks).canaryone("run", "--runs", 1)
    project.write("helper.py", "")
    said = project.canaryone("run", "--runs", 1, "--resume", expect=2).stderr
    assert "the code changed" in said and "helper.py" in said
    shop.configure(project, tasks, lane={"params": {"seed": 3}})
    assert "the config changed" in project.canaryone("run", "--runs", 1, "--resume", expect=2).stderr


def test_a_run_that_cannot_write_is_exit_4_and_can_be_resumed(project):
    shop.stock(project, [{"name": "long", "ask": "Your email? " * 4000}], defaults={"runs": 20})
    limit = 400_000
    stopped = subprocess.run(
        [*CANARYONE, "record"],
        cwd=project.root,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert stopped.returncode == 4, stopped.stderr
    kept = shop.stored_trials(project)
    assert 0 < len(kept) < 20
    project.canaryone("record", "--resume")
    assert all(trial in shop.stored_trials(project) for trial in kept)
    assert len(shop.snapshot(project)["cells"]["long"]["trials"]) == 20


def test_two_runs_in_one_repository_do_not_collide(project):
    shop.stock(project, [{"name": name, "run": shop.CALL} for name in ("a", "b")])
    processes = [project.start("record", "--runs", 3, "--task", name) for name in ("a", "b")]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0]
    assert list(shop.snapshot(project)["cells"]) == ["a", "b"]


def test_a_resume_follows_a_mended_key_and_overlooks_logs(project):
    tasks = [{"name": "email", "ask": "Your email?", "verify": [{"run": "true"}]}]
    with ScriptedProvider() as provider:
        provider.default = lambda seen: says() if "right" in seen.headers["authorization"] else error(401)
        lane = {"base_url": provider.base_url, "model": "m", "api_key_env": "KEY"}
        project.write("canaryone.yaml", {"lanes": {"main": lane}, "tasks": tasks})
        project.write(".env", "KEY=wrong-key-1")
        with (project.root / "printed.json").open("w") as out:
            refused = subprocess.run([*CANARYONE, "run", "--runs=2", "--json"], cwd=project.root, stdout=out)
        assert refused.returncode == 4
        project.write(".env", "KEY=right-key-2")
        project.write("first-try.log", "401")
        before = len(provider.calls)
        resumed = project.canaryone("run", "--runs=2", "--resume", "--no-preflight", "--json").json
        # Equal requests are separate samples, so neither is answered from the other's reply.
        assert resumed["cells"][0]["passes"] == len(provider.calls) - before == 2


class Interrupter(Observer):
    """Cancels the run that it watches when it reaches a stage."""

    def __init__(self, at):
        super().__init__()
        self.at = at

    def stage(self, text):
        if text.startswith(self.at):
            self.run.cancel()


def interrupted(project, observer):
    async def run():
        observer.run = asyncio.current_task()
        return await execute(make_plan(project.suite(), Options("record", runs=1)), observer)

    return run_interruptibly(run())


@pytest.mark.parametrize(("stage", "code"), [("Checking", 130), ("Running", 130), ("Writing", 0)])
def test_an_interrupt_at_any_stage_leaves_a_result_that_matches_the_snapshot(project, stage, code):
    shop.stock(project, [{"name": "email", "ask": "Your email?", "verify": [{"run": "true"}]}])
    assert interrupted(project, Interrupter(stage)).exit_code == code
    assert (project.root / "snapshots").exists() == (code == 0)


def test_a_trial_that_ends_as_the_run_is_interrupted_is_kept(project, monkeypatch):
    observer, run = Interrupter("never"), Attempt.run

    async def then_interrupt(attempt):
        ended = await run(attempt)
        observer.run.cancel()
        return ended

    monkeypatch.setattr(Attempt, "run", then_interrupt)
    result = interrupted(shop.stock(project, shop.ASKS[:1]), observer)
    assert (result.exit_code, [trial.status for trial in result.trials]) == (130, ["pass"])


def test_a_terminals_ctrl_c_does_not_reach_git(tmp_path):
    probe = f"alias.group=!{sys.executable} -S -c 'import os; print(os.getpgrp())'"
    assert int(git("-c", probe, "group", cwd=tmp_path)) != os.getpgrp()


def test_a_crash_inside_a_trial_loses_no_finished_one(project, monkeypatch):
    run = Attempt.run

    async def crash_on_email(attempt):
        assert attempt.task.name != "email", "a bug of ours"
        return await run(attempt)

    monkeypatch.setattr(Attempt, "run", crash_on_email)
    with pytest.raises(ExceptionGroup):
        interrupted(shop.stock(project, jobs=1), Observer())
    (kept,) = shop.stored_trials(project)
    project.canaryone("record", "--runs", 1, "--resume")
    assert kept in shop.stored_trials(project)


def test_a_command_that_fills_the_disk_and_cleans_up_has_not_failed(project, tmp_path):
    small = tmp_path / "small"
    small.mkdir()
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=8m small "$0" && TMPDIR="$0" "$@"', small]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"]).returncode:
        pytest.skip("cannot mount a tmpfs in a namespace of its own")
    fill = "cat /dev/zero > big; rm big; false"
    shop.stock(project, [{"name": "big", "ask": "Your email?", "verify": [{"run": fill}]}])
    done = subprocess.run([*mount, *CANARYONE, "run", "--runs=1"], cwd=project.root, capture_output=True)
    assert done.returncode == 4 and b"is full" in done.stdout
    assert {trial.status for trial in shop.stored_trials(project)} == {"error"}


def test_a_trial_whose_service_is_still_stopping_is_kept(project):
    service = {"start": "sleep 60", "ready": "true", "stop": f"kill -INT {os.getpid()}; sleep 0.1"}
    task = {"name": "email", "ask": "Your email?", "services": ["db"], "verify": [{"run": "true"}]}
    result = interrupted(shop.stock(project, [task], services={"db": service}), Observer())
    assert (result.exit_code, [trial.status for trial in result.trials]) == (130, ["pass"])
