"""A run's manifest, and the hashes that tell whether another process is working on the same run."""

import time
from collections.abc import Mapping
from pathlib import Path

from canaryone.config.lanes import Lane
from canaryone.model.run import LaneInfo, Manifest, TaskInfo
from canaryone.model.snapshot import without_port
from canaryone.plan.fingerprint import digest
from canaryone.plan.plan import Plan
from canaryone.providers import routes
from canaryone.suite import Config
from canaryone.workspace.checkout import Checkout
from canaryone.workspace.context import context_hash
from canaryone.workspace.git import fields, git
from canaryone.workspace.layout import Layout

# They change how fast and how far a run goes, but no result.
_PACE = {"jobs": True, "budget": True, "defaults": {"budget"}, "tasks": {"__all__": {"budget"}}}
_OPTIONS = ("command", "runs", "timeout", "temperature", "seed", "disable_judge", "strictness")


def manifest_for(plan: Plan, start_ids: Mapping[str, str]) -> Manifest:
    """Its `run_id` is empty until the run has a folder."""
    suite, lines = plan.suite, plan.suite.task_lines()
    root = plan.root or suite.folder
    tasks = {
        name: TaskInfo(kind=task.kind, text=plan.masker.text(task.text), line=lines[name])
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
        shard_identity=_identity(plan, _tracked_ids(plan) or start_ids) if sharded else {},
    )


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
    if plan.gated:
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


def _tracked_ids(plan: Plan) -> dict[str, str]:
    """For each task with a worktree, an id that changes with its tracked files.

    It is what shards must have in common: each machine leaves logs and downloads of its own in its checkout.
    """
    setups = {name: task.setup for name, task in plan.tasks.items() if task.needs_worktree}
    if not (setups and plan.root and plan.commit):
        return {}
    today = _tracked_files_id(plan.root, Layout(plan.suite))
    commits = {ref: Checkout(plan.root).resolve(ref) for ref in set(setups.values()) if ref}
    return {name: digest([today, ref and commits[ref]]) for name, ref in setups.items()}


def _tracked_files_id(root: Path, layout: Layout) -> str:
    files = dict(line.split("\t", 1)[::-1] for line in fields(git("ls-files", "-z", "--stage", cwd=root)))
    for name in fields(git("ls-files", "-z", "--modified", cwd=root)):
        files[name] = context_hash((root / name).read_bytes()) if (root / name).is_file() else "gone"
    # The config and the snapshots are compared by what they mean.
    config = layout.path(layout.suite.path.name)
    return digest(
        {name: state for name, state in files.items() if name != config and not layout.is_snapshot(name)}
    )
