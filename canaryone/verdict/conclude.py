"""From a run's trials to its exit code. Only a regression gives 1, and nothing unknown gives 0."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from statistics import fmean

from canaryone.cost.scale import Scales
from canaryone.cost.spend import billed_usd
from canaryone.errors import Exit
from canaryone.gate import decide
from canaryone.model.outcomes import Cell
from canaryone.model.run import Conclusion
from canaryone.model.snapshot import RecordedCell, with_traffic
from canaryone.model.trial import CountedTrials, Halt, Trial
from canaryone.plan.plan import Plan
from canaryone.plan.shards import Share
from canaryone.verdict import comparing
from canaryone.words import cell_list


@dataclass
class RunState:
    """How the running went, apart from the trials themselves."""

    halted: Mapping[Cell, Halt] = field(default_factory=dict)
    judge_ran_out_of_budget: bool = False
    failures: list[str] = field(default_factory=list)
    """What stopped the whole run."""
    stopped_by: Exit | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def interrupted(self) -> bool:
        return self.stopped_by == Exit.INTERRUPTED


def conclude_test(
    plan: Plan, share: Share, counted: CountedTrials, state: RunState, scales: Scales, now: float
) -> Conclusion:
    """`scales` must already hold the counted trials."""
    if plan.options.shard:
        wanted = decide(scales.baseline, scales.current, plan.policy).more
        return _conclusion(plan, state, now, [cell for cell in wanted if cell in share.places])
    decision = decide(scales.baseline, scales.current, plan.policy, given_up=state.halted)
    unfinished = [cell for cell in plan.cells if decision.cells[cell].verdict == "incomplete"]
    judged = [cell for cell in plan.cells if _was_judged(plan, cell)]
    doubts = [*comparing.untested_models(plan, counted.runs), *_dead_judge(plan, counted, judged)]
    conclusion = _conclusion(plan, state, now, unfinished, [] if state.interrupted else doubts)
    conclusion.comparisons = comparing.comparisons(plan, scales, decision)
    conclusion.changes = comparing.changes(plan, counted)
    if decision.regressed and not state.interrupted:
        conclusion.exit_code = Exit.REGRESSION
    return conclusion


def conclude_fixed(
    plan: Plan, share: Share, counted: CountedTrials, state: RunState, now: float
) -> tuple[Conclusion, dict[Cell, RecordedCell]]:
    """Of `record` or `run`. Also gives the cells that belong in the snapshot."""
    unfinished = counted.unfinished(share.places)
    if not plan.writes_snapshots or state.interrupted:
        return _conclusion(plan, state, now, unfinished), {}
    unjudged = [cell for cell in plan.cells if _dead_judge(plan, counted, [cell])]
    # In place of a judged cell, it would turn the check on quality off for every later `test`.
    held_back = [cell for cell in unjudged if _was_judged(plan, cell) or state.judge_ran_out_of_budget]
    left_out = dict.fromkeys([*unfinished, *held_back])
    cells = {
        cell: _recorded(plan, cell, counted.runs[cell], now) for cell in plan.cells if cell not in left_out
    }
    without_scores = [cell for cell in unjudged if cell in cells]
    for cell in without_scores:
        cells[cell].fingerprint.judge = None
    conclusion = _conclusion(plan, state, now, list(left_out), _dead_judge(plan, counted, held_back))
    conclusion.notes += _recording_notes(plan, cells, without_scores, left_out)
    return conclusion, cells


def _conclusion(
    plan: Plan, state: RunState, now: float, unfinished: list[Cell], doubts: Sequence[str] = ()
) -> Conclusion:
    """`doubts` are reasons why even a finished run cannot be trusted."""
    halts = {cell: state.halted[cell] for cell in unfinished if cell in state.halted}
    out_of_money = any(halt.budget for halt in halts.values()) or (doubts and state.judge_ran_out_of_budget)
    short = Exit.BUDGET if out_of_money else Exit.CANNOT_RUN
    return Conclusion(
        exit_code=state.stopped_by or (short if unfinished or doubts else Exit.OK),
        finished_at=now,
        problems=[*state.failures, *_halt_problems(halts), *doubts],
        notes=[*plan.baseline.notes, *state.notes],
        unfinished=unfinished,
        accepted=plan.baseline.accepted,
    )


def _recorded(plan: Plan, cell: Cell, trials: Sequence[Trial], now: float) -> RecordedCell:
    judging = [usd for trial in trials if (usd := billed_usd(trial.judge_calls)) is not None]
    return RecordedCell(
        recorded_at=datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        fingerprint=with_traffic(plan.fingerprints[cell], trials),
        judge_usd=round(fmean(judging), 9) if judging else None,
        trials=[trial.recorded() for trial in trials],
    )


def _recording_notes(
    plan: Plan,
    cells: Mapping[Cell, RecordedCell],
    without_scores: Collection[Cell],
    left_out: Collection[Cell],
) -> Iterator[str]:
    if never := [cell for cell in cells if all(trial.status != "pass" for trial in cells[cell].trials)]:
        yield f"No trial of {cell_list(never)} passed, so `test` cannot see it get worse."
    pruned = {cell.lane for cell in cells if plan.options.prune}
    if cells and (stale := [cell for cell in plan.baseline.stale if cell.lane not in pruned]):
        yield f"The snapshot holds {cell_list(stale)}, which the config has lost. `record --prune` drops it."
    if without_scores:
        yield (
            f"The snapshot has {cell_list(without_scores)} recorded unjudged, so `test` cannot see the score "
            "fall. Fix the judge, and record again."
        )
    if left_out:
        yield f"The snapshot of {cell_list(left_out)} was left as it was."


def _was_judged(plan: Plan, cell: Cell) -> bool:
    return cell in plan.baseline.cells and plan.baseline.cells[cell].fingerprint.judge is not None


def _dead_judge(plan: Plan, counted: CountedTrials, cells: Collection[Cell]) -> list[str]:
    trials: Sequence[Trial] = [trial for cell in cells for trial in counted.runs[cell] if trial.calls]
    judged = sum(trial.score is not None for trial in trials)
    if plan.judge is None or judged >= len(trials) / 2:
        return []
    reason = next((trial.unjudged for trial in trials if trial.unjudged), "it did not get to them")
    return [
        f"The judge scored only {judged} of {len(trials)} trials: {reason.rstrip('.')}. "
        "Fix that, or start again with --disable-judge. "
        "If the config stays as it is, --resume judges the trials that were kept."
    ]


def _halt_problems(halts: Mapping[Cell, Halt]) -> Iterator[str]:
    cells: dict[Halt, list[Cell]] = {}
    for cell, halt in halts.items():
        cells.setdefault(halt, []).append(cell)
    for halt, stopped in cells.items():
        condition = "Then" if halt.budget else "If the code, config and options stay as they are,"
        yield (
            f"Could not finish {cell_list(stopped)}: {halt.reason.rstrip('.')}. "
            f"{condition} --resume continues without repeating a finished trial."
        )
