"""Finding the run that `--resume` continues, and keeping two processes out of one run folder."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from canaryone.atomic import write_atomically
from canaryone.config.suite import Suite
from canaryone.errors import UsageError
from canaryone.model.run import Manifest
from canaryone.runner.planning.identity import differences
from canaryone.runner.planning.plan import Plan
from canaryone.store.run_folder import RunFolder, state_folder, stored_runs
from canaryone.workspace.layout import Layout

_NAMED_FILES = 5
_STREAMS = (1, 2)


def run_to_resume(suite: Suite, ours: Manifest) -> RunFolder:
    """The latest run of this command, config and shard; where several differ in options, the matching one."""
    manifests = ((run, run.manifest()) for run in stored_runs(suite.folder))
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
            f"{_saved_since(suite, theirs.started_at)}"
            "Undo that, or run without --resume."
        )
    return run


def _saved_since(suite: Suite, moment: float) -> str:
    layout = Layout(suite)
    saved = [
        layout.shown(path)
        for path in layout.today.paths
        if (layout.root / path).lstat().st_mtime > moment
        and not (layout.is_snapshot(path) or layout.is_log(path))
    ]
    more = ", ..." if len(saved) > _NAMED_FILES else ""
    return f"Saved since then: {', '.join(saved[:_NAMED_FILES])}{more}. " if saved else ""


def printed_to(plan: Plan) -> list[Path]:
    """The files that the shell sends this run's output to, in this process or an earlier one."""
    listed = state_folder(plan.suite.folder) / "printed-to.json"
    continues = plan.options.resume or plan.options.shard or plan.options.merge
    files = set(json.loads(listed.read_bytes()) if continues and listed.exists() else ())
    if any(stat.S_ISREG(os.fstat(stream).st_mode) for stream in _STREAMS):
        import psutil

        files |= {file.path for file in psutil.Process().open_files() if file.fd in _STREAMS}
    if files or listed.exists():
        write_atomically(listed, json.dumps(sorted(files)).encode())
    return list(map(Path, files))


@contextmanager
def holding(run: RunFolder) -> Iterator[None]:
    try:
        lock = FileLock(run.path / ".lock").acquire(blocking=False)
    except Timeout:
        raise UsageError(f"Run {run.path.name} is still going on. Wait for it, or stop it first.") from None
    with lock:
        yield
