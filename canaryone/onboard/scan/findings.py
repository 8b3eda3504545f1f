"""The scan from start to end, and what it found."""

import gc
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from canaryone.onboard.scan.graph import Graph
from canaryone.onboard.scan.import_trace import ImportChain, ImportTrace, Mark
from canaryone.onboard.scan.javascript import ENDINGS
from canaryone.onboard.scan.mocks import TEST_CODE, find_mocks, patched_sdk
from canaryone.onboard.scan.repo import Repo, relative
from canaryone.onboard.scan.routing import Bypass, unspoken, wiring_of
from canaryone.onboard.scan.sdks import Sdk, find_uses
from canaryone.onboard.scan.source import CodeLine, Statement
from canaryone.words import count
from canaryone.workspace.checkout import Checkout

ScanStatus = Literal["live", "bypass", "mocked", "none"]

STATUS_STYLES: dict[ScanStatus, tuple[str, str | None, str]] = {
    "live": ("✓", "green", "calls a model"),
    "bypass": ("✗", "red", "bypasses the proxy"),
    "mocked": ("○", "yellow", "mocks the model"),
    "none": ("·", None, "no LLM detected"),
}
"""A sign, its colour, and the words."""

_TALLY_WORDS: dict[ScanStatus, str] = {
    "live": "calling a model",
    "bypass": "bypassing the proxy",
    "mocked": "mocked",
    "none": "with no LLM detected",
}

_TEST_FILE = re.compile(
    r"/(?:test_[^/]*\.py|[^/]*_test\.py|tests\.py|[^/]*[._-](?:test|spec|eval)\.[cm]?[jt]sx?"
    r"|(?:__tests__|tests?)/(?P<by_folder>[^/]*\.[cm]?[jt]sx?))$"
)
_DECLARES_TESTS = re.compile(r"^[ \t]*(?:await )?(?:Deno\.)?(?:test|it|describe|suite)\b[\w.]*\(", re.M)
_MEANT_LIVE = re.compile(
    r"(?:def test|class Test|mark\.|(?:test|it|describe)\().*(?<![a-z])(?:live|real|integration|e2e)(?![a-z])"
    r"|skip_?if.*API_KEY",
    re.I,
)
_A_TEST = re.compile(rf"^[ \t]*(?:async )?def test|{_DECLARES_TESTS.pattern}", re.M)


@dataclass(frozen=True)
class FoundTest:
    path: str
    """From the repository's root, like every path of the scan."""
    status: ScanStatus = "none"
    sdk: Sdk | None = None
    evidence: CodeLine | None = None
    """The line that brings in the SDK, or that mocks it."""
    trail: tuple[str, ...] = ()
    """The files from the test to the SDK."""
    env: dict[str, str] = field(default_factory=dict)
    bypass: Bypass | None = None
    """Its path is from the config's folder."""

    @property
    def route_words(self) -> str:
        """How its calls find the proxy."""
        assert self.sdk
        own = [name for name, value in self.env.items() if "BASE_URL" in value]
        return f"{self.sdk.name} reaches the proxy through {' and '.join(own) or self.sdk.url_variable}"


@dataclass(frozen=True)
class Scan:
    graph: Graph
    in_git: bool
    folder: str
    """The config's folder, from the repository's root."""
    tests: list[FoundTest]
    bypasses: list[Bypass]
    """Those behind a test, then any other hard-coded URL: a test may reach it in a way that we missed."""

    def having(self, *statuses: ScanStatus) -> list[FoundTest]:
        return [test for test in self.tests if test.status in statuses]

    def shown(self, path: str) -> str:
        return relative(path, self.folder)

    def evidence(self, test: FoundTest) -> str:
        """Like `openai, app/llm.py:3 through app/agent.py`."""
        if not (test.sdk and test.evidence):
            return "nothing that it uses leads to a model SDK"
        if test.bypass:
            return f"{test.sdk.name}, {test.bypass.place}"
        place = f"{self.shown(test.evidence.path)}:{test.evidence.line}"
        if test.status == "mocked":
            return f"{test.sdk.name}, replaced at {place}"
        through = f" through {self.shown(test.trail[1])}" if len(test.trail) > 2 else ""
        return f"{test.sdk.name}, {place}{through}"

    @property
    def tally(self) -> str:
        counts = [
            f"{len(self.having(status)):,} {words}"
            for status, words in _TALLY_WORDS.items()
            if self.having(status)
        ]
        if counts:
            return f"Found {count(len(self.tests), 'test file')}: {', '.join(counts)}."
        return "Found no test file." if self.in_git else "No test is looked for outside a git repository."


@contextmanager
def _no_collection() -> Iterator[None]:
    """The scan keeps all that it makes, and looking for garbage in that took a quarter of its time."""
    gc.disable()
    try:
        yield
    finally:
        # This moves it to the oldest generation, or the very next collection would walk all of it.
        gc.freeze()
        gc.unfreeze()
        gc.enable()


