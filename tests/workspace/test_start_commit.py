import hashlib
import shutil
import subprocess

import pytest
from support.project import Project
from support.slots import files_in, one_slot, picture, sh, workspaces

from canaryone.errors import UsageError

KEY = "sk-real-0123456789abcdefghijklmnop"
EVERY_OBJECT = "git cat-file --batch-all-objects --batch | tr -d '\\000\\200-\\377'"


async def start_ids(project, *tasks, **settings):
    async with workspaces(project, *tasks, **settings)[0] as pool:
        return list(pool.start_ids().values())


def clone(project, folder, *options):
    subprocess.run(["git", "clone", "-q", *options, f"file://{project.root}", folder], check=True)
    return Project(folder)


async def test_a_trial_starts_from_the_working_tree_as_it_is(project):
    for name in ("edited", "staged", "deleted"):
        project.write(name, "old")
    project.write(".gitignore", "ignored\n")
    project.commit()
    project.write("staged", "staged")
    project.git("add", "staged")
    for name in ("edited", "staged", "untracked", "ignored"):
        project.write(name, "new")
    (project.root / "deleted").unlink()
    async with one_slot(project) as slot:
        assert files_in(slot.root) == {".gitignore", "canaryone.yaml", "edited", "staged", "untracked"}
        assert await sh(slot, "cat edited staged untracked; git status --porcelain") == "newnewnew"


async def test_a_slot_shares_nothing_with_the_users_repository(project):
    project.write("a", "first")
    first = project.commit()
    project.write("a", "the later fix")
    project.commit()
    project.write("a", "stashed work")
    project.git("stash")
    project.git("remote", "add", "origin", "https://example.test/repo")
    async with one_slot(project, {"setup": first}) as slot:
        assert not slot.root.is_relative_to(project.root)
        assert (
            await sh(slot, "git rev-list --all --count; git for-each-ref; git remote; git stash list") == "1"
        )
        assert await sh(slot, "git rev-parse --abbrev-ref HEAD") == "HEAD"
        objects = await sh(slot, EVERY_OBJECT)
        assert "first" in objects and "later fix" not in objects and "stashed" not in objects


