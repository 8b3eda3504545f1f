"""`canaryone report` and `github`, which show a stored run."""

import gc
import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from canaryone.cli.options import check_format, config_option, json_option, junit_option, markdown_option
from canaryone.cli.output import show
from canaryone.errors import UsageError

if TYPE_CHECKING:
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
def report_command(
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
    run = _named_run(name, config)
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


@click.command()
@click.argument("name", metavar="[RUN]", required=False)
@click.option("--comment/--no-comment", default=True, help="Keep one comment on the pull request up to date.")
@click.option("--report-url", metavar="URL", help="Where the HTML report was uploaded, to link to it.")
@config_option
def github_command(name: str | None, comment: bool, report_url: str | None, config: Path | None) -> None:
    """Publish a run from a GitHub Actions job: a comment, the job's summary and annotations.

    RUN is a run's id or folder; the default is the latest. The comment needs GITHUB_TOKEN. The exit code is
    0 whatever the verdict was, and also if the comment could not be written.
    """
    from canaryone.github.publish import publication_of, publish

    if not (os.environ.get("GITHUB_EVENT_PATH") or os.environ.get("GITHUB_STEP_SUMMARY")):
        raise UsageError("This is not a GitHub Actions job. Elsewhere, post `canaryone report --markdown`.")
    result = _named_run(name, config).read_result()
    publish(publication_of(result), comment=comment and result.shard is None, report_url=report_url)


def _named_run(name: str | None, config: Path | None) -> "RunFolder":
    """The config only says where the runs are, so it need not be valid, or there at all."""
    from canaryone.store.run_folder import RunFolder, find_run
    from canaryone.suite import FILE_NAMES, find

    if config and not name and not config.exists():
        raise UsageError(f"{config} does not exist. Check the path, or name a run.")
    if not name and (here := RunFolder(Path.cwd())).manifest_file.exists():
        return here
    config = config or find(Path.cwd()) or Path(FILE_NAMES[0])
    return find_run(config.parent.resolve() / config.name, name)
