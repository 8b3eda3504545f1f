"""Real slots on a real repository, with shell lines in the place of agents."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import psutil

from canaryone.config.keys import Masker
from canaryone.workspace.pool import WorktreePool

PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def workspaces(project, *tasks, env=None, secrets=(), config="canaryone.yaml", options=None, **settings):
    """Each task is the keys that it has besides a name (t0, t1...) and a command."""
    listed = [
        {"name": f"t{number}", **({} if "prompt" in task else {"run": "true"}), **task}
        for number, task in enumerate(tasks or [{}])
    ]
    suite = project.suite({"tasks": listed, **settings}, config)
    env = {**os.environ, "PATH": PATH, **(env or {})}
    return WorktreePool(
        suite, suite.tasks.values(), env, Masker(secrets), **options or {}
    ), *suite.tasks.values()


def writing(folder, prepare):
    """The settings for a `prepare` that leaves word for the test in a folder."""
    return {"prepare": prepare, "allow": {"write": str(folder)}}


@asynccontextmanager
async def one_slot(project, task=None, **settings):
    pool, task = workspaces(project, task or {}, **settings)
    async with pool, pool.lease(task) as slot:
        yield slot


async def sh(slot, command):
    ended = await slot.run(command, timeout=60)
    assert ended.returncode == 0, ended.stderr.decode()
    return ended.stdout.decode().strip()


def picture(root, times=False):
    """Everything below a folder: kind, permissions and content."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            facts = path.lstat()
            content = path.readlink() if path.is_symlink() else path.read_bytes() if path.is_file() else None
            found[str(path.relative_to(root))] = (facts.st_mode, content, times and facts.st_mtime_ns)
    return found


def files_in(root):
    return {path for path, (_, content, _) in picture(root).items() if content is not None} - {".git"}


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def eventually(condition):
    async with asyncio.timeout(60):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


async def written(path):
    """The line that a child writes to a file once it is under way."""
    await eventually(lambda: path.exists() and path.read_text().endswith("\n"))
    return path.read_text().strip()
