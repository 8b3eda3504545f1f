"""What a failed trial's note advises."""

from pathlib import Path

import pytest
from support.briefs import write_home
from support.slots import workspaces


async def notes(project, command, of_agent=False, **settings):
    pool, task = workspaces(project, **settings)
    async with pool, pool.lease(task) as slot:
        printed = (await slot.run(command, timeout=60, merged=True)).stdout.decode()
        return pool.denials(printed, "") if of_agent else pool.denials("", printed)


async def test_a_cache_that_was_moved_is_named(project, tmp_path):
    project.write(tmp_path / "models/weights", "w")
    env, command = {"MODEL_CACHE_DIR": f"{tmp_path}/models"}, "cat $MODEL_CACHE_DIR/weights"
    (note,) = await notes(project, command, env=env)
    assert "MODEL_CACHE_DIR" in note and f"read: [{tmp_path}/models]" in note
    assert await notes(project, command, env=env, workspace={"allow": {"read": f"{tmp_path}/models"}}) == []
    assert await notes(project, "cat $MODEL_CACHE_DIR/never-there", env=env) == []


async def test_no_note_advises_to_open_logins_or_the_checkout_to_an_agent(project):
    project.write("answer", "")
    files = [write_home(name, "") for name in (".ssh/id", ".aws/credentials", "other/.env")]
    said = [f"cat: {path}: Permission denied" for path in (*files, project.root / "answer", Path.home())]
    command = "cat ~/.ssh/id ~/.aws/credentials; " + "; ".join(f"echo '{line}'" for line in said)
    assert await notes(project, command, of_agent=True) == []
    assert "read: [~/.aws/credentials]" in (await notes(project, "cat ~/.aws/credentials"))[0]


async def test_a_path_that_pytest_shortened_is_no_path(project):
    assert await notes(project, 'echo "FAILED a.py - PermissionError: Permission denied: \'/t..."') == []


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        ("touch {home}/app.log", "[~/app.log]}` under `workspace`."),
        ("touch {home}/history", "If it is to be a file, make it first."),
        ("mkdir {home}/app.d", "[~/app.d/]}` under `workspace`."),
        ("touch {checkout}/data/new", "[data]}` under `workspace`."),
    ],
)
async def test_the_advice_makes_the_right_kind_of_path(project, command, ending):
    project.write("data/rows", "")
    (note,) = await notes(project, command.format(home=Path.home(), checkout=project.root))
    assert note.endswith(ending)
