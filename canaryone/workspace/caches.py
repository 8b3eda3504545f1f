"""The package downloads that a project's trials share. They are canaryone's own, never the user's."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

from canaryone import disk
from canaryone.workspace import uv_cache


class PackageStore(NamedTuple):
    entries: str
    """What its package manager keeps at the top, as a pattern. Anything else is a trial's own state."""
    variables: tuple[str, ...] = ()
    link: str | None = None
    """Its place in the home folder, where no variable moves the downloads alone."""
    builds: str | None = None
    """A glob for its records of what it built from a trial's own code."""


# Only downloads are listed. Build and test caches, like Go's and Gradle's, hold a trial's results.
_STORES = {
    "pip": PackageStore(r"http(-v\d+)?|wheels|selfcheck", ("PIP_CACHE_DIR",)),
    "uv": PackageStore(uv_cache.DOWNLOADS, builds="sdists-v*/path/*/revision.rev"),
    "npm": PackageStore(r"(content|index)-v\d+|tmp|_lastverified|CACHEDIR\.TAG", link=".npm/_cacache"),
    "pnpm": PackageStore(r"v\d+", link=".local/share/pnpm/store"),
    "yarn": PackageStore(r".*\.(zip|tmp)|\.gitignore", link=".yarn/berry/cache"),
    "yarn-classic": PackageStore(r"v\d+", link=".cache/yarn"),
    "poetry": PackageStore(r"[0-9a-f]{2}", link=".cache/pypoetry/artifacts"),
    "cargo": PackageStore(r".*-[0-9a-f]{16}", link=".cargo/registry/cache"),
    "go": PackageStore(r"[a-z0-9.-]+\.[a-z]+|sumdb", link="go/pkg/mod/cache/download"),
}


class PackageCaches:
    def __init__(self, checkout: Path, fallback: Path) -> None:
        """`fallback` lasts for this run. It serves if the user's cache is read-only, or in the checkout."""
        project = hashlib.sha256(os.fsencode(checkout)).hexdigest()[:16]
        lasting = platformdirs.user_cache_path("canaryone").resolve()
        try:
            self._make(
                fallback / "packages" if lasting.is_relative_to(checkout) else lasting / "packages" / project
            )
        except OSError:
            self._make(fallback / "packages")
        uv_cache.clean_up(self.folders["uv"])

    def variables(self) -> dict[str, str]:
        named = {key: str(self.folders[name]) for name, store in _STORES.items() for key in store.variables}
        return named | {
            # Through a hard link, an edit to an installed file would change the cache.
            "UV_LINK_MODE": "copy",
            "pnpm_config_package_import_method": "clone-or-copy",
        }

    def links(self) -> dict[str, Path]:
        return {store.link: self.folders[name] for name, store in _STORES.items() if store.link}

    def remove_strays(self) -> None:
        for name, store in _STORES.items():
            with suppress(OSError):
                for entry in self.folders[name].iterdir():
                    if not re.fullmatch(store.entries, entry.name):
                        disk.remove_quietly(entry)
                for record in self.folders[name].glob(store.builds) if store.builds else ():
                    if record.resolve() == record:
                        record.unlink(missing_ok=True)

    def _make(self, parent: Path) -> None:
        self.folders = {name: parent.resolve() / name for name in _STORES}
        for folder in self.folders.values():
            folder.mkdir(parents=True, exist_ok=True)
        if not os.access(parent, os.W_OK):
            raise PermissionError(parent)
