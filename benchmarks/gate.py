"""The gate's false alarms and catches, as one row. `gate_shapes.py` prints each shape's own."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.processes import require
from benchmarks.table import Row, result

PLAYS = 200


def measure() -> Iterator[Row]:
    command = [sys.executable, str(Path(__file__).with_name("gate_shapes.py")), "--plays", str(PLAYS)]
    shapes = subprocess.run(command, capture_output=True, text=True)
    require(shapes.stdout.endswith("miss their target\n"), f"gate_shapes.py failed:\n{shapes.stderr}")
    *lines, summary = shapes.stdout.splitlines()
    sys.stderr.writelines(f"{line}\n" for line in lines if "MISS" in line)
    work = f"The gate's false alarms and catches, {PLAYS} plays a shape"
    yield work, summary, "", "", "no miss", result(shapes.returncode == 0)
