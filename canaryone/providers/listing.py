"""Read the many shapes in which providers list their models and hosts. No I/O."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from canaryone.model.usage import Price
from canaryone.providers.table import Provider
from canaryone.wire.model import Json

_LISTS = ("data", "modelSummaries", "inferenceProfileSummaries", "endpoints")
_CHAT_TYPES = (None, "chat", "language", "model", "SYSTEM_DEFINED", "APPLICATION")
_PRICE_NAMES = {
    "input": ("prompt", "input"),
    "output": ("completion", "output"),
    "cache_read": ("input_cache_read", "cached_input"),
    "cache_write": ("input_cache_write",),
}


@dataclass(frozen=True)
class Offer:
    """One model on one route."""

    route: str
    model: str
    price: Price | None = None
    context: int | None = None


def read_models(provider: Provider, listing: Any) -> list[Offer]:
    offers = []
    for entry in _entries(listing):
        model = _first(entry, "id", "inferenceProfileId", "modelId")
        # Bedrock serves some models only through an inference profile, which is listed apart.
        callable_by_id = "ON_DEMAND" in str(entry.get("inferenceTypesSupported", "ON_DEMAND"))
        if _is_name(model) and callable_by_id and entry.get("type") in _CHAT_TYPES:
            offers.append(_offer(provider, provider.route, model.removeprefix("models/"), entry))
    return offers


def read_hosts(provider: Provider, model: str, listing: Any) -> list[Offer]:
    hosts = ((_first(entry, "tag", "provider_name"), entry) for entry in _entries(listing))
    return [
        _offer(provider, f"{provider.route}:{host}", model, entry) for host, entry in hosts if _is_name(host)
    ]


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip()) and value.isprintable()


def _entries(listing: Any) -> Iterator[Json]:
    while isinstance(listing, dict):
        listing = _first(listing, *_LISTS)
    if isinstance(listing, list):
        yield from (entry for entry in listing if isinstance(entry, dict))


def _first(entry: Json, *names: str) -> Any:
    return next((entry[name] for name in names if entry.get(name) is not None), None)


def _offer(provider: Provider, route: str, model: str, entry: Json) -> Offer:
    context = _first(entry, "context_length", "context_window", "max_input_tokens")
    price = _price(provider, entry.get("pricing"))
    return Offer(route, model, price, context if isinstance(context, int) else None)


def _price(provider: Provider, pricing: Any) -> Price | None:
    if not provider.catalog_unit or not isinstance(pricing, dict):
        return None
    rates = {
        name: _rate(_first(pricing, *names), provider.catalog_unit) for name, names in _PRICE_NAMES.items()
    }
    if rates["input"] is None or rates["output"] is None:
        return None
    # Together lists 0 for models that it rents by the hour; only a router's 0 means free.
    if not provider.router and not (rates["input"] or rates["output"]):
        return None
    # A cache price of 0 stands for "no such price" more often than for "free".
    return Price.model_validate(rates | {name: rates[name] or None for name in ("cache_read", "cache_write")})


def _rate(value: Any, unit: float) -> float | None:
    try:
        rate = round(float(value) * unit, 9)
    except (TypeError, ValueError, OverflowError):
        return None
    # OpenRouter gives -1 where the price depends on the model that it picks.
    return rate if math.isfinite(rate) and rate >= 0 else None
