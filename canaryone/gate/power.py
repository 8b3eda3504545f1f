"""What the gate would do on a user's own suite, found by playing it on cells like the recorded ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from statistics import fmean
from typing import Literal

from canaryone.gate.forecast import play, record
from canaryone.gate.rules import DEFAULT_POLICY, Policy
from canaryone.gate.sample import likely_rates, shown_rate, summarise
from canaryone.model.outcomes import Cell, Outcome, Outcomes, Rate, by_lane

_FEWEST_PLAYS, _MOST_PLAYS = 10, 200
_CELL_PLAYS = 1600
"""Plays × cells for each change, which holds the time to a few seconds."""
_FALSE_ALARM_PLAYS = 3
"""False alarms are rare, so they get this many times the plays."""
_STRONG_BASELINE = 10


@dataclass(frozen=True)
class SimulatedRegression:
    """A regression in one task, or in every task of one lane. Each play picks which."""

    scope: Literal["task", "lane"]
    drop: float = 0.0
    """Taken off the pass rate, which stops at 0."""
    cost_ratio: float = 1.0

    def __str__(self) -> str:
        who = "one task" if self.scope == "task" else "every task"
        if self.drop:
            return f"{who} stops passing" if self.drop >= 1 else f"{who} falls {100 * self.drop:g} points"
        return f"{who} costs {self.cost_ratio:g}× as much"


REGRESSIONS = (
    SimulatedRegression("task", drop=1.0),
    SimulatedRegression("task", drop=0.6),
    SimulatedRegression("lane", drop=0.2),
    SimulatedRegression("task", cost_ratio=3.0),
    SimulatedRegression("lane", cost_ratio=1.5),
)


@dataclass(frozen=True)
class PowerEstimate:
    """How `test` behaves on a baseline of one length. In each Rate, `passes` counts the plays that exit 1."""

    baseline_runs: int
    """Of the cell that has fewest."""
    false_alarms: Rate
    caught: dict[SimulatedRegression, Rate]
    """Cost rises are left out if no cost is known, and everything if no task ever passed."""
    trials: float
    """Of a whole `test`, on average, when nothing has changed."""
    cost_usd: float | None
    """Likewise. None unless every cell has a known cost."""


@dataclass(frozen=True)
class _ResampledCell:
    """A cell that passes at a given rate, with the costs and scores of its recorded passes or failures."""

    rate: float
    passes: Sequence[Outcome]
    failures: Sequence[Outcome]

    def __call__(self, rng: Random) -> Outcome:
        return rng.choice(self.passes if rng.random() < self.rate else self.failures)

    def after(self, change: SimulatedRegression) -> "_ResampledCell":
        passes, failures = (
            [replace(one, cost_usd=one.cost_usd and one.cost_usd * change.cost_ratio) for one in outcomes]
            for outcomes in (self.passes, self.failures)
        )
        return _ResampledCell(max(0.0, self.rate - change.drop), passes, failures)


def power(
    baseline: Outcomes, policy: Policy = DEFAULT_POLICY, *, seed: int = 0, plays: int | None = None
) -> tuple[PowerEstimate, PowerEstimate]:
    """The outlook as recorded, and with twice the baseline runs (ten at least). No cell may be empty.

    Each play records a baseline anew, since a lucky baseline is where most false alarms come from.
    """
    suite = _resampled(baseline)
    plays = plays or max(_FEWEST_PLAYS, min(_MOST_PLAYS, _CELL_PLAYS // len(suite)))
    runs = {cell: len(outcomes) for cell, outcomes in baseline.items()}
    longer = max(_STRONG_BASELINE, 2 * min(runs.values()))
    study = _PowerSimulation(baseline, suite, policy, plays, Random(seed))
    return study.outlook(runs), study.outlook({cell: max(count, longer) for cell, count in runs.items()})


def _resampled(baseline: Outcomes) -> dict[Cell, _ResampledCell]:
    def like(cell: Cell, passed: bool) -> list[Outcome]:
        alike = [outcome for outcome in baseline[cell] if outcome.passed == passed]
        return alike or [replace(outcome, passed=passed) for outcome in baseline[cell]]

    return {
        cell: _ResampledCell(rate, like(cell, True), like(cell, False))
        for cells in by_lane(baseline).values()
        for cell, rate in likely_rates({cell: summarise(baseline[cell]) for cell in cells}).items()
    }


@dataclass(frozen=True)
class _PowerSimulation:
    recorded: Outcomes
    suite: Mapping[Cell, _ResampledCell]
    policy: Policy
    plays: int
    rng: Random

    def outlook(self, runs: Mapping[Cell, int]) -> PowerEstimate:
        baselines = [record(self.suite, runs, self.rng) for _ in range(self.plays)]
        tests = [play(b, self.suite, self.rng, self.policy) for b in baselines * _FALSE_ALARM_PLAYS]
        trials = {cell: fmean(len(current[cell]) for _, current in tests) for cell in self.suite}
        costs = {cell: summarise(outcomes).cost for cell, outcomes in self.recorded.items()}
        priced = all(cost.known for cost in costs.values())
        return PowerEstimate(
            baseline_runs=min(runs.values()),
            false_alarms=_share([decision.regressed for decision, _ in tests]),
            caught={
                change: self._caught(change, victims, baselines)
                for change in REGRESSIONS
                if (victims := self._victims(change))
            },
            trials=sum(trials.values()),
            cost_usd=sum(trials[cell] * cost.mean for cell, cost in costs.items()) if priced else None,
        )

    def _victims(self, change: SimulatedRegression) -> list[list[Cell]]:
        """The groups of cells that the change could befall."""
        cells = [
            cell
            for cell, outcomes in self.recorded.items()
            if any(outcome.passed and (change.drop or outcome.cost_usd) for outcome in outcomes)
        ]
        return [[cell] for cell in cells] if change.scope == "task" else list(by_lane(cells).values())

    def _caught(
        self, change: SimulatedRegression, victims: Sequence[Sequence[Cell]], baselines: Sequence[Outcomes]
    ) -> Rate:
        changed = {cell: self.suite[cell].after(change) for group in victims for cell in group}
        failed = []
        for baseline in baselines:
            suite = {**self.suite, **{cell: changed[cell] for cell in self.rng.choice(victims)}}
            failed.append(play(baseline, suite, self.rng, self.policy, verdict_only=True)[0].regressed)
        return _share(failed)


def _share(failed: Sequence[bool]) -> Rate:
    return shown_rate([summarise(map(Outcome, failed))])
