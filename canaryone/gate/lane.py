"""A lane's pooled checks, which catch what is too slight to see in any one task."""

import math
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from canaryone.gate.compare import Contrast, Pair, Rates, compare
from canaryone.gate.intervals import student
from canaryone.gate.rules import Rules
from canaryone.model.outcomes import MetricName

FEARED_DROP = 0.15
FEARED_DROP_Z = 1.05
SUGGESTIVE_Z = 2.0

# Cost ratios, as logs of multiples of what the policy tolerates: by default about 1.19 and 1.5.
SUSPECT_COST = math.log(0.95)
FEARED_COST = math.log(1.2)
FEARED_COST_LEVEL = 0.01


class PoolState(NamedTuple):
    rounds: int
    """The trials that every cell must have."""
    failed: MetricName | None = None
    warned: MetricName | None = None
    """A check that tripped, but that the policy does not let fail the run."""
    comparison: Contrast | None = None
    """At the latest look."""


def assess_pool(pairs: Collection[Pair], complete_rounds: int, rules: Rules) -> PoolState:
    """Look after each complete round. Later trials go to the failing cells, and would bias the pool."""
    state = PoolState(rules.fewest_runs)
    tried = [(before, now) for before, now in pairs if before.runs and now.runs]
    shortest = min((now.runs for _, now in tried), default=0)
    for look in rules.lane_looks:
        # A round goes ahead without the cells that were given up only if the lane asked for it.
        if not tried or look.runs > min(complete_rounds, max(shortest, state.rounds)):
            break
        comparison = _compare_pool(tuple((before, now.first(look.runs)) for before, now in tried))
        tripped = rules.tripped(comparison, look)
        if tripped and rules.is_fatal(tripped):
            return PoolState(state.rounds, tripped, None, comparison)
        warned = state.warned or tripped
        in_doubt = (warned != "pass_rate" and drop_in_doubt(comparison.rates, rules)) or (
            not warned and _cost_in_doubt(comparison, rules)
        )
        state = PoolState(
            look.runs + 1 if in_doubt and not look.last else state.rounds, None, warned, comparison
        )
    return state


@lru_cache(maxsize=512)
def _compare_pool(pool: tuple[Pair, ...]) -> Contrast:
    # Only a cell that was given up is short of trials, and it counts for those that it has.
    return compare(pool, [now.runs for _, now in pool])


@lru_cache(maxsize=512)
def drop_in_doubt(rates: Rates, rules: Rules) -> bool:
    """Whether a large drop is still plausible, or a small one is beginning to show."""
    slack = rules.policy.slack
    return rates.drop(FEARED_DROP_Z).high > slack + FEARED_DROP or rates.drop(SUGGESTIVE_Z).low > slack


def _cost_in_doubt(comparison: Contrast, rules: Rules) -> bool:
    if comparison.per_trial is None or not comparison.rates.before.rate:
        return False
    excess = comparison.per_trial.value - rules.tolerated
    return excess > 0 or (
        excess > SUSPECT_COST
        and student(comparison.per_trial, FEARED_COST_LEVEL).high - rules.tolerated > FEARED_COST
    )
