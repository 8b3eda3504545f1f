"""Whether a program or module that a trial lacked is this machine's fault, or the work's under test."""

import asyncio
import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from canaryone.model.outcomes import Cell
from canaryone.model.trial import CheckResult
from canaryone.plan.plan import Plan
from canaryone.process.output import error_line
from canaryone.tasks.kinds import KINDS, Output
from canaryone.tasks.missing import Absent, MissingProgram, absent_from, mentions
from canaryone.tasks.verifiers import VERIFIERS
from canaryone.trial.failed_calls import Exchanges
from canaryone.wire.model import Json, Reply
from canaryone.wire.protocols import ProtocolName
from canaryone.workspace.checkout import Checkout
from canaryone.workspace.git import GitFailed, git
from canaryone.workspace.layout import Layout

_IMPORTS = re.compile(r"\b(?:import|require)\b|\bpython[\d.]* -m ")
_MANIFESTS = ("requirements*.txt", "pyproject.toml", "setup.cfg", "Pipfile", "package.json")


async def absent_here(
    plan: Plan,
    cell: Cell,
    output: Output,
    checks: Sequence[CheckResult],
    variables: Mapping[str, str],
    exchanges: Exchanges,
) -> list[Absent]:
    """What the trial's commands lacked, less what the model made up and what the project itself has lost."""
    task, printed = plan.tasks[cell.task], output.printed.decode(errors="replace")
    ran = [
        (check.argument, check.output, [error_line(check.output)])
        for check in checks
        if VERIFIERS[check.kind].is_command
    ]
    if KINDS[task.kind].text_is_command:
        reasons = [case.reason for case in output.cases if case.status == "fail"]
        ran.append((task.text, "\n".join([printed, *reasons]), reasons or [error_line(printed)]))
    elif task.agent and task.agent.command:
        ran.append((task.agent.command, printed, [error_line(printed)]))
    ran += [(output.mcp_commands.get(name, ""), "", []) for name in output.lost_servers(plan.recorded(cell))]
    found = [absent for each in ran for absent in absent_from(*each, variables)]
    if not found:
        return []
    return await asyncio.to_thread(_this_machines, found, plan, cell, output, await exchanges())


def _this_machines(
    found: list[Absent],
    plan: Plan,
    cell: Cell,
    output: Output,
    exchanges: Iterable[tuple[ProtocolName, Json, Reply]],
) -> list[Absent]:
    written = [plan.tasks[cell.task].prompt or "", output.diff.decode(errors="replace")]
    said = []
    for _, _, reply in exchanges:
        said.append(reply.text)
        written += [call.arguments.replace("\\n", "\n") for call in reply.tool_calls]
    text, replies = "\n".join(written), "\n".join(said)
    # Advice to use a module is not code that imports it.
    imports = "\n".join(line for line in replies.splitlines() if _IMPORTS.search(line))
    return [
        absent
        for absent in found
        if (
            absent.named
            or not mentions(text + "\n" + (imports if absent.kind == "module" else replies), absent.name)
        )
        and not (absent.kind == "module" and _is_the_projects(absent.name, plan, cell))
    ]


def _is_the_projects(module: str, plan: Plan, cell: Cell) -> bool:
    """A part of one of its packages, a module that it had and has no more, or a slip for one that it has."""
    top, dotted, _ = module.partition(".")
    today = _module_names(Layout(plan.suite).today.paths)
    if dotted or plan.root is None:
        return bool(dotted) and top in today
    checkout, recorded = Checkout(plan.root), plan.baseline.cells.get(cell)
    recorded_at = recorded.fingerprint.commit if recorded else None
    commits = [
        each for each in {plan.commit, plan.baseline.commit, recorded_at} if each and checkout.find(each)
    ]
    if top not in today and any(top in _module_names(checkout.tree(commit, "-r")) for commit in commits):
        return True
    # A file named after the library that it wraps is common, so the import itself must be new.
    return (
        bool(difflib.get_close_matches(top, today, cutoff=0.8))
        and recorded_at in commits
        and not _finds(plan.root, rf"^[[:space:]]*(import|from) +{top}([ .,]|$)", str(recorded_at))
        and not _finds(plan.root, top, "--", *(f":(glob)**/{name}" for name in _MANIFESTS))
    )


def _module_names(files: Iterable[str]) -> set[str]:
    sources = (PurePosixPath(path) for path in files if path.endswith(".py"))
    return {name for path in sources for name in (*path.parent.parts, path.stem)}


def _finds(root: Path, pattern: str, *where: str) -> bool:
    try:
        git("--no-literal-pathspecs", "grep", "-qiE", pattern, *where, cwd=root)
    except GitFailed:
        return False
    return True


def require_present(absent: Sequence[Absent], plan: Plan, cell: Cell, output: Output, failed: bool) -> None:
    """Raises MissingProgram if the trial says nothing about the app, for want of something here."""
    recorded = plan.recorded(cell)
    for each in absent:
        if recorded and recorded.missing is not None:
            # An app may look for something optional and do without it.
            needed = each.name not in recorded.missing and (failed or each.named)
        else:
            # With nothing to compare, it may be the agent's to make, or one test's alone.
            may_be_made = each.kind == "module" and bool(plan.tasks[cell.task].agent)
            needed = failed and not may_be_made and not any(case.status == "pass" for case in output.cases)
        if needed:
            raise MissingProgram(
                f"the {each.kind} `{each.name}` is missing on this machine. Install it, or add it to "
                "`workspace.prepare`. If making it is the agent's job, end the check with `|| exit 2`"
            )
