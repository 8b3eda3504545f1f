"""A folder as it once was: what has changed since, and how to undo it.

`git reset --hard` and `git clean` miss ignored files, permissions and the git directory, and trust an
index that the trial could have edited. This trusts only what no program can set: each entry's inode
and the time of its last change. Where trials are so quick that reading those shows, the kernel says
which need no reading. On a file system where a write through a memory map changes no time, such as
tmpfs, contents are compared too.
"""

# A Path for each of 100,000 files costs more than the system calls do.
# ruff: noqa: PTH101, PTH108, PTH208

import mmap
import os
import stat
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from canaryone import disk, paths
from canaryone.workspace.watch import FileWatch

Stamp = tuple[int, int]

# Threads that each make thousands of quick system calls spend more on handing the interpreter to one
# another than on the calls.
_ONE_SCAN_AT_A_TIME = threading.Lock()
_LONGEST_TICK_S = 2.5
# Files are watched once scans have taken this long, if that is this share of all the time.
WATCH_AFTER_S, WATCH_ABOVE_SHARE = 0.05, 0.1


class SavedFile(NamedTuple):
    file: disk.File
    mtime_ns: int


class DiskChanges(NamedTuple):
    altered: list[str]
    """Saved files and folders that were touched or removed. A folder comes before what it holds."""
    added: list[str]
    """New entries, without what is inside them."""


@dataclass
class _Folder:
    mode: int
    stamp: Stamp
    files: dict[bytes, Stamp] = field(default_factory=dict)


def _stamp(facts: os.stat_result) -> Stamp:
    return facts.st_ctime_ns, facts.st_ino


def _own_name(path: str) -> bytes:
    return os.fsencode(path.rpartition("/")[2])


def _hides_mapped_writes(folder: str) -> bool:
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        file.write(b"0")
        os.utime(file.fileno(), (0, 0))
        try:
            with mmap.mmap(file.fileno(), 1) as mapped:
                # After a read, tmpfs takes no fault for the write.
                mapped[0] += 1
        except OSError:
            return False
        return os.fstat(file.fileno()).st_mtime_ns == 0


