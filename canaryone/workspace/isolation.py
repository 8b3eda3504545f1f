"""Keeps a slot from using the user's checkout in place of its own copy."""

import os
import re
import stat
from collections.abc import Collection, Mapping
from pathlib import Path
from urllib.parse import quote, unquote

from canaryone import paths
from canaryone.errors import SetupFailed
from canaryone.workspace.git import clean_variables
from canaryone.workspace.savepoint import Savepoint

# Each would send an install somewhere other than the slot, or describes the user's shell.
_DROPPED = frozenset(
    {
        *("VIRTUAL_ENV", "PYTHONHOME", "UV_PROJECT_ENVIRONMENT", "UV_SYSTEM_PYTHON"),
        *("PIP_PREFIX", "PIP_PYTHON", "PIP_ROOT", "PIP_TARGET", "PIP_USER", "OLDPWD", "_"),
    }
)
_IMPORT_PATHS = ("PYTHONPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB", "CLASSPATH")
# Not the middle of another path, nor the host in http://app. A flag like -I may come right before.
_PATH_START = r"(?:(?<![\w.~*})\]-])(?<![^/]/)|(?<=-[A-Za-z])(?<![^\s\"']-[A-Za-z]))"
_PATH_REST = r"""[^\s:;,=?&#|<>()\[\]{}"'`]*"""


def moved_variables(env: Mapping[str, str], checkout: Path, worktree: Path) -> dict[str, str]:
    """`env`, with paths into the checkout turned into paths into the worktree, wherever they stand."""
    # The checkout's own path may hold what ends any other, such as a space.
    paths_in_text = re.compile(rf"{_PATH_START}(?:{re.escape(str(checkout))}|/(?!/)){_PATH_REST}")

    def copy_of(name: str, path: str) -> str | None:
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(checkout):
            return None
        copy = str(worktree / real.relative_to(checkout)) + "/" * path.endswith("/")
        # What git ignores has no copy, but a file that is yet to be made belongs in the worktree.
        nearest = next(above for above in (real, *real.parents) if os.path.lexists(above))
        there = os.path.lexists(copy) or os.path.lexists(worktree / nearest.relative_to(checkout))
        return copy if there or (name in _IMPORT_PATHS and "site-packages" not in path) else None

    def moved_path(name: str, path: str) -> str:
        if "%" in path and (copy := copy_of(name, unquote(path))):
            # In a URL, as opposed to a pattern like /logs/%d.txt.
            return quote(copy) if quote(unquote(path)) == path else copy_of(name, path) or path
        return copy_of(name, path) or path

    def moved_entry(name: str, entry: str) -> str:
        real = os.path.realpath(entry) if entry.startswith("/") else ""
        if name == "PATH" and paths.within(real, str(checkout)):
            copy = worktree / os.path.relpath(real, checkout)
            # An ignored folder of tools, like .venv/bin, still serves unless `prepare` makes the slot's own.
            return str(copy) if os.path.lexists(copy) else f"{copy}:{entry}"
        return moved_text(name, entry)

    def moved_text(name: str, text: str) -> str:
        if text.startswith("/") and os.path.lexists(text):
            return copy_of(name, text) or text
        return paths_in_text.sub(lambda path: moved_path(name, path[0]), text)

    def moved(name: str, value: str) -> str:
        if name == "HOME" or "/" not in value:
            return value
        if name == "PATH" or name in _IMPORT_PATHS:
            return ":".join(moved_entry(name, entry) for entry in value.split(":"))
        return moved_text(name, value)

    return {name: moved(name, value) for name, value in clean_variables(env).items() if name not in _DROPPED}


def refuse_ways_back(savepoint: Savepoint, folder: Path, checkout: Path, ours: Collection[Path]) -> None:
    """What `prepare` or `copy` brought must not lead to the checkout, or the wrong code would be tested."""
    for path, (file, _) in savepoint.files.items():
        if stat.S_ISLNK(file.mode) and folder / path not in ours:
            name = path.rpartition("/")[2]
            if paths.within(os.path.realpath(folder / path), str(checkout)) and not name.startswith("python"):
                raise SetupFailed(
                    f"{name} is a link into your checkout, so trials would use and change your files. "
                    "Install it in `workspace.prepare`, as `npm ci` does, or list it in `workspace.copy`."
                )
