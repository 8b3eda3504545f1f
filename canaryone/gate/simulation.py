"""Play `record` and `test` against cells whose truth is known, through the real gate."""

from collections.abc import Callable, Mapping
from random import Random

from canaryone.gate.decision import Decision, decide
from canaryone.gate.rules import DEFAULT_POLICY, Policy
from canaryone.model.outcomes import Cell, Outcome, Outcomes

SimulatedCell = Callable[[Random], Outcome]
SimulatedSuite = Mapping[Cell, SimulatedCell]


def record(suite: SimulatedSuite, runs: Mapping[Cell, int], rng: Random) -> Outcomes:
    return {cell: [trial(rng) for _ in range(runs[cell])] for cell, trial in suite.items()}


def play(
    baseline: Outcomes,
    suite: SimulatedSuite,
    rng: Random,
    policy: Policy = DEFAULT_POLICY,
    *,
    verdict_only: bool = False,
) -> tuple[Decision, Outcomes]:
    """Run trials until the gate wants no more. `verdict_only` stops at the first settled failure."""
    current: dict[Cell, list[Outcome]] = {cell: [] for cell in baseline}
    while (decision := decide(baseline, current, policy)).more and not (verdict_only and decision.regressed):
        for cell, count in decision.more.items():
            current[cell] += [suite[cell](rng) for _ in range(count)]
    return decision, current
