import math
import statistics
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from canaryone.gate import Outcome
from canaryone.gate.compare import Rates, compare
from canaryone.gate.intervals import LogEstimate, Proportion, add_variances, student, wilson, z_score
from canaryone.gate.sample import summarise

counts = st.integers(1, 200).flatmap(lambda runs: st.tuples(st.integers(0, runs), st.just(runs)))
costs = st.lists(st.floats(0.01, 100), min_size=2, max_size=20)
seeded = settings(derandomize=True, deadline=None, max_examples=100)


@seeded
@given(counts, st.sampled_from([0.1, 0.025, 0.0001]), st.booleans())
def test_wilson_limits_are_scipys(count, level, corrected):
    passes, runs = count
    ours = wilson(Proportion(passes / runs, runs), z_score(level), 0.5 / runs if corrected else 0.0)
    theirs = stats.binomtest(passes, runs).proportion_ci(1 - 2 * level, "wilsoncc" if corrected else "wilson")
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs), abs=1e-9)


@seeded
@given(counts, counts)
def test_the_drop_joins_scipys_limits_in_squares(before, now):
    first, second = (stats.binomtest(*count) for count in (before, now))
    ours = Rates(*(Proportion(k / n, n) for k, n in (before, now))).drop(z_score(0.025))
    (a, b), (c, d) = first.proportion_ci(method="wilson"), second.proportion_ci(method="wilson")
    p, q = first.statistic, second.statistic
    assert ours.low == pytest.approx(p - q - math.hypot(p - a, d - q), abs=1e-9)
    assert ours.high == pytest.approx(p - q + math.hypot(b - p, q - c), abs=1e-9)


@seeded
@given(st.floats(1e-6, 4), st.integers(1, 300), st.sampled_from([0.025, 0.0001]))
def test_t_limits_are_scipys(variance, freedom, level):
    ours = student(LogEstimate(0.3, variance, freedom), level)
    theirs = stats.t.interval(1 - 2 * level, freedom, 0.3, math.sqrt(variance))
    assert (ours.low, ours.high) == pytest.approx(theirs, rel=1e-6, abs=1e-9)


def test_degrees_of_freedom_are_welchs():
    first, second = [1.0, 2.5, 4.0, 3.0], [10.0, 30.0, 12.0, 18.0, 25.0, 9.0]
    _, freedom = add_variances((stats.sem(side) ** 2, len(side) - 1) for side in (first, second))
    assert freedom == pytest.approx(stats.ttest_ind(first, second, equal_var=False).df)


@seeded
@given(costs)
def test_running_moments_are_exact(values):
    cost = summarise([Outcome(True, value) for value in values] + [Outcome(False)]).cost
    assert (cost.known, cost.mean) == (len(values), pytest.approx(statistics.mean(values)))
    assert cost.squares / (cost.known - 1) == pytest.approx(statistics.variance(values), abs=1e-9)


def test_sides_that_vary_alike_get_the_delta_methods_variance():
    values = [1.0, 2.0, 4.0, 3.0, 7.0]
    before, now = (summarise(Outcome(True, scale * value) for value in values) for scale in (1, 3))
    variance = 2 * stats.variation(values, ddof=1) ** 2 / 5
    assert compare([(before, now)], [1.0]).per_trial == pytest.approx((math.log(3), variance, 8))


def test_scipy_is_loaded_late_and_without_its_slow_part():
    code = """
import sys, canaryone.gate as gate, canaryone.gate.power
assert "scipy" not in sys.modules
cells = {("t", "l"): [gate.Outcome(True, n) for n in range(1, 11)]}
gate.detectable_drops(cells, cells)
assert "scipy.special" in sys.modules and "scipy.stats" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
