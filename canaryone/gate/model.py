"""What the gate is given and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Cell = tuple[str, str]
"""A task's name and a lane's name."""

Verdict = Literal["pass", "warn", "fail", "flaky", "incomplete"]
MetricName = Literal["pass_rate", "cost"]


@dataclass(frozen=True, slots=True)
class Outcome:
    """One trial that passed or failed. Trials that ended in an error never reach the gate."""

    passed: bool
    cost_usd: float | None = None
    judge: float | None = None


Outcomes = Mapping[Cell, Sequence[Outcome]]
"""Each cell's outcomes, in the order in which their trials started."""


@dataclass(frozen=True, slots=True)
class Policy:
    """What counts as a regression, and how many trials a cell may take to show it."""

    slack: float = 0.0
    cost_tolerance: float = 0.25
    max_runs: int = 25
    cost: Literal["fail", "warn"] = "fail"
    runs: int | None = None
    """Exactly this many trials a cell, judged once."""
    strictness: Literal["normal", "strict", "lenient"] = "normal"


DEFAULT_POLICY = Policy()


@dataclass(frozen=True, slots=True)
class Interval:
    """An estimate and its limits, all finite. Those in a result are two-sided 95% limits."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Rate:
    """A pass rate. A lane's interval weighs tasks equally, so its estimate need not be passes ÷ runs."""

    passes: int
    runs: int
    interval: Interval | None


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


@dataclass(frozen=True, slots=True)
class Decision:
    """What to run next, and how things stand. Findings are worked out when they are read."""

    more: dict[Cell, int]
    """Trials wanted beyond those that were passed in. Empty once the run is settled."""
    regressed: bool
    cells: Mapping[Cell, Finding]
    lanes: Mapping[str, Finding]


@dataclass(frozen=True, slots=True)
class DetectableDrops:
    """The smallest fall in pass rate that a run would probably have caught; None if there is none."""

    cells: dict[Cell, float | None]
    lanes: dict[str, float | None]


@dataclass(frozen=True, slots=True)
class Figures:
    """A lane's or a cell's headline numbers. Tasks weigh equally, and unknown is None."""

    pass_rate: Rate
    usd_per_trial: float | None
    usd_per_pass: float | None
    judge: float | None
    weighted_usd_per_pass: float | None
    weighted_interval: Interval | None
