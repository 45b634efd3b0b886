"""Measures the overhead of an evaluation over bare SUMO, and the latency of a decision.

python benchmarks/evaluation_cost.py SCENARIO RUN
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import libsumo
import onnxruntime

import trafficmbrl
from trafficmbrl.backend.machine import get_usable_core_count
from trafficmbrl.scenario.catalogue import find_scenario
from trafficmbrl.scenario.programs import get_sumo_home
from trafficmbrl.sumo.jobs import start_inspection
from trafficmbrl.sumo.launch import build_sumo_options, start_sumo
from trafficmbrl.sumo.measuring.episode import build_output_options

WARM_UP_S, TIMED_S = 400, 200


def measure_episode_overhead(config: Path, temp_directory: Path) -> dict[str, float]:
    """Time `evaluate` and bare SUMO under the plan, with one episode per core and equal traffic."""
    seeds, progress_times_s = range(101, 101 + get_usable_core_count()), []
    duration_s = start_inspection(config, trafficmbrl.Settings()).result().duration_s
    start_s, processes = time.monotonic(), []
    for seed in seeds:
        (directory := temp_directory / str(seed)).mkdir()
        options = [
            *build_sumo_options(config, seed, directory),
            *build_output_options(directory, duration_s),
        ]
        processes.append(subprocess.Popen([get_sumo_home() / "bin" / "sumo", *options]))
    if any(process.wait() for process in processes):
        sys.exit("SUMO failed")
    sumo_s, start_s = time.monotonic() - start_s, time.monotonic()
    trafficmbrl.evaluate(
        config,
        temp_directory / "out",
        seeds=seeds,
        baselines=[],
        on_progress=lambda done, status: progress_times_s.append(time.monotonic()),
    )
    episodes_s = progress_times_s[-1] - progress_times_s[0]
    return {
        "sumo_s": round(sumo_s, 1),
        "episodes_s": round(episodes_s, 1),
        "ratio": round(episodes_s / sumo_s, 2),
        "start_up_and_report_s": round(time.monotonic() - start_s - episodes_s, 1),
    }


def measure_decision_latency(config: Path, run: str, temp_directory: Path) -> dict[str, float]:
    """Return the median latencies of a decision in ms. `step` includes sensing."""
    controller = trafficmbrl.Controller.load(run)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = onnxruntime.InferenceSession(
        trafficmbrl.export(run, temp_directory / "run").onnx, options
    )
    start_sumo(config, 101, temp_directory)
    controller.attach(libsumo)
    driver, begin_s = controller.driver, libsumo.simulation.getTime()
    calls = {
        "step_ms": controller.step,
        "policy_ms": lambda: controller.choose(driver, None),
        "onnx_ms": lambda: model.run(["action"], inputs),
    }
    latencies_ms = {name: [] for name in calls}
    while (elapsed_s := libsumo.simulation.getTime() - begin_s) < WARM_UP_S + TIMED_S:
        phase, mask = driver.signals.clocks["phase"].astype("i8"), driver.signals.masks > 0
        inputs = {"features": driver.features, "phase": phase, "mask": mask}
        if elapsed_s >= WARM_UP_S and driver.is_due():
            for name, call in calls.items():
                start_s = time.perf_counter()
                call()
                latencies_ms[name].append(1000 * (time.perf_counter() - start_s))
        else:
            controller.step()
        libsumo.simulationStep()
    libsumo.close()
    return {name: round(median(samples), 2) for name, samples in latencies_ms.items()}


def main() -> None:
    config, run = find_scenario(sys.argv[1]), sys.argv[2]
    with tempfile.TemporaryDirectory() as temp_directory:
        print(json.dumps(measure_decision_latency(config, run, Path(temp_directory))), flush=True)
        print(json.dumps(measure_episode_overhead(config, Path(temp_directory))))


if __name__ == "__main__":
    main()
