"""`record`, `diff`, `list` and `badge`."""

import shutil

from support import shop


def test_recording_one_task_leaves_the_others_as_they_are(recorded):
    before = shop.snapshot(recorded)["cells"]
    recorded.canaryone("record", "--task", "email", "--runs", 3)
    after = shop.snapshot(recorded)["cells"]
    assert after["refund"] == before["refund"]
    assert len(after["email"]["trials"]) == 3


def test_a_cell_that_errs_keeps_its_snapshot(recorded):
    before = shop.snapshot(recorded)["cells"]
    recorded.write("rules.yaml", shop.with_rules({"when": {"user": "email"}, "error": 500}))
    done = recorded.canaryone("record", "--runs", 3, expect=4)
    after = shop.snapshot(recorded)["cells"]
    assert "email on main was left as it was" in done.stdout
    assert after["email"] == before["email"]
    assert len(after["refund"]["trials"]) == 3


def test_a_task_that_the_config_lost_stays_until_it_is_pruned(recorded):
    shop.configure(recorded, shop.ASKS[:1])
    assert "record --prune" in recorded.canaryone("record", "--runs", 1).stdout
    recorded.canaryone("record", "--runs", 1, "--prune")
    assert list(shop.snapshot(recorded)["cells"]) == ["refund"]


def test_another_configs_snapshot_is_not_overwritten(recorded):
    shutil.copy(recorded.root / "canaryone.yaml", recorded.root / "nightly.yaml")
    assert "belongs to another config" in recorded.canaryone("record", "-c", "nightly.yaml", expect=2).stderr
    assert recorded.git("status", "--porcelain", "snapshots") == ""


def test_a_place_that_cannot_be_written_is_refused_before_any_trial(recorded):
    assert "can write to" in recorded.canaryone("test", "--junit", "client.py/junit.xml", expect=2).stderr
    shop.configure(recorded, snapshots="client.py")
    assert "can write to" in recorded.canaryone("record", expect=2).stderr
    assert not (recorded.root / ".canaryone").exists()


def test_a_damaged_snapshot_of_another_lane_does_not_cost_the_verdict(recorded):
    lane = {"route": "sim", "model": "rules.yaml"}
    shop.configure(recorded, lanes={"main": lane, "other": lane})
    recorded.write("snapshots/other.json", "<<<<<<< HEAD\n=======\n")
    recorded.canaryone("test", "--lane", "main")
    assert "merge conflict" in recorded.canaryone("list", expect=2).stderr


def test_diff_list_and_badge_tell_the_snapshots_story(recorded, tmp_path):
    assert "the snapshots are the same" in recorded.canaryone("diff").stdout
    old = shutil.copytree(recorded.root / "snapshots", tmp_path / "old")
    recorded.write("prompts/policy.md", "Refunds are accepted within a month.\n")
    assert "No trial of refund on main passed" in recorded.canaryone("record").stdout

    shown = recorded.canaryone("diff").stdout
    assert "10/10 → 0/10" in shown
    assert "prompts/policy.md changed" in shown
    for table in (shown, recorded.canaryone("list").stdout):
        assert "simulated replies: main." in table
    states = {cell["task"]: cell["state"] for cell in recorded.canaryone("diff", old, "--json").json["cells"]}
    assert states == {"refund": "worse", "email": "within noise"}

    points = recorded.canaryone("list", "--json").json["history"]
    assert [(point["subject"], point["figures"]["pass_rate"]["passes"]) for point in points] == [
        ("Record", 20),
        ("not committed", 10),
    ]
    badge = recorded.canaryone("badge").json
    assert (badge["schemaVersion"], badge["color"]) == (1, "orange")
    assert badge["message"].startswith("50% pass · $")
