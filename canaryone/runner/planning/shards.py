"""Splitting a run between machines, and joining their run folders again."""

import heapq
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from canaryone.cost.budget import Budgets
from canaryone.errors import UsageError
from canaryone.model.fingerprint import changed_keys
from canaryone.model.outcomes import Cell
from canaryone.model.run import Manifest
from canaryone.runner.planning.estimate import cell_estimates
from canaryone.runner.planning.plan import Plan
from canaryone.store.run_folder import RunFolder


@dataclass(frozen=True)
class Share:
    """The part of a run that falls to this process."""

    places: dict[Cell, list[int]]
    """For `test`, only the cells matter: the gate decides on the trials."""
    of_run: float
    """Its part of the expected spend, and so of the budget."""
    of_task: Mapping[str, float]

    def budgets(self, plan: Plan) -> Budgets:
        tasks = {name: task.budget * self.of_task[name] for name, task in plan.tasks.items() if task.budget}
        return Budgets(plan.budget and plan.budget * self.of_run, tasks, sharded=bool(plan.options.shard))


def share_of(plan: Plan) -> Share:
    adaptive = plan.options.command == "test"
    # The gate follows a cell trial by trial, so a cell stays whole. Fixed trials are dealt out singly.
    places = {cell: list(range(1 if adaptive else plan.runs(cell.task))) for cell in plan.cells}
    if plan.options.shard is None:
        return Share(places, 1, dict.fromkeys(plan.tasks, 1))
    number, count = plan.options.shard
    estimates = cell_estimates(plan)
    trials = {cell: estimates[cell].likely_trials / len(places[cell]) for cell in places}
    seconds = _filled({cell: estimate.seconds for cell, estimate in estimates.items()})
    usd = _filled({cell: estimate.usd for cell, estimate in estimates.items()})

    loads = [(0.0, shard) for shard in range(1, count + 1)]
    mine: dict[Cell, list[int]] = {}
    spend: dict[str, float] = dict.fromkeys(plan.tasks, 0.0)
    my_spend = spend.copy()
    for cell in sorted(places, key=lambda cell: (-seconds[cell] * trials[cell], cell)):
        for index in places[cell]:
            load, shard = loads[0]
            heapq.heapreplace(loads, (load + seconds[cell] * trials[cell], shard))
            spend[cell.task] += usd[cell] * trials[cell]
            if shard == number:
                mine.setdefault(cell, []).append(index)
                my_spend[cell.task] += usd[cell] * trials[cell]
    of_task = {task: my_spend[task] / spend[task] for task in spend}
    return Share(mine, sum(my_spend.values()) / sum(spend.values()), of_task)


def _filled(amounts: Mapping[Cell, float | None]) -> dict[Cell, float]:
    """A cell that was never recorded is taken to be average."""
    usual = fmean([amount for amount in amounts.values() if amount] or [1.0])
    return {cell: amount or usual for cell, amount in amounts.items()}


def find_shards(folders: Sequence[Path], manifest: Manifest) -> list[RunFolder]:
    """Every shard of this very run, once."""
    runs = [run for folder in folders for run in _shards_below(folder)]
    numbers: Counter[tuple[int, int]] = Counter()
    for run, theirs in runs:
        if differing := changed_keys(manifest.shard_identity, theirs.shard_identity):
            raise UsageError(
                f"The shard in {run.path} does not match: the {' and the '.join(differing)} changed. "
                "Give the shards and the merge the same checkout, config and options."
            )
        numbers.update(filter(None, [theirs.shard]))
    counts = sorted({count for _, count in numbers})
    if len(counts) > 1:
        raise UsageError(f"The shards come from splits into {counts[0]} and {counts[1]}. Merge one set only.")
    for shard in ((number, counts[0]) for number in range(1, counts[0] + 1)):
        if numbers[shard] != 1:
            problem = (
                "is there twice. Keep one" if numbers[shard] else "is missing. Run it, and add its folder"
            )
            raise UsageError(f"Shard {shard[0]}/{shard[1]} {problem}.")
    seen = Counter(trial.id for run, _ in runs for trial in run.trials())
    if doubled := [trial_id for trial_id, times in seen.items() if times > 1]:
        raise UsageError(f"Two shards ran trial {doubled[0]}. Run all shards on the same snapshot.")
    return [run for run, _ in runs]


def _shards_below(folder: Path) -> list[tuple[RunFolder, Manifest]]:
    runs = [RunFolder(path.parent) for path in sorted(folder.rglob("run.json"))]
    shards = [(run, manifest) for run in runs if (manifest := run.manifest()).shard]
    if not shards:
        raise UsageError(f"{folder} holds no shard's run folder. Point --merge at what `--shard` runs left.")
    return shards


def adopt(shards: Sequence[RunFolder], run: RunFolder) -> None:
    """Copy the shards' trials and traffic into the merged run."""
    for shard in shards:
        if shard.trial_folders.exists():
            shutil.copytree(shard.trial_folders, run.trial_folders, dirs_exist_ok=True)
        if shard.traffic.exists():
            with shard.traffic.open("rb") as source, run.traffic.open("ab") as target:
                # A line that a kill cut short would take the next shard's first with it.
                target.writelines(line for line in source if line.endswith(b"\n"))
        for trial in shard.trials():
            run.append(trial)
