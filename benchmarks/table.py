"""Rows of the Markdown tables. A row's last cell is its result."""

from collections.abc import Sequence

Row = Sequence[str]

COLUMNS = ("Work", "canaryone", "Peer", "Ratio", "Target", "Result")
MISSED = "**MISSED**"
LEFT_OUT = "not measured"


def line(row: Row) -> str:
    return f"| {' | '.join(row)} |"


def heading(columns: Row) -> str:
    return f"{line(columns)}\n|{'---|' * len(columns)}"


def result(met: bool) -> str:
    return "met" if met else MISSED


def amount(value: float, unit: str) -> str:
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def against(work: str, ours: float, peer: str, theirs: float | None, unit: str, target: float | None) -> Row:
    """Less is better. `target` is the least that theirs ÷ ours may be."""
    goal = f"≥ {target:g}×" if target else "none"
    if theirs is None:
        return work, amount(ours, unit), f"{peer}: not installed", "", goal, LEFT_OUT
    if min(ours, theirs) <= 0:
        return work, amount(ours, unit), f"{peer}: lost in noise", "", goal, LEFT_OUT
    outcome = result(theirs / ours >= target) if target else ""
    return work, amount(ours, unit), f"{peer} {amount(theirs, unit)}", f"{theirs / ours:.1f}×", goal, outcome


def at_most(work: str, ours: float, unit: str, limit: float, peers: str = "") -> Row:
    return work, amount(ours, unit), peers, "", f"≤ {limit:g} {unit}", result(ours <= limit)
