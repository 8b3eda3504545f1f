"""Run one benchmark, inside the namespace that `python -m benchmarks` made for it."""

import importlib
import sys
import time
import traceback

import psutil

from benchmarks import table


def main(name: str) -> int:
    if [interface for interface, state in psutil.net_if_stats().items() if state.isup] != ["lo"]:
        print(f"This process can reach a network. Run `python -m benchmarks {name}`.", file=sys.stderr)
        return 2
    began, status = time.monotonic(), 0
    try:
        for row in importlib.import_module(f"benchmarks.{name}").measure():
            print(table.line(row), flush=True)
            status |= row[-1] in (table.MISSED, table.LEFT_OUT)
    except Exception:
        traceback.print_exc()
        return 2
    print(f"({name} took {time.monotonic() - began:.0f} s)", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
