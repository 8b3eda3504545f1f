"""The files and config that a baseline was recorded with, recovered from git."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from canaryone.config.suite import Suite
from canaryone.gate import Cell
from canaryone.runner.planning.baseline import suite_at
from canaryone.runner.planning.fingerprint import task_hashes
from canaryone.runner.planning.plan import Plan
from canaryone.store.changes import changed_keys
from canaryone.store.snapshot_files import snapshot_path
from canaryone.workspace.checkout import Checkout
from canaryone.workspace.context import context_hash


class Unrecoverable(Exception):
    """Git does not hold what the snapshot was recorded with."""


@dataclass(frozen=True)
class OldFile:
    path: Path
    content: bytes | None
    cells: set[Cell]
    """Those that now get another version of it."""


@dataclass(frozen=True)
class Past:
    commit: str
    plan: Plan
    """Runs the cells as they were. A sim lane's rule file stands for the provider, so it stays today's."""
    files: dict[str, OldFile]
    """The context files that have changed since."""


def past_of(plan: Plan, cells: Sequence[Cell]) -> Past:
    if (checkout := plan.checkout) is None:
        raise Unrecoverable("This folder is in no git repository, so the baseline's files cannot be found.")
    commit = plan.baseline.commit or _last_recorded(checkout, plan.suite, cells)
    then = replace(plan, suite=_suite_then(plan, checkout, commit, cells), cells=list(cells))
    files = _old_files(plan, checkout, commit, cells)
    # The old config may name other context files than today's does.
    every = files | _old_files(then, checkout, commit, cells)
    return Past(commit, replace(then, overlay={old.path: old.content for old in every.values()}), files)


def _last_recorded(checkout: Checkout, suite: Suite, cells: Sequence[Cell]) -> str:
    logs = [checkout.log(snapshot_path(suite, lane), 1) for lane in {lane for _, lane in cells}]
    if not all(logs):
        raise Unrecoverable(
            "The snapshot is not committed, so the files that it was made with cannot be found."
        )
    return max((log[0] for log in logs), key=lambda commit: commit.date).sha


def _suite_then(plan: Plan, checkout: Checkout, commit: str, cells: Sequence[Cell]) -> Suite:
    suite = suite_at(checkout, commit, plan.suite)
    for task, lane in cells:
        recorded = plan.baseline.cells[task, lane].fingerprint
        if not (
            suite
            and task in suite.tasks
            and lane in suite.lanes
            and task_hashes(suite, suite.tasks[task]) == recorded.task
            and suite.lanes[lane].model == recorded.model
        ):
            raise _mismatch("The config", commit)
    assert suite is not None
    tasks = {
        name: task.model_copy(update={"setup": task.setup or commit}) if task.needs_worktree else task
        for name, task in suite.tasks.items()
    }
    return replace(suite, tasks=tasks)


def _old_files(plan: Plan, checkout: Checkout, commit: str, cells: Sequence[Cell]) -> dict[str, OldFile]:
    files: dict[str, OldFile] = {}
    for cell in cells:
        recorded = plan.baseline.cells[cell].fingerprint.context
        for name in changed_keys(recorded, plan.fingerprints[cell].context):
            if name not in files:
                path = Path(os.path.normpath(plan.suite.folder / name))
                files[name] = OldFile(path, checkout.read(commit, path), set())
            content = files[name].content
            if name in recorded and (content is None or context_hash(content) != recorded[name]):
                raise _mismatch(name, commit)
            files[name].cells.add(cell)
    return files


def _mismatch(what: str, commit: str) -> Unrecoverable:
    return Unrecoverable(
        f"{what} at {commit[:8]} is not what the snapshot was recorded with, so the baseline cannot be run "
        "again. Commit a snapshot together with the files that it was recorded from."
    )
