"""Reading, keeping and writing files. Nothing here writes through a symbolic link."""


# A Path for each of 100,000 files costs more than the system calls do.
# ruff: noqa: PTH101, PTH103, PTH108, PTH115, PTH211

import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from canaryone import paths

CHUNK = 1 << 20


class SpooledContent(NamedTuple):
    """A file's bytes, or a link's target, in a spool."""

    descriptor: int
    offset: int
    size: int

    def chunks(self) -> Iterator[bytes]:
        for done in range(0, self.size, CHUNK):
            yield os.pread(self.descriptor, min(CHUNK, self.size - done), self.offset + done)

    def read(self) -> bytes:
        return b"".join(self.chunks())


class File(NamedTuple):
    mode: int
    content: SpooledContent


class Spool:
    """Many files' bytes in one nameless file: quick to fill, free to delete, and no trial stumbles on it."""

    def __init__(self, folder: Path) -> None:
        self._descriptor, name = tempfile.mkstemp(dir=folder)
        os.unlink(name)
        self._size = 0

    def add(self, chunks: Iterable[bytes]) -> SpooledContent:
        start = self._size
        for chunk in chunks:
            _write_all(self._descriptor, chunk)
            self._size += len(chunk)
        return SpooledContent(self._descriptor, start, self._size - start)

    def empty(self) -> None:
        os.ftruncate(self._descriptor, 0)
        self._size = os.lseek(self._descriptor, 0, os.SEEK_SET)

    def clock(self) -> int:
        """The time that the file system would put on a change made now."""
        os.utime(self._descriptor)
        return os.fstat(self._descriptor).st_ctime_ns

    def close(self) -> None:
        os.close(self._descriptor)


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def is_file(mode: int) -> bool:
    """Links count; folders, sockets and pipes do not."""
    return stat.S_ISREG(mode) or stat.S_ISLNK(mode)


def status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_folder(path: str) -> bool:
    found = status(path)
    return found is not None and stat.S_ISDIR(found.st_mode)


def read(path: str, mode: int) -> Iterator[bytes]:
    if stat.S_ISLNK(mode):
        yield os.fsencode(os.readlink(path))
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        while chunk := os.read(descriptor, CHUNK):
            yield chunk
    finally:
        os.close(descriptor)


def walk(root: str, folder: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Everything below a folder, by its path from `root`. A folder comes before what it holds."""
    pending = [folder]
    while pending:
        folder = pending.pop()
        with os.scandir(f"{root}/{folder}") as entries:
            found = [(paths.join(folder, entry.name), entry.stat(follow_symlinks=False)) for entry in entries]
        yield from found
        pending += (path for path, facts in found if stat.S_ISDIR(facts.st_mode))


def open_up(path: str, mode: int) -> None:
    """Give the owner back the right to read a file, or to list and change a folder."""
    needed = stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IRUSR
    if mode & needed != needed and not stat.S_ISLNK(mode):
        os.chmod(path, stat.S_IMODE(mode) | needed)


def remove(path: str) -> None:
    found = status(path)
    if found is None:
        return
    if not stat.S_ISDIR(found.st_mode):
        os.unlink(path)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        open_up(path, found.st_mode)
        for inner, facts in walk(path):
            open_up(f"{path}/{inner}", facts.st_mode)
        shutil.rmtree(path)


def make_folder(path: str) -> None:
    if not is_folder(path):
        remove(path)
        os.makedirs(path)


def write(path: str, file: File) -> None:
    """Replace whatever is at `path`."""
    remove(path)
    if stat.S_ISLNK(file.mode):
        os.symlink(file.content.read(), path)
        return
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
    try:
        for chunk in file.content.chunks():
            _write_all(descriptor, chunk)
        os.fchmod(descriptor, stat.S_IMODE(file.mode))
    finally:
        os.close(descriptor)


def write_files(root: str, files: Iterable[tuple[str, File]]) -> None:
    """Write files below `root`. A link that stands where a folder should is replaced, not written through."""
    made: set[str] = set()
    for path, file in files:
        for folder in ["", *reversed(list(paths.ancestors(path)))]:
            if folder not in made:
                make_folder(f"{root}/{folder}".rstrip("/"))
                made.add(folder)
        write(f"{root}/{path}", file)


def remove_quietly(path: Path) -> bool:
    """False if something stays, such as what a container wrote there as another user."""
    with suppress(OSError):
        remove(str(path))
    return not path.exists()


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(6)}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
