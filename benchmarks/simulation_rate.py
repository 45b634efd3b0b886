"""Measures the signal-seconds simulated per core-second by `vector_env` and by sumo-rl.

python benchmarks/simulation_rate.py SCENARIO
"""

import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from stepping import measure_sumo_rl

import trafficmbrl
from trafficmbrl.policies.phase_scorer import initialize_weights
from trafficmbrl.scenario.catalogue import find_scenario
from trafficmbrl.sumo.jobs import EpisodeJob, start_episode

NUM_ENVS, HELD_STEPS, WARM_UP_STEPS, TIMED_STEPS = 1000, 8, 200, 600


def measure_vector_env(config: Path) -> tuple[float, float]:
    """Return signal-seconds per CPU second, and the inflow in vehicles per hour and signal."""
    envs = trafficmbrl.vector_env(config, num_envs=NUM_ENVS)
    rng = np.random.default_rng(0)
    _, info = envs.reset(seed=0)
    entered = envs.simulator.state.envs["entered_count"]
    for step in range(WARM_UP_STEPS + TIMED_STEPS):
        if step == WARM_UP_STEPS:
            start_s, entered_before = time.process_time(), entered.sum()
        if step % HELD_STEPS == 0:
            mask = info["action_mask"]
            actions = (rng.random(mask.shape) * mask).argmax(axis=1)
        *_, info = envs.step(actions)
    cpu_s = time.process_time() - start_s
    signal_s = NUM_ENVS * TIMED_STEPS * envs.decision_interval
    return signal_s / cpu_s, 3600 * (entered.sum() - entered_before) / signal_s


def measure_sumo_inflow(config: Path) -> float:
    """Return the inflow of a whole episode under the heuristic, on a held-out seed."""
    heuristic = initialize_weights(np.random.default_rng(0))
    episode = start_episode(EpisodeJob(config, trafficmbrl.Settings(), 1, heuristic, True)).result()
    recording = episode.recording
    return 3600 * len(recording.sources) / len(recording.signals) / episode.duration_s


def main() -> None:
    config = find_scenario(sys.argv[1])
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        sumo_rl_rate = pool.submit(measure_sumo_rl, config, time.process_time).result()[
            "signal_s_per_s"
        ]
    vector_env_rate, inflow = measure_vector_env(config)
    sumo_inflow = measure_sumo_inflow(config)
    metrics = {
        "scenario": config.stem,
        "sumo_rl_signal_s_per_core_s": round(sumo_rl_rate),
        "vector_env_signal_s_per_core_s": round(vector_env_rate),
        "ratio": round(vector_env_rate / sumo_rl_rate, 1),
        "sumo_inflow_per_h": round(sumo_inflow),
        "vector_env_inflow_per_h": round(inflow),
        "inflow_error": round(inflow / sumo_inflow - 1, 3),
    }
    print(json.dumps(metrics))


if __name__ == "__main__":
    main()
