"""Paths as the config writes them (files, folders and globs), matched against paths from the root."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cache

_WILDCARD = re.compile(r"(\*\*/|\*\*|\*|\?|\[!?[^\]/!][^\]/]*\])")
_MEANING = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def ancestors(path: str) -> Iterator[str]:
    """Nearest first, without the root."""
    while path := parent(path):
        yield path


def normal(folder: str, written: str) -> str:
    """`written`, which is relative to `folder`, from the root. The root itself is the empty path."""
    path = posixpath.normpath(posixpath.join(folder, written))
    return "" if path == "." else path


def escapes(path: str) -> bool:
    return path.partition("/")[0] in ("..", "") and bool(path)


def within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")


def fixed_start(pattern: str) -> str:
    """What every match starts with."""
    return _WILDCARD.split(pattern, maxsplit=1)[0]


def _translated(wildcard: str) -> str:
    if wildcard in _MEANING:
        return _MEANING[wildcard]
    negated = wildcard.startswith("[!")
    members = re.findall(r"(.)(?:-(.))?", wildcard[1 + negated : -1], re.DOTALL)
    spans = "".join(f"{re.escape(low)}-{re.escape(max(low, high))}" for low, high in members)
    return f"[^/{spans}]" if negated else f"[{spans}]"


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    pieces = _WILDCARD.split(pattern)
    glob = "".join(_translated(piece) if odd % 2 else re.escape(piece) for odd, piece in enumerate(pieces))
    # A name like app/[id] means itself as well.
    return re.compile(rf"(?:{re.escape(pattern)}|{glob})(?:/|\Z)" if pattern else "", re.DOTALL)


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern names `path`, or a folder above it."""
    return any(_compiled(pattern).match(path) for pattern in patterns)


class Listing:
    """Paths that patterns can be looked up in, without reading them all for each."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = sorted(paths)
        self._selected: dict[str, list[str]] = {}

    def __contains__(self, path: str) -> bool:
        index = bisect_left(self.paths, path)
        return self.paths[index : index + 1] == [path]

    def below(self, folder: str) -> list[str]:
        return self._starting(f"{folder}/")

    def _starting(self, text: str) -> list[str]:
        return self.paths[bisect_left(self.paths, text) : bisect_left(self.paths, f"{text}\U0010ffff")]

    def select(self, pattern: str) -> list[str]:
        if pattern not in self._selected:
            near = self._starting(fixed_start(pattern))
            self._selected[pattern] = list(filter(_compiled(pattern).match, near))
        return self._selected[pattern]
