"""Estimates the median driver's parameters from positions and speeds sampled once a second."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import least_squares

from trafficmbrl.backend.jit import compiled
from trafficmbrl.models.physics.following import HALTED_SPEED, compute_following_speed
from trafficmbrl.models.physics.state import VEHICLE_TYPE
from trafficmbrl.signals.indications import PERMITTED, PROTECTED, RED
from trafficmbrl.signals.region import Region
from trafficmbrl.transfer.calibration.drivers import DriverParameters, build_driver_finding
from trafficmbrl.transfer.calibration.findings import CalibrationFinding

_MIN_STARTS, _MIN_STANDING, _MIN_CONSTRAINED = 30, 30, 200
_MIN_STANDSTILL_S, _START_DURATION_S = 4, 8  # before and after the green begins
_MAX_STOP_LINE_DISTANCE_M = 3
_MIN_FOLLOWER_SPEED = 0.5
_MAX_SPEED_FRACTION = 0.75  # of the speed limit; almost every driver's desired speed is higher
_MAX_SPACING_M = 60
_MAX_PAIRS = 40_000
_TYPICAL_ERROR = 0.3  # m/s, in the next speed; much larger ones have other causes
_CLOSING_SPEED = 2.0


def estimate_driver_from_trajectories(
    samples: np.ndarray,
    colours: np.ndarray,
    regions: Sequence[Region],
    source_driver: DriverParameters,
) -> list[CalibrationFinding]:
    """Return findings on the driver's parameters.

    `colours` is [seconds, regions, movements]. `source_driver` supplies the parameters that are not
    estimated.
    """
    trajectories = _Trajectories(samples, regions)
    start_speeds, speed_limits = _extract_starts(trajectories, colours)
    speed_gain, delay_s = _fit_starts(start_speeds, speed_limits)
    # Dawdling reduces the acceleration by a fraction of imperfection / 2, on average.
    accel = speed_gain and speed_gain / (1 - source_driver["imperfection"] / 2)
    followers, leaders = trajectories.find_following_pairs()
    spacing_m, standing_count = _measure_spacing_m(samples[followers], samples[leaders])
    gap_m = spacing_m and max(spacing_m - source_driver["length_m"], 0)
    driver = source_driver | {
        "accel": accel or source_driver["accel"],
        "min_gap_m": gap_m or source_driver["min_gap_m"],
    }
    (headway_s, headway_count), (decel, decel_count) = _fit_following(
        trajectories, followers, leaders, driver
    )
    return [
        build_driver_finding("accel", source_driver, accel, len(start_speeds)),
        build_driver_finding("decel", source_driver, decel, decel_count),
        build_driver_finding("headway_s", source_driver, headway_s, headway_count),
        build_driver_finding("startup_delay_s", source_driver, delay_s, len(start_speeds)),
        build_driver_finding("min_gap_m", source_driver, gap_m, standing_count),
    ]


class _Trajectories:
    """Indexes trajectory samples by vehicle, region and second."""

    def __init__(self, samples: np.ndarray, regions: Sequence[Region]) -> None:
        self.samples, self.regions = samples, regions
        trajectory_ids = samples["vehicle"].astype(np.int64) * len(regions) + samples["region"]
        self._keys = (trajectory_ids << 32) + samples["second"]
        self._order = np.argsort(self._keys)

    def get_speeds(self, rows: np.ndarray, offsets_s: np.ndarray) -> np.ndarray:
        """Return the speeds [rows, offsets] of the same vehicles `offsets_s` later, or NaN."""
        query_keys = self._keys[rows, None] + offsets_s
        indices = np.searchsorted(self._keys, query_keys, sorter=self._order)
        matched_rows = self._order[indices.clip(max=len(self._order) - 1)]
        return np.where(
            self._keys[matched_rows] == query_keys, self.samples["speed"][matched_rows], np.nan
        )

    def find_following_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of followers and of their leaders on a lane, before the stop line."""
        columns = [self.samples[name] for name in ("distance_m", "lane", "region", "second")]
        order = np.lexsort(columns)
        followers, leaders = order[1:], order[:-1]
        is_pair = np.all([column[followers] == column[leaders] for column in columns[1:]], axis=0)
        is_pair &= (columns[0][leaders] >= 0) & (
            columns[0][followers] - columns[0][leaders] < _MAX_SPACING_M
        )
        return followers[is_pair], leaders[is_pair]


