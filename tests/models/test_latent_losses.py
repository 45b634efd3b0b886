"""Tests of the latent model's trainer, on small MDPs with known answers."""

from itertools import product

import numpy as np
import pytest
import torch

from trafficmbrl.models.influence.predictor import use_single_thread
from trafficmbrl.models.latent.losses import OBJECTIVES
from trafficmbrl.models.latent.network import (
    LatentNetwork,
    NetworkSizes,
    append_zero_memory,
    get_latent,
)
from trafficmbrl.models.latent.quality import compute_explained_variance
from trafficmbrl.models.latent.trainer import SequenceBatch, fit_network, iterate_update_progress

STATE_COUNT, BATCH_SIZE = 6, 128


def step_ring(states, actions, rng):
    """Move left or right on a ring, and return the next states and costs. Only state 0 is free."""
    next_states = (states + 2 * actions - 1) % STATE_COUNT
    return next_states, next_states != 0


def step_zero_cost_ring(states, actions, rng):
    return step_ring(states, actions, rng)[0], 0 * states


def step_fork(states, actions, rng):
    """Move from state 0 to 1 or 2 with equal probability, and from any other state to 0."""
    return np.where(states == 0, rng.integers(1, 3, len(states)), 0), 0 * states


def observe_states(states, rng, noise_size=0):
    """Return one-hot states followed by `noise_size` random channels, [B, 1 movement, channels]."""
    channels = np.eye(STATE_COUNT)[states], 2 * rng.integers(2, size=(len(states), noise_size))
    return torch.tensor(np.hstack(channels), dtype=torch.float32)[:, None]


def sample_batch(step_mdp, rng, noise_size=0, step_count=2):
    states, costs = [rng.integers(STATE_COUNT, size=BATCH_SIZE)], []
    actions = rng.integers(2, size=(step_count, BATCH_SIZE))
    for step_actions in actions:
        next_states, cost = step_mdp(states[-1], step_actions, rng)
        states, costs = [*states, next_states], [*costs, cost]
    return SequenceBatch(
        observations=torch.stack([observe_states(row, rng, noise_size) for row in states]),
        controls=torch.eye(2)[actions][:, :, None],
        outcomes=torch.tensor(np.array(costs), dtype=torch.float32)[..., None, None],
        previous_cost=torch.zeros(BATCH_SIZE),
        regions=torch.zeros(BATCH_SIZE, dtype=torch.int64),
        links=torch.zeros(BATCH_SIZE, 1, 1),
        movement_mask=torch.ones(BATCH_SIZE, 1),
    )


def create_network(latent_size, noise_size=0):
    sizes = NetworkSizes(
        observation_size=STATE_COUNT + noise_size,
        control_size=2,
        outcome_size=1,
        link_type_count=1,
        region_count=1,
        movement_count=1,
        latent_size=latent_size,
        ensemble_size=1,
    )
    return LatentNetwork(sizes)


@use_single_thread()
def train_network(step_mdp, loss, latent_size, noise_size=0, update_count=500):
    rng, network = np.random.default_rng(0), create_network(latent_size, noise_size)
    fit_network(
        network,
        sample_batch=lambda: sample_batch(step_mdp, rng, noise_size),
        objective=OBJECTIVES[loss],
        progress=iterate_update_progress(update_count),
        seed=0,
    )
    return network.requires_grad_(False)


def predict_transition(network, state, action):
    batch_size = len(state)
    controls = torch.eye(2)[action].expand(batch_size, 1, 2)
    embeddings = network.places[torch.zeros(batch_size, dtype=torch.int64)]
    links = torch.zeros(batch_size, 1, 1)
    return network.get_member(0).predict_transition(state, controls, embeddings, links)


def plan_actions(network, observations):
    """Return the first action of the best three-step plan, searched only in the latent space."""
    plans, costs, member = list(product(range(2), repeat=3)), [], network.get_member(0)
    for plan in plans:
        state, cost = append_zero_memory(network.encoder(observations)), 0
        for step, action in enumerate(plan):
            prediction = predict_transition(network, state, action)
            state = prediction.select_state(prediction.log_probs)
            cost = cost + 0.7**step * member.predict_outcomes(prediction, state)[:, 0, 0]
        costs.append(cost)
    return np.array(plans)[torch.stack(costs).argmin(0), 0]


def test_planning_in_the_latent_space_is_optimal_on_a_ring():
    network = train_network(step_ring, "homomorphism", 3)
    observations = observe_states([1, 2, 4, 5], np.random.default_rng(0))
    assert plan_actions(network, observations).tolist() == [0, 0, 1, 1]


def test_the_model_learns_two_equally_probable_next_states():
    network, rng = train_network(step_fork, "reconstruction", 6), np.random.default_rng(1)
    state = append_zero_memory(network.encoder(observe_states([0] * 2000, rng)))
    next_state = predict_transition(network, state, 0).sample_state(torch.manual_seed(0))
    decoded = network.decoder(get_latent(next_state))[:, 0]
    assert (decoded > 0.8).float().mean(0).tolist() == pytest.approx(
        [0, 0.5, 0.5, 0, 0, 0], abs=0.06
    )


def test_without_the_hinge_loss_the_latent_space_collapses():
    def compute_mean_distance(loss):
        network = train_network(step_zero_cost_ring, loss, 3)
        return float(torch.pdist(network.encoder(torch.eye(STATE_COUNT))).mean())

    assert compute_mean_distance("deepmdp") < 0.1 < 0.8 < compute_mean_distance("homomorphism")


def test_a_collapse_reduces_the_explained_variance_to_zero():
    network, batch = create_network(STATE_COUNT), sample_batch(step_ring, np.random.default_rng(0))
    assert compute_explained_variance(network, batch) == pytest.approx(1, abs=1e-4)
    network.encoder.direct.weight.data.zero_()
    assert compute_explained_variance(network, batch) < 0.01


def test_bisimulation_losses_ignore_noise_that_reconstruction_encodes():
    def compute_mean_return(loss):
        network, rng = train_network(step_ring, loss, 3, noise_size=12), np.random.default_rng(1)
        states, total = rng.integers(STATE_COUNT, size=500), 0
        for _ in range(10):
            actions = plan_actions(network, observe_states(states, rng, 12))
            states, costs = step_ring(states, actions, rng)
            total += 1 - costs.mean()
        return total

    # The optimal return is 4.67: move to state 0, and then revisit it at every second step.
    assert min(compute_mean_return("dbc"), compute_mean_return("mico")) > max(
        4.2, compute_mean_return("reconstruction") + 1
    )
