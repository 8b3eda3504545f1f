"""The files of a repository that git does not ignore, by their path from its root."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from canaryone.paths import join, parent
from canaryone.workspace.checkout import Checkout
from canaryone.workspace.git import fields, git

MAX_FILE_BYTES = 1_000_000

_VENDORED = re.compile(
    r"/(?:node_modules|bower_components|vendor|vendored|_vendor|third[_-]party|site-packages"
    r"|\.venv|venv|\.tox|\.nox|\.yarn|\.next|dist)/"
)
_JSON_EXTRAS = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/|,(?=(?:\s|//[^\n]*\n)*[}\]])', re.S)


class Repo:
    def __init__(self, root: Path, files: set[str]) -> None:
        self.root = root
        self.files = files
        self._texts: dict[str, str] = {}

    @classmethod
    def of(cls, checkout: Checkout) -> "Repo":
        names = fields(git("ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=checkout.root))
        return cls(checkout.root, {name for name in names if not _VENDORED.search(f"/{name}")})

    def text(self, path: str) -> str:
        """Empty for a file that is deleted, unreadable, or so large that it must be generated."""
        if path not in self._texts:
            self._texts[path] = self._read(path) if path in self.files else ""
        return self._texts[path]

    def _read(self, path: str) -> str:
        # pathlib would take a third of the time of a large scan.
        with suppress(OSError), open(f"{self.root}/{path}", "rb", buffering=0) as file:  # noqa: PTH123
            if len(content := file.read(MAX_FILE_BYTES + 1)) <= MAX_FILE_BYTES:
                return content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
        return ""

    def json(self, path: str) -> dict[str, Any]:
        """A manifest, with the comments and trailing commas of tsconfig.json allowed. Empty if broken."""
        try:
            value = orjson.loads(_JSON_EXTRAS.sub(lambda found: found[1] or "", self.text(path)))
        except orjson.JSONDecodeError:
            return {}
        return value if isinstance(value, dict) else {}

    def named(self, *names: str) -> list[str]:
        endings = tuple(f"/{name}" for name in names)
        return sorted(path for path in self.files if f"/{path}".endswith(endings))

    def nearest(self, path: str, *names: str) -> str | None:
        """The closest file with one of these names, beside `path` or above it."""
        candidates = (join(folder, name) for folder in folders_above(path) for name in names)
        return next((candidate for candidate in candidates if candidate in self.files), None)


def folders_above(path: str) -> Iterator[str]:
    """Nearest first; the root is the empty string."""
    while path:
        path = parent(path)
        yield path


def relative(path: str, folder: str) -> str:
    return posixpath.relpath(f"/{path}", f"/{folder}")


def section(manifest: dict[str, Any], *keys: str) -> dict[str, Any]:
    """A nested mapping of a manifest, or an empty one where the file has something else."""
    for key in keys:
        value = manifest.get(key)
        manifest = value if isinstance(value, dict) else {}
    return manifest
