"""Tells a command that could not start from one that the agent's work made fail.

Both exit 127: `pytest` on a machine without it, and `./solution.sh` that the agent never wrote. Counting the
first would be a false regression, and leaving out the second would raise the pass rate.
"""

import re

from canaryone.errors import SetupFailed
from canaryone.process.output import ProcessResult

_LAST_BYTES = 4000
_SHELL = r": ['‘]?([^\s:'’]+)['’]?: (?:(?:command )?not found|No such file or directory|Permission denied)$"
_COMPLAINTS = {
    126: re.compile(_SHELL, re.MULTILINE),
    127: re.compile(_SHELL, re.MULTILINE),
    1: re.compile(r"\A\S*/python[\d.]*: No module named (\S+)\s*\Z"),
}


class MissingProgram(SetupFailed):
    """Another trial would meet the same, so none is paid for."""


def require_started(command: str, ended: ProcessResult, agents_part: str | None) -> None:
    """`agents_part` is what the agent was asked for and what it wrote; None if that cannot be known."""
    said = (ended.stderr or ended.stdout)[-_LAST_BYTES:].decode(errors="replace")
    complaint = _COMPLAINTS.get(ended.returncode or 0)
    if not (names := complaint.findall(said) if complaint else []):
        return
    program = names[-1]
    named = _mentions(command, program)
    on_the_path = named and "/" not in program and ended.returncode != 1
    ours = named if agents_part is None else not _mentions(agents_part, program.rpartition("/")[2])
    if on_the_path or ours:
        raise MissingProgram(
            f"`{program}` cannot be started in the trial's copy. Install it or make it executable; if git "
            "ignores it, use `workspace.prepare` or `copy`. If making it is the agent's job, end the "
            "check with `|| exit 2`"
        )


def _mentions(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))
