"""Which submodules a checkout is meant to have."""

import configparser
import io

from canaryone.errors import UsageError


def is_expected(gitmodules: bytes, path: str) -> bool:
    """Whether `git submodule update --init` would check `path` out. If not, no clone has its files."""
    # GitPython takes a tenth of a second to import, which only a missing submodule makes worth paying.
    from git import GitConfigParser

    source = io.BytesIO(gitmodules)
    source.name = ".gitmodules"
    config = GitConfigParser(source, merge_includes=False)
    try:
        modules = [dict(config.items(section)) for section in config.sections()]
    except (configparser.Error, UnicodeDecodeError):
        return True
    return any(module.get("path") == path and module.get("update") != "none" for module in modules)


def missing_submodule(path: str) -> UsageError:
    return UsageError(
        f"Submodule {path} is not checked out. Run `git submodule update --init --recursive`, "
        "or check out with `submodules: recursive`."
    )
