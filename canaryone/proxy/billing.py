"""Enter a reply in its call's record: who served it, how it ended, its tokens and its dollars."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from canaryone.config.keys import Masker
from canaryone.providers.faults import ran_out_of_output
from canaryone.providers.tariff import Tariff
from canaryone.proxy.budget import Budget
from canaryone.proxy.call import Call
from canaryone.proxy.upstream import Upstream
from canaryone.wire.model import Reply, Usage

HUNG_UP = "hung_up"
"""The failure code of a reply that nobody waited for."""


def describe(call: Call, reply: Reply, masker: Masker) -> None:
    call.served_model, call.served_by, call.raw_stop = (
        text and masker.text(text) for text in (reply.model, reply.served_by, reply.raw_stop)
    )
    call.stop = "other" if reply.error and call.fault is None else reply.stop
    call.tool_calls = len(reply.tool_calls)


def bill(call: Call, reply: Reply, tariff: Tariff | None, estimate: Callable[[], Usage]) -> float | None:
    """Enter one attempt, and return its cost. A call has its last attempt's tokens, and the cost of all."""
    usage = reply.usage
    billed = not reply.error or reply.error.code == HUNG_UP or reply.parts or usage.input or usage.output
    if billed:
        usage = _completed(reply, estimate)
    call.input_tokens, call.output_tokens, call.reasoning_tokens = usage.input, usage.output, usage.reasoning
    call.cache_read_tokens, call.cache_write_tokens = usage.cache_read, usage.cache_write
    call.cache_write_1h_tokens = usage.cache_write_1h
    call.estimated, call.input_estimated = usage != reply.usage, usage.input != reply.usage.input
    if reply.cost_usd is not None:
        usd, call.cost_source = reply.cost_usd, "provider"
    elif not billed:
        return 0
    elif tariff and usage.input is not None:
        usd, call.cost_source = tariff.usd(usage), tariff.source
    else:
        call.cost_usd = call.cost_source = None
        return None
    call.cost_usd = (call.cost_usd or 0) + usd
    return usd


async def ask_for_the_bill(
    upstream: Upstream, call: Call, generation: str | None, earlier_usd: float, budgets: Sequence[Budget]
) -> None:
    """Put OpenRouter's own figure in place of ours. `earlier_usd` is the cost of the attempts before."""
    wanted = upstream.target.provider.name == "openrouter" and call.cost_source != "provider"
    if wanted and generation and call.input_tokens and (charged := await upstream.billed_for(generation)):
        total = earlier_usd + charged[0]
        for budget in budgets:
            budget.charge(total - (call.cost_usd or 0))
        call.cost_usd, call.cost_source, call.served_by = total, "provider", call.served_by or charged[1]


def reached_cap(reply: Reply, cap: int) -> bool:
    """A reply that stopped for length far below the cap met some other limit."""
    if reply.error:
        return ran_out_of_output(reply.error.message)
    return reply.stop == "length" and (reply.usage.output or cap) > cap / 2


def _completed(reply: Reply, estimate: Callable[[], Usage]) -> Usage:
    """The provider's counts, with ours where it gave none. A cut stream has only those of its start."""
    usage = reply.usage
    cut = reply.error is not None and reply.error.code in (HUNG_UP, "cut_stream", "timeout")
    # Some servers send zeros for "not counted". They are true beside a cost, or when a guardrail answered.
    zeros = not usage.input and not usage.output and reply.cost_usd is None and reply.stop != "refusal"
    if usage.input is not None and usage.output is not None and not cut and not zeros:
        return usage
    guess = estimate()
    if guess.input is None:
        return usage
    output = max(usage.output or 0, guess.output or 0) if cut or not usage.output else usage.output
    return replace(usage, input=usage.input or guess.input, output=output)
