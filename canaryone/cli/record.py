"""`canaryone record`"""

from typing import Any

import click

from canaryone.cli.running import run_options, run_suite


@click.command()
@run_options
@click.option("--prune", is_flag=True, help="Also drop recorded tasks that the config no longer has.")
def command(**settings: Any) -> None:
    """Run the tasks and write the snapshot of the selected cells.

    Other cells stay as they are, and so does a cell that could not finish. Commit the snapshot together
    with the files that it was recorded from.
    """
    run_suite("record", **settings)
