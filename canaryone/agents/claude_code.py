"""Claude Code, headless."""

import glob
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from canaryone.agents.driver import AgentReport, Brief, Launch
from canaryone.agents.home import impersonal_environment, loopback_unproxied, real_home
from canaryone.agents.login import Login, exported, read_table
from canaryone.agents.program import PATIENCE_MS, events, refused_to_start, version_of
from canaryone.providers.tokens import Tokens

_PREFIXES = ("ANTHROPIC_", "CLAUDE", "MAX_THINKING_TOKENS", "DISABLE_PROMPT_CACHING", "ENABLE_TOOL_SEARCH")
_CREDENTIALS = ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY")
_GATEWAY = ("ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS")
_CLOUDS = tuple(
    f"CLAUDE_CODE_USE_{cloud}"
    for cloud in (
        "BEDROCK",
        "VERTEX",
        "FOUNDRY",
        "MANTLE",
        "GATEWAY",
        "ANTHROPIC_AWS",
        "ANTHROPIC_GOOGLE_CLOUD",
    )
)
_CLOUD_CREDENTIALS = (
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "ANTHROPIC_FOUNDRY_API_KEY",
)
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
_ROUTING = (*_CREDENTIALS, *_GATEWAY, *_CLOUDS, "ANTHROPIC_UNIX_SOCKET")
_MODEL_ALIASES = tuple(f"ANTHROPIC_DEFAULT_{alias}_MODEL" for alias in ("HAIKU", "SONNET", "OPUS", "FABLE"))
# Skipping permissions altogether is refused to root, and would ignore the project's `ask` rules.
_ALLOWED_TOOLS = ("Bash", "Read", "Edit", "Write", "NotebookEdit", "WebFetch", "WebSearch", "Skill", "Agent")
_INSTRUCTIONS = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/**")
_NATIVE_RETRIES = "4"


@dataclass(frozen=True)
class ClaudeCode:
    args: list[str]

    def identify(self, env: Mapping[str, str], folder: Path) -> str:
        return f"claude-code {version_of('claude', '@anthropic-ai/claude-code', env, folder)}"

    def launch(self, brief: Brief) -> Launch:
        login = Login() if brief.base_url else _own_login(brief)
        env = _environment(brief, login)
        settings = brief.scratch / "claude-settings.json"
        settings.write_text(json.dumps(_settings(brief, login, env)))
        command = [
            "claude",
            "--print",
            "--output-format=stream-json",
            "--verbose",
            "--no-session-persistence",
        ]
        command += ["--permission-mode=acceptEdits", f"--settings={settings}"]
        command += [f"--setting-sources={'user,project' if login.personal else 'project'}"]
        if brief.model:
            command += [f"--model={brief.model}"]
        notes = login.notes("Claude Code", "CLAUDE_CODE_OAUTH_TOKEN (from `claude setup-token`)")
        return Launch([*command, *self.args], env, brief.prompt.encode(), notes, login)

    def report(self, launch: Launch, returncode: int | None, stdout: bytes, stderr: bytes) -> AgentReport:
        seen = list(events(stdout))
        if not seen:
            return refused_to_start("claude", returncode, stderr)
        if results := [event for event in seen if event.get("type") == "result"]:
            return _read_result(results[-1])
        if seen[-1].get("subtype") == "api_retry":
            return AgentReport(error=f"Claude Code was still retrying an API error: {seen[-1].get('error')}")
        return AgentReport()


def _own_login(brief: Brief) -> Login:
    """The login that Claude Code would use in the user's shell; failing that, a key that we hold."""
    chosen = brief.env.get("CLAUDE_CONFIG_DIR")
    folder = Path(chosen) if chosen else real_home(brief) / ".claude"
    file = Path(brief.env.get("CLAUDE_SECURESTORAGE_CONFIG_DIR") or folder) / ".credentials.json"
    gateway, credentials = exported(brief.keys, *_GATEWAY), exported(brief.keys, *_CREDENTIALS)
    if exported(brief.keys, *_CLOUDS):
        return Login(exported(brief.keys, *_CLOUD_CREDENTIALS), personal=True)
    settings = read_table(folder / "settings.json")
    if settings.get("apiKeyHelper") or any(name in _ROUTING for name in settings.get("env") or ()):
        return Login(gateway | credentials, file, personal=True)
    if credentials:
        return Login(gateway | credentials)
    if token := brief.keys.get("CLAUDE_CODE_OAUTH_TOKEN"):
        return Login(gateway | {token.variable: token.value})
    if "claudeAiOauth" in read_table(file):
        return Login(gateway, file)
    # A key in .env is often the app's. Someone who has logged in does not expect it to be billed.
    account = read_table((folder if chosen else real_home(brief)) / ".claude.json")
    if not account.keys() & {"oauthAccount", "primaryApiKey"} and (
        key := brief.keys.get("ANTHROPIC_API_KEY")
    ):
        return Login(gateway | {key.variable: key.value})
    return Login(gateway, file, personal=True)


def _environment(brief: Brief, login: Login) -> dict[str, str]:
    if login.personal:
        env = dict(brief.env)
    else:
        env = impersonal_environment(brief, _PREFIXES)
        env["CLAUDE_CONFIG_DIR"] = f"{env['HOME']}/.claude"
        if login.file:
            # Renewing a token spends the old one, so a copy of the file would log the user out.
            env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = str(login.file.parent)
    env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "ENABLE_CLAUDEAI_MCP_SERVERS": "false"}
    if not brief.base_url:
        return {"CLAUDE_CODE_MAX_RETRIES": _NATIVE_RETRIES} | env | login.variables
    env = {name: value for name, value in env.items() if name not in _ROUTING}
    if brief.model and "claude" not in brief.model:
        # Deferred tools and context edits need Anthropic's own models.
        env.setdefault("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "1")
    return env | _through_proxy(brief)


def _through_proxy(brief: Brief) -> dict[str, str]:
    return {
        "ANTHROPIC_BASE_URL": brief.base_url or "",
        "ANTHROPIC_API_KEY": brief.key or "",
        "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",
        # It changes the start of each prompt, which defeats other providers' caches.
        "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "API_TIMEOUT_MS": str(PATIENCE_MS),
        "CLAUDE_STREAM_IDLE_TIMEOUT_MS": str(PATIENCE_MS),
        **loopback_unproxied(brief.env),
        **(dict.fromkeys(_MODEL_ALIASES, brief.model) if brief.model else {}),
    }


def _settings(brief: Brief, login: Login, env: Mapping[str, str]) -> dict[str, Any]:
    """These outrank the project's settings, whose `env` outranks the process's own."""
    above = {*brief.root.parents, *brief.root.resolve().parents}
    settings: dict[str, Any] = {
        "env": {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_ENABLE_TELEMETRY": "0"},
        "permissions": {"allow": [*_ALLOWED_TOOLS, *_mcp_rules(brief)]},
        "claudeMdExcludes": [
            str(Path(glob.escape(str(folder)), name)) for folder in sorted(above) for name in _INSTRUCTIONS
        ],
    }
    if not login.personal:
        # The file must not hold a real key, so the credential in use is left to the environment.
        pinned = [
            name
            for name in (*_ROUTING, *_PROXIES)
            if name not in login.variables.keys() - {"ANTHROPIC_BASE_URL"}
        ]
        settings["env"] |= {name: env.get(name, "") for name in pinned}
        settings["apiKeyHelper"] = ""
    if brief.base_url:
        settings["env"] |= _through_proxy(brief)
        # It runs on Anthropic's servers, so lanes could not be compared.
        settings["permissions"]["deny"] = ["WebSearch"]
    return settings


def _mcp_rules(brief: Brief) -> list[str]:
    """No rule allows every server, so each of the project's is named."""
    folders = [folder for folder in (brief.cwd, *brief.cwd.parents) if folder.is_relative_to(brief.root)]
    names = [name for folder in folders for name in read_table(folder / ".mcp.json").get("mcpServers") or ()]
    return [f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', str(name))}" for name in names]


def _read_result(result: dict[str, Any]) -> AgentReport:
    text = str(result.get("result") or "")
    usage = result.get("modelUsage") or {}
    # A failed API call still says `subtype: success`.
    gave_up = str(result.get("subtype")).startswith("error_max_")
    failed = bool(result.get("is_error")) and not gave_up
    reason = text or "; ".join(map(str, result.get("errors") or ())) or str(result.get("subtype"))
    # For a model that it does not know, Claude Code quotes the price of another.
    priced = bool(usage) and all(entry.get("costBasis") != "unknown" for entry in usage.values())
    buckets = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")
    return AgentReport(
        answer="" if failed else text,
        error=f"Claude Code reported: {reason}" if failed else None,
        gave_up=f"Claude Code gave up: {reason}" if gave_up else None,
        cost_usd=result.get("total_cost_usd") if priced else None,
        tokens=Tokens(*(sum(entry.get(name, 0) for entry in usage.values()) for name in buckets))
        if usage
        else None,
        models=sorted(usage),
    )
