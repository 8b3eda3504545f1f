"""One trial, from start to end."""

import re
import shutil
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from canaryone.config.keys import Masker
from canaryone.config.tasks import Task
from canaryone.cost.spend import metered_spend, reported_spend
from canaryone.errors import SetupFailed
from canaryone.model.outcomes import Cell
from canaryone.model.trial import CheckResult, Halt, Trial, trial_id
from canaryone.runner.planning.environment import trial_variables
from canaryone.runner.rig import RunResources
from canaryone.runner.trial import work as kinds
from canaryone.runner.trial.missing import MissingProgram
from canaryone.runner.trial.services import running
from canaryone.runner.trial.slots import Slot
from canaryone.runner.trial.status import Ending, ending, one_line
from canaryone.runner.trial.verifiers import verify
from canaryone.runner.trial.work import Output

_FULL_DISK_BYTES = 1 << 20
_SHORT_DISK_BYTES = 1 << 30
_NO_SPACE = re.compile(rb"no space left on device", re.IGNORECASE)
_UNPRICED = Halt(
    "the agent has no price for its model, so a budget cannot hold. Remove the budget, or use a priced lane"
)


@dataclass
class Evidence:
    """What a trial leaves for people and the judge to read."""

    work: Output = field(default_factory=Output)
    diff: bytes = b""
    tampered: list[str] = field(default_factory=list)
    checks: list[CheckResult] = field(default_factory=list)


