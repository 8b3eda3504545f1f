"""A lane's prices, the embedded provider's included."""

import asyncio
import time
from pathlib import Path

from canaryone.config.lanes import Lane, Price
from canaryone.providers.prices import tariff_for
from canaryone.providers.tariff import Tariff

_PERIOD_S = 1800
"""Some providers charge less at night, so a price is looked up again each half hour."""


def list_price(lane: Lane, model: str | None, folder: Path) -> Price | None:
    """Today's price, with no network. Blocks."""
    if lane.simulated and lane.model and not lane.price:
        from canaryone.sim.rules import load_rules

        return load_rules(folder / lane.model).price
    tariff = tariff_for(lane, model)
    return tariff.price if tariff else None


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
