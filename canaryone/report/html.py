"""The result as one self-contained page."""

from collections.abc import Sequence

from jinja2 import Template

from canaryone.report.markdown import render_markdown
from canaryone.report.result import Result
from canaryone.store.records import Trial
from canaryone.store.run_folder import RunFolder


def render_html(run: RunFolder, result: Result, trials: Sequence[Trial]) -> str:
    page = "<!doctype html><meta charset=utf-8><title>{{ title }}</title><pre>{{ text }}</pre>"
    return Template(page, autoescape=True).render(title=result.headline, text=render_markdown(result))
