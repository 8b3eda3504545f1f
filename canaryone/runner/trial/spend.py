"""A trial's tokens and dollars, billed and as if the provider's cache had been cold."""

from collections.abc import Callable, Iterable, Sequence

from canaryone.agents import AgentReport
from canaryone.config.lanes import Price
from canaryone.providers.tokens import Tokens
from canaryone.proxy.call import Call
from canaryone.proxy.cold import cold_tokens
from canaryone.store.records import Spend
from canaryone.store.sums import known_sum, whole_sum

PriceList = Callable[[str], Price | None]

# Without a price, a cached token still has to count for less, or a change that breaks caching would not show.
_PER_TOKEN = Price(input=1e6, output=1e6, cache_read=1e5)
# How most price lists weigh the kinds of token.
_TYPICAL = Price(input=1, output=4, cache_read=0.1)


def metered_spend(calls: Sequence[Call], price_of: PriceList) -> Spend:
    billed = billed_usd(calls)
    cold = cold_tokens(calls)
    # An estimate can fill a gap among a provider's counts, or one that a hang-up left. Alone it is no count.
    counted = [call for call in calls if call.input_tokens is not None]
    hung_up = any(call.stop == "other" and call.error for call in counted)
    input_known = hung_up or not all(call.input_estimated for call in counted)
    output_known = hung_up or not all(call.estimated for call in counted)
    return Spend(
        cost_usd=billed,
        cold_cost_usd=_cold_usd(billed, calls, cold, price_of),
        input_tokens=known_sum(call.input_tokens for call in calls) if input_known else None,
        cache_read_tokens=known_sum(call.cache_read_tokens for call in calls),
        cache_write_tokens=known_sum(call.cache_write_tokens for call in calls),
        output_tokens=known_sum(call.output_tokens for call in calls) if output_known else None,
        cold_tokens=cold,
    )


def reported_spend(report: AgentReport) -> Spend:
    if (tokens := report.tokens) is None:
        return Spend(cost_usd=report.cost_usd, cold_cost_usd=report.cost_usd)
    prompt = tokens.uncached + tokens.cache_read + tokens.cache_write
    return Spend(
        cost_usd=report.cost_usd,
        cold_cost_usd=report.cost_usd,
        input_tokens=prompt,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
        output_tokens=tokens.output,
        # Totals cannot tell this trial's cache from an earlier one's, so none of it is credited.
        cold_tokens={"+".join(sorted(report.models)): Tokens(uncached=prompt, output=tokens.output)},
    )


def billed_usd(calls: Sequence[Call]) -> float | None:
    """Unknown if any call's cost is."""
    total = whole_sum(call.cost_usd for call in calls)
    return round(total, 12) if calls and total is not None else None


def weighted_tokens(counts: Iterable[Tokens], weights: Price = _PER_TOKEN) -> float:
    """What stands in for a cost where no price is known."""
    return sum(tokens.usd(weights) for tokens in counts)


def _cold_usd(
    billed: float | None, calls: Sequence[Call], cold: dict[str, Tokens], price_of: PriceList
) -> float | None:
    warm = [
        Tokens.split(call.input_tokens, call.cache_read_tokens, call.cache_write_tokens, call.output_tokens)
        for call in calls
    ]
    if sum(tokens.cache_read for tokens in cold.values()) == sum(tokens.cache_read for tokens in warm):
        return billed
    costs = [tokens.usd(price) for model, tokens in cold.items() if (price := price_of(model))]
    if len(costs) == len(cold):
        return round(sum(costs), 12)
    if billed is None:
        return None
    # The bill is all that shows a move to a dearer model, so it is scaled up rather than given up.
    return round(billed * weighted_tokens(cold.values(), _TYPICAL) / weighted_tokens(warm, _TYPICAL), 12)
