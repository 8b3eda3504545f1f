import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from canaryone.errors import UsageError
from canaryone.model.snapshot import Fingerprint, RecordedCell, Snapshot
from canaryone.model.trial import RecordedTrial
from canaryone.model.usage import Tokens
from canaryone.store.snapshots import decode, encode

counts = st.integers(0, 10**9)
trials = st.builds(
    RecordedTrial,
    status=st.sampled_from(["pass", "fail"]),
    seconds=st.floats(0, 1e6),
    judge=st.none() | st.floats(0, 100),
    cost_usd=st.none() | st.floats(0, 1e4),
    cold_tokens=st.dictionaries(st.text(), st.builds(Tokens, counts, counts, counts, counts), max_size=2),
)
cells = st.builds(
    RecordedCell,
    recorded_at=st.just("2027-01-02T00:00:00Z"),
    fingerprint=st.builds(
        Fingerprint, route=st.text(), context=st.dictionaries(st.text(), st.text(), max_size=3)
    ),
    trials=st.lists(trials, min_size=1, max_size=3),
)


def snapshot(**cells):
    return Snapshot(version=1, config="../canaryone.yaml", lane="main", cells=cells)


ONE = encode(
    snapshot(
        a=RecordedCell(
            recorded_at="now",
            fingerprint=Fingerprint(route="sim"),
            trials=[RecordedTrial(status="pass", seconds=1, cost_usd=0.5)] * 3,
        )
    )
)


@given(cells, cells)
def test_a_snapshot_reads_back_whole_and_its_bytes_do_not_depend_on_order(first, second):
    content = encode(snapshot(b=first, a=second))
    assert decode(content, "s") == snapshot(b=first, a=second)
    assert content == encode(snapshot(a=second, b=first))


def test_each_trial_is_one_line():
    assert ONE.count(b'{"cost_usd": 0.5, "seconds": 1.0, "status": "pass"}') == 3


def test_a_snapshot_that_an_editor_saved_again_reads_the_same():
    resaved = json.dumps(json.loads(ONE), indent="\t").replace("\n", "\r\n").encode("utf-8-sig")
    assert decode(resaved, "s") == decode(ONE, "s")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ONE[:-40], "is not JSON"),
        (b"<<<<<<< HEAD\n{}\n=======\n{}\n>>>>>>> theirs\n", "unresolved merge conflict"),
        (ONE.replace(b'"version": 1', b'"version": 2'), "Upgrade canaryone"),
        (ONE.replace(b"0.5", b"NaN"), "cells.a.trials.0.cost_usd"),
        (ONE.replace(b'"pass"', b'"ok"'), "cells.a.trials.0.status"),
        (b"[]", "not a snapshot"),
    ],
)
def test_a_damaged_snapshot_is_refused_with_its_cause(content, cause):
    with pytest.raises(UsageError, match=cause):
        decode(content, "main.json")
