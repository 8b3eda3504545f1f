"""The files whose change `test` should name: the way from a test to its model, and the prompts on it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import takewhile

from canaryone.onboard.scan.findings import FoundTest, Scan
from canaryone.paths import parent

MOST_LISTED = 12

_PROMPT_FILE = re.compile(
    r"""[\w.-]+\.(?:md|txt|prompt|prompty|jinja2?|j2|hbs|mustache|tmpl|ya?ml)(?=["'`])"""
)
_PROMPT_FOLDER = re.compile(r"""["'`/](prompts?|instructions|skills)["'`/]""")


def modules_behind(scan: Scan, test: FoundTest) -> list[str]:
    """The app's modules on the way to the SDK, and those that they import."""
    on_the_way = test.trail[1:] or test.trail
    imported = (each for path in on_the_way for each in scan.graph.imported_by(path))
    return [path for path in dict.fromkeys([*on_the_way, *imported]) if scan.graph.repo.text(path).strip()]


def context_for(scan: Scan, tests: list[FoundTest]) -> list[str]:
    """Paths from the config's folder."""
    modules = {path for test in tests for path in modules_behind(scan, test)}
    paths = modules.union(_prompts(scan, modules | {test.path for test in tests}))
    short = _shortened(paths, scan.folder)
    return sorted(f"{scan.shown(path)}/" if path.endswith("/") else scan.shown(path) for path in short)


def _prompts(scan: Scan, modules: set[str]) -> Iterator[str]:
    by_name = defaultdict(set)
    for path in scan.graph.repo.files:
        folder, _, name = path.rpartition("/")
        by_name[name].add(path)
        by_name[folder.rpartition("/")[2] + "/"].add(f"{folder}/")
    for module in modules:
        code = scan.graph.source(module).code
        for name in {*_PROMPT_FILE.findall(code), *(f"{each}/" for each in _PROMPT_FOLDER.findall(code))}:
            if candidates := sorted(by_name[name]):
                yield max(candidates, key=lambda path: (_shared_folders(path, module), -len(path)))


def _shared_folders(one: str, other: str) -> int:
    pairs = zip(one.split("/"), other.split("/"), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _shortened(paths: set[str], own_folder: str) -> set[str]:
    """Name the fullest folders in place of their files, until the list is short."""
    while True:
        folders = tuple(path for path in paths if path.endswith("/"))
        paths = {path for path in paths if not f"{parent(path.rstrip('/'))}/".startswith(folders)}
        parents = Counter(parent(path.rstrip("/")) for path in sorted(paths))
        # The config's own folder holds the snapshots, which change with every `record`.
        crowded = [
            folder
            for folder, count in parents.most_common()
            if folder and count > 1 and not f"{own_folder}/".startswith(f"{folder}/")
        ]
        if len(paths) <= MOST_LISTED or not crowded:
            return paths
        paths |= {f"{folder}/" for folder in crowded[: max(1, len(crowded) // 2)]}
