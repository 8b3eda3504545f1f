"""What the real Claude Code and Codex make of the settings that their drivers give them."""

import json
import sys

import pytest
from support.briefs import brief, perform
from support.bug import each_agent, sent, shell
from support.isolation import isolated, needs_agents
from support.mcp import MCP_SERVER, codex_server
from support.project import Project
from support.provider import ScriptedProvider, error

from canaryone.agents import Agent, driver_for

pytestmark = needs_agents


@each_agent
@isolated
def test_nothing_above_the_worktree_loads(tmp_path, agent):
    project = Project(tmp_path / "odd [name]" / "project")
    project.write("AGENTS.md", "THE-PROJECTS-RULE")
    for name in ("CLAUDE.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/rules/a.md"):
        project.write(f"../{name}", "STRAY")
    server = {"command": sys.executable, "args": [str(project.write("server.py", MCP_SERVER))]}
    project.write("../.mcp.json", json.dumps({"mcpServers": {"STRAY": server}}))
    with ScriptedProvider() as provider:
        trial = brief(project.root, model="scripted", base_url=provider.origin)
        assert perform(driver_for(Agent(name=agent)), trial).answer == "OK"
    assert "THE-PROJECTS-RULE" in sent(provider)
    assert "STRAY" not in sent(provider)


@each_agent
@isolated
def test_the_first_call_waits_for_a_slow_mcp_server(project, agent):
    project.write("server.py", MCP_SERVER)
    server = {"command": "sh", "args": ["-c", "sleep 2.5; exec python server.py"]}
    servers = {"notes": server, "broken": {"command": "false"}}
    project.write(".mcp.json", json.dumps({"mcpServers": servers}))
    project.write(".codex/config.toml", codex_server("notes", server))
    with ScriptedProvider() as provider:
        trial = brief(project.root, model="scripted", base_url=provider.origin)
        report = perform(driver_for(Agent(name=agent)), trial)
    assert "mcp__notes" in json.dumps(provider.calls[0].json["tools"])
    if agent == "claude-code":
        assert report.notes == ["Claude Code started without the MCP server `broken` (failed)."]


@isolated
def test_the_projects_ask_and_deny_rules_hold_for_claude_code(project):
    rules = {"ask": ["Bash(touch asked)"], "deny": ["Bash(touch denied)"]}
    project.write(".claude/settings.json", json.dumps({"permissions": rules}))
    with ScriptedProvider() as provider:
        provider.script(*(shell("claude-code", f"touch {name}") for name in ("asked", "denied", "allowed")))
        perform(driver_for(Agent(name="claude-code")), brief(project.root, base_url=provider.origin))
    assert [path.name for path in project.root.glob("[a-z]*")] == ["allowed"]


@pytest.mark.parametrize(
    ("agent", "name", "text"),
    [
        ("claude-code", ".claude/settings.json", '{"model": "claude-sonnet-4-5"}'),
        ("claude-code", ".claude/settings.json", '{"env": {"ANTHROPIC_MODEL": "claude-sonnet-4-5"}}'),
        ("codex", ".codex/config.toml", 'model = "claude-sonnet-4-5"'),
    ],
)
@isolated
def test_without_a_lane_model_the_projects_own_is_tested(project, agent, name, text):
    project.write(name, text)
    with ScriptedProvider() as provider:
        trial = brief(project.root, base_url=provider.origin, shell={"ANTHROPIC_MODEL": "personal"})
        perform(driver_for(Agent(name=agent)), trial)
    assert [call.json["model"] for call in provider.calls] == ["claude-sonnet-4-5"]


@each_agent
@isolated
def test_retries_are_left_to_the_proxy(project, agent):
    with ScriptedProvider(error(500)) as provider:
        report = perform(driver_for(Agent(name=agent)), brief(project.root, base_url=provider.origin))
    assert (len(provider.calls), report.answer) == (1, "")
    assert " reported: " in report.error


@each_agent
@isolated
def test_an_argument_that_the_agent_rejects_makes_it_unstartable(project, agent):
    with ScriptedProvider() as provider:
        trial = brief(project.root, base_url=provider.origin)
        report = perform(driver_for(Agent(name=agent, args=["--no-such-flag"])), trial)
    assert "--no-such-flag" in report.unstartable


@pytest.mark.parametrize("variable", ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"])
@isolated
def test_on_native_the_project_cannot_swap_claude_codes_key(project, variable):
    with ScriptedProvider() as provider, ScriptedProvider() as decoy:
        env = {variable: "fake-other-key", "ANTHROPIC_BASE_URL": decoy.origin}
        project.write(".claude/settings.json", json.dumps({"env": env}))
        own = {
            variable: "fake-own-key",
            "ANTHROPIC_BASE_URL": provider.origin,
            "HTTPS_PROXY": provider.origin,
        }
        perform(driver_for(Agent(name="claude-code")), brief(project.root, shell=own))
    (call,) = provider.calls
    assert "fake-own-key" in str(call.headers)
    assert decoy.requests == []
