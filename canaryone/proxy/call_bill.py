"""Enter each attempt's bill in its call and in the budgets."""

from collections.abc import Callable

from canaryone.cost.billing import Tariff, bill, was_abandoned
from canaryone.cost.budget import Reservation
from canaryone.model.call import Call
from canaryone.model.usage import Usage
from canaryone.providers.faults import ran_out_of_output
from canaryone.proxy.traffic import TrialScope
from canaryone.proxy.upstream import Upstream
from canaryone.wire.model import Reply


class CallBill:
    def __init__(self, call: Call, scope: TrialScope) -> None:
        self._call, self._scope = call, scope
        self._last_reservation: Reservation | None = None
        self._earlier_usd = 0.0
        """The cost of the attempts before the last."""

    def enter(
        self,
        upstream: Upstream,
        reservation: Reservation,
        reply: Reply,
        tariff: Tariff | None,
        estimate: Callable[[], Usage] | None,
    ) -> None:
        """An attempt that was sent. A call that providers do not charge for has no `estimate`."""
        call = self._call
        self._last_reservation, self._earlier_usd = reservation, call.cost_usd or 0
        costs_nothing = not estimate or (tariff and not (tariff.price.input or tariff.price.output))
        abandoned = was_abandoned(reply) and not costs_nothing
        call.abandoned += abandoned
        usd: float | None = 0
        try:
            self._describe(reply)
            usd = bill(call, reply, tariff, estimate) if estimate else 0
        finally:
            # The part of a reply that we waited for says nothing of how long replies are.
            if reservation.usd and usd and not abandoned:
                upstream.reservations.learn(reservation, usd, call.output_tokens or 0)
            reservation.settle(usd or 0, abandoned=abandoned, unpriced=usd is None)
        if not reservation.output_cap or not _reached_cap(reply, reservation.output_cap):
            return
        if reservation.tightest:
            call.fault, call.error = "budget", str(reservation.tightest.stop())
            self._scope.meter.refuse(call.error)
        else:
            upstream.reservations.learn(reservation, 0, reservation.output_cap)
            call.fault = "proxy"
            call.error = "A reply outgrew its share of the budget. Later calls get a larger one."

    async def look_up(self, upstream: Upstream, generation: str | None) -> None:
        """Put OpenRouter's own figure for the last attempt in place of ours."""
        call, reservation = self._call, self._last_reservation
        wanted = upstream.target.provider.name == "openrouter" and call.cost_source != "provider"
        if not (wanted and reservation and generation and call.input_tokens):
            return
        if charged := await upstream.billed_for(generation):
            usd, host = charged
            call.cost_usd, call.cost_source = self._earlier_usd + usd, "provider"
            call.served_by = call.served_by or host
            call.abandoned -= reservation.charged.abandoned
            reservation.settle(usd)

    def _describe(self, reply: Reply) -> None:
        call, masker = self._call, self._scope.masker
        call.served_model, call.served_by, call.raw_stop = (
            text and masker.text(text) for text in (reply.model, reply.served_by, reply.raw_stop)
        )
        call.stop = "other" if reply.error and call.fault is None else reply.stop
        call.tool_calls = len(reply.tool_calls)


def _reached_cap(reply: Reply, cap: int) -> bool:
    """A reply that stopped for length far below the cap met some other limit."""
    if reply.error:
        return ran_out_of_output(reply.error.message)
    return reply.stop == "length" and (reply.usage.output or cap) > cap / 2
