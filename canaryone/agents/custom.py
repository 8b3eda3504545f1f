"""An agent of the user's own."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from canaryone.agents.driver import AgentInput, AgentReport, Driver, Launch, stderr_tail

_SHELL_COULD_NOT_START = (126, 127)


@dataclass(frozen=True)
class Custom(Driver):
    """The user's own agent: a shell line."""

    command: str
    args: list[str]

    def identify(self, env: Mapping[str, str], folder: Path) -> str:
        # `prepare` may yet build the program, so only a trial can tell whether it starts.
        return "custom"

    def launch(self, given: AgentInput) -> Launch:
        prompt = given.prompt.encode()
        prompt_file = given.scratch / "prompt.txt"
        prompt_file.write_bytes(prompt)
        # A YAML block ends in a newline, after which the arguments would be a command of their own.
        command = f"{self.command.rstrip()} {shlex.join(self.args)}" if self.args else self.command
        return Launch(command, {**given.env, "CANARYONE_PROMPT_FILE": str(prompt_file)}, prompt)

    def report(self, launch: Launch, returncode: int | None, stdout: bytes, stderr: bytes) -> AgentReport:
        if returncode in _SHELL_COULD_NOT_START:
            return AgentReport(
                unstartable=f"The agent `{self.command.strip()}` does not start: {stderr_tail(stderr)}. "
                "Check that it exists, is executable and is not ignored by git."
            )
        return AgentReport(answer=stdout.decode(errors="replace"))
