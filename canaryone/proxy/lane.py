"""One lane's proxy, as the runner uses it."""

import asyncio
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from pathlib import Path
from typing import Self

import orjson

from canaryone.config.keys import Keys, Masker
from canaryone.config.lanes import Lane
from canaryone.cost.meter import Meter
from canaryone.errors import BudgetSpent
from canaryone.providers.target import Target
from canaryone.proxy.model_call import ModelCall
from canaryone.proxy.preflight import preflight
from canaryone.proxy.server import Access, LaneServer
from canaryone.proxy.traffic import TrafficLog, TrialScope
from canaryone.proxy.upstream import Upstream, new_session
from canaryone.wire.model import Json, Reply
from canaryone.wire.protocols import CHAT, MESSAGES, ProtocolName

# Where the app's other calls would have gone without canaryone.
_VENDORS: dict[ProtocolName, tuple[str, str]] = {
    CHAT: ("direct:openai", "OPENAI_BASE_URL"),
    MESSAGES: ("direct:anthropic", "ANTHROPIC_BASE_URL"),
}


class LaneProxy:
    def __init__(
        self,
        name: str,
        lane: Lane,
        *,
        keys: Keys,
        masker: Masker,
        folder: Path,
        traffic: TrafficLog,
        seed: int | None = None,
        temperature: float | None = None,
    ) -> None:
        # The embedded provider takes the seed directly, in every protocol.
        sampling = {"seed": None if lane.simulated else seed, "temperature": temperature}
        params = lane.params | {key: value for key, value in sampling.items() if value is not None}
        self.name, self.lane = name, lane.model_copy(update={"params": params})
        self._keys, self._masker, self._folder = keys, masker, folder
        self._traffic, self._seed = traffic, seed

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            lane = await self._simulated(stack) if self.lane.simulated else self.lane
            target = Target.of(lane, self._keys)
            target.require_key(self.name.capitalize() if " " in self.name else f"Lane {self.name}")
            session = await stack.enter_async_context(new_session())
            self._upstream = Upstream(target, session)
            # Loads the price tables now, and not in the middle of a timed call.
            await self._upstream.tariffs.of(lane.model or "any model")
            vendors = {style: Upstream(vendor, session) for style, vendor in self._vendors(target).items()}
            self._server = LaneServer(self._upstream, vendors)
            await stack.enter_async_context(self._server.serving())
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def access(self, meter: Meter) -> AbstractAsyncContextManager[Access]:
        """Leaving revokes the trial's address and key, and waits until its calls are all metered."""
        return self._server.access(self._scope(meter))

    async def call(self, meter: Meter, body: Json) -> Reply:
        """One call, given as an OpenAI Chat body. A failure is in the reply, and in `meter.calls[-1]`."""
        upstream_call = ModelCall(self._upstream, self._scope(meter), None, CHAT, orjson.dumps(body))
        reply = await upstream_call.run()
        if upstream_call.call.fault == "budget":
            raise BudgetSpent(upstream_call.call.error)
        return reply

    async def preflight(self, meter: Meter) -> str | None:
        """The problem, with its cause and the next step. A rule file was checked on entry."""
        return None if self.lane.simulated else await preflight(self._upstream, self._scope(meter))

    def _scope(self, meter: Meter) -> TrialScope:
        return TrialScope(meter, self._masker, self._traffic)

    async def _simulated(self, stack: AsyncExitStack) -> Lane:
        from canaryone.sim.rules import load_rules
        from canaryone.sim.server import SimServer

        rules = await asyncio.to_thread(load_rules, self._folder / (self.lane.model or ""))
        sim = await stack.enter_async_context(SimServer(rules, seed=self._seed))
        return self.lane.model_copy(
            update={"base_url": sim.base_url, "price": self.lane.price or rules.price}
        )

    def _vendors(self, own: Target) -> dict[ProtocolName, Target]:
        """A simulated run is free, so it has none."""
        vendors = {}
        for style, (route, variable) in _VENDORS.items():
            address = self._keys.get(variable)
            base_url = address and address.value.rstrip("/")
            if base_url and style == MESSAGES:
                base_url = f"{base_url.removesuffix('/v1')}/v1"
            lane = Lane(route=route, retries=self.lane.retries).model_copy(update={"base_url": base_url})
            target = Target.of(lane, self._keys)
            if target.key and not self.lane.simulated and target.provider is not own.provider:
                vendors[style] = target
        return vendors
