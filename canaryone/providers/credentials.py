"""The keys that a user has, and whether their providers take them."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from canaryone.config.keys import Keys
from canaryone.config.lanes import Lane
from canaryone.config.validation import suggestion
from canaryone.errors import CannotRun, UsageError
from canaryone.providers.catalog import fetch
from canaryone.providers.routes import check_routes, located_lanes
from canaryone.providers.table import PROVIDERS
from canaryone.providers.target import Target
from canaryone.suite import find, load

_SHOWN = 4
_SHORTEST_SHOWN = 20


def variable_for(name: str) -> str:
    """The key variable that a provider's name, a route or a variable stands for."""
    by_name = {provider.name: provider.variables[0] for provider in PROVIDERS.values()}
    if variable := by_name.get(name.removeprefix("direct:").partition(":")[0]):
        return variable
    if name.isascii() and name.isidentifier() and name.isupper():
        return name
    # The name is not quoted back: people paste the key itself here.
    raise UsageError(f"Name a provider, or a variable in capitals like MY_KEY. {suggestion(name, by_name)}")


def hint(value: str) -> str:
    """Enough of a key to tell it from another, and nothing of a short one."""
    return f"…{value[-_SHOWN:]}" if len(value) >= _SHORTEST_SHOWN else "…"


def keyed(targets: Iterable[Target]) -> list[Target]:
    """One target for each key and address."""
    return list({(target.base, target.variable): target for target in targets if target.variable}.values())


def check(targets: list[Target]) -> list[str | None]:
    """Each target's problem, if it has one. No model is called, so this is free."""
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(_problem, targets))


def _problem(target: Target) -> str | None:
    try:
        target.require_key(target.name)
        fetch(target, target.key_check_url)
    except CannotRun as error:
        return str(error)
    return None


def nearby_keys(config: Path | None) -> Keys:
    path = config or find(Path.cwd())
    return Keys.load(path.parent if path else Path.cwd())


def nearby_lanes(config: Path | None) -> list[Lane]:
    """The config's lanes and judge, if there is a config."""
    if not config and not find(Path.cwd()):
        return []
    suite = load(config)
    check_routes(suite)
    return list(located_lanes(suite).values())
