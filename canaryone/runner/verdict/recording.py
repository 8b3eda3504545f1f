"""From a `record` run's trials to the snapshot."""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from statistics import fmean

from canaryone.cost.spend import billed_usd
from canaryone.model.fingerprint import with_traffic
from canaryone.model.outcomes import Cell
from canaryone.model.snapshot import RecordedCell, cells_of
from canaryone.model.trial import CountedTrials, RecordedTrial, Trial
from canaryone.runner.planning.plan import Plan
from canaryone.store.snapshot_files import read_snapshots, update_snapshots
from canaryone.words import cell_list


def record(
    plan: Plan, counted: CountedTrials, cells: Collection[Cell], unjudged: Collection[Cell]
) -> list[str]:
    """Write these finished cells, and return the files."""
    recorded = {cell: _recorded(plan, cell, counted.runs[cell]) for cell in cells}
    for cell in recorded.keys() & unjudged:
        recorded[cell].fingerprint.judge = None
    paths = update_snapshots(plan.suite, recorded, plan.options.prune)
    return [os.path.relpath(path, plan.suite.folder) for path in paths]


def advice(plan: Plan, counted: CountedTrials, cells: Collection[Cell]) -> Iterator[str]:
    if never := [cell for cell in cells if not any(trial.status == "pass" for trial in counted.runs[cell])]:
        yield f"No trial of {cell_list(never)} passed, so `test` cannot see it get worse."
    recorded = cells_of(read_snapshots(plan.suite, plan.lanes))
    if stale := [cell for cell in recorded if cell.task not in plan.suite.tasks]:
        yield f"The snapshot holds {cell_list(stale)}, which the config has lost. `record --prune` drops it."


def _recorded(plan: Plan, cell: Cell, trials: Sequence[Trial]) -> RecordedCell:
    judging = [usd for trial in trials if (usd := billed_usd(trial.judge_calls)) is not None]
    return RecordedCell(
        recorded_at=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        fingerprint=with_traffic(plan.fingerprints[cell], trials),
        judge_usd=round(fmean(judging), 9) if judging else None,
        trials=[
            RecordedTrial.model_validate(
                dict(trial.spend)
                | {
                    "status": trial.status,
                    "judge": round(trial.score.total, 1) if trial.score else None,
                    "seconds": trial.duration_s,
                }
            )
            for trial in trials
        ],
    )
