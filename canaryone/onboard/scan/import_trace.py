"""Follow a mark, such as the import of an SDK, to every top-level name that depends on it.

Working by name keeps a test of `format_order` apart from the model call in the same module.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from canaryone.onboard.scan.graph import FIXTURES, Graph
from canaryone.onboard.scan.source import WHOLE, CodeLine, Import, ParsedSource, Statement

About = TypeVar("About")


@dataclass(frozen=True)
class Mark(Generic[About]):
    path: str
    offset: int
    about: About
    names: tuple[str, ...] = ()
    """The names that carry the mark. Default: the statement at `offset` does."""


@dataclass(eq=False, slots=True)
class ImportChain(Generic[About]):
    """The files that lead from a name to a mark."""

    mark: Mark[About]
    path: str
    rest: "ImportChain[About] | None" = field(default=None, repr=False)

    def files(self) -> Iterator[str]:
        trail: ImportChain[About] | None = self
        while trail:
            yield trail.path
            trail = trail.rest


class ImportTrace(Generic[About]):
    def __init__(self, graph: Graph, marks: Iterable[Mark[About]]) -> None:
        self.graph = graph
        self.names: dict[str, dict[str, ImportChain[About]]] = defaultdict(dict)
        self.statements: dict[str, dict[Statement, ImportChain[About]]] = defaultdict(dict)
        self._changed: deque[str] = deque()
        self._queued: set[str] = set()
        for mark in marks:
            self._take(graph.source(mark.path), mark.names, mark.offset, ImportChain(mark, mark.path))
        while self._changed:
            self._queued.remove(target := self._changed.popleft())
            for path in graph.importers[target]:
                self._import(path, target)

    def place(self, trail: ImportChain[About]) -> CodeLine:
        return self.graph.source(trail.mark.path).place(trail.mark.offset)

    def _take(
        self, source: ParsedSource, names: Iterable[str], offset: int, trail: ImportChain[About]
    ) -> None:
        """Mark these names, or else the statement at `offset`, and whatever in the file depends on them."""
        marked, statements = self.names[source.path], self.statements[source.path]
        before = len(marked) + len(statements)
        waiting = list(names)
        if not waiting:
            statements.setdefault(statement := source.statement_at(offset), trail)
            waiting += statement.defines
        while waiting:
            if (name := waiting.pop()) not in marked:
                marked[name] = trail
                for user in source.users(name):
                    statements.setdefault(user, trail)
                    waiting += user.defines
        if len(marked) + len(statements) > before and source.path not in self._queued:
            self._queued.add(source.path)
            self._changed.append(source.path)

    def _import(self, path: str, target: str) -> None:
        for imported, found in self.graph.local[path]:
            if imported == target and self.graph.is_code(path, found):
                for names, trail in list(self._carried(path, target, found)):
                    self._take(
                        self.graph.source(path), names, found.start, ImportChain(trail.mark, path, trail)
                    )

    def _carried(
        self, path: str, target: str, found: Import
    ) -> Iterator[tuple[list[str], ImportChain[About]]]:
        """The local names by which an import brings a mark along."""
        if found is FIXTURES:
            marked = self.statements[target].items()
            fixtures = [(each, trail) for each, trail in marked if "fixture" in each.text]
            yield from (([name], trail) for each, trail in fixtures for name in each.defines)
            return
        if not found.names and (trail := self._whole(target)):
            yield [], trail
        for local, name in found.names.items():
            if local in self.names[path]:
                continue
            if local == WHOLE:
                yield from (([each], trail) for each, trail in self.names[target].items())
            elif name != WHOLE:
                if trail := self._named(target, name):
                    yield [local], trail
            elif trail := self._through_module(path, target, local):
                yield [local], trail

    def _whole(self, target: str) -> ImportChain[About] | None:
        return next(iter(self.statements[target].values() or self.names[target].values()), None)

    def _named(self, target: str, name: str) -> ImportChain[About] | None:
        # A name that we cannot find in its module may be any of it, unless an `import *` supplies it.
        if name in self.names[target] or self.graph.source(target).names & {name, WHOLE}:
            return self.names[target].get(name)
        return self._whole(target)

    def _through_module(self, path: str, target: str, local: str) -> ImportChain[About] | None:
        """`llm.slugify(...)` uses one name of the module; a bare `llm` may use any."""
        source = self.graph.source(path)
        use = re.compile(rf"(?<![\w$]){re.escape(local)}\b(?:\.([\w$]+))?")
        used = [name for user in source.users(local) for name in use.findall(user.text)]
        trails = (self._named(target, name) if name else self._whole(target) for name in used or [""])
        return next(filter(None, trails), None)
