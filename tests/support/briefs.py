"""A trial as a driver meets it."""

import os
import subprocess
import tempfile
from pathlib import Path

from canaryone.agents.driver import AgentInput
from canaryone.config.keys import Keys


def brief(root, prompt="Fix it.", *, model=None, base_url=None, shell=None, dotenv=None, task_env=None):
    """`shell` is what the user exported. As in a run, keys in it are not part of the trial's environment."""
    exported = {**os.environ, **(shell or {})}
    env = {name: value for name, value in exported.items() if not name.endswith(("_KEY", "_TOKEN"))}
    scratch = Path(tempfile.mkdtemp(dir=Path.home().parent))
    (scratch / "home").mkdir()
    env["HOME"] = str(scratch / "home")
    return AgentInput(
        prompt,
        model,
        cwd=root,
        root=root,
        scratch=scratch,
        env=env | (task_env or {}),
        base_url=base_url,
        key="throwaway-key" if base_url else None,
        keys=Keys(exported, dotenv or {}, {}),
        declared=list(task_env or ()),
    )


def perform(driver, trial):
    """Start what the driver asks for, and return its report."""
    launch = driver.launch(trial)
    done = subprocess.run(
        launch.command,
        shell=isinstance(launch.command, str),
        cwd=trial.cwd,
        env=launch.env,
        input=launch.stdin,
        capture_output=True,
        timeout=60,
    )
    return driver.report(launch, done.returncode, done.stdout, done.stderr)


def write_home(name, text):
    path = Path.home() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
