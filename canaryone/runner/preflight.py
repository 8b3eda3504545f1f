"""One tiny call per lane, so that a bad key or model costs seconds and not a run."""

import asyncio
import tempfile
from collections.abc import Mapping
from pathlib import Path

from canaryone.config.keys import Keys
from canaryone.config.lanes import Lane
from canaryone.config.suite import Suite
from canaryone.cost.meter import Meter
from canaryone.errors import CanaryError
from canaryone.providers import routes
from canaryone.proxy.lane import LaneProxy
from canaryone.proxy.traffic import TrafficLog
from canaryone.runner.rig import RunResources


async def problems_of(resources: RunResources) -> list[str]:
    calls = (
        proxy.preflight(resources.meter(f"+preflight {name}")) for name, proxy in resources.proxies.items()
    )
    problems = zip(resources.proxies, await asyncio.gather(*calls), strict=True)
    return [f"Preflight failed on {name}: {problem}" for name, problem in problems if problem]


async def check_lanes(suite: Suite, lanes: Mapping[str, Lane], keys: Keys) -> dict[str, str | None]:
    """Each lane's problem, if it has one, outside any run."""
    masker = routes.masker(suite, keys)

    async def check(name: str, lane: Lane, traffic: TrafficLog) -> str | None:
        if lane.native:
            return None
        try:
            async with LaneProxy(
                name, lane, keys=keys, masker=masker, folder=suite.folder, traffic=traffic
            ) as proxy:
                return await proxy.preflight(Meter(name, name, []))
        except CanaryError as error:
            return str(error)

    with tempfile.TemporaryDirectory() as scratch:
        async with TrafficLog(Path(scratch) / "traffic.jsonl", masker) as traffic:
            problems = await asyncio.gather(*(check(name, lane, traffic) for name, lane in lanes.items()))
    return dict(zip(lanes, problems, strict=True))
