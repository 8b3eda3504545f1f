"""The text that checks read: the answer, without the model's reasoning or an encoding's accidents."""

import re
import unicodedata

_TAG = r"think|thinking|thought|reasoning"
_REASONING = re.compile(
    rf"""
      <({_TAG})> .*? (?: </\1> | \Z )                  # left open if the reply was cut off
    | \[THINK\] .*? (?: \[/THINK\] | \Z )
    | ◁think▷ .*? (?: ◁/think▷ | \Z )
    | <\|channel\|>analysis .*? (?: <\|channel\|>final<\|message\|> | \Z )
    """,
    re.DOTALL | re.IGNORECASE | re.VERBOSE,
)
# Some chat templates write the opening tag themselves, so the reply starts inside the block.
_END_OF_REASONING = re.compile(r"(?:^</think>|</think>$)", re.MULTILINE)
_NAMES_REASONING = re.compile(rf"(?:</?|[\[◁]/?)(?:{_TAG})\b|<\|channel", re.IGNORECASE)
_NAMES_CODE_POINTS = re.compile(r"\\[xuUNr]")
_SPACE = re.compile(r"[\s\ufeff]*")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_APOSTROPHE = re.compile(r"(?<=\w)’(?=\w)")
_LOOKS_THE_SAME = {
    **dict.fromkeys("\u00a0\u2007\u2009\u202f", " "),
    **dict.fromkeys("\u2010\u2011", "-"),
    **dict.fromkeys("\u00ad\u200b\u2060\ufeff", ""),
}


def without_reasoning(reply: str) -> str:
    """Only what comes before the answer is reasoning. A tag further on is being talked about."""
    start = 0
    while block := _REASONING.match(reply, _after_space(reply, start)):
        start = block.end()
    if not start and (end := _END_OF_REASONING.search(reply)) and "<think>" not in reply[: end.start()]:
        start = end.end()
    return reply[_after_space(reply, start) :] if start else reply


def _after_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start


def as_read(reply: str, wanted: str, pattern: bool = False) -> tuple[str, str]:
    """A reply and a check's text, made comparable. What the check itself names is left as it is."""
    answer = reply if _NAMES_REASONING.search(wanted) else without_reasoning(reply)
    if pattern and _NAMES_CODE_POINTS.search(wanted):
        return answer, wanted
    for odd, plain in (("\r\n", "\n"), *_LOOKS_THE_SAME.items()):
        if odd not in wanted:
            answer = answer.replace(odd, plain)
    if "’" not in wanted:
        answer = _APOSTROPHE.sub("'", answer)
    if "\x1b" not in wanted:
        answer = _COLOUR.sub("", answer)
    return unicodedata.normalize("NFC", answer), unicodedata.normalize("NFC", wanted)
