"""The variables that name a cache, from which a trial could be answered in place of the model."""

# Unlike Path's, these tests do not raise for a folder that is closed to the user.
# ruff: noqa: PTH110, PTH112, PTH113

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

_PLACE = re.compile(r"(sqlite[\w+]*:///|file://|)(/.*)", re.DOTALL)
_ABOUT_A_CACHE = re.compile(r"CONF|CERT|(^|_)(CA|KEY)(_|$)")


class CacheVariable(NamedTuple):
    name: str
    scheme: str
    """What stands before the path, as in sqlite:////data/replies.db."""
    path: Path


def cache_variables(env: Mapping[str, str]) -> Iterator[CacheVariable]:
    for name, value in env.items():
        found = "cache" in f"{name}={value}".lower() and _PLACE.fullmatch(value)
        if found and _is_cache(name.upper(), path := Path(found[2])):
            yield CacheVariable(name, found[1], path)


def _is_cache(name: str, path: Path) -> bool:
    if os.path.isfile(path):
        # CCACHE may name the program, and CACHE_CONFIG its settings.
        is_program = path.parent.name in ("bin", "sbin") or (not path.suffix and os.access(path, os.X_OK))
        is_named = "CACHE" in name or "cache" in path.name.lower()
        return is_named and not is_program and not _ABOUT_A_CACHE.search(name)
    if "CACHE" not in name or os.path.exists(path):
        return "CACHE" in name and os.path.isdir(path)
    # As opposed to a setting like CACHE_PREFIX=/api.
    return any(os.path.isdir(each) for each in path.parents if each != each.parent)
