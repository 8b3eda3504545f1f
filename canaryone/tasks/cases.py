"""The cases of a `run` task: each of its tests, as pytest or a JUnit XML file reports it."""

import hashlib
import re
import stat
from collections import Counter
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from canaryone import disk, words
from canaryone.config.keys import Masker
from canaryone.model.trial import CaseResult
from canaryone.process.environment import Environment
from canaryone.process.output import error_line

JUNIT_VARIABLE = "CANARYONE_JUNIT_FILE"
PYTEST_VARIABLE = "CANARYONE_PYTEST_FILE"
MAX_REPORT_BYTES = 64 << 20

_LONGEST_NAME = 300
_LONGEST_REASON = 2000
# Test runners copy colour codes and other control characters into their reports, where XML forbids them.
_NOT_XML = re.compile(rb"(?:\x1b|#x1B|&#27;|&#x1[bB];)\[[0-9;]*m|[\x00-\x08\x0b\x0c\x0e-\x1f]")
_XFAIL = "pytest.xfail"
# A random UUID, and an object's address.
_NEW_EACH_TIME = r"[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[\da-f]{4}-[\da-f]{12}|(?<= at )0x[\da-f]+"


class UnreadableReport(Exception):
    """The message ends with the next step."""


def report_variables(environment: Environment) -> dict[str, str]:
    return {
        JUNIT_VARIABLE: str(environment.scratch / "junit.xml"),
        PYTEST_VARIABLE: str(environment.scratch / "pytest.jsonl"),
    }


def read_cases(environment: Environment, masker: Masker, printed: str) -> list[CaseResult]:
    """Blocks. Raises UnreadableReport."""
    files = report_variables(environment)
    from_pytest = [
        CaseResult.model_validate_json(line) for line in _read(files[PYTEST_VARIABLE]).splitlines()
    ]
    found = [*from_pytest, *parse_junit(_read(files[JUNIT_VARIABLE]), skip_pytest=bool(from_pytest))]
    if any(environment.scratch.glob(f"{Path(files[PYTEST_VARIABLE]).name}.*.running")):
        reason = f"it did not finish: {error_line(printed)}"
        found.append(CaseResult(name="pytest", status="fail", reason=reason, blocking=True))
    today = "|".join(day.isoformat() for day in (date.today(), datetime.now(UTC).date()))
    varying = re.compile(rf"{_NEW_EACH_TIME}|(?:{today})(?:[T ][\d:.]+)?")
    seen: Counter[str] = Counter()
    for case in found:
        # Each trial may have another worktree, and a name must be the same in all.
        name = masker.text(case.name.replace(f"{environment.cwd}/", "").replace(f"{environment.root}/", ""))
        name = varying.sub("*", name)
        if len(name) > _LONGEST_NAME:
            name = f"{name[: _LONGEST_NAME - 10]}…{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        seen[name] += 1
        case.name = name if seen[name] == 1 else f"{name} ({seen[name]})"
        case.reason = words.shortened(masker.text(case.reason).strip(), _LONGEST_REASON)
    return found


def _read(path: str) -> bytes:
    # The command may have left a link or a pipe there.
    if not (facts := disk.status(path)) or not stat.S_ISREG(facts.st_mode):
        return b""
    if facts.st_size > MAX_REPORT_BYTES:
        raise UnreadableReport(f"the test report is over {MAX_REPORT_BYTES >> 20} MB. Split the task")
    return Path(path).read_bytes()


def parse_junit(content: bytes, skip_pytest: bool = False) -> list[CaseResult]:
    if not content.strip():
        return []
    try:
        root = ElementTree.fromstring(_NOT_XML.sub(b"", content).strip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UnreadableReport(
            f"${JUNIT_VARIABLE} is not XML ({error}). Check the test runner's reporter"
        ) from None
    cases = []
    waiting: list[tuple[ElementTree.Element, tuple[str, ...]]] = [(root, ())]
    while waiting:
        element, suites = waiting.pop()
        name = element.get("name", "")
        if element.tag == "testcase":
            cases.append(_junit_case(element, suites))
        elif not (skip_pytest and name == "pytest"):
            inner = (*suites, name) if element.tag == "testsuite" and name != "pytest" else suites
            waiting += [(child, inner) for child in reversed(element) if child.tag.startswith("test")]
    return cases


def _junit_case(element: ElementTree.Element, suites: tuple[str, ...]) -> CaseResult:
    # Node calls every test's class `test`, and others repeat the suite's name or the test's there.
    group = "" if element.get("classname") == "test" else element.get("classname", "")
    name = " > ".join(filter(None, dict.fromkeys((*suites, group, element.get("name", "")))))
    for problem in (*element.findall("failure"), *element.findall("error")):
        reason = problem.get("message") or problem.text or "it failed"
        if reason.startswith("[XPASS(strict)]"):
            return CaseResult(name=name, status="pass")
        return CaseResult(name=name, status="fail", reason=reason, blocking=problem.tag == "error")
    if (skipped := element.find("skipped")) is None:
        return CaseResult(name=name, status="pass")
    status: Literal["fail", "skipped"] = "fail" if skipped.get("type") == _XFAIL else "skipped"
    return CaseResult(name=name, status=status, reason=skipped.get("message") or skipped.text or "")
