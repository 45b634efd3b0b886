"""Computes the training cost of a step: a region's time loss plus its effects on neighbours."""

import numpy as np

from trafficmbrl.backend.jit import ZERO, f32, kernel


@kernel
def convert_reward_to_cost(
    env_index: int,
    lights: np.ndarray,
    passed: np.ndarray,
    envs: np.ndarray,
    spillback_penalty: float,
    exit_congestion_penalty_s: float,
    rewards: np.ndarray,
) -> None:
    """Replace `rewards[env_index]` in place with the cost in seconds, penalties included."""
    congestion, env = ZERO, envs[env_index]
    for movement in range(passed.shape[1]):
        light = lights[env_index, movement]
        # A transient queue near the exit has a small weight, and a persistent one a large weight.
        weight = f32(max(light.exit_level - 1, 0)) * light.exit_history
        congestion += weight * f32(passed[env_index, movement])
    upstream_cost_s = env.upstream_s + spillback_penalty * env.spillback_s
    rewards[env_index] = (
        upstream_cost_s + exit_congestion_penalty_s * congestion - rewards[env_index]
    )
