"""What the gate is given and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from canaryone.model.outcomes import Cell, Interval, MetricName, Rate, Verdict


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
