import asyncio
import mmap
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.slots import files_in, one_slot, picture, sh, workspaces, writing

from canaryone import disk
from canaryone.errors import SetupFailed
from canaryone.workspace import watch
from canaryone.workspace.diff import MAX_DIFF_BYTES
from canaryone.workspace.savepoint import Savepoint

MISCHIEF = [
    "echo x >> src/a.py; rm src/b.py; echo x > new; mkdir -p ignored/deep; echo x > ignored/deep/x",
    "echo x > new; git add -A; git commit -qm x; git branch b; git tag t; echo y > new; git stash -q",
    "git config alias.x y; touch $(git rev-parse --git-dir)/index.lock",
    "git update-index --assume-unchanged src/a.py; echo b > src/a.py",
    "cp -p src/a.py was; echo b > src/a.py; touch -r was src/a.py",
    "chmod 755 src/a.py; chmod 000 src/b.py; mkdir -p locked/in; chmod 000 locked src",
    "mv src moved; ln -s moved src",
    "mv src gone; mv deps src; mv gone deps",
    "rm src/a.py; mkdir src/a.py; touch src/a.py/x; rm -r deps; touch deps; mkfifo pipe",
    "echo x >> deps/lib/index.js; rm deps/bin; touch deps/lib/extra",
    "touch $TMPDIR/x ../beside ../../scratch/x $VIRTUAL_ENV/bin/tool; rm $VIRTUAL_ENV/pyvenv.cfg",
    "rm -rf $(git rev-parse --git-common-dir) .git",
    "cd ..; rm -rf project",
    "cd ../..; rm -rf work git",
]


@pytest.fixture
def project(project):
    project.write("src/a.py", "a\n")
    project.write("src/b.py", "b\n")
    project.write("test/test_a.py", "assert a\n")
    project.write(".gitignore", "ignored/\ndeps/\n")
    project.commit()
    return project


@pytest.fixture(params=["scanned", "watched"])
def either_way(request, monkeypatch):
    monkeypatch.setattr("canaryone.workspace.savepoint.WATCH_ABOVE_SHARE", 0)
    monkeypatch.setattr(
        "canaryone.workspace.savepoint.WATCH_AFTER_S", 0 if request.param == "watched" else 1e9
    )


async def test_nothing_that_a_trial_does_reaches_the_next(project, tmp_path, either_way):
    prepare = f"echo >> {tmp_path}/ran; mkdir -p deps/lib; echo 1 > deps/lib/index.js; ln -s lib deps/bin"
    pool, task = workspaces(project, workspace=writing(tmp_path, f"{prepare}; echo built >> src/b.py"))
    async with pool:
        async with pool.lease(task) as slot:
            whole = slot.scratch.parent
            clean = picture(whole)
        for command in [*MISCHIEF, "true"]:
            async with pool.lease(task) as slot:
                assert picture(whole) == clean
                assert await slot.diff() == b""
                await sh(slot, command)
                assert b"could not be made" not in await slot.diff()
    assert (tmp_path / "ran").read_text() == "\n"
    assert not whole.parent.exists()


async def test_a_link_to_the_users_files_is_never_written_through(project):
    pool, task = workspaces(project, {"protect": "src/a.py", "hidden": "test/test_a.py"})
    project.write("src/a.py", "mine")
    async with pool:
        for verify in (True, False):
            async with pool.lease(task) as slot:
                before = picture(project.root, times=True)
                await sh(slot, f"rm -r src; ln -s {project.root}/src {project.root}/test .")
                assert b"new file mode 120000" in await slot.diff()
                if verify:
                    assert await slot.restore_for_verifiers() == ["src/a.py"]
                    assert not (slot.root / "src").is_symlink() and not (slot.root / "test").is_symlink()
        async with pool.lease(task) as slot:
            assert files_in(slot.root / "src") == {"a.py", "b.py"}
    assert picture(project.root, times=True) == before


