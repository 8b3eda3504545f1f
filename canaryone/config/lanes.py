"""A lane as the config states it. Which routes exist is for `canaryone.providers` to say."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from canaryone.config.fields import FilledText, Name, OneOrMore, Params, Variable
from canaryone.config.validation import NestedError
from canaryone.model.base import Section
from canaryone.model.usage import Price
from canaryone.wire.protocols import ProtocolName


def _address(text: str) -> str:
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("write a full address, like http://127.0.0.1:8080/v1")
    if url.username or url.password:
        raise ValueError("a login in the address would reach snapshots and reports. Use `api_key_env`")
    return text.rstrip("/")


class Lane(Section):
    """One model on one route."""

    route: FilledText | None = None
    """openrouter[:host], vercel[:host], bedrock, direct:NAME, native or sim."""
    model: FilledText | None = None
    """Without it, each call keeps the model that its client asked for. On `sim`, the rule file."""
    family: FilledText | None = None
    """Lanes of one family are compared route against route."""
    tags: Annotated[list[Name], OneOrMore] = []
    params: Params = {}
    """Forced on every call; null removes the field."""
    base_url: Annotated[str, AfterValidator(_address)] | None = None
    """Alone: any server. Beside `route`: that provider at another address."""
    protocol: ProtocolName | None = None
    """What the server speaks; default openai-chat. Beside `route`: use only this."""
    api_key_env: Variable | None = None
    """The variable that holds this lane's key."""
    price: Price | None = None
    retries: Annotated[int, Field(ge=0, le=20)] = 4
    """Per call."""
    concurrency: Annotated[int, Field(ge=1)] | None = None
    """Calls in flight."""
    stream: bool = True
    """false: ask this server for whole replies."""

    @property
    def native(self) -> bool:
        return self.route == "native"

    @property
    def simulated(self) -> bool:
        return self.route == "sim"

    @model_validator(mode="after")
    def _has_a_destination(self) -> Self:
        if not self.route and not self.base_url:
            raise ValueError("a lane needs `route` or `base_url`. Add one, like `route: openrouter`")
        if self.simulated and not self.model:
            raise ValueError("a `sim` lane needs `model`. Set it to the path of the rule file")
        for key in ("messages", "input"):
            if key in self.params:
                raise NestedError(("params", key), "every task's own prompt would be ignored. Remove it")
        unused = {"base_url", "api_key_env"} if self.simulated or self.native else set()
        if self.native:
            unused |= {"params", "protocol", "price", "retries", "concurrency", "stream"}
        if stray := sorted(unused & self.model_fields_set):
            raise ValueError(f"`{stray[0]}` has no effect on the `{self.route}` route. Remove it")
        return self
