"""What can regress, and how sure the gate must be of each. The levels were tuned by simulation."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache

from canaryone.gate.compare import Contrast, Rates, compare_cell
from canaryone.gate.intervals import Proportion, student, z_score
from canaryone.gate.rules import Look, Policy, Rules
from canaryone.gate.sample import Sample
from canaryone.model.outcomes import MetricName, Verdict

LANE_DROP_LEVEL = 0.008
LANE_COST_LEVEL = 0.006
CELL_DROP_LEVEL = 0.045
CELL_COST_LEVEL = 0.007
SPARE_CELLS = 2
"""Added to the cells that share a level, because a small suite has no steady tasks to leave it unspent."""

FEARED_LANE_DROP = 0.15
FEARED_LANE_DROP_Z = 1.05
SUGGESTIVE_Z = 2.0
FEARED_CELL_DROP = 0.5
ENOUGH_EVIDENCE = 1.9
"""A cell is cleared once "as recorded" is e to this power times likelier than the feared drop."""
USUAL_BASELINE = 10

OFFSET_LEVEL = 0.05
"""How sure it must be, before the last look, that extra passes do not pay for dearer trials."""
# Cost ratios, as logs of multiples of what the policy tolerates: by default about 1.19 and 1.5.
SUSPECT_COST = math.log(0.95)
FEARED_COST = math.log(1.2)
FEARED_COST_LEVEL = 0.01
PERSISTENCE = 0.75
"""Past its first look, a cell needs only this part of the evidence on cost to go on."""


class Metric(ABC):
    """One way in which a cell or a lane can get worse. A level is the chance of a false alarm."""

    name: MetricName
    lane_level: float

    @abstractmethod
    def cell_level(self, look: Look, rules: Rules) -> float: ...

    @abstractmethod
    def worse(self, contrast: Contrast, level: float, last: bool, policy: Policy) -> bool:
        """Whether it is past what the policy accepts, and not by chance. `last`: no look will follow."""

    @abstractmethod
    def trials_wanted(self, before: Sample, now: Sample, rules: Rules) -> int:
        """The further trials that a cell needs before it is cleared."""

    @abstractmethod
    def in_doubt(self, contrast: Contrast, policy: Policy) -> bool:
        """Whether a lane needs another round before it is cleared."""

    def only_warns(self, policy: Policy) -> bool:
        return False

    def is_fatal(self, policy: Policy) -> bool:
        """Whether being worse fails the run, rather than warns."""
        return not self.only_warns(policy) if policy.strictness == "normal" else policy.strictness == "strict"

    def cell_verdict(self, before: Sample, seen: Sample, look: Look, rules: Rules) -> Verdict:
        if not self.worse(compare_cell(before, seen), self.cell_level(look, rules), look.last, rules.policy):
            return "pass"
        return "fail" if self.is_fatal(rules.policy) else "warn"


class PassRate(Metric):
    name = "pass_rate"
    lane_level = LANE_DROP_LEVEL

    def cell_level(self, look: Look, rules: Rules) -> float:
        return CELL_DROP_LEVEL / (rules.size.shaky_cells + SPARE_CELLS) * look.share

    def worse(self, contrast: Contrast, level: float, last: bool, policy: Policy) -> bool:
        return dropped(contrast.rates, level, policy)

    def trials_wanted(self, before: Sample, now: Sample, rules: Rules) -> int:
        return bounds_for(before.passes, before.runs, rules).wanted(now.passes, now.runs)

    def in_doubt(self, contrast: Contrast, policy: Policy) -> bool:
        return drop_in_doubt(contrast.rates, policy.slack)

    def cell_verdict(self, before: Sample, seen: Sample, look: Look, rules: Rules) -> Verdict:
        # It never only warns: under a lenient policy, the bounds leave just a collapse, which always fails.
        bounds = bounds_for(before.passes, before.runs, rules)
        return "fail" if seen.passes <= bounds.fails_up_to[look.runs] else "pass"


class Cost(Metric):
    """Weighted $/pass."""

    name = "cost"
    lane_level = LANE_COST_LEVEL

    def cell_level(self, look: Look, rules: Rules) -> float:
        return CELL_COST_LEVEL / (rules.size.cells + SPARE_CELLS) * look.share

    def worse(self, contrast: Contrast, level: float, last: bool, policy: Policy) -> bool:
        per_trial, tolerated = contrast.per_trial, self._tolerated(policy)
        # Fewer passes also raise $/pass, but they are the other metric's business.
        if not per_trial or per_trial.value <= 0 or student(per_trial, level).low <= 0:
            return False
        # Pass rates from few trials are so vague that they would hide any rise. So when the trials alone
        # are past the tolerance, extra passes must actually be seen to pay for them.
        enough = per_trial.value > tolerated
        per_pass = contrast.per_pass(OFFSET_LEVEL if enough else level)
        if not per_pass or per_pass.estimate <= tolerated:
            return False
        return per_pass.low > 0 or (enough and last)

    def trials_wanted(self, before: Sample, now: Sample, rules: Rules) -> int:
        """One more, if the last look would fail were trials to go on like these."""
        per_trial = compare_cell(before, now).per_trial if 0 < now.runs < rules.most_runs else None
        if per_trial is None or per_trial.value <= self._tolerated(rules.policy):
            return 0
        first, last = rules.cell_looks[0], rules.cell_looks[-1]
        shrinkage = (1 / before.runs + 1 / last.runs) / (1 / before.runs + 1 / now.runs)
        needed = z_score(self.cell_level(last, rules)) * (PERSISTENCE if now.runs >= first.runs else 1)
        return int(per_trial.value > needed * math.sqrt(per_trial.variance * shrinkage))

    def in_doubt(self, contrast: Contrast, policy: Policy) -> bool:
        if contrast.per_trial is None or not contrast.rates.before.rate:
            return False
        tolerated = self._tolerated(policy)
        excess = contrast.per_trial.value - tolerated
        return excess > 0 or (
            excess > SUSPECT_COST
            and student(contrast.per_trial, FEARED_COST_LEVEL).high - tolerated > FEARED_COST
        )

    def only_warns(self, policy: Policy) -> bool:
        return policy.cost == "warn"

    def _tolerated(self, policy: Policy) -> float:
        """The log of the highest cost ratio that is allowed, with room for rounding."""
        return math.log1p(policy.cost_tolerance) + 1e-9


PASS_RATE = PassRate()
METRICS: tuple[Metric, ...] = (PASS_RATE, Cost())
"""The gravest first. Once one has warned, it and those after it ask for no more trials."""


def dropped(rates: Rates, level: float, policy: Policy) -> bool:
    return rates.drop(z_score(level), corrected=True).low > policy.slack


@lru_cache(maxsize=512)
def drop_in_doubt(rates: Rates, slack: float) -> bool:
    """Whether a large drop is still plausible, or a small one is beginning to show."""
    return (
        rates.drop(FEARED_LANE_DROP_Z).high > slack + FEARED_LANE_DROP or rates.drop(SUGGESTIVE_Z).low > slack
    )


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


@lru_cache(maxsize=4096)
def bounds_for(passes: int, runs: int, rules: Rules) -> PassBounds:
    """The bounds for a baseline of `passes` in `runs`."""
    fails_up_to = {look.runs: _most_failing(passes, runs, look, rules) for look in rules.cell_looks}
    recorded = (passes + 1) / (runs + 2)
    feared = max(recorded - FEARED_CELL_DROP - rules.policy.slack, recorded / 10)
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
    level = PASS_RATE.cell_level(look, rules) * min(1.0, USUAL_BASELINE / runs) ** (1 if look.last else 2)
    # A middling baseline is the likeliest to have been lucky.
    level *= (passes / runs) ** 4

    def survives(now: int) -> bool:
        rates = Rates(Proportion(passes / runs, runs), Proportion(now / look.runs, look.runs))
        return not dropped(rates, level, rules.policy)

    candidates = 1 if rules.policy.strictness == "lenient" else look.runs
    return bisect_left(range(candidates), True, key=survives) - 1
