"""Whose fault a trial's end was. An outage must never count against the agent."""

from collections.abc import Sequence
from typing import NamedTuple

from canaryone.cost.meter import Meter
from canaryone.model.trial import CheckResult, Status
from canaryone.tasks.kinds import Output

_REASON_START, _REASON_END = 160, 240


class Ending(NamedTuple):
    status: Status
    reason: str | None = None
    last: bool = False
    """Another trial of this cell would go the same way."""


def ending(
    output: Output, checks: Sequence[CheckResult], meter: Meter, *, native: bool, timeout: float
) -> Ending:
    if meter.refused:
        return Ending("error", meter.refused, last=True)
    if reason := output.agent.unstartable:
        return Ending("error", reason, last=True)
    if not native and not meter.calls:
        return Ending("error", _no_call(output))
    failure = (
        f"it ran out of time after {timeout:g} s" if output.timed_out else output.failure or _failed(checks)
    )
    if failure is None:
        return Ending("pass")
    if outage := next((call for call in meter.calls if call.fault not in (None, "request")), None):
        return Ending("error", outage.error or f"a call failed ({outage.fault})")
    if native and output.agent.error:
        return Ending("error", output.agent.error)
    if output.timed_out and meter.silent_s > timeout / 2:
        return Ending(
            "error", f"the provider was silent for {meter.silent_s:.0f} of the {timeout:g} s allowed"
        )
    refused = next((call.error for call in meter.calls if call.fault and call.error != failure), None)
    return Ending("fail", f"{failure}, after a refused call: {refused}" if refused else failure)


def one_line(text: str) -> str:
    line = " ".join(text.encode(errors="replace").decode().split())
    if len(line) <= _REASON_START + _REASON_END:
        return line
    # A program's error and our own next step both come last.
    return f"{line[: _REASON_START - 1]}…{line[-_REASON_END:]}"


def _failed(checks: Sequence[CheckResult]) -> str | None:
    check = next((check for check in checks if not check.passed), None)
    return f"check failed: {check.kind} `{check.argument}`" if check else None


def _no_call(output: Output) -> str:
    last_line = output.agent.error or output.printed.decode(errors="replace").strip().rpartition("\n")[2]
    said = f" (its last words: {last_line})" if last_line and len(last_line) < 200 else ""
    when = " before the timeout" if output.timed_out else ""
    return (
        f"no call reached the proxy{when}{said}. "
        "Check that it starts and takes its base URL from the environment; `canaryone doctor` can help"
    )
