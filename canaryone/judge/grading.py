"""Score one trial."""

import asyncio
from collections.abc import Awaitable, Callable

from canaryone.judge import computed
from canaryone.judge.briefing import JudgeInput, judge_messages
from canaryone.judge.opinion import UnusableOpinion, read_opinion
from canaryone.model.trial import Score, ScorePart
from canaryone.wire.model import Json, Reply

ATTEMPTS = 3
MAX_CHARACTERS = 60_000
"""Characters of record, about 20,000 tokens."""
MAX_TOKENS = 8192
"""The scores take under 200; the rest is for a model that reasons first."""

_TOO_LARGE = (400, 413, 422)

Ask = Callable[[Json], Awaitable[Reply]]


class Unjudged(Exception):
    """There is no score, which is not a score of 0. The message says why."""


async def grade(evidence: JudgeInput, ask: Ask) -> Score:
    """`ask` sends an OpenAI Chat body to the judge model. What it raises passes through."""
    transcript = evidence.transcript
    if not any(transcript.replies()):
        raise Unjudged("no model reply passed through the proxy, so there is nothing to judge")
    grounding, verification = await _opinion(evidence, ask)
    return await asyncio.to_thread(
        lambda: Score(
            action=computed.action(transcript),
            grounding=grounding,
            verification=verification,
            efficiency=computed.efficiency(transcript, evidence.diff),
            narrated=computed.narrated(transcript),
        )
    )


async def _opinion(evidence: JudgeInput, ask: Ask) -> tuple[ScorePart, ScorePart]:
    room, max_tokens, reminder, problem = MAX_CHARACTERS, MAX_TOKENS, "", ""
    for _ in range(ATTEMPTS):
        messages = await asyncio.to_thread(judge_messages, evidence, room)
        messages[-1]["content"] += reminder
        # No temperature: reasoning models refuse one. The judge's `params` can set it.
        reply = await ask({"messages": messages, "max_tokens": max_tokens})
        if reply.error:
            problem = f"the judge's call failed: {reply.error.message}"
            if reply.error.status not in _TOO_LARGE:
                break  # The proxy has already retried whatever was worth it.
            room, max_tokens = room // 3, max_tokens // 3
        elif reply.stop == "length":
            # Scores in a reply that was cut off may be a draft.
            problem = "the judge was cut off at its token limit. Raise `max_tokens` in its `params`"
            max_tokens *= 2
        else:
            try:
                return read_opinion(reply.text)
            except UnusableOpinion as junk:
                problem = f"the judge's reply could not be used in {ATTEMPTS} tries: {junk}"
                reminder = f"\nYour last reply could not be used: {junk}."
    raise Unjudged(problem)
