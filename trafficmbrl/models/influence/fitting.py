"""Fits the influence predictor to recordings, and compares it with a constant-rate baseline."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trafficmbrl.backend.optimizer import AdamOptimizer
from trafficmbrl.models.influence.predictor import (
    MAX_COUNT,
    CountSampler,
    Predictor,
    compute_nll,
    compute_ordinal_targets,
    is_series_parameter,
    use_single_thread,
)
from trafficmbrl.storage import Arrays

DEFAULT_UPDATE_COUNT = 120
_SEQUENCE_STEPS = 40
_BURN_IN_STEPS = 2
_HOLDOUT_BLOCK_STEPS = 24  # every fifth block of this many steps is held out
_BATCH_SIZE = 384  # sequences
_MAX_SCORED_SERIES = 4096
_LEARNING_RATE = 0.03
_SERIES_BIAS_PENALTY = 2e-3
_CALIBRATION_BATCH_SIZE, _CALIBRATION_STEPS = 8192, 128


class Series(NamedTuple):
    """The counts of one kind of source and their covariates, each [recordings, steps, series]."""

    counts: np.ndarray
    covariates: np.ndarray | None = None


@dataclass(frozen=True)
class FitScore:
    """Mean negative log-likelihoods on held-out steps, in nats per step and nonzero series."""

    held_out_loss: float
    constant_rate_loss: float


@use_single_thread()
def fit_predictor(
    series: Series,
    output_count: int,
    rng: np.random.Generator,
    update_count: int = DEFAULT_UPDATE_COUNT,
    previous_weights: Arrays | None = None,
) -> tuple[Predictor, FitScore]:
    """Return a predictor fitted to `series`, and its score.

    The parameters that all series share start from `previous_weights`, if any. Without those and
    with an `update_count` of 0, the result is the constant-rate baseline.
    """
    counts, covariates = convert_to_tensors(series)
    step_count = counts.shape[1]
    # Recordings share their departure times, so the same steps are held out of all.
    block_steps = min(_HOLDOUT_BLOCK_STEPS, max(step_count // 5, 1))
    is_held_out = torch.arange(step_count) // block_steps % 5 == 4
    active_indices = np.flatnonzero(series.counts.any(axis=(0, 1)))
    constant_logits = _compute_constant_logits(counts[:, ~is_held_out], output_count)
    generator = torch.Generator().manual_seed(int(rng.integers(2**62)))
    predictor = Predictor(output_count, counts.shape[2], generator)
    predictor.place_odds.data.copy_(constant_logits)
    shared_weights = {
        name: torch.tensor(array)
        for name, array in (previous_weights or {}).items()
        if not is_series_parameter(name)
    }
    predictor.load_state_dict(shared_weights, strict=False)
    _train_predictor(predictor, counts, covariates, is_held_out, active_indices, rng, update_count)
    scored_indices = torch.from_numpy(rng.permutation(active_indices)[:_MAX_SCORED_SERIES])
    with torch.no_grad():
        last_counts = counts[-1][:, scored_indices].float()
        logits = predictor(last_counts, covariates[-1][:, scored_indices].float(), scored_indices)
        loss = compute_nll(logits, last_counts)[is_held_out].mean()
        baseline = compute_nll(constant_logits[:, scored_indices], last_counts)[is_held_out].mean()
        if series.covariates is None:
            _match_mean_rates(predictor, series.counts.mean(axis=(0, 1)), rng)
    return predictor, FitScore(float(loss.nan_to_num()), float(baseline.nan_to_num()))


def convert_to_tensors(series: Series) -> tuple[Tensor, Tensor]:
    """Return the counts, clipped to `MAX_COUNT`, and the covariates, which are zero if absent."""
    counts = torch.from_numpy(series.counts.clip(max=MAX_COUNT).astype(np.int8))
    if series.covariates is None:
        return counts, torch.zeros_like(counts)
    return counts, torch.tensor(series.covariates)


def _compute_constant_logits(counts: Tensor, output_count: int) -> Tensor:
    """Return each marginal distribution's logits [outputs, series]: the best memoryless fit."""
    continue_total = stop_total = torch.tensor(0.0)
    for chunk in counts.flatten(0, 1).split(256):
        continues, stops = compute_ordinal_targets(chunk.float(), output_count)
        continue_total, stop_total = continue_total + continues.sum(0), stop_total + stops.sum(0)
    return torch.log((continue_total + 0.2) / (stop_total + 1))


def _train_predictor(
    predictor: Predictor,
    counts: Tensor,
    covariates: Tensor,
    is_held_out: Tensor,
    active_indices: np.ndarray,
    rng: np.random.Generator,
    update_count: int,
) -> None:
    """Minimise the negative log-likelihood on random subsequences of the active series."""
    recording_count, step_count, _ = counts.shape
    length = min(_SEQUENCE_STEPS, step_count)
    series_params = [predictor.place_bias, predictor.place_odds]
    shared_params = [p for p in predictor.parameters() if all(p is not q for q in series_params)]
    shared_optimizer, series_optimizer = AdamOptimizer(shared_params), AdamOptimizer(series_params)
    for update in range(update_count):
        learning_rate = _LEARNING_RATE * (1 - update / update_count)
        series_indices = torch.from_numpy(rng.choice(active_indices, _BATCH_SIZE))
        recording_indices = torch.from_numpy(rng.integers(recording_count, size=_BATCH_SIZE))
        starts = torch.from_numpy(rng.integers(step_count - length + 1, size=_BATCH_SIZE))
        steps = starts + torch.arange(length)[:, None]
        batch_counts, batch_covariates = (
            table[recording_indices, steps, series_indices].float()
            for table in (counts, covariates)
        )
        logits = predictor(batch_counts, batch_covariates, series_indices)
        losses = compute_nll(logits, batch_counts) * ~is_held_out[steps]
        biases = predictor.place_bias[:, series_indices]
        penalty = _SERIES_BIAS_PENALTY * biases.square().sum(0).mean()
        (losses[min(_BURN_IN_STEPS, length - 1) :].mean() + penalty).backward()
        shared_optimizer.step(2 * learning_rate)
        series_optimizer.step(learning_rate / 2)


def _match_mean_rates(predictor: Predictor, rates: np.ndarray, rng: np.random.Generator) -> None:
    """Shift each series' logits until its sampled mean matches `rates` [series].

    Autoregressive sampling can otherwise drift from the recorded mean.
    """
    active_indices = np.flatnonzero(rates)
    predictor.place_odds[0, rates == 0] = -30
    repeat_count = max(2, _CALIBRATION_BATCH_SIZE // len(active_indices))
    series_indices = np.tile(active_indices, repeat_count)
    arrays, logits = predictor.to_arrays(), predictor.place_odds.detach().numpy()
    sampler = CountSampler.from_series(arrays | {"place_odds": logits}, series_indices, rng)
    for gain in (0.0, 0.7, 0.7, 0.5, 0.5, 0.3, 0.3):
        totals = np.zeros(len(series_indices))
        for _ in range(_CALIBRATION_STEPS):
            totals += sampler.sample_counts()
        resolution = 1 / (_CALIBRATION_STEPS * repeat_count)
        sampled_rates = totals.reshape(repeat_count, -1).sum(0) * resolution
        ratios = (rates[active_indices] + resolution) / (sampled_rates + resolution)
        logits[:, active_indices] += gain * np.log(ratios).clip(-1, 1)
        sampler.set_series(series_indices)
