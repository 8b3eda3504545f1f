"""`canaryone list`"""

from pathlib import Path

import click

from canaryone.cli.options import config_option, json_option


@click.command()
@click.option(
    "-n", "--limit", default=20, type=click.IntRange(min=1), metavar="N", help="Commits to read. Default: 20."
)
@json_option
@config_option
def command(limit: int, as_json: bool, config: Path | None) -> None:
    """Show each lane's snapshot, commit by commit, newest first."""
    from canaryone import words
    from canaryone.model.snapshot import cells_of
    from canaryone.report.snapshots import history_table, render_records, simulated_note
    from canaryone.report.terminal import print_table
    from canaryone.store.history import history
    from canaryone.store.snapshot_files import read_snapshots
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
