"""What a run will do. Everything that can be refused for free is refused here."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from canaryone.agents import driver_for
from canaryone.config.keys import Keys, Masker
from canaryone.config.lanes import Lane
from canaryone.config.suite import Suite
from canaryone.config.tasks import Task
from canaryone.errors import CannotRun, UsageError
from canaryone.gate import Policy, can_fail
from canaryone.model.fingerprint import Fingerprint
from canaryone.model.outcomes import Cell
from canaryone.providers import prices, routes
from canaryone.proxy.pricing import list_price
from canaryone.runner.planning.baseline import Baseline, load_baseline
from canaryone.runner.planning.environment import child_variables
from canaryone.runner.planning.fingerprint import judge_identity, lane_fingerprint, task_hashes
from canaryone.runner.planning.options import Options
from canaryone.runner.planning.policy import policy_for
from canaryone.runner.planning.selection import select
from canaryone.workspace.checkout import Checkout
from canaryone.workspace.context import context_hashes


@dataclass(frozen=True)
class Plan:
    suite: Suite
    options: Options
    keys: Keys
    checkout: Checkout | None
    cells: list[Cell]
    baseline: Baseline
    """For `record` and `run`, whatever the snapshot has of these cells; it only feeds the estimate."""
    overlay: Mapping[Path, bytes | None] = field(default_factory=dict)
    """Context files that trials get in place of the working tree's; None removes one."""

    @cached_property
    def tasks(self) -> dict[str, Task]:
        return {task: self.suite.tasks[task] for task, _ in self.cells}

    @cached_property
    def lanes(self) -> dict[str, Lane]:
        return {lane: self.suite.lanes[lane] for _, lane in self.cells}

    @property
    def judge(self) -> Lane | None:
        # The judge reads metered traffic, and the native route has none.
        metered = not all(lane.native for lane in self.lanes.values())
        return self.suite.config.judge if metered and not self.options.disable_judge else None

    @property
    def simulated(self) -> bool:
        return all(lane.simulated for lane in self.lanes.values())

    @property
    def jobs(self) -> int:
        return self.options.jobs or self.suite.config.jobs

    @property
    def budget(self) -> float | None:
        return self.options.budget or self.suite.config.budget

    @property
    def policy(self) -> Policy:
        return policy_for(self.baseline.gate, self.options)

    def runs(self, task: str) -> int:
        """Trials per cell, where the gate does not decide that."""
        return self.options.runs or self.tasks[task].runs

    def timeout(self, task: Task) -> float:
        return self.options.timeout or task.timeout

    @cached_property
    def masker(self) -> Masker:
        return routes.masker(self.suite, self.keys)

    @cached_property
    def environment(self) -> dict[str, str]:
        return child_variables(self.suite, self.keys)

    @cached_property
    def commit(self) -> str | None:
        return self.checkout.head() if self.checkout else None

    @cached_property
    def system_prompts(self) -> dict[str, str]:
        """By `system_file`, read once so that an edit during the run cannot split it in two."""
        files = {task.system_file: name for name, task in self.tasks.items() if task.system_file}
        return {file: self._read_system_file(file, task) for file, task in files.items()}

    @cached_property
    def fingerprints(self) -> dict[Cell, Fingerprint]:
        """As far as they are known before any call."""
        context = context_hashes(self.suite, list(self.tasks.values()))
        agents = {task.agent.model_dump_json(): task.agent for task in self.tasks.values() if task.agent}
        versions = {
            key: driver_for(agent).identify(self.environment, self.suite.folder)
            for key, agent in agents.items()
        }
        lanes = {name: lane_fingerprint(lane, self.options) for name, lane in self.lanes.items()}
        for name, lane in self.lanes.items():
            lanes[name].judge = None if lane.native else judge_identity(self.judge)
        tasks = {
            name: {
                "agent": versions[task.agent.model_dump_json()] if task.agent else None,
                "task": task_hashes(self.suite, task),
                "context": context[name],
                "commit": self.commit,
            }
            for name, task in self.tasks.items()
        }
        return {cell: lanes[cell.lane].model_copy(update=tasks[cell.task]) for cell in self.cells}

    def _read_system_file(self, file: str, task: str) -> str:
        path = Path(os.path.normpath(self.suite.folder / file))
        try:
            content = self.overlay[path] if path in self.overlay else path.read_bytes()
            return (content or b"").decode("utf-8-sig")
        except OSError as error:
            problem = f"cannot read {file}: {error.strerror}. Paths start at the config's folder."
        except UnicodeDecodeError:
            problem = f"{file} is not UTF-8 text. Save it as UTF-8."
        raise self.suite.error(("tasks", list(self.suite.tasks).index(task), "system_file"), problem)


