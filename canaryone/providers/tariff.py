"""A model's price with its fine print, and the published ones of genai-prices."""

from dataclasses import dataclass
from typing import Any, Literal

from canaryone.config.lanes import Price
from canaryone.providers.table import Provider
from canaryone.providers.tokens import Tokens
from canaryone.wire.model import Usage

_HOUR_OVER_MINUTES = 1.6
"""Anthropic bills a write that is kept for an hour at 2 times the input price, and a plain one at 1.25."""


@dataclass(frozen=True)
class Tariff:
    price: Price
    source: Literal["config", "catalog", "genai-prices"]
    tiers: tuple[tuple[int, Price], ...] = ()
    """In rising order: a prompt of more tokens than this is billed wholly at that price."""

    def usd(self, usage: Usage) -> float:
        price = self._price_at(usage.input or 0)
        tokens = Tokens.split(usage.input, usage.cache_read, usage.cache_write, usage.output)
        # A lane's own price has one figure for writes, and means it.
        hourly = 0 if self.source == "config" else min(usage.cache_write_1h or 0, tokens.cache_write)
        return tokens.usd(price) + hourly * (price.cache_write or 0) * (_HOUR_OVER_MINUTES - 1) / 1e6

    def worst(self, most: Usage) -> tuple[float, float]:
        """The most that such a prompt can cost, and the cost of each output token after it."""
        written = Usage(most.input, cache_write=most.input, cache_write_1h=most.cache_write_1h)
        prompt_usd = max(self.usd(written), self.usd(Usage(most.input)))
        return prompt_usd, self._price_at(most.input or 0).output / 1e6

    def _price_at(self, input_tokens: int) -> Price:
        return next((price for start, price in reversed(self.tiers) if input_tokens > start), self.price)


def published(provider: Provider, model: str) -> Tariff | None:
    """Today's price in genai-prices. Blocks for most of a second the first time."""
    if not provider.price_table:
        return None
    import genai_prices

    # Gemini takes a model's name with or without this.
    model = model.removeprefix("models/")
    try:
        found = genai_prices.calc_price(genai_prices.Usage(), model, provider_id=provider.price_table)
    except LookupError:
        return None
    rates = {name: vars(found.model_price).get(f"{name}_mtok") for name in Price.model_fields}
    if rates["input"] is None:
        return None
    starts = sorted({tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())})
    return Tariff(_price(rates, 0), "genai-prices", tuple((start, _price(rates, start)) for start in starts))


def _price(rates: dict[str, Any], start: int) -> Price:
    def at_start(rate: Any) -> float:
        reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
        return float(reached[-1] if reached else getattr(rate, "base", rate))

    # Embedding models have no output price.
    return Price.model_validate(
        {"output": 0} | {name: at_start(rate) for name, rate in rates.items() if rate is not None}
    )
