"""A user's repository, and the real `canaryone` command run inside it."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson
import yaml

from benchmarks.processes import Timed, require, timed
from benchmarks.upstream import answer

CANARYONE = str(Path(sys.executable).with_name("canaryone"))
VERIFIER = "test -e new"


def source_files(count: int) -> dict[str, str]:
    """Distinct files of about 1 KB, a hundred to a folder."""
    return {
        f"src/package{n // 100}/module{n % 100}.py": f"def double_{n}(value):\n    return 2 * value\n\n" * 24
        for n in range(count)
    }


def trivial_task(agent: str = "touch new") -> dict[str, Any]:
    """A stand-in for a coding agent, which calls no model, and one verifier."""
    return {"name": "trivial", "prompt": "Go.", "agent": {"command": agent}, "verify": [{"run": VERIFIER}]}


def questions(count: int) -> dict[str, str]:
    """Each with its right answer."""
    asked = (
        f"Question {number}: what is the capital of France{'?' * (number % 20)}" for number in range(count)
    )
    return {question: answer(question) for question in asked}


def ask_tasks(count: int) -> list[dict[str, Any]]:
    return [
        {"name": f"task{number}", "ask": question, "verify": [{"contains": expected}]}
        for number, (question, expected) in enumerate(questions(count).items())
    ]


class Project:
    def __init__(self, files: Mapping[str, str] | None = None) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="project-"))
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("config", "user.name", "Benchmark")
        self.git("config", "user.email", "benchmark@example.test")
        self.git("config", "gc.auto", "0")
        self._import(files or {})

    def _import(self, files: Mapping[str, str]) -> None:
        """This gives one pack, as a clone has, and is far quicker than `git add`."""
        head = "commit refs/heads/main\ncommitter Benchmark <benchmark@example.test> 0 +0000\ndata 5\nStart\n"
        entries = (
            f"M 644 inline {name}\ndata {len(text.encode())}\n{text}\n" for name, text in files.items()
        )
        stream = (head + "".join(entries)).encode()
        subprocess.run(["git", "fast-import", "--quiet"], input=stream, cwd=self.root, check=True)
        self.git("reset", "--quiet", "--hard")

    def git(self, *args: str) -> None:
        timed(["git", *args], self.root)

    def write(self, name: str, content: object) -> Path:
        """Anything but text is written as YAML."""
        path = self.root / name
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False))
        return path

    def configure(self, **config: object) -> None:
        self.write("canaryone.yaml", config)
        self.commit()

    def commit(self) -> None:
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=Change")

    def simulated_judge(self) -> dict[str, str]:
        rule = {"say": '{"grounding": 20, "verification": 20, "reason": "It checked its work."}'}
        self.write("judge.yaml", {"price": {"input": 1, "output": 5}, "rules": [rule]})
        return {"route": "sim", "model": "judge.yaml"}

    def canaryone(self, arguments: str) -> Timed:
        return timed([CANARYONE, *arguments.split()], self.root)

    @property
    def latest_run(self) -> Path:
        return max((self.root / ".canaryone" / "runs").iterdir())

    def passed_trials(self, at_least: int) -> list[dict[str, Any]]:
        """The latest run's trials, having checked that all passed and that the report was written."""
        trials: list[dict[str, Any]] = orjson.loads((self.latest_run / "result.json").read_bytes())["trials"]
        reasons = [trial["reason"] for trial in trials if trial["status"] != "pass"]
        require(not reasons, f"{len(reasons)} trials did not pass: {reasons[:1]}")
        require(len(trials) >= at_least, f"canaryone ran {len(trials)} trials, not {at_least}")
        require((self.latest_run / "report" / "index.html").exists(), "canaryone wrote no report")
        return trials