class Attempt:
    def __init__(self, resources: RunResources, cell: Cell, index: int, attempt: int) -> None:
        self.resources, self.plan = resources, resources.plan
        self.cell, self.index, self.attempt = cell, index, attempt
        self.task, self.lane = self.plan.tasks[cell.task], self.plan.lanes[cell.lane]
        self.id = trial_id(*cell, index, attempt)
        self.meter = resources.meter(self.id, self.task.name)
        self.evidence = Evidence()
        self.verified = False
        """Its outcome is known, although its services may still be stopping."""

    @property
    def masker(self) -> Masker:
        secrets = self.evidence.work.secrets
        return Masker([*self.plan.masker.secrets, *secrets]) if secrets else self.plan.masker

    async def run(self) -> tuple[Trial, Halt | None]:
        self.started_at = time.time()
        try:
            if self.task.needs_worktree:
                async with self.resources.workspaces.lease(self.task) as slot:
                    self.started_at = time.time()
                    await self._in_worktree(slot)
            else:
                self.evidence.work = await self._ask()
                await self._verify(None, {})
            return self.outcome()
        except SetupFailed as failure:
            self.evidence.work.output += str(failure).encode(errors="replace")
            end = Ending("error", f"set-up failed: {failure}", last=isinstance(failure, MissingProgram))
            return self._record(end)

    def outcome(self) -> tuple[Trial, Halt | None]:
        work, checks, timeout = self.evidence.work, self.evidence.checks, self.plan.timeout(self.task)
        return self._record(ending(work, checks, self.meter, native=self.lane.native, timeout=timeout))

    async def _ask(self) -> Output:
        return await kinds.ask(self.plan, self.task, self.resources.proxies[self.cell.lane], self.meter)

    async def _in_worktree(self, slot: Slot) -> None:
        plan, task, evidence = self.plan, self.task, self.evidence
        # Services may call the model, so they start with the token; they outlive it for the verifiers.
        async with AsyncExitStack() as services, AsyncExitStack() as token:
            access = None
            if not self.lane.native:
                access = await token.enter_async_context(
                    self.resources.proxies[self.cell.lane].access(self.meter)
                )
            ours = {
                "CANARYONE_TASK": task.name,
                "CANARYONE_LANE": self.cell.lane,
                **(access.env if access else {}),
            }
            env = await start_services(self.resources, services, task, slot, ours, self.id)
            if task.kind == "ask":
                evidence.work = await self._ask()
            elif task.kind == "run":
                evidence.work = await kinds.run_command(plan, task, slot, env, self.meter)
            else:
                model = None if self.lane.simulated else self.lane.model
                evidence.work = await kinds.run_agent(plan, task, model, slot, env, access, self.meter)
            await token.aclose()
            evidence.diff = await slot.diff()
            evidence.tampered = await slot.restore_for_verifiers()
            await self._verify(slot, env)
            self._require_space()
            self.verified = True

    def _require_space(self) -> None:
        work, checks, home = self.evidence.work, self.evidence.checks, self.resources.workspaces.home
        failed = [check.output.encode(errors="replace") for check in checks if not check.passed]
        # A program that meets a full disk often removes what it had written, and so makes room again.
        complained = (failed or work.failure) and any(map(_NO_SPACE.search, [work.output, *failed]))
        if shutil.disk_usage(home).free < (_SHORT_DISK_BYTES if complained else _FULL_DISK_BYTES):
            raise SetupFailed(f"the disk that holds {home.parent} is full. Free some space, or set TMPDIR")

    async def _verify(self, slot: Slot | None, env: dict[str, str]) -> None:
        work = self.evidence.work
        if not (work.failure or work.timed_out or self.meter.refused):
            task = self.task.model_copy(update={"timeout": self.plan.timeout(self.task)})
            self.evidence.checks = await verify(task, work.answer, slot, env, self.masker, self.evidence.diff)

    def _record(self, end: Ending) -> tuple[Trial, Halt | None]:
        work, masker = self.evidence.work, self.masker
        if self.lane.native:
            spend = reported_spend(work.agent.cost_usd, work.agent.tokens, work.agent.models)
            for budget in self.meter.budgets:
                budget.charge(spend.cost_usd or 0)
        else:
            spend = metered_spend(self.meter.calls, self.resources.price_lists[self.cell.lane])
        reason = one_line(masker.text(end.reason)) if end.reason else None
        trial = Trial(
            task=self.task.name,
            lane=self.cell.lane,
            index=self.index,
            attempt=self.attempt,
            status=end.status,
            reason=reason,
            started_at=self.started_at,
            duration_s=round(time.time() - self.started_at, 3),
            spend=spend,
            calls=self.meter.calls,
            checks=self.evidence.checks,
            tampered=self.evidence.tampered,
            notes=work.notes,
        )
        if end.last and reason:
            return trial, Halt(reason, budget=bool(self.meter.refused))
        return trial, _UNPRICED if self._escapes_its_budget() else None

    def _escapes_its_budget(self) -> bool:
        report = self.evidence.work.agent
        unpriced = self.lane.native and report.tokens is not None and report.cost_usd is None
        return unpriced and any(budget.cap_usd is not None for budget in self.meter.budgets)


async def start_services(
    resources: RunResources, stack: AsyncExitStack, task: Task, slot: Slot, ours: dict[str, str], name: str
) -> dict[str, str]:
    """Start the task's services, and return the environment of everything else that runs in the slot."""
    masker = resources.plan.masker
    env = trial_variables(slot.env, task.env, ours, masker)
    if not task.services:
        return env
    services = {service: resources.plan.suite.config.services[service] for service in task.services}
    logs = resources.run.files(name).folder
    ports = await stack.enter_async_context(running(services, slot.cwd, env, logs, masker))
    return trial_variables(slot.env, task.env, {**ours, **ports}, masker)


async def passes_untouched(resources: RunResources, task: Task) -> bool:
    """Whether the verifiers pass although no agent has done anything."""
    try:
        async with resources.workspaces.lease(task) as slot, AsyncExitStack() as services:
            env = await start_services(resources, services, task, slot, {}, f"{task.name}+untouched")
            await slot.restore_for_verifiers()
            return all(check.passed for check in await verify(task, "", slot, env, resources.plan.masker))
    except SetupFailed:
        # The task's trials will meet the same failure, and report it.
        return False
