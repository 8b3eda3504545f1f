"""How each lane's snapshot changed from commit to commit."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from canaryone.errors import UsageError
from canaryone.gate import figures
from canaryone.model.outcomes import Figures
from canaryone.model.run import HistoryPoint
from canaryone.model.snapshot import Snapshot
from canaryone.store.snapshot_files import read_snapshots, read_snapshots_at
from canaryone.suite import Suite
from canaryone.workspace.checkout import Checkout


def lane_figures(snapshot: Snapshot) -> Figures:
    return figures({task: cell.outcomes() for task, cell in snapshot.cells.items()})


def history(
    suite: Suite, checkout: Checkout | None, commits: int, max_trials: float = float("inf")
) -> list[HistoryPoint]:
    """Oldest first. Reading goes back until it has seen `commits` commits or `max_trials` trials."""
    points: dict[str, list[HistoryPoint]] = {}
    newer: Mapping[str, Snapshot] = {}
    trials = 0
    for commit, date, subject, snapshots in _versions(suite, checkout, commits):
        for lane, snapshot in snapshots.items():
            lane_points = points.setdefault(lane, [])
            # An unchanged snapshot belongs to the oldest commit that has it.
            shown = lane_points.pop().figures if snapshot == newer.get(lane) else lane_figures(snapshot)
            when = date or max((cell.recorded_at for cell in snapshot.cells.values()), default="")
            lane_points.append(
                HistoryPoint(commit=commit, date=when, subject=subject, lane=lane, figures=shown)
            )
            if commit:
                trials += shown.pass_rate.runs
        newer = snapshots
        if trials >= max_trials:
            break
    return [point for lane_points in points.values() for point in reversed(lane_points)]


def _versions(
    suite: Suite, checkout: Checkout | None, commits: int
) -> Iterator[tuple[str | None, str | None, str, dict[str, Snapshot]]]:
    # A damaged file, even in a lane that a run left out, must not cost it its verdict or the other versions.
    with suppress(UsageError):
        yield None, None, "not committed", read_snapshots(suite)
    if checkout is None or not suite.snapshot_folder.exists():
        return
    for commit in checkout.log(suite.snapshot_folder, commits):
        with suppress(UsageError):
            snapshots = read_snapshots_at(checkout, commit.sha, suite)
            yield commit.sha, commit.date.isoformat(), commit.subject, snapshots
