"""Whether a rerun of failing cells looks like their record, or like the test that they failed."""

from dataclasses import replace
from typing import Literal

from canaryone.gate import Policy, decide
from canaryone.model.outcomes import Outcomes

RerunResult = Literal["recovered", "broken", "unsure"]

_FIRST_LOOK = 6


def rerun_sizes(cells: int, tested: int) -> list[int]:
    """The trials per cell at which a rerun is judged, for cells that failed together after `tested` each."""
    first = min(max(tested, -(-_FIRST_LOOK // cells), 2), _FIRST_LOOK)
    return [first, first * 2, first * 4]


def rerun_result(
    against_record: tuple[Outcomes, Outcomes],
    against_test: tuple[Outcomes, Outcomes],
    policy: Policy,
    first: bool,
) -> RerunResult:
    """The pairs are (recorded, rerun) and (rerun, tested), each on a scale of its own.

    The test failed in part by bad luck, so beating it is not enough: the rerun must also match the record.
    """
    better = worse(*against_test, policy, "strict")
    if worse(*against_record, policy, "strict"):
        return "broken" if not better and worse(*against_record, policy, "normal") else "unsure"
    # A few trials match a record by chance too often, so the first look asks for more.
    return "recovered" if better and (not first or worse(*against_test, policy, "normal")) else "unsure"


def worse(before: Outcomes, now: Outcomes, policy: Policy, strictness: Literal["normal", "strict"]) -> bool:
    """A normal gate trips when it is sure, and a strict one already when the evidence is suggestive."""
    runs = min(len(outcomes) for outcomes in now.values())
    policy = replace(policy, runs=runs, strictness=strictness)
    return runs > 0 and decide(before, {cell: now[cell][:runs] for cell in now}, policy).regressed
