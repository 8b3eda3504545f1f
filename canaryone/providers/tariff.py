"""A model's price with its fine print, and the published ones of genai-prices."""

from typing import Any

from canaryone.cost.billing import Tariff
from canaryone.model.usage import Price
from canaryone.providers.table import Provider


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
