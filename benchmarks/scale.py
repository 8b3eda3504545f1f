"""Every command on a small input and on two large ones, to show what grows faster than its work."""

from collections.abc import Iterator

from benchmarks.inputs import INPUTS, Input
from benchmarks.processes import Timed
from benchmarks.table import Row, amount, result
from benchmarks.upstream import upstream

COLUMNS = (
    "Input",
    "Command",
    "Small",
    "Medium",
    "Large",
    "Its CPU, peak",
    "CPU grows",
    "Work grows",
    "Result",
)

_MARGIN = 1.5
_NOISE_S = 0.1
"""A command's CPU time varies by about this much, which is most of what a medium input adds to some."""


def _row(kind: Input, command: str, small: Timed, medium: Timed, large: Timed) -> Row:
    """Growth is from medium to large, less what the small input takes."""
    medium_s, large_s = max(0, medium.cpu_s - small.cpu_s), large.cpu_s - small.cpu_s
    least, middle, most = map(kind.work, kind.sizes)
    work = (most - least) / (middle - least)
    return (
        kind.name.format(" / ".join(f"{size:,}" for size in kind.sizes)),
        f"`{command}`",
        *(amount(run.seconds, "s") for run in (small, medium, large)),
        f"{amount(large.cpu_s, 's')}, {amount(large.peak_mb, 'MB')}",
        f"{large_s / max(medium_s, _NOISE_S):.1f}×" if large_s > work * _NOISE_S else "barely",
        f"{work:.1f}×",
        result(large_s <= _MARGIN * work * (medium_s + _NOISE_S)),
    )


def measure() -> Iterator[Row]:
    with upstream() as model:
        for kind in INPUTS:
            # The three sizes take each command in turn, so that a slow spell of the machine hits all.
            for steps in zip(*(kind.commands(model, size) for size in kind.sizes), strict=True):
                yield _row(kind, steps[0][0], *(run for _, run in steps))