async def test_awkward_git_settings_neither_change_the_files_nor_get_touched(project, tmp_path, monkeypatch):
    contents = {"crlf.txt": b"a\r\nb\r\n", "lf.txt": b"a\nb\n", "id.c": b"$Id$\n", "loud.up": b"quiet\n"}
    for name, content in contents.items():
        project.write(name, content)
    project.write(".gitattributes", "*.txt text eol=crlf\n*.c ident\n*.up filter=up\n")
    project.commit()
    project.git("update-index", "--assume-unchanged", "lf.txt")
    contents["lf.txt"] = project.write("lf.txt", b"changed\n").read_bytes()
    trap = project.write(tmp_path / "trap", f"#!/bin/sh\ntouch {tmp_path}/sprung\nexit 1\n", executable=True)
    for hook in ("post-checkout", "reference-transaction", "post-index-change", "pre-commit"):
        project.write(tmp_path / "template/hooks" / hook, trap.read_bytes(), executable=True)
    project.write(tmp_path / "excludes", "*.mine\n")
    project.write("notes.mine", "personal")
    settings = {
        "core.hooksPath": tmp_path / "template/hooks",
        "init.templateDir": tmp_path / "template",
        "core.excludesFile": tmp_path / "excludes",
        **dict.fromkeys(("core.fsmonitor", "filter.up.clean", "filter.up.smudge", "gpg.program"), trap),
        **dict.fromkeys(("core.autocrlf", "commit.gpgSign", "core.splitIndex", "diff.noprefix"), "true"),
        "diff.external": trap,
        "color.ui": "always",
    }
    for key, value in settings.items():
        project.git("config", "--global", key, str(value))
    # As inside one of the user's own hooks.
    monkeypatch.setenv("GIT_DIR", str(project.root / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(project.root / ".git/index"))
    pool, task = workspaces(project)
    before = picture(project.root, times=True)
    async with pool, pool.lease(task) as slot:
        assert {name: (slot.root / name).read_bytes() for name in contents} == contents
        assert not (slot.root / "notes.mine").exists()
        assert await sh(slot, "git status --porcelain; echo more >> lf.txt; git commit -qam work") == ""
        assert b"--- a/lf.txt\n+++ b/lf.txt\n@@ -1 +1,2 @@\n changed\n+more\n" in await slot.diff()
    assert picture(project.root, times=True) == before
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("from_ref", [False, True])
async def test_odd_names_links_and_modes_arrive_as_they_are(project, from_ref):
    names = ["with space", 'quo"te', "back\\slash", "new\nline", "tab\there", "-dash", "é/日本", ":(top)*[x]"]
    for name in names:
        project.write(name, name.encode())
    project.write("run.sh", "#!/bin/sh\n", executable=True)
    project.write("empty", b"")
    project.write("binary", bytes(range(256)) * 9000)
    (project.root / "link").symlink_to("é")
    (project.root / "dangling").symlink_to("nowhere")
    async with one_slot(project, {"setup": project.commit()} if from_ref else {}) as slot:
        ours, theirs = picture(slot.root), picture(project.root)
        for name in [*names, "run.sh", "empty", "binary", "link", "dangling"]:
            assert ours[name] == theirs[name]


async def test_a_repository_with_no_commit_and_a_nested_one(project):
    Project(project.root / "vendor/lib").write("lib.py", "nested")
    async with one_slot(project) as slot:
        assert files_in(slot.root) == {"canaryone.yaml", "vendor/lib/lib.py"}


async def test_a_merge_in_progress_and_a_folder_that_became_a_link(project):
    project.write("a", "base")
    project.write("was/file", "x")
    project.commit()
    project.git("checkout", "-qb", "other")
    project.write("a", "theirs")
    project.commit()
    project.git("checkout", "-q", "main")
    project.write("a", "ours")
    project.commit()
    subprocess.run(["git", "merge", "other"], cwd=project.root, capture_output=True)
    (project.root / "was").rename(project.root / "now")
    (project.root / "was").symlink_to("now")
    async with one_slot(project) as slot:
        assert (slot.root / "a").read_text().startswith("<<<<<<<")
        assert files_in(slot.root) == {"a", "was", "now/file", "canaryone.yaml"}


async def test_a_sparse_linked_worktree_with_the_config_in_a_subfolder(project):
    project.write("app/code", "x")
    project.write("elsewhere/code", "x")
    project.commit()
    project.git("worktree", "add", "-q", "trees/linked")
    linked = Project(project.root / "trees/linked")
    linked.git("sparse-checkout", "set", "app")
    async with one_slot(linked, config="app/canaryone.yaml") as slot:
        assert slot.cwd == slot.root / "app" and await sh(slot, "echo $PWD") == str(slot.cwd)
        assert files_in(slot.root) == {"app/code", "app/canaryone.yaml"}
    async with one_slot(project) as slot:
        assert not (slot.root / "trees").exists()


@pytest.mark.parametrize("from_ref", [False, True])
async def test_keys_state_and_personal_settings_stay_out_even_if_tracked(project, from_ref):
    for name in (".env", ".canaryone/db.sqlite", ".claude/settings.local.json", "CLAUDE.local.md"):
        project.write(name, "private")
    project.write("deploy.sh", f"curl -H 'key: {KEY}' -H 'local: not-needed'")
    task = {"setup": project.commit()} if from_ref else {}
    async with one_slot(project, task, secrets=[KEY, "not-needed"]) as slot:
        assert files_in(slot.root) - {"canaryone.yaml"} == {"deploy.sh"}
        objects = await sh(slot, EVERY_OBJECT)
        assert "private" not in objects and KEY not in objects and "not-needed" in objects


async def test_todays_context_is_laid_over_a_setup_ref_with_its_deletions(project):
    names = [
        "CLAUDE.md",
        "AGENTS.md",
        "prompts/kept",
        "prompts/dropped",
        ".claude/skills/x/SKILL.md",
        "bug.py",
    ]
    for name in [*names, "agent.py"]:
        project.write(name, "old")
    project.git("tag", "fixture", project.commit())
    for name in ("CLAUDE.md", "prompts/kept", "prompts/added", "bug.py", "agent.py"):
        project.write(name, "new")
    for name in ("AGENTS.md", "prompts/dropped", ".claude/skills/x/SKILL.md"):
        (project.root / name).unlink()
    agent = {"command": "python agent.py bug.py"}
    task = {"prompt": "Fix it", "agent": agent, "verify": {"run": "true"}, "setup": "fixture"}
    async with one_slot(project, task, workspace={"context": "prompts/"}) as slot:
        found = {name: (slot.root / name).read_text() for name in files_in(slot.root)}
    today = dict.fromkeys(["CLAUDE.md", "prompts/kept", "prompts/added", "agent.py"], "new")
    assert found == {**today, "bug.py": "old"}


async def test_hidden_files_are_in_no_object_even_after_another_task_used_the_slot(project):
    project.write("checks/answer.py", "old answer")
    old = project.commit()
    project.write("checks/answer.py", "the answer")
    pool, sees, *hiding = workspaces(
        project, {}, {"hidden": "checks/"}, {"hidden": "checks/*.py", "setup": old}
    )
    async with pool:
        for task in hiding:
            async with pool.lease(sees) as slot:
                assert "the answer" in await sh(slot, EVERY_OBJECT)
                shared = slot.root
            async with pool.lease(task) as slot:
                assert slot.root == shared and not (slot.root / "checks").exists()
                assert await sh(slot, "git fsck --strict; git status --porcelain") == ""
                assert "answer" not in await sh(slot, EVERY_OBJECT)
                assert await sh(slot, "grep -rlE '(the|old) answer|answer.py' ../.. || true") == ""
                assert await slot.restore_for_verifiers() == []
                assert (slot.root / "checks/answer.py").read_text() == "the answer"


async def test_overlay_and_leave_out(project):
    for name in ("replaced", "removed", "shards/1/result.json", "shards.txt"):
        project.write(name, "today", executable=True)
    overlay = {project.root / "replaced": b"then", project.root / "removed": None}
    async with one_slot(
        project, options={"overlay": overlay, "leave_out": [project.root / "shards"]}
    ) as slot:
        assert files_in(slot.root) == {"canaryone.yaml", "replaced", "shards.txt"}
        assert await sh(slot, "test -x replaced && cat replaced") == "then"


async def test_start_ids_follow_content_and_hidden_files_but_not_snapshots(project, tmp_path):
    project.write("code", "1")
    project.write("checks/a", "1")
    task = {"hidden": "checks"}
    first = await start_ids(project, task)
    project.commit()
    project.write("snapshots/lane.json", "{}")
    assert (
        await start_ids(project, task) == first == await start_ids(clone(project, tmp_path / "other"), task)
    )
    project.write("checks/a", "2")
    second = await start_ids(project, task)
    project.write("code", "2")
    assert len({*first, *second, *await start_ids(project, task)}) == 3


@pytest.mark.parametrize(
    ("task", "workspace", "message"),
    [
        ({"setup": "typo"}, {}, r"yaml:4.*no commit `typo`"),
        ({"hidden": ["typo/"]}, {}, r"yaml:5.*`typo/` matches no file"),
        ({"protect": ["../up"]}, {}, r"yaml:5.*outside the repository"),
        ({}, {"copy": [".env.test"]}, r"yaml:6.*`.env.test` matches no file"),
        ({}, {"copy": [".venv"]}, r"holds a virtualenv.*`prepare`"),
    ],
)
async def test_mistakes_are_found_on_entering_with_their_line(project, task, workspace, message):
    project.write(".venv/pyvenv.cfg", "")
    with pytest.raises(UsageError, match=message):
        await start_ids(project, task, workspace=workspace)


async def test_only_tasks_with_a_worktree_need_git(project):
    shutil.rmtree(project.root / ".git")
    assert await start_ids(project, {"run": None, "ask": "Hello"}) == []
    with pytest.raises(UsageError, match="git init"):
        await start_ids(project)


async def test_a_shallow_clone_works_or_names_the_fetch_that_mends_it(project, tmp_path):
    project.write("a", "old")
    project.git("branch", "fixture", project.commit())
    project.write("a", "new")
    project.commit()
    shallow = clone(project, tmp_path / "shallow", "--depth=1")
    assert await start_ids(shallow)
    with pytest.raises(UsageError, match="fetch-depth: 0") as raised:
        await start_ids(shallow, {"setup": "fixture"})
    shallow.git(*str(raised.value).split("Run `git ")[1].split("`")[0].split())
    async with one_slot(shallow, {"setup": "fixture"}) as slot:
        assert (slot.root / "a").read_text() == "old"


async def test_submodules_are_supplied_or_the_fix_is_named(project, tmp_path):
    library = Project(tmp_path / "library")
    library.write("lib.py", "pinned")
    library.commit()
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "lib")
    pinned = project.commit()
    project.write("lib/lib.py", "edited")
    for task, expected in (({}, "edited"), ({"setup": pinned}, "pinned")):
        async with one_slot(project, task) as slot:
            assert await sh(slot, "cat lib/lib.py; git status --porcelain") == expected
    bare = clone(project, tmp_path / "without")
    for task in ({}, {"setup": pinned}):
        with pytest.raises(UsageError, match="git submodule update --init"):
            await start_ids(bare, task)


