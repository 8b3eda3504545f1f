"""The limit on open files. A run that meets it drops calls, which would look like the model's failures."""

import resource
from contextlib import suppress

from canaryone.errors import CannotRun
from canaryone.plan.plan import Plan

# The least that a run holds open: for itself, and for each trial that does or does not start a program.
_OWN, _WITH_PROGRAM, _WITHOUT = 24, 6, 1
# With room for services and for calls made side by side.
_AMPLE_OWN, _AMPLE_EACH = 256, 32


def allow_enough_open_files(plan: Plan) -> None:
    """Raise this process's limit as far as `jobs` needs, or refuse if the system will not have it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    ample = _AMPLE_OWN + _AMPLE_EACH * plan.jobs
    if soft == resource.RLIM_INFINITY or soft >= ample:
        return
    with suppress(OSError, ValueError):
        raised = ample if hard == resource.RLIM_INFINITY else min(ample, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        soft = raised
    each = _WITH_PROGRAM if any(task.needs_worktree for task in plan.tasks.values()) else _WITHOUT
    at_once = min(plan.jobs, sum(plan.runs(cell.task) for cell in plan.cells))
    if soft < (least := _OWN + each * at_once):
        fewer = f"Lower `jobs` to {fits}, or raise" if (fits := (soft - _OWN) // (2 * each)) > 0 else "Raise"
        raise CannotRun(
            f"With `jobs` at {plan.jobs}, this run needs at least {least} open files, and the limit is "
            f"{soft}. {fewer} the limit with `ulimit -n {ample}`."
        )
