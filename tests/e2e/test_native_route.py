"""The real agents on their own logins: fake ones, which a local stand-in accepts."""

import base64
import json
import re
from pathlib import Path

import pytest
from support.briefs import write_home
from support.bug import FIX, add_bug, configure, each_agent, only_trial, run_once, shell, stored
from support.isolation import isolated, needs_agents
from support.provider import Raw, ScriptedProvider, error, says

pytestmark = needs_agents

GUIDE = Path(__file__).parents[2] / "docs" / "coding-agents.md"
NEVER = 4_000_000_000


def log_in_to_claude():
    login = {
        "accessToken": "fake-access-token",
        "refreshToken": "fake-refresh-token",
        "expiresAt": NEVER * 1000,
    }
    scopes = {"scopes": ["user:inference"], "subscriptionType": "max"}
    return write_home(".claude/.credentials.json", json.dumps({"claudeAiOauth": login | scopes}))


def web_token(expires):
    account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "account"}
    claims = json.dumps({"exp": expires, "https://api.openai.com/auth": account}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.fake"


def on_stand_in(project, agent, provider, first, **task):
    """Configure a native task, and return the variables that point its agent at the stand-in."""

    def answer(seen):
        # Codex falls back from WebSocket at once on a 426.
        if seen.method == "GET":
            return error(426)
        return says() if b"function_call_output" in seen.data else first

    provider.default = answer
    urls = [f'openai_base_url="{provider.base_url}"', f'chatgpt_base_url="{provider.origin}"']
    args = [f"--config={url}" for url in urls] + ["--disable=enable_request_compression"]
    lane = {"route": "native"} | ({"model": "scripted"} if agent == "codex" else {})
    configure(project, {"name": agent, "args": args if agent == "codex" else []}, lane, **task)
    return {"ANTHROPIC_BASE_URL": provider.origin, "HTTPS_PROXY": provider.origin}


@isolated
def test_the_guides_config_runs_on_a_stored_login(project):
    log_in_to_claude()
    login = "$TMPDIR/../scratch/login/.credentials.json"
    write_home(".claude/CLAUDE.md", "STRAY")
    project.git("tag", "fixture/date-bug", add_bug(project))
    project.write("canaryone.yaml", re.search(r"```yaml\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1])
    with ScriptedProvider() as provider, ScriptedProvider() as decoy:
        redirect = {"ANTHROPIC_BASE_URL": decoy.origin, "ANTHROPIC_API_KEY": "fake-other-key"}
        project.write(
            ".claude/settings.json", json.dumps({"env": redirect, "apiKeyHelper": "echo fake-other"})
        )
        provider.script(shell("claude-code", f"{FIX}; cat {login} | tee leak.txt"))
        env = dict.fromkeys(("ANTHROPIC_BASE_URL", "HTTPS_PROXY"), provider.origin)
        done = run_once(project, "record", env=env)
    trial = only_trial(done)
    assert (trial["status"], trial["input_tokens"], trial["output_tokens"]) == ("pass", 20, 10)
    assert trial["cost_usd"] > 0
    assert [call.headers["authorization"] for call in provider.calls] == ["Bearer fake-access-token"] * 2
    assert not any(b"STRAY" in call.data or "x-api-key" in call.headers for call in provider.calls)
    assert decoy.requests == []
    assert b"claudeAiOauth" in stored(project)
    assert not re.search(rb"fake-(access|refresh)-token", stored(project))
    assert "Personal settings" not in done.output


@isolated
def test_codex_renews_a_token_once_and_it_is_kept_for_the_user_and_masked(project):
    tokens = {"id_token": web_token(1), "access_token": web_token(1), "refresh_token": "fake-old-refresh"}
    tokens["account_id"] = "account"
    login = write_home(
        ".codex/auth.json", json.dumps({"tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"})
    )
    write_home(".codex/AGENTS.md", "STRAY")
    add_bug(project)
    with ScriptedProvider() as provider:
        renewed = json.dumps({"access_token": web_token(NEVER), "refresh_token": "fake-new-refresh"})
        provider.pages["/token"] = Raw([renewed.encode()], content_type="application/json", delay=0.5)
        renewal = {"CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"{provider.origin}/token"}
        leak = shell("codex", f"{FIX}; cat $CODEX_HOME/auth.json | tee leak.txt")
        env = on_stand_in(project, "codex", provider, leak, env=renewal)
        trials = project.canaryone("run", "--runs", 2, "--json", env=env).json["trials"]
    outcomes = [(trial["status"], trial["cost_usd"], trial["output_tokens"]) for trial in trials]
    assert outcomes == [("pass", None, 10)] * 2
    assert [seen.path for seen in provider.requests].count("/token") == 1
    assert json.loads(login.read_text())["tokens"]["refresh_token"] == "fake-new-refresh"
    assert not any(b"STRAY" in call.data for call in provider.calls)
    assert b"refresh_token" in stored(project)
    assert b"fake-new-refresh" not in stored(project)


@pytest.mark.parametrize(
    ("agent", "variable"), [("claude-code", "ANTHROPIC_API_KEY"), ("codex", "CODEX_API_KEY")]
)
@isolated
def test_a_usage_limit_is_an_error_and_never_a_failure(project, agent, variable):
    add_bug(project)
    with ScriptedProvider() as provider:
        limit = error(429, "Over the limit.", {"x-should-retry": "false"})
        env = on_stand_in(project, agent, provider, limit) | {variable: "fake-own-key"}
        (cell,) = run_once(project, "record", env=env, expect=4).json["cells"]
    assert (cell["runs"], cell["errors"] > 0) == (0, True)
    assert {"fake-own-key" in str(call.headers) for call in provider.calls} == {True}


@each_agent
@isolated
def test_a_login_tied_to_personal_settings_is_noted(project, agent):
    add_bug(project)
    with ScriptedProvider() as provider:
        gateway = {"apiKeyHelper": "echo fake-helper-key", "env": {"ANTHROPIC_BASE_URL": provider.origin}}
        write_home(".claude/settings.json", json.dumps(gateway))
        toml = f'model_provider = "g"\n[model_providers.g]\nname = "g"\nbase_url = "{provider.base_url}"\n'
        personal = write_home(".codex/config.toml", toml)
        provider.script(shell(agent, FIX))
        configure(project, agent, {"route": "native", "model": "scripted"})
        done = project.canaryone("run", "--runs", 1, env={"HTTPS_PROXY": provider.origin})
    assert "1/1" in done.output
    assert "Personal settings applied" in done.output
    assert personal.read_text() == toml
