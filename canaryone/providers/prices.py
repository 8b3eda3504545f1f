"""What a model costs on a lane: the lane's own price, else the provider's catalog, else genai-prices."""

import contextlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from canaryone.config.keys import Keys
from canaryone.config.lanes import Lane
from canaryone.cost.billing import Tariff
from canaryone.errors import CanaryError
from canaryone.providers import catalog
from canaryone.providers.routes import provider_of
from canaryone.providers.table import PROVIDERS
from canaryone.providers.target import Target
from canaryone.providers.tariff import published


def tariff_for(lane: Lane, model: str | None) -> Tariff | None:
    """Blocks, and uses no network."""
    model = model or lane.model
    stated = Tariff(lane.price, "config") if lane.price else None
    provider, _ = provider_of(lane)
    if not model or not provider.base:
        return stated
    if lane.model in (None, model):
        return stated or _listed(lane, model)
    # The app's other calls, such as embeddings, keep a model that the lane's price is not about.
    return _listed(lane, model) or published(PROVIDERS["direct:openai"], model) or stated


def _listed(lane: Lane, model: str) -> Tariff | None:
    provider, host = provider_of(lane)
    offers = []
    if host:
        # A bare host name stands for all its variants, so the dearest is the safe one.
        offers = [
            offer for offer in catalog.cached(lane, model) if f"{offer.route}/".startswith(f"{lane.route}/")
        ]
    if provider.catalog_unit and not offers:
        offers = [offer for offer in catalog.cached(lane) if offer.model == model]
    if prices := [offer.price for offer in offers if offer.price]:
        return Tariff(max(prices, key=lambda price: price.input + price.output), "catalog")
    return published(provider, model)


def refresh(lanes: Iterable[Lane], keys: Keys) -> None:
    """Fetch the stale catalogs that these lanes are priced from. A failure leaves the other sources."""
    wanted: dict[tuple[str, str | None, str | None], Target] = {}
    for lane in lanes:
        with contextlib.suppress(CanaryError):
            target = Target.of(lane, keys)
            if target.provider.catalog_unit and not lane.price:
                for model in {None, lane.model if target.host else None}:
                    wanted[target.provider.name, lane.base_url, model] = target
    if wanted:
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(catalog.update, wanted.values(), [model for *_, model in wanted]))
