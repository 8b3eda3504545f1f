"""Python's imports and top-level statements. Patterns read ten times as many files a second as `ast`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from canaryone.onboard.scan.repo import Repo, folders_above
from canaryone.onboard.scan.source import WHOLE, Import
from canaryone.paths import join, parent

_IMPORT = re.compile(
    r"\n[ \t]*+(?:from[ \t]+([\w.]+)[ \t]+import\b[ \t]*(\((?:[^()#]++|#[^\n]*+)*+\)|(?:\\\n|[^\n#;])+)"
    r"|import[ \t]+([\w., \t]+))"
)
_ALIAS = re.compile(r"#[^\n]*|([\w.*]+)(?:\s+as\s+(\w+))?")
_TEXT = re.compile(
    r"""#[^\n]*|\"\"\"(?:[^"\\]++|\\.|"(?!""))*+\"\"\"|'''(?:[^'\\]++|\\.|'(?!''))*+'''"""
    r"""|"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'""",
    re.S,
)
_TYPES_ONLY = re.compile(r"(?m)^if (?:\w+\.)?TYPE_CHECKING:.*(?:\n[ \t].*|\n(?=\n))*")
_LINE_AT_MARGIN = re.compile(r"\n(?!(?:else|elif|except|finally)\b)([A-Za-z_@])")
_DEFINITION = re.compile(r"^(?:async +)?(?:def|class) +(\w+)", re.M)
_ANY_BINDING = re.compile(r"^[ \t]*(?:(?:async +)?(?:def|class) +(\w+)|(\w+) *(?::[^=\n]*)?=(?!=))", re.M)
_GLOBAL = re.compile(r"global +(\w+)")


class Python:
    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self._roots = cache(self._roots_above)
        self._locate = cache(self._locate_from)

    def imports(self, text: str) -> Iterator[Import]:
        for found in _IMPORT.finditer(f"\n{text}"):
            span = found.start(), found.end() - 1
            pairs = [pair for pair in _ALIAS.findall(found[2] or found[3]) if pair[0]]
            if found[1]:
                yield Import(found[1], {alias or name: name for name, alias in pairs}, *span)
            else:
                yield from (
                    Import(name, {alias or name.split(".")[0]: WHOLE}, *span) for name, alias in pairs
                )

    def resolve(self, path: str, found: Import) -> Iterator[tuple[str, Import]]:
        if (base := self._locate(parent(path), found.module)) is None:
            return
        own = {}
        for local, name in found.names.items():
            if submodule := self._file(join(base, name)):
                yield submodule, Import(found.module, {local: WHOLE}, found.start, found.end)
            else:
                own[local] = name
        if own and (file := self._file(base)):
            yield file, Import(found.module, own, found.start, found.end)

    def _file(self, base: str) -> str | None:
        if (module := f"{base}.py") in self.repo.files:
            return module
        return package if (package := join(base, "__init__.py")) in self.repo.files else None

    def _locate_from(self, folder: str, module: str) -> str | None:
        """The module's path without an ending. It may be a folder with no `__init__.py`."""
        name = module.lstrip(".")
        tail = name.replace(".", "/")
        if dots := len(module) - len(name):
            folder = "/".join(folder.split("/")[: 1 - dots or None])
            return join(folder, tail) if tail else folder
        for root in (*self._roots(folder), *self._packages.get(name.partition(".")[0], ())):
            base = join(root, tail)
            if base in self._folders or f"{base}.py" in self.repo.files:
                return base
        return None

    def _roots_above(self, folder: str) -> list[str]:
        """What could be on `sys.path`. A package is not, so its `openai.py` does not hide the SDK."""
        above = folders_above(join(folder, "_"))
        outside = [each for each in above if not each or f"{each}/__init__.py" not in self.repo.files]
        roots = (root for each in outside for root in (each, join(each, "src"), join(each, "lib")))
        return [root for root in roots if root in self._folders]

    @cached_property
    def _folders(self) -> set[str]:
        direct = {parent(path) for path in self.repo.files if path.endswith(".py")}
        return direct.union(*map(folders_above, direct))

    @cached_property
    def _packages(self) -> dict[str, list[str]]:
        """The roots of the packages that a monorepo's other projects install, by package name."""
        projects = {parent(path) for path in self.repo.named("pyproject.toml", "setup.py")}
        roots = projects | {join(project, "src") for project in projects}
        packages = defaultdict(list)
        for marker in self.repo.named("__init__.py"):
            root, _, name = parent(marker).rpartition("/")
            if root in roots:
                packages[name].append(root)
        return packages

    def without_comments(self, text: str) -> str:
        def replacement(found: re.Match[str]) -> str:
            token = found[0]
            if token[0] == "#":
                return " " * len(token)
            if "\n" not in token and token[1:3] != token[0] * 2:
                return token
            is_docstring = not text[text.rfind("\n", 0, found.start()) + 1 : found.start()].strip(" \tr")
            # The lines of a long string must not pass for statements or imports.
            return " " * len(token) if is_docstring else token.replace("\n", " ")

        code = _TEXT.sub(replacement, text)
        return _TYPES_ONLY.sub(lambda found: " " * len(found[0]), code) if "TYPE_CHECKING" in code else code

    def statement_starts(self, code: str) -> Iterator[int]:
        decorated = code.startswith("@")
        for found in _LINE_AT_MARGIN.finditer(code):
            if not decorated:
                yield found.start(1)
            decorated = found[1] == "@"

    def defined_by(self, statement: str) -> Iterable[str]:
        if definition := _DEFINITION.search(statement):
            return [definition[1], *_GLOBAL.findall(statement)]
        if statement.startswith("if __name__"):
            return []
        reach = statement if statement.startswith(("if ", "try", "with ")) else statement.partition("\n")[0]
        return [function or variable for function, variable in _ANY_BINDING.findall(reach)]
