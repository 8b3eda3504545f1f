"""What one call costs: a price with its fine print, and the bill of each attempt."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from canaryone.model.call import Call
from canaryone.model.usage import Price, Tokens, Usage
from canaryone.wire.model import HUNG_UP, Reply

_HOUR_OVER_MINUTES = 1.6
"""Anthropic bills a write that is kept for an hour at 2 times the input price, and a plain one at 1.25."""
_LEFT_BY_US = (HUNG_UP, "timeout", "too_large")


def usd_at(price: Price, tokens: Tokens) -> float:
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    prompt = tokens.uncached * price.input + tokens.cache_read * read + tokens.cache_write * write
    return (prompt + tokens.output * price.output) / 1e6


@dataclass(frozen=True)
class Tariff:
    price: Price
    source: Literal["config", "catalog", "genai-prices"]
    tiers: tuple[tuple[int, Price], ...] = ()
    """In rising order: a prompt of more tokens than this is billed wholly at that price."""

    def usd(self, usage: Usage) -> float:
        price, tokens = self._price_at(usage.input or 0), usage.tokens
        # A lane's own price has one figure for writes, and means it.
        hourly = 0 if self.source == "config" else min(usage.cache_write_1h or 0, tokens.cache_write)
        return usd_at(price, tokens) + hourly * (price.cache_write or 0) * (_HOUR_OVER_MINUTES - 1) / 1e6

    def worst(self, most: Usage) -> tuple[float, float]:
        """The most that such a prompt can cost, and the cost of each output token after it."""
        written = Usage(most.input, cache_write=most.input, cache_write_1h=most.cache_write_1h)
        prompt_usd = max(self.usd(written), self.usd(Usage(most.input)))
        return prompt_usd, self._price_at(most.input or 0).output / 1e6

    def _price_at(self, input_tokens: int) -> Price:
        return next((price for start, price in reversed(self.tiers) if input_tokens > start), self.price)


def bill(call: Call, reply: Reply, tariff: Tariff | None, estimate: Callable[[], Usage]) -> float | None:
    """Enter one attempt, and return its cost. A call has its last attempt's tokens, and the cost of all."""
    if call.attempts > 1:
        _keep_earlier_usage(call)
    usage = reply.usage
    billed = not reply.error or was_abandoned(reply) or reply.parts or usage.input or usage.output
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


def _keep_earlier_usage(call: Call) -> None:
    earlier = [] if call.attempts == 2 else call.earlier_usage
    if earlier is None or call.cost_source == "provider":
        call.earlier_usage = None
    else:
        call.earlier_usage = [*earlier, call.usage] if call.input_tokens or call.output_tokens else earlier


def was_abandoned(reply: Reply) -> bool:
    """We stopped listening before the bill came, and the provider may have gone on to the output cap."""
    return bool(reply.error and reply.error.code in _LEFT_BY_US and reply.cost_usd is None)


def repriced(call: Call, tariff: Tariff) -> Call:
    """The call at another price, unless it has a cost that its tokens do not account for."""
    untold = call.attempts > 1 and call.earlier_usage is None and call.cost_usd is not None
    usages = [*(call.earlier_usage or ()), *([call.usage] if call.input_tokens is not None else [])]
    if call.cost_source == "provider" or untold or not usages:
        return call
    usd = sum(map(tariff.usd, usages))
    if call.cost_usd is not None and math.isclose(usd, call.cost_usd):
        return call
    return call.model_copy(update={"cost_usd": usd, "cost_source": tariff.source})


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
