"""Grounded action transformation.

A forward model predicts how an action changes the traffic in the target domain. An inverse model
predicts which action causes that change in the simulator, and the simulator takes that action.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from trafficmbrl.signals.features import ARRIVING, EXIT_BLOCKED, NEAREST, PRESENT, QUEUED
from trafficmbrl.signals.indications import PERMITTED
from trafficmbrl.signals.rules import TimingRules
from trafficmbrl.storage import Arrays

_HIDDEN_SIZE = 32
_OUTCOME_COUNT = 3


class DecisionBatch(NamedTuple):
    """B decisions that have more than one legal action, with P phases and M movements."""

    features: Tensor  # [B, M, F]
    greens: Tensor  # [B, P, M] 1 where the phase serves the movement
    is_legal: Tensor  # [B, P]

    @classmethod
    def from_observations(
        cls, rules: TimingRules, regions: np.ndarray, features: np.ndarray, masks: np.ndarray
    ) -> Self:
        """Return the batch for region indices [B], `features` [B, M, F] and `masks` [B, P]."""
        greens = (rules.colours[regions] >= PERMITTED).astype(np.float32)
        return cls(
            features=torch.from_numpy(features),
            greens=torch.from_numpy(greens),
            is_legal=torch.from_numpy(masks > 0),
        )


def compute_outcomes(features: np.ndarray) -> np.ndarray:
    """Return each movement's queued, nearby and more distant vehicles, [..., 3]."""
    return np.add.reduceat(features[..., :NEAREST], [QUEUED, ARRIVING, ARRIVING + 3], axis=-1)


class Grounding(nn.Module):
    """The forward model of the target domain and the inverse model of the simulator."""

    def __init__(self) -> None:
        super().__init__()
        self.forward_model = _build_mlp(EXIT_BLOCKED + 1, _OUTCOME_COUNT)
        self.inverse_model = _build_mlp(EXIT_BLOCKED + _OUTCOME_COUNT, 1)
        # The threshold on the inverse model's entropy, above which an action is not replaced.
        self.gate = nn.Parameter(torch.tensor([1e9]), requires_grad=False)

    def predict_changes(self, decisions: DecisionBatch, actions: Tensor) -> Tensor:
        """Return the change in outcomes [B, M, 3] that `actions` [B] cause in the target domain."""
        green = decisions.greens[torch.arange(len(actions)), actions, :, None]
        return self.forward_model(torch.cat([decisions.features[..., :EXIT_BLOCKED], green], 2))

    def compute_log_probs(self, decisions: DecisionBatch, changes: Tensor) -> Tensor:
        """Return the log-probability [B, P] that each action causes `changes` in the simulator."""
        inputs = torch.cat([decisions.features[..., :EXIT_BLOCKED], changes], 2)
        green_logits = self.inverse_model(inputs) * decisions.features[..., PRESENT, None]
        logits = (decisions.greens @ green_logits)[..., 0]
        return logits.masked_fill(~decisions.is_legal, -1e9).log_softmax(1)

    @torch.no_grad()
    def ground_actions(self, decisions: DecisionBatch, actions: np.ndarray) -> np.ndarray:
        """Return the actions [B] that the simulator takes instead of `actions`."""
        changes = self.predict_changes(decisions, torch.from_numpy(actions))
        log_probs = self.compute_log_probs(decisions, changes)
        return np.where(compute_entropy(log_probs) <= self.gate, log_probs.argmax(1), actions)

    def to_arrays(self) -> Arrays:
        return {name: tensor.numpy().copy() for name, tensor in self.state_dict().items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        grounding = cls()
        grounding.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        return grounding


def compute_entropy(log_probs: Tensor) -> Tensor:
    """Return the entropy [B] of `log_probs` [B, P], in nats."""
    return -(log_probs.exp() * log_probs).sum(1)


def _build_mlp(input_size: int, output_size: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(input_size, _HIDDEN_SIZE), nn.ReLU(), nn.Linear(_HIDDEN_SIZE, output_size)
    )
