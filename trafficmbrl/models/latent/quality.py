"""Metrics of a latent model's predictions on recordings that it was not fitted to."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from trafficmbrl.backend.device import CPU
from trafficmbrl.models.influence.predictor import use_single_thread
from trafficmbrl.models.latent.network import LatentNetwork, append_zero_memory
from trafficmbrl.models.latent.trainer import SequenceBatch


@dataclass(frozen=True)
class HorizonErrors:
    """Errors per signal for each prediction horizon in steps, as fractions of the true mean.

    The model receives the recorded actions and influence sources.
    """

    reward: list[float]  # the mean absolute error of that step's reward
    value: list[float]  # the mean absolute error of the discounted sum of the rewards so far
    value_bias: list[float]  # positive where the model overestimates the delay
    unchanged_reward: list[float]  # the error of a baseline that repeats the last known reward


@use_single_thread()
@torch.no_grad()
def predict_costs(network: LatentNetwork, batch: SequenceBatch, rng: np.random.Generator) -> Tensor:
    """Return the costs [L, B], averaged over one rollout by each ensemble member."""
    initial_state = append_zero_memory(network.encoder(batch.observations[0]))
    embeddings = network.places[batch.regions]
    costs, generator = torch.zeros(batch.outcomes.shape[:2]), CPU.create_generator(rng)
    for member in map(network.get_member, range(len(network.members))):
        state = initial_state
        for step, controls in enumerate(batch.controls):
            prediction = member.predict_transition(state, controls, embeddings, batch.links)
            state = prediction.sample_state(generator)
            movement_costs = member.predict_outcomes(prediction, state)[..., 0]
            costs[step] += (movement_costs * batch.movement_mask).sum(1).clamp(0)
    return costs / len(network.members)


def compute_horizon_errors(
    network: LatentNetwork, batch: SequenceBatch, discount: float, rng: np.random.Generator
) -> HorizonErrors:
    """Return the errors of open-loop rollouts over `batch`, with `discount` per step."""
    true_costs = batch.outcomes[..., 0].sum(2).numpy()
    errors = predict_costs(network, batch, rng).numpy() - true_costs
    weights = discount ** np.arange(len(true_costs))[:, None]
    mean_cost = max(float(true_costs.mean()), 1e-6)
    value_errors = (weights * errors).cumsum(0) / (weights.cumsum(0) * mean_cost)
    baseline_errors = true_costs - batch.previous_cost.numpy()
    return HorizonErrors(
        reward=(abs(errors).mean(1) / mean_cost).tolist(),
        value=abs(value_errors).mean(1).tolist(),
        value_bias=value_errors.mean(1).tolist(),
        unchanged_reward=(abs(baseline_errors).mean(1) / mean_cost).tolist(),
    )


@torch.no_grad()
def compute_explained_variance(network: LatentNetwork, batch: SequenceBatch) -> float:
    """Return the R² of the decoded observations, which is 0 after a representation collapse."""
    observations = batch.observations[:, batch.movement_mask > 0].flatten(0, 1)
    residuals = network.decoder(network.encoder(observations)).relu() - observations
    return float(1 - residuals.square().mean(0).sum() / observations.var(0).sum().clamp(1e-9))
