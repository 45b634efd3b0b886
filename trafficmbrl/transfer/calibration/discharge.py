"""Estimates the median driver's parameters from queue discharge over stop-line loops.

The estimate is the parameters with which the local models, under the logged indications, reproduce
the log's discharge times. Both are measured in the same way, so the queued vehicles need not be
identified.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from trafficmbrl.models.recording import Recording
from trafficmbrl.settings import Settings
from trafficmbrl.signals.region import Region
from trafficmbrl.transfer.calibration.drivers import (
    DriverParameters,
    adjust_vehicle_types,
    build_driver_finding,
)
from trafficmbrl.transfer.calibration.findings import CalibrationFinding
from trafficmbrl.transfer.calibration.replay import LogReplay
from trafficmbrl.transfer.logs.detectors import Detector
from trafficmbrl.transfer.logs.excerpts import Excerpt, Spans
from trafficmbrl.transfer.logs.field import FieldData
from trafficmbrl.transfer.logs.loops import compute_occupancy

_FOLLOWER_COUNT = 3
_MIN_STANDSTILL_S = 5  # on the loop, before the green
_MAX_GAP_S = 4  # a longer one ends the discharge
_MAX_SETBACK_M = 4  # further back, a loop isn't under the first vehicle
_MIN_QUEUES, _MIN_SAMPLES = 30, 15
_MAX_QUEUES = 4000  # further signals are not simulated
_SIMULATED_QUEUE_COUNT = 3000  # for each parameter vector that is evaluated
_MAX_REPEATS = 20
_RELATIVE_BANDWIDTH = 0.12  # of the mean-shift kernel, as a fraction of the time
_MIN_BANDWIDTH_S = 0.15  # the timestamps' resolution is 0.1 s
_RELATIVE_MODEL_ERROR = 0.01  # of each time
_ITERATION_COUNT = 6
_MAX_STANDARD_ERROR = 0.15  # of a reported estimate, in log units or seconds
_MIN_Z_SCORE = 4  # standard errors, by which a new value must fit better than the old one


class _FitParameter(NamedTuple):
    """A driver parameter's finite-difference step, bounds and prior standard deviation.

    All parameters except the start-up delay are fitted as logarithms.
    """

    name: str
    step: float
    lower_bound: float
    upper_bound: float
    prior_std: float


_FIT_PARAMETERS = (
    _FitParameter("accel", 0.08, math.log(0.2), math.log(6), 2),
    _FitParameter("headway_s", 0.1, math.log(0.6), math.log(5), 1),
    _FitParameter("startup_delay_s", 0.12, 0, 5, 2),
    _FitParameter("decel", 0.3, math.log(0.8), math.log(9), 0.3),
)
_IS_LOGARITHM = np.array([parameter.name != "startup_delay_s" for parameter in _FIT_PARAMETERS])


def measure_discharge_times_s(greens: Spans, occupancy: Spans) -> np.ndarray:
    """Return the discharge times [queues, 1 + 2 * _FOLLOWER_COUNT], with NaN after a queue's end.

    The columns are the time that the first vehicle took to clear the loop, the gap before each
    follower, and each follower's time on the loop.
    """
    begins_s, ends_s = (
        np.r_[-np.inf, edges_s, np.full(_FOLLOWER_COUNT, np.nan)] for edges_s in occupancy
    )
    first = np.searchsorted(occupancy.begins_s, greens.begins_s - _MIN_STANDSTILL_S, "right")
    is_queue = (ends_s[first] > greens.begins_s) & (ends_s[first] < greens.ends_s)
    rows = first[is_queue, None] + np.arange(1, _FOLLOWER_COUNT + 1)
    gaps_s, spans_s = begins_s[rows] - ends_s[rows - 1], ends_s[rows] - begins_s[rows]
    is_discharging = (
        (gaps_s < _MAX_GAP_S) & (spans_s > 0) & (ends_s[rows] < greens.ends_s[is_queue, None])
    )
    followers_s = np.where(
        np.tile(is_discharging.cumprod(axis=1), 2), np.c_[gaps_s, spans_s], np.nan
    )
    return np.c_[(ends_s[first] - greens.begins_s)[is_queue], followers_s]


def estimate_driver_from_discharge(
    field_data: FieldData,
    excerpts: Mapping[str, Excerpt],
    regions: Sequence[Region],
    settings: Settings,
    recording: Recording,
    source_driver: DriverParameters,
) -> list[CalibrationFinding]:
    """Return findings on the driver. `recording` supplies arrivals at the excerpts' demand."""
    logged = _measure_logged_times_s(field_data, excerpts)
    queue_count = sum(map(len, logged.values()))
    estimates: dict[str, float] = {}
    if queue_count >= _MIN_QUEUES:
        model = _DischargeModel(
            field_data, excerpts, LogReplay(regions, settings, recording), logged
        )

        def simulate_times_s(point: np.ndarray, seed: int) -> np.ndarray:
            return model.simulate_times_s(
                adjust_vehicle_types(recording.drivers, source_driver, _decode_point(point)), seed
            )

        start = np.array([source_driver[parameter.name] for parameter in _FIT_PARAMETERS])
        start[_IS_LOGARITHM] = np.log(start[_IS_LOGARITHM])
        times_s, errors_s = _summarize_times(logged)
        point, errors = _fit_parameters(simulate_times_s, start, times_s, errors_s)
        values = zip(_decode_point(point).items(), errors, strict=True)
        estimates = {name: value for (name, value), error in values if error < _MAX_STANDARD_ERROR}
        # decel is fitted only so that it can't bias the others: discharge doesn't identify it.
        estimates.pop("decel", None)
    names = "accel", "decel", "headway_s", "startup_delay_s"
    return [
        build_driver_finding(name, source_driver, estimates.get(name), queue_count)
        for name in names
    ]


