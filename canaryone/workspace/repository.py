"""A private repository that holds one commit, and no trace of any other."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from canaryone import disk
from canaryone.workspace.git import git

# These beat the user's own settings for whoever runs git in a trial.
_SETTINGS = """\
[core]
\tautocrlf = false
\tfsmonitor = false
\tfsync = none
\tlogAllRefUpdates = false
\tsparseCheckout = false
\tsplitIndex = false
\thooksPath = /dev/null
[user]
\tname = canaryone
\temail = canaryone@localhost
[commit]
\tgpgSign = false
[tag]
\tgpgSign = false
[gc]
\tauto = 0
[maintenance]
\tauto = false
[fastimport]
\tunpackLimit = 0
[pack]
\tcompression = 0
"""
# The files are already as the user has them, so no .gitattributes may convert them again.
_ATTRIBUTES = "* -text -eol -filter -ident -working-tree-encoding\n"
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


class Repository:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        git("init", "--quiet", "--bare", "--template=", folder, cwd=folder.parent, private=True)
        with (folder / "config").open("a") as config:
            config.write(_SETTINGS)
        (folder / "info").mkdir()
        (folder / "info" / "attributes").write_text(_ATTRIBUTES)

    def git(self, *args: str | Path) -> bytes:
        return git(*args, cwd=self.folder, private=True)

    def commit(self, *trees: Mapping[str, disk.File]) -> list[str]:
        """Store each tree as a commit with no parent and no ref."""
        stream = (piece for files in trees for piece in _commit_stream(files))
        return (
            git("fast-import", "--quiet", "--depth=0", cwd=self.folder, private=True, stdin=stream)
            .decode()
            .split()
        )

    def empty(self) -> None:
        for pack in (self.folder / "objects" / "pack").iterdir():
            pack.unlink()

    def check_out(self, files: Mapping[str, disk.File], worktree: Path) -> None:
        """Make this the only commit. In an existing worktree, only files that differ are written."""
        self.empty()
        (commit,) = self.commit(files)
        if worktree.exists():
            (self.folder / "worktrees" / _only_name(self.folder / "worktrees") / "HEAD").write_text(
                f"{commit}\n"
            )
        else:
            self.git("worktree", "add", "--quiet", "--detach", "--no-checkout", worktree, commit)
        git("read-tree", "--reset", "-u", commit, cwd=worktree, private=True)


def _only_name(folder: Path) -> str:
    return next(folder.iterdir()).name


def _commit_stream(files: Mapping[str, disk.File]) -> Iterator[bytes]:
    # The fixed date gives equal trees equal commits, so that prompts which show the commit stay cached.
    yield b"commit refs/start\nmark :1\n"
    yield b"committer canaryone <canaryone@localhost> 946684800 +0000\ndata 6\nStart\n"
    for path, (mode, content) in files.items():
        yield b'M %o inline "%b"\ndata %d\n' % (mode, os.fsencode(path.translate(_ESCAPES)), content.size)
        yield from content.chunks()
    yield b"\n\nget-mark :1\nreset refs/start\n\n"
