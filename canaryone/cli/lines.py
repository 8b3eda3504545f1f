"""Print a line of prose that may hold text from a user or a model."""

import shutil
import sys

import click


def say(
    text: str, lead: str = "", colour: str | None = None, *, bold: bool = False, wrap: bool = True
) -> None:
    """`colour` is for the `lead`. Empty text prints nothing."""
    from canaryone.report import layout

    width = shutil.get_terminal_size().columns if wrap and sys.stdout.isatty() else sys.maxsize
    for number, line in enumerate(layout.wrap(text, max(width - len(lead), 20))):
        start = " " * len(lead) if number else click.style(lead, fg=colour)
        click.echo(start + click.style(line, bold=bold or None))