def _decode_point(point: np.ndarray) -> dict[str, float]:
    """Return the parameter values at `point`, by name and on a linear scale."""
    values = np.where(_IS_LOGARITHM, np.exp(point), point).tolist()
    return {parameter.name: value for parameter, value in zip(_FIT_PARAMETERS, values, strict=True)}


def _measure_logged_times_s(
    field_data: FieldData, excerpts: Mapping[str, Excerpt]
) -> dict[Detector, np.ndarray]:
    logged, queue_count = {}, 0
    for loop in field_data.loops:
        if abs(loop.distance_m) <= _MAX_SETBACK_M and queue_count < _MAX_QUEUES:
            excerpt = excerpts[loop.signal]
            occupancy = Spans(
                *(times_s - loop.latency_s for times_s in excerpt.get_occupancy(loop.channel))
            )
            times_s = measure_discharge_times_s(excerpt.get_greens(loop.groups[0]), occupancy)
            if len(times_s):
                logged[loop] = times_s
                queue_count += len(times_s)
    return logged


def _summarize_times(logged: Mapping[Detector, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mode and its standard error, which is infinite with too few samples."""
    times_s = np.concatenate(list(logged.values()))
    modes_s, errors_s = np.zeros(times_s.shape[1]), np.full(times_s.shape[1], np.inf)
    for index, column in enumerate(times_s.T):
        if len(samples_s := column[np.isfinite(column)]) >= _MIN_SAMPLES:
            modes_s[index], sampling_error_s = _estimate_mode_s(samples_s, np.ones(len(samples_s)))
            errors_s[index] = math.hypot(sampling_error_s, _RELATIVE_MODEL_ERROR * modes_s[index])
    return modes_s, errors_s


class _DischargeModel:
    """Simulates the discharge times at the logged loops, under the logged indications."""

    def __init__(
        self,
        field_data: FieldData,
        excerpts: Mapping[str, Excerpt],
        replay: LogReplay,
        logged: Mapping[Detector, np.ndarray],
    ) -> None:
        self._replay, self._indications, self._greens = replay, {}, {}
        self._sample_counts = {
            loop: np.isfinite(times_s).sum(axis=0) for loop, times_s in logged.items()
        }
        repeat_count = min(
            math.ceil(_SIMULATED_QUEUE_COUNT / sum(map(len, logged.values()))), _MAX_REPEATS
        )
        for region in {loop.region for loop in logged}:
            detectors = [
                detector
                for detector in (*field_data.detectors, *logged)
                if detector.region == region
            ]
            excerpt = excerpts[detectors[0].signal]
            lane_indications = {
                detector.lane: np.tile(
                    excerpt.get_colours(detector.protected, detector.permissive), repeat_count
                )
                for detector in detectors
            }
            self._indications[region] = replay.build_indications(region, lane_indications)
            for loop in logged.keys() & detectors:
                starts_s = int(excerpt.duration_s) * np.arange(repeat_count)[:, None]
                rounded_s = (
                    np.ceil(times_s - 0.5) + starts_s
                    for times_s in excerpt.get_greens(loop.groups[0])
                )
                self._greens[loop] = Spans(*(times_s.ravel() for times_s in rounded_s))

    def simulate_times_s(self, vehicle_types: np.ndarray, seed: int) -> np.ndarray:
        """Return each discharge time's mode, with each loop weighted by its logged sample count."""
        samples, weights = [], []
        for region, indications in self._indications.items():
            steps = self._replay.simulate_steps(region, indications, vehicle_types, seed)
            for loop in (loop for loop in self._sample_counts if loop.region == region):
                occupancy = compute_occupancy(steps[steps["lane"] == loop.lane], loop, 1)
                samples.append(times_s := measure_discharge_times_s(self._greens[loop], occupancy))
                is_valid = np.isfinite(times_s)
                weights.append(is_valid * self._sample_counts[loop] / is_valid.sum(axis=0).clip(3))
        columns = zip(np.concatenate(samples).T, np.concatenate(weights).T, strict=True)
        return np.array(
            [
                _estimate_mode_s(column[column_weights > 0], column_weights[column_weights > 0])[0]
                for column, column_weights in columns
            ]
        )


def _estimate_mode_s(times_s: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the mode of `times_s`, by mean shift, and its approximate standard error.

    Unlike the median, the mode doesn't depend on how many vehicles were obstructed or never
    stopped.
    """
    if not len(times_s):
        return math.nan, math.inf
    mode_s = float(np.quantile(times_s, 0.4, weights=weights, method="inverted_cdf"))
    bandwidth_s = max(_RELATIVE_BANDWIDTH * mode_s, _MIN_BANDWIDTH_S)
    for _ in range(20):
        kernel_weights = weights * np.exp(-0.5 * np.square((times_s - mode_s) / bandwidth_s))
        mode_s = float(np.average(times_s, weights=kernel_weights))
    return mode_s, bandwidth_s / math.sqrt(kernel_weights.sum())


def _fit_parameters(
    simulate_times_s: Callable[[np.ndarray, int], np.ndarray],
    start: np.ndarray,
    times_s: np.ndarray,
    errors_s: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the parameters that reproduce `times_s`, and their standard errors.

    It uses Gauss-Newton, with finite-difference steps large enough to exceed the simulation noise.
    """
    steps, lower_bounds, upper_bounds, prior_stds = np.array(
        [parameter[1:] for parameter in _FIT_PARAMETERS]
    ).T
    points, prior_precision = [start], np.diag(prior_stds**-2)
    for seed in range(_ITERATION_COUNT):
        centre = points[-1].clip(lower_bounds + steps, upper_bounds - steps)
        probes_s = np.array(
            [
                [simulate_times_s(centre + sign * step, seed) for step in np.diag(steps)]
                for sign in (-1, 1)
            ]
        )
        residuals = np.nan_to_num((times_s - probes_s.mean(axis=(0, 1))) / errors_s)
        jacobian = np.nan_to_num((probes_s[1] - probes_s[0]) / (2 * steps[:, None]) / errors_s)
        covariance = np.linalg.inv(jacobian @ jacobian.T + prior_precision)
        change = covariance @ (jacobian @ residuals + prior_precision @ (start - centre))
        points.append(centre + change / max(np.abs(change / steps).max() / 8, 1))
    # Inflate the standard errors where no parameters fit the log.
    misfit = math.sqrt(max(np.square(residuals - change @ jacobian).mean(), 1))
    point = np.mean(points[-2:], axis=0).clip(lower_bounds, upper_bounds)
    errors = misfit * np.sqrt(covariance.diagonal())

    def compute_profile_cost(candidate: np.ndarray, fixed_index: int) -> float:
        """Return the sum of squared residuals after refitting all parameters but `fixed_index`."""
        remaining = np.nan_to_num(
            (times_s - simulate_times_s(candidate, _ITERATION_COUNT)) / errors_s
        )
        free_jacobian = np.delete(jacobian, fixed_index, 0)
        free_prior = np.diag(np.delete(prior_stds, fixed_index) ** -2)
        return remaining @ remaining - free_jacobian @ remaining @ np.linalg.solve(
            free_jacobian @ free_jacobian.T + free_prior, free_jacobian @ remaining
        )

    # A long start-up delay masks any shorter headway, which the Jacobian at the fit doesn't show.
    for index in np.flatnonzero(abs(point - start) > _MAX_STANDARD_ERROR).tolist():
        null_point = np.where(np.arange(len(point)) == index, start, point)
        if (
            compute_profile_cost(null_point, index)
            < compute_profile_cost(point, index) + (_MIN_Z_SCORE * misfit) ** 2
        ):
            errors[index] = math.inf
    return point, errors
