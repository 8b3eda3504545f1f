"""A slot's own uv cache, which shares only its downloads with the others.

uv also keeps whole environments in its cache and runs code from them, as for `uv run --with` and scripts.
"""

import os
import re
import secrets
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from canaryone import disk

DOWNLOADS = r"(archive|flat-index|git|sdists|simple|wheels)-v\d+"

# Two slots' first downloads must not be mixed, since one folder refers to another.
_ONE_AT_A_TIME = threading.Lock()


class UvCache:
    def __init__(self, shared: Path, slot: Path) -> None:
        self._shared = shared
        # uv renames what it downloads into place, so both must be on one file system.
        self.folder = _slots(shared) / secrets.token_hex(6)
        self.folder.parent.mkdir(exist_ok=True)
        self.folder.with_suffix(".slot").symlink_to(slot)

    def begin(self) -> None:
        disk.make_folder(str(self.folder))
        with _ONE_AT_A_TIME, suppress(FileNotFoundError):
            for downloads in self._shared.iterdir():
                if re.fullmatch(DOWNLOADS, downloads.name):
                    with suppress(FileExistsError):
                        (self.folder / downloads.name).symlink_to(downloads)

    def end(self) -> None:
        """Keep what was downloaded and left as it came, and nothing else."""
        _end(self.folder, self._shared)

    def remove(self) -> None:
        self.end()
        self.folder.with_suffix(".slot").unlink(missing_ok=True)


def clean_up(shared: Path) -> None:
    """Remove what earlier runs left, those that were killed included."""
    for mark in _slots(shared).glob("*.slot"):
        with suppress(OSError):
            if not mark.exists():
                _end(mark.with_suffix(""), shared)
                mark.unlink()
    _remove_changed(shared)


def _slots(shared: Path) -> Path:
    return shared.with_name("uv-slots")


def _end(own: Path, shared: Path) -> None:
    with suppress(OSError):
        made = [entry for entry in own.iterdir() if not entry.is_symlink()]
        if made and not own.is_symlink():
            for _, environment in _archived(own, "environments-v*", shared):
                disk.remove_quietly(environment)
            _remove_changed(own)
            with _ONE_AT_A_TIME:
                # The folders' names change with uv's version, so they are learnt from its first use.
                for entry in made:
                    if re.fullmatch(DOWNLOADS, entry.name) and not (shared / entry.name).exists():
                        entry.rename(shared / entry.name)
            _remove_changed(shared)
    disk.remove_quietly(own)


def _remove_changed(cache: Path) -> None:
    """uv links to a package once it is unpacked, so whatever is newer than the link is a trial's edit."""
    for link, package in [*_archived(cache, "wheels-v*"), *_archived(cache, "sdists-v*")]:
        with suppress(OSError):
            unpacked = link.lstat().st_mtime_ns
            inside = (facts.st_mtime_ns for _, facts in disk.walk(str(package)))
            if max([package.stat().st_mtime_ns, *inside]) > unpacked:
                disk.remove_quietly(package)
                link.unlink()


def _archived(cache: Path, pattern: str, *others: Path) -> Iterator[tuple[Path, Path]]:
    """The links in some of a cache's folders, with their targets in its archive or that of `others`."""
    for top in cache.glob(pattern):
        for folder, folders, _ in () if top.is_symlink() else os.walk(top):
            for link in filter(Path.is_symlink, (Path(folder, name) for name in folders)):
                target = link.resolve()
                if target.parent.match("archive-v*") and target.parent.parent in (cache, *others):
                    yield link, target
