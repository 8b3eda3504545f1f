"""Which lane to pick: the order, whether the lead is real, and route against route."""

from collections.abc import Sequence

from canaryone import words
from canaryone.gate import really_cheaper
from canaryone.model.outcomes import Figures
from canaryone.model.result import LaneResult, Ranking, RouteGap


def best_first(lanes: Sequence[LaneResult]) -> list[LaneResult]:
    def key(lane: LaneResult) -> tuple[bool, float, float]:
        cost = 0 if lane.unranked else lane.weighted_usd_per_pass or 0
        return lane.unranked is not None, cost, -(lane.pass_rate or 0)

    return sorted(lanes, key=key)


def quality(lane: LaneResult) -> float:
    """Pass rate × judge ÷ 100, so that weighted $/pass is cost per trial ÷ quality."""
    return (lane.pass_rate or 0) * (1 if lane.judge is None else lane.judge / 100)


def rank(lanes: Sequence[LaneResult]) -> Ranking | None:
    """`lanes` are best first. None with fewer than two that have results."""
    if sum(lane.runs > 0 for lane in lanes) < 2:
        return None
    ranked = [lane for lane in lanes if not lane.unranked]
    best, tied, spread = None, [], None
    if len(ranked) < 2:
        sentences = ["Too few lanes can be compared on cost to name a best one."]
    else:
        first, last = ranked[0], ranked[-1]
        rivals = [lane.lane for lane in ranked[1:] if not really_cheaper(_figures(first), _figures(lane))]
        best, tied = (None, [first.lane, *rivals]) if rivals else (first.lane, [])
        spread = _ratio(last.weighted_usd_per_pass, first.weighted_usd_per_pass)
        sentences = [_lead(first, tied), *_spread(first, last, spread), *_trade_off(first, ranked)]
    if left_out := [f"{lane.lane} ({lane.unranked})" for lane in lanes if lane.unranked]:
        sentences.append(f"Not ranked: {words.listing(left_out)}.")
    return Ranking(best=best, tied=tied, spread=spread, front=_front(ranked), text=" ".join(sentences))


def route_gaps(lanes: Sequence[LaneResult]) -> list[RouteGap]:
    """`lanes` are best first. Those that missed a task ran other work, so they are left out."""
    leaders: dict[str, LaneResult] = {}
    gaps = []
    for lane in lanes:
        if lane.family and lane.complete and (leader := leaders.setdefault(lane.family, lane)) is not lane:
            gaps.append(_gap(lane.family, lane, leader))
    return sorted(gaps, key=lambda gap: gap.family)


def _lead(first: LaneResult, tied: list[str]) -> str:
    cost = f"{words.usd(first.weighted_usd_per_pass)} a {'pass' if first.judge is None else 'weighted pass'}"
    if not tied:
        return f"Best lane: {first.lane}, at {cost}."
    return (
        f"No clear best lane: the intervals cannot tell {words.listing(tied, 4)} apart. "
        f"{first.lane} leads, at {cost}."
    )


def _spread(first: LaneResult, last: LaneResult, spread: float | None) -> list[str]:
    if last.weighted_usd_per_pass == first.weighted_usd_per_pass:
        return []
    dearest = f"{last.lane} at {words.usd(last.weighted_usd_per_pass)}"
    return [
        f"The cost spread is {words.times(spread)}, up to {dearest}." if spread else f"Dearest: {dearest}."
    ]


def _trade_off(first: LaneResult, ranked: Sequence[LaneResult]) -> list[str]:
    """A lane can be cheapest for each pass and still fail too often to use."""
    surest = max(ranked, key=lambda lane: lane.pass_rate or 0)
    if not first.pass_interval or first.pass_interval.high >= (surest.pass_rate or 0) - 1e-9:
        return []
    ours, theirs = words.percent(first.pass_rate), words.percent(surest.pass_rate)
    return [f"{first.lane} passes {ours} of the time, against {theirs} for {surest.lane}."]


def _front(ranked: Sequence[LaneResult]) -> list[str]:
    front: list[LaneResult] = []
    for lane in sorted(ranked, key=lambda lane: (lane.usd_per_trial, -quality(lane))):
        if not front or quality(lane) > quality(front[-1]):
            front.append(lane)
    return [lane.lane for lane in front]


def _figures(lane: LaneResult) -> Figures:
    costs = lane.usd_per_trial, lane.usd_per_pass
    return Figures(lane.rate, *costs, lane.judge, lane.weighted_usd_per_pass, lane.weighted_interval)


def _gap(family: str, lane: LaneResult, leader: LaneResult) -> RouteGap:
    cost = _ratio(lane.usd_per_trial, leader.usd_per_trial)
    tokens = _ratio(lane.tokens_per_trial, leader.tokens_per_trial)
    ours, theirs = lane.traffic.ttft_ms, leader.traffic.ttft_ms
    return RouteGap(
        family=family,
        lane=lane.lane,
        against=leader.lane,
        pass_rate_delta=_delta(lane.pass_rate, leader.pass_rate),
        judge_delta=_delta(lane.judge, leader.judge),
        ttft_delta_ms=ours.median - theirs.median if ours and theirs else None,
        cost_ratio=cost,
        price_ratio=_ratio(cost, tokens),
        token_ratio=tokens,
    )


def _ratio(value: float | None, base: float | None) -> float | None:
    return value / base if value is not None and base else None


def _delta(value: float | None, base: float | None) -> float | None:
    return None if value is None or base is None else value - base
