"""Standard output and error that cannot change the exit code by losing their reader or lacking a sign."""

import io
import os
import sys
from typing import Any, TextIO


class _ForgivingFile(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # Python would try again as it exits, print a warning, and exit 120.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            # A reader such as `head` has seen enough, and progress is no result. A full disk loses one.
            if isinstance(error, BrokenPipeError) or self.fileno() == sys.stderr.fileno():
                return super().write(data)
            raise


def _hardened(stream: TextIO | None) -> TextIO:
    """A stream is None if the command was started with it closed."""
    outlet = (
        _ForgivingFile(stream.fileno(), "w", closefd=False) if stream else _ForgivingFile(os.devnull, "w")
    )
    encoding = stream.encoding if stream else None
    return io.TextIOWrapper(io.BufferedWriter(outlet), encoding, errors="replace", line_buffering=True)


def harden_streams() -> None:
    sys.stdout, sys.stderr = _hardened(sys.stdout), _hardened(sys.stderr)
