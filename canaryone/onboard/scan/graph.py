"""Which files the tests, and any other files of interest, import, directly or not."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from canaryone.onboard.scan.javascript import JavaScript
from canaryone.onboard.scan.python import Python
from canaryone.onboard.scan.repo import Repo, folders_above
from canaryone.onboard.scan.source import WHOLE, Import, Language, ParsedSource
from canaryone.paths import join

# pytest hands a test the fixtures of each conftest.py above it, much as `from conftest import *` would.
FIXTURES = Import("conftest", {WHOLE: WHOLE}, 0, 0)


class Graph:
    def __init__(self, repo: Repo, tests: Iterable[str], others: Iterable[str]) -> None:
        self.repo = repo
        self.tests = dict.fromkeys(tests)
        self.python, self.javascript = Python(repo), JavaScript(repo)
        self.local: dict[str, list[tuple[str, Import]]] = {}
        self.external: dict[str, list[Import]] = {}
        self.importers: dict[str, list[str]] = defaultdict(list)
        self._imports: dict[str, list[Import]] = {}
        self.source = cache(self._source)
        waiting = [*others, *self.tests]
        while waiting:
            if (path := waiting.pop()) not in self.local:
                waiting += self._read(path)

    def _read(self, path: str) -> list[str]:
        language = self.language(path)
        self.local[path], self.external[path] = list(self._conftests(path)), []
        self._imports[path] = list(language.imports(self.repo.text(path)))
        for found in self._imports[path]:
            if resolved := list(language.resolve(path, found)):
                self.local[path] += resolved
            else:
                self.external[path].append(found)
        targets = self.imported_by(path)
        for target in targets:
            self.importers[target].append(path)
        return targets

    def _conftests(self, path: str) -> Iterator[tuple[str, Import]]:
        if path in self.tests and path.endswith(".py"):
            candidates = (join(folder, "conftest.py") for folder in folders_above(path))
            yield from ((each, FIXTURES) for each in candidates if each in self.repo.files)

    def imported_by(self, path: str) -> list[str]:
        return list(dict.fromkeys(target for target, _ in self.local[path]))

    def language(self, path: str) -> Language:
        return self.python if path.endswith(".py") else self.javascript

    def _source(self, path: str) -> ParsedSource:
        return ParsedSource(path, self.repo.text(path), self.language(path), self._imports[path])

    def is_code(self, path: str, found: Import) -> bool:
        """False for an import that stands in a comment or a long string."""
        return found is FIXTURES or found.start in self.source(path).import_starts
