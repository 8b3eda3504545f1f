"""`--help`, against the least that any click program needs."""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.peers import PROMPTFOO, PROMPTFOO_OFFLINE
from benchmarks.processes import Command, require, timed
from benchmarks.project import CANARYONE
from benchmarks.table import Row, against, amount, result

PEERS = (PROMPTFOO,)
ROUNDS = 3
QUICK_RUNS = 10


def _help_ms(command: Command) -> float:
    run = timed([*command, "--help"], Path.home(), PROMPTFOO_OFFLINE)
    require("Usage:" in run.stdout, f"{command} printed no help")
    return 1000 * run.seconds


def measure() -> Iterator[Row]:
    ours, click, promptfoo = [], [], []
    for _ in range(1 + ROUNDS):
        for _ in range(QUICK_RUNS):
            ours.append(_help_ms([CANARYONE]))
            click.append(1000 * timed([sys.executable, "-c", "import click"], Path.home()).seconds)
        if PROMPTFOO.installed:
            promptfoo.append(_help_ms(PROMPTFOO.command))
    # The first round was the warm-up.
    help_ms, floor_ms = median(ours[QUICK_RUNS:]), median(click[QUICK_RUNS:])
    floor, ratio = f"`import click` {amount(floor_ms, 'ms')}", help_ms / floor_ms
    yield (
        "`--help`",
        amount(help_ms, "ms"),
        floor,
        f"{ratio:.2f}× as long",
        "≤ 2× as long",
        result(ratio <= 2),
    )
    yield against(
        "`--help`", help_ms, PROMPTFOO.name, median(promptfoo[1:]) if promptfoo else None, "ms", None
    )
