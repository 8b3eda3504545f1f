import json
import shutil
from pathlib import Path

import pytest
from support import shop
from support.inprocess import run
from support.project import Project

from canaryone.errors import UsageError
from canaryone.plan.planner import make_plan
from canaryone.plan.selection import Options
from canaryone.plan.shards import share_of
from canaryone.store.run_folder import stored_runs

TASKS = [{**task, "name": f"{task['name']}{n}"} for n in range(3) for task in shop.ASKS]
SCRIPT = {"name": "script", "run": shop.CALL, "runs": 2}
FLAKY = shop.with_rules({"chance": 0.1, "say": "Sorry."})


def outcomes(result):
    return sorted((trial["id"], trial["status"]) for trial in result["trials"])


def stored(result):
    return json.loads((Path(result.run_dir) / "result.json").read_text())


def calls(result):
    lines = (Path(result["run_dir"]) / "traffic.jsonl").read_text().splitlines()
    return sorted(trial for line in lines if "+preflight" not in (trial := json.loads(line)["trial"]))


def download(project):
    """Put the run folders where a CI job would: inside the checkout."""
    return Path(shutil.move(project.root / ".canaryone/runs", project.root / "shards"))


def test_shards_and_a_merge_give_the_verdict_of_one_process(project):
    shop.stock(project, [*TASKS, SCRIPT], FLAKY)
    for number in (1, 2):
        run(project, "record", shard=(number, 2))
    assert not (project.root / "snapshots").exists()
    assert len(run(project, "record", merge=(download(project),)).trials) == 62
    assert {len(cell["trials"]) for cell in shop.snapshot(project)["cells"].values()} == {2, 10}
    for earlier in ("shards", ".canaryone"):
        shutil.rmtree(project.root / earlier)
    project.commit("Record")

    project.write("prompts/policy.md", "Refunds are accepted within a month.\n")
    processes = [project.start("test", "--baseline", "HEAD", "--shard", f"{n}/3") for n in (1, 2, 3)]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0, 0]
    shards = download(project)
    merged = project.canaryone("test", "--baseline", "HEAD", "--merge", "shards", "--json", expect=1).json
    assert calls(merged) == [name for name, _ in outcomes(merged)]

    first, *others = sorted(shards.iterdir())
    for problem, options in {
        "the options changed": {"merge": (shards,), "strictness": "strict"},
        "twice": {"merge": (shards, first)},
        "is missing": {"merge": tuple(others)},
    }.items():
        with pytest.raises(UsageError, match=problem):
            run(project, "test", **options)

    alone = stored(run(project, "test"))
    assert outcomes(merged) == outcomes(alone)
    assert shop.verdicts(merged) == shop.verdicts(alone)


def test_shards_from_other_checkouts_merge_despite_logs_ports_an_empty_share_and_a_kill(project, tmp_path):
    def configure(checkout, port):
        lanes = {
            "main": {"route": "sim", "model": "rules.yaml"},
            "local": {"base_url": f"http://127.0.0.1:{port}"},
        }
        shop.configure(checkout, [SCRIPT], lanes=lanes)

    configure(shop.stock(project), 8000)
    clones = [Project(shutil.copytree(project.root, tmp_path / f"machine{n}")) for n in (1, 2, 3)]
    for number, clone in enumerate(clones, 1):
        clone.write(f"setup{number}.log", "Installed.\n")
        configure(clone, 8000 + number)
        assert run(clone, "run", lanes=("main",), shard=(number, 3), budget=5).exit_code == 0
    killed = stored_runs(clones[0].root)[0]
    killed.journal.unlink()
    killed.conclusion_file.unlink()
    killed.traffic.write_bytes(killed.traffic.read_bytes()[:-9])

    options = {"lanes": ("main",), "merge": tuple(clone.root for clone in clones)}
    merged = stored(run(project, "run", **options))
    assert outcomes(merged) == [("script@main+1", "pass"), ("script@main+2", "pass")]
    assert calls(merged) == ["script@main+1", "script@main+2"]

    project.write("client.py", shop.CLIENT + "# Edited.\n")
    with pytest.raises(UsageError, match="the code changed"):
        run(project, "run", **options)


def test_a_slow_cell_gets_a_shard_to_itself(recorded):
    snapshot = shop.snapshot(recorded)
    cell = snapshot["cells"]["email"]
    snapshot["cells"] = {
        task["name"]: {**cell, "trials": [{**trial, "seconds": seconds} for trial in cell["trials"]]}
        for task, seconds in zip(TASKS, (1, 1, 1, 5, 1, 1), strict=True)
    }
    recorded.write("snapshots/main.json", json.dumps(snapshot))
    shop.configure(recorded, TASKS)
    shares = [share_of(make_plan(recorded.suite(), Options("test", shard=(n, 2)))) for n in (1, 2)]
    assert list(shares[0].places) == [("email1", "main")]
    assert len(shares[1].places) == 5
