"""Printing a result, or a line of prose that may hold text from a user or a model."""

import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from canaryone.model.result import Result


def show(result: "Result", as_json: bool, markdown: bool, junit: Path | None, verbose: bool) -> None:
    """Print a result as the flags ask."""
    if as_json:
        from canaryone.report.build import render_json

        click.echo(render_json(result).encode())
    elif markdown:
        from canaryone.report.markdown import render_markdown

        click.echo(render_markdown(result, verbose=verbose).encode(), nl=False)
    else:
        from canaryone.report.terminal import print_result

        print_result(result, verbose)
    if junit:
        from canaryone.report.junit import render_junit

        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(render_junit(result))


def say(
    text: str, lead: str = "", colour: str | None = None, *, bold: bool = False, wrap: bool = True
) -> None:
    """`colour` is for the `lead`. Empty text prints nothing."""
    from canaryone.report import layout

    width = shutil.get_terminal_size().columns if wrap and sys.stdout.isatty() else sys.maxsize
    for number, line in enumerate(layout.wrap(text, max(width - len(lead), 20))):
        start = " " * len(lead) if number else click.style(lead, fg=colour)
        click.echo(start + click.style(line, bold=bold or None))
