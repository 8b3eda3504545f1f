"""Whether the time to first text that canaryone reports moves with `--jobs`. The server's delay is fixed."""

from collections.abc import Iterator
from statistics import median, quantiles

from benchmarks.processes import require
from benchmarks.project import Project, ask_tasks, source_files
from benchmarks.table import Row, result
from benchmarks.upstream import DELAY_MS, upstream

TASKS = 48
RUNS_BY_JOBS = {1: 1, 4: 2, 16: 4}
ALLOWED_MS = 5

COLUMNS = (
    f"Time to first text, server's delay {DELAY_MS} ms: median (p95)",
    *(f"`--jobs {jobs}`" for jobs in RUNS_BY_JOBS),
    "Median moves",
    "Target",
    "Result",
)


def _row(work: str, project: Project, judged: bool) -> Row:
    cells, medians = [], []
    for jobs, runs in RUNS_BY_JOBS.items():
        project.canaryone(f"run --runs {runs} --jobs {jobs}")
        trials = project.passed_trials(TASKS * runs)
        require(not judged or all(trial["judge"] is not None for trial in trials), "a trial was not judged")
        times = [trial["ttft_ms"] for trial in trials]
        medians.append(median(times))
        cells.append(f"{median(times):.1f} ms ({quantiles(times, n=20)[-1]:.1f})")
    moved = max(medians) - min(medians)
    return work, *cells, f"{moved:.1f} ms", f"≤ {ALLOWED_MS} ms", result(moved <= ALLOWED_MS)


def measure() -> Iterator[Row]:
    with upstream() as model:
        project, lanes, tasks = Project(source_files(500)), {"lane": model.lane("late")}, ask_tasks(TASKS)
        project.configure(lanes=lanes, tasks=tasks)
        yield _row("`ask` tasks", project, judged=False)
        for task in tasks:
            task["verify"].append({"run": "touch checked"})
        project.configure(lanes=lanes, tasks=tasks, judge=project.simulated_judge())
        yield _row("The same, each with a worktree, a verifier command and a judge", project, judged=True)
