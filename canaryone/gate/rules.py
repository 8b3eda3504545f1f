"""When the gate looks, and how sure it must be. The levels were tuned by simulation, not derived."""

import math
from dataclasses import dataclass
from functools import lru_cache

from canaryone.gate.compare import Comparison, Rates
from canaryone.gate.intervals import SHOWN_LEVEL, student, z_score
from canaryone.gate.model import Check, Policy

FIRST_ROUNDS = 2
MOST_ROUNDS = 10
EARLY_LOOKS = (6, 12)
EARLY_SHARE = 0.25

LANE_DROP_LEVEL = 0.004
LANE_COST_LEVEL = 0.005
CELL_DROP_LEVEL = 0.05
CELL_COST_LEVEL = 0.01
OFFSET_LEVEL = 0.05
"""How sure it must be, before the last look, that extra passes do not pay for dearer trials."""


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
    lane_looks: tuple[Look, ...]
    cell_looks: tuple[Look, ...]

    @property
    def fewest_runs(self) -> int:
        return self.lane_looks[0].runs

    @property
    def most_runs(self) -> int:
        return self.cell_looks[-1].runs

    def dropped(self, rates: Rates, level: float) -> bool:
        return rates.drop(z_score(level), corrected=True).low > self.policy.slack

    def dearer(self, comparison: Comparison, level: float, last: bool) -> bool:
        """Whether weighted $/pass is past the tolerance, and not by chance."""
        tolerated = math.log1p(self.policy.cost_tolerance) + 1e-9
        per_pass = comparison.per_pass(level)
        if not per_pass or not comparison.per_trial or per_pass.estimate <= tolerated:
            return False
        if per_pass.low > 0:
            return True
        # A short baseline leaves the pass rate too vague for that interval ever to clear 1. Trials that
        # are surely dearer are then enough, once extra passes have had their chance to pay for them.
        per_trial = student(comparison.per_trial, level)
        if per_trial.low <= 0 or per_trial.estimate <= tolerated:
            return False
        loose = comparison.per_pass(OFFSET_LEVEL)
        return last or (loose is not None and loose.low > 0)

    def suggests(self, comparison: Comparison) -> Check | None:
        """The check, if any, whose 95% interval shows a regression."""
        if self.dropped(comparison.rates, SHOWN_LEVEL):
            return "pass_rate"
        return "cost" if self.dearer(comparison, SHOWN_LEVEL, last=False) else None

    def is_fatal(self, check: Check, collapsed: bool = False) -> bool:
        """Whether a check that tripped fails the run, rather than warns."""
        if self.policy.strictness == "lenient":
            return check == "pass_rate" and collapsed
        return check == "pass_rate" or self.policy.cost == "fail" or self.policy.strictness == "strict"


@lru_cache(maxsize=256)
def rules_for(policy: Policy, cells: int, lanes: int) -> Rules:
    """Levels are divided among cells and among lanes, so a larger suite raises no more false alarms."""
    most = policy.runs or policy.max_runs
    last_round = policy.runs or min(MOST_ROUNDS, most)
    rounds = range(policy.runs or min(FIRST_ROUNDS, most), last_round + 1)
    lane_looks = [Look(n, LANE_DROP_LEVEL / lanes, LANE_COST_LEVEL / lanes, n == last_round) for n in rounds]
    drop_level, cost_level = CELL_DROP_LEVEL / cells, CELL_COST_LEVEL / cells
    early = [] if policy.runs else [runs for runs in EARLY_LOOKS if runs < most]
    cell_looks = [Look(runs, drop_level * EARLY_SHARE, cost_level, last=False) for runs in early]
    return Rules(policy, tuple(lane_looks), (*cell_looks, Look(most, drop_level, cost_level, last=True)))
