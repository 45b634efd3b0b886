"""Times the reading of a day of event logs from 100 signals, and gives its peak memory.

python benchmarks/field_logs.py DIRECTORY [--signals 100] [--form csv|spelled|parquet]

Each signal logs as much as a busy one does: 450,000 events a day, of which 30% are of codes that
are skipped. `spelled` is CSV with American dates. A missing file is generated in DIRECTORY.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from trafficmbrl.transfer.logs.reading import read_logs

EVENTS_PER_HOUR = 18_750
CODES = {82: 0.335, 81: 0.335, 1: 0.01, 8: 0.01, 10: 0.01, 43: 0.15, 44: 0.15}
MIDNIGHT = np.datetime64("2024-04-15", "ms")
TENTHS_PER_HOUR = 36_000


def generate_hour(hour, signal_count, is_spelled, rng):
    """Return one hour of events in time order, with the signals interleaved."""
    row_count = signal_count * EVENTS_PER_HOUR
    times = pa.array(MIDNIGHT + 100 * (hour * TENTHS_PER_HOUR + np.arange(TENTHS_PER_HOUR)))
    if is_spelled:
        times = pc.strftime(times, "%m/%d/%Y %I:%M:%S %p")
    columns = {
        "SignalID": 1000 + rng.integers(signal_count, size=row_count),
        "Timestamp": times.take(np.sort(rng.integers(TENTHS_PER_HOUR, size=row_count))),
        "EventCode": rng.choice(list(CODES), row_count, p=list(CODES.values())),
        "EventParam": rng.integers(1, 33, row_count),
    }
    return pa.table(columns)


def write_log(file, signal_count, form):
    rng, writer = np.random.default_rng(0), None
    for hour in range(24):
        table = generate_hour(hour, signal_count, form == "spelled", rng)
        writer_class = parquet.ParquetWriter if form == "parquet" else csv.CSVWriter
        writer = writer or writer_class(file, table.schema)
        writer.write_table(table)
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--signals", type=int, default=100)
    parser.add_argument("--form", choices=["csv", "spelled", "parquet"], default="csv")
    parser.add_argument("--only-make", action="store_true")
    args = parser.parse_args()
    file = args.directory / f"day-{args.signals}.{args.form}"
    if args.only_make:
        args.directory.mkdir(parents=True, exist_ok=True)
        write_log(file, args.signals, args.form)
        return
    if not file.exists():  # in another process, so that its memory doesn't count
        subprocess.run([sys.executable, *sys.argv, "--only-make"], check=True)
    start_s, cpu_s = time.monotonic(), time.process_time()
    log = read_logs([file])
    metrics = {
        "form": args.form,
        "rows": log.row_count,
        "file_mb": round(file.stat().st_size / 1e6),
        "wall_s": round(time.monotonic() - start_s, 1),
        "cpu_s": round(time.process_time() - cpu_s, 1),
        "peak_gib": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2),
    }
    print(json.dumps(metrics))


if __name__ == "__main__":
    main()
