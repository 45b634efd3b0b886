"""PPO (Schulman et al., 2017) over the steps at which more than one action is legal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trafficmbrl.backend.device import CPU, Device
from trafficmbrl.backend.optimizer import AdamOptimizer
from trafficmbrl.policies.phase_scorer import (
    MOVEMENT_WIDTH,
    SHAPES,
    compute_learned_logits,
    initialize_weights,
)
from trafficmbrl.settings import Learning
from trafficmbrl.storage import Arrays

_CRITIC_WIDTH = 64
_CRITIC_SHAPES = {
    "critic": (MOVEMENT_WIDTH, _CRITIC_WIDTH),
    "critic_unseen": (2, _CRITIC_WIDTH),
    "critic_bias": (_CRITIC_WIDTH,),
    "critic_out": (_CRITIC_WIDTH,),
}
# The critic predicts sqrt(value), in units of this many sqrt(seconds). The noise of a return grows
# about as its square root, so busy and quiet junctions contribute equally to the critic loss.
_SQRT_VALUE_SCALE = 5.0
_CRITIC_WEIGHT = 5.0
_MAX_GRADIENT_NORM = 1.0
_MAX_ADVANTAGE = 8
_UNCERTAINTY_THRESHOLD = 0.1  # a sample is always kept if 1 - its probability is at least this
_MIN_KEEP_PROB = 0.2
MASKED_LOGIT = -1e9


def init_training_weights(rng: np.random.Generator) -> Arrays:
    """Return initial weights for the policy and the critic."""
    return initialize_weights(rng, SHAPES | _CRITIC_SHAPES)


class TrainState:
    """Holds the weights of the policy and the critic as tensors, with their optimiser."""

    def __init__(self, optimizer_state: Arrays | None = None, device: Device = CPU) -> None:
        shapes = SHAPES | _CRITIC_SHAPES
        self.weights = {
            name: torch.zeros(shape, device=device.torch, requires_grad=True)
            for name, shape in shapes.items()
        }
        self.device = device
        self.optimizer = AdamOptimizer(self.weights.values(), _MAX_GRADIENT_NORM, eps=1e-6)
        self.learning_rate = 0.0
        for name, tensor in self._get_optimizer_tensors().items() if optimizer_state else ():
            tensor.copy_(torch.tensor((optimizer_state or {})[name]).reshape(tensor.shape))

    def load_weights(self, weights: Arrays, learning_rate: float) -> None:
        """Overwrite the weights and set the learning rate. The optimiser state is preserved."""
        for name, weight in self.weights.items():
            weight.data.copy_(torch.tensor(weights[name]))
        self.learning_rate = learning_rate

    def get_weights(self) -> Arrays:
        """Return a NumPy copy of the weights."""
        return {name: weight.numpy(force=True).copy() for name, weight in self.weights.items()}

    def get_optimizer_state(self) -> Arrays:
        """Return a NumPy copy of the optimiser state, with keys "<weight name>.<kind>"."""
        tensors = self._get_optimizer_tensors().items()
        return {name: np.atleast_1d(tensor.numpy(force=True)).copy() for name, tensor in tensors}

    def _get_optimizer_tensors(self) -> dict[str, Tensor]:
        return {
            f"{name}.{kind}": tensor
            for kind, tensors in self.optimizer.moments.items()
            for name, tensor in zip(self.weights, tensors, strict=True)
        }


class Inputs(NamedTuple):
    """The network inputs for B decisions, with M movements, F features and P phases."""

    features: Tensor  # [B, M, F]
    phase_movement_matrix: Tensor  # [B, 2P + 1, M]
    current_phase: Tensor  # [B, P] one-hot
    prior_logits: Tensor  # [B, P] the heuristic's logits, with MASKED_LOGIT for illegal phases
    boundary_backlog: Tensor  # [B] vehicles queued beyond the boundary; a critic-only input


class Batch(NamedTuple):
    """A batch of S decisions to train on."""

    rows: Tensor  # [S] indices of the inputs in the rollout buffer
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor  # [S] lambda-returns: discounted future costs, in seconds
    importance_weights: Tensor  # [S] the number of decisions that each sample represents


@dataclass(frozen=True)
class UpdateStats:
    """The mean losses and entropy over the minibatches of one update."""

    policy_loss: float = 0
    critic_loss: float = 0
    entropy: float = 0
    refused_updates: int = 0  # 1 if a gradient was not finite; also a key in the log


def forward(weights: dict[str, Tensor], inputs: Inputs) -> tuple[Tensor, Tensor]:
    """Return each phase's log-probability [B, P], and the critic's input [B, MOVEMENT_WIDTH]."""
    logits, embedding = compute_learned_logits(
        weights, inputs.features, inputs.phase_movement_matrix, inputs.current_phase, torch.relu_
    )
    return (logits + inputs.prior_logits).log_softmax(1), embedding


def predict_value(
    weights: dict[str, Tensor], embedding: Tensor, boundary_backlog: Tensor
) -> Tensor:
    """Return the expected discounted cost [B], in seconds."""
    sqrt_values = _predict_sqrt_value(weights, embedding, boundary_backlog)
    return (_SQRT_VALUE_SCALE * sqrt_values.clamp(min=0)).square()


def _predict_sqrt_value(
    weights: dict[str, Tensor], embedding: Tensor, boundary_backlog: Tensor
) -> Tensor:
    backlog_features = torch.stack([boundary_backlog / 32, boundary_backlog.sqrt() / 4], 1)
    hidden = torch.addmm(weights["critic_bias"], embedding, weights["critic"])
    hidden.addmm_(backlog_features, weights["critic_unseen"])
    return 1 + hidden.relu_() @ weights["critic_out"]


def compute_lambda_returns(
    costs: Tensor, values: Tensor, is_decision_point: Tensor, discount: float, gae_lambda: float
) -> Tensor:
    """Return the lambda-returns [T, N] (Schulman et al., 2016) for T steps of N environments.

    Actions are options, so `values` exist only at decision points. G_t = c_t + discount * X_t+1,
    where X = V + gae_lambda * (G - V) at a decision point, and X = G at any other step. An
    environment's last decision point only supplies the bootstrap value, so its return is NaN.
    """
    returns, next_return = torch.empty_like(costs), torch.full_like(costs[0], torch.nan)
    for step in reversed(range(len(costs))):
        next_return = torch.add(costs[step], next_return, alpha=discount, out=returns[step])
        residual = (next_return - values[step]).nan_to_num_()
        next_return = torch.where(
            is_decision_point[step], values[step].add(residual, alpha=gae_lambda), next_return
        )
    return returns


def compute_advantages(returns: Tensor, values: Tensor) -> Tensor:
    """Return normalised advantages [S], which are positive where the cost was below its value."""
    advantages = (values - returns) / (values + _SQRT_VALUE_SCALE**2).sqrt()
    advantages = advantages - advantages.median()
    # Scale by the mean absolute value and clip, or a few jammed environments would dominate.
    advantages = (advantages / (advantages.abs().mean() + 1e-6)).clamp(
        -_MAX_ADVANTAGE, _MAX_ADVANTAGE
    )
    return advantages - advantages.mean()


def subsample_batch(batch: Batch, rng: torch.Generator) -> Batch:
    """Return a shuffled subsample of `batch`, with importance weights.

    A sample with action probability p is kept with probability q = clip((1 - p) / 0.1, 0.2, 1) and
    gets weight 1 / q. Samples with p near 1 contribute almost no policy gradient.
    """
    keep_probs = ((1 - batch.log_probs.exp()) / _UNCERTAINTY_THRESHOLD).clamp(_MIN_KEEP_PROB, 1)
    is_kept = torch.empty_like(keep_probs).uniform_(generator=rng) < keep_probs
    is_kept[0] = True
    indices = is_kept.nonzero()[:, 0]
    indices = indices[torch.randperm(len(indices), generator=rng, device=indices.device)]
    return Batch(*(column[indices] for column in batch._replace(importance_weights=1 / keep_probs)))


def update_policy(
    train_state: TrainState,
    batch: Batch | None,
    get_inputs: Callable[[Tensor], Inputs],
    learning: Learning,
    entropy_bonus: float,
    rng: np.random.Generator,
) -> UpdateStats:
    """Run one PPO epoch over `batch`. A non-finite gradient is not applied, and ends the epoch."""
    if not batch:
        return UpdateStats()
    batch = subsample_batch(batch, train_state.device.create_generator(rng))
    minibatch_count = max(1, round(len(batch.rows) / learning.minibatch))
    totals = torch.zeros(3, device=train_state.device.torch)
    for minibatch in map(
        Batch._make, zip(*(column.tensor_split(minibatch_count) for column in batch), strict=True)
    ):
        inputs = get_inputs(minibatch.rows)
        log_probs, embedding = forward(train_state.weights, inputs)
        sqrt_values = _predict_sqrt_value(train_state.weights, embedding, inputs.boundary_backlog)
        ratio = (log_probs.gather(1, minibatch.actions[:, None])[:, 0] - minibatch.log_probs).exp()
        clipped_ratio = ratio.clamp(1 - learning.clip, 1 + learning.clip)
        importance_weights = minibatch.importance_weights / minibatch.importance_weights.sum()
        policy_loss = (
            -torch.minimum(ratio * minibatch.advantages, clipped_ratio * minibatch.advantages)
            @ importance_weights
        )
        target = minibatch.returns.sqrt() / _SQRT_VALUE_SCALE
        critic_loss = (
            torch.nn.functional.huber_loss(sqrt_values, target, reduction="none")
            @ importance_weights
        )
        entropy = -(log_probs.exp() * log_probs).sum(1) @ importance_weights
        (policy_loss + _CRITIC_WEIGHT * critic_loss - entropy_bonus * entropy).backward()
        if not train_state.optimizer.step(train_state.learning_rate):
            return UpdateStats(refused_updates=1)
        totals += torch.stack([policy_loss, critic_loss, entropy]).detach()
    mean_policy_loss, mean_critic_loss, mean_entropy = (totals / minibatch_count).tolist()
    return UpdateStats(
        policy_loss=mean_policy_loss, critic_loss=mean_critic_loss, entropy=mean_entropy
    )
