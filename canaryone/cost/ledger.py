"""Each bill, noted before its call is sent and again once it is known, so that a kill loses none."""

import contextlib
import itertools
import secrets
from collections.abc import Callable, Iterable
from typing import NamedTuple

import orjson


class Charge(NamedTuple):
    usd: float = 0
    """What is known to have been spent."""
    assumed_usd: float = 0
    """The rest of the reserve, which an abandoned call may have cost as well."""
    abandoned: bool = False
    unpriced: bool = False


class Ledger:
    """A later line for the same entry replaces the earlier one."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write
        # Resumed runs and shards end up in one file.
        self._prefix, self._numbers = secrets.token_hex(6), itertools.count()

    def open(self, meter_name: str, reserve_usd: float) -> Callable[[Charge], None]:
        """Note a call as abandoned, and return what corrects that. Raises OSError."""
        entry = f"{self._prefix}-{next(self._numbers)}"

        def note(charge: Charge) -> None:
            # The newline comes first, to close a line that a kill or a full disk cut short.
            self._write(b"\n" + orjson.dumps({"entry": entry, "meter": meter_name, **charge._asdict()}))

        def correct(charge: Charge) -> None:
            # The reserve then stands, which errs on the safe side.
            with contextlib.suppress(OSError):
                note(charge)

        note(Charge(assumed_usd=reserve_usd, abandoned=True))
        return correct


def read_ledger(lines: Iterable[bytes]) -> list[tuple[str, Charge]]:
    """The last word on each entry, with the name of its meter."""
    entries: dict[str, tuple[str, Charge]] = {}
    for text in lines:
        with contextlib.suppress(ValueError):
            line = orjson.loads(text)
            entries[line["entry"]] = line["meter"], Charge(*(line[name] for name in Charge._fields))
    return list(entries.values())
