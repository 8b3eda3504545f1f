"""`canaryone doctor`."""

from pathlib import Path

import click

from canaryone.cli.options import config_option
from canaryone.cli.output import say


@click.command()
@config_option
@click.option("--no-preflight", is_flag=True, help="Do not make the one tiny call per lane.")
def doctor_command(config: Path | None, no_preflight: bool) -> None:
    """Check git, the config, keys, agents, routing and lanes, with a fix for each problem.

    Exits 0 if nothing is wrong, 2 for a problem in the config or the code, and 4 for any other.
    """
    from canaryone.onboard.doctor import STATE_STYLES, diagnose
    from canaryone.words import count

    codes = []
    for found in diagnose(config, preflight=not no_preflight):
        sign, colour = STATE_STYLES[found.state]
        say(found.text, f"{sign} {found.area:9}", colour)
        if found.state == "fail":
            codes.append(found.exit_code)
    click.echo()
    say(f"{count(len(codes), 'problem')} to fix." if codes else "Ready to run.", bold=True)
    raise click.exceptions.Exit(min(codes, default=0))
