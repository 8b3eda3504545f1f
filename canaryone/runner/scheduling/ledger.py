"""The trials that count, by cell and in the order in which they started."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from canaryone.gate import Cell
from canaryone.store.records import Trial


class CountedTrials:
    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self.trials: dict[str, Trial] = {}
        """Every trial by its id, errors included."""
        self.runs: dict[Cell, list[Trial]] = defaultdict(list)
        """Each cell's passes and failures up to its first gap. Failures tend to end first, so a trial
        that overtook an earlier one has to wait for it."""
        self._finished: dict[Cell, dict[int, Trial]] = defaultdict(dict)
        self._errors: Counter[tuple[Cell, int]] = Counter()
        for trial in trials:
            self.add(trial)

    def add(self, trial: Trial) -> None:
        self.trials[trial.id] = trial
        if trial.status == "error":
            place = trial.cell, trial.index
            self._errors[place] = max(self._errors[place], trial.attempt + 1)
            return
        finished, runs = self._finished[trial.cell], self.runs[trial.cell]
        finished[trial.index] = trial
        while len(runs) in finished:
            runs.append(finished[len(runs)])

    def has(self, cell: Cell, index: int) -> bool:
        return index in self._finished[cell]

    def next_attempt(self, cell: Cell, index: int) -> int:
        return self._errors[cell, index]
