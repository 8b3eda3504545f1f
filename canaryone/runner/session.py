"""One run of `record`, `test` or `run`, from top to bottom."""

import asyncio
import errno
import tempfile
from contextlib import closing, suppress

from canaryone.cost.spend import usd_outside
from canaryone.errors import BudgetSpent, CanaryError, CannotRun, Exit
from canaryone.model.result import Result
from canaryone.model.run import Conclusion, Manifest
from canaryone.model.trial import CountedTrials
from canaryone.proxy.traffic import logged_calls
from canaryone.report.build import build_result, write_report
from canaryone.runner import preflight
from canaryone.runner.observer import Observer
from canaryone.runner.planning.identity import manifest_for
from canaryone.runner.planning.plan import Plan
from canaryone.runner.planning.shards import adopt, find_shards, share_of
from canaryone.runner.resume import holding, printed_to, run_to_resume
from canaryone.runner.rig import RunResources, open_resources, workspaces_for
from canaryone.runner.scheduling.demand import FixedRequests, GateRequests
from canaryone.runner.scheduling.executor import TrialExecutor
from canaryone.runner.scheduling.scheduler import Scheduler
from canaryone.runner.trial.attempt import passes_untouched
from canaryone.runner.trial.slots import WorktreePool
from canaryone.runner.verdict.blame import blame
from canaryone.runner.verdict.conclude import RunState, conclude
from canaryone.store.database import Database
from canaryone.store.run_folder import RunFolder


async def execute(plan: Plan, observer: Observer) -> Result:
    """Cancel it to interrupt the run: it then stores what it has, and returns a result with exit 130."""
    observer.stage("Preparing")
    result = None
    with closing(Database(plan.suite.folder)) as database, suppress(asyncio.CancelledError):
        async with workspaces_for(plan, printed_to(plan)) as workspaces:
            run, manifest = _open_run(plan, manifest_for(plan, workspaces.start_ids()))
            with holding(run):
                result = await _Session(plan, run, manifest, database, observer).execute(workspaces)
    # An interrupt that comes while the report is written or the worktrees go is too late to undo the run.
    if result is None:
        raise asyncio.CancelledError
    return result


def _open_run(plan: Plan, manifest: Manifest) -> tuple[RunFolder, Manifest]:
    if plan.options.resume:
        run = run_to_resume(plan.suite, manifest)
        return run, run.manifest().model_copy(update={"budget_usd": plan.budget})
    shards = find_shards(plan.options.merge, manifest) if plan.options.merge else []
    run = RunFolder.create(plan.suite.folder)
    adopt(shards, run)
    return run, manifest.model_copy(update={"run_id": run.path.name})


def _refusal(error: OSError) -> str:
    places = f"Make room in .canaryone and {tempfile.gettempdir()}"
    step = places if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Fix that"
    return f"The system refused: {error}. {step}, and run again with --resume."


class _Session:
    def __init__(
        self, plan: Plan, run: RunFolder, manifest: Manifest, database: Database, observer: Observer
    ) -> None:
        self.plan, self.run, self.manifest = plan, run, manifest
        self.database, self.observer = database, observer
        self.share = share_of(plan)
        self.budgets = self.share.budgets(plan)
        self.course = RunState()

    async def execute(self, workspaces: WorktreePool) -> Result:
        try:
            return await self._execute(workspaces)
        except OSError as error:
            raise CannotRun(_refusal(error)) from None

    async def _execute(self, workspaces: WorktreePool) -> Result:
        self._begin()
        try:
            async with open_resources(
                self.plan, self.run, workspaces, self.budgets, self.manifest.command
            ) as resources:
                await self._run_trials(resources)
        except* asyncio.CancelledError:
            self.course.stopped_by = Exit.INTERRUPTED
        except* (CanaryError, OSError) as group:
            self._stopped(group.exceptions[0])
        trials = self.run.trials()
        conclusion = conclude(self.plan, self.share, CountedTrials(trials), self.course)
        conclusion.other_cost_usd = usd_outside(trials, self.budgets.run.spent_usd)
        if self.plan.options.blame and conclusion.exit_code == Exit.REGRESSION:
            conclusion.blame = await blame(self.plan, self.run, conclusion, self.budgets, self.observer)
        return self._finish(conclusion)

    def _begin(self) -> None:
        self.run.conclusion_file.unlink(missing_ok=True)
        self.run.save(self.manifest)
        self.earlier = self.run.trials()
        self.budgets.charge_earlier_work(logged_calls(self.run.traffic), self.earlier)
        self.database.store_run(self.manifest)
        self.database.store_trials(self.manifest.run_id, self.earlier)
        self.observer.restored(self.earlier)

    async def _run_trials(self, resources: RunResources) -> None:
        plan = self.plan
        executor = TrialExecutor(resources, self.database)
        unjudged = [trial for trial in self.earlier if executor.wants_judging(trial)]
        counted = CountedTrials(trial for trial in self.earlier if not executor.wants_judging(trial))
        demand = (
            GateRequests(plan, self.share.places)
            if plan.options.command == "test"
            else FixedRequests(self.share.places)
        )
        if not plan.options.no_preflight and (unjudged or demand.unfinished(counted)):
            self.observer.stage("Checking the lanes")
            if problems := await preflight.problems_of(resources):
                self.course.failures += problems
                self.course.stopped_by = Exit.BUDGET if self.budgets.run.exhausted else Exit.CANNOT_RUN
                return
        if plan.options.command == "record" and plan.options.shard is None:
            await self._find_vacuous_tasks(resources)
        self.observer.stage("Running trials")
        scheduler = Scheduler(executor, demand, counted, plan.jobs, self.observer)
        self.course.halted = scheduler.halted
        await scheduler.run(unjudged)
        self.course.judge_ran_out_of_budget = executor.judge_ran_out_of_budget

    async def _find_vacuous_tasks(self, resources: RunResources) -> None:
        waiting = [task for task in self.plan.tasks.values() if task.kind == "prompt"]

        async def check_some() -> None:
            while waiting:
                if await passes_untouched(resources, task := waiting.pop(0)):
                    self.course.notes.append(
                        f"Task {task.name} proves nothing: its verifiers pass before the agent acts. "
                        "Add a check that fails until the work is done."
                    )

        if waiting:
            self.observer.stage("Trying the verifiers before any agent acts")
        async with asyncio.TaskGroup() as group:
            for _ in range(self.plan.jobs):
                group.create_task(check_some())

    def _stopped(self, error: BaseException) -> None:
        self.course.stopped_by = Exit.BUDGET if isinstance(error, BudgetSpent) else Exit.CANNOT_RUN
        message = _refusal(error) if isinstance(error, OSError) else str(error)
        self.course.failures.append(self.plan.masker.text(message))

    def _finish(self, conclusion: Conclusion) -> Result:
        self.observer.stage("Writing the report")
        trials = self.run.trials()
        self.run.save(conclusion)
        self.database.store_run(self.manifest, conclusion)
        result = build_result(self.run, self.manifest, trials, conclusion)
        write_report(self.run, result, trials)
        return result
