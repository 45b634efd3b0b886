"""Measures the wall-clock time and the peak memory of a command, over all of its processes."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

COMMAND = str(Path(sys.executable).with_name("trafficmbrl"))


def measure_command(
    command: list[str], period_s: float = 0.1, directory=None, output=subprocess.DEVNULL
) -> dict[str, float]:
    """Run `command`, and return its wall-clock time and peak memory.

    Resident memory is summed, so a shared library counts once for each process.
    """
    start_s, peak_bytes = time.monotonic(), 0
    process = psutil.Popen(command, cwd=directory, stdout=output)
    while process.poll() is None:
        with suppress(psutil.Error):
            processes = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in processes))
        time.sleep(period_s)
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed")
    return {
        "wall_s": round(time.monotonic() - start_s, 2),
        "peak_gib": round(peak_bytes / 2**30, 2),
    }
