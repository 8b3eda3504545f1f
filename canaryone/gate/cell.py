"""One task on one lane: has it collapsed or grown dearer, and how many more trials must it have?"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from canaryone.gate.compare import Comparison, Rates, compare
from canaryone.gate.intervals import Proportion
from canaryone.gate.model import Check
from canaryone.gate.rules import Look, Rules
from canaryone.gate.sample import CACHED_CELLS, Sample

FEARED_DROP = 0.5
ENOUGH_EVIDENCE = 1.9
"""A cell is cleared once "as recorded" is e to this power times likelier than the feared drop."""
SUSPECT_COST = 1.6 / 1.25
"""A cell goes on while it looks dearer than the tolerance allows by this factor."""


@dataclass(frozen=True, slots=True, eq=False)
class Chart:
    """The pass-rate check for one baseline, as bounds on the passes after each number of trials."""

    fails_up_to: dict[int, int]
    """For each look, the most passes that fail. It is -1 where even none would not."""
    clear_from: tuple[int, ...]
    """For each number of trials, the fewest passes at which no more trials are needed."""

    @property
    def can_fail(self) -> bool:
        return max(self.fails_up_to.values()) >= 0

    def wanted(self, passes: int, runs: int) -> int:
        """Trials that are needed however they turn out: until the next look, or until all passes clear it."""
        extra = 0
        while runs + extra < len(self.clear_from) and passes + extra < self.clear_from[runs + extra]:
            extra += 1
            if runs + extra in self.fails_up_to:
                break
        return extra


class CellState(NamedTuple):
    failed: Check | None = None
    warned: Check | None = None
    """A check that tripped, but that the policy does not let fail the run."""
    wanted: int = 0


@lru_cache(maxsize=4096)
def chart_for(passes: int, runs: int, rules: Rules) -> Chart:
    """The chart for a baseline of `passes` in `runs`."""
    fails_up_to = {look.runs: _most_failing(passes, runs, look, rules) for look in rules.cell_looks}
    recorded = (passes + 0.5) / (runs + 1)
    feared = max(recorded - FEARED_DROP - rules.policy.slack, recorded / 10)
    for_pass, for_fail = math.log(recorded / feared), math.log((1 - recorded) / (1 - feared))
    clear_from = []
    for trials in range(rules.most_runs):
        convincing = math.ceil((ENOUGH_EVIDENCE - trials * for_fail) / (for_pass - for_fail))
        out_of_reach = 1 + max(most for look, most in fails_up_to.items() if look > trials)
        clear_from.append(min(convincing, out_of_reach))
    return Chart(fails_up_to, tuple(clear_from))


def _most_failing(passes: int, runs: int, look: Look, rules: Rules) -> int:
    most = -1
    while runs and rules.dropped(
        Rates(Proportion(passes / runs, runs), Proportion((most + 1) / look.runs, look.runs)), look.drop_level
    ):
        most += 1
    return min(most, 0) if rules.policy.strictness == "lenient" else most


@lru_cache(maxsize=CACHED_CELLS)
def compare_cell(before: Sample, now: Sample) -> Comparison:
    return compare([(before, now)], [1.0])


@lru_cache(maxsize=CACHED_CELLS)
def assess_cell(before: Sample, now: Sample, rules: Rules) -> CellState:
    """A failure at any look stands, whatever came after it."""
    if not before.runs or now.runs < rules.fewest_runs:
        return CellState()
    chart = chart_for(before.passes, before.runs, rules)
    warned: Check | None = None
    for look in rules.cell_looks:
        if look.runs > now.runs:
            break
        seen = now.first(look.runs)
        if seen.passes <= chart.fails_up_to[look.runs]:
            return CellState(failed="pass_rate")
        if rules.dearer(compare_cell(before, seen), look.cost_level, look.last):
            if rules.is_fatal("cost"):
                return CellState(failed="cost")
            warned = "cost"
    wanted = chart.wanted(now.passes, now.runs)
    if not wanted and not warned and now.runs < rules.most_runs:
        wanted = int(_looks_dearer(before, now, rules))
    return CellState(None, warned, wanted)


def _looks_dearer(before: Sample, now: Sample, rules: Rules) -> bool:
    per_trial = compare_cell(before, now).per_trial
    suspect = math.log(SUSPECT_COST * (1 + rules.policy.cost_tolerance))
    return before.passes > 0 and per_trial is not None and per_trial.value > suspect
