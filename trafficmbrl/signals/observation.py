"""Compute the features that the policy observes of each movement, from any traffic source."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from trafficmbrl.backend.jit import HALF, ONE, TWO, ZERO, f32, kernel
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.detectors.state import ALL, DetectorState
from trafficmbrl.signals.exits import BLOCKED
from trafficmbrl.signals.features import (
    ARRIVING,
    EXIT_BLOCKED,
    EXIT_HISTORY,
    EXIT_LEVEL,
    FEATURES,
    FLOW,
    GREEN,
    GREEN_TIME,
    HELD_UPSTREAM,
    IN_JUNCTION,
    IS_PROTECTED,
    NEAREST,
    PRESENT,
    QUEUED,
    RELEASED_UPSTREAM,
    SPILLBACK,
    WAIT,
)
from trafficmbrl.signals.indications import PERMITTED, PROTECTED
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.rules import TimingRules
from trafficmbrl.signals.timing import SignalState, extend_clearance, fill_mask, place_call

WAITING_SPEED = f32(1)
_MOVING_SPEED = f32(6)  # a slower vehicle counts partly as queued
_FLOW_TIME_CONSTANT_S = f32(180)
_STALLED_SPEED = f32(1.5)
_CAR_LENGTH_M = f32(4)
_APPROACHING_RANGE_M = f32(60)
_MAX_APPROACHING_COUNT = 4
_FULL_PROXIMITY_FRACTION = f32(0.25)  # a vehicle on a shared lane is split among its movements

type BinWeights = tuple[Any, float, float]  # a column, and the weights of it and the next


def build_static_features(regions: Sequence[Region]) -> np.ndarray:
    """Return features [R, M, F] with only the constant columns filled. Padding is zero."""
    table = np.zeros((len(regions), max(len(r.movements) for r in regions), len(FEATURES)), "f4")
    for row, region in zip(table, regions, strict=True):
        for features, movement in zip(row, region.movements, strict=False):
            shares_lane = is_fed = 0.0
            if not movement.is_crossing:
                is_fed = region.approaches[region.lanes[movement.lane].approach].is_fed_by_signal
                shares_lane = sum(other.lane == movement.lane for other in region.movements) > 1
            features[PRESENT:] = (
                1,
                min(movement.speed_limit / 14, 2),
                region.get_sight_fraction(movement),
                is_fed,
                shares_lane,
                min(movement.clearance_s / 6, 3),
                movement.is_crossing,
            )
    return table


@kernel
def clear_traffic(signals: SignalState, env_index: int, features: np.ndarray) -> None:
    """Zero the traffic columns of `features` [M, F], and the counts at upstream stop lines."""
    for gate in range(signals.gates.shape[1]):
        signals.gates[env_index, gate].approaching = 0
    for movement in range(len(features)):
        for column in range(WAIT):
            features[movement, column] = ZERO


@kernel
def accumulate_detection(
    rules: TimingRules,
    signals: SignalState,
    env_index: int,
    features: np.ndarray,
    detection: Any,
    distance_m: float,
) -> None:
    """Add a vehicle on either side of an upstream stop line to `features` [M, F].

    `detection` is a DETECTION record, or a vehicle of the local simulator.
    """
    movement, speed, weight = detection.movement, detection.speed, detection.weight
    if detection.gate == NONE:
        accumulate_vehicle(
            rules,
            signals,
            env_index,
            features,
            movement,
            detection.neighbour_m,
            distance_m,
            speed,
            weight,
        )
    else:
        gate = signals.gates[env_index, detection.gate]
        count_approaching_vehicle(gate, distance_m - detection.neighbour_m)
        accumulate_upstream_vehicle(gate, features, movement, distance_m, speed, weight)


@kernel
def accumulate_vehicle(
    rules: TimingRules,
    signals: SignalState,
    env_index: int,
    features: np.ndarray,
    movement: int,
    neighbour_m: float,
    distance_m: float,
    speed: float,
    weight: float,
) -> None:
    """Add a vehicle, or pedestrians standing at 0 m, to `features`, and place any call."""
    if distance_m < ZERO:
        features[movement, IN_JUNCTION] += weight * (ONE - min(speed / _MOVING_SPEED, ONE))
        clock = signals.clocks[env_index]
        is_extended = clock.green_at_s > clock.cleared_at_s  # then it lasts until the vehicle moves
        is_slow = speed < (_MOVING_SPEED if is_extended else _STALLED_SPEED)
        if is_slow and -distance_m < rules.movements[clock.region, movement].stall_range_m:
            extend_clearance(rules, signals, env_index, movement)
        return
    add_to_bins(features, movement, distance_m, speed, weight, ONE)
    features[movement, SPILLBACK] += f32(is_in_spillback(distance_m, speed, neighbour_m))
    place_call(rules, signals, env_index, movement, speed < WAITING_SPEED)


@kernel
def add_to_bins(
    features: np.ndarray,
    movement: int,
    distance_m: float,
    speed: float,
    weight: float,
    fraction: float,
) -> None:
    """Add `fraction` of a vehicle before the stop line, split between the two nearest bins."""
    queued, arriving, proximity = compute_bins(distance_m, speed, fraction * weight)
    proximity *= min(fraction / _FULL_PROXIMITY_FRACTION, ONE)
    add_binned(features, movement, queued, arriving, fraction * speed, proximity)


@kernel
def add_binned(
    features: np.ndarray,
    movement: int,
    queued: BinWeights,
    arriving: BinWeights,
    speed: float,
    proximity: float,
) -> None:
    """Add the result of `compute_bins`, and the vehicle's speed, to `features`."""
    _add_bin_weights(features, movement, queued)
    _add_bin_weights(features, movement, arriving)
    features[movement, FLOW] += speed
    features[movement, NEAREST] = max(features[movement, NEAREST], proximity)


