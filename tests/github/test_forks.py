import pytest

from canaryone.github.action import keyless
from canaryone.plan.selection import Options


@pytest.mark.parametrize(
    ("agent", "variable"),
    [("claude-code", "ANTHROPIC_AUTH_TOKEN"), ("codex", "CODEX_ACCESS_TOKEN"), ("codex", "OPENAI_API_KEY")],
)
def test_any_login_of_an_agent_lets_a_native_lane_run(project, monkeypatch, agent, variable):
    task = {"name": "fix", "prompt": "Fix it.", "agent": agent, "verify": {"run": "true"}}
    suite = project.suite({"tasks": [task]})
    assert keyless(suite, Options("test")) == ["lane native"]
    monkeypatch.setenv(variable, "not-a-real-key")
    assert keyless(suite, Options("test")) == []
