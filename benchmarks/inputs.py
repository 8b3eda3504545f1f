"""The large inputs of the `scale` benchmark, and the commands that each of them bears on."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchmarks.processes import Timed, require, timed
from benchmarks.project import Project, ask_tasks, source_files, trivial_task
from benchmarks.upstream import MODEL, Upstream

Steps = Iterator[tuple[str, Timed]]

LANES = 6

_MODEL_TEST = """\
from openai import OpenAI


def test_reply():
    assert OpenAI().chat.completions.create(model="gpt-4o-mini", messages=[]).choices
"""

_CONVERSATION = """\
import json, os, sys, urllib.request

url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "content-type": "application/json"}
messages = []
for turn in range(int(sys.argv[1])):
    messages.append({"role": "user", "content": f"Line of the output of step {turn}.\\n" * 60})
    body = json.dumps({"model": "any", "messages": messages}).encode()
    with urllib.request.urlopen(urllib.request.Request(url, body, headers)) as reply:
        messages.append(json.load(reply)["choices"][0]["message"])
"""

# One process, because a hundred start-ups would take longer than the whole benchmark.
_RECORD_OFTEN = """\
import subprocess, sys
from canaryone.cli import cli

for _ in range(int(sys.argv[1])):
    assert not cli.main(["record"], standalone_mode=False)
    subprocess.run("git add --all && git commit --allow-empty --message=Record", shell=True, check=True)
"""


def _commands(project: Project, *commands: str) -> Steps:
    for command in commands:
        yield command, project.canaryone(command)


def _runs(project: Project, trials: int, *commands: str) -> Steps:
    """Commands that must leave a run of at least this many trials, all passed."""
    for step in _commands(project, *commands):
        project.passed_trials(trials)
        yield step


def _sharded(project: Project, cells: int) -> Steps:
    shards = tempfile.mkdtemp()
    for number in (1, 2):
        # Shards are even in recorded time, not in count. The merge checks the total.
        step = next(_runs(project, 1, f"run --runs 1 --shard {number}/2"))
        shutil.move(project.latest_run, shards)
    yield step
    yield "run --runs 1 --merge DIR", project.canaryone(f"run --runs 1 --merge {shards}")
    project.passed_trials(cells)


def many_cells(model: Upstream, tasks: int) -> Steps:
    project, cells = Project(), tasks * LANES
    project.configure(jobs=16, lanes={f"lane{n}": model.lane() for n in range(LANES)}, tasks=ask_tasks(tasks))
    yield from _runs(project, 3 * cells, "record --runs 3")
    project.commit()
    yield from _commands(project, "test --dry-run")
    yield from _runs(project, cells, "test", "test --resume")
    yield from _commands(project, "report", "report --json", "report --markdown", "report --junit junit.xml")
    yield from _runs(project, cells, "run --runs 1")
    yield from _sharded(project, cells)
    yield from _commands(project, "diff", "diff --json", "list", "badge", "power --plays 2", "doctor")


def many_files(model: Upstream, files: int) -> Steps:
    tests = {f"tests/test_reply{n}.py": _MODEL_TEST for n in range(max(1, files // 1000))}
    project = Project(source_files(files - len(tests)) | tests)
    yield "init --yes", project.canaryone(f"init --yes --lane {model.url()}={MODEL}")
    project.configure(jobs=1, tasks=[trivial_task()])
    yield from _commands(project, "doctor", "record --dry-run")
    yield from _runs(project, 5, "record --runs 5")
    project.commit()
    yield from _runs(project, 1, "test")
    yield from _commands(project, "diff")


def long_conversation(model: Upstream, turns: int) -> Steps:
    project = Project({"talk.py": _CONVERSATION})
    task = {"name": "talk", "run": f"{sys.executable} talk.py {turns}"}
    project.configure(lanes={"lane": model.lane()}, judge=project.simulated_judge(), tasks=[task])
    yield from _runs(project, 4, "record --runs 4", "record --runs 4 --resume")
    whole = all(trial["calls"] == turns and trial["judge"] is not None for trial in project.passed_trials(4))
    require(whole, "a conversation was cut short or not judged")
    yield from _commands(project, "report", "report --reprice")


def many_runs(model: Upstream, runs: int) -> Steps:
    project = Project()
    project.configure(defaults={"runs": 5}, lanes={"lane": model.lane()}, tasks=ask_tasks(4))
    timed([sys.executable, "-c", _RECORD_OFTEN, str(runs)], project.root)
    require(len(list(project.latest_run.parent.iterdir())) == runs, f"{runs} runs were not stored")
    yield from _runs(project, 4, "test", "test --resume")
    yield from _commands(project, "report", "list --limit 100")


@dataclass(frozen=True)
class Input:
    name: str
    sizes: tuple[int, int, int]
    commands: Callable[[Upstream, int], Steps]
    work: Callable[[int], float] = float


INPUTS = (
    Input(f"{{}} tasks by {LANES} lanes", (1, 125, 500), many_cells),
    Input("{} files", (100, 25_000, 100_000), many_files),
    # Each call sends the whole conversation again.
    Input("{} turns", (2, 100, 200), long_conversation, work=lambda turns: turns * (turns + 1) / 2),
    Input("{} stored runs", (1, 25, 100), many_runs),
)
