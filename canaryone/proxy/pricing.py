"""A lane's prices, the embedded provider's included."""

import asyncio
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from canaryone.config.lanes import Lane
from canaryone.cost.billing import Tariff, repriced
from canaryone.cost.spend import PriceList
from canaryone.model.call import Call
from canaryone.model.usage import Price
from canaryone.providers.prices import tariff_for

_PERIOD_S = 1800
"""Some providers charge less at night, so a price is looked up again each half hour."""


def list_price(lane: Lane, model: str | None, folder: Path) -> Price | None:
    """Today's price, with no network. Blocks."""
    tariff = _tariff(lane, model, folder)
    return tariff.price if tariff else None


def price_list(lane: Lane, folder: Path) -> PriceList:
    return cache(partial(list_price, lane, folder=folder))


def repricer(lane: Lane, folder: Path) -> Callable[[Call], Call]:
    """Gives a lane's calls today's price, looking each model up once."""
    return partial(repriced, tariff_of=cache(lambda model: _tariff(lane, model, folder)))


def _tariff(lane: Lane, model: str | None, folder: Path) -> Tariff | None:
    if lane.simulated and lane.model and not lane.price:
        from canaryone.sim.rules import load_rules

        lane = lane.model_copy(update={"price": load_rules(folder / lane.model).price})
    return tariff_for(lane, model)


class Tariffs:
    """One lane's prices by model, looked up off the event loop."""

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._known: dict[tuple[str | None, float], Tariff | None] = {}

    async def of(self, model: str | None) -> Tariff | None:
        key = model, time.time() // _PERIOD_S
        if key not in self._known:
            self._known[key] = await asyncio.to_thread(tariff_for, self._lane, model)
        return self._known[key]
