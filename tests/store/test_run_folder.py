from canaryone.model.trial import Trial
from canaryone.store.run_folder import RunFolder


def trial(index, **fields):
    return Trial(task="t", lane="l", index=index, status="pass", started_at=0, duration_s=1, **fields)


def test_a_line_cut_short_costs_only_its_own_trial(tmp_path):
    run = RunFolder.create(tmp_path)
    run.append(trial(0))
    run.append(trial(1))
    run.journal.write_bytes(run.journal.read_bytes()[:-9])
    run.append(trial(2))
    assert [stored.index for stored in run.trials()] == [0, 2]


def test_a_later_line_replaces_an_earlier_one(tmp_path):
    run = RunFolder.create(tmp_path)
    run.append(trial(0))
    run.append(trial(0, unjudged="junk"))
    assert [stored.unjudged for stored in run.trials()] == ["junk"]
