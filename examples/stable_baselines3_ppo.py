"""Stable-Baselines3 learns one signal in its local simulator, and is then evaluated in SUMO."""

import sys

import gymnasium
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import trafficmbrl

step_count = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
env_options = {"scenario": "cologne1", "settings": trafficmbrl.Settings(decision_interval_s=5)}

local_envs = make_vec_env(
    "trafficmbrl/Signal-v0", 4, env_kwargs={**env_options, "simulator": "local"}
)
model = PPO("MlpPolicy", VecNormalize(local_envs, norm_obs=False), n_steps=256, gamma=0.9, seed=0)
model.learn(step_count)

with gymnasium.make("trafficmbrl/Signal-v0", **env_options, simulator="sumo") as env:
    observation, _ = env.reset(seed=1)
    time_loss_s, truncated = 0.0, False
    while not truncated:
        action, _ = model.predict(observation, deterministic=True)
        observation, reward, _, truncated, _ = env.step(action)
        time_loss_s -= reward
print(f"Time lost in SUMO: {time_loss_s / 3600:.1f} vehicle-hours")
