"""`canaryone test`"""

from typing import Any

import click

from canaryone.cli.running import run_options, run_suite


@click.command()
@run_options
@click.option(
    "--baseline", metavar="REF", help="Take the snapshot and the gate's settings from this git ref."
)
@click.option(
    "--accept", is_flag=True, help="With --baseline: use your own snapshot, and list what that accepts."
)
@click.option("--strict", is_flag=True, help="Fail on a warning too.")
@click.option("--lenient", is_flag=True, help="Fail only a task that stopped passing altogether.")
@click.option(
    "--blame", is_flag=True, help="After a regression, find out whether the change or the provider did it."
)
def command(strict: bool, lenient: bool, **settings: Any) -> None:
    """Run the tasks and compare them with the snapshot.

    \b
    Exit 0: no regression.    Exit 3: the budget ran out first.
    Exit 1: a regression.     Exit 4: could not run or decide.
    Exit 2: a usage or config error, or no baseline.
    """
    if strict and lenient:
        raise click.UsageError("--strict and --lenient contradict each other. Choose one.")
    if settings["baseline"] == "":
        raise click.UsageError("--baseline is empty. Give it a git ref, like origin/main.")
    if settings["accept"] and not settings["baseline"]:
        raise click.UsageError("--accept lists what differs from a base. Name that with --baseline.")
    if strict or lenient:
        settings["strictness"] = "strict" if strict else "lenient"
    run_suite("test", **settings)
