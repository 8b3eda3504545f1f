import shutil
from pathlib import Path

from support import shop

TASKS = [{**task, "name": f"{task['name']}{n}"} for n in range(3) for task in shop.ASKS]
FLAKY = shop.with_rules({"chance": 0.1, "say": "Sorry."})


def outcomes(result):
    return sorted((trial["id"], trial["status"]) for trial in result["trials"])


def run_shards(project, command, count):
    """Run them at once, and put their folders where a CI job would download them: inside the checkout."""
    for earlier in ("shards", ".canaryone"):
        shutil.rmtree(project.root / earlier, ignore_errors=True)
    processes = [project.start(command, "--shard", f"{n + 1}/{count}") for n in range(count)]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0] * count
    return sorted(Path(shutil.move(project.root / ".canaryone/runs", project.root / "shards")).iterdir())


def test_shards_and_a_merge_give_the_verdict_of_one_process(project):
    shop.stock(project, [*TASKS, {"name": "script", "run": shop.CALL}], FLAKY)
    run_shards(project, "record", 2)
    assert not (project.root / "snapshots").exists()
    assert len(project.canaryone("record", "--merge", "shards", "--json").json["trials"]) == 70
    assert {len(cell["trials"]) for cell in shop.snapshot(project)["cells"].values()} == {10}

    project.write("prompts/policy.md", "Refunds are accepted within a month.\n")
    folders = run_shards(project, "test", 3)
    merged = project.canaryone("test", "--merge", "shards", "--json", expect=1).json
    calls = (Path(merged["run_dir"]) / "traffic.jsonl").read_text().splitlines()
    assert len([call for call in calls if "+preflight" not in call]) == len(merged["trials"])

    assert (
        "the options changed" in project.canaryone("test", "--merge", "shards", "--strict", expect=2).stderr
    )
    assert "twice" in project.canaryone("test", "--merge", "shards", "--merge", folders[0], expect=2).stderr
    shutil.rmtree(folders[0])
    assert "is missing" in project.canaryone("test", "--merge", "shards", expect=2).stderr

    alone = project.canaryone("test", "--json", expect=1).json
    assert outcomes(merged) == outcomes(alone)
    assert shop.verdicts(merged) == shop.verdicts(alone)
