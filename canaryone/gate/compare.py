"""How the baseline and the current run differ, on one task or pooled over a lane's tasks."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from canaryone.gate.intervals import (
    LogEstimate,
    Proportion,
    add_variances,
    difference,
    log,
    student,
    wilson,
    z_score,
)
from canaryone.gate.sample import CACHED_CELLS, Moments, Sample
from canaryone.model.outcomes import Interval

Pair = tuple[Sample, Sample]
"""One task's baseline and current samples, neither of them empty."""


class ExpectedPasses(NamedTuple):
    """Passes that are expected rather than seen."""

    passes: float
    runs: int


class Rates(NamedTuple):
    """The pass rates of the two sides."""

    before: Proportion
    now: Proportion
    noise: float = 1.0
    """The share of the variance that lies within tasks. The rest is the same on both sides, and cancels."""

    def limits(self, z: float, corrected: bool = False) -> tuple[Interval, Interval]:
        half = 0.5 if corrected else 0.0
        before, now = self.before, self.now
        z *= math.sqrt(self.noise)
        return wilson(before, z, half / before.trials), wilson(now, z, half / now.trials)

    def drop(self, z: float, corrected: bool = False) -> Interval:
        return difference(*self.limits(z, corrected))


class Contrast(NamedTuple):
    rates: Rates
    per_trial: LogEstimate | None
    """Mean cost ÷ mean judge score, now ÷ before. None if the sides share neither measure."""

    def per_pass(self, level: float) -> Interval | None:
        """The log of weighted $/pass, now ÷ before. None unless both sides passed at least once."""
        if self.per_trial is None or not (self.rates.before.rate and self.rates.now.rate):
            return None
        before, now = self.rates.limits(z_score(level))
        return difference(student(self.per_trial, level), difference(log(now), log(before)))


def compare(pairs: Sequence[Pair], weights: Sequence[float]) -> Contrast:
    """Both sides give a task the same weight, so a different mix of tasks is never seen as a change."""
    cost = _log_ratio([(before.cost, now.cost) for before, now in pairs], weights)
    judge = _log_ratio([(now.judge, before.judge) for before, now in pairs], weights)
    per_trial = cost or judge
    if cost and judge:
        per_trial = LogEstimate(cost.value + judge.value, *add_variances([cost[1:], judge[1:]]))
    return Contrast(pool_rates(pairs, weights), per_trial)


def pool_rates(pairs: Sequence[tuple[Sample, Sample | ExpectedPasses]], weights: Sequence[float]) -> Rates:
    before_rate = now_rate = before_spread = now_spread = within = overall = 0.0
    for (before, now), weight in zip(pairs, weights, strict=True):
        before_rate += weight * before.rate
        now_rate += weight * now.passes / now.runs
        before_part, now_part = weight * weight / before.runs, weight * weight / now.runs
        before_spread += before_part
        now_spread += now_part
        runs, passes = before.runs + now.runs, before.passes + now.passes
        within += (before_part + now_part) * passes * (runs - passes) / (runs * (runs - 1))
        overall += weight * passes / runs
    total = sum(weights)
    overall /= total
    spread = before_spread + now_spread
    # Tasks that have never wavered are not known to be certain, so one trial's doubt is added to each term.
    doubt = spread / (total * total / now_spread)
    noise = (within + doubt) / (spread * overall * (1 - overall) + doubt)
    return Rates(
        Proportion(before_rate / total, total * total / before_spread),
        Proportion(now_rate / total, total * total / now_spread),
        min(1.0, noise),
    )


def _log_ratio(tasks: Sequence[tuple[Moments, Moments]], weights: Sequence[float]) -> LogEstimate | None:
    """The second side's mean ÷ the first's, over the tasks that show how much their trials vary."""
    usable = [
        (first, second, weight)
        for (first, second), weight in zip(tasks, weights, strict=True)
        if first.known and second.known and first.known + second.known > 2
    ]
    first_total = sum(weight * first.mean for first, _, weight in usable)
    second_total = sum(weight * second.mean for _, second, weight in usable)
    if first_total <= 0 or second_total <= 0:
        return None
    parts = []
    for first, second, weight in usable:
        first_spread, second_spread = _relative_variances(first, second)
        first_share, second_share = weight * first.mean / first_total, weight * second.mean / second_total
        variance = (
            first_spread * first_share**2 / first.known + second_spread * second_share**2 / second.known
        )
        parts.append((variance, first.known + second.known - 2))
    return LogEstimate(math.log(second_total / first_total), *add_variances(parts))


def _relative_variances(first: Moments, second: Moments) -> tuple[float, float]:
    """Each side's variance ÷ its squared mean, erring high where plain t limits are known to be fooled."""
    first_squares, second_squares = (
        side.squares and side.squares / side.mean / side.mean for side in (first, second)
    )
    first_own, second_own = first_squares / max(1, first.known - 1), second_squares / max(1, second.known - 1)
    # Two trials say little about their own variance, so the sides share theirs. But a side keeps its own if
    # that is larger, or a runaway trial or two would pass for a steady rise.
    shared = (first_squares + second_squares) / (first.known + second.known - 2)
    # A higher mean with a wider spread is also what rare, dear trials look like if the first side had none.
    rise = min(second.mean / first.mean - 1, 1.0) if 0 < first.mean < second.mean else 0.0
    missed = max(0.0, second_own - first_own) * rise
    return max(first_own, shared) + missed, max(second_own, shared)


@lru_cache(maxsize=CACHED_CELLS)
def compare_cell(before: Sample, now: Sample) -> Contrast:
    return compare([(before, now)], [1.0])
