"""Runs model-free PPO in SUMO, with our policy, heuristic, reward and update.

python benchmarks/model_free.py [SCENARIO] [--episodes 1 2 4 16] [--seeds 3] [--tune]

Seed n is scored on SUMO's seed 101 + n. `--tune` tries settings instead, on separate seeds.
"""

import argparse
import json
import tempfile
from itertools import product
from pathlib import Path

import libsumo
import numpy as np
import torch
from latent import run_sumo_episode

from trafficmbrl import Controller, Settings
from trafficmbrl.algorithms import ppo
from trafficmbrl.algorithms.rollout import Rollout
from trafficmbrl.backend.device import CPU
from trafficmbrl.models.physics.state import ENV_STATE
from trafficmbrl.policies.phase_scorer import SHAPES
from trafficmbrl.scenario.catalogue import find_scenario
from trafficmbrl.signals.features import PRESENT, SPILLBACK
from trafficmbrl.sumo.jobs import FIRST_SUMO_SEED
from trafficmbrl.sumo.launch import start_sumo
from trafficmbrl.sumo.recorder import Recorder
from trafficmbrl.training.learner import Learner

ROLLOUT_STEPS = 300
TUNED = {"learning_rate": 3e-3, "epochs": 8, "entropy_bonus": 0}
SEARCH_SPACE = {"learning_rate": (3e-3, 8e-3), "epochs": (8, 24), "entropy_bonus": (0,)}


class SumoSimulator:
    """Presents one SUMO episode through the part of a local model's interface that Rollout uses."""

    device = CPU

    def __init__(self, settings, weights):
        controller = Controller(weights, settings)
        controller.attach(libsumo)
        self._driver = driver = controller.driver
        self.regions, self.rules, self.signals = driver.regions, driver.rules, driver.signals
        self.features, self.interval_s = driver.features, driver.interval_s
        self.rollout_steps, self.env_regions = ROLLOUT_STEPS, np.arange(len(self.regions))
        self.env_state = np.zeros(len(self.regions), ENV_STATE)
        self._recorder = Recorder(libsumo, driver, True)
        driver.observe()

    def sample_step(self, actions):
        driver = self._driver
        driver.act(actions)
        while not driver.is_due():
            driver.apply_states()
            libsumo.simulationStep()
        self._recorder.record_step(driver.observe())
        time_loss, upstream, self.passed = (
            self._recorder.get_last_frame()[..., PRESENT:].astype("f4").transpose(2, 0, 1)
        )
        self.passed = self.passed.copy()
        self.env_state["upstream_s"] = self.interval_s * upstream.sum(axis=1)
        self.env_state["spillback_s"] = self.interval_s * self.features[..., SPILLBACK].sum(axis=1)
        return -self.interval_s * time_loss.sum(axis=1)


def train_and_score(config, seed, episode_count, test_seeds, learning_rate, epochs, entropy_bonus):
    """Train for `episode_count` episodes, and return the simulated hours and the test delay.

    The learning rate decays to zero over these episodes, so each budget is a separate run.
    """
    settings = Settings.from_dict({"learning": {"minibatch": 256}})
    rng = np.random.default_rng(seed)
    train_state, initial_learner, simulated_s = ppo.TrainState(), Learner(rng), 0
    train_state.load_weights(initial_learner.weights, learning_rate)
    for episode_index in range(episode_count):
        with tempfile.TemporaryDirectory() as output_directory:
            duration_s = start_sumo(
                config, FIRST_SUMO_SEED + 1000 * seed + episode_index, Path(output_directory)
            )
            simulator = SumoSimulator(settings, initial_learner.heuristic.weights)
            rollout = Rollout(simulator, settings.learning)
            for _ in range(round(duration_s / simulator.interval_s / ROLLOUT_STEPS)):
                remaining = 1 - simulated_s / (episode_count * duration_s)
                train_state.learning_rate = learning_rate * remaining
                batch, _ = rollout.collect(train_state.weights, rng)
                for _ in range(epochs):
                    ppo.update_policy(
                        train_state,
                        batch,
                        rollout.get_inputs,
                        settings.learning,
                        entropy_bonus,
                        rng,
                    )
                simulated_s += ROLLOUT_STEPS * simulator.interval_s
            libsumo.close()
    weights = {name: value for name, value in train_state.get_weights().items() if name in SHAPES}
    delay_s = np.mean(
        [run_sumo_episode(config, settings, test_seed, weights).delay_s for test_seed in test_seeds]
    )
    return {"hours": round(simulated_s / 3600, 1), "delay_s": round(delay_s, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="?", default="cologne8")
    parser.add_argument("--episodes", type=int, nargs="+", default=[1, 2, 4, 16])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tune", action="store_true")
    args = parser.parse_args()
    config = find_scenario(args.scenario)
    torch.set_num_threads(1)
    if args.tune:
        choices = (
            dict(zip(SEARCH_SPACE, values, strict=True))
            for values in product(*SEARCH_SPACE.values())
        )
        runs = [(0, [FIRST_SUMO_SEED - 1, FIRST_SUMO_SEED - 2], values) for values in choices]
    else:
        runs = [(seed, [101 + seed], TUNED) for seed in range(args.seeds)]
    for (seed, test_seeds, hyperparameters), episode_count in product(runs, args.episodes):
        row = train_and_score(config, seed, episode_count, test_seeds, **hyperparameters)
        print(
            json.dumps({"scenario": config.stem, "seed": seed, **hyperparameters, **row}),
            flush=True,
        )


if __name__ == "__main__":
    main()
