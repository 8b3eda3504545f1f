"""A lane's headline figures, and whether two lanes really differ."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from canaryone.gate.intervals import (
    SHOWN_LEVEL,
    LogEstimate,
    add_variances,
    difference,
    exp,
    log,
    student,
)
from canaryone.gate.model import Figures, Interval, Outcome
from canaryone.gate.sample import Moments, shown_rate, summarise


def figures(outcomes_by_task: Mapping[str, Sequence[Outcome]]) -> Figures:
    """Tasks weigh equally, however many trials each had. Those with none are left out."""
    samples = [summarise(outcomes) for outcomes in outcomes_by_task.values() if outcomes]
    rate = shown_rate(samples)
    costs = [sample.cost for sample in samples]
    scores = [sample.judge for sample in samples if sample.judge.known]
    judge = fmean(score.mean for score in scores) if scores else None
    # A lane would look cheap if its unpriced tasks were left out.
    priced = bool(costs) and all(cost.known for cost in costs)
    per_trial = fmean(cost.mean for cost in costs) if priced else None
    if per_trial is None or rate.interval is None or not rate.passes:
        return Figures(rate, per_trial, None, judge, None, None)
    per_pass = per_trial / rate.interval.estimate
    weighted = per_pass if judge is None else per_pass / (judge / 100)
    return Figures(
        rate, per_trial, per_pass, judge, weighted, _limits(weighted, rate.interval, costs, scores)
    )


def really_cheaper(first: Figures, second: Figures) -> bool:
    """Whether the 95% interval on the ratio of weighted $/pass, first ÷ second, lies below 1."""
    ours, theirs = first.weighted_interval, second.weighted_interval
    if ours is None or theirs is None:
        return False
    if not ours.low or not theirs.low:
        return ours.high < theirs.low
    return difference(log(ours), log(theirs)).high < 0


def _limits(
    weighted: float, rate: Interval, costs: Sequence[Moments], scores: Sequence[Moments]
) -> Interval | None:
    if not weighted:
        return Interval(0.0, 0.0, 0.0)
    if all(cost.known < 2 for cost in costs):
        return None
    variance = add_variances([*_log_mean_variances(costs), *_log_mean_variances(scores)])
    per_trial = LogEstimate(math.log(weighted * rate.estimate), *variance)
    return exp(difference(student(per_trial, SHOWN_LEVEL), log(rate)))


def _log_mean_variances(tasks: Sequence[Moments]) -> list[tuple[float, float]]:
    """Each task's part in the variance of the log of their mean, scaled up for tasks with one trial."""
    total = sum(task.mean for task in tasks)
    repeated = [task for task in tasks if task.known > 1]
    return [
        (task.squares / (task.known - 1) / task.known / total**2 * len(tasks) / len(repeated), task.known - 1)
        for task in repeated
    ]
