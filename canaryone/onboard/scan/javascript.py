"""The imports and top-level statements of JavaScript and TypeScript."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from canaryone.onboard.scan.repo import Repo, section
from canaryone.onboard.scan.source import WHOLE, Import
from canaryone.paths import join, parent

ENDINGS = (".ts", ".tsx", ".js", ".jsx", ".mts", ".mjs", ".cts", ".cjs")

_MODULE = r"""['"]([^'"\n]+)['"]"""
# Each starts with a literal, which the engine finds many times faster than one of several words.
_STATIC = [
    re.compile(
        rf"{word}\b(?!\s+type\s+[\w{{*])\s*(?:([\w$\s,*]{{0,200}}?(?:\{{[^{{}}]*\}}\s*)?)from\s*)?{_MODULE}"
    )
    for word in ("import", "export")
]
_CALLED = [re.compile(rf"{word}\(\s*{_MODULE}\s*\)") for word in ("require", "import")]
_BOUND = re.compile(r"(?:const|let|var|import)\s+(\{[^{}]*\}|[\w$]+)\s*=\s*(?:await\s+)?\Z")
_ALIAS = re.compile(r"(type\s+)?([\w$*]+)(?:(?:\s+as\s+|\s*:\s*)([\w$]+))?")
_TEXT = re.compile(
    r"""/(?<![\\:]/)/[^\n]*|/(?<![\\\w]/)\*.*?\*/|`(?:[^`\\]++|\\.)*+`"""
    r"""|"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'""",
    re.S,
)
_LINE_AT_MARGIN = re.compile(r"\n(?!(?:else|catch|finally)\b)([A-Za-z_$@(])")
_DECLARATION = re.compile(
    r"(?:export\s+)?(?:default\s+)?(?:abstract\s+|async\s+)?"
    r"(?:(?:function\*?|class|const|let|var|enum)\s+(\{[^{}]*\}|[\w$]+)|(?:module\.)?exports\.([\w$]+))"
)
_REASSIGNED = re.compile(r"[\n{;>][ \t]*+([\w$]++) *+(?:\?\?|\|\|)?=(?![=>])")
_BUILT = re.compile(r"^(?:\./)?(?:dist|build|lib|out)/(?:(?:esm|cjs|src)/)?")
_MAX_EXTENDS = 5


class JavaScript:
    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self._aliases = cache(self._read_aliases)
        self._locate = cache(self._locate_from)

    def imports(self, text: str) -> Iterator[Import]:
        for pattern in _STATIC:
            for found in pattern.finditer(text):
                if (names := _bindings(found[1] or "")) or not found[1]:
                    yield Import(found[2], names, *found.span())
        for pattern in _CALLED:
            for found in pattern.finditer(text):
                bound = _BOUND.search(text, max(0, found.start() - 300), found.start())
                if bound and not text.startswith((".", "("), found.end()):
                    yield Import(found[1], _bindings(bound[1]), bound.start(), found.end())
                else:
                    yield Import(found[1], {}, *found.span())

    def resolve(self, path: str, found: Import) -> Iterator[tuple[str, Import]]:
        if file := self._locate(parent(path), found.module):
            yield file, found

    def _locate_from(self, folder: str, module: str) -> str | None:
        if module.startswith("."):
            return self._file(join(folder, module))
        config = self.repo.nearest(join(folder, "_"), "tsconfig.json", "jsconfig.json")
        for pattern, target in self._aliases(config) if config else ():
            if (base := _substituted(module, pattern, target)) and (file := self._file(base)):
                return file
        return self._in_workspace(module)

    def _file(self, base: str) -> str | None:
        base = posixpath.normpath(base)
        # TypeScript imports `./x.js` when it means `./x.ts`.
        stem = base.rpartition(".")[0] if base.endswith(ENDINGS) else base
        if stem != base and base in self.repo.files:
            return base
        for start in (stem, "index" if base == "." else f"{base}/index"):
            for ending in ENDINGS:
                if start + ending in self.repo.files:
                    return start + ending
        return None

    def _read_aliases(self, config: str, depth: int = 0) -> list[tuple[str, str]]:
        """The `paths` and `baseUrl` of a tsconfig and of those that it extends, as pattern and target."""
        settings, folder = self.repo.json(config), parent(config)
        options = section(settings, "compilerOptions")
        base = join(folder, str(options.get("baseUrl", ".")))
        aliases = [
            (pattern, join(base, target))
            for pattern, targets in section(options, "paths").items()
            for target in _strings(targets)
        ]
        if "baseUrl" in options:
            aliases.append(("*", join(base, "*")))
        for extended in _strings(settings.get("extends")) if depth < _MAX_EXTENDS else ():
            path = posixpath.normpath(join(folder, extended.removesuffix(".json") + ".json"))
            aliases += self._read_aliases(path, depth + 1)
        return aliases

    @cached_property
    def packages(self) -> dict[str, str]:
        """The manifests of the repository's own packages, by package name."""
        return {str(self.repo.json(path).get("name")): path for path in self.repo.named("package.json")}

    def _in_workspace(self, module: str) -> str | None:
        name = package_name(module)
        if name not in self.packages:
            return None
        manifest, inner = self.repo.json(self.packages[name]), module[len(name) + 1 :]
        if inner:
            entries = [*_strings(section(manifest, "exports").get(f"./{inner}")), inner, f"src/{inner}"]
        else:
            exports = section(manifest, "exports").get(".", manifest.get("exports"))
            entries = [*_strings([exports, manifest.get("module"), manifest.get("main")]), "src", "."]
        # Built files are ignored by git, so their sources stand in for them.
        entries += [_BUILT.sub("src/", entry) for entry in entries]
        folder = parent(self.packages[name])
        files = (self._file(join(folder, entry)) for entry in entries if not entry.endswith(".d.ts"))
        return next(filter(None, files), None)

    def without_comments(self, text: str) -> str:
        def replacement(found: re.Match[str]) -> str:
            token = found[0]
            return " " * len(token) if token[0] == "/" else token.replace("\n", " ")

        return _TEXT.sub(replacement, text)

    def statement_starts(self, code: str) -> Iterator[int]:
        return (found.start(1) for found in _LINE_AT_MARGIN.finditer(code))

    def defined_by(self, statement: str) -> Iterable[str]:
        names = _REASSIGNED.findall(f"\n{statement}")
        if declared := _DECLARATION.match(statement):
            target = declared[1] or declared[2]
            names += _bindings(target) if target[0] == "{" else [target]
        return names


def package_name(module: str) -> str:
    return "/".join(module.split("/")[: 2 if module.startswith("@") else 1])


def _bindings(clause: str) -> dict[str, str]:
    outside, _, inside = clause.partition("{")
    names = {alias or name: WHOLE for _, name, alias in _ALIAS.findall(outside)}
    for is_type, name, alias in _ALIAS.findall(inside):
        if not is_type:
            names[alias or name] = WHOLE if name == "default" else name
    return names


def _substituted(module: str, pattern: str, target: str) -> str | None:
    prefix, star, suffix = pattern.partition("*")
    if not star:
        return target if module == pattern else None
    if module.startswith(prefix) and module.endswith(suffix):
        return target.replace("*", module[len(prefix) : len(module) - len(suffix)])
    return None


def _strings(value: object) -> list[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in _strings(item)]
    return [value] if isinstance(value, str) else []
