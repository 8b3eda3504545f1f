"""What a trial's failed calls mean: an outage, a refusal that the app is used to, or a new one."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence

import orjson

from canaryone.model.call import Call
from canaryone.model.snapshot import RecordedCell
from canaryone.wire.model import Json, Reply
from canaryone.wire.protocols import ProtocolName

_EARNED = "earned"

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


def refusal_kinds(calls: Sequence[Call]) -> list[str]:
    kinds = (_EARNED if call.fault == "request" else call.lasting_refusal for call in calls)
    return sorted(set(filter(None, kinds)))


def without_usual_refusals(calls: Sequence[Call], recorded: RecordedCell | None, failed: bool) -> list[Call]:
    """An app may meet the same refusal in every trial, in a test of error handling or before a fallback."""
    if not any(call.protocol and call.error is None for call in calls):
        return list(calls)
    if recorded and recorded.knows_causes:
        return [call for call in calls if call.lasting_refusal not in recorded.refusals]
    # An older snapshot was recorded from the trials that passed, whatever they were refused.
    return list(calls) if recorded and failed else [call for call in calls if not call.lasting_refusal]


async def new_refusal_among(
    calls: Sequence[Call], recorded: RecordedCell | None, exchanges: Exchanges
) -> Call | None:
    """A request that earned a refusal, as none did when recorded, and that was not mended and sent again."""
    if not (recorded and recorded.knows_causes) or _EARNED in recorded.refusals:
        return None
    refused = next((call for call in calls if call.fault == "request"), None)
    return refused if refused and not await asyncio.to_thread(_all_answered, await exchanges()) else None
