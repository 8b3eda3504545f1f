"""Finding a stored run, and printing a result, for every command that does either."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from canaryone.errors import UsageError

if TYPE_CHECKING:
    from canaryone.model.result import Result
    from canaryone.store.run_folder import RunFolder


def check_format(as_json: bool, markdown: bool) -> None:
    if as_json and markdown:
        raise click.UsageError("--json and --markdown both print on stdout. Choose one.")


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


def named_run(name: str | None, config: Path | None) -> "RunFolder":
    """The config only says where the runs are, so it need not be valid, or there at all."""
    from canaryone.store.run_folder import RunFolder, find_run
    from canaryone.suite import FILE_NAMES, find

    if config and not name and not config.exists():
        raise UsageError(f"{config} does not exist. Check the path, or name a run.")
    if not name and (here := RunFolder(Path.cwd())).manifest_file.exists():
        return here
    config = config or find(Path.cwd()) or Path(FILE_NAMES[0])
    return find_run(config.parent.resolve() / config.name, name)
