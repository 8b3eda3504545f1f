"""The routing check: which tests do a config's tasks run, and where do their calls go?"""

import posixpath
import shlex
from collections.abc import Iterator

from canaryone.errors import Exit
from canaryone.onboard.diagnosis import Diagnosis
from canaryone.onboard.scan.findings import FoundTest, Scan
from canaryone.suite import Suite
from canaryone.tasks.task import Task
from canaryone.workspace.paths import join

_RUNNERS = {"pytest", "vitest", "jest", "mocha", "ava", "--test"}


def check_routing(suite: Suite, found: Scan) -> Iterator[Diagnosis]:
    """Whether the calls of each `run` task's tests would reach the proxy, and any line that bypasses it."""
    tasks = (task for task in suite.tasks.values() if task.run)
    of_tasks = [each for task in tasks for each in _task_routing(task, _tests_run_by(task, found), found)]
    yield from dict.fromkeys([*of_tasks, *_bypasses(found)])


def check_tests(found: Scan) -> list[Diagnosis]:
    """The same before there is a config, whose variables will be mapped for the user."""
    routed = (Diagnosis("routing", "ok", test.route_words) for test in found.having("live"))
    return [*dict.fromkeys(routed), *_bypasses(found)]


def _bypasses(found: Scan) -> list[Diagnosis]:
    return [Diagnosis("routing", "fail", str(bypass), Exit.USAGE) for bypass in found.bypasses]


def _task_routing(task: Task, tests: list[FoundTest], found: Scan) -> Iterator[Diagnosis]:
    calling = [test for test in tests if test.status in ("live", "bypass")]
    if not calling:
        cause = "no model call was found behind its command"
        if mocked := [test for test in tests if test.status == "mocked"]:
            cause = f"its test mocks the model ({found.evidence(mocked[0])})"
        advice = f"Try it with `canaryone run --task {task.name} --runs 1`."
        text = f"Task {task.name}: {cause}, and a trial with no call is an error. {advice}"
        yield Diagnosis("routing", "warn", text)
    for test in calling:
        unmapped = {name: value for name, value in test.env.items() if name not in task.env}
        if unmapped:
            lines = " and ".join(f"`{name}: {value}`" for name, value in unmapped.items())
            text = f"The app reads variables of its own. Add {lines} under `defaults.env`."
            yield Diagnosis("routing", "fail", text, Exit.USAGE)
        elif not test.bypass:
            yield Diagnosis("routing", "ok", test.route_words)


def _tests_run_by(task: Task, found: Scan) -> list[FoundTest]:
    """The test files that a command names, or all of those in its folder if it names only a runner."""
    try:
        parts = shlex.split(task.run or "")
    except ValueError:
        return []
    folder, named = found.folder, []
    for previous, word in zip(["", *parts], parts, strict=False):
        path = posixpath.normpath(join(folder, word.partition("::")[0]))
        if previous.lstrip("(") == "cd":
            folder = path
        else:
            named += [test for test in found.tests if f"{test.path}/".startswith(f"{path}/")]
    if named or _RUNNERS.isdisjoint(parts):
        return named
    python = "pytest" in parts
    inside = (test for test in found.tests if folder in ("", ".") or test.path.startswith(f"{folder}/"))
    return [test for test in inside if test.path.endswith(".py") == python]
