"""Tests of the advantages and the PPO loss against values computed by hand."""

import math

import numpy as np
import pytest
import torch

from trafficmbrl.algorithms import ppo
from trafficmbrl.settings import Learning
from trafficmbrl.signals.features import FEATURES

PROBABILITIES = 0.6, 0.4


def test_advantages_favour_low_costs_and_are_scaled_by_the_root_of_the_value():
    # (value - return) / sqrt(value + 25) is 2, 0 and -1, whose mean absolute value is 1.
    values, returns = torch.tensor([75.0, 11, 0]), torch.tensor([55.0, 11, 5])
    actual = ppo.compute_advantages(returns, values)
    assert actual.tolist() == pytest.approx([5 / 3, -1 / 3, -4 / 3], abs=1e-4)


def test_the_advantage_of_an_outlier_is_clipped():
    returns = torch.tensor([1e6] + [0.0] * 19)  # normalised to -20, and clipped to -8
    actual = ppo.compute_advantages(returns, torch.zeros(20))
    assert actual.tolist() == pytest.approx([-7.6] + [0.4] * 19, abs=1e-4)


def get_inputs(rows):
    """Return inputs with two phases, for which an untrained policy has `PROBABILITIES`."""
    generator, row_count = torch.Generator().manual_seed(0), len(rows)
    matrix = torch.tensor([[1, 0], [0, 1], [0, 0], [0, 0], [0.5, 0.5]])
    return ppo.Inputs(
        features=torch.rand(2, len(FEATURES), generator=generator).repeat(row_count, 1, 1),
        phase_movement_matrix=matrix.repeat(row_count, 1, 1),
        current_phase=torch.tensor([1.0, 0]).repeat(row_count, 1),
        prior_logits=torch.tensor(PROBABILITIES).log().repeat(row_count, 1),
        boundary_backlog=torch.zeros(row_count),
    )


def run_update(ratio, advantage, return_s=25.0, entropy_bonus=0):
    """Update on one sample of action 0. Return the statistics and its change in probability."""
    rng, train_state, rows = np.random.default_rng(0), ppo.TrainState(), torch.tensor([0])
    weights = ppo.init_training_weights(rng)
    weights["critic_out"][:] = 0  # the critic then predicts 25 s
    train_state.load_weights(weights, learning_rate=1e-3)
    batch = ppo.Batch(
        rows=rows,
        actions=torch.tensor([0]),
        log_probs=torch.tensor([math.log(PROBABILITIES[0] / ratio)]),
        advantages=torch.tensor([float(advantage)]),
        returns=torch.tensor([return_s]),
        importance_weights=torch.ones(1),
    )
    stats = ppo.update_policy(
        train_state, batch, get_inputs, Learning(clip=0.2), entropy_bonus, rng
    )
    log_probs, _ = ppo.forward(train_state.weights, get_inputs(rows))
    return stats, round(log_probs[0, 0].exp().item() - PROBABILITIES[0], 6)


@pytest.mark.parametrize(
    ("ratio", "advantage", "expected_loss", "expected_direction"),
    [
        (1.1, 2, -2.2, 1),
        (1.1, -2, 2.2, -1),
        (1.5, 2, -2.4, 0),
        (1.5, -2, 3, -1),
        (0.7, 2, -1.4, 1),
        (0.7, -2, 1.6, 0),
    ],
)
def test_the_policy_loss_is_clipped_only_where_the_ratio_would_improve_it(
    ratio, advantage, expected_loss, expected_direction
):
    stats, probability_change = run_update(ratio, advantage)
    assert stats.policy_loss == pytest.approx(expected_loss, abs=1e-5)
    assert np.sign(probability_change) == expected_direction


@pytest.mark.parametrize(("return_s", "expected"), [(25.0, 0), (56.25, 0.125), (400.0, 2.5)])
def test_the_critic_loss_is_the_huber_loss_of_the_scaled_square_roots(return_s, expected):
    stats, _ = run_update(ratio=1, advantage=0, return_s=return_s)
    assert stats.critic_loss == pytest.approx(expected, abs=1e-5)


def test_the_entropy_bonus_moves_the_policy_towards_uniform():
    stats, probability_change = run_update(ratio=1, advantage=0, entropy_bonus=1)
    assert stats.entropy == pytest.approx(-0.6 * math.log(0.6) - 0.4 * math.log(0.4), abs=1e-5)
    assert probability_change < 0
