"""Adding up figures of which some may be unknown."""

from collections.abc import Iterable


def known_sum(counts: Iterable[int | None]) -> int | None:
    """Unknown only if all are."""
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def whole_sum(amounts: Iterable[float | None]) -> float | None:
    """Unknown as soon as one is."""
    total: float = 0
    for amount in amounts:
        if amount is None:
            return None
        total += amount
    return total
