"""Compares a device with one core on a stored run's regions and recordings, without Ray or SUMO.

python benchmarks/gpu.py RUN OUT [--device cuda] [--seconds 20] [--slots 131072]

It times the simulator and the whole PPO loop, and compares the two devices' traffic. OUT is a run
with the policy that the device learned in those seconds, to be scored where there is a SUMO.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch

from trafficmbrl.backend.device import CPU, get_device
from trafficmbrl.control.controller import CONTROLLER_FILE, Controller
from trafficmbrl.models.factory import create_simulator
from trafficmbrl.models.physics.vehicle_store import BLOCK_SIZE, VEHICLE_BLOCK
from trafficmbrl.runs.model_files import copy_models, load_world_model, save_critic
from trafficmbrl.storage import create_directory_atomically
from trafficmbrl.training.actor import Actor, RoundRequest, ShardAssignment
from trafficmbrl.training.budget import ROUND_S
from trafficmbrl.training.learner import Learner

CPU_NUM_ENVS, HELD_STEPS, WARM_UP_STEPS, TIMED_STEPS = 1000, 8, 200, 600
COPIED_BYTES = 2**28


def synchronize_device(device):
    if device.torch.type == "cuda":
        torch.cuda.synchronize()


def measure_simulation(model, model_params, device, num_envs):
    """Return the simulator's rate and traffic totals on `device`.

    Signals cycle through their phases, so that every device takes the same actions.
    """
    simulator = create_simulator(model.regions, model.settings, num_envs, device)
    simulator.reset_all(model_params, np.random.default_rng(0))
    actions = device.to_device(np.zeros(num_envs, np.int64))
    phase_counts = simulator.rules.signals["phases"][simulator.env_regions]
    phase_counts, time_loss_s, passed_count = torch.tensor(phase_counts, device=device.torch), 0, 0
    for step in range(WARM_UP_STEPS + TIMED_STEPS):
        if step == WARM_UP_STEPS:
            synchronize_device(device)
            start_s = time.perf_counter()
        if step % HELD_STEPS == 0:
            device.as_tensor(actions).copy_(step // HELD_STEPS % phase_counts)
        time_loss_s -= device.as_tensor(simulator.sample_step(actions)).sum(dtype=torch.float64)
        passed_count += device.as_tensor(simulator.passed).sum()
    synchronize_device(device)
    steps_per_s = num_envs * TIMED_STEPS / (time.perf_counter() - start_s)
    state_bytes = simulator.features[0].nbytes + simulator.signals.lights[0].nbytes
    if model.settings.model == "physics":
        vehicle_count = device.as_tensor(simulator.env_state["vehicle_count"]).float().mean().item()
        state_bytes += vehicle_count * VEHICLE_BLOCK.itemsize / BLOCK_SIZE
    return {
        "signal_s_per_s": round(steps_per_s * simulator.interval_s),
        "min_bytes_per_s": round(2 * state_bytes * steps_per_s),  # each read and written once
        "time_loss_s": float(time_loss_s),
        "passed": int(passed_count),
    }


def measure_bandwidth(device):
    """Return the memory bandwidth of a copy on `device`, in bytes per second."""
    source, target = torch.zeros((2, COPIED_BYTES), dtype=torch.uint8, device=device.torch)
    times_s = []
    for _ in range(5):
        start_s = time.perf_counter()
        target.copy_(source)
        synchronize_device(device)
        times_s.append(time.perf_counter() - start_s)
    return 2 * COPIED_BYTES / min(times_s)


def train_policy(model, model_params, device_name, duration_s, clock=time.perf_counter):
    """Return the learner and its decisions per second. The first round compiles, and is dropped."""
    learner = Learner(np.random.default_rng(0), is_pretrained=model.settings.model == "physics")
    actor = Actor(model.regions, model.settings, device_name)
    assignment = ShardAssignment(model.regions, [len(model.regions)], model_params)
    actor.learn(RoundRequest(learner.weights, 0, (0,), 0, assignment, max_decisions=1))
    start_s = clock()
    while (progress := (clock() - start_s) / duration_s) < 1:
        request = RoundRequest(
            weights=learner.weights,
            version=learner.version,
            seed=(1, learner.version),
            progress=progress,
            assignment=None,
            max_seconds=ROUND_S,
        )
        learner.aggregate(actor.learn(request))
    return learner, round(learner.decision_count / (clock() - start_s))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"])
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--slots", type=int, default=131072)
    args = parser.parse_args()
    torch.set_num_threads(1)
    device, model = get_device(args.device), load_world_model(args.run)
    (model_params,) = model.build_shard_params([range(len(model.regions))])
    with create_directory_atomically(args.out) as directory:
        learner, decisions_per_s = train_policy(model, model_params, args.device, args.seconds)
        name = learner.get_latest_candidate().name
        copy_models(
            args.run, directory, {"status": "benchmark", "controller": name, "result": None}
        )
        Controller(learner.get_latest_candidate().weights, model.settings).save(
            directory / CONTROLLER_FILE
        )
        save_critic(directory, learner.weights)
    num_envs = min(args.slots, CPU_NUM_ENVS)
    cpu_result, device_result = (
        measure_simulation(model, model_params, candidate, num_envs) for candidate in (CPU, device)
    )
    full_result = measure_simulation(model, model_params, device, args.slots)
    metrics = {
        "device": torch.cuda.get_device_name() if device.torch.type == "cuda" else "cpu",
        "signal_s_per_s": full_result["signal_s_per_s"],
        "decisions_per_s": decisions_per_s,
        "core_signal_s_per_s": cpu_result["signal_s_per_s"],
        "core_decisions_per_s": train_policy(model, model_params, "cpu", min(args.seconds, 5))[1],
        "share_of_bandwidth": round(full_result["min_bytes_per_s"] / measure_bandwidth(device), 3),
        "time_loss_difference": round(
            device_result["time_loss_s"] / cpu_result["time_loss_s"] - 1, 5
        ),
        "throughput_difference": round(device_result["passed"] / cpu_result["passed"] - 1, 5),
    }
    print(json.dumps(metrics))


if __name__ == "__main__":
    main()
