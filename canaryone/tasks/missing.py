"""Tells a program or module that this machine lacks from one that the work under test lost or never made.

Both look the same: `pytest` on a machine without it, and `./solution.sh` that the agent never wrote. Counting
the first would be a false regression, and leaving out the second would raise the pass rate.
"""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from canaryone.errors import SetupFailed
from canaryone.process.output import ProcessResult

_LAST_BYTES = 4000
_SHELL = r": ['‘]?([^\s:'’]+)['’]?: (?:(?:command )?not found|No such file or directory|Permission denied)$"
_COMPLAINTS = {
    126: re.compile(_SHELL, re.MULTILINE),
    127: re.compile(_SHELL, re.MULTILINE),
    1: re.compile(r"\A\S*/python[\d.]*: No module named (\S+)\s*\Z"),
}
_NAME = r"[\w][\w.+-]*"
_NO_PROGRAM = re.compile(
    rf"""
      (?: \b(?:ba|da|a)?sh | :\ (?:line\ )?\d+ ) :\ ({_NAME}):\ (?:command\ )?not\ found
    | \bzsh:(?:\d+:)?\ command\ not\ found:\ ({_NAME})
    | \b(?:make(?:\[\d+\])?|env|xargs):\ ['‘]?({_NAME})['’]?:\ (?:No\ such\ file|Command\ not\ found)
    | \bfailed\ to\ run\ command\ ['‘]({_NAME})['’]
    | \bFailed\ to\ spawn:\ `({_NAME})`
    | \bspawn(?:Sync)?\ ({_NAME})\ ENOENT
    | \bCommand\ '(?:\[')?({_NAME})[^\n]*\ returned\ non-zero\ exit\ status\ 127\b
    | \bchild_exception_type\(errno_num[^\n]*\n[^\n]*No\ such\ file\ or\ directory:\ '({_NAME})'
    """,
    re.VERBOSE,
)
_NO_MODULE = re.compile(
    r"""(?:No module named|Cannot find (?:module|package)|Failed to (?:load url|resolve import)"""
    r"""|Could not import(?= [^\n]*pip install)) """
    r"""['"]?((?:@[\w.-]+/)?\w[\w.-]*(?<!\.))"""
)
_RAISED = re.compile(r"^(?:E +)?(?:ModuleNotFound|Import)?Error\b.*", re.MULTILINE)
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"$`\\]|\\.|\$(?!\())*"|<<.*""", re.DOTALL)
_STARTED = re.compile(rf"(?:^|[|;\n`]|&&|\$\()[ \t]*(?:! +)?(?:\w+=\S* +)*({_NAME})(?=[\s|;&)`]|$)")
# After one of these, the text of a command no longer shows which programs it needs.
_FINDS_ITS_OWN = re.compile(
    r"""PATH=|\(\)|\|\||["']|(?:^|[\s;(])(?:\.|source|if|case|command|which|type|hash|alias|eval) """
)
_SHELL_WORDS = {
    *("break", "cd", "continue", "do", "done", "echo", "exec", "exit", "export", "false", "for", "getopts"),
    *("local", "printf", "pwd", "read", "readonly", "return", "set", "shift", "test", "trap", "true"),
    *("ulimit", "umask", "unset", "until", "wait", "while"),
}
_COUNTS_AGAINST_THE_AGENT = re.compile(r"\|\|\s*exit 2\s*\Z")


class Absent(NamedTuple):
    name: str
    kind: Literal["program", "module"]
    named: bool
    """The command itself names it, so it is needed whatever the agent wrote."""


class MissingProgram(SetupFailed):
    """Another trial would meet the same, so none is paid for."""


def require_started(command: str, ended: ProcessResult, agents_part: str | None) -> None:
    """`agents_part` is what the agent was asked for and what it wrote; None if that cannot be known."""
    said = (ended.stderr or ended.stdout)[-_LAST_BYTES:].decode(errors="replace")
    complaint = _COMPLAINTS.get(ended.returncode or 0)
    if not (names := complaint.findall(said) if complaint else []):
        return
    program = names[-1]
    named = mentions(command, program)
    on_the_path = named and "/" not in program and ended.returncode != 1
    ours = named if agents_part is None else not mentions(agents_part, program.rpartition("/")[2])
    if on_the_path or ours:
        raise MissingProgram(
            f"`{program}` cannot be started in the trial's copy. Install it or make it executable; if git "
            "ignores it, use `workspace.prepare` or `copy`. If making it is the agent's job, end the "
            "check with `|| exit 2`"
        )


def absent_from(
    command: str, output: str, errors: Sequence[str], variables: Mapping[str, str]
) -> list[Absent]:
    """What a command said that it could not find, and what it starts that is not on the PATH.

    Apps often mention an optional module and go on, so one counts only in `errors` or in a traceback.
    """
    command = command.replace("\\\n", " ")
    modules = _NO_MODULE.findall("\n".join([*errors, *_RAISED.findall(output)]))
    if _COUNTS_AGAINST_THE_AGENT.search(command):
        return []
    programs = [next(filter(None, names)) for names in _NO_PROGRAM.findall(output)]
    # A command may throw its errors away.
    if not _FINDS_ITS_OWN.search(plain := _QUOTED.sub("_", command).replace('"$(', "$(").replace(')"', ")")):
        programs += [name for name in _STARTED.findall(plain) if name not in _SHELL_WORDS and name != "_"]
    path = variables.get("PATH", os.defpath)
    return [
        *(
            Absent(name, "program", mentions(command, name))
            for name in dict.fromkeys(programs)
            if not shutil.which(name, path=path)
        ),
        *(Absent(name, "module", False) for name in dict.fromkeys(modules)),
    ]


def mentions(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))
