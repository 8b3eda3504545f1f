"""One task on one lane: has it collapsed or grown dearer, and how many more trials must it have?"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from canaryone.gate.compare import Contrast, Rates, compare
from canaryone.gate.intervals import Proportion, z_score
from canaryone.gate.rules import Look, Rules
from canaryone.gate.sample import CACHED_CELLS, Sample
from canaryone.model.outcomes import MetricName

FEARED_DROP = 0.5
ENOUGH_EVIDENCE = 1.9
"""A cell is cleared once "as recorded" is e to this power times likelier than the feared drop."""
USUAL_BASELINE = 10
PERSISTENCE = 0.75
"""Past its first look, a cell needs only this part of the evidence on cost to go on."""


@dataclass(frozen=True, slots=True, eq=False)
class PassBounds:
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
    failed: MetricName | None = None
    warned: MetricName | None = None
    """A check that tripped, but that the policy does not let fail the run."""
    wanted: int = 0
    suspected: MetricName | None = None
    """The check that wants those trials."""


@lru_cache(maxsize=4096)
def bounds_for(passes: int, runs: int, rules: Rules) -> PassBounds:
    """The bounds for a baseline of `passes` in `runs`."""
    fails_up_to = {look.runs: _most_failing(passes, runs, look, rules) for look in rules.cell_looks}
    recorded = (passes + 1) / (runs + 2)
    feared = max(recorded - FEARED_DROP - rules.policy.slack, recorded / 10)
    for_pass, for_fail = math.log(recorded / feared), math.log((1 - recorded) / (1 - feared))
    clear_from = []
    for trials in range(rules.most_runs):
        convincing = math.ceil((ENOUGH_EVIDENCE - trials * for_fail) / (for_pass - for_fail))
        out_of_reach = 1 + max(most for look, most in fails_up_to.items() if look > trials)
        clear_from.append(min(convincing, out_of_reach))
    return PassBounds(fails_up_to, tuple(clear_from))


def _most_failing(passes: int, runs: int, look: Look, rules: Rules) -> int:
    if not passes:
        return -1
    # The continuity correction makes the check cautious on a short baseline and ever less so on a long
    # one, most of all at an early look. A long baseline has the power to spare for a stricter level.
    level = look.drop_level * min(1.0, USUAL_BASELINE / runs) ** (1 if look.last else 2)
    # A middling baseline is the likeliest to have been lucky.
    level *= (passes / runs) ** 4

    def survives(now: int) -> bool:
        rates = Rates(Proportion(passes / runs, runs), Proportion(now / look.runs, look.runs))
        return not rules.dropped(rates, level)

    candidates = 1 if rules.policy.strictness == "lenient" else look.runs
    return bisect_left(range(candidates), True, key=survives) - 1


@lru_cache(maxsize=CACHED_CELLS)
def compare_cell(before: Sample, now: Sample) -> Contrast:
    return compare([(before, now)], [1.0])


@lru_cache(maxsize=CACHED_CELLS)
def assess_cell(before: Sample, now: Sample, rules: Rules) -> CellState:
    """A failure at any look stands, whatever came after it."""
    if not before.passes:
        return CellState()
    bounds = bounds_for(before.passes, before.runs, rules)
    warned: MetricName | None = None
    for look in rules.cell_looks:
        if look.runs > now.runs:
            break
        seen = now.first(look.runs)
        if seen.passes <= bounds.fails_up_to[look.runs]:
            return CellState(failed="pass_rate")
        if rules.dearer(compare_cell(before, seen), look.cost_level, look.last):
            if rules.is_fatal("cost"):
                return CellState(failed="cost")
            warned = "cost"
    if wanted := bounds.wanted(now.passes, now.runs):
        return CellState(None, warned, wanted, "pass_rate")
    if not warned and 0 < now.runs < rules.most_runs and _heading_for_dearer(before, now, rules):
        return CellState(wanted=1, suspected="cost")
    return CellState(warned=warned)


def _heading_for_dearer(before: Sample, now: Sample, rules: Rules) -> bool:
    """Whether the last look would fail on cost if trials went on like these."""
    per_trial = compare_cell(before, now).per_trial
    if per_trial is None or per_trial.value <= rules.tolerated:
        return False
    last = rules.cell_looks[-1]
    shrinkage = (1 / before.runs + 1 / last.runs) / (1 / before.runs + 1 / now.runs)
    needed = z_score(last.cost_level) * (PERSISTENCE if now.runs >= rules.cell_looks[0].runs else 1)
    return per_trial.value > needed * math.sqrt(per_trial.variance * shrinkage)
