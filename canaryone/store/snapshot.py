"""The committed results of one lane, and their form as a file."""

import json

from pydantic import JsonValue, ValidationError

from canaryone.errors import UsageError
from canaryone.model.snapshot import Snapshot, Versioned

VERSION = 1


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
        if Versioned.model_validate(data).version > VERSION:
            raise UsageError(f"A newer canaryone wrote {name}. Upgrade canaryone to read it.")
        return Snapshot.model_validate(data)
    except ValidationError as failure:
        error = failure.errors()[0]
        where = ".".join(map(str, error["loc"])) or "the top level"
        raise UsageError(f"{name} is not a snapshot: at {where}, {error['msg'].lower()}. {again}") from None
    except (ValueError, RecursionError) as error:
        cause = "holds an unresolved merge conflict" if b"\n=======" in content else f"is not JSON ({error})"
        raise UsageError(f"{name} {cause}. {again}") from None