@kernel
def compute_bins(
    distance_m: float, speed: float, weight: float
) -> tuple[BinWeights, BinWeights, float]:
    """Return a vehicle's weights in the queued bins and in the arriving bins, and its proximity."""
    moving_fraction = min(speed / _MOVING_SPEED, ONE)
    position = min(math.sqrt(distance_m / f32(15)), f32(2.999))
    queued = _split_between_bins(QUEUED, position, weight * (ONE - moving_fraction))
    return (
        queued,
        _compute_arrival_bins(distance_m, speed, weight * moving_fraction),
        f32(10) / (f32(10) + distance_m),
    )


@kernel
def is_in_spillback(distance_m: float, speed: float, neighbour_m: float) -> bool:
    """Return whether a vehicle stands in an upstream signal's junction, or behind it."""
    return (speed < WAITING_SPEED) & (distance_m + _CAR_LENGTH_M > neighbour_m)


@kernel
def count_approaching_vehicle(gate: Any, to_gate_m: float) -> None:
    """Count a vehicle near `gate` for the influence predictor, even if the sensors miss it."""
    gate.approaching += (to_gate_m < _APPROACHING_RANGE_M) & (
        gate.approaching < _MAX_APPROACHING_COUNT
    )


@kernel
def count_outflow(
    env_index: int, rules: TimingRules, clocks: np.ndarray, passed: np.ndarray, outflow: np.ndarray
) -> None:
    """Sum `passed` [N, M] by exit into `outflow` [N, exits], for the influence predictor."""
    for exit_index in range(outflow.shape[1]):
        outflow[env_index, exit_index] = 0
    for movement in range(passed.shape[1]):
        movement_exit = rules.movements[clocks[env_index].region, movement].leaves_by
        outflow[env_index, movement_exit] += passed[env_index, movement]


