"""What each cell's results depend on: first as planned, then with what its traffic showed."""

import hashlib
import json

from pydantic import JsonValue

from canaryone.config.lanes import Lane
from canaryone.config.suite import Suite
from canaryone.config.tasks import Task
from canaryone.judge import RUBRIC_VERSION
from canaryone.model.fingerprint import Fingerprint
from canaryone.providers import routes
from canaryone.runner.planning.options import Options

# They decide how often a task runs, not how it goes.
_BOOKKEEPING = {"name", "tags", "runs", "budget"}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def task_hashes(suite: Suite, task: Task) -> dict[str, str]:
    definition = task.model_dump(mode="json", exclude_defaults=True, exclude=_BOOKKEEPING)
    if task.services:
        definition["services"] = {
            name: suite.config.services[name].model_dump(exclude_defaults=True) for name in task.services
        }
    if task.needs_worktree and suite.config.workspace.prepare:
        definition["prepare"] = suite.config.workspace.prepare
    return {key: digest(value) for key, value in definition.items()}


def judge_identity(judge: Lane | None) -> str | None:
    if judge is None:
        return None
    # A server's address may differ from machine to machine while the model behind it is the same.
    return f"{judge.model} on {judge.route or 'base_url'}, rubric {RUBRIC_VERSION}"


def lane_fingerprint(lane: Lane, options: Options) -> Fingerprint:
    pinned: dict[str, JsonValue] = {"temperature": options.temperature, "seed": options.seed}
    params = lane.params | {name: value for name, value in pinned.items() if value is not None}
    return Fingerprint(route=routes.describe(lane)[0], model=lane.model, params=params)
