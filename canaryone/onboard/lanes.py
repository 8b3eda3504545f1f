"""The lanes and the judge of a new config."""

from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from canaryone.config.keys import Keys
from canaryone.config.lanes import Lane
from canaryone.errors import UsageError
from canaryone.onboard.draft import unique_name
from canaryone.onboard.scan.findings import FoundTest
from canaryone.providers.routes import configured, provider_of
from canaryone.providers.table import PINNING, PROVIDERS
from canaryone.providers.target import Target
from canaryone.suite import Suite

# Cheap, and good enough to judge a transcript.
SMALL_MODELS = {
    "openrouter": "anthropic/claude-haiku-4.5",
    "vercel": "anthropic/claude-haiku-4.5",
    "direct:anthropic": "claude-haiku-4-5",
    "direct:openai": "gpt-5-mini",
}


class LaneChoice(NamedTuple):
    route: str
    """A route, or a base URL."""
    model: str | None = None

    @classmethod
    def parse(cls, text: str) -> "LaneChoice":
        route, equals, model = (part.strip() for part in text.partition("="))
        if not route or (equals and not model) or "?" in route:
            raise UsageError(
                "Name a lane as ROUTE or ROUTE=MODEL, like direct:openai or http://127.0.0.1:8080/v1=smol. "
                "An address with a query goes under `base_url` in the config."
            )
        return cls(route, model or None)

    @property
    def is_address(self) -> bool:
        return "://" in self.route

    @property
    def values(self) -> dict[str, str]:
        return {"base_url" if self.is_address else "route": self.route} | (
            {"model": self.model} if self.model else {}
        )

    @property
    def name(self) -> str:
        place = "server" if self.is_address else self.route.removeprefix("direct:")
        if self.is_address and urlsplit(self.route).netloc.startswith(("127.", "localhost", "[::1]")):
            place = "local"
        return f"{self.model.rpartition('/')[2]}-{place}" if self.model and self.route != "sim" else place


def named(choices: Iterable[LaneChoice]) -> dict[str, dict[str, str]]:
    lanes: dict[str, dict[str, str]] = {}
    for choice in dict.fromkeys(choices):
        lanes[unique_name(choice.name, lanes)] = choice.values
    return lanes


def route_for_tests(tests: list[FoundTest], keys: Keys) -> str:
    """The route that knows the models which the app asks for: the provider whose key the app reads."""
    variables = {variable for test in tests for variable in test.env}
    vendors = sorted({f"direct:{test.sdk.vendor}" for test in tests if test.sdk and test.sdk.vendor})
    own = [route for route, provider in PROVIDERS.items() if variables.intersection(provider.variables)]
    # Every task runs on every lane, so models of two vendors need a router.
    preferred = [*own, *vendors, *PINNING] if len(vendors) == 1 else [*own, *PINNING, *vendors]
    available = configured(keys)
    return next((route for route in preferred if route in available), preferred[0])


def small_model(keys: Keys) -> LaneChoice:
    available = configured(keys)
    route = next((route for route in SMALL_MODELS if route in available), "openrouter")
    return LaneChoice(route, SMALL_MODELS[route])


def judge_for(choices: Iterable[LaneChoice], keys: Keys) -> LaneChoice | None:
    """Only at a provider that a lane already sends the same text to."""
    used = {
        choice.route if choice.route in PROVIDERS else choice.route.partition(":")[0] for choice in choices
    }
    usable = used.intersection(configured(keys))
    return next((LaneChoice(route, model) for route, model in SMALL_MODELS.items() if route in usable), None)


def metered_lanes(suite: Suite) -> dict[str, Lane]:
    """With the judge, under a name that no lane can have."""
    lanes = {name: lane for name, lane in suite.lanes.items() if not lane.native}
    return lanes | ({"(judge)": suite.config.judge} if lanes and suite.config.judge else {})


def key_variable(lane: Lane) -> str | None:
    return lane.api_key_env or next(iter(provider_of(lane)[0].variables), None)


def missing_keys(suite: Suite, keys: Keys) -> list[str]:
    """The variables that the lanes and the judge need, and that no source holds."""
    lacking = (key_variable(lane) for lane in metered_lanes(suite).values() if not Target.of(lane, keys).key)
    return list(dict.fromkeys(filter(None, lacking)))
