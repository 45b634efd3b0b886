"""The influence predictor: an autoregressive model of each count series on a region's boundary.

A count is the number of arrivals at an entry, an exit's occupancy level, or whether a gate (an
upstream stop line) is red. One small recurrent network serves all series of a kind. Each one adds
a few biases, so that a quiet side road and a platooned arterial can differ. A covariate is the
region's effect on the count: its outflow into an exit, or the vehicles near a gate. The region's
signal state is not an input: it correlates with the counts only through the recorded policy.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from trafficmbrl.backend.device import CPU, Device
from trafficmbrl.models.influence.sampling import (
    BLOCK,
    BLOCK_SIZE,
    HIDDEN_SIZE,
    THRESHOLD_COUNT,
    load_biases,
    sample_block,
    sample_element,
)
from trafficmbrl.storage import Arrays

MAX_COUNT = 24
# A count is encoded by which of these thresholds it reaches.
_THRESHOLDS = torch.arange(float(THRESHOLD_COUNT))[:, None]
_INPUT_SIZE = len(_THRESHOLDS) + 1
_INITIAL_HIDDEN_STATE = 0.5
_DIRECT_GAIN = 4  # a persistent count needs large logits, within few updates


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Limit torch to one thread.

    On small tensors, more threads only add synchronisation and change the order of summation.
    """
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


class Predictor(nn.Module):
    """A recurrent ordinal model of counts.

    Output j is the logit of P(count > j | count >= j), and the last output also serves all larger
    j. The n series lie along the last axis of every tensor, which keeps the arithmetic vectorised.
    The attribute names are tensor names in stored files.
    """

    def __init__(
        self, output_count: int, series_count: int, generator: torch.Generator | None = None
    ) -> None:
        super().__init__()

        def sample_parameter(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.randn(shape, generator=generator) * 0.4)

        self.recurrent = sample_parameter(2 * HIDDEN_SIZE, HIDDEN_SIZE)
        self.from_inputs = sample_parameter(2 * HIDDEN_SIZE, _INPUT_SIZE)
        # Different initial update-gate biases give time constants from seconds to minutes.
        self.from_inputs.data[:, 0] = torch.cat(
            [torch.linspace(-4, 1, HIDDEN_SIZE), torch.zeros(HIDDEN_SIZE)]
        )
        self.readout = nn.Parameter(torch.zeros(output_count, HIDDEN_SIZE))
        self.direct = nn.Parameter(torch.zeros(output_count, _INPUT_SIZE))
        # Each series' biases: of the recurrent cell, and of the output logits.
        self.place_bias = nn.Parameter(torch.zeros(2 * HIDDEN_SIZE, series_count))
        self.place_odds = nn.Parameter(torch.zeros(output_count, series_count))

    def step_cell(self, hidden: Tensor, inputs: Tensor, bias: Tensor) -> Tensor:
        """Return the next hidden state [HIDDEN_SIZE, n], from the last step's state and inputs."""
        sums = torch.addmm(torch.addmm(bias, self.from_inputs, inputs), self.recurrent, hidden)
        update_gate, candidate = torch.sigmoid(sums).split(HIDDEN_SIZE)
        return torch.lerp(hidden, candidate, update_gate)

    def compute_logits(self, hidden: Tensor, inputs: Tensor, bias: Tensor) -> Tensor:
        """Return the output logits, [..., outputs, n]."""
        return bias + self.readout @ hidden + (_DIRECT_GAIN * self.direct) @ inputs

    def forward(self, counts: Tensor, covariates: Tensor, series_indices: Tensor) -> Tensor:
        """Return the logits [steps, outputs, n] of `counts` [steps, n], given the earlier steps."""
        inputs = _encode_inputs(
            counts=nn.functional.pad(counts[:-1], (0, 0, 1, 0)),
            covariates=nn.functional.pad(covariates[:-1], (0, 0, 1, 0)),
        )
        bias = self.place_bias[:, series_indices]
        states = [torch.full((HIDDEN_SIZE, len(series_indices)), _INITIAL_HIDDEN_STATE)]
        for step_inputs in inputs:
            states.append(self.step_cell(states[-1], step_inputs, bias))
        hidden = torch.stack(states[1:])
        return self.compute_logits(hidden, inputs, self.place_odds[:, series_indices])

    def to_arrays(self) -> Arrays:
        return {name: value.numpy().copy() for name, value in self.state_dict().items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        output_count, series_count = arrays["place_odds"].shape
        predictor = cls(output_count, series_count, torch.Generator())
        predictor.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})
        return predictor