def make_plan(suite: Suite, options: Options) -> Plan:
    routes.check_routes(suite)
    cells = select(suite, options)
    checkout = Checkout.of(suite.folder)
    baseline = load_baseline(suite, cells, options, checkout)
    plan = Plan(suite, options, Keys.load(suite.folder), checkout, cells, baseline)
    _check_cells(plan)
    if options.command == "test":
        _check_gate(plan)
    prices.refresh([*plan.lanes.values(), *filter(None, [plan.judge])], plan.keys)
    _check_budget(plan)
    _check_destinations(suite, options)
    # Both read files and can refuse, which must happen now.
    _ = plan.system_prompts, plan.fingerprints
    return plan


def _check_cells(plan: Plan) -> None:
    for task_name, lane_name in plan.cells:
        task, lane = plan.tasks[task_name], plan.lanes[lane_name]
        if lane.native and task.kind != "prompt":
            advice = "Leave one of them out with --task or --lane."
            if not plan.suite.config.lanes:
                advice = "Add a lane, like `lanes: {openai: {route: direct:openai}}`."
            problem = f"the native route runs only `prompt` tasks, and {task_name} is a `{task.kind}` task."
        elif task.kind == "ask" and not lane.model and "model" not in task.params:
            problem = f"task {task_name} asks a model directly, but lane {lane_name} names none."
            advice = "Add `model` to the lane."
        else:
            continue
        raise plan.suite.error(("tasks", list(plan.suite.tasks).index(task_name)), f"{problem} {advice}")


def _check_destinations(suite: Suite, options: Options) -> None:
    """These are written last, when the money has been spent."""
    folders = [path.absolute().parent for path in options.outputs if not path.exists()]
    if options.command == "record" and options.shard is None:
        folders.append(suite.snapshot_folder)
    for folder in folders:
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise UsageError(f"{nearest} is not a folder that you can write to. Fix that, or name another.")


def _check_gate(plan: Plan) -> None:
    recorded = plan.baseline.cells
    if not can_fail({cell: recorded[cell].outcomes() for cell in plan.cells}, plan.policy):
        advice = "Raise --runs or drop it, or record" if plan.options.runs else "Record"
        raise UsageError(
            "No outcome could fail this run: it has too few trials, or the snapshot has too few passes. "
            f"{advice} a stronger baseline with `canaryone record --runs 10`."
        )
    judged = any(recorded[cell].fingerprint.judge and not plan.lanes[cell.lane].native for cell in plan.cells)
    if judged and plan.judge is None and not plan.options.disable_judge:
        raise CannotRun(
            "The snapshot was judged, but the config has no judge now, so quality would go unchecked. "
            "Put `judge` back, pass --disable-judge, or record again."
        )


def _check_budget(plan: Plan) -> None:
    for task_name, lane_name in plan.cells:
        task, lane = plan.tasks[task_name], plan.lanes[lane_name]
        if plan.budget is None and task.budget is None:
            continue
        if not lane.native:
            _require_price(plan, lane, ("lanes", lane_name))
        elif not (task.agent and task.agent.name == "claude-code"):
            raise plan.suite.error(
                ("lanes", lane_name),
                f"the agent of task {task_name} reports no cost on the native route, so a budget cannot "
                "hold. Remove the budget, or use a lane with a price.",
            )
        if plan.judge:
            _require_price(plan, plan.judge, ("judge",))


def _require_price(plan: Plan, lane: Lane, location: tuple[str, ...]) -> None:
    # On a route without `model`, the price depends on each call, and the proxy checks it then.
    if (lane.model or not lane.route) and list_price(lane, lane.model, plan.suite.folder) is None:
        raise plan.suite.error(
            location,
            f"{location[-1]} has no known price, so a budget cannot hold. "
            "Add `price: {input: ..., output: ...}` in USD per million tokens, or remove the budget.",
        )