async def test_lfs_files_are_supplied_or_the_fix_is_named(project):
    oid = hashlib.sha256(b"weights").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 7\n"
    project.write(".gitattributes", "*.bin filter=lfs\n")
    project.write("model.bin", pointer)
    project.write("example.txt", pointer)
    project.commit()
    for task, remedy in (({}, "git lfs pull"), ({"setup": "main"}, "git lfs fetch origin main")):
        with pytest.raises(UsageError, match=f"model.bin .*{remedy}"):
            await start_ids(project, task)
    project.write(f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}", "weights")
    async with one_slot(project, {"setup": "main"}) as slot:
        assert await sh(slot, "cat model.bin example.txt") == f"weights{pointer}".strip()


async def test_copy_brings_ignored_files_without_real_keys(project):
    project.write(".gitignore", ".env*\ndata/\n")
    project.write(".env", f"OPENAI_API_KEY={KEY}\r\nDB=test\r\n")
    project.write("data/deep/settings.json", f'{{"key": "{KEY}"}}')
    async with one_slot(project, workspace={"copy": [".env", "data"]}, secrets=[KEY]) as slot:
        assert (slot.root / ".env").read_bytes() == b"DB=test\r\n"
        assert (slot.root / "data/deep/settings.json").read_text() == '{"key": "[masked]"}'
        assert "DB=test" not in await sh(slot, EVERY_OBJECT)
        assert await slot.diff() == b""


