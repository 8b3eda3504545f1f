"""Installed packages that git ignores and the config's commands rely on."""

import re

from canaryone.workspace import paths
from canaryone.workspace.layout import Layout

_NODE = re.compile(r"(?<![\w.-])(?:node|node_modules|npm|npx|pnpm|yarn|bunx?|tsx|ts-node)(?![\w.-])")
_BIN = re.compile(r"(?<![\w./-])([\w./-]+)/bin/")


def node_modules(layout: Layout) -> list[str]:
    """The folders to copy. A config with `prepare` installs its own."""
    if layout.suite.config.workspace.prepare or not _NODE.search(_commands(layout)):
        return []
    today = layout.today
    packages = (path for path in today.paths if f"/{path}".endswith("/package.json"))
    folders = (paths.join(paths.parent(path), "node_modules") for path in packages)
    return [folder for folder in folders if (layout.root / folder).is_dir() and not today.select(folder)]


def virtualenvs(layout: Layout) -> list[str]:
    """Those that a command names by their place in the checkout, as `.venv/bin/pytest` does."""
    named = {layout.path(folder) for folder in _BIN.findall(_commands(layout))}
    return [
        path for path in named if not paths.escapes(path) and (layout.root / path / "pyvenv.cfg").exists()
    ]


def _commands(layout: Layout) -> str:
    """Of every task, so that selecting fewer does not change what one gets."""
    suite = layout.suite
    commands: list[str | None] = [service.start for service in suite.config.services.values()]
    for task in suite.tasks.values():
        commands += [task.run, task.agent.command if task.agent else None]
        commands += [entry.argument for entry in task.verify if entry.kind == "run"]
    return "\n".join(filter(None, commands))
