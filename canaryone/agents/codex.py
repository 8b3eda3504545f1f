"""Codex, headless."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from canaryone.agents.program import version_of


@dataclass(frozen=True)
class Codex:
    args: list[str]

    def identify(self, env: Mapping[str, str], folder: Path) -> str:
        return "codex " + version_of("codex", "@openai/codex", env, folder).strip()
