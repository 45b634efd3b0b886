"""Fits a latent model to recorded sequences, under any of the losses."""

import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor

from trafficmbrl.backend.optimizer import AdamOptimizer
from trafficmbrl.models.latent.losses import Objective, TransitionBatch, compute_decoding_error
from trafficmbrl.models.latent.network import (
    EnsembleMember,
    LatentNetwork,
    append_zero_memory,
    get_latent,
)

_LEARNING_RATE, _WEIGHT_DECAY = 6e-3, 0.1
# Each mixture component is a Gaussian of this fixed width, which keeps the mixture's mean unbiased.
# Narrower ones learn rare outlier components, and rollouts then diverge.
_COMPONENT_VARIANCE = 0.3
_TYPICAL_VEHICLE_COUNT = 4
_TARGET_UPDATE_RATE = 0.02


class SequenceBatch(NamedTuple):
    """B sequences of L steps, at junctions of M movements."""

    observations: Tensor  # [L + 1, B, M, X]
    controls: Tensor  # [L, B, M, C]: the action and the influence sources
    outcomes: Tensor  # [L, B, M, O]: the cost, then any other prediction targets
    previous_cost: Tensor  # [B] of the step that led to the first observation
    regions: Tensor  # [B]
    links: Tensor  # [B, M * link types, M]
    movement_mask: Tensor  # [B, M]: 0 for padding


def iterate_update_progress(update_count: int) -> Iterator[float]:
    """Yield the completed fraction of `update_count` updates, before each one."""
    return (update / update_count for update in range(update_count))


def iterate_timed_progress(duration_s: float) -> Iterator[float]:
    """Yield the elapsed fraction of `duration_s`, until it reaches 1."""
    started_at = time.monotonic()
    while (fraction := (time.monotonic() - started_at) / duration_s) < 1:
        yield fraction


def fit_network(
    network: LatentNetwork,
    sample_batch: Callable[[], SequenceBatch],
    objective: Objective,
    progress: Iterator[float],
    seed: int,
) -> None:
    """Make one update for each value of `progress`, from 0 to 1, cycling through the ensemble."""
    optimizer = AdamOptimizer(
        network.parameters(), max_norm=1, beta2=0.99, weight_decay=_WEIGHT_DECAY
    )
    target_network = deepcopy(network).requires_grad_(False)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        for update, fraction in enumerate(progress):
            member = network.get_member(update)
            _compute_loss(network, target_network, member, sample_batch(), objective).backward()
            optimizer.step(_LEARNING_RATE * min(1 - fraction, (1 + update) / 30))
            for target_weight, weight in zip(
                target_network.encoder.parameters(), network.encoder.parameters(), strict=True
            ):
                target_weight.lerp_(weight.detach(), _TARGET_UPDATE_RATE)


def _compute_loss(
    network: LatentNetwork,
    target_network: LatentNetwork,
    member: EnsembleMember,
    batch: SequenceBatch,
    objective: Objective,
) -> Tensor:
    """Return the dynamics loss over an unrolled `batch`, plus the objective's representation loss.

    The model is unrolled on its predictions. Each step samples the mixture component from its
    posterior, given the recorded next state.
    """
    latents, embeddings = network.encoder(batch.observations), network.places[batch.regions]
    targets = latents.detach() if objective.is_reconstructive else latents
    # Noise grows with the count, and long queues would otherwise dominate the single vehicles.
    weights = batch.movement_mask / (1 + batch.observations[1:].sum(-1) / _TYPICAL_VEHICLE_COUNT)
    state, predictions, steps = append_zero_memory(targets[0]), [], []
    for controls, target, weight in zip(batch.controls, targets[1:], weights, strict=True):
        prediction = member.predict_transition(state, controls, embeddings, batch.links)
        predictions.append(prediction)
        distances = (get_latent(prediction.states) - target[:, :, None]).square().sum(-1)
        log_joint = prediction.log_probs - distances * (weight[..., None] / _COMPONENT_VARIANCE)
        state = prediction.select_state(
            log_joint - torch.empty_like(log_joint).exponential_().log_()
        )
        steps.append((log_joint, get_latent(state), member.predict_outcomes(prediction, state)))
    log_joint, predicted, outcomes = map(torch.stack, zip(*steps, strict=True))
    decoded = network.decoder(predicted if objective.is_reconstructive else predicted.detach())
    decoding_errors = compute_decoding_error(decoded, batch.observations[1:])
    errors = decoding_errors + (outcomes - batch.outcomes).square().sum(-1)
    losses = errors * weights - _COMPONENT_VARIANCE * log_joint.logsumexp(-1)
    dynamics_loss = losses.mean(0).sum() / batch.movement_mask.sum()

    rows = batch.movement_mask.flatten().nonzero()[:, 0]
    rows = rows[torch.randperm(len(rows))]
    first_step = TransitionBatch(
        latent=latents[0],
        observation=batch.observations[0],
        next_observation=batch.observations[1],
        cost=batch.outcomes[0, ..., 0],
        component_probs=predictions[0].log_probs.exp(),
        component_means=get_latent(predictions[0].states),
    )
    transitions = TransitionBatch._make(tensor.flatten(0, 1)[rows] for tensor in first_step)
    return dynamics_loss + objective.compute_loss(transitions, network, target_network)
