import json
import shutil
from pathlib import Path

from support import shop
from support.project import Project

from canaryone.store.run_folder import stored_runs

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


def test_shards_from_other_checkouts_merge_despite_logs_an_empty_share_and_a_kill(project, tmp_path):
    shop.stock(project, [{"name": "script", "run": shop.CALL}], defaults={"runs": 2})
    clones = [Project(shutil.copytree(project.root, tmp_path / f"machine{n}")) for n in (1, 2, 3)]
    for number, clone in enumerate(clones):
        clone.write(f"setup{number}.log", "Installed.\n")
    processes = [clone.start("run", "--shard", f"{n + 1}/3", "--budget", 5) for n, clone in enumerate(clones)]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0, 0]
    killed = stored_runs(clones[0].root)[0]
    killed.journal.unlink()
    killed.conclusion_file.unlink()
    killed.traffic.write_bytes(killed.traffic.read_bytes()[:-9])

    merge = ["run", "--json", *(f"--merge={clone.root}" for clone in clones)]
    merged = project.canaryone(*merge).json
    assert outcomes(merged) == [("script@main+1", "pass"), ("script@main+2", "pass")]
    calls = map(json.loads, (Path(merged["run_dir"]) / "traffic.jsonl").read_text().splitlines())
    assert [call["trial"] for call in calls].count("script@main+2") == 1

    project.write("client.py", shop.CLIENT + "# Edited.\n")
    assert "the code changed" in project.canaryone(*merge, expect=2).stderr
