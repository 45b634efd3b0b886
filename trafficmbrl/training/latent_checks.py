"""Fits a run's latent model and reports where it is unreliable."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from trafficmbrl.models.latent.model import LatentModel
from trafficmbrl.models.latent.network import LatentNetwork
from trafficmbrl.models.latent.quality import compute_explained_variance, compute_horizon_errors
from trafficmbrl.models.latent.trainer import iterate_timed_progress, iterate_update_progress
from trafficmbrl.models.recording import Recording
from trafficmbrl.storage import Arrays
from trafficmbrl.training.budget import Budget
from trafficmbrl.training.latent_rollouts import LatentRollouts

_FIRST_FIT_FRACTION, LATER_FIT_FRACTION = 0.12, 0.04  # of the run's budget, per fit
_DECISIONS_PER_UPDATE = 700  # this many decisions take about as long as one model update
_MIN_UPDATES, _MIN_FIT_S = 30, 0.2
_CHECKED_STEPS = 8
_MIN_VEHICLES = 1000  # stop-line crossings, summed over all recordings
_MIN_EXPLAINED_VARIANCE = 0.5
_MAX_ESTIMATE_ERROR = 0.3


def refit_latent_model(
    model: LatentModel,
    new_recordings: Sequence[Recording],
    weights: Arrays,
    budget: Budget,
    rng: np.random.Generator,
    log: Callable[..., None],
    poll: Callable[[], None],
) -> list[str]:
    """Fit the dynamics, log the model's quality and return its warnings.

    `new_recordings` were recorded under the policy `weights`. `poll` is called between updates.
    """
    schedule = make_fit_schedule(
        budget, LATER_FIT_FRACTION if model.network else _FIRST_FIT_FRACTION
    )
    # Measured before the fit, the error shows whether the policy has been exploiting the model.
    error = compute_estimate_error(model, weights, new_recordings[-1]) if model.network else None
    model.fit_dynamics(schedule, rng, poll)
    error = compute_estimate_error(model, weights, new_recordings[-1]) if error is None else error
    network = LatentNetwork.from_arrays(model.network)
    batch = model.sample_held_out_batch(_CHECKED_STEPS, rng)
    explained_variance = compute_explained_variance(network, batch)
    errors = compute_horizon_errors(network, batch, 1, rng)
    log(
        "latent_model",
        kept_variance=explained_variance,
        reward_error=errors.reward[-1],
        estimate_error=error,
    )
    vehicle_count = sum(int(recording.history["passed"].sum()) for recording in model.recordings)
    return list_model_warnings(vehicle_count, explained_variance, error)


def make_fit_schedule(budget: Budget, budget_fraction: float) -> Iterator[float]:
    """Return the progress, from 0 to 1, at each update of a fit that takes `budget_fraction`."""
    if budget.is_synchronous:
        return iterate_update_progress(
            max(int(budget_fraction * budget.steps / _DECISIONS_PER_UPDATE), _MIN_UPDATES)
        )
    return iterate_timed_progress(
        max(min(budget_fraction * budget.seconds, budget.get_remaining_s() / 2), _MIN_FIT_S)
    )


def compute_estimate_error(model: LatentModel, weights: Arrays, recording: Recording) -> float:
    """Return the relative error of the model's time loss for a policy against SUMO's."""
    rollouts = LatentRollouts(model, weights, recording)
    predicted, actual = (
        float(metrics["time_loss"].mean())
        for metrics in (rollouts.simulate_sampled(), rollouts.get_recorded_metrics())
    )
    return predicted / actual - 1 if actual else 0.0


def list_model_warnings(
    vehicle_count: int, explained_variance: float, estimate_error: float
) -> list[str]:
    """Return a warning for each quality check that the latent model fails."""
    warnings = []
    if vehicle_count < _MIN_VEHICLES:
        warnings.append(
            f"The recordings are too few for a latent model: they hold {vehicle_count:,} "
            f"stop-line crossings, and it needs about {_MIN_VEHICLES:,}. "
            "Give more time or traffic."
        )
    if not explained_variance >= _MIN_EXPLAINED_VARIANCE:
        warnings.append(
            f"The latent space has collapsed: it keeps {max(explained_variance, 0):.0%} of "
            "the variance in the traffic. Try another latent.loss, or a larger latent.size."
        )
    if not abs(estimate_error) <= _MAX_ESTIMATE_ERROR:
        warnings.append(
            f"The latent model diverges from SUMO: it expected {abs(estimate_error):.0%} "
            f"{'more' if estimate_error > 0 else 'less'} time loss than the last recording showed."
        )
    return warnings
