"""Dollar caps that hold with calls in flight: each call sets its worst case aside before it starts."""

import asyncio
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from canaryone.errors import BudgetSpent

LEAST_OUTPUT = 16
"""The smallest output cap that every protocol takes."""


class Budget:
    def __init__(self, name: str, cap_usd: float | None, spent_usd: float = 0) -> None:
        self.name, self.cap_usd, self.spent_usd = name, cap_usd, spent_usd
        self._holds: set[Hold] = set()
        self._stopped_a_call = False
        self._released = asyncio.Event()

    @property
    def exhausted(self) -> bool:
        """All is spent, or what is left was too little for a call."""
        return self._stopped_a_call or (self.cap_usd is not None and self.spent_usd >= self.cap_usd)

    def charge(self, usd: float) -> None:
        self.spent_usd += usd

    @property
    def _room(self) -> float:
        if self.cap_usd is None:
            return math.inf
        return self.cap_usd - self.spent_usd - sum(hold.usd for hold in self._holds)

    def stop(self) -> BudgetSpent:
        """Note that this budget stopped a call, and say so."""
        self._stopped_a_call = True
        return BudgetSpent(
            f"Too little of {self.name} (${self.cap_usd:g}) is left for another call. Raise it to go on."
        )


@dataclass(eq=False)
class Hold:
    """Money set aside for one call."""

    budgets: Sequence[Budget]
    usd: float = 0
    output_cap: int | None = None
    """Set if the call may only go ahead with this lower cap."""
    tightest: Budget | None = None
    """The budget that lowered the cap."""

    def settle(self, usd: float) -> None:
        for budget in self.budgets:
            budget.charge(usd)
            if self in budget._holds:
                budget._holds.remove(self)
                budget._released.set()
                budget._released.clear()


async def reserve(
    budgets: Sequence[Budget],
    worst_case: Callable[[], tuple[float, float, int]],
    waiting: AbstractContextManager[None],
) -> Hold:
    """`worst_case` gives the cost before any output, that of an output token, and the most such tokens."""
    while True:
        fixed, per_token, tokens = worst_case()
        hold = Hold(budgets, fixed + per_token * tokens)
        short = [budget for budget in budgets if budget._room < hold.usd]
        busy = next((budget for budget in short if budget._holds), None)
        if busy is None:
            break
        with waiting:
            await busy._released.wait()
    if short:
        hold.tightest = min(short, key=lambda budget: budget._room)
        hold.usd = hold.tightest._room
        hold.output_cap = int((hold.usd - fixed) / per_token) if per_token and tokens else 0
        if hold.output_cap < LEAST_OUTPUT:
            raise hold.tightest.stop()
    for budget in budgets:
        budget._holds.add(hold)
    return hold
