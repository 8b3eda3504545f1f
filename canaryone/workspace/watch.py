"""Linux's word on which folders hold only files that nothing has touched, so that a scan can skip them.

Each file has a watch of its own: one on its folder would miss a write through a hard link elsewhere.
A folder that has once been in doubt is never vouched for again.
"""

import ctypes
import errno
import os
import struct
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

# From inotify(7). A write through a memory map shows only when the file is closed.
_MODIFY, _ATTRIB, _CLOSE_WRITE, _DELETE_SELF, _MOVE_SELF = 0x2, 0x4, 0x8, 0x400, 0x800
_DONT_FOLLOW, _ONESHOT = 0x2000000, 0x80000000
_ANY_CHANGE = _MODIFY | _ATTRIB | _CLOSE_WRITE | _DELETE_SELF | _MOVE_SELF | _DONT_FOLLOW | _ONESHOT
_EVENT = struct.Struct("i12x")
_OVERFLOW = -1

_open: set["FileWatch"] = set()


def _room() -> int:
    """Watches are counted per user, and editors and the trials' own dev servers need theirs."""
    with suppress(OSError):
        if sys.platform == "linux":
            allowed = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text())
            return allowed // 4 - sum(watch.size for watch in list(_open))
    return 0


class FileWatch:
    """Where the system has no watches to give, it vouches for nothing."""

    def __init__(self, root: str, folders: Mapping[str, Collection[bytes]]) -> None:
        """`folders` has the names of the files in each, by its path from `root`."""
        self._untouched: set[str] = set()
        self._folder_of: dict[int, str] = {}
        self._libc, room = ctypes.CDLL(None, use_errno=True), _room()
        self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if room > 0 else -1
        if self._descriptor < 0:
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
        with suppress(BlockingIOError):
            while self._untouched:
                for (number,) in _EVENT.iter_unpack(os.read(self._descriptor, 1 << 16)):
                    if number == _OVERFLOW:
                        self.close()
                        break
                    self._untouched.discard(self._folder_of[number])
        return self._untouched

    def doubt(self, folders: set[str]) -> None:
        self._untouched -= folders

    def close(self) -> None:
        self._untouched.clear()
        if self in _open:
            _open.remove(self)
            os.close(self._descriptor)

    def _add(self, folder: str, path: bytes) -> bool:
        number = self._libc.inotify_add_watch(self._descriptor, path, ctypes.c_uint32(_ANY_CHANGE))
        if number < 0 and ctypes.get_errno() == errno.ENOSPC:
            self.close()  # The user has run out, so they get ours back.
        # Hard links share a watch, which speaks for the first one's folder alone.
        return number >= 0 and self._folder_of.setdefault(number, folder) == folder
