"""Compares the planner with its policy on seeds 101 to 103, with or without a closed lane.

python benchmarks/planning.py RUN [--close LANE] [--seeds 101 102 103]

The lane closes in SUMO before the first vehicle departs, so trips are routed with it closed.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import libsumo
import numpy as np

from trafficmbrl import Controller, Planner
from trafficmbrl.runs.files import find_run_scenarios
from trafficmbrl.sumo.launch import start_sumo
from trafficmbrl.sumo.trips import TRIPS_FILE, compute_mean, read_trips


def run_episode(run, kind, lane, seed):
    """Return the mean delay in seconds, and each decision's latency per signal in ms."""
    controller, times_s = Controller.load(run) if kind == "policy" else Planner(run), []
    with tempfile.TemporaryDirectory() as output_directory:
        duration_s = start_sumo(find_run_scenarios(run)[0], seed, Path(output_directory))
        controller.attach(libsumo)
        if lane:
            libsumo.lane.setDisallowed(lane, ["all"])
        if kind == "planner, told":
            controller.close_lane(lane)
        for _ in range(round(duration_s / libsumo.simulation.getDeltaT())):
            start_s = time.perf_counter()
            if controller.step():
                times_s.append(time.perf_counter() - start_s)
            libsumo.simulationStep()
        libsumo.close()
        delay_s = compute_mean(read_trips(Path(output_directory) / TRIPS_FILE).delays_s)
    return delay_s, 1000 * np.array(times_s[1:]) / len(controller.driver.regions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--close")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    args = parser.parse_args()
    for kind in ("policy", "planner", *(["planner, told"] if args.close else [])):
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            jobs = [
                pool.submit(run_episode, args.run, kind, args.close, seed) for seed in args.seeds
            ]
            delays_s, times_ms = zip(*(job.result() for job in jobs), strict=True)
        metrics = {
            "delay_s": round(np.mean(delays_s), 2),
            "by_seed": np.round(delays_s, 2).tolist(),
            "mean_ms_per_signal": round(np.concatenate(times_ms).mean(), 2),
            "max_ms_per_signal": round(np.concatenate(times_ms).max(), 2),
        }
        print(json.dumps({"controller": kind, "closed": args.close, **metrics}), flush=True)


if __name__ == "__main__":
    main()
