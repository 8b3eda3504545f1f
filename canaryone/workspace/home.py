"""The home folder of a trial: the user's toolchains and registry settings, and nothing else of theirs."""

# Unlike Path's, these tests do not raise for a folder that is closed to the user.
# ruff: noqa: PTH110

import os
import stat
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from canaryone import disk
from canaryone.config.keys import Masker
from canaryone.process.sandbox import is_below, resolved
from canaryone.workspace import logins, tool_settings
from canaryone.workspace.cache_variables import CacheVariable, cache_variables
from canaryone.workspace.caches import PackageCaches

# Shims and browsers look for these under HOME. Where a tool keeps logins or caches beside its programs,
# only the programs are named. With `/*`, each entry has its own link, so that a trial can add another.
_TOOLCHAINS = """
    .asdf .fnm .ghcup .jenv .nodenv .nvm .opam .pyenv .rbenv .rustup .rvm .sdkman .tool-versions .volta
    .bun/bin .bun/install/global .cargo/bin/* .conda/envs .deno/bin .dotnet/tools .gem/ruby .gradle/jdks
    .pub-cache/bin .yarn/bin go/bin/* .docker/cli-plugins
    .cache/Cypress/* .cache/ms-playwright/* .cache/node/corepack/v1/*/* .cache/puppeteer/*/*
    .local/bin/* .local/lib/* .local/pipx/venvs .local/share/fnm .local/share/mise .local/share/pipx/venvs
    .local/share/uv/python .local/share/uv/tools/* .local/state/mise/trusted-configs
    Library/Caches/Cypress/* Library/Caches/ms-playwright/* Library/Python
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
# These hold models and browsers, which serve read-only as well.
_DOWNLOADED = ("CYPRESS_CACHE_FOLDER", "PUPPETEER_CACHE_DIR", "HF_HOME")
# npm reads either case, and would have two values to choose from. With the other, git would read one file.
_DROPPED = ("NPM_CONFIG_CACHE", "GIT_CONFIG_GLOBAL")
# The user's own git settings could sign, run hooks or hand out credentials.
_GIT_IDENTITY = "[user]\n\tname = canaryone\n\temail = agent@canaryone.invalid\n"
_PNPM = ".config/pnpm/rc"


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

    def __init__(
        self, users: UsersHome, checkout: Path, caches: PackageCaches, allowed: Iterable[Path], masker: Masker
    ) -> None:
        self._users, self._checkout, self._caches, self._allowed = users, checkout, caches, list(allowed)
        self._masker, self._masking = masker, threading.Lock()
        self.toolchains = users.toolchains()
        self._in_checkout = {
            name: real
            for name, path in self.toolchains.items()
            if (real := Path(os.path.realpath(path))).is_relative_to(checkout)
        }
        self._opened: dict[str, Path] = {}
        for path in self._allowed:
            if (name := users.name_of(path)) == ".":
                self._opened |= {entry.name: entry for entry in path.iterdir()}
            elif name and os.path.lexists(path):
                self._opened[name] = path

    def furnish(self, home: Path, for_prepare: bool) -> list[Path]:
        """Returns the links that it made."""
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
        for name in tool_settings.FILES:
            with suppress(OSError):
                content = self._users.real(name).read_bytes()
                if for_prepare:
                    _write(home, name, content)
                elif copy := tool_settings.safe_copy(name, content):
                    _write(home, name, copy.content)
        _keep_pnpm_from_linking(home)
        if for_prepare:
            self._lend_logins(home)
        return [home / name for name, facts in disk.walk(str(home)) if stat.S_ISLNK(facts.st_mode)]

    def point_at_copies(self, home: Path, worktree: Path) -> None:
        """A tool that is part of the checkout is the trial's own copy of it, unless git ignores it."""
        for name, real in self._in_checkout.items():
            if name not in self._opened and _is_inside(home, name) and (home / name).is_symlink():
                copy = worktree / real.relative_to(self._checkout)
                (home / name).unlink()
                (home / name).symlink_to(copy if os.path.exists(copy) else self.toolchains[name])

    def mask_secrets(self, home: Path | None, with_logins: bool) -> None:
        """Those in a fresh home folder's settings, or else in the user's."""
        found = logins.secrets_of(home.joinpath if home else self._users.real, with_logins)
        with self._masking:
            self._masker.add_secrets(("password", secret) for secret in found)

    def after_prepare(self, home: Path) -> None:
        """Take back the user's logins, and any that `prepare` stored. What it installed stays."""
        for name in [*logins.LENT, logins.USERS_GIT]:
            if name not in self._opened and _is_inside(home, name):
                disk.remove(str(home / name))
        for name in tool_settings.FILES:
            if name not in self._opened and _is_inside(home, name) and (file := home / name).is_file():
                copy = tool_settings.safe_copy(name, file.read_bytes())
                file.unlink()
                if copy:
                    file.write_bytes(copy.content)
        _keep_pnpm_from_linking(home)

    def moved_caches(self, env: Mapping[str, str]) -> dict[CacheVariable, str]:
        """Each one's place in a fresh home folder."""
        return {
            cache: self._own_place(cache.path) or f".caches/{cache.name.lower()}/{cache.path.name}"
            for cache in cache_variables(env)
            if cache.name not in _MOVED and not self._is_open(cache.path)
        }

    def variables(self, env: Mapping[str, str], home: Path, temporary: Path, slot: Path) -> dict[str, str]:
        """`env`, with each place in which programs keep state moved into the slot."""
        moved = {}
        for cache, place in self.moved_caches(env).items():
            if not cache.path.is_relative_to(slot):
                moved[cache.name] = f"{cache.scheme}{home / place}"
                # A program that could write its cache file before does not expect to make its folder.
                with suppress(OSError):
                    _is_free(home, place)
        opened = [name for name in _DOWNLOADED if name in env and self._is_open(Path(env[name]))]
        moved |= {
            name: str(home / place)
            for name, place in _MOVED.items()
            if (name in env or name in _XDG) and name not in opened
        }
        moved |= {name: str(temporary) for name in ("TMP", "TEMP") if name in env}
        # Java asks the system for both folders, and ignores HOME and TMPDIR.
        java = f'"-Duser.home={home}" "-Djava.io.tmpdir={temporary}" {env.get("JAVA_TOOL_OPTIONS", "")}'
        moved |= {"JAVA_TOOL_OPTIONS": java.strip(), "npm_config_cache": str(home / ".npm")}
        moved |= {"HOME": str(home), "TMPDIR": str(temporary), **self._caches.variables()}
        return {name: value for name, value in (dict(env) | moved).items() if name not in _DROPPED}

    def _own_place(self, path: Path) -> str | None:
        """Its usual place in the home folder, unless a link there leads back to the user's."""
        name = self._users.name_of(path)
        return None if not name or is_below(Path(name), map(Path, self._opened | self.toolchains)) else name

    def _is_open(self, path: Path) -> bool:
        """A folder above the checkout or the home folder does not open those two."""
        real, *_ = resolved([path])
        private = [top for top in resolved([self._checkout, self._users.folder]) if real.is_relative_to(top)]
        above = [allowed for allowed in resolved(self._allowed) if real.is_relative_to(allowed)]
        return path.is_absolute() and any(all(is_below(each, [top]) for top in private) for each in above)

    def _lend_logins(self, home: Path) -> None:
        for name in logins.LENT:
            if os.path.exists(self._users.real(name)):
                _link(home, name, self._users.real(name))
        files = (self._users.real(name) for name in (logins.USERS_GIT, ".gitconfig"))
        quoted = (str(file).replace("\\", "\\\\").replace('"', '\\"') for file in files)
        includes = "".join(f'[include]\n\tpath = "{file}"\n' for file in quoted)
        _write(home, logins.USERS_GIT, os.fsencode(includes))


def _keep_pnpm_from_linking(home: Path) -> None:
    """Hard links into the shared store would join the slots' files. Older pnpm reads only this file."""
    if _is_inside(home, _PNPM) and not (home / _PNPM).is_symlink():
        (home / _PNPM).parent.mkdir(parents=True, exist_ok=True)
        with (home / _PNPM).open("a") as settings:
            settings.write("\npackage-import-method=clone-or-copy\n")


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
