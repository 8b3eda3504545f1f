"""What `test` compares with: the working tree's snapshot, or that of a ref which the change cannot edit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from canaryone.config import yaml_tree
from canaryone.config.suite import FILE_NAMES, GateSettings, Suite, from_document
from canaryone.errors import UsageError
from canaryone.gate import Cell
from canaryone.runner.planning.options import Options
from canaryone.runner.planning.selection import listed, matching
from canaryone.store.changes import changed_keys
from canaryone.store.snapshot import RecordedCell
from canaryone.store.snapshot_files import cells_of, read_snapshots, read_snapshots_at
from canaryone.workspace.checkout import Checkout

# Everything that decides whether a trial passed. A `run` task's command is its verifier.
_VERIFYING = ("verify", "run", "protect", "hidden")


@dataclass(frozen=True)
class Baseline:
    cells: dict[Cell, RecordedCell]
    gate: GateSettings
    commit: str | None = None
    """Where it was read, if not in the working tree."""
    notes: list[str] = field(default_factory=list)
    accepted: list[str] = field(default_factory=list)


def load_baseline(
    suite: Suite, cells: Sequence[Cell], options: Options, checkout: Checkout | None
) -> Baseline:
    recorded = cells_of(read_snapshots(suite, {lane for _, lane in cells}))
    own = {cell: recorded[cell] for cell in cells if cell in recorded}
    baseline = Baseline(own, suite.config.gate)
    if options.baseline is not None:
        if checkout is None:
            raise UsageError(f"--baseline needs a git repository, and {suite.folder} is in none. Drop it.")
        commit = checkout.resolve(options.baseline, fetch=True)
        baseline = _against_base(baseline, suite, cells, options, checkout, commit)
    if options.command == "test" and (missing := [cell for cell in cells if cell not in baseline.cells]):
        tasks = list(dict.fromkeys(task for task, _ in missing))
        flags = "".join(f" --task {task}" for task in tasks) if own and len(tasks) <= 5 else ""
        raise UsageError(
            f"There is no baseline for {listed(missing)}. "
            f"Run `canaryone record{flags}` and commit the snapshot."
        )
    return baseline


def suite_at(checkout: Checkout, commit: str, suite: Suite) -> Suite | None:
    """The config as it was at a commit; None if it did not exist yet."""
    for name in (suite.path.name, *(FILE_NAMES if suite.path.name in FILE_NAMES else ())):
        if (content := checkout.read(commit, suite.folder / name)) is not None:
            return from_document(yaml_tree.parse(content, f"{name} at {commit[:8]}"), suite.folder / name)
    return None


def _against_base(
    own: Baseline, suite: Suite, cells: Sequence[Cell], options: Options, checkout: Checkout, commit: str
) -> Baseline:
    try:
        base = suite_at(checkout, commit, suite)
        recorded = cells_of(read_snapshots_at(checkout, commit, base)) if base else {}
    except UsageError as error:
        if not options.accept:
            raise
        return Baseline(own.cells, own.gate, accepted=[f"the base cannot be read: {error}"])
    if base is None:
        return Baseline(
            own.cells, own.gate, notes=["The config is new since the base, so its own snapshot is used."]
        )

    # The base's own tags count too, or a change could slip a task out of the selection.
    guarded = {cell: recorded[cell] for cell in (*matching(base, options), *cells) if cell in recorded}
    guarded = {cell: old for cell, old in guarded.items() if cell[0] in base.tasks}
    evasions = list(_evasions(base, suite, guarded, cells))
    settings = [
        f"gate.{key} went from {getattr(base.config.gate, key)} to {getattr(own.gate, key)}"
        for key in changed_keys(dict(base.config.gate), dict(own.gate))
    ]
    rerecorded = {cell: old for cell, old in guarded.items() if own.cells.get(cell, old) != old}
    if options.accept:
        again = [
            f"{listed([c])} was recorded again: {_tally(old)}, now {_tally(own.cells[c])}"
            for c, old in rerecorded.items()
        ]
        return Baseline(own.cells, own.gate, accepted=[*evasions, *settings, *again])
    if evasions:
        raise UsageError(
            f"This change cannot be compared with {options.baseline}: {'; '.join(evasions)}. "
            "If that is intended, run `canaryone record`, commit the snapshot, "
            "and add the label canaryone-accept (or pass --accept)."
        )
    notes = [f"{setting}, but the base's value applies." for setting in settings]
    if rerecorded:
        notes.append(f"This change records {listed(rerecorded)} again, but the base's snapshot applies.")
    if new := [cell for cell in own.cells if cell not in guarded]:
        notes.append(f"New since the base, so compared with this change's own snapshot: {listed(new)}.")
    merged = own.cells | guarded
    return Baseline({cell: merged[cell] for cell in cells if cell in merged}, base.config.gate, commit, notes)


def _evasions(
    base: Suite, suite: Suite, guarded: Mapping[Cell, RecordedCell], cells: Sequence[Cell]
) -> Iterator[str]:
    """The edits after which a pass would no longer mean what it meant at the base."""
    selected = set(cells)
    if gone := [cell for cell in guarded if cell not in selected]:
        yield f"{listed(gone, most=20)} was removed, renamed or left out by its tags"
    kept = [cell for cell in guarded if cell in selected]
    for name in dict.fromkeys(task for task, _ in kept):
        before, now = base.tasks[name], suite.tasks[name]
        if keys := [key for key in _VERIFYING if getattr(before, key) != getattr(now, key)]:
            yield f"the verifiers of task {name} changed ({', '.join(keys)})"
    for name in dict.fromkeys(lane for _, lane in kept):
        if suite.lanes[name].simulated and not base.lanes[name].simulated:
            yield f"lane {name} is now simulated"


def _tally(cell: RecordedCell) -> str:
    return f"{sum(trial.status == 'pass' for trial in cell.trials)}/{len(cell.trials)} passed"
