"""When to stop rerunning trials that end in an error."""

from collections import Counter

from canaryone.model.outcomes import Cell
from canaryone.model.trial import Halt, Trial

# A cell may have this many more errors than results.
_SPARE_ERRORS = 4
# Provider errors in a row, beyond those that were in flight together, after which a lane counts as down.
_STREAK_BEFORE_ANY_RESULT = 4
_STREAK = 25
_PROVIDER_FAULTS = {"key", "credit", "model", "host", "provider"}
_LASTING_FAULTS = {"key", "credit"}


class ErrorLimit:
    """It counts only this process's trials, so a resumed run starts with all of its patience."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._balance: Counter[Cell] = Counter()
        self._streak: Counter[str] = Counter()
        self._working_lanes: set[str] = set()
        self._last_error: dict[Cell, Halt] = {}
        self._down: dict[str, Halt] = {}

    def note(self, trial: Trial) -> None:
        if trial.status != "error":
            self._balance[trial.cell] -= 1
            self._streak[trial.lane] = 0
            self._working_lanes.add(trial.lane)
            return
        halt = self._last_error[trial.cell] = Halt(trial.reason or "the trial ended in an error")
        self._balance[trial.cell] += 1
        faults = {call.fault for call in trial.calls if call.protocol}
        self._streak[trial.lane] += bool(faults & _PROVIDER_FAULTS)
        limit = self._jobs + (_STREAK if trial.lane in self._working_lanes else _STREAK_BEFORE_ANY_RESULT)
        if faults & _LASTING_FAULTS or self._streak[trial.lane] >= limit:
            self._down.setdefault(trial.lane, halt)

    def lost_with(self, cell: Cell) -> Halt | None:
        if cell.lane in self._down:
            return self._down[cell.lane]
        return self._last_error[cell] if self._balance[cell] > _SPARE_ERRORS else None
