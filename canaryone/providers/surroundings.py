"""What the commands that work with or without a config can see: keys, lanes, and the providers in use."""

from collections.abc import Iterable
from pathlib import Path

from canaryone.config.keys import Keys
from canaryone.config.lanes import Lane
from canaryone.providers.routes import check_routes, configured, located_lanes
from canaryone.providers.target import Target
from canaryone.suite import find, load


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


def targets_in_use(keys: Keys, lanes: Iterable[Lane]) -> list[Target]:
    """The lanes, then every other provider that has a key."""
    targets = [Target.of(lane, keys) for lane in lanes]
    covered = {target.provider.route for target in targets}
    # A key that a lane sends to a server of its own may be meant for that server alone.
    taken = {target.variable for target in targets}
    others = (Target.of(Lane(route=route), keys) for route in configured(keys) if route not in covered)
    return targets + [target for target in others if target.variable not in taken]
