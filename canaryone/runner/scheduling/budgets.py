"""The run's budget and each task's."""

from collections.abc import Iterable

from canaryone.proxy.budget import Budget
from canaryone.proxy.traffic import logged_calls
from canaryone.runner.planning.plan import Plan
from canaryone.runner.planning.shards import Share
from canaryone.store.records import Trial
from canaryone.store.run_folder import RunFolder


class Budgets:
    def __init__(self, plan: Plan, share: Share) -> None:
        whose = "this shard's part of " if plan.options.shard else ""
        self.run = Budget(f"{whose}the run's budget", plan.budget and plan.budget * share.of_run)
        self._tasks = {
            name: Budget(f"{whose}the budget of task {name}", task.budget * share.of_task[name])
            for name, task in plan.tasks.items()
            if task.budget is not None
        }

    def covering(self, task: str | None) -> list[Budget]:
        return [self.run, *([self._tasks[task]] if task in self._tasks else [])]

    def charge_earlier_work(self, run: RunFolder, trials: Iterable[Trial]) -> None:
        """Count what was spent before a resume or by shards, trials that were cut short included."""
        logged: dict[str, float] = {}
        if run.traffic.exists():
            for name, call in logged_calls(run.traffic):
                trial_id = name.partition("/")[0]
                logged[trial_id] = logged.get(trial_id, 0) + (call.cost_usd or 0)
        for trial in trials:
            # The native route has no traffic, and a kill may have cut the log's end.
            stored = (trial.spend.cost_usd or 0) + sum(call.cost_usd or 0 for call in trial.judge_calls)
            logged[trial.id] = max(logged.get(trial.id, 0), stored)
        for trial_id, usd in logged.items():
            for budget in self.covering(trial_id.partition("@")[0]):
                budget.charge(usd)
