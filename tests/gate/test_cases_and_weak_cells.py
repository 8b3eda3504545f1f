"""The gate's verdicts on cases, on weak cells, and the interval beside a verdict about cost."""

from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st
from support.outcomes import CELL, settle, spell, suite

from canaryone.gate import Outcome
from canaryone.model.trial import case_outcomes

NAMES = [f"case{n}" for n in range(15)]


def trial(*failing):
    return Outcome(not failing, 0.2, cases=case_outcomes({name: "PF"[name in failing] for name in NAMES}))


def test_only_the_case_that_broke_fails():
    decision, _ = settle({CELL: [trial("case0")] * 10}, {CELL: [trial("case0", "case7")]})
    verdicts = decision.cells[CELL].cases
    assert decision.cells[CELL].verdict == "fail"
    assert (verdicts.pop("case0"), verdicts.pop("case7")) == ("never-passed", "fail")
    assert set(verdicts.values()) == {"pass"}


def test_many_cases_that_each_slip_a_little_fail_the_lane():
    slipping = [trial("case0", *NAMES[1 + n :: 5]) for n in range(5)]
    decision, _ = settle({CELL: [trial("case0")] * 10}, {CELL: slipping})
    assert decision.regressed
    assert "fail" not in decision.cells[CELL].cases.values()


def test_one_bad_trial_is_one_piece_of_evidence_however_many_cases_it_took_down():
    decision, _ = settle({CELL: [trial()] * 10}, {CELL: [trial(*NAMES), *[trial()] * 24]})
    assert not decision.regressed


def test_a_weak_cell_is_followed_while_it_has_no_pass():
    baseline = suite(3, spell("P" * 10)) | {CELL: spell("PPPPFFFFFF")}
    decision, trials = settle(baseline, baseline | {CELL: spell("F")})
    assert (decision.cells[CELL].verdict, decision.cells[CELL].check, trials[CELL]) == (
        "fail",
        "pass_rate",
        25,
    )
    decision, trials = settle(baseline, baseline | {CELL: spell("FFFFFP")})
    assert not decision.regressed
    assert trials[CELL] < 25


@settings(max_examples=200)
@given(st.integers(0, 2**32))
def test_no_verdict_contradicts_the_figures_beside_it(seed):
    rng = Random(seed)

    def outcomes(count, rate, cost):
        return [Outcome(rng.random() < rate, cost * rng.lognormvariate(0, 0.2)) for _ in range(count)]

    rates = {(f"t{n}", "lane"): rng.choice([0, 0.3, 0.7, 1]) for n in range(rng.randint(1, 4))}
    rise = rng.choice([1, 1.25, 1.4, 2])
    decision, _ = settle(
        {cell: outcomes(rng.choice([3, 10]), rate, 1) for cell, rate in rates.items()},
        {cell: outcomes(25, rate - rng.choice([0, 0.3]), rise) for cell, rate in rates.items()},
    )
    for found in [*decision.cells.values(), *decision.lanes.values()]:
        assert found.now.passes or found.verdict != "pass"
        if (found.verdict, found.check) == ("fail", "cost"):
            assert found.cost_ratio.low > 1
