"""A lane's pooled checks, which catch what is too slight to see in any one task."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from canaryone.gate.compare import Comparison, Pair, Rates, compare
from canaryone.gate.intervals import student
from canaryone.gate.model import Check
from canaryone.gate.rules import Rules

FEARED_DROP = 0.2
DOUBT_Z = 1.25
SUSPECT_COST = 1.15 / 1.25
FEARED_COST = 1.5 / 1.25
DOUBT_LEVEL = 0.01


class LaneState(NamedTuple):
    failed: Check | None = None
    warned: Check | None = None
    """A check that tripped, but that the policy does not let fail the run."""
    rounds: int = 0
    """The trials that every cell must have."""
    comparison: Comparison | None = None
    """At the latest look."""


def assess_lane(pairs: Sequence[Pair], complete_rounds: int, rules: Rules) -> LaneState:
    """Look after each complete round. Later trials go to the failing cells, and would bias the pool."""
    state = LaneState(rounds=rules.fewest_runs)
    for look in rules.lane_looks:
        if look.runs > complete_rounds:
            break
        pool = tuple((before, now.first(look.runs)) for before, now in pairs if before.runs and now.runs)
        if not pool:
            break
        comparison = _compare_pool(pool)
        tripped: list[Check] = []
        if rules.dropped(comparison.rates, look.drop_level):
            tripped.append("pass_rate")
        if rules.dearer(comparison, look.cost_level, look.last):
            tripped.append("cost")
        if tripped and rules.is_fatal(tripped[0]):
            return LaneState(tripped[0], None, state.rounds, comparison)
        warned = state.warned or next(iter(tripped), None)
        in_doubt = (warned != "pass_rate" and drop_in_doubt(comparison.rates, rules)) or (
            not warned and _cost_in_doubt(comparison, rules)
        )
        rounds = look.runs + 1 if in_doubt and not look.last else state.rounds
        state = LaneState(None, warned, rounds, comparison)
    return state


@lru_cache(maxsize=512)
def _compare_pool(pool: tuple[Pair, ...]) -> Comparison:
    # Only a cell that was given up is short of trials, and it counts for those that it has.
    return compare(pool, [now.runs for _, now in pool])


def drop_in_doubt(rates: Rates, rules: Rules) -> bool:
    return rates.drop(DOUBT_Z).high > FEARED_DROP + rules.policy.slack


def _cost_in_doubt(comparison: Comparison, rules: Rules) -> bool:
    if comparison.per_trial is None or not comparison.rates.before.rate:
        return False
    ratio = comparison.per_pass(DOUBT_LEVEL) or student(comparison.per_trial, DOUBT_LEVEL)
    allowed = 1 + rules.policy.cost_tolerance
    return ratio.estimate > math.log(SUSPECT_COST * allowed) and ratio.high > math.log(FEARED_COST * allowed)
