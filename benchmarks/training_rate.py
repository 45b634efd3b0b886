"""Measures training decisions per core-second, against sumo-rl with Stable-Baselines3's PPO.

python benchmarks/training_rate.py [SCENARIO] [--seconds 20]

The peer has one policy for all signals, with observations and actions padded, and PPO's defaults.
Ours is one actor. Neither counts starting up, and ours leaves out recording and validation.
"""

import argparse
import json
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import torch
from gpu import train_policy
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv
from stepping import make_sumo_rl_env

from trafficmbrl.envs.influence_source import get_influence_model
from trafficmbrl.runtime.environment import LOOPBACK_SETTINGS, override_environment
from trafficmbrl.scenario.catalogue import find_scenario

EPISODE_S, ROLLOUT_STEPS = 3600, 256


class SignalVecEnv(VecEnv):
    """Presents sumo-rl's signals as the environments of one vector environment."""

    def __init__(self, env):
        self._env = env
        self._phase_counts = {name: env.action_spaces(name).n for name in env.ts_ids}
        width = max(env.observation_spaces(name).shape[0] for name in env.ts_ids)
        env_spaces = spaces.Box(0, 1, (width,)), spaces.Discrete(max(self._phase_counts.values()))
        super().__init__(len(env.ts_ids), *env_spaces)

    def reset(self):
        return self._pad_observations(self._env.reset())

    def step_async(self, actions):
        pairs = zip(self._phase_counts.items(), actions, strict=True)
        self._actions = {name: action % count for (name, count), action in pairs}

    def step_wait(self):
        observations, rewards, dones, _ = self._env.step(self._actions)
        observations = self.reset() if dones["__all__"] else self._pad_observations(observations)
        rewards = np.array([rewards[name] for name in self._phase_counts], np.float32)
        return (
            observations,
            rewards,
            np.full(self.num_envs, dones["__all__"]),
            [{} for _ in self._phase_counts],
        )

    def _pad_observations(self, observations):
        (width,) = self.observation_space.shape
        return np.stack(
            [
                np.pad(observations[name], (0, width - len(observations[name])))
                for name in self._phase_counts
            ]
        )

    def get_attr(self, name, indices=None):
        return [getattr(self._env, name)] * self.num_envs

    close = set_attr = env_method = env_is_wrapped = None


def measure_sumo_rl(config, duration_s):
    torch.set_num_threads(1)
    model = PPO(
        "MlpPolicy",
        SignalVecEnv(make_sumo_rl_env(config, EPISODE_S)),
        n_steps=ROLLOUT_STEPS,
        seed=0,
    )
    start_s = time.process_time()
    while time.process_time() < start_s + duration_s:
        model.learn(1, reset_num_timesteps=False)
    return model.num_timesteps / (time.process_time() - start_s)


def measure_actor(config, duration_s):
    model = get_influence_model(config, None, None)
    (model_params,) = model.build_shard_params([range(len(model.regions))])
    return train_policy(model, model_params, "cpu", duration_s, time.process_time)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="?", default="cologne8")
    parser.add_argument("--seconds", type=float, default=20)
    args = parser.parse_args()
    config = find_scenario(args.scenario)
    rates = []
    for measure_rate in (
        measure_sumo_rl,
        measure_actor,
    ):  # each in a new process, with an actor's environment
        with (
            override_environment(LOOPBACK_SETTINGS),
            ProcessPoolExecutor(1, get_context("spawn")) as pool,
        ):
            rates.append(pool.submit(measure_rate, config, args.seconds).result())
    sumo_rl_rate, actor_rate = rates
    print(
        json.dumps(
            {
                "peer": round(sumo_rl_rate),
                "ours": actor_rate,
                "ratio": round(actor_rate / sumo_rl_rate),
            }
        )
    )


if __name__ == "__main__":
    main()
