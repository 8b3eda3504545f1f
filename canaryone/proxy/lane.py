"""One lane's proxy, as a run uses it, and the check that it works before any trial starts."""

import asyncio
from collections.abc import Collection
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from pathlib import Path
from typing import Self

import orjson

from canaryone.config.keys import Keys, Masker
from canaryone.config.lanes import Lane
from canaryone.cost.meter import Meter
from canaryone.errors import BudgetSpent
from canaryone.providers.faults import cause_of, explain, ran_out_of_output
from canaryone.providers.target import Target
from canaryone.proxy.control import Controls, DoubtfulRefusal, tiny_request
from canaryone.proxy.model_call import ModelCall
from canaryone.proxy.server import Access, LaneServer
from canaryone.proxy.traffic import TrafficLog, TrialScope
from canaryone.proxy.upstream import NETWORK_ERRORS, Outbound, Upstream, network_failure, new_session
from canaryone.wire.codec import decode_reply
from canaryone.wire.model import HUNG_UP, Json, Reply
from canaryone.wire.protocols import CHAT, MESSAGES, ProtocolName

# Where the app's other calls would have gone without canaryone.
_VENDORS: dict[ProtocolName, tuple[str, str]] = {
    CHAT: ("direct:openai", "OPENAI_BASE_URL"),
    MESSAGES: ("direct:anthropic", "ANTHROPIC_BASE_URL"),
}

PREFLIGHT_LIMIT_S = 5.0
_PROBE = tiny_request(CHAT) | {"stream": True}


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
        recorded_models: Collection[str] = (),
    ) -> None:
        # The embedded provider takes the seed directly, in every protocol.
        sampling = {"seed": None if lane.simulated else seed, "temperature": temperature}
        params = lane.params | {key: value for key, value in sampling.items() if value is not None}
        self.name, self.lane = name, lane.model_copy(update={"params": params})
        self._keys, self._masker, self._folder = keys, masker, folder
        self._traffic, self._seed = traffic, seed
        self._controls = Controls(recorded_models, self._scope)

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
            self._server = LaneServer(self._upstream, vendors, self._controls)
            await stack.enter_async_context(self._server.serving())
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def access(self, meter: Meter) -> AbstractAsyncContextManager[Access]:
        """Leaving revokes the trial's address and key, and waits for each call's bill and fault."""
        return self._server.access(self._scope(meter))

    async def call(self, meter: Meter, body: Json) -> Reply:
        """One call, given as an OpenAI Chat body. A failure is in the reply, and in `meter.calls[-1]`."""
        upstream_call = ModelCall(self._upstream, self._scope(meter), None, CHAT, orjson.dumps(body))
        reply = await upstream_call.run()
        if refusal := DoubtfulRefusal.of(upstream_call):
            await self._controls.settle([refusal], meter)
        if upstream_call.call.fault == "budget":
            raise BudgetSpent(upstream_call.call.error)
        return reply

    async def preflight(self, meter: Meter) -> str | None:
        """The problem, with its cause and the next step. A rule file was checked on entry."""
        return None if self.lane.simulated else await _preflight(self._upstream, self._scope(meter))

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


async def _preflight(upstream: Upstream, scope: TrialScope) -> str | None:
    """Find a bad key, an empty account, a wrong model or a dead host. Raises BudgetSpent."""
    problem = await (_probe(upstream, scope) if upstream.target.lane.model else _check_listing(upstream))
    return problem and scope.masker.text(problem)


async def _probe(upstream: Upstream, scope: TrialScope) -> str | None:
    upstream_call, meter = ModelCall(upstream, scope, None, CHAT, orjson.dumps(_PROBE)), scope.meter
    async with asyncio.TaskGroup() as group:
        task = group.create_task(upstream_call.run())
        # Waiting for another lane's probe to free the budget is not this provider's delay.
        while not task.done() and not upstream_call.call.attempts:
            await asyncio.wait([task], timeout=0.05)
        alive = group.create_task(_lists_models(upstream))
        await asyncio.wait([task], timeout=PREFLIGHT_LIMIT_S)
        busy = alive.done() and alive.result()
        alive.cancel()
        cut_short = not task.done()
        upstream_call.abandon(0)
    call = upstream_call.call
    if call.fault == "budget":
        raise BudgetSpent(meter.refused)
    if cut_short and upstream_call.reply.error and upstream_call.reply.error.code == HUNG_UP:
        if call.status or busy:
            return None
        silent = explain(upstream.target, "host", f"nothing came in {PREFLIGHT_LIMIT_S:g} s")
        return f"{silent} If it is only slow to start, pass --no-preflight."
    asked_to_wait = cut_short and call.status == 429 and call.attempts == 1
    model_stumbled = call.fault == "request" and call.status == 200
    if not call.fault or asked_to_wait or model_stumbled or ran_out_of_output(call.error or ""):
        return None
    return call.error if call.fault == "proxy" else explain(upstream.target, call.fault, call.error or "")


async def _lists_models(upstream: Upstream) -> bool:
    """A server that is loading its model, or serving another lane, is slow to answer a call but not this."""
    await asyncio.sleep(PREFLIGHT_LIMIT_S / 5)
    return await upstream.json(_listing(upstream.target)) is not None


def _listing(target: Target) -> Outbound:
    # llama-server gives each connection one of its few threads, so an idle one would starve other lanes.
    return Outbound(target.key_check_url, target.headers() | {"connection": "close"}, method="GET")


async def _check_listing(upstream: Upstream) -> str | None:
    """With no model to call, a listing shows whether the host is up and takes the key."""
    target = upstream.target
    try:
        status, body = await upstream.fetch(_listing(target))
    except NETWORK_ERRORS as error:
        return explain(target, "host", network_failure(error).message)
    failure = decode_reply(CHAT, body, status).error if status >= 400 else None
    # Not every server has a listing, and a key may be allowed to call models but not to list them.
    if (
        failure
        and "scope" not in failure.message
        and (cause := cause_of(failure, status)) in ("key", "credit")
    ):
        return explain(target, cause, failure.message[:500])
    return None
