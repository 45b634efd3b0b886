"""Trains while its driver or its actors are being killed, and scores the run on seeds 101 to 103.

python benchmarks/failures.py SCENARIO MINUTES RUN (--driver-kills 3 | --actor-period-s 20)
"""

import argparse
import json
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
from training import measure_mean_delay_s
from watching import COMMAND

from trafficmbrl import Controller
from trafficmbrl.runs.files import read_log
from trafficmbrl.scenario.catalogue import find_scenario


def wait_for_exit(process: subprocess.Popen, timeout_s: float | None) -> bool:
    """Return whether `process` exits within `timeout_s`."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(timeout_s)
    return process.returncode is not None


def kill_every_actor(driver: subprocess.Popen) -> None:
    for child in psutil.Process(driver.pid).children(recursive=True):
        with suppress(psutil.Error):
            if child.name().startswith("ray::Actor"):
                child.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("scenario", "minutes", "run"):
        parser.add_argument(name)
    parser.add_argument("--driver-kills", type=int, default=0)
    parser.add_argument("--actor-period-s", type=float)
    args, start_s = parser.parse_args(), time.monotonic()
    command = [COMMAND, "train", args.scenario, "--minutes", args.minutes, "--out", args.run]
    command.append("--resume")
    for _ in range(args.driver_kills):
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as driver:
            if not wait_for_exit(driver, 60 * float(args.minutes) / (args.driver_kills + 1)):
                driver.kill()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as driver:
        while not wait_for_exit(driver, args.actor_period_s):
            kill_every_actor(driver)
    events = [line["event"] for line in read_log(Path(args.run))]
    metrics = {
        "exit_code": driver.returncode,
        "wall_s": round(time.monotonic() - start_s),
        "resumes": events.count("resume"),
        "actors_lost": events.count("actor_lost"),
        "delay_s": measure_mean_delay_s(find_scenario(args.scenario), Controller.load(args.run)),
    }
    print(json.dumps(metrics))


if __name__ == "__main__":
    main()
