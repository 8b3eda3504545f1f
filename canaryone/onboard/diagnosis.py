"""The outcome of one check."""

from dataclasses import dataclass
from typing import Literal

from canaryone.errors import Exit

STATE_STYLES = {"ok": ("✓", "green"), "warn": ("⚠", "yellow"), "fail": ("✗", "red")}
"""The sign and colour of each state."""


@dataclass(frozen=True)
class Diagnosis:
    area: str
    state: Literal["ok", "warn", "fail"]
    text: str
    exit_code: Exit = Exit.OK