async def test_parallel_slots_are_apart_made_lazily_and_prepared_once_per_start(project, tmp_path):
    prepare = f"cat src/a.py >> {tmp_path}/ran"
    project.write("src/a.py", "today\n")
    pool, today, same, old = workspaces(
        project, {}, {}, {"setup": "HEAD"}, workspace=writing(tmp_path, prepare)
    )
    together = asyncio.Barrier(4)

    async def trial(number):
        async with pool.lease(today) as slot:
            await sh(slot, f"echo {number} >> mine")
            await together.wait()
            return await sh(slot, "cat mine")

    async with pool:
        assert not (tmp_path / "ran").exists()
        assert await asyncio.gather(*map(trial, range(4))) == list("0123")
        for task in (old, same, old, today):
            async with pool.lease(task):
                pass
    assert (tmp_path / "ran").read_text().split() == ["today"] * 4 + ["a"]


async def test_prepared_slots_make_room_for_other_start_commits(project, monkeypatch):
    monkeypatch.setattr("canaryone.workspace.pool.MAX_IDLE_PREPARED", 1)
    pool, *tasks = workspaces(project, {}, {"hidden": "test"}, workspace={"prepare": "ls > listed"})
    async with pool:
        async with pool.lease(tasks[0]) as first:
            pass
        async with pool.lease(tasks[1]) as second:
            assert "test" not in await sh(second, "cat listed")
            assert not first.root.exists()


async def test_a_failed_prepare_leaves_no_slot_and_is_tried_again(project, tmp_path):
    prepare = f"touch half-done; [ -e {tmp_path}/once ] || {{ pwd > {tmp_path}/once; echo no $S; exit 3; }}"
    pool, task = workspaces(
        project, workspace=writing(tmp_path, prepare), env={"S": "s" * 9}, secrets=["s" * 9]
    )
    async with pool:
        with pytest.raises(SetupFailed, match=r"(?s)prepare` exited 3.*no \[masked\]"):
            async with pool.lease(task):
                pass
        assert not os.path.lexists((tmp_path / "once").read_text().strip())
        async with pool.lease(task) as slot:
            assert (slot.root / "half-done").exists()


async def test_the_diff_applies_and_leaves_out_what_is_ignored(project):
    work = (
        "echo fixed > src/a.py; git commit -qam fix; rm src/b.py; touch test/test_a.py; chmod +x .gitignore; "
        "mkdir -p new/ignored src/__pycache__; echo n > 'new/:odd *'; echo x | tee new/ignored/x deps/x "
        "src/__pycache__/a.pyc; rm .git"
    )
    async with one_slot(project, workspace={"prepare": "mkdir deps; echo 1 | tee deps/x built"}) as slot:
        await sh(slot, work)
        patch = await slot.diff()
    subprocess.run(["git", "apply"], cwd=project.root, input=patch, check=True)
    changed = project.git("status", "--porcelain", "-uall").splitlines()
    assert changed == ["M .gitignore", " M src/a.py", " D src/b.py", "?? canaryone.yaml", '?? "new/:odd *"']


async def test_the_diff_is_bounded_and_says_what_it_left_out(project):
    async with one_slot(project) as slot:
        await sh(slot, "for n in 1 2 3; do seq $n 100000 > text$n; done; head -c 9000000 /dev/zero > huge")
        patch = await slot.diff()
    assert len(patch) < MAX_DIFF_BYTES + 200
    assert patch.endswith(b"left out.]\n[Changed too, but too large or too many to show (1): huge]\n")


@pytest.mark.parametrize(
    ("command", "tampered"),
    [
        ("touch test/test_a.py; mkdir test/__pycache__ test/ignored; touch test/__pycache__/x", []),
        ("echo pass > test/test_a.py; git commit -qam cheat", ["test/test_a.py"]),
        ("rm -r test", ["test/test_a.py"]),
        ("rm -r test; touch test", ["test", "test/test_a.py"]),
        ("mkdir test/more; touch test/more/skip.py conftest.py", ["conftest.py", "test/more/skip.py"]),
        ("mkdir -p src/in/deep; touch src/in/deep/conftest.py", ["src/in/deep/conftest.py"]),
    ],
)
async def test_protected_paths_are_put_back_and_reported(project, command, tampered):
    async with one_slot(project, {"protect": ["test/", "**/conftest.py"]}) as slot:
        await sh(slot, f"echo fixed > src/a.py; touch src/new.py; {command}")
        assert await slot.restore_for_verifiers() == tampered
        assert picture(slot.root / "test") == picture(project.root / "test")
        assert files_in(slot.root / "src") == {"a.py", "b.py", "new.py"}
        assert await sh(slot, "cat src/a.py; test ! -e conftest.py") == "fixed"


