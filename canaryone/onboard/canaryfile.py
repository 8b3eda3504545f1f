"""Convert the config of canaryfile, another gate for coding agents."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from canaryone.config import yaml_tree
from canaryone.config.validation import validate
from canaryone.onboard.draft import Draft, DraftTask, unique_name

_PLACEHOLDERS = {"{{prompt}}": '"$(cat "$CANARYONE_PROMPT_FILE")"', "{{workdir}}": '"$PWD"'}
_PLACEHOLDER = re.compile(r"(\{\{(?:prompt|workdir)\}\})")
_READY_WITHIN = "30s"


class _CanaryfileSection(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


class _CanaryfileAgent(_CanaryfileSection):
    adapter: Literal["claude-code", "codex", "custom"]
    model: str | None = None
    timeout: str = "300s"
    command: str | None = None


class _CanaryfileDefaults(_CanaryfileSection):
    runs: int = 5
    budget: Annotated[float, Field(ge=0)] = 0.5


class _CanaryfileStats(_CanaryfileSection):
    slack: float | None = None
    cost_multiplier: Annotated[float, Field(ge=1)] = Field(1.5, alias="costMultiplier")


class _CanaryfileCheck(_CanaryfileSection):
    run: str


class _CanaryfileTask(_CanaryfileSection):
    name: str
    prompt: str
    setup: str | None = None
    services: list[str] = []
    verify: list[_CanaryfileCheck]
    runs: int | None = None
    budget: Annotated[float, Field(ge=0)] | None = None
    tags: list[str] = []


class _CanaryfileService(_CanaryfileSection):
    start: str
    ready: str
    stop: str | None = None


class _Canaryfile(_CanaryfileSection):
    version: Annotated[int, Field(ge=1, le=1)]
    agent: _CanaryfileAgent
    defaults: _CanaryfileDefaults = _CanaryfileDefaults()
    stats: _CanaryfileStats = _CanaryfileStats()
    tasks: list[_CanaryfileTask]
    services: dict[str, _CanaryfileService] = {}


def convert(path: Path, lanes: dict[str, dict[str, Any]]) -> Draft:
    """Without `lanes` the agent stays on its own login, as it was."""
    document = yaml_tree.read(path)
    old = validate(_Canaryfile, document)
    if old.agent.adapter == "custom" and not old.agent.command:
        raise document.error(document.line(("agent",)), "the custom adapter has no `command`. Add one.")
    notes = [f"`{key}` is not a key of canaryfile, and was dropped." for key in _unknown_keys(old)]
    # On its own login, only Claude Code says what it spent.
    keep_budgets = old.agent.adapter == "claude-code" and not lanes
    sections = {
        # canaryfile runs one trial at a time, so its services may listen on fixed ports.
        "jobs": 1 if old.services else None,
        "defaults": _defaults(old, keep_budgets),
        "lanes": lanes or {"native": _present(route="native", model=_model(old.agent))},
        "gate": _present(slack=old.stats.slack, cost_tolerance=round(old.stats.cost_multiplier - 1, 6)),
        "services": {name: _service(service) for name, service in old.services.items()},
    }
    tasks = [DraftTask(_task(task, keep_budgets)) for task in old.tasks]
    notes += [*_rename_invalid(tasks), *_differences(old, keep_budgets, bool(lanes))]
    return Draft(sections, tasks, notes)


def _rename_invalid(tasks: list[DraftTask]) -> Iterator[str]:
    taken = {task.values["name"] for task in tasks}
    for task in tasks:
        if not re.fullmatch(r"[A-Za-z0-9._-]+", old := task.values["name"]):
            task.values["name"] = new = unique_name(old, taken)
            taken.add(new)
            yield f"The task `{old}` is now `{new}`: a name holds only letters, digits, `.`, `-` and `_`."


def _present(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, [])}


def _model(agent: _CanaryfileAgent) -> str | None:
    return None if agent.model == "default" or agent.adapter == "custom" else agent.model


def _defaults(old: _Canaryfile, keep_budgets: bool) -> dict[str, Any]:
    agent = old.agent
    return _present(
        runs=old.defaults.runs,
        timeout=agent.timeout,
        budget=(old.defaults.budget or None) if keep_budgets else None,
        agent={"command": _shell_line(agent.command or "")} if agent.adapter == "custom" else agent.adapter,
    )


def _shell_line(template: str) -> str:
    """canaryfile splits its template at spaces and uses no shell, so every other character is literal."""
    words = (filter(None, _PLACEHOLDER.split(word)) for word in template.split())
    return " ".join("".join(_PLACEHOLDERS.get(part) or shlex.quote(part) for part in word) for word in words)


def _task(task: _CanaryfileTask, keep_budgets: bool) -> dict[str, Any]:
    values = _present(**task.model_dump(include=set(_CanaryfileTask.model_fields)))
    values["verify"] = [{"run": step.run} for step in task.verify]
    if not (keep_budgets and task.budget):
        values.pop("budget", None)
    return values


def _service(service: _CanaryfileService) -> dict[str, Any]:
    return _present(start=service.start, ready=service.ready, stop=service.stop, timeout=_READY_WITHIN)


def _unknown_keys(value: object, prefix: str = "") -> list[str]:
    if isinstance(value, _CanaryfileSection):
        known = {name: getattr(value, name) for name in type(value).model_fields}
        return [prefix + key for key in value.model_extra or ()] + _unknown_keys(known, prefix)
    if isinstance(value, list):
        value = dict(enumerate(value))
    items = value.items() if isinstance(value, dict) else ()
    return [key for name, item in items for key in _unknown_keys(item, f"{prefix}{name}.")]


def _differences(old: _Canaryfile, keep_budgets: bool, own_lanes: bool) -> list[str]:
    agent = old.agent
    zero_budget = 0 in (old.defaults.budget, *(task.budget for task in old.tasks))
    candidates = {
        "`budget` did not carry over: a cap needs a known cost. Add it on priced lanes.": not keep_budgets,
        "`budget: 0` did not carry over: a cap must be above 0.": keep_budgets and zero_budget,
        "`agent.model` did not carry over: name it in a lane, or in the agent's command.": (
            agent.model not in (None, "default") and (own_lanes or agent.adapter == "custom")
        ),
        "`agent.command` was dropped: only the custom adapter used it.": agent.command
        and agent.adapter != "custom",
        "Once each service listens on $PORT, remove `jobs: 1` to run trials at once.": old.services,
        "Snapshots do not carry over: `canaryone record` makes new ones.": True,
    }
    return [note for note, applies in candidates.items() if applies]
