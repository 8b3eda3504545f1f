"""From a run's trials to its exit code. Only a regression gives 1, and nothing unknown gives 0."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from canaryone.errors import Exit
from canaryone.model.outcomes import Cell
from canaryone.model.run import Conclusion
from canaryone.model.trial import CountedTrials, Halt, Trial
from canaryone.runner.planning.plan import Plan
from canaryone.runner.planning.shards import Share
from canaryone.runner.scheduling.demand import FixedRequests, GateRequests
from canaryone.runner.verdict import comparing, recording
from canaryone.store.history import history
from canaryone.words import cell_list

_HISTORY_COMMITS = 20
_HISTORY_TRIALS = 20_000


@dataclass
class RunState:
    """How the running went, apart from the trials themselves."""

    halted: Mapping[Cell, Halt] = field(default_factory=dict)
    judge_ran_out_of_budget: bool = False
    failures: list[str] = field(default_factory=list)
    """What stopped the whole run."""
    stopped_by: Exit | None = None
    notes: list[str] = field(default_factory=list)


def conclude(plan: Plan, share: Share, counted: CountedTrials, course: RunState) -> Conclusion:
    """Also writes the snapshot, if the run is a `record`."""
    conclusion = Conclusion(
        exit_code=Exit.OK,
        finished_at=time.time(),
        notes=[*plan.baseline.notes, *course.notes],
        accepted=plan.baseline.accepted,
    )
    if plan.options.command == "test":
        regressed, doubts = _test(plan, share, counted, course, conclusion)
    else:
        regressed, doubts = False, _record_or_run(plan, share, counted, course, conclusion)
    halts = {cell: course.halted[cell] for cell in conclusion.unfinished if cell in course.halted}
    conclusion.problems = [*course.failures, *_halt_problems(halts), *doubts]
    out_of_money = any(halt.budget for halt in halts.values()) or (doubts and course.judge_ran_out_of_budget)
    if regressed:
        conclusion.exit_code = Exit.REGRESSION
    elif course.stopped_by:
        conclusion.exit_code = course.stopped_by
    elif conclusion.unfinished or doubts:
        conclusion.exit_code = Exit.BUDGET if out_of_money else Exit.CANNOT_RUN
    if plan.options.shard is None and course.stopped_by != Exit.INTERRUPTED:
        conclusion.history = history(plan.suite, plan.checkout, _HISTORY_COMMITS, _HISTORY_TRIALS)
    return conclusion


def _test(
    plan: Plan, share: Share, counted: CountedTrials, course: RunState, conclusion: Conclusion
) -> tuple[bool, list[str]]:
    gated = GateRequests(plan, share.places)
    if plan.options.shard:
        conclusion.unfinished = [cell for cell in gated.decide(counted.runs).more if cell in share.places]
        return False, []
    decision = gated.decide(counted.runs, course.halted)
    conclusion.comparisons = comparing.comparisons(gated, decision)
    conclusion.changes = comparing.changes(plan, counted)
    conclusion.unfinished = [cell for cell in plan.cells if decision.cells[cell].verdict == "incomplete"]
    if course.stopped_by == Exit.INTERRUPTED:
        return False, []
    judged = [cell for cell in plan.cells if _was_judged(plan, cell)]
    doubts = [*comparing.untested_models(plan, counted.runs), *_dead_judge(plan, counted, judged)]
    return decision.regressed, doubts


def _record_or_run(
    plan: Plan, share: Share, counted: CountedTrials, course: RunState, conclusion: Conclusion
) -> list[str]:
    conclusion.unfinished = FixedRequests(share.places).unfinished(counted)
    if plan.options.command == "run" or plan.options.shard or course.stopped_by == Exit.INTERRUPTED:
        return []
    unjudged = [cell for cell in plan.cells if _dead_judge(plan, counted, [cell])]
    # In place of a judged cell, it would turn the check on quality off for every later `test`.
    held_back = [cell for cell in unjudged if _was_judged(plan, cell) or course.judge_ran_out_of_budget]
    conclusion.unfinished = list(dict.fromkeys([*conclusion.unfinished, *held_back]))
    unfinished = set(conclusion.unfinished)
    if finished := [cell for cell in plan.cells if cell not in unfinished]:
        conclusion.written = recording.record(plan, counted, finished, set(unjudged))
        conclusion.notes += recording.advice(plan, counted, finished)
    if written := [cell for cell in unjudged if cell not in unfinished]:
        conclusion.notes.append(
            f"The snapshot has {cell_list(written)} recorded unjudged, so `test` cannot see the score fall. "
            "Fix the judge, and record again."
        )
    if unfinished:
        conclusion.notes.append(f"The snapshot of {cell_list(conclusion.unfinished)} was left as it was.")
    return _dead_judge(plan, counted, held_back)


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