async def test_links_to_files_outside_the_checkout_bring_the_file(project, tmp_path):
    project.write(".gitignore", ".env*\n")
    project.write(tmp_path / "shared.md", "Be brief")
    (project.root / "CLAUDE.md").symlink_to("../shared.md")
    (project.root / ".env.test").symlink_to(project.write(tmp_path / "vault", f"KEY={KEY}\nDB=test\n"))
    async with one_slot(project, workspace={"copy": ".env.test"}, secrets=[KEY]) as slot:
        assert await sh(slot, "cat .env.test CLAUDE.md") == "DB=test\nBe brief"


async def test_copy_does_not_bring_hidden_files(project):
    project.write(".gitignore", "data\n")
    project.write("data/input", "")
    project.write("data/expected", "")
    pool, *tasks = workspaces(project, {}, {"hidden": "data/expected"}, workspace={"copy": "data"})
    async with pool:
        for task, listed in zip(tasks, ("expected\ninput", "input"), strict=True):
            async with pool.lease(task) as slot:
                assert await sh(slot, "ls data") == listed


async def test_short_keys_are_masked_and_a_word_only_where_it_is_labelled_as_one(project):
    project.write(".gitignore", "local.json")
    project.write("local.json", '{"auth": "sk-12345678", "apiKey": "open-sesame"}')
    project.write("tale.txt", "sk-12345678 said open-sesame")
    async with one_slot(
        project, workspace={"copy": "local.json"}, secrets=["sk-12345678", "open-sesame"]
    ) as slot:
        assert await sh(slot, "cat local.json") == '{"auth": "[masked]", "apiKey": "[masked]"}'
        assert await sh(slot, "cat tale.txt") == "[masked] said open-sesame"


@pytest.mark.parametrize("task", [{}, {"setup": "HEAD"}])
async def test_a_submodule_that_git_would_not_check_out_is_not_asked_for(project, task):
    project.write(
        ".gitmodules", b'[submodule "big data"]\n\tpath = big data\n\turl = ../x\n\tupdate = none\n'
    )
    sha = project.commit()
    for name in ("big data", "unlisted"):
        (project.root / name).mkdir()
        project.git("update-index", "--add", "--cacheinfo", f"160000,{sha},{name}")
    project.git("commit", "-m", "Add both")
    async with one_slot(project, task) as slot:
        assert files_in(slot.root) - {"canaryone.yaml"} == {".gitmodules"}