@kernel
def accumulate_upstream_vehicle(
    gate: Any, features: np.ndarray, movement: int, distance_m: float, speed: float, weight: float
) -> None:
    """Add a vehicle that has yet to cross an upstream signal's stop line."""
    if gate.is_red:
        features[movement, HELD_UPSTREAM] += HALF * weight
    else:
        features[movement, RELEASED_UPSTREAM] += HALF * weight
        _add_bin_weights(features, movement, _compute_arrival_bins(distance_m, speed, weight))


@kernel
def _compute_arrival_bins(distance_m: float, speed: float, weight: float) -> BinWeights:
    seconds = distance_m / max(speed, _MOVING_SPEED)
    return _split_between_bins(
        ARRIVING, min(seconds / TWO, f32(2.5) + seconds / f32(4), f32(6.999)), weight
    )


@kernel
def _split_between_bins(first_column: int, position: float, weight: float) -> BinWeights:
    """Interpolate `weight` linearly between the two bins around the fractional `position`."""
    lower = np.int32(position)
    upper_weight = weight * (position - f32(lower))
    return np.uint32(first_column + lower), weight - upper_weight, upper_weight


@kernel
def _add_bin_weights(features: np.ndarray, movement: int, bin_weights: BinWeights) -> None:
    column, lower_weight, upper_weight = bin_weights
    features[movement, column] += lower_weight
    features[movement, column + 1] += upper_weight


@kernel
def finish_observation(
    rules: TimingRules,
    signals: SignalState,
    env_index: int,
    exit_levels: np.ndarray,
    features: np.ndarray,
) -> None:
    """Add the state of the signal and its exits to `features` [M, F], and fill the action mask."""
    clock = signals.clocks[env_index]
    signal = rules.signals[clock.region]
    now_s, region, inverse_max_wait = clock.now_s, clock.region, ONE / signal.max_wait_s
    green_time = min(max(f32(now_s - clock.green_at_s) / f32(30), ZERO), TWO)
    smoothing = signal.interval_s / _FLOW_TIME_CONSTANT_S
    for movement in range(signal.movements):
        light, row = signals.lights[env_index, movement], features[movement]
        level = exit_levels[np.uint32(rules.movements[region, movement].leaves_by)]
        colour, called_at_s, occupancy = light.colour, light.called_at_s, f32(level) / f32(BLOCKED)
        flow = light.flow + (row[FLOW] / f32(14) - light.flow) * smoothing
        history = light.exit_history + (occupancy - light.exit_history) * TWO * smoothing
        light.exit_level, light.flow, light.exit_history = level, flow, history
        row[FLOW], row[GREEN_TIME] = flow, green_time
        row[WAIT] = min(
            max(f32(now_s - called_at_s), ZERO) * inverse_max_wait, TWO
        )  # 0 without a call
        row[GREEN], row[IS_PROTECTED] = f32(colour >= PERMITTED), f32(colour == PROTECTED)
        row[EXIT_BLOCKED], row[EXIT_LEVEL], row[EXIT_HISTORY] = (
            f32(level == BLOCKED),
            occupancy,
            history,
        )
    _mask_undetected_features(signals.equipment, env_index, clock, signal, features)
    fill_mask(rules, signals, env_index)


@kernel
def _mask_undetected_features(
    equipment: DetectorState | None, env_index: int, clock: Any, signal: Any, features: np.ndarray
) -> None:
    """Replace the waits and exit levels in `features` with what the detectors can know.

    `lights` keeps the true exit levels, which rewards need, and the precautionary calls.
    """
    if equipment is None:
        return
    for movement in range(signal.movements):
        if equipment.detector_layout.movements[clock.region, movement].stop != NONE:
            waited_s = equipment.waited_s[env_index, movement]
            features[movement, WAIT] = min(waited_s / signal.max_wait_s, TWO)
        if equipment.detector_layout.sensors[clock.region].kind != ALL:
            for column in range(EXIT_BLOCKED, PRESENT):
                features[movement, column] = ZERO
