"""The committed results of one lane."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from canaryone.model.base import Record
from canaryone.model.fingerprint import Fingerprint
from canaryone.model.outcomes import Cell, Outcome
from canaryone.model.trial import RecordedTrial, outcome


class RecordedCell(Record):
    recorded_at: str
    fingerprint: Fingerprint
    judge_usd: float | None = None
    """What judging one trial cost on average."""
    trials: Annotated[list[RecordedTrial], Field(min_length=1)]

    def outcomes(self) -> list[Outcome]:
        """With the billed cost."""
        return [outcome(trial) for trial in self.trials]


class Versioned(Record):
    version: int


class Snapshot(Versioned):
    config: str
    """The config's path, from the folder of the snapshot."""
    lane: str
    cells: dict[str, RecordedCell]
    """By task."""


def cells_of(snapshots: Mapping[str, Snapshot]) -> dict[Cell, RecordedCell]:
    return {
        Cell(task, lane): cell
        for lane, snapshot in snapshots.items()
        for task, cell in snapshot.cells.items()
    }
