"""Where slots live, and what happens to them when a run is cancelled or killed."""

import asyncio
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from support.slots import eventually, is_running, one_slot, sh, workspaces, writing, written

from canaryone.workspace import leftovers
from canaryone.workspace.pool import SLOW_TRIAL_S, WorktreeTurns

RUN = """
import os, sys, uvloop
from pathlib import Path
from canaryone.config.keys import Masker
from canaryone.suite import load
from canaryone.workspace import leftovers
from canaryone.workspace.pool import WorktreePool

async def main():
    suite = load()
    async with WorktreePool(suite, suite.tasks.values(), os.environ, Masker()) as pool:
        async with pool.lease(suite.tasks["t"]) as slot:
            command = f"trap '' TERM; echo $$ $PWD > {sys.argv[1]}; exec sleep 120"
            await slot.run(command, timeout=120)

leftovers._parents = lambda: [Path(sys.argv[2])]
uvloop.run(main())
"""


@pytest.fixture
def parent(tmp_path, monkeypatch):
    """Keeps the runs of other tests from sweeping up what these leave on purpose."""
    monkeypatch.setattr(leftovers, "_parents", lambda: [tmp_path / "runs"])
    return tmp_path / "runs"


@pytest.fixture
def start_run(project, tmp_path, parent):
    project.suite({"tasks": {"name": "t", "run": "true"}, "workspace": {"allow": {"write": str(tmp_path)}}})

    async def start(name):
        run = stack.enter_context(
            subprocess.Popen([sys.executable, "-c", RUN, tmp_path / name, parent], cwd=project.root)
        )
        stack.callback(run.kill)
        pid, folder = (await written(tmp_path / name)).split()
        return run, int(pid), Path(folder)

    with ExitStack() as stack:
        yield start


def kill_with_watchdog(run, child):
    for process in psutil.Process(run.pid).children():
        if process.pid != child:
            process.kill()
    run.kill()
    run.wait()


def clean():
    from click.testing import CliRunner

    from canaryone.cli.clean import clean_command

    return CliRunner().invoke(clean_command, catch_exceptions=False).output


async def test_children_do_not_outlive_a_killed_run_and_the_next_run_removes_its_folder(project, start_run):
    run, child, folder = await start_run("dead")
    run.kill()
    await eventually(lambda: not is_running(child))
    assert folder.exists()
    async with one_slot(project):
        assert not folder.exists()


async def test_clean_ends_a_dead_runs_processes_and_leaves_a_live_run_alone(start_run):
    (dead, orphan, dead_folder), (_, child, folder) = await asyncio.gather(
        start_run("dead"), start_run("live")
    )
    kill_with_watchdog(dead, orphan)
    assert is_running(orphan)
    assert clean() == "Removed the worktrees of 1 dead run and ended 1 process.\nLeft 1 live run alone.\n"
    assert not is_running(orphan) and not dead_folder.exists()
    assert is_running(child) and folder.exists()


async def test_two_runs_in_one_repository_do_not_collide(project):
    async with one_slot(project) as first:
        await sh(first, "touch mine")
        async with one_slot(project) as second:
            assert await sh(second, "ls") == "canaryone.yaml"
        assert await sh(first, "git status --porcelain") == "?? mine"


async def test_slots_avoid_the_checkout_instructions_and_shared_folders(project, tmp_path, monkeypatch):
    project.write(tmp_path / "home/CLAUDE.md", "Personal")
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o777)
    places = [project.root / "runs", tmp_path / "home/runs", tmp_path / "shared", tmp_path / "good"]
    monkeypatch.setattr(leftovers, "_parents", lambda: places)
    async with one_slot(project) as slot:
        assert slot.root.is_relative_to(tmp_path / "good")
        assert (tmp_path / "good").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("moment", ["entering", "preparing"])
async def test_cancellation_leaves_no_folder_process_or_descriptor(project, parent, tmp_path, moment):
    pool, task = workspaces(project, workspace=writing(tmp_path, f"echo > {tmp_path}/preparing; sleep 120"))

    async def run():
        async with pool, pool.lease(task):
            pass

    us = psutil.Process(os.getpid())
    before = set(us.children()), us.num_fds()
    running = asyncio.create_task(run())
    await (written(tmp_path / moment) if moment == "preparing" else asyncio.sleep(0))
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert list(parent.iterdir()) == []
    assert set(us.children()) <= before[0] and us.num_fds() <= before[1]


async def test_quick_trials_take_turns_in_a_worktree_that_was_slow_to_make(monkeypatch):
    monkeypatch.setattr("canaryone.workspace.pool.SLOW_TRIAL_S", 60)
    monkeypatch.setattr("canaryone.workspace.pool.MAX_WAIT_S", 60)
    sharing, seen = WorktreeTurns(), []

    async def trial(number):
        async with sharing.turn():
            seen.append(number)
            await asyncio.sleep(0)
            sharing.made(60)
            await asyncio.sleep(0)
            seen.append(number)

    await asyncio.gather(*map(trial, range(4)))
    assert seen == [0, 0, 1, 1, 2, 2, 3, 3]


async def test_trials_that_wait_for_each_other_all_get_a_worktree(project):
    pool, task = workspaces(project)
    together = asyncio.Barrier(4)

    async def trial():
        async with pool.lease(task) as slot:
            await together.wait()
            return slot.root

    async with asyncio.timeout(60), pool:
        assert len(set(await asyncio.gather(*(trial() for _ in range(4))))) == 4


async def test_a_long_line_of_short_trials_stops_taking_turns():
    sharing, inside, overlapped = WorktreeTurns(), set(), asyncio.Event()
    sharing.made(0.05)

    async def job(number):
        while not overlapped.is_set():
            async with sharing.turn():
                if inside:
                    overlapped.set()
                inside.add(number)
                await asyncio.sleep(0.002)
                inside.remove(number)
            await asyncio.sleep(0)

    await asyncio.wait_for(asyncio.gather(job(0), job(1)), 60)


async def test_a_sliver_of_patience_is_not_waited_out(monkeypatch):
    """A wait too short for the loop's timers is a busy one, during which the idle clock stands still."""
    sharing, idle_s = WorktreeTurns(), 0
    monkeypatch.setattr("canaryone.workspace.pool._idle_clock", lambda: idle_s)
    sharing.made(60)
    async with sharing.turn():
        idle_s = SLOW_TRIAL_S - 0.0004
        async with asyncio.timeout(5), sharing.turn():
            assert sharing._inside == 2