def is_series_parameter(name: str) -> bool:
    """Return whether the predictor's parameter `name` has a column for each series."""
    return name.startswith("place_")


def _encode_inputs(counts: Tensor, covariates: Tensor) -> Tensor:
    """Return the inputs [..., _INPUT_SIZE, n] for `counts` and `covariates` [..., n]."""
    reaches_threshold = (counts.unsqueeze(-2) - _THRESHOLDS + 1).clamp_(0, 1)
    return torch.cat([reaches_threshold, covariates.unsqueeze(-2) / 2], dim=-2)


def compute_ordinal_targets(counts: Tensor, output_count: int) -> tuple[Tensor, Tensor]:
    """Return how often `counts` [..., n] continue and stop at each output, [..., outputs, n]."""
    excess = counts.unsqueeze(-2) - torch.arange(output_count)[:, None]
    limits = torch.tensor([1] * (output_count - 1) + [MAX_COUNT])[:, None]
    return excess.clamp(min=0).minimum(limits), ((excess >= 0) & (excess < limits)).float()


def compute_nll(logits: Tensor, counts: Tensor) -> Tensor:
    """Return the negative log-likelihood of each of `counts` [..., n], in nats."""
    continues, stops = compute_ordinal_targets(counts, logits.shape[-2])
    return ((continues + stops) * nn.functional.softplus(logits) - continues * logits).sum(-2)


class CountSampler:
    """Samples counts from a predictor step by step, each conditioned on the earlier samples."""

    def __init__(
        self,
        predictor: Arrays,
        counts: np.ndarray,
        count_indices: np.ndarray,
        rng: np.random.Generator,
        max_count: int = MAX_COUNT,
        device: Device = CPU,
    ) -> None:
        """Keep the latest samples in `counts[count_indices]`. `set_series` must follow."""
        self._predictor, self._counts = predictor, counts
        self._max_count, self._device = max_count, device
        cell_weights = [predictor["recurrent"], predictor["from_inputs"]]
        output_weights = [predictor["readout"], _DIRECT_GAIN * predictor["direct"]]
        size = len(count_indices)
        blocks = np.zeros(-(-size // BLOCK_SIZE), BLOCK)
        blocks["inputs"][:, :HIDDEN_SIZE] = _INITIAL_HIDDEN_STATE
        padded_indices = np.pad(count_indices, (0, -size % BLOCK_SIZE))
        blocks["count_indices"] = padded_indices.reshape(-1, BLOCK_SIZE)
        blocks["rng_states"] = rng.integers(2**32, size=(len(blocks), BLOCK_SIZE))
        blocks["element_count"] = (size - BLOCK_SIZE * np.arange(len(blocks))).clip(max=BLOCK_SIZE)
        weights = np.block([cell_weights, output_weights])
        self._blocks, self._weights = device.to_device((blocks, weights))

    def set_series(self, series_indices: np.ndarray, logit_offsets: np.ndarray | float = 0) -> None:
        """Load these series' biases, adding `logit_offsets`, and keep the hidden states."""
        # The biases are not cached, since calibration changes them between calls.
        biases = np.concatenate([self._predictor[name] for name in ("place_bias", "place_odds")])
        offsets = np.full(len(series_indices), logit_offsets, np.float32)
        kernel_args = self._device.to_device((biases, series_indices.astype(np.int32), offsets))
        self._device.run_kernel(load_biases, len(series_indices), self._blocks, *kernel_args)

    def sample_counts(self, covariates: np.ndarray | None = None) -> np.ndarray:
        """Overwrite and return the counts. `covariates` are the last step's, in the same layout."""
        kernel, calls_per_block = (
            (sample_element, BLOCK_SIZE) if self._device.is_gpu else (sample_block, 1)
        )
        kernel_args = self._blocks, self._weights, self._max_count, covariates, self._counts
        self._device.run_kernel(kernel, calls_per_block * len(self._blocks), *kernel_args)
        return self._counts

    @classmethod
    def from_series(
        cls,
        predictor: Arrays,
        series_indices: np.ndarray,
        rng: np.random.Generator,
        max_count: int = MAX_COUNT,
    ) -> Self:
        """Return a sampler of `series_indices` that allocates its array of counts."""
        size = len(series_indices)
        sampler = cls(predictor, np.zeros(size, np.int8), np.arange(size), rng, max_count)
        sampler.set_series(series_indices)
        return sampler
