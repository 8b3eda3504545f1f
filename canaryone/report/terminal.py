"""The result in a terminal or a job log. The verdict comes last, where the eye lands."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from canaryone.report import findings, tables, words
from canaryone.report.result import Result
from canaryone.report.tables import SIGNS, Row, Table
from canaryone.store.run_folder import RunFolder

MOST_CELLS = 12
MOST_FINDINGS = 5
MOST_ITEMS = 8
LONGEST_ITEM = 1500
LONGEST_ENTRY = 80
UNLIMITED = 10_000

COLOURS = {"pass": "green", "done": "green", "fail": "red", "warn": "yellow", "incomplete": "yellow"}


def print_result(result: Result, verbose: bool = False) -> None:
    _echo(render_terminal(result, verbose, _width()))


def print_table(table: Table) -> None:
    _echo("\n".join(_Layout(True, _width()).table(table)))


def render_terminal(result: Result, verbose: bool = False, width: int = UNLIMITED) -> str:
    """With colours, which `click.echo` removes off a terminal."""
    blocks = ("\n".join(block) for block in _Page(result, verbose, width).blocks())
    return "\n" + "\n\n".join(filter(None, blocks))


def _width() -> int:
    # A job log wraps lines by itself, and whole ones are easier to search.
    return max(40, shutil.get_terminal_size((80 if sys.stdout.isatty() else UNLIMITED, 24)).columns)


def _echo(text: str) -> None:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    click.echo(text, color=False if plain else None)


class _Layout:
    def __init__(self, verbose: bool, width: int) -> None:
        self.verbose, self.width = verbose, width

    def items(self, title: str, texts: Sequence[str], bullet: str = "· ", dim: bool = False) -> Iterator[str]:
        if texts:
            yield click.style(title, bold=True)
        for text in self.clipped(texts):
            yield from (click.style(line, dim=dim or None) for line in self.wrap(text, f"  {bullet}"))

    def clipped(self, texts: Sequence[str]) -> list[str]:
        if self.verbose:
            return list(texts)
        shown = [words.safe(text, LONGEST_ITEM) for text in texts[:MOST_ITEMS]]
        return [*shown, _more(len(texts) - MOST_ITEMS)] if len(texts) > MOST_ITEMS else shown

    def wrap(self, text: str, lead: str = "") -> Iterator[str]:
        lines = textwrap.wrap(
            words.safe(text),
            self.width,
            initial_indent=lead,
            subsequent_indent=" " * len(lead),
            break_long_words=False,
            break_on_hyphens=False,
        )
        return map(words.defuse, lines)

    def table(self, table: Table) -> Iterator[str]:
        if not table.rows:
            return
        table = table.without_empty_columns()
        rows = [_entries(row) for row in table.rows]
        header = [column.title for column in table.columns]
        widths = [max(map(len, texts)) for texts in zip(header, *rows, strict=True)]
        kept = self.fitting(table, widths)

        def aligned(texts: Sequence[str]) -> list[str]:
            return [(texts[i].rjust if table.columns[i].numeric else texts[i].ljust)(widths[i]) for i in kept]

        if table.title:
            yield click.style(table.title, bold=True)
        yield click.style("  ".join(["", *aligned(header)]).rstrip(), dim=True)
        for row, texts in zip(table.rows, rows, strict=True):
            entries = aligned(texts)
            if row.verdict:
                entries[0] = click.style(entries[0], bold=not row.nested or None)
                entries[1] = click.style(entries[1], fg=COLOURS.get(row.verdict))
            yield "  ".join(["", *entries]).rstrip()
            moved = [i for i in range(len(header)) if i not in kept and texts[i] != words.NOTHING]
            aside = [texts[i] for i in moved if table.columns[i].literal]
            aside += [
                f"{header[i]} {texts[i]}" for i in moved if self.verbose and not table.columns[i].literal
            ]
            yield from (
                click.style(x, dim=True) for x in self.wrap(" · ".join(aside), " " * (4 + 2 * row.nested))
            )
        for footnote in table.footnotes:
            yield from (click.style(line, dim=True) for line in self.wrap(footnote, "  "))

    def fitting(self, table: Table, widths: Sequence[int]) -> list[int]:
        """The columns that stay in the row. Names leave it together, then figures from the right."""
        kept = list(range(len(widths)))
        movable = [i for i in kept if table.columns[i].aside]
        names = [i for i in movable if table.columns[i].literal]
        for moved in [names, *([i] for i in reversed(movable))]:
            if sum(widths[i] + 2 for i in kept) > self.width:
                kept = [i for i in kept if i not in moved]
        return kept


class _Page(_Layout):
    def __init__(self, result: Result, verbose: bool, width: int) -> None:
        super().__init__(verbose, width)
        self.result = result

    def blocks(self) -> Iterator[Iterator[str]]:
        result = self.result
        ran = any(cell.runs for cell in result.cells)
        if ran and (result.compared or self.verbose):
            yield self.table(tables.verdicts(result, None if self.verbose else MOST_CELLS))
        if result.command == "run" or self.verbose:
            yield self.table(tables.speed(result))
            yield self.table(tables.routes(result))
        yield self.items("Notes", result.notes, dim=True)
        yield self.items("Warnings", result.warnings, bullet="⚠ ")
        yield self.items("What changed", [change.text for change in result.changes])
        yield self.items("Accepted", result.accepted)
        yield self.findings()
        if result.blame:
            yield self.items(f"Blame: {result.blame.cause}", [findings.blame_text(result.blame)], bullet="")
        if ran and (not result.compared or self.verbose):
            yield self.table(tables.leaderboard(result))
            yield self.wrap(result.ranking.text if result.ranking else "")
        yield self.ending()

    def ending(self) -> Iterator[str]:
        result = self.result
        for line in self.wrap(result.headline, f"{SIGNS[result.verdict]} "):
            yield click.style(line, fg=COLOURS[result.verdict], bold=True)
        written = [f"Wrote {words.listing(result.written)}."] if result.written else []
        lines = [*self.clipped(result.problems), findings.sensitivity(result), *written]
        for text in filter(None, [*lines, findings.spend_text(result)]):
            yield from self.wrap(text, "  ")
        report = RunFolder(Path(result.run_dir)).report
        shown = report.relative_to(Path.cwd()) if report.is_relative_to(Path.cwd()) else report
        yield f"  Report: {words.safe(str(shown))}"

    def findings(self) -> Iterator[str]:
        troubled = findings.troubled(self.result)
        shown = troubled if self.verbose else troubled[:MOST_FINDINGS]
        if shown:
            yield click.style(findings.heading(self.result), bold=True)
        for standing in shown:
            finding, sign = findings.explain(self.result, standing), SIGNS[standing.verdict]
            for line in self.wrap(f"{finding.subject}: {finding.statement}", f"  {sign} "):
                yield click.style(line, fg=COLOURS.get(standing.verdict) if self.result.compared else None)
            for reason in finding.reasons:
                yield from self.wrap(reason.text, f"    {reason.count}× ")
            for text in finding.evidence:
                yield from self.wrap(text, "    ")
        if len(shown) < len(troubled):
            yield f"  {_more(len(troubled) - len(shown))}"


def _entries(row: Row) -> list[str]:
    first, *rest = (words.safe(text, LONGEST_ENTRY) for text in row.texts)
    return [f"  {first}" if row.nested else first, *rest]


def _more(number: int) -> str:
    return f"… and {number:,} more; --verbose shows all."
