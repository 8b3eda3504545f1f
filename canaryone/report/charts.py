"""Where things go in the page's charts. Horizontal places are percentages, so a chart fits any width."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from canaryone import words
from canaryone.model.result import LaneResult, Result
from canaryone.model.run import HistoryPoint
from canaryone.report.ranking import quality

PLOT_HEIGHT = 300
NARROWEST_LABELLED = 720
"""In pixels. A narrower plot shows only each lane's number, so labels are kept apart at this width."""
LETTER_WIDTH = 7
LABEL_HEIGHT = 16
DOT_RADIUS = 10
TREND_HEIGHT = 32


class Tick(NamedTuple):
    at: float
    text: str


class Label(NamedTuple):
    dx: float
    dy: float
    anchor: str


@dataclass
class Dot:
    lane: LaneResult
    number: int
    x: float
    y: float
    on_front: bool
    label: Label | None = None


class Scatter(NamedTuple):
    dots: list[Dot]
    front: list[Dot]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    logarithmic: bool


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def overlaps(self, other: "Box") -> bool:
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom


def scatter(result: Result) -> Scatter | None:
    """Cost per trial against quality. None with fewer than two lanes to plot."""
    plotted = [
        (number, lane, lane.usd_per_trial)
        for number, lane in enumerate(result.lanes, 1)
        if lane.usd_per_trial is not None and lane.complete and lane.unranked != "unjudged"
    ]
    costs = [cost for _, _, cost in plotted]
    if len(plotted) < 2 or not any(costs) or not result.ranking:
        return None
    logarithmic = min(costs) > 0 and max(costs) / min(costs) > 8
    place, x_ticks = _log_axis(min(costs), max(costs)) if logarithmic else _linear_axis(max(costs))
    front = result.ranking.front
    dots = [
        Dot(lane, n, place(cost), _height(quality(lane)), lane.lane in front) for n, lane, cost in plotted
    ]
    _label(dots)
    y_ticks = [Tick(_height(step / 4), words.percent(step / 4)) for step in range(5)]
    on_front = sorted((dot for dot in dots if dot.on_front), key=lambda dot: dot.x)
    return Scatter(dots, on_front, x_ticks, y_ticks, logarithmic)


def _height(share: float) -> float:
    return round(PLOT_HEIGHT * (1 - share), 1)


def _linear_axis(most: float) -> tuple[Callable[[float], float], list[Tick]]:
    step = next(value for value in _round_numbers(most / 5, most * 2) if value * 4 >= most)
    end = max(most * 1.1, step * math.floor(most / step))

    def place(value: float) -> float:
        return round(3 + 94 * value / end, 2)

    return place, [Tick(place(n * step), words.usd(n * step)) for n in range(int(end / step) + 1)]


def _log_axis(least: float, most: float) -> tuple[Callable[[float], float], list[Tick]]:
    start, end = least / 1.3, most * 1.3

    def place(value: float) -> float:
        return round(100 * math.log(value / start) / math.log(end / start), 2)

    values = _round_numbers(start, end)
    return place, [Tick(place(value), words.usd(value)) for value in values[:: math.ceil(len(values) / 6)]]


def _round_numbers(least: float, most: float) -> list[float]:
    powers = range(math.floor(math.log10(least)), math.ceil(math.log10(most)) + 1)
    values = (digit * 10.0**power for power in powers for digit in (1, 2, 5))
    return [value for value in values if least <= value <= most]


def _label(dots: Sequence[Dot]) -> None:
    """Give each dot the first free side for its name. One with no free side keeps only its number."""
    centres = [(dot.x * NARROWEST_LABELLED / 100, dot.y) for dot in dots]
    taken = [Box(x - DOT_RADIUS, y - DOT_RADIUS, x + DOT_RADIUS, y + DOT_RADIUS) for x, y in centres]
    gap, rise = DOT_RADIUS + 5, DOT_RADIUS + LABEL_HEIGHT / 2 + 1
    sides = [
        Label(0, -rise, "middle"),
        Label(gap, 0, "start"),
        Label(0, rise, "middle"),
        Label(-gap, 0, "end"),
    ]
    sides += [Label(dx, dy, "start" if dx > 0 else "end") for dy in (rise, -rise) for dx in (4, -4)]
    for dot, (x, y) in zip(dots, centres, strict=True):
        width = LETTER_WIDTH * len(dot.lane.lane)
        # The front's line leaves its dots sideways, and the others lie under it.
        for side in sides if dot.on_front else sides[1:] + sides[:1]:
            left = x + side.dx - width * {"start": 0, "middle": 0.5, "end": 1}[side.anchor]
            box = Box(left, y + side.dy - LABEL_HEIGHT / 2, left + width, y + side.dy + LABEL_HEIGHT / 2)
            inside = box.left >= 0 and box.right <= NARROWEST_LABELLED and box.bottom <= PLOT_HEIGHT + 8
            if inside and not any(map(box.overlaps, taken)):
                dot.label = side
                taken.append(box)
                break


def trend(values: Sequence[float | None], top: float | None = None) -> list[tuple[float, float]]:
    """The points of a small line chart that starts at zero. Unknown values leave no point."""
    top = top or max(filter(None, values), default=1)
    steps = len(values) - 1
    return [
        (round(100 * index / steps if steps else 100, 2), round(TREND_HEIGHT * (1 - value / top), 1))
        for index, value in enumerate(values)
        if value is not None
    ]


def pass_rates(points: Sequence[HistoryPoint]) -> list[float | None]:
    intervals = (point.figures.pass_rate.interval for point in points)
    return [interval.estimate if interval else None for interval in intervals]


def history_by_lane(result: Result) -> dict[str, list[HistoryPoint]]:
    """Oldest first."""
    lanes: dict[str, list[HistoryPoint]] = {}
    for point in result.history:
        lanes.setdefault(point.lane, []).append(point)
    return lanes
