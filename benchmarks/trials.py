"""Trivial trials on a large repository, against a fresh worktree for each."""

import tempfile
from collections.abc import Iterator
from statistics import median

from benchmarks.processes import timed
from benchmarks.project import VERIFIER, Project, source_files, trivial_task
from benchmarks.table import Row, against, at_most

FILES = 10_000
TRIALS = 40
FURTHER = 80
SMALL = 100
ROUNDS = 4

_EDITED = "src/package0/module0.py"
# It fails unless its tree is clean, and leaves a dirty one.
_AGENT = f"if ! rm new && ! grep -q edited {_EDITED}; then touch new; fi; echo edited >> {_EDITED}"


def _ours(project: Project, trials: int, flags: str = "") -> float:
    seconds = project.canaryone(f"run --runs {trials} {flags}").seconds
    project.passed_trials(trials)
    return seconds


def _fresh_worktree(project: Project) -> float:
    tree = tempfile.mkdtemp()
    trial = f"(cd {tree}; {_AGENT}; {VERIFIER})"
    script = f"git worktree add --detach {tree} && {trial} && git worktree remove --force {tree}"
    return timed(["sh", "-c", script], project.root).seconds


def _further_ms(project: Project, **workspace: object) -> float:
    project.configure(tasks=[trivial_task()], workspace=workspace)
    return 1000 * (_ours(project, 1 + SMALL, "--jobs 1") - _ours(project, 1, "--jobs 1")) / SMALL


def _sandbox() -> Iterator[Row]:
    """The fresh home folder cannot be turned off, so the whole trial is shown too."""
    project = Project(source_files(10))
    pairs = [(_further_ms(project), _further_ms(project, sandbox=False)) for _ in range(ROUNDS)]
    whole = f"the whole trial: {median(on for on, _ in pairs):.1f} ms"
    added = median(on - off for on, off in pairs)
    yield at_most("What the sandbox adds to a trial with an agent and a verifier", added, "ms", 20, whole)


def measure() -> Iterator[Row]:
    project = Project(source_files(FILES))
    project.configure(tasks=[trivial_task(_AGENT)])
    _ours(project, 1), _fresh_worktree(project)
    by_default, one_job, further, fresh = [], [], [], []
    for _ in range(ROUNDS):
        by_default.append(_ours(project, TRIALS))
        one_job.append(_ours(project, TRIALS, "--jobs 1"))
        further.append((_ours(project, TRIALS + FURTHER, "--jobs 1") - one_job[-1]) / FURTHER)
        fresh += [_fresh_worktree(project) for _ in range(TRIALS // ROUNDS)]
    work, peer = f"{TRIALS} trivial trials on {FILES:,} files", "fresh worktrees"
    yield against(f"{work}, the default 4 jobs", median(by_default), peer, sum(fresh), "s", 5)
    yield against(f"{work}, 1 job", median(one_job), peer, sum(fresh), "s", 5)
    yield against("Each further trial, 1 job", 1000 * median(further), peer, 1000 * median(fresh), "ms", 10)
    yield from _sandbox()
