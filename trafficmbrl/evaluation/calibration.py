"""Measures the calibration of the influence predictors on a held-out recording."""

import numpy as np
import torch

from trafficmbrl.models.influence.fitting import Series, convert_to_tensors
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.models.influence.predictor import Predictor, use_single_thread
from trafficmbrl.models.recording import Recording
from trafficmbrl.results.evaluation import Calibration

_BIN_COUNT = 10
_MIN_PROBABILITY = 1e-4


def compute_calibrations(
    model: InfluenceModel, recording: Recording
) -> list[dict[str, Calibration]]:
    """Return the calibration by kind of source for each region, and last for all regions pooled."""
    calibrations: list[dict[str, Calibration]] = [{} for _ in range(len(model.regions) + 1)]
    training, held_out = model.build_series(model.recordings), model.build_series([recording])
    for kind, arrays in model.predictors.items():
        probs = _predict_probs(Predictor.from_arrays(arrays), held_out[kind])
        occurred = held_out[kind].counts[0] > 0
        rates = (training[kind].counts > 0).mean(axis=(0, 1, 2))
        for index, by_kind in enumerate(calibrations):
            series_mask = rates > 0
            if index < len(model.regions):
                series_mask &= (np.arange(len(rates)) == index)[:, None]
            if series_mask.any():
                by_kind[kind] = _score_calibration(
                    probs[:, :, series_mask], rates[series_mask], occurred[:, :, series_mask]
                )
    return calibrations


@use_single_thread()
@torch.no_grad()
def _predict_probs(predictor: Predictor, series: Series) -> np.ndarray:
    """Return the probability of a nonzero count, in the shape of `series.counts[0]`."""
    counts, covariates = (tensor[0].flatten(1).float() for tensor in convert_to_tensors(series))
    logits = predictor(counts, covariates, torch.arange(counts.shape[1]))
    return logits[:, 0].sigmoid().numpy().reshape(series.counts.shape[1:])


def _score_calibration(probs: np.ndarray, rates: np.ndarray, occurred: np.ndarray) -> Calibration:
    """Score `probs`, and the constant `rates` as a baseline, against the booleans `occurred`."""

    def compute_nll(predicted: np.ndarray) -> float:
        return float(
            -np.log(np.where(occurred, predicted, 1 - predicted).clip(_MIN_PROBABILITY)).mean()
        )

    bin_indices = np.minimum(probs * _BIN_COUNT, _BIN_COUNT - 1).astype(int).ravel()
    step_counts, expected, observed = (
        np.bincount(bin_indices, weights, _BIN_COUNT)
        for weights in (None, probs.ravel(), occurred.ravel())
    )
    bins = [
        (float(expected_sum / step_count), float(observed_sum / step_count), int(step_count))
        for step_count, expected_sum, observed_sum in zip(
            step_counts, expected, observed, strict=True
        )
        if step_count
    ]
    error = float(np.abs(expected - observed).sum() / step_counts.sum())
    return Calibration(
        loss=compute_nll(probs), constant_rate_loss=compute_nll(rates), error=error, bins=bins
    )
