"""Outcomes for the gate, spelled as text: P is a pass and F a failure."""

from itertools import cycle

from canaryone.gate import Outcome, Policy, decide

CELL = ("t0", "lane")


def spell(text, cost=0.2, judge=None):
    return [Outcome(letter == "P", cost, judge) for letter in text]


def suite(tasks, outcomes, lane="lane"):
    return {(f"t{n}", lane): list(outcomes) for n in range(tasks)}


def settle(baseline, future, policy=None, given_up=frozenset(), start=None):
    """Give the gate what it asks for, from each cell's `future` outcomes over and over."""
    current = {cell: list((start or {}).get(cell, ())) for cell in baseline}
    sources = {cell: cycle(outcomes) for cell, outcomes in future.items()}
    while (decision := decide(baseline, current, policy or Policy(), given_up=given_up)).more:
        for cell, count in decision.more.items():
            current[cell] += [next(sources[cell]) for _ in range(count)]
    return decision, {cell: len(outcomes) for cell, outcomes in current.items()}
