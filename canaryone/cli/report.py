"""`canaryone report`, and the printing of a result for every command that has one."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING

import click

from canaryone.cli.options import config_option, json_option, junit_option, markdown_option
from canaryone.errors import UsageError

if TYPE_CHECKING:
    from canaryone.report.result import Result
    from canaryone.store.run_folder import RunFolder


@click.command()
@click.argument("name", metavar="[RUN]", required=False)
@click.option("--open", "open_it", is_flag=True, help="Open the HTML report in a browser.")
@click.option("--reprice", is_flag=True, help="Fill in the run's costs from today's prices. Verdicts stay.")
@json_option
@markdown_option
@junit_option
@click.option("-v", "--verbose", is_flag=True, help="Show every cell and table.")
@config_option
def command(
    name: str | None,
    open_it: bool,
    reprice: bool,
    as_json: bool,
    markdown: bool,
    junit: Path | None,
    verbose: bool,
    config: Path | None,
) -> None:
    """Rebuild a stored run's report, and print its result.

    RUN is a run's id, the start of one, or its folder. The default is the latest run. The exit code is 0
    whatever the run's verdict was.
    """
    from canaryone.report.build import build_result, write_report

    if as_json and markdown:
        raise click.UsageError("--json and --markdown both print on stdout. Choose one.")
    # A large run is many objects that all stay in use, so looking for garbage only takes time.
    gc.disable()
    click.get_current_context().call_on_close(gc.enable)
    run = named_run(name, config)
    manifest = run.manifest()
    if reprice:
        from canaryone.config.suite import load
        from canaryone.runner.reprice import reprice as fill_in_costs

        fill_in_costs(load(config), run)
    trials = run.trials()
    result = build_result(run, manifest, trials, run.conclusion())
    write_report(run, result, trials)
    show(result, as_json, markdown, junit, verbose)
    if open_it:
        import webbrowser

        if not webbrowser.open(run.report.as_uri()):
            click.echo(f"No browser was found. Open {run.report} yourself.", err=True)


def show(result: "Result", as_json: bool, markdown: bool, junit: Path | None, verbose: bool = False) -> None:
    """Print a result as the flags ask."""
    if as_json:
        from canaryone.report.result import render_json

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
    from canaryone.config.suite import FILE_NAMES, find
    from canaryone.store.run_folder import RunFolder, find_run

    if config and not name and not config.exists():
        raise UsageError(f"{config} does not exist. Check the path, or name a run.")
    if not name and (here := RunFolder(Path.cwd())).manifest_file.exists():
        return here
    config = config or find(Path.cwd()) or Path(FILE_NAMES[0])
    return find_run(config.parent.resolve() / config.name, name)
