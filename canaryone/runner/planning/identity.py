"""A run's manifest, and the hashes that tell whether another process is working on the same run."""

import time
from collections.abc import Mapping

from canaryone.config.lanes import Lane
from canaryone.config.suite import Config
from canaryone.model.fingerprint import changed_keys, without_port
from canaryone.model.run import LaneInfo, Manifest, TaskInfo
from canaryone.providers import routes
from canaryone.runner.planning.fingerprint import digest
from canaryone.runner.planning.plan import Plan
from canaryone.runner.planning.tracked import tracked_ids

# They change how fast and how far a run goes, but no result.
_PACE = {"jobs": True, "budget": True, "defaults": {"budget"}, "tasks": {"__all__": {"budget"}}}
_OPTIONS = ("command", "runs", "timeout", "temperature", "seed", "disable_judge", "strictness")


def manifest_for(plan: Plan, start_ids: Mapping[str, str]) -> Manifest:
    """Its `run_id` is empty until the run has a folder."""
    suite, lines = plan.suite, plan.suite.task_lines()
    root = plan.checkout.root if plan.checkout else suite.folder
    tasks = {
        name: TaskInfo(kind=task.kind, text=plan.masker.text(getattr(task, task.kind)), line=lines[name])
        for name, task in plan.tasks.items()
    }
    sharded = plan.options.shard or plan.options.merge
    return Manifest(
        run_id="",
        command=plan.options.command,
        started_at=time.time(),
        config=suite.path.relative_to(root).as_posix(),
        commit=plan.commit,
        lanes={name: _lane_info(lane) for name, lane in plan.lanes.items()},
        tasks=tasks,
        judge=_lane_info(plan.judge) if plan.judge else None,
        budget_usd=plan.budget,
        baseline_ref=plan.options.baseline,
        shard=plan.options.shard,
        identity=_identity(plan, start_ids),
        shard_identity=_identity(plan, tracked_ids(plan) or start_ids) if sharded else {},
    )


def differences(ours: Manifest, theirs: Manifest) -> str | None:
    keys = changed_keys(ours.identity, theirs.identity)
    return f"the {' and the '.join(keys)} changed" if keys else None


def _identity(plan: Plan, start_ids: Mapping[str, str]) -> dict[str, str]:
    by_task = {task: fingerprint for (task, _), fingerprint in plan.fingerprints.items()}
    rule_files = [
        (plan.suite.folder / lane.model).read_bytes().hex()
        for lane in (*plan.lanes.values(), plan.judge)
        if lane and lane.simulated and lane.model
    ]
    identity = {
        "code": digest(
            [dict(start_ids), [fingerprint.context for fingerprint in by_task.values()], rule_files]
        ),
        "config": _config_digest(plan.suite.config),
        "options": digest([plan.cells, [getattr(plan.options, name) for name in _OPTIONS]]),
        "agent's version": digest([fingerprint.agent for fingerprint in by_task.values()]),
    }
    if plan.options.command == "test":
        recorded = [plan.baseline.cells[cell].model_dump_json() for cell in plan.cells]
        identity["baseline"] = digest([recorded, plan.baseline.gate.model_dump()])
    return identity


def _config_digest(config: Config) -> str:
    settings = config.model_dump(mode="json", exclude=_PACE)  # type: ignore[arg-type]
    for lane in (*settings["lanes"].values(), settings["judge"]):
        if lane and lane["base_url"]:
            lane["base_url"] = without_port(lane["base_url"])
    return digest(settings)


def _lane_info(lane: Lane) -> LaneInfo:
    route, router, provider = routes.describe(lane)
    return LaneInfo(
        route=route,
        router=router,
        provider=provider,
        model=lane.model,
        family=lane.family,
        simulated=lane.simulated,
        native=lane.native,
    )
