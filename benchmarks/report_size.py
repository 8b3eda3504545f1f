"""The HTML report of 2,000 trials: the time to build it and to open it, and its size."""

import random
import shutil
import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, sync_playwright

from benchmarks import table
from benchmarks.processes import require, timed
from benchmarks.project import CANARYONE
from canaryone.model.call import Call
from canaryone.model.run import Conclusion, LaneInfo, Manifest, TaskInfo
from canaryone.model.transcript import Thread, ToolUse, Transcript, Turn
from canaryone.model.trial import Score, ScorePart, Trial
from canaryone.model.usage import Spend
from canaryone.store.run_folder import RunFolder

TASKS, LANES, RUNS, CALLS = 40, 5, 10, 10
TRIALS = TASKS * LANES * RUNS
ROUNDS = 3

_random = random.Random(0)


def _text(length: int) -> str:
    return _random.randbytes(length // 2).hex(" ", 4)[:length]


def _trial(task: str, lane: str, index: int) -> Trial:
    calls = [
        Call(
            started_at=0,
            path="/chat/completions",
            protocol="openai-chat",
            sent_model="model",
            input_tokens=_random.randrange(1000, 20_000),
            output_tokens=_random.randrange(20, 500),
            cost_usd=_random.uniform(0.01, 0.02),
            ttft_ms=_random.uniform(200, 900),
            total_ms=_random.uniform(900, 5000),
            stop="tool_use",
        )
        for _ in range(CALLS)
    ]
    part = ScorePart(points=_random.randrange(15, 26), evidence=_text(100))
    return Trial(
        task=task,
        lane=lane,
        index=index,
        status="pass" if index else "fail",
        started_at=0,
        duration_s=30,
        calls=calls,
        spend=Spend(cost_usd=sum(call.cost_usd or 0 for call in calls)),
        score=Score(action=part, grounding=part, verification=part, efficiency=part),
    )


def _transcript(system: str) -> Transcript:
    uses = (ToolUse(name="read", arguments=_text(60), result=_text(1500)) for _ in range(CALLS))
    turns = [Turn(role="assistant", text=_text(100), tool_uses=[use], call=n) for n, use in enumerate(uses)]
    return Transcript(systems=[system], threads=[Thread(system=0, tools=["read"], turns=turns)])


def _stored_run(folder: Path) -> RunFolder:
    """Trials of a coding agent, which share a system prompt of 15 KB and nothing else."""
    run = RunFolder.create(folder)
    tasks = {f"task-{n}": TaskInfo(kind="prompt", text=_text(200), line=n) for n in range(TASKS)}
    lanes = {f"lane-{n}": LaneInfo(route="sim", model="model") for n in range(LANES)}
    run.save(Manifest(run_id=run.path.name, command="run", started_at=0, config="", lanes=lanes, tasks=tasks))
    system = "\n\n".join(_text(500) for _ in range(30))
    for task, lane, index in product(tasks, lanes, range(RUNS)):
        run.append(trial := _trial(task, lane, index))
        files = run.files(trial.id)
        files.folder.mkdir(parents=True)
        files.output.write_text(_text(200))
        files.transcript.write_text(_transcript(f"{system}\n\nFolder: {trial.id}").model_dump_json())
    run.save(Conclusion(exit_code=0, finished_at=60))
    return run


def _open_s(browser: Browser, report: Path) -> float:
    """From asking for the file until a failed trial is drawn beside a passing one."""
    with browser.new_page() as page:
        began = time.perf_counter()
        page.goto(f"{report.as_uri()}#trial=task-0@lane-0+1")
        page.evaluate("new Promise(painted => requestAnimationFrame(() => setTimeout(painted)))")
        seconds = time.perf_counter() - began
        require(page.locator(".pane .tool").count() == 2 * CALLS, "the trials were not drawn")
        require(page.inner_text("#matches") == f"{TRIALS} of {TRIALS} trials", "trials are missing")
        return seconds


def measure() -> Iterator[table.Row]:
    work = f"A report of {TRIALS:,} trials"
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        run = _stored_run(Path(folder))
        builds = [timed([CANARYONE, "report", run.path]) for _ in range(ROUNDS)]
        size = table.amount(run.report.stat().st_size / 1e6, "MB")
        yield table.at_most(f"{work}: build", median(build.seconds for build in builds), "s", 5)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        opens = [_open_s(browser, run.report) for _ in range(ROUNDS)]
        yield table.at_most(f"{work} ({size}): open", median(opens), "s", 2)
