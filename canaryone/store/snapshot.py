"""The committed results of one lane, and their form as a file."""

import json
from typing import Annotated, Literal

from pydantic import Field, JsonValue, ValidationError

from canaryone.errors import UsageError
from canaryone.gate import Outcome
from canaryone.record import Record
from canaryone.store.records import Spend

VERSION = 1


class Fingerprint(Record):
    """Everything that a cell's results depend on, as far as we can see it."""

    route: str
    model: str | None = None
    params: dict[str, JsonValue] = {}
    asked_models: list[str] = []
    served_models: list[str] = []
    served_by: list[str] = []
    agent: str | None = None
    """Its name and version."""
    judge: str | None = None
    """Its route, model and rubric version."""
    task: dict[str, str] = {}
    """A hash for each key of the task's definition."""
    context: dict[str, str] = {}
    """A hash for each context file, by its path from the config's folder."""
    commit: str | None = None


class RecordedTrial(Spend):
    status: Literal["pass", "fail"]
    judge: Annotated[float, Field(ge=0, le=100)] | None = None
    seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)]


class RecordedCell(Record):
    recorded_at: str
    fingerprint: Fingerprint
    judge_usd: float | None = None
    """What judging one trial cost on average."""
    trials: Annotated[list[RecordedTrial], Field(min_length=1)]

    def outcomes(self) -> list[Outcome]:
        """With the billed cost."""
        return [Outcome(trial.status == "pass", trial.cost_usd, trial.judge) for trial in self.trials]


class _Versioned(Record):
    version: int


class Snapshot(_Versioned):
    config: str
    """The config's path, from the folder of the snapshot."""
    lane: str
    cells: dict[str, RecordedCell]
    """By task."""


def encode(snapshot: Snapshot) -> bytes:
    """Sorted JSON with one line per trial and per context file, so that a diff of it can be reviewed."""
    return (_layout(snapshot.model_dump(mode="json", exclude_defaults=True), "") + "\n").encode()


def _layout(value: JsonValue, indent: str) -> str:
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines = (f"{inner}{_compact(key)}: {_layout(value[key], inner)}" for key in sorted(value))
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + _compact(item) for item in value) + f"\n{indent}]"
    return _compact(value)


def _compact(value: JsonValue) -> str:
    return json.dumps(value, sort_keys=True, allow_nan=False)


def decode(content: bytes, name: str) -> Snapshot:
    again = "Restore it from git, or delete it and run `canaryone record`."
    try:
        data = json.loads(content)
        if _Versioned.model_validate(data).version > VERSION:
            raise UsageError(f"A newer canaryone wrote {name}. Upgrade canaryone to read it.")
        return Snapshot.model_validate(data)
    except ValidationError as failure:
        error = failure.errors()[0]
        where = ".".join(map(str, error["loc"])) or "the top level"
        raise UsageError(f"{name} is not a snapshot: at {where}, {error['msg'].lower()}. {again}") from None
    except (ValueError, RecursionError) as error:
        cause = "holds an unresolved merge conflict" if b"\n=======" in content else f"is not JSON ({error})"
        raise UsageError(f"{name} {cause}. {again}") from None
