"""Which folders hold only files that nothing has touched, as Linux reports it, so that a scan can skip them.

Each file has a watch of its own: one on its folder would miss a write through a hard link elsewhere.
A folder that has once been in doubt never counts as untouched again.
"""

import errno
import os
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from inotify_simple import INotify, flags

# A write through a memory map shows only when the file is closed.
_ANY_CHANGE = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.DELETE_SELF | flags.MOVE_SELF

_open: set["FileWatch"] = set()


def _room() -> int:
    """Watches are counted per user, and editors and the trials' own dev servers need theirs."""
    with suppress(OSError):
        if sys.platform == "linux":
            allowed = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text())
            return allowed // 4 - sum(watch.size for watch in list(_open))
    return 0


class FileWatch:
    """Where the system has no watches to give, no folder counts as untouched."""

    def __init__(self, root: str, folders: Mapping[str, Collection[bytes]]) -> None:
        """`folders` has the names of the files in each, by its path from `root`."""
        self._untouched: set[str] = set()
        self._folder_of: dict[int, str] = {}
        if (room := _room()) <= 0:
            return
        try:
            self._inotify = INotify()
        except OSError:
            return
        _open.add(self)
        for folder, names in folders.items():
            place = os.fsencode(f"{root}/{folder}/")
            if self.size + len(names) <= room and all(self._add(folder, place + name) for name in names):
                self._untouched.add(folder)
            elif self not in _open:
                return

    @property
    def size(self) -> int:
        return len(self._folder_of)

    def untouched(self) -> set[str]:
        for event in self._inotify.read(timeout=0) if self._untouched else ():
            if event.mask & flags.Q_OVERFLOW:
                self.close()
                break
            self._untouched.discard(self._folder_of[event.wd])
        return self._untouched

    def doubt(self, folders: set[str]) -> None:
        self._untouched -= folders

    def close(self) -> None:
        self._untouched.clear()
        if self in _open:
            _open.remove(self)
            self._inotify.close()

    def _add(self, folder: str, path: bytes) -> bool:
        try:
            number = self._inotify.add_watch(path, _ANY_CHANGE | flags.DONT_FOLLOW | flags.ONESHOT)
        except OSError as error:
            if error.errno == errno.ENOSPC:
                self.close()  # The user has run out, so they get ours back.
            return False
        # Hard links share a watch, which speaks for the first one's folder alone.
        return self._folder_of.setdefault(number, folder) == folder
