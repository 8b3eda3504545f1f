"""The tables of a report, as text that each format lays out in its own way."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from canaryone.judge.score import WARN_BELOW
from canaryone.report import words
from canaryone.report.result import CellResult, LaneResult, Percentiles, Result, Standing
from canaryone.report.standings import severity

SIGNS = {"pass": "✓", "done": "✓", "warn": "⚠", "fail": "✗", "flaky": "~", "incomplete": "?", "error": "!"}
_COUNTS = {"pass": "all passed", "flaky": "some passed", "fail": "none passed", "incomplete": "incomplete"}


@dataclass(frozen=True)
class Column:
    title: str
    numeric: bool = False
    literal: bool = False
    """Its text is the user's or a provider's."""
    aside: bool = False
    """Where the table is too wide, a name moves under its row, and a figure is left for `--verbose`."""


@dataclass(frozen=True)
class Row:
    texts: Sequence[str]
    verdict: str | None = None
    nested: bool = False
    """It is a task, under its lane's row."""


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    footnotes: Sequence[str] = ()

    def without_empty_columns(self) -> "Table":
        kept = [
            i for i in range(len(self.columns)) if any(row.texts[i] != words.NOTHING for row in self.rows)
        ]
        rows = [Row([row.texts[i] for i in kept], row.verdict, row.nested) for row in self.rows]
        return Table(self.title, [self.columns[i] for i in kept], rows, self.footnotes)


_FIGURES = [
    Column(title, numeric=True, aside=title == "errors")
    for title in ("passes", "errors", "$/pass", "judge", "weighted $/pass")
]


def verdict_word(result: Result, verdict: str) -> str:
    return verdict if result.compared else _COUNTS[verdict]


def judge_text(score: float | None, narrated_passes: int) -> str:
    doubtful = narrated_passes or (score is not None and score < WARN_BELOW)
    return words.score(score) + (" ⚠" if doubtful else "")


def model_of(lane: LaneResult) -> str:
    return (
        lane.model or words.listing([model.text for model in lane.traffic.served_models], 2) or words.NOTHING
    )


def provider_of(lane: LaneResult) -> str:
    if lane.simulated or lane.native:
        return "simulated" if lane.simulated else "native"
    hosts = words.listing([host.text for host in lane.traffic.served_by], 2)
    return f"{hosts} ⚠" if lane.traffic.mixed_hosts else lane.provider or hosts or words.NOTHING


def per_pass(standing: Standing, decimals: int | None = None) -> tuple[str, str]:
    """Plain, then weighted."""
    if not standing.passes:
        return ("no pass", "no pass") if standing.runs else (words.NOTHING, words.NOTHING)
    return words.usd(standing.usd_per_pass, decimals), words.usd(standing.weighted_usd_per_pass, decimals)


def lane_decimals(result: Result) -> int:
    return words.usd_decimals(lane.usd_per_pass for lane in result.lanes)


def leaderboard(result: Result) -> Table:
    columns = [
        Column("lane", literal=True),
        *(Column(title, literal=True, aside=True) for title in ("model", "provider", "router")),
        *_FIGURES,
    ]
    decimals = lane_decimals(result)
    rows = [
        Row(
            [
                lane.lane,
                model_of(lane),
                provider_of(lane),
                lane.router or words.NOTHING,
                *_figures(lane, decimals),
            ]
        )
        for lane in result.lanes
    ]
    return Table("Lanes", columns, rows)


def _figures(standing: Standing, decimals: int | None = None) -> list[str]:
    plain, weighted = per_pass(standing, decimals)
    judge = judge_text(standing.judge, standing.narrated)
    return [words.rate(standing.rate), _nonzero(standing.errors), plain, judge, weighted]


def verdicts(result: Result, most_cells: int | None) -> Table:
    """Every lane, each with those of its cells that are among the run's worst."""
    shown: dict[str, list[CellResult]] = defaultdict(list)
    for cell in result.cells[:most_cells]:
        shown[cell.lane].append(cell)
    rows = []
    for lane in sorted(result.lanes, key=severity):
        rows.append(_verdict_row(result, lane.lane, lane))
        rows += [_verdict_row(result, cell.task, cell) for cell in shown[lane.lane]]
    figures = _FIGURES
    if result.compared:
        figures = [Column(title, numeric=True) for title in ("snapshot", "now")]
        figures += [Column(title, numeric=True, aside=True) for title in ("catches", "cost", "errors")]
    columns = [
        Column("lane / task", literal=True),
        Column("verdict" if result.compared else "result"),
        *figures,
    ]
    table = Table(
        "Snapshot against now" if result.compared else "Tasks", columns, rows
    ).without_empty_columns()
    footnotes = [*_left_out(result, most_cells), *_legend(result, table)]
    return Table(table.title, table.columns, table.rows, footnotes)


