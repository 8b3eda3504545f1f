"""The one way in which canaryone runs git."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from canaryone.errors import CannotRun

# Git exports some of these to hooks. Inherited, they aim a command at another repository, index or
# object store than the one that it runs in, or change what its arguments mean.
_MISLEADING = frozenset(
    f"GIT_{name}"
    for name in (
        *("DIR", "COMMON_DIR", "WORK_TREE", "IMPLICIT_WORK_TREE", "PREFIX", "INTERNAL_SUPER_PREFIX"),
        *("INDEX_FILE", "OBJECT_DIRECTORY", "ALTERNATE_OBJECT_DIRECTORIES", "QUARANTINE_PATH"),
        *("NAMESPACE", "GRAFT_FILE", "SHALLOW_FILE", "REPLACE_REF_BASE", "NO_REPLACE_OBJECTS"),
        *("CONFIG", "CONFIG_PARAMETERS", "ATTR_SOURCE", "EXTERNAL_DIFF", "DIFF_OPTS"),
        *("LITERAL_PATHSPECS", "GLOB_PATHSPECS", "NOGLOB_PATHSPECS", "ICASE_PATHSPECS"),
    )
)
_GUARDS = (
    *("--no-optional-locks", "--literal-pathspecs"),
    *("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"),
    *("-c", "gc.auto=0", "-c", "maintenance.auto=false"),
)
_MAY_ASK_FOR_A_PASSPHRASE = ("fetch", "ls-remote")


class GitFailed(CannotRun):
    def __init__(self, command: str, cwd: Path, said: str) -> None:
        super().__init__(f"`git {command}` failed in {cwd}: {said}\nMend what git reports, and run again.")
        self.said = said


def clean_variables(env: Mapping[str, str]) -> dict[str, str]:
    """`env`, without what would point git at the user's repository from inside another."""
    return {name: value for name, value in env.items() if name not in _MISLEADING}


def _environment(private: bool) -> dict[str, str]:
    if not private:
        return clean_variables(os.environ) | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
    # With no HOME, git finds none of the user's settings, attributes or excludes.
    needed = ("PATH", "GIT_EXEC_PATH", "LD_LIBRARY_PATH", "DEVELOPER_DIR")
    inherited = {name: os.environ[name] for name in needed if name in os.environ}
    return inherited | {
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "GIT_DEFAULT_REF_FORMAT": "files",
        # Or glibc hands back memory after each file, and storing a commit takes five times as long.
        "MALLOC_TOP_PAD_": str(4 << 20),
    }


def git(
    *args: str | Path,
    cwd: Path,
    private: bool = False,
    stdin: Iterable[bytes] = (),
    into: IO[bytes] | None = None,
) -> bytes:
    """Run git with hooks off, and return what it printed, or write that `into` a file.

    `private` is for our own repositories, where none of the user's git settings apply.
    """
    command = next(word for word in map(str, args) if not word.startswith("-"))
    # Output goes to files, so that git never waits on us while we feed it.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                ["git", *_GUARDS, *args],
                cwd=cwd,
                env=_environment(private),
                bufsize=1 << 16,
                stdin=subprocess.PIPE,
                stdout=into or out,
                stderr=errors,
                # A terminal sends Ctrl-C to its whole process group, and git's death would pass for a fault.
                start_new_session=command not in _MAY_ASK_FOR_A_PASSPHRASE,
            )
        except FileNotFoundError as error:
            if error.filename != "git":
                raise
            raise CannotRun("git is not on the PATH. Install git 2.31 or later.") from None
        assert process.stdin
        try:
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.writelines(stdin)
        finally:
            process.wait()
        if process.returncode:
            errors.seek(0)
            raise GitFailed(command, cwd, errors.read(2000).decode(errors="replace").strip())
        out.seek(0)
        return out.read()


def fields(output: bytes) -> list[str]:
    """The NUL-ended fields that `-z` prints."""
    return os.fsdecode(output).split("\0")[:-1]
