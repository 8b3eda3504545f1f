"""What a trial on the `native` route takes from its budgets. Its agent tells the cost only as it ends."""

import time
from collections.abc import Awaitable, Callable

from canaryone.cost.budget import Reservation, WorstCase
from canaryone.cost.meter import Meter
from canaryone.model.outcomes import Cell
from canaryone.tasks.kinds import Output
from canaryone.trial.resources import RunResources


async def charged(
    resources: RunResources, cell: Cell, meter: Meter, timeout: float, work: Callable[[], Awaitable[Output]]
) -> Output:
    """Do the work, and charge what the agent reports, or a reserve if it ends before it can report."""
    plan, rate = resources.plan, resources.budgets.native_rates[cell.lane]
    for trial in plan.baseline.cells[cell].trials if cell in plan.baseline.cells else ():
        rate.learn(trial.cost_usd, trial.seconds)

    def reserve(seconds: float, sharing: int) -> float:
        left = [budget.left_usd for budget in meter.budgets if budget.cap_usd is not None]
        likely = rate.most_usd(seconds)
        # With no trial to go by, nothing bounds the bill.
        return max(0, min(left, default=0)) / sharing if likely is None else likely

    reservation = Reservation(meter.budgets, WorstCase(), reserve(timeout, plan.jobs))
    meter.note_start(reservation)
    started, output = time.monotonic(), None
    try:
        output = await work()
        return output
    finally:
        seconds = time.monotonic() - started
        if output is None or _never_reported(output):
            reservation.usd = reserve(seconds, 1)
            reservation.settle(0, abandoned=True)
        else:
            report, reservation.usd = output.agent, 0
            rate.learn(report.cost_usd, seconds)
            reservation.settle(
                report.cost_usd or 0, unpriced=report.cost_usd is None and report.tokens is not None
            )


def _never_reported(output: Output) -> bool:
    """An agent that ends on its own with an error and no usage has said that it used nothing."""
    report = output.agent
    if report.cost_usd is not None or report.tokens is not None:
        return False
    return output.timed_out or not (report.error or report.unstartable)
