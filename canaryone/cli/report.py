"""`canaryone report`"""

import gc
from pathlib import Path

import click

from canaryone.cli.options import config_option, json_option, junit_option, markdown_option
from canaryone.cli.results import check_format, named_run, show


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

    check_format(as_json, markdown)
    # A large run is many objects that all stay in use, so looking for garbage only takes time.
    gc.disable()
    click.get_current_context().call_on_close(gc.enable)
    run = named_run(name, config)
    manifest = run.manifest()
    if reprice:
        from canaryone.run.reprice import reprice as fill_in_costs
        from canaryone.suite import load

        fill_in_costs(load(config), run)
    trials = run.trials()
    result = build_result(run, manifest, trials, run.conclusion())
    write_report(run, result, trials)
    show(result, as_json, markdown, junit, verbose)
    if open_it:
        import webbrowser

        if not webbrowser.open(run.report.as_uri()):
            click.echo(f"No browser was found. Open {run.report} yourself.", err=True)
