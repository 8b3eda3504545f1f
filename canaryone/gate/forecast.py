"""What a run can do and is likely to take, worked out from the baseline without simulation."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from canaryone.gate.cell import Chart, chart_for
from canaryone.gate.compare import pool_rates
from canaryone.gate.decision import decide
from canaryone.gate.intervals import Proportion
from canaryone.gate.model import DEFAULT_POLICY, Cell, DetectableDrops, Outcome, Outcomes, Policy
from canaryone.gate.rules import Rules
from canaryone.gate.sample import Sample
from canaryone.gate.standing import Standing, standings

PROBABLY = 0.8


class Course(NamedTuple):
    """How a sequential check goes at some true pass rate."""

    chance_of_failing: float
    mean_runs: float


def can_fail(baseline: Outcomes, policy: Policy = DEFAULT_POLICY) -> bool:
    """Whether the gate would fail a run in which no trial passed. If not, its passes would mean nothing."""
    current: dict[Cell, list[Outcome]] = {cell: [] for cell in baseline}
    while (decision := decide(baseline, current, policy)).more and not decision.regressed:
        for cell, count in decision.more.items():
            current[cell] += [Outcome(passed=False)] * count
    return decision.regressed


def most_trials(baseline: Outcomes, policy: Policy = DEFAULT_POLICY) -> dict[Cell, int]:
    """The trials that each cell can be asked for, at worst."""
    return {
        cell: lane.rules.most_runs if before.passes else lane.rules.lane_looks[-1].runs
        for lane in standings(baseline, {}, policy).values()
        for cell, (before, _) in lane.pairs.items()
    }


def likely_trials(baseline: Outcomes, policy: Policy = DEFAULT_POLICY) -> dict[Cell, float]:
    """The mean number of trials that each cell takes if nothing has changed."""
    return {
        cell: _cell_course(
            _chart(before, lane.rules), _recorded(before), lane.rules.fewest_runs, lane.rules.most_runs
        ).mean_runs
        for lane in standings(baseline, {}, policy).values()
        for cell, (before, _) in lane.pairs.items()
    }


def detectable_drops(
    baseline: Outcomes, current: Outcomes, policy: Policy = DEFAULT_POLICY
) -> DetectableDrops:
    """The smallest fall from the recorded pass rate that would have failed four such runs in five."""
    lanes = standings(baseline, current, policy)
    cells = {cell: _cell_drop(lane, cell) for lane in lanes.values() for cell in lane.pairs}
    return DetectableDrops(cells, {name: _lane_drop(lane) for name, lane in lanes.items()})


def _recorded(before: Sample) -> float:
    return before.passes / max(before.runs, 1)


def _chart(before: Sample, rules: Rules) -> Chart:
    return chart_for(before.passes, before.runs, rules)


def _cell_drop(lane: Standing, cell: Cell) -> float | None:
    before, now = lane.pairs[cell]
    most = lane.rules.most_runs if lane.is_settled(cell) else now.runs
    chart, rate = _chart(before, lane.rules), _recorded(before)
    return _smallest(lambda drop: _cell_course(chart, rate - drop, lane.rules.fewest_runs, most), rate)


def _lane_drop(lane: Standing) -> float | None:
    pairs = [(before, before) for before, _ in lane.pairs.values() if before.runs]
    if not pairs:
        return None
    rates = pool_rates(pairs, [1.0] * len(pairs))

    def course(drop: float) -> Course:
        look = lane.rules.lane_looks[-1]
        now = Proportion(max(0.0, rates.before.rate - 0.8 * drop), look.runs * len(pairs))
        return Course(lane.rules.dropped(rates._replace(now=now), look.drop_level), look.runs)

    return _smallest(course, rates.before.rate)


def _smallest(course: Callable[[float], Course], rate: float) -> float | None:
    """The least drop, in whole points, at which the check probably fails."""
    if course(rate).chance_of_failing < PROBABLY:
        return None
    low, high = 0, 100
    while high - low > 1:
        middle = (low + high) // 2
        if course(min(middle / 100, rate)).chance_of_failing >= PROBABLY:
            high = middle
        else:
            low = middle
    return min(high / 100, rate)


@lru_cache(maxsize=8192)
def _cell_course(chart: Chart, rate: float, fewest: int, most: int) -> Course:
    """Follow every path of passes and failures through the chart."""
    failing = mean_runs = 0.0
    going = [1.0]
    for runs in range(1, most + 1):
        mean_runs += sum(going)
        going = [
            stay * (1 - rate) + rise * rate for stay, rise in zip([*going, 0.0], [0.0, *going], strict=True)
        ]
        failed = chart.fails_up_to.get(runs, -1) + 1
        failing += sum(going[:failed])
        going[:failed] = [0.0] * failed
        if fewest <= runs < most:
            del going[max(0, chart.clear_from[runs]) :]
    return Course(failing, mean_runs)
