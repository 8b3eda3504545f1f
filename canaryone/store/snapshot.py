"""The committed results of one lane."""

from typing import Literal

from canaryone.record import Record
from canaryone.store.records import Spend

VERSION = 1


class Fingerprint(Record):
    """Everything that a cell's results depend on, as far as we can see it."""

    route: str
    model: str | None = None
    params: dict[str, object] = {}
    asked_models: list[str] = []
    served_models: list[str] = []
    served_by: list[str] = []
    agent: str | None = None
    """Its name and version."""
    judge: str | None = None
    """Its route, model and rubric version."""
    task: dict[str, str] = {}
    """A hash for each key of the task's definition."""
    context: dict[str, str] = {}
    """A hash for each context file, by its path from the config's folder."""
    commit: str | None = None


class RecordedTrial(Spend):
    status: Literal["pass", "fail"]
    judge: float | None = None
    seconds: float


class RecordedCell(Record):
    recorded_at: str
    fingerprint: Fingerprint
    trials: list[RecordedTrial]


class Snapshot(Record):
    version: int
    config: str
    """The config's path, from the folder of the snapshot."""
    lane: str
    cells: dict[str, RecordedCell]
    """By task."""
