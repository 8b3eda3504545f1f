"""What a run can do and is likely to take, worked out from the baseline without playing it."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from random import Random

from canaryone.gate.cell import PassBounds, bounds_for
from canaryone.gate.course import cell_forecast, lane_forecast
from canaryone.gate.model import DEFAULT_POLICY, DetectableDrops, Policy
from canaryone.gate.sample import likely_rates, mean_rate
from canaryone.gate.simulation import play
from canaryone.gate.standing import LaneAssessment, assess_lanes
from canaryone.model.outcomes import Cell, Outcome, Outcomes

PROBABLY = 0.8


def can_fail(baseline: Outcomes, policy: Policy = DEFAULT_POLICY) -> bool:
    """Whether the gate would fail a run in which no trial passed. If not, its passes would mean nothing."""
    never_passing = dict.fromkeys(baseline, lambda _: Outcome(passed=False))
    decision, _ = play(baseline, never_passing, Random(), policy, verdict_only=True)
    return decision.regressed


def most_trials(baseline: Outcomes, policy: Policy = DEFAULT_POLICY) -> dict[Cell, int]:
    """The trials that each cell can be asked for, at worst."""
    return {
        cell: lane.rules.most_runs if before.passes else lane.rules.lane_looks[-1].runs
        for lane in assess_lanes(baseline, {}, policy).values()
        for cell, (before, _) in lane.pairs.items()
    }


def likely_trials(baseline: Outcomes, policy: Policy = DEFAULT_POLICY) -> dict[Cell, float]:
    """About how many trials each cell takes, on average, if nothing has changed."""
    likely = {}
    for lane in assess_lanes(baseline, {}, policy).values():
        rules = lane.rules
        recorded = {cell: before for cell, (before, _) in lane.pairs.items() if before.runs}
        rates = likely_rates(recorded)
        course = lane_forecast(list(recorded.values()), list(rates.values()), rules, rules.most_runs)
        part, whole = math.modf(max(rules.fewest_runs, course.mean_runs))
        floors = {int(whole): 1 - part, int(whole) + 1: part}
        for cell, (before, _) in lane.pairs.items():
            bounds = bounds_for(before.passes, before.runs, rules)
            likely[cell] = sum(
                share * cell_forecast(bounds, rates.get(cell, 0.0), rounds, rules.most_runs).mean_runs
                for rounds, share in floors.items()
            )
    return likely


def detectable_drops(
    baseline: Outcomes, current: Outcomes, policy: Policy = DEFAULT_POLICY
) -> DetectableDrops:
    """The smallest fall from the recorded pass rate that would have failed four such runs in five.

    A fall would have drawn more trials, and those count, unless this run was cut short. A lane's figure is
    for all of its tasks falling in proportion.
    """
    lanes = assess_lanes(baseline, current, policy)
    cells = {cell: _cell_drop(*_cell_check(lane, cell)) for lane in lanes.values() for cell in lane.pairs}
    return DetectableDrops(cells, {name: _lane_drop(lane) for name, lane in lanes.items()})


def _cell_check(lane: LaneAssessment, cell: Cell) -> tuple[PassBounds, float, int, int]:
    """A cell's bounds, its recorded rate, and the fewest and most trials that this run could give it."""
    (before, _), rules = lane.pairs[cell], lane.rules
    return bounds_for(before.passes, before.runs, rules), before.rate, rules.fewest_runs, lane.most_runs(cell)


@lru_cache(maxsize=4096)
def _cell_drop(bounds: PassBounds, rate: float, fewest: int, most: int) -> float | None:
    return _smallest(lambda drop: cell_forecast(bounds, rate - drop, fewest, most).chance_of_failing, rate)


def _lane_drop(lane: LaneAssessment) -> float | None:
    befores = [before for before, now in lane.pairs.values() if before.runs and now.runs]
    if not any(before.passes for before in befores):
        return None
    recorded = mean_rate(befores).rate
    reached = min(lane.complete_rounds, min(now.runs for _, now in lane.pairs.values() if now.runs))
    rounds = lane.rules.most_runs if lane.pooled.rounds <= reached else reached
    checks = Counter(_cell_check(lane, cell) for cell in lane.pairs)

    def chance(drop: float) -> float:
        left = 1 - drop / recorded
        pooled = lane_forecast(befores, [before.rate * left for before in befores], lane.rules, rounds)
        if pooled.chance_of_failing >= PROBABLY:
            return pooled.chance_of_failing
        # In a small lane a task's own check, which may take more trials, is the keener one.
        return 1 - math.prod(
            (1 - cell_forecast(bounds, round(rate * left, 2), fewest, most).chance_of_failing) ** cells
            for (bounds, rate, fewest, most), cells in checks.items()
        )

    return _smallest(chance, recorded)


def _smallest(chance_of_failing: Callable[[float], float], rate: float) -> float | None:
    """The least drop from `rate`, in whole points, that is probably caught."""
    drops = [min(points / 100, rate) for points in range(1, math.ceil(100 * rate) + 1)]
    least = bisect_left(drops, True, key=lambda drop: chance_of_failing(drop) >= PROBABLY)
    return drops[least] if least < len(drops) else None
