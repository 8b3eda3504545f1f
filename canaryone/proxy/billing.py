"""Enter a reply in its call's record: who served it, how it ended, its tokens and its dollars."""

from collections.abc import Sequence

from canaryone.config.keys import Masker
from canaryone.cost.billing import correct_bill
from canaryone.cost.budget import Budget
from canaryone.model.call import Call
from canaryone.providers.faults import ran_out_of_output
from canaryone.proxy.upstream import Upstream
from canaryone.wire.model import Reply


def describe(call: Call, reply: Reply, masker: Masker) -> None:
    call.served_model, call.served_by, call.raw_stop = (
        text and masker.text(text) for text in (reply.model, reply.served_by, reply.raw_stop)
    )
    call.stop = "other" if reply.error and call.fault is None else reply.stop
    call.tool_calls = len(reply.tool_calls)


async def ask_for_the_bill(
    upstream: Upstream, call: Call, generation: str | None, earlier_usd: float, budgets: Sequence[Budget]
) -> None:
    """Put OpenRouter's own figure in place of ours. `earlier_usd` is the cost of the attempts before."""
    wanted = upstream.target.provider.name == "openrouter" and call.cost_source != "provider"
    if wanted and generation and call.input_tokens and (charged := await upstream.billed_for(generation)):
        rise = correct_bill(call, charged[0], earlier_usd)
        for budget in budgets:
            budget.charge(rise)
        call.served_by = call.served_by or charged[1]


def reached_cap(reply: Reply, cap: int) -> bool:
    """A reply that stopped for length far below the cap met some other limit."""
    if reply.error:
        return ran_out_of_output(reply.error.message)
    return reply.stop == "length" and (reply.usage.output or cap) > cap / 2
