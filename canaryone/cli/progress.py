"""What a run says besides its result: its plan, and its progress, which is live on a terminal."""

import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from canaryone import words
from canaryone.model.outcomes import Cell
from canaryone.model.trial import Trial
from canaryone.plan.plan import Plan
from canaryone.report.layout import TRIAL_STYLES
from canaryone.run.observer import Observer, done_of

if TYPE_CHECKING:
    from rich.console import RenderableType

import json
from dataclasses import asdict

from canaryone.model.result import VERSION, Result
from canaryone.plan.estimate import Estimate, estimate
from canaryone.report.tables import Column, Row, Table

_FIGURES = ("likely trials", "at most", "$/trial", "time/trial")

_SECONDS_BETWEEN_PASSES = 2
_FAILURES_PER_CELL = 3
_BAR = 24
_MOST_LANES = 12


def announce_spend(plan: Plan) -> None:
    click.echo(_summary(plan, estimate(plan)), err=True)


def print_dry_run(plan: Plan, as_json: bool) -> None:
    from canaryone.process.cancellation import run_interruptibly
    from canaryone.report.terminal import print_table
    from canaryone.trial.resources import check_worktrees

    run_interruptibly(check_worktrees(plan))
    expected = estimate(plan)
    if as_json:
        cells = [
            {"task": task, "lane": lane, **asdict(cell)} for (task, lane), cell in expected.cells.items()
        ]
        click.echo(
            json.dumps({"version": VERSION, "exit_code": 0, **vars(expected), "cells": cells}, indent=2)
        )
        return
    columns = [Column("task"), Column("lane"), *(Column(name, numeric=True) for name in _FIGURES)]
    rows = [
        Row(
            [
                *cell,
                f"{round(each.likely_trials, 1):g}",
                str(each.most_trials),
                words.usd(each.usd),
                words.duration(each.seconds),
            ]
        )
        for cell, each in expected.cells.items()
    ]
    print_table(Table("Plan", columns, rows))
    click.echo(f"\n{_summary(plan, expected)}\nThis was a dry run: no model was called.")


def announce_verdict(result: Result) -> None:
    """For the person who reads the log while stdout goes to a program."""
    for line in (result.headline, *result.problems):
        click.echo(words.safe(line), err=True)


def _summary(plan: Plan, expected: Estimate) -> str:
    trials = words.count(expected.likely_trials, "trial")
    if expected.most_trials > expected.likely_trials:
        trials = f"about {trials} (at most {expected.most_trials:,})"
    scope = words.scope(plan.tasks, plan.lanes)
    if shard := plan.options.shard:
        scope = f"shard {shard[0]}/{shard[1]} of {scope}"
    money = f"Likely spend {words.usd(expected.likely_usd)}, worst {words.usd(expected.worst_usd)}"
    if plan.budget is not None:
        money += f" (budget {words.usd(plan.budget)})"
    elif expected.likely_usd is None:
        money = "Spend is unknown until a cost is recorded, and no budget caps it"
    if plan.simulated:
        money = "Simulated: nothing is spent" if expected.likely_usd is None else f"{money}, simulated"
    time = f" About {words.duration(expected.likely_seconds)}." if (expected.likely_seconds or 0) >= 1 else ""
    return f"{plan.options.command}: {scope}, {trials}, {plan.jobs} at a time.\n{money}.{time}"


def _line(trial: Trial) -> str:
    reason = f": {trial.reason}" if trial.reason else ""
    return words.safe(
        f"{trial.status:5} {trial.task} on {trial.lane}, {words.duration(trial.duration_s)}{reason}"
    )


class _Lines(Observer):
    def __init__(self, verbose: bool) -> None:
        super().__init__()
        self._verbose, self._last_line = verbose, 0.0
        self._failures: Counter[Cell] = Counter()

    def stage(self, text: str) -> None:
        if self._verbose or text.startswith("Blame"):
            click.echo(words.safe(text), err=True)

    def restored(self, trials: list[Trial]) -> None:
        super().restored(trials)
        if trials:
            click.echo(f"Keeping {words.count(len(trials), 'earlier trial')}.", err=True)

    def ended(self, trial: Trial) -> None:
        super().ended(trial)
        self._failures[trial.cell] += trial.status != "pass"
        is_news = trial.status != "pass" and self._failures[trial.cell] <= _FAILURES_PER_CELL
        if self._verbose or is_news or time.monotonic() - self._last_line >= _SECONDS_BETWEEN_PASSES:
            self._last_line = time.monotonic()
            done, total = map(sum, zip(*map(done_of, self.lanes.values()), strict=True))
            click.echo(f"[{done}/{total}] {_line(trial)}", err=True)


class _Live(Observer):
    def __init__(self, plan: Plan, verbose: bool) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner

        super().__init__()
        self._names, self._verbose, self._started = list(plan.lanes), verbose, time.monotonic()
        self._spinner = Spinner("dots")
        console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self.live = Live(get_renderable=self._view, console=console, transient=True, refresh_per_second=6)

    def ended(self, trial: Trial) -> None:
        super().ended(trial)
        if self._verbose:
            self.live.console.print(_line(trial))

    def _view(self) -> "RenderableType":
        from rich.console import Group
        from rich.table import Table
        from rich.text import Text

        self._spinner.text = Text(f"{words.safe(self.doing)}  {int(time.monotonic() - self._started)} s")
        grid = Table.grid(padding=(0, 2))
        busiest = sorted(self._names, key=lambda name: not self.lanes[name]["running"])[:_MOST_LANES]
        for name in (name for name in self._names if name in busiest):
            done, total = done_of(counts := self.lanes[name])
            filled = _BAR * done // max(total, 1)
            grid.add_row(
                Text(f"  {name}", no_wrap=True),
                Text.assemble(("━" * filled, "cyan"), ("─" * (_BAR - filled), "dim"), no_wrap=True),
                f"{done}/{total}",
                *(
                    Text(f"{sign} {counts[status]}" if counts[status] else "", colour)
                    for status, (sign, colour) in TRIAL_STYLES.items()
                ),
                words.usd(self.usd[name]) if name in self.usd else "",
            )
        latest = _line(self.latest_failure) if self.latest_failure and not self._verbose else ""
        return Group(self._spinner, grid, Text(f"  {latest}", "dim", no_wrap=True, overflow="ellipsis"))


@contextmanager
def progress(plan: Plan, verbose: bool) -> Iterator[Observer]:
    if not sys.stderr.isatty() or os.environ.get("CI") or os.environ.get("TERM") == "dumb":
        yield _Lines(verbose)
        return
    display = _Live(plan, verbose)
    with display.live:
        yield display
