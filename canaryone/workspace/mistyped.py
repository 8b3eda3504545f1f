"""What the user probably meant by a path that matches no file."""

import difflib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product

from canaryone import paths
from canaryone.workspace.layout import Layout

_WORD = re.compile(r"([A-Za-z]+)")
# A tool obeys such a file wherever it is put, so there is reason to protect a place that has none.
_TOOL_SETTINGS = re.compile(
    r"\..*|__init__\.py|(conftest|setup|sitecustomize|usercustomize)\.py|.*\.(ini|cfg|toml)|.*\.config\..*"
    r"|(package|[jt]sconfig)\.json|Makefile|(AGENTS|CLAUDE)\.md|node_modules"
)
_MOST_SPELLINGS = 200


def as_intended(written: str) -> str:
    """The same path as a pattern with brackets, which is never taken for a slip."""
    return re.sub(r"\w", r"[\g<0>]", written, count=1)


class MistypedPaths:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._meant: dict[tuple[str, paths.Listing], str | None] = {}

    def meant(self, pattern: str, listing: paths.Listing) -> str | None:
        """Only what is close enough to be a slip, and not another name like test_b.py beside test_a.py."""
        if (pattern, listing) not in self._meant:
            intended = re.search(r"\[\w\]", pattern) or self._exists(pattern, listing)
            candidates = () if intended else self._candidates(pattern, listing)
            found = (other for other in candidates if other and self._exists(other, listing))
            self._meant[pattern, listing] = next(found, None)
        return self._meant[pattern, listing]

    def question(self, pattern: str) -> str:
        """For a path that has to exist, where a looser guess does no harm. Empty if there is none."""
        today = self._layout.today
        if not (meant := self.meant(pattern, today)):
            folder, names = self._nearest_folder(pattern)
            name = pattern.rpartition("/")[2]
            known = [path for path in today.paths if f"/{path}".endswith(f"/{name}")]
            known += [paths.join(folder, name) for name in names]
            close = difflib.get_close_matches(pattern, set(known) - {pattern}, n=1, cutoff=0.75)
            meant = next(iter(close), None)
        return f"Did you mean `{self.shown(meant)}`?" if meant else ""

    def shown(self, pattern: str) -> str:
        return self._layout.shown(pattern) + "/" * os.path.isdir(self._layout.root / pattern)  # noqa: PTH112

    def _exists(self, pattern: str, listing: paths.Listing) -> bool:
        if listing.select(pattern) or self._layout.today.select(pattern):
            return True
        # Not by asking the disk for the path, which may overlook its case where patterns do not.
        folder, names = self._nearest_folder(pattern)
        return any(paths.matches(paths.join(folder, name), [pattern]) for name in names)

    def _nearest_folder(self, pattern: str) -> tuple[str, list[str]]:
        """The deepest folder on the way to it that exists, and what that holds, ignored or not."""
        folder, names = "", self._names("")
        for name in pattern.split("/")[:-1]:
            if name not in names:
                break
            folder = paths.join(folder, name)
            names = self._names(folder)
        return folder, names

    def _names(self, folder: str) -> list[str]:
        with suppress(OSError):
            names = (path.name for path in (self._layout.root / folder).iterdir())
            return [name for name in names if not self._layout.is_state(name)]
        return []

    def _candidates(self, pattern: str, listing: paths.Listing) -> Iterator[str]:
        pattern = pattern.strip().rstrip("/")
        yield pattern
        yield re.split(r"[,\s]", pattern)[0].rstrip("/")
        known = {*listing.paths, *self._layout.today.paths}
        names = {*"/".join(known).split("/"), *self._nearest_folder(pattern)[1]}
        yield from _respelled(pattern, names)
        # Written from another folder than the config's.
        tail = pattern.removeprefix(f"{self._layout.prefix}/")
        yield tail
        if not _TOOL_SETTINGS.fullmatch(tail.rpartition("/")[2]) and not tail.startswith("**"):
            if paths.fixed_start(tail) != tail:
                yield paths.join(paths.parent(pattern), f"**/{tail.rpartition('/')[2]}")
                yield f"**/{tail}"
            places = (path for path in known if f"/{tail}/" in f"/{path}/")
            for path in sorted(places, key=lambda path: (path.count("/"), path))[:1]:
                yield path[: f"/{path}/".index(f"/{tail}/") + len(tail)]
            folder, _, name = pattern.rpartition("/")
            yield from (path for path in listing.below(folder) if path.endswith(f"/{name}"))


def _respelled(pattern: str, names: set[str]) -> Iterator[str]:
    """With other punctuation, with an ending, or with slips in its words mended."""
    segments = pattern.split("/")
    for place, segment in enumerate(segments):
        if paths.fixed_start(segment) == segment and (letters := _letters(segment)):
            alike = (name for name in names if _letters(name) == letters or name.partition(".")[0] == segment)
            for name in sorted(alike):
                yield "/".join([*segments[:place], name, *segments[place + 1 :]])
    words = sorted(set(_WORD.findall("/".join(names))))
    choices = [
        [piece, *(word for word in words if odd % 2 and _is_slip(piece, word))]
        for odd, piece in enumerate(_WORD.split(pattern))
    ]
    yield from map("".join, islice(product(*choices), _MOST_SPELLINGS))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _is_slip(written: str, word: str) -> bool:
    """Another case, a plural, or one letter added, lost, swapped or wrong."""
    if written == word or abs(len(written) - len(word)) > 2:
        return False
    short, long = sorted((written.lower(), word.lower()), key=len)
    if short == long or len(short) < 3:
        return short == long
    if long in (f"{short}es", f"{short[:-1]}ies"):
        return True
    same = next((place for place, letter in enumerate(short) if letter != long[place]), len(short))
    if len(short) < len(long):
        return short[same:] == long[same + 1 :]
    swapped = short[same : same + 2] == long[same : same + 2][::-1] and short[same + 2 :] == long[same + 2 :]
    # Short words, and words with another first letter, are too often other words: jest, jsconfig.
    return swapped or (len(short) > 4 and same > 0 and short[same + 1 :] == long[same + 1 :])
