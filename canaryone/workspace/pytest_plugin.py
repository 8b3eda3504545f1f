"""Reports each test of a trial's pytest as a case, whatever the command line says.

A slot holds a copy of this file. It runs in the user's Python, which may be an old one.
"""

# ruff: noqa: PTH107, PTH123

import contextlib
import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_VARIABLE = "CANARYONE_PYTEST_FILE"
_RANK = {"skipped": 0, "pass": 1, "fail": 2}
_UNEXPECTED_PASS = ("[XPASS(strict)]", "Unexpected success", "Failed: Unexpected success")


def pytest_load_initial_conftests(args: "list[str]") -> None:
    # The mark stays if a conftest does not load or the process dies, and no report is then written.
    if _VARIABLE in os.environ and {"--version", "-V", "--help", "-h"}.isdisjoint(args):
        open(_running_mark(os.environ[_VARIABLE]), "w").close()


def pytest_configure(config: "Any") -> None:
    # A pytest that a test starts, or a worker of xdist, is not to report as well.
    if _VARIABLE in os.environ:
        others = [
            name for name in os.environ.pop("PYTEST_PLUGINS", "").split(",") if name not in ("", __name__)
        ]
        os.environ.update({"PYTEST_PLUGINS": ",".join(others)} if others else {})
        config.pluginmanager.register(_CaseReporter(os.environ.pop(_VARIABLE)))


def _running_mark(path: str) -> str:
    return f"{path}.{os.getpid()}.running"


class _CaseReporter:
    def __init__(self, path: str) -> None:
        self.path = path
        self.cases: "dict[str, dict[str, Any]]" = {}  # noqa: UP037
        self.unexpected_passes = 0

    def pytest_collectreport(self, report: "Any") -> None:
        if report.failed:
            self._note(report.nodeid, "fail", _failure(report), blocking=True)
        elif report.skipped:
            self._note(report.nodeid, "skipped", _skip_reason(report))

    def pytest_runtest_logreport(self, report: "Any") -> None:
        name = _name(report)
        if report.skipped and hasattr(report, "wasxfail") and not report.wasxfail.startswith("[NOTRUN]"):
            self._note(name, "fail", _failure(report))
        elif report.skipped:
            self._note(name, "skipped", _skip_reason(report))
        elif not report.passed and _failure(report).startswith(_UNEXPECTED_PASS):
            self.unexpected_passes += 1
            self._note(name, "pass", "")
        elif not report.passed:
            # A test that is run again until it passes has still failed.
            self._note(name, "fail", _failure(report))
        elif report.when == "call":
            self._note(name, "pass", "")

    def pytest_keyboard_interrupt(self, excinfo: "Any") -> None:
        # That one is pytest's own way to stop after a failure that it has reported.
        if excinfo.typename != "Interrupted":
            self._note("pytest", "fail", excinfo.exconly(), blocking=True)

    def pytest_internalerror(self, excinfo: "Any") -> None:
        self._note("pytest", "fail", excinfo.exconly(), blocking=True)

    def pytest_sessionfinish(self, session: "Any") -> None:
        # A test that has begun to pass is no regression, however it is marked.
        if session.exitstatus == 1 and 0 < session.testsfailed == self.unexpected_passes:
            session.exitstatus = 0

    def pytest_unconfigure(self) -> None:
        os.environ[_VARIABLE] = self.path
        with open(self.path, "a", encoding="utf-8", errors="replace") as file:
            file.writelines(json.dumps(case, ensure_ascii=False) + "\n" for case in self.cases.values())
        with contextlib.suppress(FileNotFoundError):
            os.remove(_running_mark(self.path))

    def _note(self, name: str, status: str, reason: str, blocking: bool = False) -> None:
        if name not in self.cases or _RANK[status] > _RANK[self.cases[name]["status"]]:
            self.cases[name] = {"name": name, "status": status, "reason": reason, "blocking": blocking}


def _name(report: "Any") -> str:
    """A subtest has its test's id, and its own description after the test's name in the heading."""
    subtest = report.head_line[len(report.location[2]) :] if hasattr(report, "context") else ""
    return str(report.nodeid + subtest)


def _failure(report: "Any") -> str:
    if isinstance(report.longrepr, str):
        return report.longrepr
    crash = getattr(report.longrepr, "reprcrash", None)
    errors = [line[1:].strip() for line in report.longreprtext.splitlines() if line.startswith("E ")]
    return str(
        crash.message if crash else errors[-1] if errors else report.longreprtext[-2000:] or "it failed"
    )


def _skip_reason(report: "Any") -> str:
    return str(report.longrepr[2]).replace("Skipped: ", "", 1) if isinstance(report.longrepr, tuple) else ""
