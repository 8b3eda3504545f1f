"""Keeps a slot from using the user's checkout in place of its own copy."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path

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


def moved_variables(env: Mapping[str, str], checkout: Path, worktree: Path) -> dict[str, str]:
    """`env`, with paths into the checkout turned into paths into the worktree."""

    def moved(name: str, entry: str) -> list[str]:
        if not entry.startswith("/") or name == "HOME":
            return [entry]
        real = Path(os.path.realpath(entry))
        if not real.is_relative_to(checkout):
            return [entry]
        copy = worktree / real.relative_to(checkout)
        if os.path.lexists(copy) or (name in _IMPORT_PATHS and "site-packages" not in entry):
            return [str(copy)]
        # An ignored folder of tools, like .venv/bin, still serves unless `prepare` makes the slot its own.
        return [str(copy), entry] if name == "PATH" else [entry]

    return {
        name: ":".join(part for entry in value.split(":") for part in moved(name, entry))
        for name, value in clean_variables(env).items()
        if name not in _DROPPED
    }


def refuse_ways_back(savepoint: Savepoint, folder: Path, checkout: Path) -> None:
    """What `prepare` or `copy` brought must not lead to the checkout, or the wrong code would be tested."""
    for path, (file, _) in savepoint.files.items():
        if stat.S_ISLNK(file.mode):
            name = path.rpartition("/")[2]
            if paths.within(os.path.realpath(folder / path), str(checkout)) and not name.startswith("python"):
                raise SetupFailed(
                    f"{name} is a link into your checkout, so trials would use and change your files. "
                    "Install it in `workspace.prepare`, as `npm ci` does, or list it in `workspace.copy`."
                )
