"""Runs the experiment of DIALS (Suau et al., NeurIPS 2022), at equal core-seconds.

python benchmarks/dials.py [--core-s 60] [--seeds 3] [SCENARIO...]

A scenario is a .sumocfg, a catalogue name, or the side of a grid for the DIALS task. Each arm runs
on one core, with the same policy and PPO, and is charged for its SUMO time and fitting.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from functools import cache
from itertools import count, product
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import libsumo
import numpy as np
import torch

from trafficmbrl import Settings
from trafficmbrl.algorithms import ppo
from trafficmbrl.algorithms.rollout import Rollout
from trafficmbrl.backend.machine import get_usable_core_count
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.models.physics.simulator import LocalSimulator
from trafficmbrl.models.physics.time_loss import compute_time_loss_rates
from trafficmbrl.policies.phase_scorer import SHAPES
from trafficmbrl.scenario.catalogue import find_scenario
from trafficmbrl.scenario.making.grid import make_dials
from trafficmbrl.sumo.episode import run_episode
from trafficmbrl.sumo.interactive import run_interactive_episode
from trafficmbrl.sumo.jobs import FIRST_SUMO_SEED, EpisodeJob, start_episode, start_inspection
from trafficmbrl.training.actor import Actor, RoundRequest, ShardAssignment
from trafficmbrl.training.physics_rollouts import fit_headway_level

SCENARIOS = ("2", "5", "7", "10", "arterial4x4", "ingolstadt21")
FIRST_SCORED_SEED = 101  # each training seed is scored on a separate SUMO seed
# Each arm's predictor, and how often it is fitted.
LOCAL_ARMS = {
    "constant rate": ("constant", 1),
    "learned, 1 fit": ("learned", 1),
    "learned, 2 fits": ("learned", 2),
    "learned, 4 fits": ("learned", 4),
}
ARMS = ("heuristic", "global", *LOCAL_ARMS)
# SUMO gives few samples, so its arm takes small steps often.
GLOBAL_LEARNING = {"minibatch": 64, "learning_rate": 2e-3, "entropy_bonus": 0.02}


class GlobalSimulator(LocalSimulator):
    """Presents SUMO through the local simulator's arrays, with one environment per signal."""

    def __init__(self, config, scenario_info, settings, seeds):
        super().__init__(scenario_info.regions, settings, len(scenario_info.regions))
        self._config, self._scenario_info, self._settings, self._seeds = (
            config,
            scenario_info,
            settings,
            seeds,
        )
        self.passed, self.env_state = self.state.passed, self.state.envs
        self.rollout_steps = settings.learning.rollout_steps
        self._start_episode()

    def sample_step(self, actions):
        snapshot = self._episode.send(actions)
        self._load_snapshot(snapshot)
        if snapshot.elapsed_s >= self._scenario_info.duration_s:
            libsumo.close()
            self._start_episode()
        return -snapshot.time_loss_s

    def _start_episode(self):
        seed = next(self._seeds)
        self._episode = run_interactive_episode(
            Path.cwd(), self._config, self._settings, self._scenario_info.regions, seed
        )
        self._load_snapshot(next(self._episode))

    def _load_snapshot(self, snapshot):
        self.features[:], self.signals.masks[:] = snapshot.features, snapshot.masks
        self.signals.clocks["phase"] = snapshot.phases


def train_in_sumo(config, scenario_info, weights, run):
    """Return the weights after PPO in SUMO itself."""
    settings = Settings(learning=GLOBAL_LEARNING)
    learning, train_state = settings.learning, ppo.TrainState()
    rollout = Rollout(GlobalSimulator(config, scenario_info, settings, run.seeds), learning)
    while (remaining := 1 - run.get_progress()) > 0:
        train_state.load_weights(weights, learning.learning_rate * remaining)
        batch = rollout.collect(train_state.weights, run.rng)[0]
        bonus = learning.entropy_bonus * remaining
        ppo.update_policy(train_state, batch, rollout.get_inputs, learning, bonus, run.rng)
        weights = train_state.get_weights()
    libsumo.close()
    return weights


