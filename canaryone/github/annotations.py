"""Workflow commands that put a run's findings on the config's lines."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from canaryone import words
from canaryone.model.result import CellResult, Result
from canaryone.report import findings

Level = Literal["error", "warning", "notice"]

# GitHub drops the rest of a step's annotations at each level.
_MOST = 10
_LONGEST_LINE = 1000
_LEVELS: dict[str, Level] = {"fail": "error", "warn": "warning"}


@dataclass(frozen=True)
class Annotation:
    level: Level
    title: str
    lines: list[str]
    file: str | None = None
    line: int | None = None

    def command(self) -> str:
        place = {"file": self.file, "line": self.line, "title": words.safe(self.title)}
        properties = ",".join(f"{key}={_property(str(value))}" for key, value in place.items() if value)
        message = "\n".join(words.safe(line, _LONGEST_LINE) for line in self.lines)
        return f"::{self.level} {properties}::{_data(message)}"


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


def commands(annotations: Iterable[Annotation]) -> Iterator[str]:
    shown: Counter[Level] = Counter()
    for annotation in annotations:
        shown[annotation.level] += 1
        if shown[annotation.level] <= _MOST:
            yield annotation.command()


def of_result(result: Result) -> Iterator[Annotation]:
    for summary in findings.troubled(result) if result.compared else ():
        if level := _LEVELS.get(summary.verdict):
            found = findings.explain(result, summary)
            line = result.tasks[summary.task].line if isinstance(summary, CellResult) else 1
            yield Annotation(level, f"canaryone: {found.subject}", found.lines, result.config, line)
    for problem in result.problems:
        yield Annotation("error", "canaryone could not finish", [problem], result.config, 1)


def of_problem(level: Level, title: str, problem: str, config: str) -> Iterator[Annotation]:
    """An error in the config starts with its file and line."""
    place = re.compile(rf"(?:\S*/)?{re.escape(PurePosixPath(config).name)}:(\d+): (.*)")
    if placed := [found for line in problem.splitlines() if (found := place.fullmatch(line))]:
        yield from (Annotation(level, title, [found[2]], config, int(found[1])) for found in placed)
    else:
        yield Annotation(level, title, problem.splitlines())
