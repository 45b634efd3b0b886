"""Measures how the time of `from-counts` grows with the number of periods.

python benchmarks/count_periods.py [--rows 3] [--columns 3]

Every movement of a grid is counted in 28 and in 280 periods of five minutes. The figures are CPU
seconds, including SUMO's programs. The exit status is 1 if the longer import takes more than 12
times as long as the shorter.
"""

import argparse
import json
import os
import random
import sys
import tempfile
from itertools import product
from pathlib import Path

from trafficmbrl.scenario.making.counts import from_counts
from trafficmbrl.scenario.making.demand import Timeline
from trafficmbrl.scenario.making.grid import make_grid

PERIOD_COUNTS = (28, 280)
MAX_RATIO = 12
MOVEMENTS = [f"{approach}B{turn}" for approach, turn in product("NSEW", "LTR")]


def write_table(path, signals, period_count):
    rng = random.Random(0)
    lines = [",".join(["Intersection", "Time", *MOVEMENTS])]
    for signal, period in product(signals, range(period_count)):
        counts = (
            rng.randint(15, 30) if name[2] == "T" else rng.randint(0, 6) for name in MOVEMENTS
        )
        lines.append(f"{signal},{period // 12}:{period % 12 * 5:02},{','.join(map(str, counts))}")
    path.write_text("\n".join(lines))


def get_cpu_time_s():
    return sum(os.times()[:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3)
    parser.add_argument("--columns", type=int, default=3)
    arguments = parser.parse_args()
    positions = product(range(1, arguments.rows + 1), range(1, arguments.columns + 1))
    signals = [f"r{row}c{column}" for row, column in positions]
    cpu_times_s = {}
    with tempfile.TemporaryDirectory() as name:
        directory, timeline = Path(name), Timeline(duration_s=60)
        grid = make_grid(arguments.rows, arguments.columns, directory / "grid", timeline=timeline)
        for period_count in PERIOD_COUNTS:
            write_table(directory / "counts.csv", signals, period_count)
            start_s = get_cpu_time_s()
            from_counts(grid, directory / "counts.csv", directory / str(period_count))
            cpu_times_s[period_count] = round(get_cpu_time_s() - start_s, 2)
    ratio = cpu_times_s[PERIOD_COUNTS[1]] / cpu_times_s[PERIOD_COUNTS[0]]
    print(json.dumps({"signals": len(signals), "cpu_s": cpu_times_s, "ratio": round(ratio, 1)}))
    sys.exit(ratio > MAX_RATIO)


if __name__ == "__main__":
    main()
