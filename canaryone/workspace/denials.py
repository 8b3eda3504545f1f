"""Reads a failed trial's output for paths that it was kept from, and says what would open them."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from canaryone.process.sandbox import Sandbox, is_below
from canaryone.workspace.home import UsersHome

_MOST_NOTES = 3
_MOST_COMPLAINTS = 200
_NEARBY = 500
# This runs on the event loop.
_LAST_CHARACTERS = 200_000

_DENIED = r"permission denied|operation not permitted|EACCES|EPERM|AccessDeniedException"
_MISSING = r"no such file|ENOENT|not found|does not exist|NoSuchFileException"
_COMPLAINT = re.compile(rf"({_DENIED})|{_MISSING}", re.IGNORECASE)
_PATH = re.compile(r"""(?<=['"‘`])~?/[^'"’`\n]+(?=['"’`])|(?<![\w.:/~-])~?/[^\s'"‘’`:,;()]+""")
_WRITING = re.compile(
    r"\b(creat|writ|remov|mkdir|touch|unlink|renam|mov|append|delet|install)", re.IGNORECASE
)
# How dash says it, once the path is taken out. Of a failed write it says "cannot create".
_COULD_NOT_START = re.compile(r": \d+: (exec: )?: $")
_SUDO = re.compile(r'sudo: .*"no new privileges"')


def denial_notes(output: str, users: UsersHome, run_folder: Path, sandbox: Sandbox | None) -> list[str]:
    """`sandbox` is the narrowest that the trial had, without its slot."""
    # Agents print their commands' output inside JSON.
    text = output[-_LAST_CHARACTERS:].replace("\\n", "\n").replace('\\"', '"')
    fresh_home = re.compile(rf"(?:~|{re.escape(str(run_folder))}/[^/]+/home)/(.+)")
    notes: list[str | None] = []
    for written, denied, line in _complaints(text):
        in_home = fresh_home.fullmatch(written)
        path = Path(os.path.normpath(users.real(in_home[1]) if in_home else written))
        if denied and sandbox and not path.is_relative_to(run_folder):
            notes.append(_refusal(path, line, users, sandbox))
        elif not denied and in_home and os.path.lexists(path):
            shown = _shown(path, users)
            notes.append(f"{shown} is not in a trial's fresh home folder. {_advice('read', shown)}")
    if sandbox and _SUDO.search(text):
        notes.append("The sandbox rules out sudo. Do that before the run, or set `workspace.sandbox: false`.")
    return list(dict.fromkeys(filter(None, notes)))[:_MOST_NOTES]


def _complaints(text: str) -> Iterator[tuple[str, bool, str]]:
    """Each one's path, whether it is a denial, and its line. The last, and likeliest cause, comes first."""
    for found in reversed(list(_COMPLAINT.finditer(text))[-_MOST_COMPLAINTS:]):
        before = text[max(found.start() - _NEARBY, 0) : found.start()].rpartition("\n")[2]
        after = text[found.end() : found.end() + _NEARBY].partition("\n")[0]
        # Python and Node name the path after the complaint, and the shell's tools before it.
        for path in _PATH.findall(after)[:1] or _PATH.findall(before)[-1:]:
            if "\0" not in path:
                yield path, bool(found[1]), _PATH.sub("", before + after)


def _refusal(path: Path, line: str, users: UsersHome, sandbox: Sandbox) -> str | None:
    real = Path(os.path.realpath(path))
    existing = next(each for each in (real, *real.parents) if os.path.lexists(each))
    if is_below(real, [*sandbox.write, Path("/proc"), Path("/sys")]):
        return None
    readable = sandbox.reads_all or is_below(real, sandbox.read)
    key = "write" if readable or existing != real or _WRITING.search(line) else "read"
    not_executable = readable and _COULD_NOT_START.search(line)
    if not_executable or not os.access(existing, os.W_OK if key == "write" else os.R_OK):
        return None
    # To make or remove a file takes leave to write to its folder.
    wanted = path.parent if key == "write" and not os.path.isdir(real) else path  # noqa: PTH112
    if wanted in (users.folder, sandbox.checkout) or wanted == wanted.parent:
        wanted = path
    advice = _advice(key, _shown(wanted, users))
    if real.is_relative_to(sandbox.checkout):
        advice = f"It is in your checkout, and `workspace.copy` gives trials their own. {advice}"
    elif wanted in (Path("/tmp"), Path("/var/tmp")):
        advice = f"Each trial has its own $TMPDIR. {advice}"
    return f"The sandbox refused to let a trial {key} {_shown(path, users)}. {advice}"


def _shown(path: Path, users: UsersHome) -> str:
    name = users.name_of(path)
    return str(Path("~", name) if name else path)


def _advice(key: str, path: str) -> str:
    entry = path if re.fullmatch(r"[\w~/.+-]{2,}", path) else json.dumps(path, ensure_ascii=False)
    return f"To allow it, add `allow: {{{key}: [{entry}]}}` under `workspace`."
