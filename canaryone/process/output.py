"""How a command ended and what it printed, cut to a bounded size."""

import re
from dataclasses import dataclass

HEAD_BYTES = 256 << 10
TAIL_BYTES = 768 << 10
_WORD_AT_START = re.compile(rb"""[^\s"']*""")
_GAP = re.compile(r"\n\[[\d,]+ bytes left out\]\n")
_SEARCHED = 50_000
_ESCAPE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_EXCEPTION = re.compile(
    r"^(?:E +| {0,4})((?:[\w.]*(?:Error|Exception)(?: \[\w+\])?|panic): \S.*)", re.MULTILINE
)
# The last frame of a Python traceback, with its line of source, and the exception's first line.
_RAISED = re.compile(r'^  File ".*\n(?:    (.*)\n(?:    .*\n)*)?([\w.]+(?:: .*)?)$', re.MULTILINE)
_ASSERTION = re.compile(r"^E +(assert .*)", re.MULTILINE)


class BoundedOutput:
    """The start and end of a stream."""

    def __init__(self, head: int = HEAD_BYTES, tail: int = TAIL_BYTES) -> None:
        self._head, self._tail = head, tail
        self._kept = bytearray()
        self._total = 0

    def add(self, data: bytes) -> None:
        self._total += len(data)
        self._kept += data
        if len(self._kept) > self._head + 2 * self._tail:
            del self._kept[self._head : -self._tail]

    def value(self) -> bytes:
        if self._total <= self._head + self._tail:
            return bytes(self._kept)
        # A key that is cut in two would escape the masker, so the cut takes whole words.
        head = _WORD_AT_START.sub(b"", self._kept[: self._head][::-1], count=1)[::-1]
        tail = _WORD_AT_START.sub(b"", self._kept[-self._tail :], count=1)
        return _around_gap(bytes(head), bytes(tail), self._total)


def _around_gap(head: bytes, tail: bytes, total: int) -> bytes:
    return head + f"\n[{total - len(head) - len(tail):,} bytes left out]\n".encode() + tail


def excerpt(output: bytes, limit: int) -> str:
    """At most about `limit` bytes of masked output. Most come from the end, where errors are."""
    if len(output) > limit:
        output = _around_gap(output[: limit // 4], output[limit // 4 - limit :], len(output))
    return output.decode(errors="replace").strip()


@dataclass(frozen=True)
class ProcessResult:
    returncode: int | None
    """None after a timeout; negative if a signal ended it."""
    timed_out: bool
    stdout: bytes
    stderr: bytes
    seconds: float


def how_it_ended(ended: ProcessResult) -> str:
    if ended.returncode is None:
        return f"timed out after {ended.seconds:.3g} s"
    return (
        f"was killed by signal {-ended.returncode}" if ended.returncode < 0 else f"exited {ended.returncode}"
    )


def was_cut(output: str) -> bool:
    return len(output) > HEAD_BYTES // 4 and bool(_GAP.search(output))


def error_line(output: str) -> str:
    """The line that best says why a program failed: its exception or assertion, else its last."""
    plain = _ESCAPE.sub("", output[-_SEARCHED:])
    if (raised := _RAISED.findall(plain)) and plain.rfind("\nE ") < plain.rfind("Traceback ("):
        source, exception = raised[-1]
        # A bare `assert` says nothing but its own line.
        return str(exception if ": " in exception or not source else f"{exception} in `{source}`").strip()
    found = _EXCEPTION.findall(plain) or _ASSERTION.findall(plain) or plain.strip().splitlines() or [""]
    return str(found[-1]).strip()
