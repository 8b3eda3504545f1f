"""What befell a trial that is not the app's doing: an outage, or something that this machine lacks."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence

import orjson

from canaryone.model.call import Call
from canaryone.model.outcomes import Cell
from canaryone.model.trial import CheckResult
from canaryone.plan.plan import Plan
from canaryone.tasks.kinds import KINDS, Output
from canaryone.tasks.missing import Absent, MissingProgram, absent_from, mentions
from canaryone.tasks.verifiers import VERIFIERS
from canaryone.wire.model import Json, Reply
from canaryone.wire.protocols import ProtocolName
from canaryone.workspace.checkout import Checkout
from canaryone.workspace.layout import Layout

Exchanges = Callable[[], Awaitable[Iterable[tuple[ProtocolName, Json, Reply]]]]
"""Gives a trial's model calls from the traffic log. They are read only when there is a doubt to settle."""


async def outage_among(calls: Sequence[Call], exchanges: Exchanges | None) -> Call | None:
    """With `exchanges`, a call that the client made again, and that then worked, is no outage.

    Only an agent's repeated request is surely a retry. Two tests may well ask the same question.
    """
    faulty = [call for call in calls if call.fault not in (None, "request")]
    retriable = all(call.protocol and call.attempts and call.fault in ("provider", "host") for call in faulty)
    if faulty and retriable and exchanges and await asyncio.to_thread(_all_answered, await exchanges()):
        return None
    return next(iter(faulty), None)


def _all_answered(exchanges: Iterable[tuple[ProtocolName, Json, Reply]]) -> bool:
    waiting: set[int] = set()
    for _, body, reply in exchanges:
        conversation = hash(orjson.dumps(body.get("messages") or body.get("input")))
        (waiting.add if reply.error else waiting.discard)(conversation)
    return not waiting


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
    ran = [(check.argument, check.output) for check in checks if VERIFIERS[check.kind].is_command]
    if KINDS[task.kind].text_is_command:
        ran.append(
            (
                task.text,
                "\n".join([printed, *(case.reason for case in output.cases if case.status == "fail")]),
            )
        )
    elif task.agent and task.agent.command:
        ran.append((task.agent.command, printed))
    ran += [(output.mcp_commands.get(name, ""), "") for name in output.lost_servers(plan.recorded(cell))]
    found = [absent for command, said in ran for absent in absent_from(command, said, variables)]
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
    for _, _, reply in exchanges:
        written += [reply.text, *(call.arguments.replace("\\n", "\n") for call in reply.tool_calls)]
    text = "\n".join(written)
    found = [absent for absent in found if absent.named or not mentions(text, absent.name)]
    return [
        absent
        for absent in found
        if absent.kind == "program" or not _is_the_projects(absent.name, plan, cell)
    ]


def _is_the_projects(module: str, plan: Plan, cell: Cell) -> bool:
    """A part of one of the project's packages, or a file that the project had and has no more."""
    top, dotted, _ = module.partition(".")
    today = Layout(plan.suite).today
    if dotted:
        return any(f"/{top}/" in f"/{path}" and path.endswith(".py") for path in today.paths)
    if plan.root is None:
        return False
    checkout, recorded = Checkout(plan.root), plan.baseline.cells.get(cell)
    commits = {plan.commit, plan.baseline.commit, recorded.fingerprint.commit if recorded else None}
    earlier = (
        path for commit in commits if commit and checkout.find(commit) for path in checkout.tree(commit, "-r")
    )
    return any(
        f"/{path}".endswith((f"/{top}.py", f"/{top}/__init__.py")) and path not in today for path in earlier
    )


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
