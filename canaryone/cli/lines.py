"""Print a line of prose that may hold text from a user or a model."""

import os
import shutil
import sys
import textwrap

import click


def say(
    text: str, lead: str = "", colour: str | None = None, *, bold: bool = False, wrap: bool = True
) -> None:
    """`colour` is for the `lead`. Empty text prints nothing."""
    from canaryone.report.words import defuse, safe

    width = shutil.get_terminal_size().columns if wrap and sys.stdout.isatty() else sys.maxsize
    lines = textwrap.wrap(
        safe(text), max(width - len(lead), 20), break_long_words=False, break_on_hyphens=False
    )
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    for number, line in enumerate(lines):
        start = " " * len(lead) if number else click.style(lead, fg=colour)
        click.echo(start + click.style(defuse(line), bold=bold or None), color=False if plain else None)
