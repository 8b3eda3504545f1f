"""When the gate looks, and how sure it must be. The levels were tuned by simulation, not derived."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, count, takewhile
from typing import NamedTuple

from canaryone.gate.compare import Contrast, Rates
from canaryone.gate.intervals import SHOWN_LEVEL, student, z_score
from canaryone.gate.model import Policy
from canaryone.model.outcomes import MetricName

FEWEST_ROUNDS = 2
MOST_ROUNDS = 10

LANE_DROP_LEVEL = 0.008
LANE_COST_LEVEL = 0.006
CELL_DROP_LEVEL = 0.045
CELL_COST_LEVEL = 0.007
EARLY_SHARE = 0.25
"""The part of its level that a cell's check has before the last look."""
SPARE_CELLS = 2
"""Added to the cells that share a level, because a small suite has no steady tasks to leave it unspent."""
OFFSET_LEVEL = 0.05
"""How sure it must be, before the last look, that extra passes do not pay for dearer trials."""


class SuiteSize(NamedTuple):
    """What the levels are divided among, so that a larger suite raises no more false alarms."""

    lanes: int
    cells: int
    shaky_cells: int
    """Cells, counted by how much their outcomes vary. One that always passes raises no false alarm."""


@dataclass(frozen=True, slots=True)
class Look:
    """A number of trials at which a cell or a lane may fail, and each check's level there."""

    runs: int
    drop_level: float
    cost_level: float
    last: bool


@dataclass(frozen=True, slots=True, eq=False)
class Rules:
    """A policy, spelled out for a suite of one size."""

    policy: Policy
    size: SuiteSize
    lane_looks: tuple[Look, ...]
    cell_looks: tuple[Look, ...]

    @property
    def fewest_runs(self) -> int:
        return self.lane_looks[0].runs

    @property
    def most_runs(self) -> int:
        return self.cell_looks[-1].runs

    @property
    def tolerated(self) -> float:
        """The log of the highest cost ratio that is allowed, with room for rounding."""
        return math.log1p(self.policy.cost_tolerance) + 1e-9

    def dropped(self, rates: Rates, level: float) -> bool:
        return rates.drop(z_score(level), corrected=True).low > self.policy.slack

    def dearer(self, comparison: Contrast, level: float, last: bool) -> bool:
        """Whether weighted $/pass is past the tolerance, and not by chance."""
        per_trial = comparison.per_trial
        # Fewer passes also raise $/pass, but they are the other check's business.
        if not per_trial or per_trial.value <= 0 or student(per_trial, level).low <= 0:
            return False
        # Pass rates from few trials are so vague that they would hide any rise. So when the trials alone
        # are past the tolerance, extra passes must actually be seen to pay for them.
        enough = per_trial.value > self.tolerated
        per_pass = comparison.per_pass(OFFSET_LEVEL if enough else level)
        if not per_pass or per_pass.estimate <= self.tolerated:
            return False
        return per_pass.low > 0 or (enough and last)

    def tripped(self, comparison: Contrast, look: Look) -> MetricName | None:
        if self.dropped(comparison.rates, look.drop_level):
            return "pass_rate"
        return "cost" if self.dearer(comparison, look.cost_level, look.last) else None

    def suggests(self, comparison: Contrast) -> MetricName | None:
        """The check, if any, that would trip at the level of the intervals that are shown."""
        return self.tripped(comparison, Look(0, SHOWN_LEVEL, SHOWN_LEVEL, last=False))

    def is_fatal(self, check: MetricName) -> bool:
        """Whether a check that tripped fails the run, rather than warns. A collapse always does."""
        if self.policy.strictness == "normal":
            return check == "pass_rate" or self.policy.cost == "fail"
        return self.policy.strictness == "strict"


@lru_cache(maxsize=256)
def rules_for(policy: Policy, size: SuiteSize) -> Rules:
    return Rules(policy, size, _lane_looks(policy, size), _cell_looks(policy, size))


def _lane_looks(policy: Policy, size: SuiteSize) -> tuple[Look, ...]:
    """The level grows with the rounds: an early look can wait for the next, but the last one cannot."""
    last = policy.runs or min(MOST_ROUNDS, policy.max_runs)
    shares = {n: n / last / size.lanes for n in range(policy.runs or min(FEWEST_ROUNDS, last), last + 1)}
    return tuple(Look(n, LANE_DROP_LEVEL * s, LANE_COST_LEVEL * s, n == last) for n, s in shares.items())


def _cell_looks(policy: Policy, size: SuiteSize) -> tuple[Look, ...]:
    drop_level = CELL_DROP_LEVEL / (size.shaky_cells + SPARE_CELLS)
    cost_level = CELL_COST_LEVEL / (size.cells + SPARE_CELLS)
    last = Look(policy.runs or policy.max_runs, drop_level, cost_level, last=True)
    if policy.runs:
        return (last,)
    early = takewhile(lambda runs: runs < last.runs, chain((6, 12), (25 * 2**n for n in count())))
    return (*(Look(runs, drop_level * EARLY_SHARE, cost_level * EARLY_SHARE, False) for runs in early), last)