def _verdict_row(result: Result, name: str, standing: Standing) -> Row:
    figures = _against_snapshot(standing) if result.compared else _figures(standing)
    verdict = f"{SIGNS[standing.verdict]} {verdict_word(result, standing.verdict)}"
    return Row([name, verdict, *figures], standing.verdict, isinstance(standing, CellResult))


def _against_snapshot(standing: Standing) -> list[str]:
    found = standing.comparison
    before = words.rate(found.before) if found else words.NOTHING
    return [
        before,
        words.rate(standing.rate),
        catches(standing),
        cost_change(standing),
        _nonzero(standing.errors),
    ]


def cost_change(standing: Standing) -> str:
    found = standing.comparison
    if not found or not found.cost_ratio:
        return words.NOTHING
    return words.times(found.cost_ratio.estimate) + (" tok" if found.cost_basis == "tokens" else "")


def catches(standing: Standing) -> str:
    drop = standing.comparison.detectable_drop if standing.comparison else None
    return f"{words.points(drop)} pts" if drop and standing.verdict == "pass" else words.NOTHING


def _left_out(result: Result, most_cells: int | None) -> list[str]:
    rest = [] if most_cells is None else [cell.verdict for cell in result.cells[most_cells:]]
    counts = [f"{rest.count(verdict):,} {verdict_word(result, verdict)}" for verdict in dict.fromkeys(rest)]
    return [f"{words.count(len(rest), 'more cell')}: {', '.join(counts)}."] if rest else []


def _legend(result: Result, table: Table) -> list[str]:
    titles = [column.title for column in table.columns]
    meanings = {
        "Ranges are 95% intervals, and a lane weighs its tasks equally.": "now" in titles,
        "Catches is the smallest fall that this run would probably have caught.": "catches" in titles,
        "Cost is weighted $/pass from a cold cache, now ÷ snapshot.": "cost" in titles,
        "Flaky means that its baseline is too weak to fail alone.": result.compared
        and any(row.verdict == "flaky" for row in table.rows),
    }
    text = " ".join(meaning for meaning, applies in meanings.items() if applies)
    return [text] if text else []


def speed(result: Result) -> Table:
    columns = [
        Column("lane", literal=True),
        *(Column(title, numeric=True) for title in ("first text", "p95", "whole call", "p95")),
        *(
            Column(title, numeric=True, aside=True)
            for title in (
                "tokens in",
                "tokens out",
                "cached",
                "calls",
                "attempts",
                "failed",
                "truncated",
                "no text",
            )
        ),
    ]
    rows = [Row([lane.lane, *_speed_texts(lane)]) for lane in result.lanes if lane.traffic.calls]
    return Table("Speed (median and p95 per call)", columns, rows).without_empty_columns()


def _speed_texts(lane: LaneResult) -> list[str]:
    traffic = lane.traffic
    return [
        *_times(traffic.ttft_ms),
        *_times(traffic.total_ms),
        words.tokens(traffic.input_tokens),
        words.tokens(traffic.output_tokens),
        words.NOTHING if traffic.cache_share is None else words.percent(traffic.cache_share),
        f"{traffic.calls:,}",
        f"{traffic.attempts:,}",
        *map(_nonzero, (traffic.failed_calls, traffic.truncated, len(traffic.silent))),
    ]


def _times(found: Percentiles | None) -> list[str]:
    return [words.milliseconds(value) for value in ((found.median, found.p95) if found else (None, None))]


def routes(result: Result) -> Table:
    columns = [
        Column("family", literal=True, aside=True),
        Column("lane", literal=True),
        Column("against", literal=True),
        *(Column(title, numeric=True) for title in ("$/trial", "= price", "× tokens")),
        *(Column(title, numeric=True, aside=True) for title in ("pass rate", "judge", "first text")),
    ]
    rows = [
        Row(
            [
                gap.family,
                gap.lane,
                gap.against,
                *map(words.times, (gap.cost_ratio, gap.price_ratio, gap.token_ratio)),
                _signed(gap.pass_rate_delta, " pts", scale=100),
                _signed(gap.judge_delta, ""),
                _signed(gap.ttft_delta_ms, " ms"),
            ]
        )
        for gap in result.families
    ]
    return Table("Route against route", columns, rows).without_empty_columns()


def _signed(delta: float | None, unit: str, scale: float = 1) -> str:
    if delta is None:
        return words.NOTHING
    rounded = round(delta * scale)
    return f"{'+' if rounded > 0 else '−' if rounded else '±'}{abs(rounded):,}{unit}"


def _nonzero(number: int) -> str:
    return f"{number:,}" if number else words.NOTHING
