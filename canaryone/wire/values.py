"""Checked access to JSON that someone else wrote."""

from typing import Any, TypeVar

import orjson

from canaryone.wire.model import Json

T = TypeVar("T")

# What reading a value of the wrong shape raises. Each reader turns these into its own error, once.
MALFORMED = (AttributeError, LookupError, RecursionError, TypeError, ValueError)
_MAX_COUNT = 2**40
_ENVELOPE_DEPTH = 16
_SURELY_SHALLOW = 400  # Each level of nesting takes two characters, and orjson writes 254 levels.


def need(value: Any, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")
    return value


def maybe(value: Any, kind: type[T]) -> T | None:
    return None if value is None else need(value, kind)


def objects(value: Any) -> list[Json]:
    """A list of objects that may be null."""
    return [need(item, dict) for item in maybe(value, list) or ()]


def dig(value: Any, *keys: str) -> Any:
    """A nested value, or None if any step is missing."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def label(value: Any) -> str | None:
    """A name or an id, where a wrong type is not worth failing a reply for."""
    return value if isinstance(value, str) and value else None


def count(*candidates: Any) -> int | None:
    """The first candidate that is a token count."""
    return next((int(n) for n in candidates if type(n) in (int, float) and 0 <= n < _MAX_COUNT), None)


def total(*counts: int | None) -> int | None:
    """The sum of the known counts, or None if none is known."""
    known = [n for n in counts if n is not None]
    return sum(known) if known else None


def present(**fields: Any) -> Json:
    """An object without its null fields."""
    return {key: value for key, value in fields.items() if value is not None}


def to_text(value: Any) -> str:
    return orjson.dumps(value).decode()


def shallow(value: T) -> T:
    """orjson reads deeper nesting than it can write, so check whatever is kept to be sent on."""
    wrapped: Any = value
    for _ in range(_ENVELOPE_DEPTH):
        wrapped = [wrapped]
    orjson.dumps(wrapped)
    return value


def parse_object(text: str) -> Json | None:
    try:
        value = orjson.loads(text)
        if len(text) > _SURELY_SHALLOW:
            shallow(value)
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return None
    return value if isinstance(value, dict) else None
