"""A `test` run against its baseline: the gate's findings, what changed, and what went untested."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from canaryone import words
from canaryone.cost.scale import Scales
from canaryone.gate import Decision, Finding, detectable_drops, figures
from canaryone.model.outcomes import Cell, Outcome
from canaryone.model.run import Comparison
from canaryone.model.snapshot import Change, changes_between, with_traffic
from canaryone.model.trial import CountedTrials, Trial
from canaryone.plan.plan import Plan


def comparisons(plan: Plan, scales: Scales, decision: Decision) -> list[Comparison]:
    drops = detectable_drops(scales.baseline, scales.current, plan.policy)
    billed: dict[str, dict[str, list[Outcome]]] = {lane: {} for lane in plan.lanes}
    for task, lane in plan.cells:
        billed[lane][task] = plan.baseline.cells[Cell(task, lane)].outcomes()

    def comparison(task: str | None, lane: str, finding: Finding, drop: float | None) -> Comparison:
        return Comparison(
            task=task,
            lane=lane,
            verdict=finding.verdict,
            check=finding.check,
            before=finding.before,
            now=finding.now,
            drop=finding.drop,
            cost_ratio=finding.cost_ratio,
            cost_basis="tokens" if scales.lanes[lane].basis == "tokens" else "usd",
            weighted=scales.lanes[lane].weighted,
            recorded=figures(billed[lane] if task is None else {task: billed[lane][task]}),
            detectable_drop=drop,
        )

    return [
        *(comparison(None, lane, decision.lanes[lane], drops.lanes[lane]) for lane in plan.lanes),
        *(comparison(*cell, decision.cells[cell], drops.cells[cell]) for cell in plan.cells),
    ]


def changes(plan: Plan, counted: CountedTrials) -> list[Change]:
    before = {cell: recorded.fingerprint for cell, recorded in plan.baseline.cells.items()}
    now = {cell: with_traffic(plan.fingerprints[cell], counted.runs[cell]) for cell in plan.cells}
    for cell, fingerprint in now.items():
        if cell not in before:
            continue
        # A few trials need not meet every model and host that many did.
        for field in ("asked_models", "served_models", "served_by"):
            if set(getattr(fingerprint, field)) <= set(getattr(before[cell], field)):
                setattr(fingerprint, field, getattr(before[cell], field))
        if plan.options.disable_judge:
            fingerprint.judge = before[cell].judge
    return changes_between(before, now)


def untested_models(plan: Plan, runs: Mapping[Cell, Sequence[Trial]]) -> Iterator[str]:
    """A model that the app has moved to, but that no selected lane let through."""
    if not all(lane.model and not lane.native for lane in plan.lanes.values()):
        return
    sent = {_bare(lane.model) for lane in plan.lanes.values() if lane.model}
    untested: dict[str, list[str]] = {}
    for task in plan.tasks:
        cells = [Cell(task, lane) for lane in plan.lanes if (task, lane) in plan.baseline.cells]
        known = {model for cell in cells for model in plan.baseline.cells[cell].fingerprint.asked_models}
        trials = [trial for cell in cells for trial in runs[cell]]
        for model in _usual_models(trials):
            if known and model not in known and _bare(model) not in sent:
                untested.setdefault(model, []).append(task)
    for model, tasks in untested.items():
        yield (
            f"Task {words.listing(tasks, 5)} now asks for {model}, but every selected lane overrides "
            "the model, so that change was not tested. Remove `model` from a lane or set it to the new one, "
            "or record again."
        )


def _usual_models(trials: Sequence[Trial]) -> list[str]:
    """Those that most trials asked for. A fallback that shows up now and then is not a move."""
    asked = Counter(
        model for trial in trials for model in {call.asked_model for call in trial.calls if call.protocol}
    )
    return [model for model, count in asked.items() if model and count > len(trials) / 2]


def _bare(model: str) -> str:
    return model.rpartition("/")[2]
