"""A user's git repository, and the real command run inside it."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import yaml

from canaryone.suite import load

CANARYONE = [sys.executable, "-m", "canaryone"]


class Finished(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def output(self):
        return self.stdout + self.stderr


class Project:
    def __init__(self, root: Path):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")
        self.git("config", "user.name", "Test")
        self.git("config", "user.email", "test@example.test")

    def git(self, *args):
        done = subprocess.run(["git", *args], cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, name, content, executable=False):
        """Text is dedented, bytes are kept, and anything else is written as YAML."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = yaml.safe_dump(content, sort_keys=False)
        path.write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)
        if executable:
            path.chmod(0o755)
        return path

    def commit(self, message="Change"):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def suite(self, config=None, name="canaryone.yaml"):
        return load(self.root / name if config is None else self.write(name, config))

    def start(self, *args, env=None, cwd="."):
        # The project's own `python` is the one with the SDKs.
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return subprocess.Popen(
            [*CANARYONE, *map(str, args)],
            cwd=self.root / cwd,
            env={**os.environ, "PATH": path, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def canaryone(self, *args, expect=0, env=None, cwd="."):
        process = self.start(*args, env=env, cwd=cwd)
        stdout, stderr = process.communicate()
        done = Finished(process.args, process.returncode, stdout, stderr)
        assert expect is None or done.returncode == expect, f"exit {done.returncode}\n{done.output}"
        return done
