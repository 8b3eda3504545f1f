"""Shell lines as agents, through the real command."""

from pathlib import Path


def as_agent(project, script, *, runs=1, env=None, expect=0, task=(), **settings):
    """The result of trials that pass if the script ends well. Each of its commands must succeed."""
    project.write("agent.sh", f"set -e\n{script}\ntouch done\n")
    work = {"name": "t", "prompt": "Go.", "agent": {"command": "sh agent.sh"}, "verify": {"run": "ls done"}}
    project.write("canaryone.yaml", {"tasks": [work | dict(task)], **settings})
    return project.canaryone("run", "--runs", runs, "--jobs", 1, "--json", env=env, expect=expect).json


def passes(project, script, **options):
    result = as_agent(project, script, expect=None, **options)
    said = [file.read_text() for file in (project.root / ".canaryone/runs").glob("*/trials/*/*.txt")]
    assert {trial["status"] for trial in result["trials"]} == {"pass"}, (result["trials"], said)


def refused(*commands):
    """A script that fails if any of these works."""
    return "\n".join(
        f"if ({command}); then echo 'It worked:' {n}; exit 1; fi" for n, command in enumerate(commands)
    )


def program(path, script):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path
