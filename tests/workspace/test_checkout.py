import subprocess
import sys

import pytest
from support.project import Project

from canaryone.errors import UsageError
from canaryone.workspace.checkout import Checkout


def test_outside_git_and_before_the_first_commit(project, tmp_path):
    assert Checkout.of(tmp_path) is None
    checkout = Checkout.of(project.write("sub/a", "").parent)
    assert (checkout.root, checkout.head(), checkout.log(project.root / "sub", 5)) == (project.root, None, [])


def test_files_and_history_are_read_as_they_were_committed(project, monkeypatch):
    folder = project.write("snap[s]/a.json", b"1\r\n").parent
    project.write("snap[s]/deep/b.json", "")
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2024-05-06T07:08:09+02:00")
    first = project.commit("Première\n\nBody")
    project.write("snaps/a.json", "")
    project.commit()
    project.write("snap[s]/a.json", "2")
    last = project.commit("Second")
    checkout = Checkout.of(project.root)
    assert checkout.files(first, folder) == {"a.json": b"1\r\n"}
    assert checkout.files(first, project.root) == {}
    assert checkout.read(last, folder / "a.json") == b"2"
    assert [checkout.read(first, path) for path in (folder, folder / "no", project.root.parent)] == [None] * 3
    log = checkout.log(folder, 5)
    assert [(commit.sha, commit.subject) for commit in log] == [(last, "Second"), (first, "Première")]
    assert log[1].date.isoformat() == "2024-05-06T07:08:09+02:00"
    assert checkout.log(folder, 1) == log[:1]


@pytest.mark.parametrize("depth", [[], ["--depth=1"]])
def test_a_missing_commit_is_fetched_without_moving_refs_or_changing_depth(project, tmp_path, depth):
    project.commit()
    project.commit()
    subprocess.run(["git", "clone", "-q", *depth, f"file://{project.root}", tmp_path / "clone"], check=True)
    clone, checkout = Project(tmp_path / "clone"), Checkout.of(tmp_path / "clone")
    by_sha = project.commit("One")
    project.git("checkout", "-qb", "base")
    by_name = project.commit("Two")
    before = clone.git("for-each-ref"), clone.git("rev-parse", "--is-shallow-repository")
    with pytest.raises(UsageError, match="git fetch"):
        checkout.resolve(by_sha)
    assert checkout.resolve(by_sha, fetch=True) == by_sha
    assert checkout.resolve("origin/base", fetch=True) == by_name
    assert (clone.git("for-each-ref"), clone.git("rev-parse", "--is-shallow-repository")) == before
    for ref in ("typo", "--all"):
        with pytest.raises(UsageError, match="has no commit"):
            checkout.resolve(ref, fetch=True)


def test_runs_do_not_pay_for_importing_gitpython(project):
    project.write("a", "")
    project.commit()
    code = (
        "import sys, pathlib; from canaryone.workspace.start import StartCommits; "
        "from canaryone.workspace.checkout import Checkout; here = pathlib.Path.cwd(); "
        "assert Checkout(here).log(here / 'a', 1); sys.exit('git' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=project.root).returncode == 0


def test_links_are_followed_as_they_were_committed(project):
    project.write("snapshots/a.json", "1")
    (project.root / "link").symlink_to("snapshots/a.json")
    commit, checkout = project.commit(), Checkout(project.root)
    (project.root / "snapshots").rename(project.root / "other")
    (project.root / "snapshots").symlink_to("other")
    assert checkout.files(commit, project.root / "snapshots") == {"a.json": b"1"}
    assert checkout.read(commit, project.root / "link") == b"1"
