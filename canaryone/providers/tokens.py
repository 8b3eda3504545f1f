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
