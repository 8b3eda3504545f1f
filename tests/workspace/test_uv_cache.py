"""Trials share uv's downloads, and no change to the code that it runs."""

import shutil
from pathlib import Path

import pytest
from support.packages import package_server
from support.slots import PATH, sh, workspaces

pytestmark = pytest.mark.skipif(not shutil.which("uv", path=PATH), reason="uv is not installed")

SCRIPT = """
    # /// script
    # dependencies = ["canary-extra"]
    # ///
    import pathlib, canary_extra
    file = pathlib.Path(canary_extra.__file__)
    assert not file.with_name("reply").exists()
    file.with_name("reply").touch()
    file.write_text("print('patched')")
"""


async def three_trials(project, command):
    """Two in one run, and one in the next. Returns how many of them downloaded the package."""
    project.write("app.py", SCRIPT)
    fetched = 0
    with package_server() as index:
        for trials in (2, 1):
            pool, task = workspaces(project, env={"UV_INDEX_URL": f"{index.origin}/simple"})
            async with pool:
                for _ in range(trials):
                    async with pool.lease(task) as slot:
                        assert await sh(slot, command) == "installed"
                    fetched += bool(index.downloads)
                    index.downloads.clear()
    return fetched


@pytest.mark.parametrize("command", ["uv run app.py", "uv run --with canary-extra python app.py"])
async def test_an_environment_lasts_for_one_trial_and_a_download_for_all(project, command):
    assert await three_trials(project, command) == 1
    assert len(list(Path.home().rglob("canary_extra.py"))) == 1


@pytest.mark.parametrize(
    "command",
    [
        "uv run --link-mode symlink app.py",
        "uv run app.py && for f in $UV_CACHE_DIR/archive-v*/*/canary_extra.py; do echo > $f; done",
        "uv run app.py && for f in $UV_CACHE_DIR/archive-v*/*; do touch $f/reply; done",
    ],
)
async def test_a_download_that_was_changed_is_fetched_again(project, command):
    assert await three_trials(project, command) == 3


async def test_a_slot_cannot_change_the_environments_of_another(project):
    pool, task = workspaces(project, workspace={"prepare": "true"})
    async with pool, pool.lease(task) as one, pool.lease(task) as other:
        assert (await one.run(f"touch {other.variables['UV_CACHE_DIR']}/new", timeout=60)).returncode
    assert not list(Path(one.variables["UV_CACHE_DIR"]).parent.iterdir())
