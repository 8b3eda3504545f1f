import asyncio
import random

from canaryone.model.call import Call
from canaryone.model.outcomes import Cell
from canaryone.model.trial import CountedTrials, Trial
from canaryone.run.observer import Observer
from canaryone.run.requests import FixedRequests
from canaryone.run.scheduler import Scheduler


def trial(cell, index, status, attempt=0, fault="provider"):
    calls = [Call(started_at=0, path="/", protocol="openai-chat", fault=fault if status == "error" else None)]
    fields = {"index": index, "attempt": attempt, "status": status, "reason": status, "calls": calls}
    return Trial(task=cell[0], lane=cell[1], started_at=0, duration_s=0, **fields)


class Scripted:
    """Trials that end as `script` says. Errors end at once and results later, as they tend to."""

    def __init__(self, script, fault="provider"):
        self.script, self.fault = script, fault
        self.ran = []
        self.running = self.most_running = 0
        self.judge_may_go = asyncio.Event()
        self.judge_may_go.set()

    def out_of_budget(self, cell):
        return None

    async def run(self, cell, index, attempt):
        self.ran.append((cell, index, attempt))
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        status = self.script(cell, index, attempt)
        await asyncio.sleep(0 if status == "error" else 0.002)
        self.running -= 1
        return trial(cell, index, status, attempt, self.fault), None

    async def judge(self, trial):
        await self.judge_may_go.wait()
        return trial


def scheduler(executor, cells, runs, jobs, counted):
    return Scheduler(executor, FixedRequests(dict.fromkeys(cells, range(runs))), counted, jobs, Observer())


def test_outcomes_count_in_the_order_in_which_they_started():
    cell = "t", "l"
    counted = CountedTrials([trial(cell, 2, "fail"), trial(cell, 0, "error")])
    assert counted.runs[cell] == []
    counted.add(trial(cell, 0, "pass", attempt=1))
    counted.add(trial(cell, 1, "pass"))
    assert [done.status for done in counted.runs[cell]] == ["pass", "pass", "fail"]


async def test_errors_are_run_again_and_failures_are_not():
    rng, counted = random.Random(1), CountedTrials()
    executor = Scripted(lambda *_: rng.choices(["pass", "fail", "error"], [6, 2, 2])[0])
    cells = [Cell(f"t{n}", "l") for n in range(20)]
    await scheduler(executor, cells, 10, 16, counted).run()
    errors = sum(done.status == "error" for done in counted.trials.values())
    assert all(len(counted.runs[cell]) == 10 for cell in cells)
    assert errors > 20
    assert len(executor.ran) == len(set(executor.ran)) == 200 + errors
    assert executor.most_running == 16


async def test_a_burst_of_quick_errors_does_not_end_a_cell_whose_other_trials_succeed():
    counted = CountedTrials()
    executor = Scripted(lambda cell, index, attempt: "error" if index < 6 and not attempt else "pass")
    await scheduler(executor, [Cell("t", "l")], 16, 16, counted).run()
    assert len(counted.runs["t", "l"]) == 16


async def test_a_cell_that_only_errs_is_given_up_and_the_others_finish():
    counted, executor = CountedTrials(), Scripted(lambda cell, *_: "error" if cell[0] == "bad" else "pass")
    running = scheduler(executor, [Cell("good", "l"), Cell("bad", "l")], 50, 2, counted)
    await running.run()
    assert list(running.halted) == [Cell("bad", "l")]
    assert len(counted.runs["good", "l"]) == 50
    assert len(executor.ran) < 60


async def test_a_lane_that_is_down_is_not_tried_task_by_task():
    cells = [Cell(f"t{n}", "l") for n in range(500)]
    for fault, most in (("provider", 12), ("key", 4)):
        executor = Scripted(lambda *_: "error", fault)
        running = scheduler(executor, cells, 10, 4, CountedTrials())
        await running.run()
        assert len(running.halted) == 500
        assert len(executor.ran) <= most


async def test_the_judge_holds_no_slot():
    counted, executor = CountedTrials(), Scripted(lambda *_: "pass")
    executor.judge_may_go.clear()
    running = asyncio.create_task(scheduler(executor, [Cell("t", "l")], 5, 1, counted).run())
    while len(executor.ran) < 5:
        await asyncio.sleep(0.01)
    assert counted.runs["t", "l"] == []
    executor.judge_may_go.set()
    await running
    assert len(counted.runs["t", "l"]) == 5
