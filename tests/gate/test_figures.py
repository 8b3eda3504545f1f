from random import Random
from statistics import fmean

import pytest
from support.outcomes import spell

from canaryone.gate import Figures, Outcome, Rate, figures, really_cheaper


def lane(rng, cost=1.0, failure_cost=1.0, tasks=5, runs=10):
    def trial(task):
        passed = rng.random() < 0.7
        return Outcome(passed, cost * task * rng.uniform(0.5, 1.5) * (1 if passed else failure_cost))

    return figures({f"t{task}": [trial(task) for _ in range(runs)] for task in range(1, tasks + 1)})


def test_cost_per_pass_is_weighted_by_the_judge():
    found = figures({"a": spell("PPPP", 0.0472, 69)})
    assert (found.usd_per_pass, round(found.weighted_usd_per_pass, 4)) == (0.0472, 0.0684)


def test_tasks_weigh_equally_and_failed_trials_cost_money():
    found = figures({"a": spell("P" * 18, 1, 100), "b": spell("PF", 3, 50), "no trials": []})
    assert (found.pass_rate.passes, found.pass_rate.runs, found.pass_rate.interval.estimate) == (19, 20, 0.75)
    assert (found.usd_per_trial, found.judge) == (2, 75)
    assert (found.usd_per_pass, found.weighted_usd_per_pass) == pytest.approx((2 / 0.75, 2 / 0.75 / 0.75))


def test_unknown_is_none():
    assert figures({}) == Figures(Rate(0, 0, None), None, None, None, None, None)
    never = figures({"a": spell("FF")})
    assert (never.usd_per_trial, never.usd_per_pass, never.weighted_interval) == (0.2, None, None)
    assert figures({"a": spell("PP"), "b": spell("PP", cost=None)}).usd_per_pass is None
    once = figures({"a": spell("P")})
    assert (once.judge, once.weighted_usd_per_pass, once.weighted_interval) == (None, 0.2, None)


def test_a_score_of_zero_is_shown_and_still_gives_a_figure():
    found = figures({"a": spell("PP", 1, 0)})
    assert (found.judge, found.weighted_usd_per_pass) == (0, 100)


def test_free_and_unknown_lanes():
    free, paid, unknown = (figures({"a": spell("PPP", cost)}) for cost in (0, 1, None))
    assert really_cheaper(free, paid)
    assert not any(
        really_cheaper(*pair) for pair in [(paid, free), (free, free), (unknown, paid), (paid, unknown)]
    )


@pytest.mark.parametrize("failure_cost", [1, 4])
def test_the_interval_holds_the_truth_about_95_times_in_100(failure_cost):
    rng, truth = Random(0), 3 * (0.7 + 0.3 * failure_cost) / 0.7
    intervals = [lane(rng, failure_cost=failure_cost).weighted_interval for _ in range(1000)]
    assert 0.93 < fmean(interval.low < truth < interval.high for interval in intervals) < 0.98


def test_lanes_are_told_apart_when_they_differ_and_seldom_otherwise():
    rng = Random(0)
    assert fmean(really_cheaper(lane(rng), lane(rng)) for _ in range(500)) < 0.04
    assert fmean(really_cheaper(lane(rng), lane(rng, cost=2)) for _ in range(200)) > 0.95
