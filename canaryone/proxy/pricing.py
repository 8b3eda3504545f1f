"""A lane's prices, the embedded provider's included."""

import asyncio
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from canaryone.config.lanes import Lane, Price
from canaryone.providers.prices import tariff_for
from canaryone.providers.tariff import Tariff
from canaryone.proxy.call import Call
from canaryone.wire.model import Usage

_PERIOD_S = 1800
"""Some providers charge less at night, so a price is looked up again each half hour."""


def list_price(lane: Lane, model: str | None, folder: Path) -> Price | None:
    """Today's price, with no network. Blocks."""
    tariff = _tariff(lane, model, folder)
    return tariff.price if tariff else None


def repricer(lane: Lane, folder: Path) -> Callable[[Call], Call]:
    """Gives a lane's calls today's price, looking each model up once. The provider's own figure stays."""
    tariff_of = cache(lambda model: _tariff(lane, model, folder))

    def repriced(call: Call) -> Call:
        if (
            call.cost_source == "provider"
            or call.input_tokens is None
            or not (tariff := tariff_of(call.sent_model))
        ):
            return call
        cached = call.cache_read_tokens, call.cache_write_tokens, call.cache_write_1h_tokens
        usd = tariff.usd(Usage(call.input_tokens, *cached, call.output_tokens))
        return call.model_copy(update={"cost_usd": usd, "cost_source": tariff.source})

    return repriced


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
