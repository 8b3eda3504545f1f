"""`canaryone diff`, `list` and `badge`, which read snapshots and call no model."""

import json
from pathlib import Path

import click

from canaryone.cli.options import config_option, json_option


@click.command()
@click.argument("before", metavar="[A]", default="HEAD")
@click.argument("after", metavar="[B]", required=False)
@json_option
@config_option
def diff_command(before: str, after: str | None, as_json: bool, config: Path | None) -> None:
    """Compare two sets of snapshots, without calling a model.

    A and B are git refs or folders. By default, A is HEAD and B is the working tree. The exit code is 0
    whatever the differences are: gating is the job of `test`.
    """
    from canaryone import words
    from canaryone.report.snapshots import difference_table, render_records, simulated_note
    from canaryone.report.terminal import print_table
    from canaryone.store.history import difference, snapshots_named
    from canaryone.suite import load

    suite = load(config)
    old, new = snapshots_named(suite, before), snapshots_named(suite, after)
    cells, changes = difference(old, new)
    if as_json:
        click.echo(render_records(cells=cells, changes=changes))
        return
    sides = words.safe(f"{before} → {after or 'the working tree'}")
    if not (differing := [cell for cell in cells if cell.state != "unchanged"]):
        click.echo(f"{sides}: the snapshots are the same.")
        return
    print_table(difference_table(sides, differing, len(cells) - len(differing), simulated_note(old, new)))
    if changes:
        click.echo("\nWhat changed")
    for change in changes:
        click.echo(f"  · {words.safe(change.text)}")


@click.command()
@click.option(
    "-n", "--limit", default=20, type=click.IntRange(min=1), metavar="N", help="Commits to read. Default: 20."
)
@json_option
@config_option
def list_command(limit: int, as_json: bool, config: Path | None) -> None:
    """Show each lane's snapshot, commit by commit, newest first."""
    from canaryone import words
    from canaryone.model.snapshot import cells_of
    from canaryone.report.snapshots import history_table, render_records, simulated_note
    from canaryone.report.terminal import print_table
    from canaryone.store.history import history
    from canaryone.store.snapshots import read_snapshots
    from canaryone.suite import load
    from canaryone.workspace.checkout import Checkout

    suite = load(config)
    # Read first, because the history would pass over a damaged file in silence.
    today = cells_of(read_snapshots(suite))
    points = history(suite, Checkout.of(suite.folder), limit)
    if as_json:
        click.echo(render_records(history=points))
    elif points:
        print_table(history_table(points, simulated_note(today)))
    else:
        click.echo(f"{words.safe(suite.config.snapshots)} holds no snapshot yet. Run `canaryone record`.")


@click.command()
@click.option("--lane", metavar="NAME", help="Only this lane. Default: all, weighed equally.")
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write it to this file."
)
@config_option
def badge_command(lane: str | None, output: Path | None, config: Path | None) -> None:
    """Print the snapshot's pass rate and weighted $/pass as a shields.io endpoint."""
    from canaryone.disk import write_atomically
    from canaryone.errors import UsageError
    from canaryone.model.snapshot import cells_of
    from canaryone.plan.selection import Options, select
    from canaryone.report.snapshots import badge
    from canaryone.store.snapshots import read_snapshots
    from canaryone.suite import load

    suite = load(config)
    recorded = cells_of(read_snapshots(suite))
    selected = select(suite, Options("run", lanes=(lane,) if lane else ()))
    if not (cells := {cell: recorded[cell] for cell in selected if cell in recorded}):
        raise UsageError("There is no snapshot to make a badge of. Run `canaryone record` first.")
    endpoint = json.dumps(badge(cells))
    if output:
        write_atomically(output, f"{endpoint}\n".encode())
    else:
        click.echo(endpoint)
