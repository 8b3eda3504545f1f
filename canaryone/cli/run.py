"""`canaryone run`"""

from typing import Any

import click

from canaryone.cli.running import run_options, run_suite


@click.command()
@run_options
def command(**settings: Any) -> None:
    """Run the tasks and rank the lanes by weighted $/pass. No snapshot is written."""
    run_suite("run", **settings)
