"""Finding the run that `--resume` continues, and keeping two processes out of one run folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from canaryone.errors import UsageError
from canaryone.runner.planning.identity import differences
from canaryone.store.manifest import Manifest
from canaryone.store.run_folder import RunFolder, stored_runs


def run_to_resume(config_folder: Path, ours: Manifest) -> RunFolder:
    """The latest run of this command, config and shard; where several differ in options, the matching one."""
    manifests = ((run, run.manifest()) for run in stored_runs(config_folder))
    kind = ours.command, ours.config, ours.shard
    runs = [
        (run, theirs) for run, theirs in manifests if (theirs.command, theirs.config, theirs.shard) == kind
    ]
    if not runs:
        raise UsageError(f"There is no `canaryone {ours.command}` run to resume. Run it without --resume.")
    same_options = (pair for pair in runs if pair[1].identity.get("options") == ours.identity["options"])
    run, theirs = next(same_options, runs[0])
    if differing := differences(ours, theirs):
        raise UsageError(
            f"Run {theirs.run_id} cannot be resumed: {differing} since it started. "
            "Undo that, or run without --resume."
        )
    return run


@contextmanager
def holding(run: RunFolder) -> Iterator[None]:
    try:
        lock = FileLock(run.path / ".lock").acquire(blocking=False)
    except Timeout:
        raise UsageError(f"Run {run.path.name} is still going on. Wait for it, or stop it first.") from None
    with lock:
        yield
