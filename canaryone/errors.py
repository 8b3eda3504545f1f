"""Exit codes, and the errors that end a command with one."""

import errno
from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    REGRESSION = 1
    USAGE = 2
    BUDGET = 3
    CANNOT_RUN = 4
    BUG = 70
    INTERRUPTED = 130


class CanaryError(Exception):
    """An expected failure. Its message names the cause and ends with the next step."""

    exit_code: Exit


class UsageError(CanaryError):
    """The command line, the config or a stored file is wrong. Raised before money is spent."""

    exit_code = Exit.USAGE


class BudgetSpent(CanaryError):
    """A dollar cap leaves no room for another call."""

    exit_code = Exit.BUDGET


class CannotRun(CanaryError):
    """Something outside the config is missing or down: an agent, a key, a provider, the disk."""

    exit_code = Exit.CANNOT_RUN


class SetupFailed(Exception):
    """A trial could not be set up. That is an `error`, and never counts against the agent."""


def open_files_advice(error: OSError) -> str | None:
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return "Lower `jobs`, or raise the limit with `ulimit -n`"
    return None
