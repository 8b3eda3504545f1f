"""`canaryone badge`"""

import json
from pathlib import Path

import click

from canaryone.cli.options import config_option


@click.command()
@click.option("--lane", metavar="NAME", help="Only this lane. Default: all, weighed equally.")
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write it to this file."
)
@config_option
def command(lane: str | None, output: Path | None, config: Path | None) -> None:
    """Print the snapshot's pass rate and weighted $/pass as a shields.io endpoint."""
    from canaryone.disk import write_atomically
    from canaryone.errors import UsageError
    from canaryone.model.snapshot import cells_of
    from canaryone.plan.selection import Options, select
    from canaryone.report.snapshots import badge
    from canaryone.store.snapshot_files import read_snapshots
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
