"""What a driver sets up and reads back, with no agent running."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.briefs import brief, write_home

from canaryone.agents import Agent, driver_for
from canaryone.agents.driver import Launch
from canaryone.errors import CannotRun
from canaryone.model.usage import Tokens

CLAUDE, CODEX = driver_for(Agent(name="claude-code")), driver_for(Agent(name="codex"))
PROXY = "http://127.0.0.1:1/t/x"
both = pytest.mark.parametrize("driver", [CLAUDE, CODEX], ids=["claude-code", "codex"])

CLAUDE_FILE = {".claude/.credentials.json": '{"claudeAiOauth": {"accessToken": "fake-stored"}}'}
CLAUDE_KEYCHAIN = {".claude.json": '{"oauthAccount": {}}'}
CLAUDE_GATEWAY = {".claude/settings.json": '{"env": {"ANTHROPIC_AUTH_TOKEN": "fake-gateway"}}'}
CODEX_FILE = {".codex/auth.json": '{"tokens": {"access_token": "fake-stored", "account_id": "me"}}'}
CODEX_KEYRING = {".codex/config.toml": 'cli_auth_credentials_store = "keyring"'}
CODEX_GATEWAY = {".codex/config.toml": 'model_provider = "g"\n[model_providers.g]\nenv_key = "G_KEY"'}
DOTENV = {"ANTHROPIC_API_KEY": "fake-dotenv", "OPENAI_API_KEY": "fake-dotenv"}
BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_SESSION_TOKEN": "fake-aws"}


def report(driver, *events, returncode=0):
    lines = [event if isinstance(event, bytes) else json.dumps(event).encode() for event in events]
    return driver.report(Launch([], {}, b""), returncode, b"\n".join(lines), b"its last words")


@both
def test_the_prompt_is_on_stdin_only(driver, tmp_path):
    launch = driver.launch(brief(tmp_path, "--secret-plan", base_url=PROXY))
    assert launch.stdin == b"--secret-plan"
    assert "secret-plan" not in " ".join(launch.command)


@pytest.mark.parametrize(("driver", "name"), [(CLAUDE, "CLAUDE_CODE_EFFORT_LEVEL"), (CODEX, "CODEX_EXAMPLE")])
def test_the_agents_variables_come_from_the_task_and_not_the_shell(driver, name, tmp_path):
    assert name not in driver.launch(brief(tmp_path, base_url=PROXY, shell={name: "x"})).env
    assert driver.launch(brief(tmp_path, base_url=PROXY, task_env={name: "x"})).env[name] == "x"


@both
def test_a_proxied_lane_gets_no_login(driver, tmp_path):
    for name, text in (CLAUDE_FILE | CODEX_FILE).items():
        write_home(name, text)
    trial = brief(tmp_path, base_url=PROXY, shell={"CODEX_API_KEY": "fake-shell"}, dotenv=DOTENV)
    launch = driver.launch(trial)
    assert "fake-" not in json.dumps(launch.env)
    assert str(Path.home()) not in json.dumps(launch.env)
    assert not [path for path in trial.scratch.rglob("*") if path.is_symlink()]


@pytest.mark.parametrize(
    ("driver", "home", "shell", "secrets", "personal"),
    [
        (CLAUDE, CLAUDE_FILE, {"ANTHROPIC_API_KEY": "fake-shell"}, ["fake-shell"], False),
        (CLAUDE, CLAUDE_FILE, {}, ["fake-stored"], False),
        (CLAUDE, CLAUDE_FILE, {"CLAUDE_CODE_USE_BEDROCK": "0"}, ["fake-stored"], False),
        (CLAUDE, {}, {}, ["fake-dotenv"], False),
        (CLAUDE, CLAUDE_KEYCHAIN, {}, [], True),
        (CLAUDE, CLAUDE_GATEWAY, {}, ["fake-gateway"], True),
        (CLAUDE, {}, BEDROCK, ["fake-aws"], True),
        (CODEX, CODEX_FILE, {"CODEX_API_KEY": "fake-shell"}, ["fake-shell"], False),
        (CODEX, CODEX_FILE, {"OPENAI_API_KEY": "fake-shell"}, ["fake-stored"], False),
        (CODEX, {}, {}, ["fake-dotenv"], False),
        (CODEX, CODEX_KEYRING, {}, [], True),
        (CODEX, CODEX_GATEWAY, {"G_KEY": "fake-gateway"}, ["fake-gateway"], True),
    ],
)
def test_native_takes_the_login_that_the_agent_would(driver, home, shell, secrets, personal, tmp_path):
    for name, text in home.items():
        write_home(name, text)
    trial = brief(tmp_path, shell=shell, dotenv=DOTENV)
    launch = driver.launch(trial)
    assert launch.secrets == secrets
    assert {value for value in launch.env.values() if value.startswith("fake-")} <= set(secrets)
    assert launch.env["HOME"] != os.environ["HOME"]
    assert ["Personal settings applied" in note for note in launch.notes] == [True] * personal
    written = [
        path.read_text() for path in trial.scratch.rglob("*") if path.is_file() and not path.is_symlink()
    ]
    assert "fake-" not in " ".join([*written, *launch.command])


def test_a_gateways_token_goes_only_to_that_gateway(tmp_path):
    shell = {"ANTHROPIC_BASE_URL": PROXY, "ANTHROPIC_AUTH_TOKEN": "fake-shell"}
    assert CLAUDE.launch(brief(tmp_path, shell=shell)).env.items() >= shell.items()


@pytest.mark.parametrize(
    ("script", "message"),
    [(None, "not on the PATH"), ("echo broken install >&2; exit 1", "broken install")],
)
@both
def test_a_missing_or_broken_agent_says_how_to_install_it(driver, script, message, project):
    for program in ("claude", "codex") if script else ():
        project.write(program, f"#!/bin/sh\n{script}", executable=True)
    with pytest.raises(CannotRun, match=f"{message}.*npm install -g @"):
        driver.identify({"PATH": str(project.root)}, project.root)


def test_claude_codes_result_is_found_after_cut_output():
    usage = {"inputTokens": 1, "cacheReadInputTokens": 2, "cacheCreationInputTokens": 3, "outputTokens": 4}
    result = {"type": "result", "result": "ok", "total_cost_usd": 0.5, "modelUsage": {"a": usage, "b": usage}}
    read = report(CLAUDE, b'{"type": "assis', b"[... cut ...]", b'\xff"}', result)
    assert (read.answer, read.cost_usd, read.tokens, read.models) == (
        "ok",
        0.5,
        Tokens(2, 4, 6, 8),
        ["a", "b"],
    )


def test_claude_codes_guess_at_a_price_is_unknown():
    result = {"type": "result", "total_cost_usd": 0.5, "modelUsage": {"kimi": {"costBasis": "unknown"}}}
    assert report(CLAUDE, result).cost_usd is None


def test_codex_counts_cached_tokens_inside_its_input():
    usage = {"input_tokens": 10, "cached_input_tokens": 2, "cache_write_input_tokens": 3, "output_tokens": 4}
    read = report(
        CODEX, {"type": "error", "message": "a warning"}, {"type": "turn.completed", "usage": usage}
    )
    assert (read.tokens, read.cost_usd, read.error) == (Tokens(5, 2, 3, 4), None, None)


@pytest.mark.parametrize(
    ("driver", "retrying"),
    [
        (CLAUDE, {"type": "system", "subtype": "api_retry", "error": "overloaded"}),
        (CODEX, {"type": "error", "message": "Reconnecting: overloaded"}),
    ],
)
def test_a_timeout_during_retries_is_an_error_and_during_work_is_not(driver, retrying):
    assert "overloaded" in report(driver, retrying, returncode=None).error
    assert report(driver, retrying, {"type": "assistant"}, returncode=None).error is None


@both
@given(st.lists(st.binary() | st.binary().map(lambda rest: b"{" + rest)))
def test_garbage_is_never_an_answer(driver, lines):
    assert report(driver, *lines, returncode=1).answer == ""


def test_claude_code_keeps_the_start_of_its_prompts_cacheable_on_a_proxied_lane(tmp_path):
    trial = brief(tmp_path, base_url=PROXY)
    launch = CLAUDE.launch(trial)
    pinned = json.loads((trial.scratch / "claude-settings.json").read_text())["env"]
    assert launch.env["CLAUDE_CODE_ATTRIBUTION_HEADER"] == pinned["CLAUDE_CODE_ATTRIBUTION_HEADER"] == "0"
