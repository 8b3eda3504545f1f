"""The text that checks read: the answer, without the model's reasoning or an encoding's accidents."""

import re
import unicodedata

_TAG = r"(?:seed:)?think|thinking|thought|reasoning|scratchpad"
_MARKERS = [
    *(
        (f"<{tag}>", f"</{tag}>")
        for tag in ("think", "seed:think", "thinking", "thought", "reasoning", "scratchpad")
    ),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
    ("<|start|>assistant<|channel|>analysis", "<|channel|>final<|message|>"),
]
# A block is left open if the reply was cut off.
_REASONING = re.compile(
    "|".join(rf"{re.escape(start)}.*?(?:{re.escape(end)}|\Z)" for start, end in _MARKERS),
    re.DOTALL | re.IGNORECASE,
)
# As after a program's own log lines. Code that shows such a block is passed over.
_LATER_REASONING = re.compile(
    r"(^```.*?(?:^```|\Z))|^<think>.*?(?:(</think>)\s*|\Z)", re.DOTALL | re.MULTILINE
)
# Some chat templates write the opening tag themselves, so the reply starts inside the block.
_END_OF_REASONING = re.compile(r"""(?<![`'" ])</think>|</think>(?=\r?$)""", re.MULTILINE)
_NAMES_REASONING = re.compile(rf"(?:</?|[\[◁]/?)(?:{_TAG})\b|<\|", re.IGNORECASE)
_NAMES_CODE_POINTS = re.compile(r"\\[xuUN]")
_SPACE = re.compile(r"[\s\ufeff]*")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_APOSTROPHE = re.compile(r"(?<=\w)’(?=\w)")
_LOOKS_THE_SAME = {
    **dict.fromkeys("\u00a0\u2007\u2009\u202f", " "),
    **dict.fromkeys("\u2010\u2011", "-"),
    **dict.fromkeys("\u00ad\u200b\u2060\ufe0f\ufeff", ""),
}


def without_reasoning(reply: str) -> str:
    """A tag in the middle of a line or in a code block is being talked about, and stays."""
    start = 0
    while block := _REASONING.match(reply, _after_space(reply, start)):
        start = block.end()
    if not start and (end := _END_OF_REASONING.search(reply)) and "<think>" not in reply[: end.start()]:
        start = end.end()
    answer = reply[_after_space(reply, start) :] if start else reply
    return _LATER_REASONING.sub(lambda found: "" if found[2] else found[0], answer)


def _after_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start


def as_read(reply: str, wanted: str, pattern: bool = False) -> tuple[str, str]:
    """A reply and a check's text, made comparable. A check that is about an odd character sees it."""
    answer = reply if _NAMES_REASONING.search(wanted) else without_reasoning(reply)
    if pattern and _NAMES_CODE_POINTS.search(wanted):
        return answer, wanted
    is_prose = not pattern and any(map(str.isalnum, wanted))
    for odd, plain in _LOOKS_THE_SAME.items():
        if is_prose or odd not in wanted:
            answer, wanted = answer.replace(odd, plain), wanted.replace(odd, plain)
    wanted = _APOSTROPHE.sub("'", wanted) if is_prose else wanted
    if "\r" not in wanted and not (pattern and "\\r" in wanted):
        answer = answer.replace("\r\n", "\n")
    if not re.search(r"^’|’$|\W’|’\W" if is_prose else "’", wanted):
        answer = _APOSTROPHE.sub("'", answer)
    if "\x1b" not in wanted:
        answer = _COLOUR.sub("", answer)
    return unicodedata.normalize("NFC", answer), unicodedata.normalize("NFC", wanted)