class Savepoint:
    def __init__(self, root: str, spool: disk.Spool, known: Mapping[str, disk.SpooledContent]) -> None:
        """Save `root`. Files whose content is not `known` are copied into the spool."""
        self._root, self._spool = root, spool
        self.files: dict[str, SavedFile] = {}
        self._folders: dict[str, _Folder] = {}
        self._compares_contents = _hides_mapped_writes(root)
        with _ONE_SCAN_AT_A_TIME:
            self._save_folder("", os.lstat(root))
            for path, facts in disk.walk(root):
                if stat.S_ISDIR(facts.st_mode):
                    self._save_folder(path, facts)
                elif disk.is_file(facts.st_mode):
                    self._save_file(path, facts, known.get(path))
                else:
                    os.unlink(f"{root}/{path}")  # The socket or pipe of a process that has ended.
        self._let_clock_tick()
        self._watch: FileWatch | None = None
        self._saved_at, self._scanned_s = time.monotonic(), 0.0

    def unchanged(self) -> dict[str, disk.SpooledContent]:
        altered = set(self.changes().altered)
        return {path: saved.file.content for path, saved in self.files.items() if path not in altered}

    def changes(self) -> DiskChanges:
        changes = DiskChanges([], [])
        gone: set[str] = set()
        with _ONE_SCAN_AT_A_TIME:
            began = time.monotonic()
            untouched = self._watch.untouched() if self._watch else ()
            for path, folder in self._folders.items():
                facts = None if paths.parent(path) in gone else disk.status(self._whole(path))
                if facts and stat.S_ISDIR(facts.st_mode):
                    if path not in untouched or _stamp(facts) != folder.stamp:
                        self._compare(path, folder, facts, changes)
                else:
                    gone.add(path)
                    changes.altered.append(path)
                    changes.altered.extend(paths.join(path, os.fsdecode(name)) for name in folder.files)
            self._scanned_s += time.monotonic() - began
        return changes

    def undo(self, changes: DiskChanges) -> None:
        """Undo some changes. An altered entry needs the altered folders above it to be undone too."""
        for path in changes.added:
            disk.remove(self._whole(path))
        for path in changes.altered:
            whole = self._whole(path)
            if saved := self.files.get(path):
                disk.write(whole, saved.file)
                # Build tools and Python's caches go by this time.
                os.utime(whole, ns=(saved.mtime_ns, saved.mtime_ns), follow_symlinks=False)
            else:
                disk.make_folder(whole)
                os.chmod(whole, self._folders[path].mode)

    def restore(self) -> None:
        # A new watch knows nothing of the past, so it counts only after one more whole scan.
        watch = self._watch or self._watch_if_worthwhile()
        try:
            changes = self.changes()
        finally:
            self._watch = watch
        touched = {*changes.altered, *map(paths.parent, changes.altered)}
        if watch:
            watch.doubt(touched)
        if touched:
            self.undo(changes)
            self._restamp(touched)

    def close(self) -> None:
        if self._watch:
            self._watch.close()

    def _watch_if_worthwhile(self) -> FileWatch | None:
        if self._scanned_s < max(WATCH_AFTER_S, WATCH_ABOVE_SHARE * (time.monotonic() - self._saved_at)):
            return None
        with _ONE_SCAN_AT_A_TIME:
            return FileWatch(self._root, {path: folder.files for path, folder in self._folders.items()})

    def _whole(self, path: str) -> str:
        return f"{self._root}/{path}" if path else self._root

    def _save_folder(self, path: str, facts: os.stat_result) -> None:
        disk.open_up(self._whole(path), facts.st_mode)
        self._folders[path] = _Folder(stat.S_IMODE(facts.st_mode) | stat.S_IRWXU, _stamp(facts))

    def _save_file(self, path: str, facts: os.stat_result, content: disk.SpooledContent | None) -> None:
        if content is None:
            disk.open_up(self._whole(path), facts.st_mode)
            content = self._spool.add(disk.read(self._whole(path), facts.st_mode))
        self.files[path] = SavedFile(disk.File(facts.st_mode, content), facts.st_mtime_ns)
        self._folders[paths.parent(path)].files[_own_name(path)] = _stamp(facts)

    def _compare(self, path: str, folder: _Folder, facts: os.stat_result, changes: DiskChanges) -> None:
        if _stamp(facts) != folder.stamp:
            disk.open_up(self._whole(path), facts.st_mode)
            changes.altered.append(path)
            present = (paths.join(path, name) for name in os.listdir(self._whole(path)))
            changes.added.extend(p for p in present if p not in self.files and p not in self._folders)
        descriptor = os.open(self._whole(path), os.O_RDONLY)
        try:
            for name, (ctime_ns, inode) in folder.files.items():
                try:
                    now = os.lstat(name, dir_fd=descriptor)
                    same = now.st_ctime_ns == ctime_ns and now.st_ino == inode
                    if same and not (self._compares_contents and self._differs(path, name)):
                        continue
                except FileNotFoundError:
                    pass
                changes.altered.append(paths.join(path, os.fsdecode(name)))
        finally:
            os.close(descriptor)

    def _differs(self, folder: str, name: bytes) -> bool:
        path = paths.join(folder, os.fsdecode(name))
        mode, content = self.files[path].file
        return any(
            now != before for now, before in zip_longest(disk.read(self._whole(path), mode), content.chunks())
        )

    def _restamp(self, touched: Iterable[str]) -> None:
        for path in touched:
            stamp = _stamp(os.lstat(self._whole(path)))
            if path in self._folders:
                self._folders[path].stamp = stamp
            else:
                self._folders[paths.parent(path)].files[_own_name(path)] = stamp
        self._let_clock_tick()

    def _let_clock_tick(self) -> None:
        """A change within the same tick of the file system's clock as ours would go unseen."""
        last, deadline = self._spool.clock(), time.monotonic() + _LONGEST_TICK_S
        while self._spool.clock() == last and time.monotonic() < deadline:
            time.sleep(0.001)
