"""`test --blame`: rerun the failing cells as they were, now, to tell the change from a drifting provider."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from canaryone import words
from canaryone.cost.budget import Budgets
from canaryone.cost.scale import LaneScale
from canaryone.errors import CanaryError
from canaryone.model.outcomes import Cell, Outcome, Outcomes
from canaryone.model.run import Blame, Conclusion
from canaryone.model.trial import CountedTrials, Halt
from canaryone.runner.observer import Observer
from canaryone.runner.planning.plan import Plan
from canaryone.runner.rig import open_resources, workspaces_for
from canaryone.runner.scheduling.demand import FixedRequests, lane_scale
from canaryone.runner.scheduling.executor import TrialExecutor
from canaryone.runner.scheduling.scheduler import Scheduler
from canaryone.runner.verdict.health import RerunResult, rerun_result, rerun_sizes, worse
from canaryone.runner.verdict.past import BaselineCheckout, Unrecoverable, baseline_checkout
from canaryone.store.run_folder import RunFolder
from canaryone.words import cell_list

FailedGroup = tuple[Cell, ...]
"""Cells that failed together: one cell, or a lane that slipped as a whole."""

_WORDS: dict[RerunResult, str] = {
    "recovered": "is as good as recorded",
    "broken": "fails too",
    "unsure": "neither clearly recovers nor fails",
}


async def blame(
    plan: Plan, run: RunFolder, conclusion: Conclusion, budgets: Budgets, observer: Observer
) -> Blame:
    spent_before = budgets.run.spent_usd
    inquiry = _BlameSearch(plan, run, CountedTrials(run.trials()), budgets, observer)
    try:
        found = await inquiry.conduct(conclusion)
    except (Unrecoverable, CanaryError, OSError) as problem:
        found = Blame(cause="unclear", explanation=plan.masker.text(str(problem)))
    except asyncio.CancelledError:
        found = Blame(cause="unclear", explanation="The search was interrupted.")
    found.cost_usd = budgets.run.spent_usd - spent_before or None
    return found


def _failed_groups(plan: Plan, conclusion: Conclusion, tested: CountedTrials) -> Iterator[FailedGroup]:
    failed = {(found.task, found.lane) for found in conclusion.comparisons if found.verdict == "fail"}
    for lane in (lane for lane in plan.lanes if (None, lane) in failed):
        cells = tuple(cell for cell in plan.cells if cell.lane == lane)
        named = [cell for cell in cells if cell in failed]
        others = tuple(cell for cell in cells if cell not in failed and tested.runs[cell])
        # If the others slipped too, the named cells are only the unluckiest, and say little alone.
        if not named or (others and _slipped(plan, others, tested)):
            yield (*named, *others)
        else:
            yield from ((cell,) for cell in named)


def _slipped(plan: Plan, cells: FailedGroup, tested: CountedTrials) -> bool:
    scale = _scaled(plan, cells, tested)
    return worse(scale.baseline, scale.current, plan.policy, "strict")


def _named(suspects: Sequence[FailedGroup]) -> str:
    return cell_list([cell for suspect in suspects for cell in suspect])


def _having(state: RerunResult, found: Mapping[FailedGroup, RerunResult]) -> list[FailedGroup]:
    return [suspect for suspect in found if found[suspect] == state]


@dataclass
class _BlameSearch:
    plan: Plan
    run: RunFolder
    tested: CountedTrials
    budgets: Budgets
    observer: Observer
    reruns: int = 0
    halt: Halt | None = None
    """Why the latest rerun could not finish."""

    async def conduct(self, conclusion: Conclusion) -> Blame:
        suspects = list(_failed_groups(self.plan, conclusion, self.tested))
        past = await asyncio.to_thread(
            baseline_checkout, self.plan, [c for suspect in suspects for c in suspect]
        )
        found = await self._rerun(f"rerunning as of {past.commit[:8]}", past.plan, suspects)
        broken, recovered = _having("broken", found), _having("recovered", found)
        states = (
            f"{word} for {_named(some)}" for state, word in _WORDS.items() if (some := _having(state, found))
        )
        seen = f"With the files and config of {past.commit[:8]}, a rerun {'; '.join(states)}."
        if (broken and recovered) or len(broken or recovered) <= len(found) / 2:
            why = f" The rerun could not finish: {self._halted}." if self.halt else ""
            return Blame(cause="unclear", explanation=seen + why)
        if recovered:
            return await self._change(seen, past, recovered, conclusion)
        if past.doubt:
            return Blame(cause="unclear", explanation=f"{seen} That need not be drift: {past.doubt}.")
        unless = ", unless code that was merged after the recording did it" if past.later_code else ""
        return Blame(cause="drift", explanation=f"{seen} The provider or the agent has drifted{unless}.")

    async def _change(
        self, seen: str, past: BaselineCheckout, suspects: list[FailedGroup], conclusion: Conclusion
    ) -> Blame:
        # After a false alarm or a provider's bad minute, putting back any file would seem to mend things.
        control = await self._rerun("checking that the regression repeats", self.plan, suspects)
        repeated = _having("broken", control)
        if not (repeated or self._out_of_money):
            explanation = f"{seen} But with today's files, the regression did not clearly repeat."
            return Blame(cause="unclear", explanation=explanation)
        if files := await self._guilty_files(past, repeated):
            detail = f"Putting back {words.listing(files, most=10)} mends it."
        elif self._out_of_money:
            detail = f"The search for the file ended early: {self._halted}."
        else:
            others = [change.text for change in conclusion.changes if change.kind != "file"]
            detail = (
                f"No one context file explains it; look at {'; '.join(others) or 'the code that changed'}."
            )
        return Blame(cause="change", files=files, explanation=f"{seen} So this change did it. {detail}")

    async def _guilty_files(self, past: BaselineCheckout, unexplained: list[FailedGroup]) -> list[str]:
        guilty = []
        for name, old in past.files.items():
            suspects = [suspect for suspect in unexplained if old.cells.intersection(suspect)]
            if suspects and not self._out_of_money:
                plan = replace(self.plan, overlay={old.path: old.content})
                if mended := _having("recovered", await self._rerun(f"putting back {name}", plan, suspects)):
                    guilty.append(name)
                    unexplained = [suspect for suspect in unexplained if suspect not in mended]
        return guilty

    @property
    def _out_of_money(self) -> bool:
        return self.halt is not None and self.halt.budget

    @property
    def _halted(self) -> str:
        return self.halt.reason.rstrip(".") if self.halt else ""

    async def _rerun(
        self, stage: str, plan: Plan, suspects: Sequence[FailedGroup]
    ) -> dict[FailedGroup, RerunResult]:
        """Those that are still in doubt get more trials, up to their last look."""
        self.observer.stage(f"Blame: {stage}")
        self.reruns += 1
        plan = replace(plan, cells=[cell for suspect in suspects for cell in suspect])
        folder = RunFolder(self.run.path / "blame" / str(self.reruns))
        folder.path.mkdir(parents=True, exist_ok=True)
        found: dict[FailedGroup, RerunResult] = dict.fromkeys(suspects, "unsure")
        counted = CountedTrials()
        async with (
            workspaces_for(plan) as workspaces,
            open_resources(plan, folder, workspaces, self.budgets, f"blame{self.reruns}") as resources,
        ):
            for look, sizes in enumerate(zip(*map(self._looks, suspects), strict=True)):
                runs = {s: size for s, size in zip(suspects, sizes, strict=True) if found[s] == "unsure"}
                wanted = FixedRequests({cell: range(runs[suspect]) for suspect in runs for cell in suspect})
                scheduler = Scheduler(TrialExecutor(resources, None), wanted, counted, plan.jobs, Observer())
                await scheduler.run()
                for suspect in runs:
                    if all(len(counted.runs[cell]) >= runs[suspect] for cell in suspect):
                        found[suspect] = self._health(plan, suspect, counted, first=look == 0)
                self.halt = next(iter(scheduler.halted.values()), None)
                if self.halt:
                    break
        return found

    def _looks(self, suspect: FailedGroup) -> list[int]:
        return rerun_sizes(len(suspect), min(len(self.tested.runs[cell]) for cell in suspect))

    def _health(self, plan: Plan, suspect: FailedGroup, counted: CountedTrials, first: bool) -> RerunResult:
        rerun = _scaled(plan, suspect, counted)
        # Today's scale, so that both sides of the second comparison are priced alike.
        again, tested = _scaled(self.plan, suspect, counted), _scaled(self.plan, suspect, self.tested)
        against_test: tuple[Outcomes, Outcomes] = again.current, tested.current
        if again.scale != tested.scale:
            against_test = _passes(again.current), _passes(tested.current)
        return rerun_result((rerun.baseline, rerun.current), against_test, self.plan.policy, first)


def _scaled(plan: Plan, suspect: FailedGroup, counted: CountedTrials) -> LaneScale:
    scale = lane_scale(plan, suspect)
    scale.update(counted.runs)
    return scale


def _passes(outcomes: Outcomes) -> Outcomes:
    return {cell: [Outcome(outcome.passed) for outcome in each] for cell, each in outcomes.items()}
