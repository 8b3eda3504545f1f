"""The gate's front door."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TypeVar

from canaryone.gate.assessment import Ruling, assess_lanes
from canaryone.gate.compare import Contrast, Pair, compare, compare_cell
from canaryone.gate.intervals import SHOWN_LEVEL, exp, z_score
from canaryone.gate.metrics import shown_cost
from canaryone.gate.rules import DEFAULT_POLICY, Policy
from canaryone.gate.sample import shown_rate
from canaryone.model.outcomes import Cell, Interval, MetricName, Outcomes, Rate, Verdict


@dataclass(frozen=True, slots=True)
class Finding:
    """The verdict on a cell or a lane, with the figures to show beside it."""

    verdict: Verdict
    check: MetricName | None
    """The check that failed or warned."""
    before: Rate
    now: Rate
    drop: Interval | None
    """Pass rate before, less pass rate now."""
    cost_ratio: Interval | None
    """Weighted $/pass now ÷ before."""
    cases: Mapping[str, Verdict] = field(default_factory=dict)
    """Of a cell: the verdict on each recorded case that ran."""


@dataclass(frozen=True, slots=True)
class Decision:
    """What to run next, and how things stand. Findings are worked out when they are read."""

    more: dict[Cell, int]
    """Trials wanted beyond those that were passed in. Empty once the run is settled."""
    regressed: bool
    cells: Mapping[Cell, Finding]
    lanes: Mapping[str, Finding]


_Subject = TypeVar("_Subject")


def decide(
    baseline: Outcomes,
    current: Outcomes,
    policy: Policy = DEFAULT_POLICY,
    *,
    given_up: Collection[Cell] = frozenset(),
) -> Decision:
    """Compare the baseline's cells with their outcomes so far, and say which need more trials.

    Call it whenever a trial ends, with each cell's unbroken run of finished trials. `more` counts from
    there, so it includes trials that are under way. A cell in `given_up` will get no further outcome, not
    even from a trial under way; the rest of its lane is judged without waiting for it.
    """
    lanes = assess_lanes(baseline, current, policy, given_up)

    def cell_finding(cell: Cell) -> Finding:
        lane = lanes[cell[1]]
        (before, _), seen = lane.pairs[cell], lane.cells[cell].seen
        found = _finding(
            lane.cell_ruling(cell), [lane.pairs[cell]], compare_cell(before, seen) if seen else None
        )
        return replace(found, cases=lane.case_verdicts(cell))

    def lane_finding(name: str) -> Finding:
        return _finding(lanes[name].lane_ruling, lanes[name].pairs.values(), lanes[name].pooled.contrast)

    return Decision(
        more={cell: count for lane in lanes.values() for cell, count in lane.more.items()},
        regressed=any(lane.regressed for lane in lanes.values()),
        cells=_Findings(baseline, cell_finding),
        lanes=_Findings(lanes, lane_finding),
    )


def _finding(ruling: Ruling, pairs: Collection[Pair], judged: Contrast | None) -> Finding:
    """`judged` is what the check saw, which may leave out trials that came later."""
    (verdict, metric), drop, ratio = ruling, None, None
    if tried := [(before, now) for before, now in pairs if before.runs and now.runs]:
        contrast = compare(tried, [1.0] * len(tried))
        drop = contrast.rates.drop(z_score(SHOWN_LEVEL))
        ratio = contrast.per_pass(SHOWN_LEVEL)
        if metric and metric.name == "cost":
            shown = (shown_cost(each) for each in (judged, contrast) if each)
            ratio = next((interval for interval in shown if interval and interval.low > 0), ratio)
    # Once a lane has outcomes, both of its rates are over the tasks that have them.
    befores, nows = zip(*(tried or pairs), strict=True)
    return Finding(
        verdict,
        metric.name if metric else None,
        shown_rate(befores),
        shown_rate(nows),
        drop,
        exp(ratio) if ratio else None,
    )


class _Findings(Mapping[_Subject, Finding]):
    """Most decisions are read only for `more`, so a finding is worked out on first use."""

    def __init__(self, keys: Collection[_Subject], find: Callable[[_Subject], Finding]) -> None:
        self._keys = dict.fromkeys(keys)
        self._find = cache(find)

    def __getitem__(self, key: _Subject) -> Finding:
        return self._find(key)

    def __iter__(self) -> Iterator[_Subject]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __repr__(self) -> str:
        return repr(dict(self))
