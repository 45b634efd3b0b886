"""The representation terms of the five losses. All five share the transition and reward terms."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from trafficmbrl.models.latent.network import LatentNetwork
from trafficmbrl.settings import Loss

DISCOUNT = 0.9  # per step, in the bisimulation metrics
_NEGATIVE_COUNT, _MARGIN = 5, 1.0
_ANGLE_WEIGHT = 0.1
_PRIOR_WEIGHT = 1e-4
_METRIC_WEIGHT = 0.1


class TransitionBatch(NamedTuple):
    """The first transition of n movements' sequences, with K predicted mixture components."""

    latent: Tensor  # [n, D]
    observation: Tensor  # [n, X]
    next_observation: Tensor  # [n, X]
    cost: Tensor  # [n]
    component_probs: Tensor  # [n, K]
    component_means: Tensor  # [n, K, D]


class Objective(NamedTuple):
    """A representation loss, as a function of a batch, the network and its target network."""

    compute_loss: Callable[[TransitionBatch, LatentNetwork, LatentNetwork], Tensor]
    is_reconstructive: bool = False  # whether decoding trains the encoder, instead of the dynamics


def _compute_homomorphism_loss(
    batch: TransitionBatch, network: LatentNetwork, target_network: LatentNetwork
) -> Tensor:
    """Return max(0, margin - d(Z(s-), T(Z(s), a))) for negatives s- (van der Pol et al., 2020)."""
    predicted, next_latent = _compute_mixture_mean(batch), network.encoder(batch.next_observation)
    hinges = []
    for shift in range(1, _NEGATIVE_COUNT + 1):
        # Most movements are empty most of the time, and equal states must not be negatives.
        margin = (batch.next_observation - batch.next_observation.roll(shift, 0)).square().sum(1)
        distance = (predicted - next_latent.roll(shift, 0)).square().sum(1)
        hinges.append((margin.clamp(max=_MARGIN) - distance).relu().mean())
    return torch.stack(hinges).mean()


def _compute_deepmdp_loss(
    batch: TransitionBatch, network: LatentNetwork, target_network: LatentNetwork
) -> Tensor:
    """Return zero: only the reward term separates the latent states (Gelada et al., 2019)."""
    return torch.zeros(())


def _compute_dbc_loss(
    batch: TransitionBatch, network: LatentNetwork, target_network: LatentNetwork
) -> Tensor:
    """Regress |z - z'|_1 on |r - r'| + discount * W2 of Gaussian next states (Zhang et al., 2021).

    W2 is taken along each axis and summed, so that it is on the scale of the L1 distance.
    """
    with torch.no_grad():
        mean = _compute_mixture_mean(batch)
        deviations = batch.component_means - mean[:, None]
        std = (batch.component_probs[..., None] * deviations.square()).sum(1).sqrt()
        wasserstein = torch.hypot(_subtract_pairs(mean), _subtract_pairs(std)).sum(1)
        target = _subtract_pairs(batch.cost).abs() + DISCOUNT * wasserstein
    return _compute_metric_loss(_subtract_pairs(batch.latent).abs().sum(1), target)


def _compute_mico_loss(
    batch: TransitionBatch, network: LatentNetwork, target_network: LatentNetwork
) -> Tensor:
    """Regress U(z, z') on |r - r'| + discount * U of the next states (Castro et al., 2021)."""
    with torch.no_grad():
        next_distance = _compute_diffuse_metric(target_network.encoder(batch.next_observation))
        target = _subtract_pairs(batch.cost).abs() + DISCOUNT * next_distance
    return _compute_metric_loss(_compute_diffuse_metric(batch.latent), target)


def _compute_reconstruction_loss(
    batch: TransitionBatch, network: LatentNetwork, target_network: LatentNetwork
) -> Tensor:
    """Return the loss of a variational autoencoder (Ha and Schmidhuber, 2018)."""
    std = network.log_spread.exp()
    sample = batch.latent + std * torch.randn_like(batch.latent)
    divergence = (batch.latent.square() + std.square()) / 2 - network.log_spread
    error = compute_decoding_error(network.decoder(sample), batch.observation)
    return error.mean() + _PRIOR_WEIGHT * divergence.sum(1).mean()


OBJECTIVES: dict[Loss, Objective] = {
    "homomorphism": Objective(_compute_homomorphism_loss),
    "deepmdp": Objective(_compute_deepmdp_loss),
    "dbc": Objective(_compute_dbc_loss),
    "mico": Objective(_compute_mico_loss),
    "reconstruction": Objective(_compute_reconstruction_loss, is_reconstructive=True),
}


def compute_decoding_error(decoded: Tensor, observations: Tensor) -> Tensor:
    """Return the squared error, summed over the last axis.

    Decoded counts are clamped at 0, so that an empty road can be decoded exactly.
    """
    return torch.where(observations > 0, decoded - observations, decoded.relu()).square().sum(-1)


def _compute_mixture_mean(batch: TransitionBatch) -> Tensor:
    return (batch.component_probs[..., None] * batch.component_means).sum(1)


def _subtract_pairs(rows: Tensor) -> Tensor:
    """Return each row minus the previous one, cyclically."""
    return rows - rows.roll(1, 0)


def _compute_diffuse_metric(latent: Tensor) -> Tensor:
    """Return MICo's distance U [n] between each row of `latent` [n, D] and the previous one."""
    other = latent.roll(1, 0)
    angle = torch.cosine_similarity(latent, other).clamp(-0.999, 0.999).acos()
    return (latent.square() + other.square()).sum(1) / 2 + _ANGLE_WEIGHT * angle


def _compute_metric_loss(distance: Tensor, target: Tensor) -> Tensor:
    return _METRIC_WEIGHT * torch.nn.functional.huber_loss(distance, target)
