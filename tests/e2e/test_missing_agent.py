import shutil

import pytest
from support.bug import add_bug, configure, lane
from support.provider import ScriptedProvider


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ("claude-code", "npm install -g @anthropic-ai/claude-code"),
        ("codex", "npm install -g @openai/codex"),
        ({"command": "./absent"}, "`./absent` does not start"),
    ],
)
def test_a_missing_agent_is_exit_4_and_records_nothing(project, tmp_path, agent, message):
    add_bug(project)
    tools = tmp_path / "bin"
    tools.mkdir()
    for program in ("git", "sh"):
        (tools / program).symlink_to(shutil.which(program))
    with ScriptedProvider() as provider:
        configure(project, agent, lane(provider))
        done = project.canaryone("record", "--no-preflight", env={"PATH": str(tools)}, expect=4)
    assert message in " ".join(done.output.split())
    assert "0/10" not in done.stdout
    assert provider.calls == []
    assert not (project.root / "snapshots/lane.json").exists()
