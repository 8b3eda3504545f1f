"""Each trial's home folder, and the other places in which one could leave something for the next."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from support.briefs import write_home
from support.slots import PATH, one_slot, picture, sh, workspaces

from canaryone.workspace import leftovers

PLACES = """
    ~ $XDG_CACHE_HOME $XDG_CONFIG_HOME $XDG_DATA_HOME $XDG_STATE_HOME $XDG_RUNTIME_DIR $TMPDIR $TMP
    $SDK_CACHEDIR $HF_HOME ~/.cache/pip ~/.npm ~/.npm/_cacache $PIP_CACHE_DIR $UV_CACHE_DIR ~/.cargo ~/.m2
    ~/.local/bin
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /dev/shm")


async def test_nothing_that_a_trial_keeps_reaches_the_next_or_the_user(project):
    write_home("own/reply", "the user's")
    write_home(".local/bin/tool", "")
    env = dict.fromkeys(("XDG_DATA_HOME", "TMP", "SDK_CACHEDIR", "HF_HOME"), f"{Path.home()}/own")
    before, places = picture(Path.home() / "own"), " ".join(PLACES.split())
    pool, task = workspaces(project, env=env)
    async with pool:
        for _ in range(2):
            async with pool.lease(task) as slot:
                assert await sh(slot, f"for p in {places}; do cat $p/reply 2>/dev/null; done; true") == ""
                await sh(slot, f"set -e; for p in {places}; do mkdir -p $p; echo $p > $p/reply; done")
    assert picture(Path.home() / "own") == before


async def test_one_slot_cannot_change_another(project):
    pool, task = workspaces(project, workspace={"prepare": "true"})
    async with pool, pool.lease(task) as one, pool.lease(task) as other:
        for place in (other.root, other.home, other.scratch, pool.home):
            assert (await one.run(f"touch {place}/new", timeout=60)).returncode
            assert not (place / "new").exists()


async def test_only_a_variable_that_names_a_cache_is_moved(project):
    kept = {"CACHE_PREFIX": "/api/v1", "CACHE_SIZE": "5", "CACHE_CONFIG": str(write_home("cache.json", ""))}
    kept |= {"MODEL_CACHE": f"{Path.home()}/models", "CCACHE": "/bin/sh", "CACHE_LOG": "/dev/null"}
    env = kept | {"TOOL_CACHE": f"{Path.home()}/tool"}
    async with one_slot(project, env=env, workspace={"allow": {"write": "~/models"}}) as slot:
        assert slot.variables.items() >= (kept | {"TOOL_CACHE": f"{slot.home}/tool"}).items()


@pytest.mark.parametrize("allow", [{}, {"read": "/"}])
async def test_the_users_cache_file_answers_no_trial(project, allow):
    project.write(".gitignore", "data")
    project.write("data/llm.json", "reply")
    env = {
        "LLM_CACHE_PATH": str(write_home("app/llm.json", "reply")),
        "CACHE_FILE": f"{project.root}/data/llm.json",
        "CACHE_URL": f"sqlite:///{write_home('llm.db', 'reply')}",
        "REPLIES": str(write_home(".pyenv/llm_cache.db", "reply")),
    }
    files = "$LLM_CACHE_PATH $CACHE_FILE ${CACHE_URL#sqlite:///} $REPLIES"
    pool, task = workspaces(project, env=env, workspace={"allow": allow})
    async with pool:
        for _ in range(2):
            async with pool.lease(task) as slot:
                await sh(slot, f"for f in {files}; do test ! -e $f && echo new > $f || exit 1; done")


async def test_models_in_a_folder_that_is_opened_stay_where_they_are(project, tmp_path):
    project.write(tmp_path / "big/models/weights", "w")
    env, allow = {"HF_HOME": f"{tmp_path}/big/models"}, {"read": f"{tmp_path}/big"}
    async with one_slot(project, env=env, workspace={"allow": allow}) as slot:
        assert await sh(slot, "cat $HF_HOME/weights") == "w"


@pytest.mark.parametrize("prepare", [None, "true"])
async def test_the_home_folder_may_lead_into_the_checkout(project, prepare):
    project.write(".gitignore", ".cargo\ndata")
    project.write("bin/tool", "#!/bin/sh\necho mine", executable=True)
    project.write(".cargo/bin/other", "#!/bin/sh\necho ignored", executable=True)
    project.write("data/rows", "rows")
    (project.root.parent / ".local/bin").mkdir(parents=True)
    (project.root.parent / ".local/bin/tool").symlink_to(project.root / "bin/tool")
    env = {"HOME": str(project.root.parent), "CARGO_HOME": f"{project.root}/.cargo"}
    async with one_slot(project, env=env, workspace={"prepare": prepare, "allow": {"read": "data"}}) as slot:
        use = (
            "sed -i.old s/mine/edited/ bin/tool; cd; .local/bin/tool; .cargo/bin/other; cat project/data/rows"
        )
        assert (await sh(slot, use)).split() == ["edited", "ignored", "rows"]