@_no_collection()
def scan(folder: Path) -> Scan:
    """Read the tests under `folder`. Outside git there are none that a trial could run."""
    checkout = Checkout.of(folder)
    repo = Repo.of(checkout) if checkout else Repo(folder, set())
    inside = "/".join(folder.resolve().relative_to(repo.root.resolve()).parts)
    prefix = f"{inside}/" if inside else ""
    paths = sorted(
        path for path in repo.files if path.startswith(prefix) and path.endswith((".py", *ENDINGS))
    )
    clients = (path for path in paths if _names_a_vendor(repo.text(path)))
    graph = Graph(repo, (path for path in paths if _is_test(repo, path)), clients)
    reader = _Scanner(graph, inside)
    tests = [reader.read(path) for path in graph.tests]
    bypasses = [*(test.bypass for test in tests if test.bypass), *reader.hard_coded_urls]
    return Scan(graph, checkout is not None, inside, tests, list(dict.fromkeys(bypasses)))


def _names_a_vendor(text: str) -> bool:
    return "openai" in text or "anthropic" in text


def _is_test(repo: Repo, path: str) -> bool:
    found = _TEST_FILE.search(f"/{path}")
    if not found or not repo.text(path):
        return False
    return not found["by_folder"] or bool(_DECLARES_TESTS.search(repo.text(path)))


class _Scanner:
    def __init__(self, graph: Graph, folder: str) -> None:
        self.graph, self.folder = graph, folder
        marks = list(find_uses(graph))
        routable = [mark for mark in marks if mark.about.vendor]
        # The first mark to reach a name keeps it, and an app that can use either kind of SDK can be routed.
        self.routable = ImportTrace(graph, routable)
        self.uses = ImportTrace(graph, marks) if len(routable) < len(marks) else self.routable
        self.mocks = ImportTrace(graph, find_mocks(graph, self.uses))
        wirings = [(mark, wiring_of(graph, mark)) for mark in routable]
        bypasses = [each for _, wiring in wirings for each in wiring.bypasses]
        self.bypasses = ImportTrace(graph, bypasses)
        self.hard_coded_urls = [
            self._shown(each.about)
            for each in bypasses
            if each.about.is_url and not TEST_CODE.search(each.path)
        ]
        self.env: dict[str, dict[str, str]] = defaultdict(dict)
        for mark, wiring in wirings:
            for test in self._tests_above(mark) if wiring.env else ():
                self.env[test] |= wiring.env

    def _tests_above(self, mark: Mark[Sdk]) -> list[str]:
        files, seen = [mark.path], {mark.path}
        for path in files:
            new = [each for each in self.graph.importers[path] if each not in seen]
            files += new
            seen.update(new)
        return [path for path in files if path in self.graph.tests]

    def read(self, path: str) -> FoundTest:
        reaching = self._tests_among(path, self.uses.statements[path])
        if not reaching:
            patched = patched_sdk(self.graph, path)
            return FoundTest(path, "mocked", *patched, (path,)) if patched else FoundTest(path)
        mocked, everywhere = self.mocks.statements[path], self._mocked_everywhere(path)
        live = [] if everywhere else [statement for statement in reaching if statement not in mocked]
        if len(live) < len(reaching):
            # Among tests that mock the model, most of the others only build a client and never call it.
            live = [statement for statement in live if _MEANT_LIVE.search(statement.text)]
        if not live:
            mock = everywhere or next(mocked[each] for each in reaching if each in mocked)
            return self._found(self.uses.statements[path][reaching[0]], "mocked", self.mocks.place(mock))
        routed = next(filter(None, map(self.routable.statements[path].get, live)), None)
        trail = routed or self.uses.statements[path][live[0]]
        found = self._found(trail, "live", self.uses.place(trail))
        bypassing = next(filter(None, map(self.bypasses.statements[path].get, live)), None)
        if routed and not bypassing:
            return found
        bypass = bypassing.mark.about if bypassing else unspoken(self.uses.place(trail), trail.mark.about)
        return replace(found, status="bypass", bypass=self._shown(bypass))

    def _shown(self, bypass: Bypass) -> Bypass:
        return replace(bypass, place=replace(bypass.place, path=relative(bypass.place.path, self.folder)))

    def _found(self, trail: ImportChain[Sdk], status: ScanStatus, evidence: CodeLine) -> FoundTest:
        return FoundTest(
            trail.path, status, trail.mark.about, evidence, tuple(trail.files()), self.env[trail.path]
        )

    def _tests_among(self, path: str, reaching: dict[Statement, ImportChain[Sdk]]) -> list[Statement]:
        """The tests that reach a model. If only set-up code does, it is taken to act for them."""
        ordered = sorted(reaching, key=lambda statement: statement.start)
        return [statement for statement in ordered if _A_TEST.search(statement.text)] or ordered

    def _mocked_everywhere(self, path: str) -> ImportChain[None] | None:
        """A mock that no test has to ask for: one at the top of the file, or in an automatic fixture."""
        for statement, trail in self.mocks.statements[path].items():
            is_setup = not statement.defines - {"pytestmark", "server"}
            if is_setup and not _A_TEST.search(statement.text):
                return trail
        for file in [path, *self.graph.imported_by(path)]:
            for statement, trail in self.mocks.statements[file].items():
                if "autouse" in statement.text and not _A_TEST.search(statement.text):
                    return trail
        return None
