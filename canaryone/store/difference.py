"""Two sets of snapshots, cell by cell."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from canaryone.errors import UsageError
from canaryone.gate import Policy, decide, figures, really_cheaper
from canaryone.model.base import Record
from canaryone.model.fingerprint import Change, changes_between
from canaryone.model.outcomes import Cell, Figures, Interval
from canaryone.model.snapshot import RecordedCell, cells_of
from canaryone.store.snapshot_files import decode_files
from canaryone.suite import Suite
from canaryone.workspace.checkout import Checkout

CellChange = Literal["worse", "dearer", "removed", "added", "better", "cheaper", "within noise", "unchanged"]


class CellDifference(Record):
    task: str
    lane: str
    state: CellChange
    """Worse, better, dearer and cheaper mean that the 95% interval leaves out "no change"."""
    before: Figures | None
    after: Figures | None
    drop: Interval | None = None


def snapshots_named(suite: Suite, name: str | None) -> dict[Cell, RecordedCell]:
    """Those in a folder or at a git ref; by default, the working tree's."""
    checkout = Checkout.of(suite.folder)
    folder = suite.snapshot_folder if name is None else Path(name)
    if name is None or (
        folder.is_dir() and (any(folder.glob("*.json")) or not (checkout and checkout.find(name)))
    ):
        files = {path.name: path.read_bytes() for path in folder.glob("*.json")}
        if not files:
            raise UsageError(f"{folder} holds no snapshot. Run `canaryone record`, or name another folder.")
    elif checkout is None:
        raise UsageError(
            f"{name} is not a folder, and {suite.folder} is in no git repository. Name a folder."
        )
    else:
        files = checkout.files(checkout.resolve(name), suite.snapshot_folder)
    return cells_of(decode_files(files, name or suite.config.snapshots))


def difference(
    before: Mapping[Cell, RecordedCell], after: Mapping[Cell, RecordedCell]
) -> tuple[list[CellDifference], list[Change]]:
    cells = [
        _compared(cell, before.get(cell), after.get(cell)) for cell in sorted(before.keys() | after.keys())
    ]
    fingerprints = [
        {cell: recorded.fingerprint for cell, recorded in side.items()} for side in (before, after)
    ]
    return cells, changes_between(*fingerprints)


def _compared(cell: Cell, before: RecordedCell | None, after: RecordedCell | None) -> CellDifference:
    old, new = (figures({cell.task: side.outcomes()}) if side else None for side in (before, after))
    found = CellDifference(task=cell.task, lane=cell.lane, state="within noise", before=old, after=new)
    if not (before and after and old and new):
        found.state = "added" if after else "removed"
        return found
    if before == after:
        found.state = "unchanged"
        return found
    outcomes = after.outcomes()
    found.drop = (
        decide({cell: before.outcomes()}, {cell: outcomes}, Policy(runs=len(outcomes))).cells[cell].drop
    )
    same_judge = before.fingerprint.judge == after.fingerprint.judge
    if found.drop and (found.drop.low > 0 or found.drop.high < 0):
        found.state = "worse" if found.drop.low > 0 else "better"
    elif same_judge and (really_cheaper(old, new) or really_cheaper(new, old)):
        found.state = "dearer" if really_cheaper(old, new) else "cheaper"
    return found
