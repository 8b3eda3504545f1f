"""Progress on stderr: live on a terminal, plain lines anywhere else."""

import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import click

from canaryone import words
from canaryone.model.outcomes import Cell
from canaryone.model.trial import Trial
from canaryone.plan.plan import Plan
from canaryone.report.layout import TRIAL_STYLES
from canaryone.run.scheduler import Observer

if TYPE_CHECKING:
    from rich.console import RenderableType

_SECONDS_BETWEEN_PASSES = 2
_FAILURES_PER_CELL = 3
_BAR = 24
_MOST_LANES = 12


@dataclass
class _LaneProgress:
    wanted: dict[str, int] = field(default_factory=dict)
    ended: Counter[str] = field(default_factory=Counter)
    running: int = 0
    usd: float | None = None

    @property
    def done(self) -> int:
        return self.ended["pass"] + self.ended["fail"]

    @property
    def total(self) -> int:
        return max(sum(self.wanted.values()), self.done)


class _Counting(Observer):
    def __init__(self, plan: Plan, verbose: bool) -> None:
        self.verbose = verbose
        self.lanes = {name: _LaneProgress() for name in plan.lanes}
        self.doing = ""
        self._failures: Counter[Cell] = Counter()

    def stage(self, text: str) -> None:
        self.doing = words.safe(text)

    def wanted(self, trials: dict[Cell, int]) -> None:
        for (task, lane), count in trials.items():
            self.lanes[lane].wanted[task] = count

    def started(self, cell: Cell) -> None:
        self.lanes[cell.lane].running += 1

    def ended(self, trial: Trial) -> None:
        self.lanes[trial.lane].running -= 1
        self._count(trial)
        self._failures[trial.cell] += trial.status != "pass"

    def restored(self, trials: list[Trial]) -> None:
        for trial in trials:
            self._count(trial)

    def _count(self, trial: Trial) -> None:
        lane = self.lanes[trial.lane]
        lane.ended[trial.status] += 1
        if trial.spend.cost_usd is not None:
            lane.usd = (lane.usd or 0) + trial.spend.cost_usd

    def is_news(self, trial: Trial) -> bool:
        return self.verbose or (trial.status != "pass" and self._failures[trial.cell] <= _FAILURES_PER_CELL)


def _line(trial: Trial) -> str:
    reason = f": {trial.reason}" if trial.reason else ""
    return words.safe(
        f"{trial.status:5} {trial.task} on {trial.lane}, {words.duration(trial.duration_s)}{reason}"
    )


class _Lines(_Counting):
    _last_line = 0.0

    def stage(self, text: str) -> None:
        if self.verbose or text.startswith("Blame"):
            click.echo(words.safe(text), err=True)

    def restored(self, trials: list[Trial]) -> None:
        super().restored(trials)
        if trials:
            click.echo(f"Keeping {words.count(len(trials), 'earlier trial')}.", err=True)

    def ended(self, trial: Trial) -> None:
        super().ended(trial)
        if self.is_news(trial) or time.monotonic() - self._last_line >= _SECONDS_BETWEEN_PASSES:
            self._last_line = time.monotonic()
            done = sum(lane.done for lane in self.lanes.values())
            total = sum(lane.total for lane in self.lanes.values())
            click.echo(f"[{done}/{total}] {_line(trial)}", err=True)


class _Live(_Counting):
    def __init__(self, plan: Plan, verbose: bool) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner

        super().__init__(plan, verbose)
        self._started = time.monotonic()
        self._spinner = Spinner("dots")
        self._latest = ""
        console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self.live = Live(get_renderable=self._view, console=console, transient=True, refresh_per_second=6)

    def ended(self, trial: Trial) -> None:
        super().ended(trial)
        if self.verbose:
            self.live.console.print(_line(trial))
        elif trial.status != "pass":
            self._latest = _line(trial)

    def _view(self) -> "RenderableType":
        from rich.console import Group
        from rich.table import Table
        from rich.text import Text

        self._spinner.text = Text(f"{self.doing}  {int(time.monotonic() - self._started)} s")
        grid = Table.grid(padding=(0, 2))
        busiest = sorted(self.lanes, key=lambda name: not self.lanes[name].running)[:_MOST_LANES]
        for name in (name for name in self.lanes if name in busiest):
            lane = self.lanes[name]
            filled = _BAR * lane.done // max(lane.total, 1)
            grid.add_row(
                Text(f"  {name}", no_wrap=True),
                Text.assemble(("━" * filled, "cyan"), ("─" * (_BAR - filled), "dim"), no_wrap=True),
                f"{lane.done}/{lane.total}",
                *(
                    Text(f"{sign} {lane.ended[status]}" if lane.ended[status] else "", colour)
                    for status, (sign, colour) in TRIAL_STYLES.items()
                ),
                "" if lane.usd is None else words.usd(lane.usd),
            )
        return Group(self._spinner, grid, Text(f"  {self._latest}", "dim", no_wrap=True, overflow="ellipsis"))


@contextmanager
def progress(plan: Plan, verbose: bool) -> Iterator[Observer]:
    if not sys.stderr.isatty() or os.environ.get("CI") or os.environ.get("TERM") == "dumb":
        yield _Lines(plan, verbose)
        return
    display = _Live(plan, verbose)
    with display.live:
        yield display
