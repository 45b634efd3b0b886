"""RLlib learns a policy for each of three signals, in their local simulators."""

import sys

from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune import register_env

import trafficmbrl

iteration_count = int(sys.argv[1]) if len(sys.argv) > 1 else 20
settings = trafficmbrl.Settings(decision_interval_s=5)


def make_env(_=None):
    return trafficmbrl.parallel_env("cologne3", "local", settings=settings, episode_s=600)


signals = make_env().possible_agents
# By default, RLlib would start a Ray that listens on every interface.
with trafficmbrl.local_ray():
    register_env("signals", lambda _: ParallelPettingZooEnv(make_env()))
    algorithm = (
        PPOConfig()
        .environment("signals")
        .env_runners(num_env_runners=0)
        .multi_agent(policies=set(signals), policy_mapping_fn=lambda signal, *_, **__: signal)
        .training(gamma=0.9, lr=3e-4, train_batch_size_per_learner=1200, num_epochs=5)
        .build_algo()
    )
    for _ in range(iteration_count):
        time_loss_s = -algorithm.train()["env_runners"]["episode_return_mean"]
        print(f"Time lost in an episode: {time_loss_s / 3600:.1f} vehicle-hours")
    algorithm.stop()
