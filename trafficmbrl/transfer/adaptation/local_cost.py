"""Measures a policy in the local models, acting greedily as it does when deployed."""

import math

import numpy as np

from trafficmbrl.algorithms.rollout import step_with_cost
from trafficmbrl.models.factory import create_simulator
from trafficmbrl.models.influence.augmented import LocalModel
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.models.influence.predictor import use_single_thread
from trafficmbrl.policies.layout import Layout
from trafficmbrl.storage import Arrays
from trafficmbrl.training.physics_rollouts import select_greedy_actions

_ENVIRONMENT_COUNT, _DURATION_S = 512, 1200


def start_simulator(
    model: InfluenceModel, min_environment_count: int, rng: np.random.Generator
) -> LocalModel:
    """Return a started simulator with the same number of environments for each region."""
    region_count = len(model.regions)
    environment_count = region_count * math.ceil(min_environment_count / region_count)
    simulator = create_simulator(model.regions, model.settings, environment_count)
    simulator.reset_all(model.build_shard_params([range(region_count)])[0], rng)
    return simulator


@use_single_thread()
def compute_local_cost(model: InfluenceModel, policy: Arrays) -> float:
    """Return training's cost under the greedy `policy`, in vehicle-seconds a second at a signal."""
    simulator = start_simulator(model, _ENVIRONMENT_COUNT, np.random.default_rng(0))
    layout = Layout.from_regions(simulator.regions, simulator.rules.colours).take(
        simulator.env_regions
    )
    costs_s = []
    for _ in range(math.ceil(_DURATION_S / simulator.interval_s)):
        actions = select_greedy_actions(simulator, policy, layout)
        costs_s.append(step_with_cost(simulator, actions, model.settings.learning).mean())
    return float(np.mean(costs_s)) / simulator.interval_s
