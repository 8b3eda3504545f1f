"""An agent's own login, which it keeps on the `native` route."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from canaryone.config.keys import Keys

_SECRET_NAME = re.compile(r"(token|key|secret|headers)$", re.IGNORECASE)


@dataclass
class Login:
    variables: dict[str, str] = field(default_factory=dict)
    files: tuple[Path, ...] = ()
    """The user's own JSON files that hold it."""
    personal: bool = False
    """The login cannot be parted from the user's own folder, so the agent runs on that."""

    def __post_init__(self) -> None:
        self._at_launch = self._secrets_now()

    def secrets(self) -> list[str]:
        return sorted(self._at_launch | self._secrets_now())

    def notes(self, agent: str, variable: str) -> list[str]:
        if not self.personal:
            return []
        return [
            f"Personal settings applied: {agent} has no login that can be carried into a fresh folder, "
            f"so it ran on your own. To leave them out, set {variable}."
        ]

    def _secrets_now(self) -> set[str]:
        tables = [self.variables, *map(read_table, self.files)]
        return {secret for values in tables for secret in _secrets_in(values)}


def _secrets_in(values: dict[str, Any]) -> Iterator[str]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _secrets_in(value)
        elif isinstance(value, str) and _SECRET_NAME.search(name):
            yield value


def read_table(path: Path, parse: Callable[[str], Any] = json.loads) -> dict[str, Any]:
    """One of the agent's own files. If it is absent or broken, complaining is the agent's job."""
    try:
        return table(parse(path.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError):
        return {}


def table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def exported(keys: Keys, *variables: str) -> dict[str, str]:
    """Those that the agent would see if the user started it from their shell."""
    return {name: value for name in variables if (value := keys.environment.get(name, "").strip())}