def train_in_local_models(config, scenario_info, weights, run, predictor, fit_count):
    """Return the weights after PPO in local models, whose predictor is fitted `fit_count` times."""
    settings = Settings(learning={"predictor": predictor})
    model, actor = (
        InfluenceModel(scenario_info.regions, settings),
        Actor(scenario_info.regions, settings),
    )
    while (progress := run.get_progress()) < 1:
        assignment = None
        if progress * fit_count >= model.recording_count:
            job = EpisodeJob(
                config, settings, next(run.seeds), select_policy_weights(weights), True
            )
            recording = run_episode(Path.cwd(), job).recording
            model.refit(recording, run.rng)
            model.headway_levels = fit_headway_level(model, job.weights, recording)
            (model_params,) = model.build_shard_params([range(len(scenario_info.regions))])
            assignment = ShardAssignment(
                scenario_info.regions, [len(scenario_info.regions)], model_params
            )
        seed = (int(run.rng.integers(2**31)),)
        weights = actor.learn(RoundRequest(weights, 0, seed, progress, assignment, 1))[0].weights
    return weights


def warm_up(config, scenario_info, weights):
    """Load and compile the kernels, so that no arm is charged for it."""
    run_episode(
        Path.cwd(),
        EpisodeJob(config, Settings(), FIRST_SUMO_SEED, select_policy_weights(weights), False, 5),
    )
    Actor(scenario_info.regions[:1], Settings())
    compute_time_loss_rates(LocalSimulator(scenario_info.regions[:1], Settings(), 1))


@cache
def inspect_scenario(config):
    return start_inspection(config, Settings()).result()


def select_policy_weights(weights):
    return {name: weights[name] for name in SHAPES}


def measure_delay_s(config, arm, seed, core_s):
    """Train one arm for `core_s` CPU seconds, and return its delay in SUMO."""
    torch.set_num_threads(1)
    scenario_info, rng = inspect_scenario(config), np.random.default_rng(seed)
    weights = ppo.init_training_weights(rng)
    with tempfile.TemporaryDirectory() as temp_directory, chdir(temp_directory):
        warm_up(config, scenario_info, weights)
        start_s = time.process_time()
        run = SimpleNamespace(
            rng=rng,
            seeds=count(FIRST_SUMO_SEED + 1000 * seed),
            get_progress=lambda: (time.process_time() - start_s) / core_s,
        )
        if arm == "global":
            weights = train_in_sumo(config, scenario_info, weights, run)
        elif arm in LOCAL_ARMS:
            weights = train_in_local_models(config, scenario_info, weights, run, *LOCAL_ARMS[arm])
    job = EpisodeJob(config, Settings(), FIRST_SCORED_SEED + seed, select_policy_weights(weights))
    return start_episode(job).result().delay_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=SCENARIOS)
    parser.add_argument("--core-s", type=float, default=60)
    parser.add_argument("--seeds", type=int, default=3, help="of training")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    args = parser.parse_args()
    pool = ProcessPoolExecutor(get_usable_core_count(), get_context("spawn"))
    with tempfile.TemporaryDirectory() as temp_directory, pool:
        configs = {
            name: make_dials(int(name), int(name), f"{temp_directory}/{name}")
            if name.isdigit()
            else find_scenario(name)
            for name in args.scenarios
        }
        futures = {
            (name, arm): [
                pool.submit(measure_delay_s, configs[name], arm, seed, args.core_s)
                for seed in range(args.seeds)
            ]
            for name, arm in product(configs, args.arms)
        }
        for (name, arm), arm_futures in futures.items():
            delays_s = [future.result() for future in arm_futures]
            metrics = {"delay_s": round(fmean(delays_s), 2), "each": np.round(delays_s, 1).tolist()}
            print(json.dumps({"scenario": name, "arm": arm, **metrics}), flush=True)


if __name__ == "__main__":
    main()