def _extract_starts(
    trajectories: _Trajectories, colours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the speeds [starts, seconds] of queue leaders as a green begins, and their limits."""
    samples = trajectories.samples
    is_waiting = (samples["distance_m"] >= 0) & (samples["distance_m"] < _MAX_STOP_LINE_DISTANCE_M)
    rows = np.flatnonzero(is_waiting & (samples["second"] < len(colours) - 1))
    second, region, movement = (samples[name][rows] for name in ("second", "region", "movement"))
    is_red = colours[second, region, movement] == RED
    rows = rows[is_red & (colours[second + 1, region, movement] >= PERMITTED)]
    rows = rows[
        trajectories.get_speeds(rows, -np.arange(_MIN_STANDSTILL_S)).max(axis=1) <= HALTED_SPEED
    ]
    in_junction = samples[samples["distance_m"] < 0]
    unopposed_rows, limits = [], []
    for row in rows.tolist():
        second, region, movement_index = samples[["second", "region", "movement"]][row].item()
        movement_info = trajectories.regions[region].movements[movement_index]
        indications = colours[second + 1, region]
        concurrent = in_junction[
            slice(*np.searchsorted(in_junction["second"], [second, second + 1]))
        ]
        is_opposed = indications[movement_index] != PROTECTED and any(
            indications[list(movement_info.gives_way_to)] != RED
        )
        foes = concurrent["movement"][concurrent["region"] == region]
        if not is_opposed and not np.isin(foes, (movement_index, *movement_info.conflicts)).any():
            unopposed_rows.append(row)
            limits.append(movement_info.speed_limit)
    return trajectories.get_speeds(
        np.array(unopposed_rows, int), np.arange(1, _START_DURATION_S + 1)
    ), np.array(limits)


def _fit_starts(speeds: np.ndarray, limits: np.ndarray) -> tuple[float | None, float | None]:
    """Return the speed gained per second and the start-up delay, from a line through the means."""
    seconds, mean_speeds, counts = [], list[float](), []
    for second, samples in enumerate(speeds.T, 1):
        predicted_speed = (
            2 * mean_speeds[-1] - mean_speeds[-2] if len(mean_speeds) > 1 else 2 * sum(mean_speeds)
        )
        samples = samples[np.isfinite(samples) & (predicted_speed < _MAX_SPEED_FRACTION * limits)]
        if len(samples) < _MIN_STARTS:
            break
        if np.median(samples) > HALTED_SPEED:
            seconds.append(second)
            mean_speeds.append(_compute_trimmed_mean(samples))
            counts.append(len(samples))
    if len(seconds) < 2:
        return None, None
    # Dawdling accumulates, so each second's gain is an independent sample.
    gain = float(np.average(np.diff(mean_speeds), weights=counts[1:]))
    return (gain, max(seconds[0] - mean_speeds[0] / gain, 0)) if gain > 0 else (None, None)


def _compute_trimmed_mean(speeds: np.ndarray) -> float:
    """Return the mean of `speeds` without outliers, which are obstructed vehicles."""
    median = np.median(speeds)
    spread = np.quantile(speeds, 0.9) - median
    return float(speeds[abs(speeds - median) <= 2 * spread].mean())


def _measure_spacing_m(followers: np.ndarray, leaders: np.ndarray) -> tuple[float | None, int]:
    """Return the median front-to-front spacing in a standing queue, and the vehicle count."""
    is_standing = np.maximum(followers["speed"], leaders["speed"]) < HALTED_SPEED
    vehicle_count = len(np.unique(followers["vehicle"][is_standing]))
    spacings_m = (followers["distance_m"] - leaders["distance_m"])[is_standing]
    return float(np.median(spacings_m)) if vehicle_count >= _MIN_STANDING else None, vehicle_count


def _fit_following(
    trajectories: _Trajectories,
    follower_rows: np.ndarray,
    leader_rows: np.ndarray,
    driver: DriverParameters,
) -> list[tuple[float | None, int]]:
    """Return (estimate, sample count) for the headway and for the deceleration.

    They are the values with which the Krauss model best predicts each follower's next speed.
    """
    limits = np.zeros(
        (len(trajectories.regions), max(len(region.lanes) for region in trajectories.regions))
    )
    for row, region in zip(limits, trajectories.regions, strict=True):
        row[: len(region.lanes)] = [lane.speed_limit for lane in region.lanes]
    followers, leaders = trajectories.samples[follower_rows], trajectories.samples[leader_rows]
    next_speeds = trajectories.get_speeds(follower_rows, np.array([1]))[:, 0]
    is_informative = np.isfinite(next_speeds) & (followers["speed"] > _MIN_FOLLOWER_SPEED)
    is_informative &= (
        followers["speed"] < _MAX_SPEED_FRACTION * limits[followers["region"], followers["lane"]]
    )
    rows = np.flatnonzero(is_informative)[:: is_informative.sum() // _MAX_PAIRS + 1]
    if len(rows) < _MIN_CONSTRAINED:
        return [(None, len(rows))] * 2
    followers, leaders, next_speeds = followers[rows], leaders[rows], next_speeds[rows]
    gaps_m = (
        followers["distance_m"] - leaders["distance_m"] - driver["length_m"] - driver["min_gap_m"]
    )
    free_speeds, leader_speeds = followers["speed"] + driver["accel"], leaders["speed"].copy()

    def compute_safe_speeds(log_parameters: np.ndarray) -> np.ndarray:
        vehicle_types, safe_speeds = np.zeros(1, VEHICLE_TYPE), np.zeros(len(rows), np.float32)
        vehicle_types["headway_s"], vehicle_types["decel"] = np.exp(log_parameters)
        _fill_safe_speeds(vehicle_types, gaps_m, leader_speeds, safe_speeds)
        return safe_speeds

    def compute_residuals(log_parameters: np.ndarray) -> np.ndarray:
        speeds = np.minimum(free_speeds, compute_safe_speeds(log_parameters))
        return speeds - driver["imperfection"] / 2 * speeds.clip(max=driver["accel"]) - next_speeds

    scale = max(_TYPICAL_ERROR * driver["accel"] / 2, _TYPICAL_ERROR / 2)
    options = {"loss": "cauchy", "f_scale": scale, "diff_step": 1e-2, "bounds": (-2, 3)}
    fits = (
        least_squares(compute_residuals, np.log(start), **options) for start in [(1.2, 4), (2, 2)]
    )
    best = min(fits, key=lambda fit: fit.cost).x
    is_constrained = compute_safe_speeds(best) < free_speeds
    is_closing = is_constrained & (followers["speed"] > leader_speeds + _CLOSING_SPEED)
    return [
        (float(value) if count >= _MIN_CONSTRAINED else None, int(count))
        for value, count in zip(np.exp(best), (is_constrained.sum(), is_closing.sum()), strict=True)
    ]


@compiled
def _fill_safe_speeds(
    vehicle_types: np.ndarray, gaps_m: np.ndarray, leader_speeds: np.ndarray, speeds: np.ndarray
) -> None:
    vehicle_type = vehicle_types[0]
    for index in range(len(speeds)):
        speeds[index] = compute_following_speed(
            gaps_m[index],
            vehicle_type.decel,
            vehicle_type.headway_s,
            leader_speeds[index],
            vehicle_type.decel,
        )
