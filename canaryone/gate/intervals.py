"""Confidence limits. A level is always the chance of an error on one side."""

import math
from collections.abc import Iterable
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

from canaryone.model.outcomes import Interval

SHOWN_LEVEL = 0.025
"""Every interval that a user sees is two-sided at 95%."""

# With one degree of freedom a limit can be too large for a float, and results must stay finite.
_LARGEST_LOG = 50.0


class Proportion(NamedTuple):
    """A rate, and the number of equally weighted trials that would measure it as well."""

    rate: float
    trials: float


class LogEstimate(NamedTuple):
    """The log of a quantity, with its variance and that variance's degrees of freedom."""

    value: float
    variance: float
    freedom: float


@lru_cache(maxsize=1024)
def z_score(level: float) -> float:
    # A cell that never passed has a level of 0.
    return -NormalDist().inv_cdf(level) if level else math.inf


@lru_cache(maxsize=8192)
def t_score(level: float, freedom: int) -> float:
    from scipy.special import stdtrit

    return -float(stdtrit(freedom, level))


def wilson(share: Proportion, z: float, correction: float = 0.0) -> Interval:
    """Wilson's score limits. `correction` is for continuity: half a trial's worth of rate is usual."""
    rate, trials = share
    low = _wilson_limit(rate - correction, trials, -z) if rate > correction else 0.0
    high = _wilson_limit(rate + correction, trials, z) if rate + correction < 1 else 1.0
    return Interval(rate, low, high)


def _wilson_limit(rate: float, trials: float, z: float) -> float:
    pull = z * z / trials
    return (rate + pull / 2 + z * math.sqrt((rate * (1 - rate) + pull / 4) / trials)) / (1 + pull)


def difference(first: Interval, second: Interval, correlation: float = 0.0) -> Interval:
    """Newcombe's limits on first − second: the distances to each side's limits, added in squares."""
    estimate = first.estimate - second.estimate
    down = _reach(first.estimate - first.low, second.high - second.estimate, correlation)
    up = _reach(first.high - first.estimate, second.estimate - second.low, correlation)
    return Interval(estimate, estimate - down, estimate + up)


def _reach(first: float, second: float, correlation: float) -> float:
    return math.sqrt(first * first + second * second - 2 * correlation * first * second)


def student(estimate: LogEstimate, level: float) -> Interval:
    """Student's t limits."""
    value, variance, freedom = estimate
    reach = t_score(level, max(1, round(freedom))) * math.sqrt(variance) if variance else 0.0
    return Interval(value, value - reach, value + reach)


def add_variances(parts: Iterable[tuple[float, float]]) -> tuple[float, float]:
    """The sum of (variance, degrees of freedom) pairs, with Satterthwaite's degrees of freedom."""
    total = doubt = 0.0
    for variance, freedom in parts:
        if variance:
            total += variance
            doubt += variance * variance / freedom
    return total, total * total / doubt if doubt else 1.0


def log(interval: Interval) -> Interval:
    return Interval(math.log(interval.estimate), math.log(interval.low), math.log(interval.high))


def exp(interval: Interval) -> Interval:
    logs = interval.estimate, interval.low, interval.high
    return Interval(*(math.exp(min(value, _LARGEST_LOG)) for value in logs))
