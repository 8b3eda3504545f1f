"""Read the judge model's reply."""

import json
import re
from typing import Any

from canaryone.model.trial import FULL_POINTS, ScorePart

# The scores come last, and this bounds the search through a runaway reply.
_SEARCHED = 20_000
_MAX_REASON = 1000
_SENTENCES = re.compile(r"\s*Grounding:(.+?)Verification:(.+)", re.DOTALL | re.IGNORECASE)


class UnusableOpinion(ValueError):
    """The reply holds no usable scores."""


def read_opinion(text: str) -> tuple[ScorePart, ScorePart]:
    """Grounding and verification. The JSON may sit in a code fence or in prose."""
    opinion = _last_opinion(text[-_SEARCHED:])
    reason = str(opinion.get("reason") or "The judge gave no reason.")[:_MAX_REASON]
    # JSON can spell half a surrogate pair, which no file could hold.
    reason = reason.encode(errors="replace").decode()
    first, second = apart.groups() if (apart := _SENTENCES.match(reason)) else (reason, reason)
    return _part(opinion, "grounding", first), _part(opinion, "verification", second)


def _last_opinion(text: str) -> dict[str, Any]:
    # An earlier one may be a draft, or a quotation from the record.
    decoder, found, end = json.JSONDecoder(strict=False), None, 0
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() < end:
            continue
        try:
            value, after = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            continue
        if "grounding" in value or "verification" in value:
            found, end = value, after
    if found is None:
        raise UnusableOpinion("it held no JSON object with the scores")
    return dict(found)


def _part(opinion: dict[str, Any], name: str, evidence: str) -> ScorePart:
    # Through text, so that "20" is read and `true` is not.
    number = str(opinion.get(name))
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", number) or float(number) > FULL_POINTS:
        raise UnusableOpinion(f"`{name}` was not a number from 0 to {FULL_POINTS}")
    return ScorePart(points=float(number), evidence=evidence.strip())