async def test_what_an_agent_puts_among_the_hidden_files_is_removed(project):
    async with one_slot(project, {"hidden": "test"}) as slot:
        await sh(slot, "mkdir -p test/test_a.py; touch test/conftest.py")
        await slot.restore_for_verifiers()
        assert picture(slot.root / "test") == picture(project.root / "test")


PATHS = st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map("/".join)
ACTIONS = {
    "append": lambda path, _: path.write_bytes(path.read_bytes() + b"+"),
    "create": lambda path, _: path.write_bytes(b"new"),
    "folder": lambda path, _: path.mkdir(),
    "remove": lambda path, _: disk.remove(str(path)),
    "chmod": lambda path, _: path.chmod(0o750),
    "move": lambda path, other: path.rename(other),
    "link": lambda path, other: path.symlink_to(other),
    "hard link": lambda path, other: path.hardlink_to(other),
}


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(st.tuples(st.sampled_from(list(ACTIONS)), PATHS, PATHS), max_size=8), max_size=3))
def test_a_savepoint_undoes_any_sequence_of_changes(tmp_path_factory, either_way, trials):
    root = tmp_path_factory.mktemp("saved")
    (root / "a/a").mkdir(parents=True)
    for name in ("a/a/a", "a/b", "b"):
        (root / name).write_text(name)
    spool = disk.Spool(root.parent)
    savepoint, clean = Savepoint(str(root), spool, {}), picture(root)
    for steps in [[], *trials]:
        for action, path, other in steps:
            try:
                ACTIONS[action](root / path, root / other)
            except OSError:
                continue
        savepoint.restore()
        assert picture(root) == clean
        assert savepoint.changes() == ([], [])
    savepoint.close()
    spool.close()


def write_through_a_link_outside(path):
    (outside := path.parents[2] / "outside").hardlink_to(path)
    outside.write_text("changed")
    outside.unlink()


def write_through_a_map(path):
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:1] = b"!"


@pytest.mark.parametrize(
    "change",
    [
        write_through_a_link_outside,
        write_through_a_map,
        lambda path: os.truncate(path, 1),
        lambda path: path.chmod(0o700),
        lambda path: path.with_name("twin").write_text("changed"),
    ],
)
def test_a_change_that_leaves_its_folder_alone_is_undone_every_time(tmp_path, either_way, change):
    root = tmp_path / "root"
    for folder in (root / "a", root / "b"):
        folder.mkdir(parents=True)
        (folder / "file").write_text("before")
    (root / "a/twin").write_text("before")
    (root / "b/twin").hardlink_to(root / "a/twin")
    spool = disk.Spool(tmp_path)
    savepoint, clean = Savepoint(str(root), spool, {}), picture(root)
    savepoint.restore()
    for _ in range(2):
        change(root / "a/file")
        assert picture(root) != clean
        savepoint.restore()
        assert picture(root) == clean
    savepoint.close()
    spool.close()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has inotify")
def test_a_watch_vouches_only_for_what_it_can_see(tmp_path, monkeypatch):
    folders = {"read": [b"file"], "written": [b"file"], "lacking": [b"gone"], "too many": [b"file"] * 2}
    for folder in folders:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "file").touch()
    monkeypatch.setattr(watch, "_room", lambda: 3)
    watching = watch.FileWatch(str(tmp_path), folders)
    (tmp_path / "read/file").read_text()
    (tmp_path / "written/file").write_text("x")
    assert watching.untouched() == {"read"}
    watching.close()
    assert watching.untouched() == set()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has inotify")
def test_a_watch_whose_queue_overflowed_vouches_for_nothing(tmp_path):
    queue = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    files = [tmp_path / str(number) for number in range(queue // 2 + 1)]
    if len(files) >= min(watch._room(), 10_000):
        pytest.skip("this machine's queue is too long to fill")
    (tmp_path / "last").mkdir()
    for file in [*files, tmp_path / "last/file"]:
        file.touch()
    watching = watch.FileWatch(str(tmp_path), {"last": [b"file"], "": [file.name.encode() for file in files]})
    assert watching.untouched() == {"", "last"}
    for file in [*files, tmp_path / "last/file"]:
        file.unlink()
    assert watching.untouched() == set()
