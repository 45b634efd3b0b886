"""Pairs a policy with a critic that was trained for it."""

import numpy as np

from trafficmbrl.algorithms import ppo
from trafficmbrl.algorithms.rollout import Rollout
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.models.influence.predictor import use_single_thread
from trafficmbrl.policies.phase_scorer import SHAPES
from trafficmbrl.storage import Arrays
from trafficmbrl.transfer.adaptation.local_cost import start_simulator

_ENVIRONMENT_COUNT = 256
_ROLLOUT_COUNT = 16
_LEARNING_RATE = 0.01


def pair_with_critic(
    policy: Arrays, stored_weights: Arrays, model: InfluenceModel, rng: np.random.Generator
) -> Arrays:
    """Return the weights of `policy` and of its critic.

    The critic reads the policy's hidden layer, so the one in `stored_weights` is valid only if they
    hold the same policy. Otherwise it is the starting point of a fit in `model`.
    """
    weights = stored_weights | {name: policy[name] for name in SHAPES}
    if all(np.array_equal(stored_weights[name], policy[name]) for name in SHAPES):
        return weights
    return _fit_critic(weights, model, rng)


@use_single_thread()
def _fit_critic(weights: Arrays, model: InfluenceModel, rng: np.random.Generator) -> Arrays:
    """Run PPO's updates with the policy's parameters frozen."""
    learning = model.settings.learning
    rollout = Rollout(start_simulator(model, _ENVIRONMENT_COUNT, rng), learning)
    train_state = ppo.TrainState()
    train_state.load_weights(weights, _LEARNING_RATE)
    for name in SHAPES:
        train_state.weights[name].requires_grad_(False)
    for index in range(_ROLLOUT_COUNT):
        train_state.learning_rate = _LEARNING_RATE * (1 - index / _ROLLOUT_COUNT)
        samples, _ = rollout.collect(train_state.weights, rng)
        ppo.update_policy(
            train_state, samples, rollout.get_inputs, learning, entropy_bonus=0, rng=rng
        )
    return train_state.get_weights()
