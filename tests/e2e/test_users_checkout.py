"""Whole runs of the real command, however they end, leave the user's repository and machine as they were."""

import signal

import pytest
from support.slots import eventually, is_running, picture, written

WORK = (
    "echo fixed > app.py; git commit -qam work; git branch new; git config x.y z; echo a > app.py; "
    "git stash -q; echo fixed > app.py; sleep 120 & echo $! $PWD > {pid_file}"
)


def users_state(project):
    state = picture(project.root, times=True)
    return {path: facts for path, facts in state.items() if not path.startswith(("snapshots", ".canaryone"))}


def prepare(project, agent, check="grep -q fixed app.py"):
    task = {"name": "fix", "prompt": "Fix it", "agent": {"command": agent}, "verify": {"run": check}}
    # The test's folder is open, with the checkout in it: not even then may git in a trial touch the user's.
    workspace = {"allow": {"write": ".."}}
    project.write(
        "canaryone.yaml", {"defaults": {"runs": 2}, "jobs": 1, "workspace": workspace, "tasks": [task]}
    )
    for step in (["commit", "-qm", "First"], ["stash", "-q"], ["status"]):
        project.write("app.py", f"broken at {step[0]}")
        project.git("add", "-A")
        project.git(*step)
    project.write("app.py", "still broken")
    return users_state(project)


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM])
async def test_files_index_refs_stash_and_config_are_unchanged_and_nothing_is_left(project, tmp_path, ending):
    before = prepare(project, WORK.format(pid_file=tmp_path / "pid") + ("; wait" if ending else ""))
    with project.start("record") as run:
        pid, worktree = (await written(tmp_path / "pid")).split()
        if ending:
            run.send_signal(ending)
        output = run.communicate()
    assert run.returncode == (130 if ending else 0), output
    assert users_state(project) == before
    assert not is_running(pid) and not (tmp_path / worktree).exists()


async def test_after_kill_9_the_child_dies_and_clean_removes_the_worktree(project, tmp_path):
    before = prepare(project, WORK.format(pid_file=tmp_path / "pid") + "; wait")
    with project.start("record") as run:
        pid, worktree = (await written(tmp_path / "pid")).split()
        run.kill()
    await eventually(lambda: not is_running(pid))
    project.canaryone("clean")
    # Another run on this machine may be the one that is removing it.
    await eventually(lambda: not (tmp_path / worktree).exists())
    assert users_state(project) == before
