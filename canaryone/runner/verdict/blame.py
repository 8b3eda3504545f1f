"""`test --blame`: rerun the failing cells as they were, now, to tell the change from a drifting provider."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from canaryone.errors import CanaryError
from canaryone.gate import Cell, Outcome, decide
from canaryone.runner.observer import Observer
from canaryone.runner.planning.plan import Plan
from canaryone.runner.planning.selection import listed
from canaryone.runner.rig import open_rig, workspaces_for
from canaryone.runner.scheduling.budgets import Budgets
from canaryone.runner.scheduling.demand import Fixed, Gated
from canaryone.runner.scheduling.ledger import Ledger
from canaryone.runner.scheduling.performer import TrialPerformer
from canaryone.runner.scheduling.scheduler import Scheduler
from canaryone.runner.verdict.past import Past, Unrecoverable, past_of
from canaryone.store.manifest import Blame, Conclusion
from canaryone.store.run_folder import RunFolder

# A rerun gets as many trials as it took to show the regression, within these limits.
_FEWEST_RUNS, _MOST_RUNS = 6, 12

Health = Literal["recovered", "broken", "unsure"]
Suspect = tuple[Cell, ...]
"""Cells that failed together: one cell, or a lane whose cells failed only when pooled."""


async def blame(
    plan: Plan, run: RunFolder, conclusion: Conclusion, budgets: Budgets, observer: Observer
) -> Blame:
    spent_before = budgets.run.spent_usd
    inquiry = _Inquiry(plan, run, _suspects(plan, conclusion), budgets, observer)
    try:
        found = await inquiry.conduct(conclusion)
    except (Unrecoverable, CanaryError, OSError) as problem:
        found = Blame(cause="unclear", explanation=plan.masker.text(str(problem)))
    except asyncio.CancelledError:
        found = Blame(cause="unclear", explanation="The search was interrupted.")
    found.cost_usd = budgets.run.spent_usd - spent_before or None
    return found


def _suspects(plan: Plan, conclusion: Conclusion) -> list[Suspect]:
    failed = [found for found in conclusion.comparisons if found.verdict == "fail"]
    cells = [(found.task, found.lane) for found in failed if found.task]
    pooled = [found.lane for found in failed if not any(lane == found.lane for _, lane in cells)]
    return [*((cell,) for cell in cells), *(tuple(c for c in plan.cells if c[1] == lane) for lane in pooled)]


@dataclass
class _Inquiry:
    plan: Plan
    run: RunFolder
    suspects: list[Suspect]
    budgets: Budgets
    observer: Observer
    reruns: int = 0
    cut_short: str | None = None

    def __post_init__(self) -> None:
        self.tested = Ledger(self.run.trials())

    async def conduct(self, conclusion: Conclusion) -> Blame:
        cells = [cell for suspect in self.suspects for cell in suspect]
        past = await asyncio.to_thread(past_of, self.plan, cells)
        self.observer.stage(f"Blame: rerunning as of {past.commit[:8]}")
        health = await self._rerun(past.plan, self.suspects)
        then = f"With the files and config of {past.commit[:8]}"
        if all(state == "broken" for state in health.values()):
            explanation = f"{then}, {listed(cells)} fails too. The provider or the agent has drifted."
            return Blame(cause="drift", explanation=explanation)
        if not all(state == "recovered" for state in health.values()):
            return Blame(cause="unclear", explanation=f"{then}, {self._mixed(health)}.")
        files = await self._guilty_files(past)
        if files:
            detail = f"Putting back {' or '.join(files)} is enough to mend what it broke."
        elif self.cut_short:
            detail = f"The search for the file ended early: {self.cut_short}."
        else:
            others = [change.text for change in conclusion.changes if change.kind != "file"]
            detail = (
                f"No one context file explains it; look at {'; '.join(others) or 'the code that changed'}."
            )
        explanation = f"{then}, {listed(cells)} is as good as recorded, so this change did it. {detail}"
        return Blame(cause="change", files=files, explanation=explanation)

    def _mixed(self, health: Mapping[Suspect, Health]) -> str:
        if self.cut_short:
            return f"the rerun could not finish: {self.cut_short}"
        words = {
            "recovered": "recovers",
            "broken": "fails too",
            "unsure": "neither clearly recovers nor fails",
        }
        groups = {state: [c for s, h in health.items() if h == state for c in s] for state in words}
        return "; ".join(f"{listed(cells)} {words[state]}" for state, cells in groups.items() if cells)

    async def _guilty_files(self, past: Past) -> list[str]:
        guilty: list[str] = []
        unexplained = list(self.suspects)
        for name, old in past.files.items():
            suspects = [suspect for suspect in unexplained if old.cells.intersection(suspect)]
            if not suspects or self.cut_short:
                continue
            self.observer.stage(f"Blame: putting back {name}")
            health = await self._rerun(replace(self.plan, overlay={old.path: old.content}), suspects)
            if mended := [suspect for suspect in suspects if health[suspect] == "recovered"]:
                guilty.append(name)
                unexplained = [suspect for suspect in unexplained if suspect not in mended]
        return guilty

    async def _rerun(self, plan: Plan, suspects: Sequence[Suspect]) -> dict[Suspect, Health]:
        places = {cell: range(self._runs(suspect)) for suspect in suspects for cell in suspect}
        plan = replace(plan, cells=list(places))
        self.reruns += 1
        folder = RunFolder(self.run.path / "blame" / str(self.reruns))
        folder.path.mkdir(parents=True, exist_ok=True)
        ledger = Ledger()
        async with (
            workspaces_for(plan) as workspaces,
            open_rig(plan, folder, workspaces, self.budgets, f"blame{self.reruns}") as rig,
        ):
            scheduler = Scheduler(TrialPerformer(rig, None), Fixed(places), ledger, plan.jobs, Observer())
            await scheduler.run()
        self.cut_short = next((halt.reason.rstrip(".") for halt in scheduler.halted.values()), None)
        return {suspect: self._health(plan, suspect, ledger) for suspect in suspects}

    def _runs(self, suspect: Suspect) -> int:
        tested = min(len(self.tested.runs[cell]) for cell in suspect)
        return min(max(tested, -(-_FEWEST_RUNS // len(suspect)), 2), _MOST_RUNS)

    def _health(self, plan: Plan, suspect: Suspect, ledger: Ledger) -> Health:
        """Recovered: no worse than recorded, and clearly better than what was just tested."""
        if any(len(ledger.runs[cell]) < self._runs(suspect) for cell in suspect):
            return "unsure"
        rerun = Gated(replace(plan, cells=list(suspect)), suspect)
        rerun.decide(ledger.runs)
        if self._worse(rerun.baseline, rerun.current, strictly=False):
            return "broken"
        # Today's scale, so that both sides of the second comparison are priced alike.
        today = replace(self.plan, cells=list(suspect))
        again, tested = Gated(today, suspect), Gated(today, suspect)
        again.decide(ledger.runs)
        tested.decide(self.tested.runs)
        if again.scales[suspect[0][1]].scale != tested.scales[suspect[0][1]].scale:
            return "unsure"
        return "recovered" if self._worse(again.current, tested.current, strictly=True) else "unsure"

    def _worse(
        self, before: Mapping[Cell, list[Outcome]], now: Mapping[Cell, list[Outcome]], strictly: bool
    ) -> bool:
        runs = min(len(outcomes) for outcomes in now.values())
        policy = replace(self.plan.policy, runs=runs, strictness="strict" if strictly else "normal")
        return runs > 0 and decide(before, {cell: now[cell][:runs] for cell in now}, policy).regressed
