"""The environment of a coding agent: the user's toolchains, and nothing else of theirs."""

from pathlib import Path

from canaryone.agents.driver import AgentInput

# Shims, package managers and browsers look for these under HOME.
_TOOLCHAINS = """
    .asdf .bun .cargo .conda .condarc .deno .dotnet .gem .ghcup .gradle .jenv .m2 .nodenv .npm .npmrc .nuget
    .nvm .opam .pip .pub-cache .pyenv .rbenv .rustup .rvm .sdkman .tool-versions .volta .yarn .yarnrc.yml go
    .cache/Cypress .cache/go-build .cache/ms-playwright .cache/node .cache/pip .cache/puppeteer .cache/uv
    .config/go .config/mise .config/pip .config/uv .docker/cli-plugins
    .local/lib .local/share/mise .local/share/pnpm .local/share/uv .local/state/mise
    Library/Caches/ms-playwright Library/Python Library/pnpm
"""
# The user's own git settings could sign, run hooks or hand out credentials.
_GIT_CONFIG = "[user]\n\tname = canaryone\n\temail = agent@canaryone.invalid\n"


def real_home(given: AgentInput) -> Path:
    return Path(given.env.get("HOME") or Path.home())


def fresh_variables(given: AgentInput, prefixes: tuple[str, ...]) -> dict[str, str]:
    """A fresh HOME, and no inherited variable with one of the agent's prefixes."""
    env = {
        name: value
        for name, value in given.env.items()
        if name in given.declared or not name.startswith(prefixes)
    }
    return env | {"HOME": str(_fresh_home(given))}


def _fresh_home(given: AgentInput) -> Path:
    home, real = given.scratch / "home", real_home(given)
    home.mkdir(mode=0o700)
    (home / ".gitconfig").write_text(_GIT_CONFIG)
    for name in _TOOLCHAINS.split():
        if (real / name).exists():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).symlink_to(real / name)
    return home
