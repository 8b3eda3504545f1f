"""One source file as the scan sees it in any language: imports, and top-level statements."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Protocol

WHOLE = "*"
"""Stands for a module itself in `Import.names`, and for every name in it when it is the key."""

_WORD = re.compile(r"(?:(?<![\w$.])|(?<=\.\.\.))[A-Za-z_$][\w$]*")
_RECEIVER = re.compile(r"\n@?([\w$]+)[.\[]")
_BRACKET = re.compile(r"""[(\[{]|[)\]}]|,|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""")
_LONGEST_CALL = 4000


class Import(NamedTuple):
    module: str
    names: dict[str, str]
    """What each local name is called in the module. Empty when the import binds nothing."""
    start: int
    end: int


class Language(Protocol):
    def imports(self, text: str) -> Iterator[Import]: ...

    def resolve(self, path: str, found: Import) -> Iterator[tuple[str, Import]]:
        """The local files that an import reaches, each with the part of the import that comes from it."""

    def without_comments(self, text: str) -> str:
        """With every other character left at its offset."""

    def statement_starts(self, code: str) -> Iterable[int]: ...

    def defined_by(self, statement: str) -> Iterable[str]: ...


@dataclass(frozen=True)
class Place:
    path: str
    line: int
    code: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


@dataclass(eq=False)
class Statement:
    start: int
    text: str
    defines: frozenset[str]
    """With the object that it adds to, such as `app` in `app.use(routes)`."""

    @cached_property
    def words(self) -> set[str]:
        return set(_WORD.findall(self.text))


class Source:
    """The closer reading that a file gets once it is known to lead to a model."""

    def __init__(self, path: str, text: str, language: Language) -> None:
        self.path = path
        self.text = text
        self.language = language
        self.code = language.without_comments(text)
        self.imports = list(language.imports(self.code))
        self.import_starts = {found.start for found in self.imports}

    @cached_property
    def statements(self) -> list[Statement]:
        """Imports that bind names are left out, so that importing a name does not count as using it."""
        code = blanked(self.code, ((found.start, found.end) for found in self.imports if found.names))
        starts = sorted({0, *self.language.statement_starts(code)})
        texts = [code[start:end] for start, end in zip(starts, [*starts[1:], len(code)], strict=True)]
        defined = [frozenset(self.language.defined_by(text)) for text in texts]
        own = set[str]().union(*defined)
        return [
            Statement(start, text, names | own.intersection(_RECEIVER.findall(f"\n{text}")))
            for start, text, names in zip(starts, texts, defined, strict=True)
        ]

    @cached_property
    def names(self) -> set[str]:
        defined = {name for statement in self.statements for name in statement.defines}
        return defined.union(*(found.names for found in self.imports))

    def users(self, name: str) -> list[Statement]:
        """The statements that mention a name."""
        return [each for each in self.statements if name in each.text and name in each.words]

    def statement_at(self, offset: int) -> Statement:
        return self.statements[bisect_right(self.statements, offset, key=lambda each: each.start) - 1]

    @cached_property
    def _line_ends(self) -> list[int]:
        return list(accumulate(len(line) + 1 for line in self.text.split("\n")))

    def place(self, offset: int) -> Place:
        index = bisect_right(self._line_ends, offset)
        start = self._line_ends[index - 1] if index else 0
        return Place(self.path, index + 1, self.text[start : self._line_ends[index]].strip())

    def enclosed_at(self, offset: int, *, to_comma: bool = False) -> str:
        """The code from `offset` to the bracket that closes around it."""
        depth, limit = 0, offset + _LONGEST_CALL
        for mark in _BRACKET.finditer(self.code, offset, limit):
            depth += (mark[0] in "([{") - (mark[0] in ")]}")
            if depth < 0 or (to_comma and depth == 0 and mark[0] == ","):
                return self.code[offset : mark.start()]
        return self.code[offset:limit]

    def value_at(self, offset: int) -> str:
        """One argument, or the right side of one assignment."""
        value = ""
        for line in self.enclosed_at(offset, to_comma=True).splitlines(keepends=True):
            unfinished = not value.strip() or value.rstrip().endswith(("||", "??"))
            if not (unfinished or value.count("(") > value.count(")") or line.lstrip()[:2] in ("||", "??")):
                break
            value += line
        return value


def blank(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))


def blanked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    parts, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            parts += [text[done:start], blank(text[start:end])]
            done = end
    return "".join(parts) + text[done:]
