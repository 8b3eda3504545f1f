"""Put a run, or the reason that there was none, in the job's log, its summary and the pull request."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import httpx

from canaryone.errors import CannotRun
from canaryone.github import annotations, comments
from canaryone.github.annotations import Annotation, Level
from canaryone.github.event import ACCEPT_LABEL, pull_request
from canaryone.model.result import Result
from canaryone.report.markdown import prose, render_markdown

_SUMMARY_BYTES = 1 << 20
# For the marker and the footer.
_RESERVED_BYTES = 1500
_MOST_LINES = 12


@dataclass(frozen=True)
class Publication:
    config: str
    markdown: Callable[[int], str]
    """Given a limit in bytes."""
    annotations: Sequence[Annotation]
    advice: str = ""


def publication_of(result: Result) -> Publication:
    advice = ""
    if result.verdict == "fail" and result.baseline_ref:
        advice = f"Intended? Run `canaryone record`, commit the snapshot, and add the label `{ACCEPT_LABEL}`."
    return Publication(
        result.config, partial(render_markdown, result), list(annotations.of_result(result)), advice
    )


def publication_without_run(config: str, title: str, problem: str, level: Level = "error") -> Publication:
    lines = [f"- {prose(line, 1000)}" for line in problem.splitlines()[:_MOST_LINES] if line.strip()]
    text = "\n".join([f"### ⏸️ {title}", "", *lines, ""])
    return Publication(
        config, lambda limit: text, list(annotations.of_problem(level, title, problem, config))
    )


def publish(publication: Publication, *, comment: bool = True, report_url: str | None = None) -> None:
    """A comment that cannot be written is a warning: it must never change the verdict."""
    for command in annotations.commands(publication.annotations):
        click.echo(command)
    link = (
        f"[Full report]({report_url})" if re.fullmatch(r"https?://[\w./:%-]{1,500}", report_url or "") else ""
    )
    footer = "".join(f"\n{text}\n" for text in (publication.advice, link) if text)
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(summary).open("ab") as file:
            file.write(
                (publication.markdown(_SUMMARY_BYTES - file.tell() - _RESERVED_BYTES) + footer).encode()
            )
    if comment and (problem := _comment(publication, footer)):
        click.echo(Annotation("warning", "canaryone could not comment", [problem]).command())


def _comment(publication: Publication, footer: str) -> str | None:
    try:
        request = pull_request()
    except CannotRun as error:
        return str(error)
    if request is None:
        return None
    body = publication.markdown(comments.MAX_BYTES - _RESERVED_BYTES) + footer
    if not (token := (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()):
        return "GITHUB_TOKEN is not set. Pass it in the step's `env`."
    try:
        comments.put_comment(token, request.number, publication.config, body)
    except httpx.HTTPStatusError as error:
        status = error.response.status_code
        advice = "Give the job `pull-requests: write`; a fork never has it. " if status in (403, 404) else ""
        return f"GitHub answered {status}. {advice}The result is in the job's summary."
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        # The error's own text could quote the header that holds the token.
        return f"GitHub's API could not be used ({type(error).__name__}). The result is in the job's summary."
    return None
