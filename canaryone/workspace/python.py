"""A virtualenv of the slot's own. It sees the user's packages, and takes whatever a trial installs."""

import json
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import PathDistribution
from pathlib import Path
from urllib.parse import unquote, urlsplit

from canaryone.errors import SetupFailed
from canaryone.process.sandbox import resolved

_PROBE = """
import sys
del sys.path[0]  # The project may have a json.py.
import json, site, sysconfig
for name, module in list(sys.modules.items()):
    if name.startswith("__editable__"):
        sys.path += getattr(module, "MAPPING", {}).values()
sites, scripts = site.getsitepackages(), [sysconfig.get_path("scripts")]
if site.ENABLE_USER_SITE:
    sites.insert(0, site.getusersitepackages())
    scripts.append(site.getuserbase() + "/bin")
print("\\n" + json.dumps([sys.executable, sites, scripts, [sys.prefix, sys.base_prefix], sys.path]))
"""
_PIP = re.compile(r"pip[\d.]*")


@dataclass(frozen=True)
class UserPython:
    """The Python that `python` or `python3` means in the user's shell."""

    executable: str
    sites: list[str]
    scripts: dict[str, str]
    """The commands that its packages installed."""
    other_pip: list[str]
    """A pip that belongs to another Python, and would install there."""
    prefixes: list[str]
    imports: list[str]
    """Its search path, with the folders of editable installs."""

    @classmethod
    def find(cls, env: Mapping[str, str], folder: Path) -> "UserPython | None":
        search = env.get("PATH", "")
        # The first folder that has either name wins: a system's `python` may be an older one.
        found = (
            shutil.which(name, path=place) for place in search.split(":") for name in ("python3", "python")
        )
        if not (command := next(filter(None, found), None)):
            return None
        # The folder matters to version managers such as pyenv.
        probe = subprocess.run(
            [command, "-B", "-E", "-c", _PROBE],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if probe.returncode:
            return None
        executable, sites, folders, prefixes, imports = json.loads(probe.stdout.splitlines()[-1])
        homes = [Path(executable).parent, *map(Path, folders)]
        scripts = _scripts(executable, homes, {*homes, Path(command).parent}, search)
        other_pip = [] if {"pip", "pip3"} <= scripts.keys() else _other_pip(env, folder)
        return cls(executable, sites, scripts, other_pip, prefixes, imports)

    @cached_property
    def local_installs(self) -> dict[str, str]:
        """Each package or module that was installed as a copy of a folder, and that folder."""
        folders: dict[str, str] = {}
        for record in (
            path for site in self.sites for path in Path(site).glob("*.dist-info/direct_url.json")
        ):
            origin = json.loads(record.read_bytes())
            if "dir_info" in origin and not origin["dir_info"].get("editable"):
                folder = Path(unquote(urlsplit(origin["url"]).path), origin.get("subdirectory", ""))
                folders |= dict.fromkeys(_outermost_modules(PathDistribution(record.parent)), str(folder))
        return folders

    def files(self, checkout: Path) -> list[Path]:
        """What it needs to read. The project's own code is imported from the trial's copy instead."""
        outside = [path for path in resolved(self.imports) if not path.is_relative_to(checkout)]
        # A prefix may be ~/.local, which holds much else.
        parts = ("bin", "include", "lib", "lib64", "pyvenv.cfg")
        installed = [Path(prefix, part) for prefix in self.prefixes for part in parts]
        return [*outside, *installed, *map(Path, [*self.sites, *self.scripts.values()])]

    def make_virtualenv(self, folder: Path, hook: Path) -> None:
        made = subprocess.run(
            [self.executable, "-I", "-S", "-B", "-m", "venv", "--without-pip", folder],
            env={},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if made.returncode:
            said = (made.stderr or made.stdout).decode(errors="replace").strip()
            raise SetupFailed(f"{self.executable} cannot make a virtualenv: {said}. Install its venv module.")
        site = next(folder.glob("lib/*/site-packages"))
        # Last in order, so that what a trial installs wins. A task may replace PYTHONPATH, but not this.
        (site / "~canaryone.pth").write_text(
            f"import site, sys; list(map(site.addsitedir, {self.sites!a})); "
            f"sys.path.append({str(hook)!a}); import canaryone_redirect as hook; sys.path.pop(); "
            f"hook.redirect(*hook.PLACES); hook.prefer_sources(*hook.PLACES, {self.local_installs!a})\n"
        )
        python = str(folder / "bin" / "python")
        commands = {name: [python, script] for name, script in self.scripts.items()}
        if self.other_pip:
            commands = {name: [*self.other_pip, "--python", python] for name in ("pip", "pip3")} | commands
        for name, command in commands.items():
            _wrap(folder / "bin" / name, command)


def _outermost_modules(installed: PathDistribution) -> Iterator[str]:
    """A namespace package is shared with other projects, so what counts is the packages inside it."""
    modules = {file.with_suffix("").parts for file in installed.files or () if file.suffix == ".py"}
    for parts in modules:
        packages = (
            parts[:depth] for depth in range(1, len(parts)) if (*parts[:depth], "__init__") in modules
        )
        yield ".".join(next(packages, parts))


def _other_pip(env: Mapping[str, str], folder: Path) -> list[str]:
    if not (pip := shutil.which("pip3", path=env.get("PATH", ""))):
        return []
    python = Path(pip).with_name("python3")
    if python.parent.name != "shims" or not python.exists():
        return [pip]
    # After an install, a version manager's shim rewrites the user's shims, and fails if it may not.
    ask = [str(python), "-B", "-I", "-c", "import sys; print(sys.executable)"]
    found = subprocess.run(ask, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return [pip] if found.returncode else [found.stdout.strip(), "-m", "pip"]


def stand_in_for(original: Path, folder: Path, hook: Path) -> UserPython | None:
    """Make `folder` a virtualenv with the packages and commands of one in the user's checkout."""
    if python := UserPython.find({"PATH": str(original / "bin")}, original):
        python.make_virtualenv(folder, hook)
        (folder / ".gitignore").write_text("*\n")
        for program in (original / "bin").iterdir():
            _wrap(folder / "bin" / program.name, [str(program)])
    return python


def _wrap(wrapper: Path, command: list[str]) -> None:
    if not wrapper.exists():
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        wrapper.chmod(0o755)


def _scripts(executable: str, homes: list[Path], reached_through: set[Path], search: str) -> dict[str, str]:
    """Scripts name their Python outright, so each needs a stand-in that runs it on the slot's."""
    interpreter = str(Path(executable).parent / "python").encode()
    scripts: dict[str, str] = {}
    for script in (path for home in dict.fromkeys(homes) if home.is_dir() for path in home.iterdir()):
        try:
            with script.open("rb", buffering=0) as file:
                head = file.read(1024)
        except OSError:
            continue
        if head.startswith(b"#!") and _runs_on(head, interpreter):
            first = shutil.which(script.name, path=search)
            if _PIP.fullmatch(script.name) or (first and Path(first).parent in reached_through):
                scripts.setdefault(script.name, str(script))
    return scripts


def _runs_on(head: bytes, interpreter: bytes) -> bool:
    first, second, *_ = *head.split(b"\n"), b""
    # Installers fall back on the second form for a long path, or one with spaces.
    return interpreter in first or (second.startswith(b"'''exec'") and b"python" in second)


def write_hook(folder: Path, checkout: Path, worktree: Path) -> None:
    """With `folder` on PYTHONPATH, any Python is redirected, not only the slot's."""
    folder.mkdir()
    source = Path(__file__).with_name("redirect.py").read_text()
    places = (str(checkout), str(worktree))
    (folder / "canaryone_redirect.py").write_text(f"{source}\nPLACES = {places!a}\n")
    shutil.copyfile(Path(__file__).with_name("pytest_plugin.py"), folder / "canaryone_pytest.py")
    (folder / "sitecustomize.py").write_text(
        "import canaryone_redirect as hook\nhook.run_shadowed_sitecustomize()\nhook.redirect(*hook.PLACES)\n"
    )
