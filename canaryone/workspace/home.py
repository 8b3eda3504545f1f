"""The home folder of a trial: the user's toolchains and registry settings, and nothing else of theirs."""

# Unlike Path's, these tests do not raise for a folder that is closed to the user.
# ruff: noqa: PTH110, PTH112, PTH113

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from canaryone import disk
from canaryone.process.sandbox import is_below
from canaryone.workspace.caches import PackageCaches

# Shims and browsers look for these under HOME. Where a tool keeps logins or caches beside its programs,
# only the programs are named. With `/*`, each entry has its own link, so that a trial can add another.
_TOOLCHAINS = """
    .asdf .fnm .ghcup .jenv .nodenv .nvm .opam .pyenv .rbenv .rustup .rvm .sdkman .tool-versions .volta
    .bun/bin .bun/install/global .cargo/bin/* .conda/envs .deno/bin .dotnet/tools .gem/ruby .gradle/jdks
    .pub-cache/bin .yarn/bin go/bin/* .docker/cli-plugins .config/mise
    .cache/Cypress/* .cache/ms-playwright/* .cache/node/corepack/v1/*/* .cache/puppeteer/*/*
    .local/bin/* .local/lib/* .local/pipx/venvs .local/share/fnm .local/share/mise .local/share/pipx/venvs
    .local/share/uv/python .local/share/uv/tools/* .local/state/mise/trusted-configs
    Library/Caches/Cypress/* Library/Caches/ms-playwright/* Library/Python
"""
# They name registries and mirrors. They are copied, so that a trial can change its own.
_SETTINGS = """
    .bunfig.toml .cargo/config.toml .condarc .config/go/env .config/pip/pip.conf .config/pnpm/rc
    .config/pypoetry/config.toml .config/uv/uv.toml .gemrc .gradle/gradle.properties .m2/settings.xml
    .npmrc .pip/pip.conf .yarnrc .yarnrc.yml
"""
# `prepare` runs before any model has had a say, and may need private packages.
_LOGINS = """
    .aws .cargo/credentials.toml .config/gcloud .config/gh .config/pypoetry/auth.toml .docker/config.json
    .gem/credentials .git-credentials .netrc .ssh
"""
_XDG = {
    "XDG_CACHE_HOME": ".cache",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
    "XDG_RUNTIME_DIR": ".run",
}
# Each moves something out of the home folder. The more exact comes first.
_MOVED = {
    "PIP_CONFIG_FILE": ".config/pip/pip.conf",
    "UV_CONFIG_FILE": ".config/uv/uv.toml",
    "NPM_CONFIG_USERCONFIG": ".npmrc",
    "npm_config_userconfig": ".npmrc",
    "CARGO_HOME": ".cargo",
    "GRADLE_USER_HOME": ".gradle",
    "GOMODCACHE": "go/pkg/mod",
    "GOBIN": "go/bin",
    "GOPATH": "go",
    "BUN_INSTALL": ".bun",
    "PNPM_HOME": ".local/share/pnpm",
    "UV_TOOL_DIR": ".local/share/uv/tools",
    "GIT_CONFIG_GLOBAL": ".gitconfig",
    "CYPRESS_CACHE_FOLDER": ".cache/Cypress",
    "PUPPETEER_CACHE_DIR": ".cache/puppeteer",
    "HF_HOME": ".cache/huggingface",
    **_XDG,
}
# npm reads either case, and would have two values to choose from. With the other, git would read one file.
_DROPPED = ("NPM_CONFIG_CACHE", "GIT_CONFIG_GLOBAL")
# The user's own git settings could sign, run hooks or hand out credentials.
_GIT_IDENTITY = "[user]\n\tname = canaryone\n\temail = agent@canaryone.invalid\n"
_PNPM = ".config/pnpm/rc"
_USERS_GIT = ".config/git/config"

_SECRET_WORD = rb"(?:auth|authident|token|password|passphrase|secret|key)"
# A reference like ${NPM_TOKEN} stays: it works only for those who are given the variable.
_CREDENTIALS = re.compile(
    rb"<(password|passphrase)>[^<$]*</\1>"
    rb"|(?<=://)[^/\s@$]+@"
    rb"|^[^\n=]*?" + _SECRET_WORD + rb"""["']?[ \t]*(?:=|:[ \t]|[ \t]")(?![^\n]*\$\{)[^\n]*"""
    rb"""|\b(?:token|password)[ \t]*=[ \t]*"[^"$]*",?""",
    re.IGNORECASE | re.MULTILINE,
)


