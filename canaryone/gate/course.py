"""How often the sequential pass-rate checks fail at a given true rate, and how long they take."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from itertools import accumulate, pairwise
from operator import itemgetter
from random import Random
from typing import NamedTuple

from canaryone.gate.cell import PassBounds
from canaryone.gate.compare import ExpectedPasses, Rates, pool_rates
from canaryone.gate.intervals import Proportion
from canaryone.gate.lane import drop_in_doubt
from canaryone.gate.rules import MOST_ROUNDS, Look, Rules
from canaryone.gate.sample import Sample

_WALKS = 250
_NEGLIGIBLE = 1e-6


class Forecast(NamedTuple):
    chance_of_failing: float
    mean_runs: float


@lru_cache(maxsize=8192)
def cell_forecast(bounds: PassBounds, rate: float, fewest: int, most: int) -> Forecast:
    """Exact: follows every path of passes and failures through the bounds."""
    from scipy.special import bdtr

    failing, mean_runs = 0.0, float(fewest)
    # The chance that the cell is still going with 0, 1, 2 ... passes.
    going = [high - low for low, high in pairwise([0.0, *bdtr(range(fewest + 1), fewest, rate).tolist()])]
    for runs in range(fewest, most + 1):
        failed = min(bounds.fails_up_to.get(runs, -1) + 1, len(going))
        failing += sum(going[:failed])
        going[:failed] = [0.0] * failed
        del going[bounds.clear_from[runs] if runs < most else 0 :]
        if (still_going := sum(going)) < _NEGLIGIBLE:
            break
        mean_runs += still_going
        going = [stay * (1 - rate) + rise * rate for rise, stay in pairwise([0.0, *going, 0.0])]
    return Forecast(failing, mean_runs)


def lane_forecast(
    befores: Sequence[Sample], true_rates: Sequence[float], rules: Rules, most: int
) -> Forecast:
    """Approximate: takes the lane's passes in a round as normal, and follows a fixed set of random walks."""
    looks = [look for look in rules.lane_looks if look.runs <= most]
    if not looks or not befores:
        return Forecast(0.0, 0.0)
    tasks, typical = len(befores), looks[len(looks) // 2].runs
    pairs = [
        (before, ExpectedPasses(rate * typical, typical))
        for before, rate in zip(befores, true_rates, strict=True)
    ]
    expected = pool_rates(pairs, [1.0] * tasks)
    spread = math.sqrt(sum(rate * (1 - rate) for rate in true_rates)) / tasks

    def rates_after(runs: int, deviation: float) -> Rates:
        rate = min(1.0, max(0.0, expected.now.rate + spread * deviation))
        return Rates(expected.before, Proportion(rate, runs * tasks), expected.noise)

    def place(look: Look, step: int, walk: Sequence[float]) -> int:
        """0 if the walk fails at this look, 1 if it goes on, and 2 if it is cleared."""
        rates = rates_after(look.runs, walk[step])
        if rules.dropped(rates, look.drop_level):
            return 0
        return 1 if drop_in_doubt(rates, rules) else 2

    going, failed, runs = _walks(looks[0].runs), 0, float(looks[0].runs)
    for step, look in enumerate(looks):
        runs += len(going) / _WALKS if step else 0
        going = sorted(going, key=itemgetter(step))
        first_going = bisect_left(going, 1, key=partial(place, look, step))
        going = going[first_going : bisect_left(going, 2, first_going, key=partial(place, look, step))]
        failed += first_going
    return Forecast(failed / _WALKS if rules.is_fatal("pass_rate") else 0.0, runs)


@cache
def _walks(first_round: int) -> list[list[float]]:
    """Running means of standard normal draws, one a round from `first_round` on, in mirrored pairs."""
    rng = Random(0)
    walks = []
    for _ in range(_WALKS // 2):
        steps = [rng.gauss(0, math.sqrt(first_round)), *(rng.gauss(0, 1) for _ in range(MOST_ROUNDS))]
        means = [total / rounds for rounds, total in enumerate(accumulate(steps), first_round)]
        walks += [means, [-mean for mean in means]]
    return walks
