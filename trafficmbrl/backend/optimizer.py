"""Implements AdamW on torch's functional API. Its optimiser classes take over a second to load."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam


class AdamOptimizer:
    """AdamW that clips the global gradient norm to `max_norm` and skips non-finite gradients."""

    def __init__(
        self,
        weights: Iterable[Tensor],
        max_norm: float = math.inf,
        beta2: float = 0.999,
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        self.weights = list(weights)
        self.moments = {
            "exp_avg": [torch.zeros_like(weight) for weight in self.weights],
            "exp_avg_sq": [torch.zeros_like(weight) for weight in self.weights],
            "step": [weight.new_zeros(()) for weight in self.weights],
        }
        self._max_norm = max_norm
        self._options: dict[str, Any] = {
            "beta1": 0.9,
            "beta2": beta2,
            "eps": eps,
            "weight_decay": weight_decay,
            "decoupled_weight_decay": True,
            "fused": True,
            "amsgrad": False,
            "maximize": False,
        }

    def step(self, learning_rate: float) -> bool:
        """Apply and clear the gradients. Return False, with no update, if any is not finite."""
        indices = [index for index, weight in enumerate(self.weights) if weight.grad is not None]
        weights, means, squares, steps = (
            [table[index] for index in indices] for table in (self.weights, *self.moments.values())
        )
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        norm = torch.cat([gradient.flatten() for gradient in gradients]).norm()
        if is_finite := math.isfinite(norm):
            options = self._options | {"grad_scale": (norm / self._max_norm).clamp(min=1)}
            with torch.no_grad():
                adam(weights, gradients, means, squares, [], steps, lr=learning_rate, **options)
        for weight in weights:
            weight.grad = None
        return is_finite
