"""Takes files, byte for byte, from the user's working tree and commits into a spool.

Git is only asked which files there are. `git add` would apply the user's filters and line endings,
and write to their object store.
"""

import configparser
import hashlib
import io
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from canaryone import disk, paths
from canaryone.config.keys import MASK, Masker
from canaryone.errors import UsageError
from canaryone.workspace import env_files
from canaryone.workspace.checkout import SUBMODULE, Checkout, TreeEntry
from canaryone.workspace.git import fields, git

PLAIN, EXECUTABLE, LINK = 0o100644, 0o100755, 0o120000

_LARGEST_SEARCHED = 32 << 20
# Without quotes, YAML would read it as a list.
_BARE_MASK = re.compile(rb"(?m)^([ \t-]*(?:[\w.-]+: +)?)(%b)(?= +#|\s*$)" % re.escape(MASK.encode()))
_LFS_POINTER = re.compile(
    rb"version https://git-lfs[^\n]*\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\nsize \d+\n"
)


class SourceFile(NamedTuple):
    file: disk.File
    digest: bytes


Tree = dict[str, SourceFile]


class SourceFiles:
    def __init__(self, checkout: Checkout, spool: disk.Spool, masker: Masker) -> None:
        self._checkout = checkout
        self._root = str(checkout.root)
        self._spool = spool
        self._masker = masker
        self._today: Tree = {}
        self._committed: dict[tuple[str, TreeEntry], SourceFile] = {}
        self._pointers: dict[SourceFile, str] = {}

    def today(self, names: Iterable[str]) -> Tree:
        """Files of the working tree. Each is read once, so later edits do not reach this run."""
        tree = {}
        for path in names:
            if path not in self._today:
                self._today[path] = self.read(path)
            tree[path] = self._today[path]
        return self._with_lfs(tree, self._checkout, "", "git lfs pull")

    def commit(self, sha: str, ref: str) -> Tree:
        """Files of a commit, those of its submodules included."""
        return self._commit(self._checkout, "", sha, ref)

    def given(self, path: str, data: bytes, mode: int) -> SourceFile:
        if mode == LINK:
            return self._keep([self._inward(path, data)], mode)
        source = self._keep([self._without_keys(path, data)], mode)
        if pointer := _LFS_POINTER.fullmatch(data):
            self._pointers[source] = pointer[1].decode()
        return source

    def _keep(self, chunks: Iterable[bytes], mode: int) -> SourceFile:
        digest = hashlib.sha1(usedforsecurity=False)

        def hashed(chunk: bytes) -> bytes:
            digest.update(chunk)
            return chunk

        content = self._spool.add(map(hashed, chunks))
        return SourceFile(disk.File(mode, content), digest.digest())

    def read(self, path: str, follow: bool = False) -> SourceFile:
        """With `follow`, a link stands for the file that it leads to."""
        whole = os.path.realpath(f"{self._root}/{path}") if follow else f"{self._root}/{path}"
        try:
            facts = os.lstat(whole)
            mode = git_mode(facts.st_mode)
            if facts.st_size > _LARGEST_SEARCHED:
                return self._keep(disk.read(whole, mode), mode)
            data = b"".join(disk.read(whole, mode))
        except (PermissionError, FileNotFoundError) as error:
            raise UsageError(
                f"Cannot read {whole}: {error.strerror}. Make it readable, or add it to .gitignore."
            ) from None
        if mode == LINK and self._would_dangle(path, os.fsdecode(data)):
            return self.read(path, follow=True)
        return self.given(path, data, mode)

    def _would_dangle(self, path: str, target: str) -> bool:
        """Like a CLAUDE.md that is linked to one in the folder beside the checkout."""
        leaves = not target.startswith("/") and paths.escapes(paths.normal(paths.parent(path), target))
        return leaves and Path(self._root, path).is_file()

    def _inward(self, path: str, target: bytes) -> bytes:
        """A link into the user's checkout would have trials test, and change, the user's own files."""
        text = os.fsdecode(target)
        if text.startswith("/") and paths.within(real := os.path.realpath(text), self._root):
            return os.fsencode(os.path.relpath(real, f"{self._root}/{paths.parent(path)}"))
        return target

    def _without_keys(self, path: str, data: bytes) -> bytes:
        if not env_files.is_env_file(path):
            masked = self._masker.without_keys(data)
            is_yaml = masked is not data and path.endswith((".yaml", ".yml"))
            return _BARE_MASK.sub(rb'\1"\2"', masked) if is_yaml else masked
        if not env_files.is_example(path):
            self._masker.add_secrets(env_files.variables(data))
        return env_files.without_keys(data, self._masker)

    def _commit(self, checkout: Checkout, folder: str, sha: str, ref: str) -> Tree:
        entries = {paths.join(folder, path): entry for path, entry in checkout.tree(sha, "-r").items()}
        blobs = [(path, entry) for path, entry in entries.items() if entry.mode != SUBMODULE]
        unread = [blob for blob in blobs if blob not in self._committed]
        for (path, entry), data in zip(unread, checkout.objects([e.oid for _, e in unread]), strict=True):
            self._committed[path, entry] = self.given(path, data, git_mode(entry.mode))
        tree = {path: self._committed[path, entry] for path, entry in blobs}
        tree = self._with_lfs(tree, checkout, folder, f"git lfs fetch origin {ref}")
        for path, entry in entries.items():
            if entry.mode != SUBMODULE:
                continue
            if (self._checkout.root / path / ".git").exists():
                tree |= self._commit(self._submodule(path, entry.oid), path, entry.oid, entry.oid)
            elif submodule_is_expected(
                checkout.read(sha, Path(".gitmodules")) or b"", path.removeprefix(f"{folder}/")
            ):
                raise missing_submodule(path)
        return tree

    def _submodule(self, path: str, sha: str) -> Checkout:
        submodule = Checkout(self._checkout.root / path)
        if not submodule.find(sha):
            raise UsageError(f"Submodule {path} lacks commit {sha}. Run `git -C {path} fetch origin {sha}`.")
        return submodule

    def _with_lfs(self, tree: Tree, checkout: Checkout, folder: str, remedy: str) -> Tree:
        """Swap LFS pointers for the files that they stand for."""
        suspects = (
            [path for path, source in tree.items() if source in self._pointers] if self._pointers else []
        )
        if not suspects:
            return tree
        asked = (os.fsencode(path.removeprefix(f"{folder}/")) + b"\0" for path in suspects)
        filters = fields(git("check-attr", "-z", "--stdin", "filter", cwd=checkout.root, stdin=asked))[2::3]
        common = os.fsdecode(git("rev-parse", "--git-common-dir", cwd=checkout.root)).removesuffix("\n")
        for path in (path for path, name in zip(suspects, filters, strict=True) if name == "lfs"):
            oid, mode = self._pointers[tree[path]], tree[path].file.mode
            stored = Path(checkout.root, common, "lfs", "objects", oid[:2], oid[2:4], oid)
            if not stored.is_file():
                raise UsageError(
                    f"{path} is a Git LFS file whose content is not in this clone. "
                    f"Run `{remedy}`, or check out with `lfs: true`."
                )
            tree[path] = self._keep(disk.read(str(stored), mode), mode)
        return tree


def git_mode(mode: int) -> int:
    return LINK if stat.S_ISLNK(mode) else EXECUTABLE if mode & stat.S_IXUSR else PLAIN


def submodule_is_expected(gitmodules: bytes, path: str) -> bool:
    """Whether `git submodule update --init` would check `path` out. If not, no clone has its files."""
    # GitPython takes a tenth of a second to import, which only a missing submodule makes worth paying.
    from git import GitConfigParser

    source = io.BytesIO(gitmodules)
    source.name = ".gitmodules"
    config = GitConfigParser(source, merge_includes=False)
    try:
        modules = [dict(config.items(section)) for section in config.sections()]
    except (configparser.Error, UnicodeDecodeError):
        return True
    return any(module.get("path") == path and module.get("update") != "none" for module in modules)


def missing_submodule(path: str) -> UsageError:
    return UsageError(
        f"Submodule {path} is not checked out. Run `git submodule update --init --recursive`, "
        "or check out with `submodules: recursive`."
    )
