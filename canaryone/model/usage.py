"""Tokens, prices and dollars, as data. The arithmetic on them is in `canaryone.cost`."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import Field

from canaryone.model.base import Record, Section

PerMillion = Annotated[float, Field(ge=0)]


class Price(Section):
    """USD per million tokens."""

    input: PerMillion
    output: PerMillion
    cache_read: PerMillion | None = None
    """Default: the input price."""
    cache_write: PerMillion | None = None
    """Default: the input price."""


class Tokens(NamedTuple):
    """Counts in the buckets that are priced apart. No token is in two."""

    uncached: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0


@dataclass(slots=True)
class Usage:
    """Token counts. None means that the provider did not say."""

    input: int | None = None  # Cache reads and writes included.
    cache_read: int | None = None
    cache_write: int | None = None
    cache_write_1h: int | None = None  # The share of `cache_write` that is kept for an hour.
    output: int | None = None  # Reasoning included.
    reasoning: int | None = None

    @property
    def tokens(self) -> Tokens:
        # OpenRouter can count a token as both read and written.
        total = self.input or 0
        read = min(self.cache_read or 0, total)
        write = min(self.cache_write or 0, total - read)
        return Tokens(total - read - write, read, write, self.output or 0)


Usd = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Spend(Record):
    """Tokens and dollars of one trial. Unknown is None."""

    cost_usd: Usd | None = None
    cold_cost_usd: Usd | None = None
    """What the trial would have cost with nothing in the provider's cache at its start."""
    input_tokens: int | None = None
    """Cache reads and writes included."""
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    """Reasoning included."""
    cold_tokens: dict[str, Tokens] = {}
    """The tokens behind `cold_cost_usd`, by the model that was sent, so that they can be priced again."""
