"""What each cell's results depend on: first as planned, then with what its traffic showed."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence

from pydantic import JsonValue

from canaryone.config.lanes import Lane
from canaryone.config.suite import Suite
from canaryone.config.tasks import Task
from canaryone.judge import RUBRIC_VERSION
from canaryone.providers import routes
from canaryone.runner.planning.options import Options
from canaryone.store.records import Trial
from canaryone.store.snapshot import Fingerprint

# They decide how often a task runs, not how it goes.
_BOOKKEEPING = {"name", "tags", "runs", "budget"}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def without_port(address: str) -> str:
    """A server that starts on a free port each time is still the same server."""
    return re.sub(r"(://[^/]+):\d+(?=/|$)", r"\1", address)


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


def with_traffic(planned: Fingerprint, trials: Sequence[Trial]) -> Fingerprint:
    calls = [call for trial in trials for call in trial.calls if call.protocol]
    reported = (model for trial in trials if not trial.calls for model in trial.spend.cold_tokens)
    return planned.model_copy(
        update={
            "asked_models": _distinct(call.asked_model for call in calls),
            "served_models": _distinct([*(call.served_model for call in calls), *reported]),
            "served_by": _distinct(call.served_by for call in calls),
        }
    )


def _distinct(names: Iterable[str | None]) -> list[str]:
    return sorted(set(filter(None, names)))
