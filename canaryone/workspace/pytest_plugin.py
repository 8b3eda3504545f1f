"""Reports each test of a trial's pytest as a case, whatever the command line says.

A slot holds a copy of this file. It runs in the user's Python, which may be an old one.
"""

# ruff: noqa: PTH123

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_VARIABLE = "CANARYONE_PYTEST_FILE"
_RANK = {"skipped": 0, "pass": 1, "fail": 2}


def pytest_configure(config: "Any") -> None:
    # A pytest that a test starts, or a worker of xdist, is not to report as well.
    if _VARIABLE in os.environ:
        others = [
            name for name in os.environ.pop("PYTEST_PLUGINS", "").split(",") if name not in ("", __name__)
        ]
        os.environ.update({"PYTEST_PLUGINS": ",".join(others)} if others else {})
        config.pluginmanager.register(_CaseReporter(os.environ.pop(_VARIABLE)))


class _CaseReporter:
    def __init__(self, path: str) -> None:
        self.path = path
        self.cases: "dict[str, tuple[str, str]]" = {}  # noqa: UP037

    def pytest_collectreport(self, report: "Any") -> None:
        if report.failed:
            self._note(report.nodeid, "fail", _failure(report))
        elif report.skipped:
            self._note(report.nodeid, "skipped", _skip_reason(report))

    def pytest_runtest_logreport(self, report: "Any") -> None:
        if report.skipped and hasattr(report, "wasxfail") and not report.wasxfail.startswith("[NOTRUN]"):
            self._note(report.nodeid, "fail", _failure(report))
        elif report.skipped:
            self._note(report.nodeid, "skipped", _skip_reason(report))
        elif not report.passed and not str(report.longrepr).startswith(
            ("[XPASS(strict)]", "Unexpected success")
        ):
            # A test that is run again until it passes has still failed.
            held = _failure(report).startswith("Failed: Unexpected success")
            self._note(report.nodeid, "pass" if held else "fail", "" if held else _failure(report))
        elif report.when == "call":
            self._note(report.nodeid, "pass", "")

    def pytest_unconfigure(self) -> None:
        os.environ[_VARIABLE] = self.path
        with open(self.path, "a", encoding="utf-8", errors="replace") as file:
            for name, (status, reason) in self.cases.items():
                file.write(
                    json.dumps({"name": name, "status": status, "reason": reason}, ensure_ascii=False) + "\n"
                )

    def _note(self, name: str, status: str, reason: str) -> None:
        if name not in self.cases or _RANK[status] > _RANK[self.cases[name][0]]:
            self.cases[name] = status, reason


def _failure(report: "Any") -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    lines = report.longreprtext.strip().splitlines() or ["it failed"]
    errors = [line[1:].strip() for line in lines if line.startswith("E ")]
    return str(crash.message if crash else (errors or lines)[-1])


def _skip_reason(report: "Any") -> str:
    return str(report.longrepr[2]).replace("Skipped: ", "", 1) if isinstance(report.longrepr, tuple) else ""
