"""ClaudeCode, headless."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from canaryone.agents.program import version_of


@dataclass(frozen=True)
class ClaudeCode:
    args: list[str]

    def identify(self, env: Mapping[str, str], folder: Path) -> str:
        return "claude-code " + version_of("claude", "@anthropic-ai/claude-code", env, folder).strip()
