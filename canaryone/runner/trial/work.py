"""The part of a trial that the task's kind decides: ask the model, run the command, or launch the agent."""

import asyncio
import time
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from canaryone.agents import AgentInput, AgentReport, driver_for
from canaryone.config.tasks import Task
from canaryone.cost.meter import Meter
from canaryone.errors import BudgetSpent
from canaryone.proxy.lane import LaneProxy
from canaryone.proxy.server import Access
from canaryone.runner.planning.plan import Plan
from canaryone.runner.processes.command import ProcessResult, run_process
from canaryone.runner.trial.missing import require_started
from canaryone.runner.trial.slots import Slot

T = TypeVar("T")


@dataclass
class Output:
    """What happened before the verifiers had their say."""

    answer: str = ""
    output: bytes = b""
    failure: str | None = None
    """Why the trial cannot pass, whatever the verifiers find."""
    timed_out: bool = False
    agent: AgentReport = field(default_factory=AgentReport)
    notes: list[str] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)


async def ask(plan: Plan, task: Task, proxy: LaneProxy, meter: Meter) -> Output:
    system = plan.system_prompts[task.system_file] if task.system_file else task.system
    messages = [{"role": "system", "content": system}] if system else []
    params = {name: value for name, value in task.params.items() if value is not None}
    body: dict[str, Any] = {
        **params,
        "messages": [*messages, {"role": "user", "content": task.ask}],
        "stream": True,
    }
    try:
        reply = await _supervised(proxy.call(meter, body), meter, plan.timeout(task))
    except BudgetSpent:
        return Output()
    if reply is None:
        return Output(timed_out=True)
    failure = None
    if reply.error:
        failure = meter.calls[-1].error
    elif not task.verify and reply.stop != "complete":
        failure = f"the reply did not end well: it stopped for {reply.stop}"
    elif not task.verify and not reply.text.strip():
        failure = "the reply was empty"
    return Output(reply.text, (reply.text or reply.refusal).encode(errors="replace"), failure)


async def run_command(plan: Plan, task: Task, slot: Slot, env: Mapping[str, str], meter: Meter) -> Output:
    assert task.run is not None
    ended = await _process(plan, task, task.run, b"", slot, env, meter)
    if ended is None:
        return Output()
    require_started(task.run, ended, None)
    failure = None if ended.returncode == 0 else f"the command exited with {ended.returncode}"
    return Output(ended.stdout.decode(errors="replace"), _printed(ended), failure, ended.timed_out)


async def run_agent(
    plan: Plan,
    task: Task,
    model: str | None,
    slot: Slot,
    env: Mapping[str, str],
    access: Access | None,
    meter: Meter,
) -> Output:
    assert task.agent is not None and task.prompt is not None
    driver = driver_for(task.agent)
    base_url, key = (access.base_url, access.key) if access else (None, None)
    brief = AgentInput(
        task.prompt, model, slot.cwd, slot.root, slot.scratch, env, base_url, key, plan.keys, task.env
    )
    launch = await asyncio.to_thread(driver.launch, brief)
    ended = await _process(plan, task, launch.command, launch.stdin, slot, launch.env, meter)
    if ended is None:
        return Output(notes=launch.notes, secrets=launch.secrets)
    # Agents exit 0 after an API error and 1 after good work, so their exit code decides nothing.
    report = await asyncio.to_thread(driver.report, launch, ended.returncode, ended.stdout, ended.stderr)
    return Output(
        report.answer,
        _printed(ended),
        report.gave_up,
        ended.timed_out,
        report,
        launch.notes + report.notes,
        launch.secrets,
    )


async def _process(
    plan: Plan,
    task: Task,
    command: str | list[str],
    stdin: bytes,
    slot: Slot,
    env: Mapping[str, str],
    meter: Meter,
) -> ProcessResult | None:
    process = run_process(
        command,
        cwd=slot.cwd,
        env=env,
        timeout=plan.timeout(task),
        stdin=stdin,
        uncounted=lambda: meter.waited_s,
    )
    return await _supervised(process, meter, None)


async def _supervised(work: Coroutine[Any, Any, T], meter: Meter, timeout: float | None) -> T | None:
    """None if a budget or the timeout stopped it. Time in the proxy's queue or backoff does not count."""
    started = time.monotonic()
    job, refusal = asyncio.create_task(work), asyncio.create_task(meter.refusal.wait())
    try:
        while not job.done() and not refusal.done():
            left = None if timeout is None else timeout + meter.waited_s - (time.monotonic() - started)
            if left is not None and left <= 0:
                break
            await asyncio.wait((job, refusal), timeout=left, return_when=asyncio.FIRST_COMPLETED)
        return job.result() if job.done() else None
    finally:
        refusal.cancel()
        if job.cancel():
            await asyncio.wait([job])


def _printed(ended: ProcessResult) -> bytes:
    return b"\n".join(filter(None, (ended.stdout, ended.stderr)))
