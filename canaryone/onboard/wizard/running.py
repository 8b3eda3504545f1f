"""The live task by lane grid, and the result."""

import asyncio
import webbrowser
from collections import Counter, defaultdict
from pathlib import Path

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.widgets import DataTable, Static

from canaryone import words
from canaryone.model.outcomes import Cell
from canaryone.model.trial import Trial
from canaryone.onboard.wizard.state import WizardState
from canaryone.onboard.wizard.step import Step, plain
from canaryone.report.layout import TRIAL_STYLES
from canaryone.report.terminal import render_terminal
from canaryone.run.scheduler import Observer
from canaryone.store.run_folder import RunFolder

_FRAME_S = 0.2
_CELL_WIDTH = 16
_LONGEST_NAME = 28
_SIGNS = TRIAL_STYLES | {"running": ("…", "dim")}
_NEXT = {
    "record": "Commit the config and snapshots/. After a change, run `canaryone test`.",
    "run": "To gate changes, run `canaryone record` and commit the snapshot.",
}


class _TrialCounts(Observer):
    """Only counts, so that drawing never holds up a trial."""

    def __init__(self) -> None:
        self.counts: dict[Cell, Counter[str]] = defaultdict(Counter)
        self.changed: set[Cell] = set()
        self.doing = self.latest = ""
        self.usd: float | None = None

    def stage(self, text: str) -> None:
        self.doing = text

    def wanted(self, trials: dict[Cell, int]) -> None:
        for cell, count in trials.items():
            self.counts[cell]["wanted"] = count
        self.changed.update(trials)

    def started(self, cell: Cell) -> None:
        self.counts[cell]["running"] += 1
        self.changed.add(cell)

    def ended(self, trial: Trial) -> None:
        self.counts[trial.cell].update({"running": -1, trial.status: 1})
        self.changed.add(trial.cell)
        if trial.spend.cost_usd is not None:
            self.usd = (self.usd or 0) + trial.spend.cost_usd
        if trial.status != "pass":
            self.latest = f"{trial.task} on {trial.lane}: {trial.reason}"

    def cell_text(self, cell: Cell) -> Text:
        counts = self.counts[cell]
        done = counts["pass"] + counts["fail"]
        signs = (
            Text(f"{sign}{counts[key]}", colour) for key, (sign, colour) in _SIGNS.items() if counts[key] > 0
        )
        return Text(" ").join([Text(f"{done}/{max(done, counts['wanted'])}".rjust(5)), *signs])


class RunStep(Step):
    BINDINGS = [Binding("escape", "stop", "Stop")]
    label = "Run"

    def body(self) -> ComposeResult:
        yield DataTable(show_cursor=False, fixed_columns=1)

    def on_mount(self) -> None:
        plan, grid = self.state.plan, self.query_one(DataTable)
        assert plan
        grid.add_column("task")
        for lane in plan.lanes:
            grid.add_column(plain(lane), key=lane, width=max(_CELL_WIDTH, min(len(lane), _LONGEST_NAME)))
        for task in plan.tasks:
            grid.add_row(Text(words.safe(task, _LONGEST_NAME)), *[""] * len(plan.lanes), key=task)
        self._tally = _TrialCounts()
        self._money = " (simulated)" if plan.simulated else ""
        self.state.running = asyncio.create_task(self.state.run(self._tally))
        self._follow(self.state.running)

    @work
    async def _follow(self, running: asyncio.Task[None]) -> None:
        # Waiting, unlike awaiting, leaves the run alone if this screen goes away.
        while not (await asyncio.wait([running], timeout=_FRAME_S))[0]:
            self._draw(stopping=bool(running.cancelling()))
        self.dismiss(True)

    def _draw(self, stopping: bool) -> None:
        tally, grid = self._tally, self.query_one(DataTable)
        while tally.changed:
            cell = tally.changed.pop()
            grid.update_cell(*cell, tally.cell_text(cell))
        spent = "" if tally.usd is None else f" Spent {words.usd(tally.usd)}{self._money} so far."
        self.query_one("#lead", Static).update(plain(f"{'Stopping' if stopping else tally.doing}…{spent}"))
        self.tell(words.safe(tally.latest, 200), "dim")

    def action_stop(self) -> None:
        self.state.interrupt()


class ResultStep(Step):
    BINDINGS = [
        Binding("o", "open", "Open the report"),
        Binding("enter,q", "next", "Finish"),
    ]
    label = "Result"

    @classmethod
    def is_needed(cls, state: WizardState) -> bool:
        return state.result is not None

    def body(self) -> ComposeResult:
        assert self.state.result
        with VerticalScroll():
            text = render_terminal(self.state.result, width=self.app.size.width - 4)
            yield Static(Text.from_ansi(text.strip("\n")))

    def on_mount(self) -> None:
        assert self.state.result
        self.query_one("#lead").display = False
        self.query_one(VerticalScroll).scroll_end(animate=False)
        if self.state.result.exit_code == 0:
            self.tell(_NEXT.get(self.state.result.command, ""))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "back"

    async def action_open(self) -> None:
        assert self.state.result
        report = RunFolder(Path(self.state.result.run_dir)).report
        if not await asyncio.to_thread(webbrowser.open, report.as_uri()):
            self.tell(f"No browser was found. Open {report} yourself.", "yellow")