async def test_a_missing_path_to_write_is_made_as_its_name_says(project):
    async with one_slot(project, workspace={"allow": {"write": ["~/app.log", "~/out", "~/conf.d/"]}}) as slot:
        await sh(slot, "echo line >> ~/app.log; touch ~/out/a ~/conf.d/a")
    assert (Path.home() / "app.log").read_text() == "line\n"


async def test_the_package_caches_stay_out_of_the_checkout(project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", f"{project.root}/.cache")
    async with one_slot(project) as slot:
        await sh(slot, "mkdir $PIP_CACHE_DIR/http")
    assert not (project.root / ".cache").exists()


BACKEND = """
    import zipfile

    def build_wheel(folder, *_, **__):
        with zipfile.ZipFile(f"{folder}/app-1-py3-none-any.whl", "w") as wheel:
            wheel.write("app.py")
            wheel.writestr("app-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1")
            wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
            wheel.writestr("app-1.dist-info/RECORD", "")
        return "app-1-py3-none-any.whl"
"""


async def test_what_uv_built_from_one_trials_code_does_not_serve_the_next(project):
    if not shutil.which("uv", path=PATH):
        pytest.skip("uv is not installed")
    project.write("backend.py", BACKEND)
    project.write("app.py", "print('broken')")
    build = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    project.write("pyproject.toml", f'[project]\nname = "app"\nversion = "1"\n{build}')
    installed = "uv run -q --offline --no-editable python -I -m app"
    pool, task = workspaces(project)
    async with pool:
        async with pool.lease(task) as slot:
            assert await sh(slot, f"echo 'print(1)' > app.py; {installed}") == "1"
        async with pool.lease(task) as slot:
            assert await sh(slot, installed) == "broken"


async def test_a_home_that_is_opened_is_not_furnished(project):
    write_home(".config/a", "")
    write_home(".npmrc", "_auth=SECRET")
    write_home(".netrc", "SECRET")
    (Path.home() / ".cache").mkdir()
    async with one_slot(project, workspace={"allow": {"read": "~"}, "prepare": "true"}) as slot:
        assert await sh(slot, "cat ~/.config/a ~/.npmrc ~/.netrc") == "_auth=SECRETSECRET"
    assert list(picture(Path.home() / ".config")) == ["a"]
    assert (Path.home() / ".npmrc").read_text() == "_auth=SECRET"


async def test_git_has_an_identity_and_none_of_the_users_settings(project):
    write_home(".gitconfig", "[commit]\ngpgsign = true")
    async with one_slot(project) as slot:
        await sh(slot, "cd $TMPDIR && git init -q && git commit -q --allow-empty -m x")


@pytest.mark.skipif(not shutil.which("java"), reason="Java is not installed")
async def test_java_has_the_trials_folders(project):
    async with one_slot(project) as slot:
        settings = await sh(slot, "java -XshowSettings:properties -version 2>&1")
    assert f"user.home = {slot.home}\n" in settings
    assert f"java.io.tmpdir = {slot.variables['TMPDIR']}\n" in settings


@pytest.fixture
def memory():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


@linux_only
async def test_slots_are_kept_out_of_what_every_trial_can_write(project, memory, tmp_path, monkeypatch):
    places = [memory / "runs", tmp_path / "open/runs", tmp_path / "runs"]
    monkeypatch.setattr(leftovers, "_parents", lambda: places)
    async with one_slot(project, workspace={"allow": {"write": "../open"}}) as slot:
        assert slot.root.is_relative_to(tmp_path / "runs")


@linux_only
@pytest.mark.parametrize("watch_after_s", [0, 1e9], ids=["watched", "scanned"])
async def test_a_mapped_write_in_memory_is_seen_and_undone(project, memory, monkeypatch, watch_after_s):
    monkeypatch.setattr(leftovers, "_parents", lambda: [memory / "runs"])
    monkeypatch.setattr("canaryone.workspace.savepoint.WATCH_ABOVE_SHARE", 0)
    monkeypatch.setattr("canaryone.workspace.savepoint.WATCH_AFTER_S", watch_after_s)
    project.write("data/n", "0")
    add_one = "import mmap; f = open('data/n', 'r+b'); n = mmap.mmap(f.fileno(), 0); n[0] += 1"
    pool, task = workspaces(project, {"protect": "data"})
    async with pool:
        for verified in (False, False, True, False):
            async with pool.lease(task) as slot:
                assert os.path.commonpath([slot.root, memory]) == str(memory)
                assert await sh(slot, f'python -c "{add_one}"; cat data/n') == "1"
                assert b"+1" in await slot.diff()
                assert not verified or await slot.restore_for_verifiers() == ["data/n"]
