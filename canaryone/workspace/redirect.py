"""Makes a trial's Python import the trial's copy of the project, where an install points at the checkout.
It also has pytest load our plugin.

A slot holds a copy of this file. It runs in the user's Python, which may be an old
one, at every start, so it imports next to nothing.
"""

# pathlib is slow to import.
# ruff: noqa: PTH110, PTH113, PTH117, PTH118, PTH120, PTH123

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Move:
    def __init__(self, checkout: str, worktree: str) -> None:
        self.checkout, self.worktree = checkout, worktree

    def __call__(self, path: str) -> str:
        real = os.path.realpath(path) if os.path.isabs(path) else path
        if not (real + "/").startswith(self.checkout + "/"):
            return path
        # A virtualenv or a Python that is kept inside the checkout is not the project's code.
        inner = real[len(self.checkout) :]
        installed = "/site-packages" in inner or "/lib/python3" in inner or inner.endswith(".zip")
        return path if installed else self.worktree + inner


class _Finder:
    """Wraps the import hook of an editable install."""

    def __init__(self, finder: "Any", move: _Move) -> None:
        self.finder, self.move = finder, move

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.finder, name)

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        spec = self.finder.find_spec(name, path, target)
        if spec is None or not spec.origin or self.move(spec.origin) == spec.origin:
            return spec
        from importlib.util import spec_from_file_location

        moved = self.move(spec.origin)
        return spec_from_file_location(name, moved) if os.path.exists(moved) else None


class _SourceFinder:
    """Imports from the trial's copy what a plain `pip install .` copied, since edits never reach that."""

    def __init__(self, projects: "dict[str, str]") -> None:
        self.projects = projects

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in self.projects:
            return None
        from importlib.machinery import PathFinder

        parents = name.split(".")[:-1]
        folders = [os.path.join(self.projects[name], top, *parents) for top in ("src", "", "lib", "python")]
        source, installed = PathFinder.find_spec(name, folders), PathFinder.find_spec(name, path)
        if not (source and source.loader and installed):
            return None
        if source.submodule_search_locations:
            # What the build made, such as a compiled module, is only in the installed copy.
            source.submodule_search_locations += installed.submodule_search_locations or []
        return source


class _PytestWatcher:
    """Names our plugin only in a Python that can import it. Any other pytest would stop with an error."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name == "_pytest.main" and "CANARYONE_PYTEST_FILE" in os.environ:
            named = filter(None, os.environ.get("PYTEST_PLUGINS", "").split(","))
            os.environ["PYTEST_PLUGINS"] = ",".join(dict.fromkeys([*named, "canaryone_pytest"]))
        if name != "canaryone_pytest":
            return None
        from importlib.util import spec_from_file_location

        return spec_from_file_location(name, os.path.join(os.path.dirname(__file__), name + ".py"))


def redirect(checkout: str, worktree: str) -> None:
    if not any(isinstance(finder, _PytestWatcher) for finder in sys.meta_path):
        sys.meta_path.insert(0, _PytestWatcher())
    move = _Move(checkout, worktree)
    sys.path[:] = map(move, sys.path)
    for name, module in list(sys.modules.items()):
        # Setuptools keeps tables, which also cover packages that only the trial's copy has files in.
        if name.startswith("__editable__") and hasattr(module, "MAPPING"):
            module.MAPPING.update({package: move(path) for package, path in module.MAPPING.items()})
            for folders in getattr(module, "NAMESPACES", {}).values():
                folders[:] = map(move, folders)
    for index, finder in enumerate(sys.meta_path):
        if "editable" in getattr(finder, "__module__", "") and hasattr(finder, "find_spec"):
            sys.meta_path[index] = _Finder(finder, move)


def prefer_sources(checkout: str, worktree: str, projects: "dict[str, str]") -> None:
    move = _Move(checkout, worktree)
    moved = {name: move(folder) for name, folder in projects.items() if move(folder) != folder}
    if moved:
        sys.meta_path.insert(0, _SourceFinder(moved))


def run_shadowed_sitecustomize() -> None:
    for folder in sys.path:
        other = os.path.join(folder, "sitecustomize.py")
        if os.path.isfile(other) and not os.path.isfile(os.path.join(folder, "canaryone_redirect.py")):
            with open(other, "rb") as source:
                exec(compile(source.read(), other, "exec"), {"__name__": "sitecustomize", "__file__": other})
            return
