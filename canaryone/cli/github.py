"""`canaryone github`"""

import os
from pathlib import Path

import click

from canaryone.cli.options import config_option
from canaryone.cli.results import named_run
from canaryone.errors import UsageError


@click.command()
@click.argument("name", metavar="[RUN]", required=False)
@click.option("--comment/--no-comment", default=True, help="Keep one comment on the pull request up to date.")
@click.option("--report-url", metavar="URL", help="Where the HTML report was uploaded, to link to it.")
@config_option
def command(name: str | None, comment: bool, report_url: str | None, config: Path | None) -> None:
    """Publish a run from a GitHub Actions job: a comment, the job's summary and annotations.

    RUN is a run's id or folder; the default is the latest. The comment needs GITHUB_TOKEN. The exit code is
    0 whatever the verdict was, and also if the comment could not be written.
    """
    from canaryone.github.publish import publication_of, publish

    if not (os.environ.get("GITHUB_EVENT_PATH") or os.environ.get("GITHUB_STEP_SUMMARY")):
        raise UsageError("This is not a GitHub Actions job. Elsewhere, post `canaryone report --markdown`.")
    result = named_run(name, config).read_result()
    publish(publication_of(result), comment=comment and result.shard is None, report_url=report_url)
