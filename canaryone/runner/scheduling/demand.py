"""Which trials a run wants: a fixed number, or whatever the gate asks for."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from canaryone.cost.scale import LaneScale
from canaryone.gate import Decision, decide
from canaryone.model.outcomes import Cell, Outcome
from canaryone.model.trial import CountedTrials, Trial
from canaryone.proxy.pricing import price_list
from canaryone.runner.planning.plan import Plan


@dataclass(frozen=True)
class FixedRequests:
    places: Mapping[Cell, Sequence[int]]

    async def wanted(
        self, counted: CountedTrials, given_up: Collection[Cell]
    ) -> Mapping[Cell, Sequence[int]]:
        return self.places

    def unfinished(self, counted: CountedTrials) -> list[Cell]:
        return [
            cell for cell, indexes in self.places.items() if not all(counted.has(cell, i) for i in indexes)
        ]


class GateRequests:
    """The gate asks only for trials that it will need whatever the other cells do. So a shard can put its
    own cells' outcomes to the whole gate, and run what is asked of them."""

    def __init__(self, plan: Plan, cells: Collection[Cell]) -> None:
        self.plan = plan
        self.scales = {
            lane: lane_scale(plan, [cell for cell in plan.cells if cell.lane == lane]) for lane in plan.lanes
        }
        self.baseline: dict[Cell, list[Outcome]] = {}
        self.current: dict[Cell, list[Outcome]] = {}
        self._cells = set(cells)

    async def wanted(
        self, counted: CountedTrials, given_up: Collection[Cell]
    ) -> Mapping[Cell, Sequence[int]]:
        runs = {cell: list(counted.runs[cell]) for cell in self.plan.cells}
        more = (await asyncio.to_thread(self.decide, runs, given_up)).more
        return {
            cell: range(len(runs[cell]), len(runs[cell]) + count)
            for cell, count in more.items()
            if cell in self._cells
        }

    def decide(self, runs: Mapping[Cell, Sequence[Trial]], given_up: Collection[Cell] = ()) -> Decision:
        for scale in self.scales.values():
            scale.update(runs)
            self.baseline |= scale.baseline
            self.current |= scale.current
        return decide(self.baseline, self.current, self.plan.policy, given_up=given_up)

    def unfinished(self, counted: CountedTrials) -> list[Cell]:
        return [cell for cell in self.decide(counted.runs).more if cell in self._cells]


def lane_scale(plan: Plan, cells: Sequence[Cell]) -> LaneScale:
    """For cells of one lane."""
    name = cells[0].lane
    lane = plan.baseline.repriced.get(name, plan.lanes[name])
    recorded = {cell: plan.baseline.cells[cell] for cell in cells}
    return LaneScale(lane, recorded, plan.fingerprints, price_list(lane, plan.suite.folder))
