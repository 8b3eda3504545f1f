"""Token counts in the disjoint buckets that are priced apart."""

from typing import NamedTuple

from canaryone.config.lanes import Price


class Tokens(NamedTuple):
    uncached: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    def usd(self, price: Price) -> float:
        read = price.input if price.cache_read is None else price.cache_read
        write = price.input if price.cache_write is None else price.cache_write
        prompt = self.uncached * price.input + self.cache_read * read + self.cache_write * write
        return (prompt + self.output * price.output) / 1e6

    @classmethod
    def split(
        cls, total_input: int | None, cache_read: int | None, cache_write: int | None, output: int | None
    ) -> "Tokens":
        """From counts whose input includes the cache. OpenRouter can count a token as read and written."""
        total = total_input or 0
        read = min(cache_read or 0, total)
        write = min(cache_write or 0, total - read)
        return cls(total - read - write, read, write, output or 0)
