"""Whether a pull request that gets no secrets can be tested at all."""

from canaryone.agents import LOGIN_VARIABLES
from canaryone.config.keys import Keys
from canaryone.errors import CannotRun
from canaryone.plan.selection import Options, select
from canaryone.providers import routes
from canaryone.providers.target import Target
from canaryone.suite import Suite

# Codex is also given OPENAI_API_KEY, for want of a login of its own.
_AGENT_LOGINS = (*LOGIN_VARIABLES, "OPENAI_API_KEY")


def keyless(suite: Suite, options: Options) -> list[str]:
    """The selected lanes, and the judge, that need a key and have none."""
    routes.check_routes(suite)
    keys = Keys.load(suite.folder)
    lanes = {f"lane {lane}": suite.lanes[lane] for _, lane in select(suite, options)}
    if suite.config.judge:
        lanes["the judge"] = suite.config.judge
    missing = []
    for name, lane in lanes.items():
        try:
            if lane.native and not keys.get(*_AGENT_LOGINS):
                missing.append(name)
            elif not lane.native and not lane.simulated:
                Target.of(lane, keys).require_key(name)
        except CannotRun:
            missing.append(name)
    return missing
