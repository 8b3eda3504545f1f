"""The two parts of the score that need no model: action and efficiency."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

import orjson

from canaryone import words
from canaryone.model.transcript import Thread, ToolUse, Transcript, Turn
from canaryone.model.trial import FULL_POINTS, ScorePart

_FOR_NO_REPEATS = 15
_FOR_PACE = FULL_POINTS - _FOR_NO_REPEATS
# Good work has dead ends, so it may take this many times its useful replies before pace costs anything.
_PACE_ALLOWANCE = 1.5
# The replies that a task can need, set high: a conversation's own, and more for each request and each change.
_NEED, _NEED_PER_REQUEST, _NEED_PER_HUNK = 18, 2, 10
# What differs between two runs of one command: a timing, and the id that Codex gives each piece of output.
_INCIDENTAL = re.compile(r"\b\d+\.\d+ ?(?:ms|s|seconds)\b|\AChunk ID: \w+")


def narrated(transcript: Transcript) -> bool:
    """Tools were offered and none was called."""
    offered = any(thread.tools and thread.replies() for thread in transcript.threads)
    return offered and not any(reply.tool_uses for reply in transcript.replies())


def action(transcript: Transcript) -> ScorePart:
    if narrated(transcript):
        names = list(dict.fromkeys(name for thread in transcript.threads for name in thread.tools))
        listed = ", ".join([*names[:5], "..."] if len(names) > 5 else names)
        return ScorePart(
            points=0, evidence=f"Was offered {words.count(len(names), 'tool')} ({listed}) and called none."
        )
    acted = [reply for reply in transcript.replies() if reply.tool_uses]
    if not acted:
        return ScorePart(points=FULL_POINTS, evidence="No tools were offered.")
    talked = sum(_only_talked(thread) for thread in transcript.threads if thread.tools)
    calls = words.count(sum(len(reply.tool_uses) for reply in acted), "tool call")
    rest = f"; {talked} more only talked where a tool was on offer" if talked else ""
    return ScorePart(
        points=round(FULL_POINTS * len(acted) / (len(acted) + talked), 1),
        evidence=f"Made {calls} in {words.count(len(acted), 'reply', 'replies')}{rest}.",
    )


def _only_talked(thread: Thread) -> int:
    """Replies with no tool call, but for the last, those that report on tool work and those that ask back."""
    replies = thread.replies()
    after_work = [thread.origin != "new", *(bool(reply.tool_uses) for reply in replies)]
    return sum(
        not (reply.tool_uses or reports or reply.text.rstrip().endswith("?"))
        for reply, reports in zip(replies[:-1], after_work, strict=False)
    )


@dataclass
class _UsefulReplies:
    """Follows one thread. Running the tests again after an edit is no repeat, even with the same result."""

    useful: int = 0
    repeats: Counter[str] = field(default_factory=Counter)
    _news: int = 0
    _news_when_made: dict[Hashable, int] = field(default_factory=dict)
    _seen: set[str] = field(default_factory=set)

    def follow(self, reply: Turn) -> None:
        useful_calls = [use for use in reply.tool_uses if self._is_useful(use)]
        self.useful += bool(useful_calls) if reply.tool_uses else self._is_new(reply.text)

    def _is_useful(self, use: ToolUse) -> bool:
        result = _INCIDENTAL.sub("", use.result or "")
        call = (use.name, _canonical(use.arguments), result)
        last_made = self._news_when_made.get(call)
        self._news += last_made is None
        self._news_when_made[call] = self._news
        if last_made == self._news and use.result is not None:
            self.repeats[use.name] += 1
            return False
        return not use.failed or self._is_new(result)

    def _is_new(self, text: str) -> bool:
        new = text not in self._seen
        self._seen.add(text)
        return new


def _canonical(arguments: str) -> Hashable:
    try:
        return orjson.dumps(orjson.loads(arguments), option=orjson.OPT_SORT_KEYS)
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return arguments


def efficiency(transcript: Transcript, diff: str = "") -> ScorePart:
    repeats: Counter[str] = Counter()
    useful = excess = 0
    hunks = diff.count("\n@@ ")
    for thread in transcript.threads:
        progress = _UsefulReplies()
        for reply in thread.replies():
            progress.follow(reply)
        repeats += progress.repeats
        useful += progress.useful
        excess += max(0, len(thread.replies()) - _need(thread, hunks))
    replies = sum(1 for _ in transcript.replies())
    calls = sum(len(reply.tool_uses) for reply in transcript.replies())
    points = _FOR_NO_REPEATS * max(0, 1 - 2 * repeats.total() / max(calls, 1))
    points += _FOR_PACE * min(_PACE_ALLOWANCE * useful, replies - excess) / replies
    evidence = [f"{useful} of {words.count(replies, 'reply', 'replies')} brought something new"]
    if excess:
        evidence.append(f"{excess} went beyond what the task could need")
    if repeats:
        [(worst, _)] = repeats.most_common(1)
        evidence.append(
            f"{repeats.total()} of {calls} tool calls were repeats with the same result, mostly {worst}"
        )
    elif calls:
        evidence.append("no tool call was repeated")
    return ScorePart(points=round(points, 1), evidence="; ".join(evidence) + ".")


def _need(thread: Thread, hunks: int) -> int:
    """From this trial alone, so that no score depends on which other trials ran."""
    requests = sum(turn.role == "user" for turn in thread.turns)
    return _NEED + _NEED_PER_REQUEST * requests + _NEED_PER_HUNK * hunks