class UsersHome:
    """The real home folder, and how a fresh one is made from it."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.folder = Path(env.get("HOME") or Path.home())
        self._moved = {
            variable: Path(env[variable].split(":")[0])
            for variable in _MOVED
            if env.get(variable, "").startswith("/")
        }

    def real(self, name: str) -> Path:
        """Where the user has what a trial has at `~/name`."""
        for variable, place in self._moved.items():
            if Path(name).is_relative_to(_MOVED[variable]):
                return place / Path(name).relative_to(_MOVED[variable])
        return self.folder / name

    def name_of(self, path: Path) -> str | None:
        """The reverse of `real`. None for a path that is no part of the home folder."""
        places = [*((_MOVED[key], place) for key, place in self._moved.items()), ("", self.folder)]
        found = (Path(name, path.relative_to(place)) for name, place in places if path.is_relative_to(place))
        return next(map(str, found), None)

    def xdg_folders(self) -> list[Path]:
        return [place for variable, place in self._moved.items() if variable in _XDG]

    def toolchains(self) -> dict[str, Path]:
        found = {}
        for pattern in _TOOLCHAINS.split():
            name, _, below = pattern.partition("/*")
            top = self.real(name)
            with suppress(OSError):
                if name == pattern and top.exists():
                    found[name] = top
                # Hidden entries are locks and records, which an installer must be able to write.
                for path in top.glob(f"[!.]*{below}") if name != pattern else ():
                    found[f"{name}/{path.relative_to(top)}"] = path
        return found


class FreshHomes:
    """What the home folders of one run's slots are made of."""

    def __init__(self, users: UsersHome, caches: PackageCaches, allowed: Iterable[Path]) -> None:
        self._users, self._caches, self._allowed = users, caches, list(allowed)
        self.toolchains = users.toolchains()
        self._opened: dict[str, Path] = {}
        for path in self._allowed:
            if (name := users.name_of(path)) == ".":
                self._opened |= {entry.name: entry for entry in path.iterdir()}
            elif name and os.path.lexists(path):
                self._opened[name] = path

    def furnish(self, home: Path, for_prepare: bool) -> None:
        home.mkdir(mode=0o700)
        # Whatever comes first holds its place, and so what the user has allowed outranks the rest.
        for name, target in sorted(self._opened.items()):
            _link(home, name, target)
        for name, target in (self._caches.links() | self.toolchains).items():
            _link(home, name, target)
        for name in _XDG.values():
            if _is_free(home, name):
                (home / name).mkdir(mode=0o700)
        _write(home, ".gitconfig", _GIT_IDENTITY.encode())
        for name in _SETTINGS.split():
            with suppress(OSError):
                text = self._users.real(name).read_bytes()
                _write(home, name, text if for_prepare else _CREDENTIALS.sub(b"", text))
        if _is_inside(home, _PNPM) and not (home / _PNPM).is_symlink():
            # Hard links into the shared store would join the slots' files. Older pnpm reads only this.
            (home / _PNPM).parent.mkdir(exist_ok=True)
            with (home / _PNPM).open("a") as settings:
                settings.write("\npackage-import-method=clone-or-copy\n")
        if for_prepare:
            self._lend_logins(home)

    def after_prepare(self, home: Path) -> None:
        """Take the user's logins back. What `prepare` installed or set stays."""
        for name in [*_LOGINS.split(), _USERS_GIT]:
            if name not in self._opened and _is_inside(home, name) and not disk.is_folder(str(home / name)):
                (home / name).unlink(missing_ok=True)
        for name in _SETTINGS.split():
            if _is_inside(home, name) and (file := home / name).is_file() and not file.is_symlink():
                file.write_bytes(_CREDENTIALS.sub(b"", file.read_bytes()))

    def variables(self, env: Mapping[str, str], home: Path, temporary: Path, slot: Path) -> dict[str, str]:
        """`env`, with each place in which programs keep state moved into the slot."""
        caches = {name: Path(value) for name, value in env.items() if "CACHE" in name.upper()}
        moved = {
            name: str(home / (self._users.name_of(path) or f".cache/{name.lower()}"))
            for name, path in caches.items()
            if _may_be_a_folder(path) and not is_below(path, [slot, *self._allowed])
        }
        moved |= {name: str(home / place) for name, place in _MOVED.items() if name in env or name in _XDG}
        moved |= {name: str(temporary) for name in ("TMP", "TEMP") if name in env}
        # Java asks the system for both folders, and ignores HOME and TMPDIR.
        java = f'"-Duser.home={home}" "-Djava.io.tmpdir={temporary}" {env.get("JAVA_TOOL_OPTIONS", "")}'
        moved |= {"JAVA_TOOL_OPTIONS": java.strip(), "npm_config_cache": str(home / ".npm")}
        moved |= {"HOME": str(home), "TMPDIR": str(temporary), **self._caches.variables()}
        return {name: value for name, value in (dict(env) | moved).items() if name not in _DROPPED}

    def _lend_logins(self, home: Path) -> None:
        for name in _LOGINS.split():
            if os.path.exists(self._users.real(name)):
                _link(home, name, self._users.real(name))
        files = (self._users.real(name) for name in (_USERS_GIT, ".gitconfig"))
        quoted = (str(file).replace("\\", "\\\\").replace('"', '\\"') for file in files)
        _write(home, _USERS_GIT, os.fsencode("".join(f'[include]\n\tpath = "{file}"\n' for file in quoted)))


def _may_be_a_folder(path: Path) -> bool:
    """As opposed to a file, or to a setting like CACHE_PREFIX=/api."""
    if not path.is_absolute() or os.path.isfile(path):
        return False
    return any(os.path.isdir(each) for each in (path, *path.parents) if each != each.parent)


def _is_inside(home: Path, name: str) -> bool:
    """No link leads to it, so a change there is no change to the user's files."""
    return os.path.realpath((home / name).parent) == str((home / name).parent)


def _is_free(home: Path, name: str) -> bool:
    """If so, its folder is made."""
    if not _is_inside(home, name) or os.path.lexists(home / name):
        return False
    (home / name).parent.mkdir(parents=True, exist_ok=True)
    return True


def _link(home: Path, name: str, target: Path) -> None:
    if _is_free(home, name):
        (home / name).symlink_to(target)


def _write(home: Path, name: str, content: bytes) -> None:
    if _is_free(home, name):
        (home / name).write_bytes(content)
