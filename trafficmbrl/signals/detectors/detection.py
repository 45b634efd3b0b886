"""Simulate what detectors register of the true traffic, including their faults.

Either simulator calls `begin_detection`, then `detect_vehicle` for each vehicle and
`count_departure` for each that has crossed the stop line, and then `end_detection`.
"""

import math
from typing import Any

import numpy as np

from trafficmbrl.backend.jit import HALF, ONE, TWO, ZERO, f32, kernel
from trafficmbrl.backend.rng import sample_uniform
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.detectors.estimation import (
    estimate_traffic,
    infer_queue_ahead,
    reset_estimates,
)
from trafficmbrl.signals.detectors.state import (
    ALL,
    CONNECTED,
    DEAD,
    HEALTHY,
    LOOPS,
    STUCK,
    ZONE,
    DetectorState,
    DetectorView,
    get_detector_view,
)
from trafficmbrl.signals.features import NEAREST, QUEUED, WAIT
from trafficmbrl.signals.observation import (
    WAITING_SPEED,
    accumulate_upstream_vehicle,
    accumulate_vehicle,
    add_to_bins,
    count_approaching_vehicle,
)
from trafficmbrl.signals.rules import TimingRules
from trafficmbrl.signals.timing import SignalState, place_call

# A simulator stores one of these statuses with each vehicle between observations.
NEW, MISSED, UNCOUNTED, COUNTED = range(4)

_CAR_LENGTH_M = f32(5)
_LOOP_LENGTH_M = f32(2)
_MIN_WAITING_COUNT = f32(0.2)  # vehicles


@kernel
def reset_detectors(unit: Any, seed: int) -> None:
    """Seed `unit`, so that its next observation is the first and samples new faults."""
    unit.rng_state, unit.observation_count, unit.action_count = seed, 0, 0


@kernel
def begin_detection(view: DetectorView) -> None:
    """Clear the detectors for a new observation."""
    sensor, unit = view.sensor[0], view.unit[0]
    if unit.observation_count == 0:
        reset_estimates(view.estimates)
    _clear_detectors(sensor, unit, view.bars[: sensor.stop_count])
    _clear_detectors(sensor, unit, view.loops[: sensor.advance_count])


@kernel
def _clear_detectors(sensor: Any, unit: Any, detectors: np.ndarray) -> None:
    """Reset counts and occupancy. On the first observation, also sample each detector's fault."""
    for index in range(len(detectors)):
        detector = detectors[index]
        if unit.observation_count == 0:
            sample = sample_uniform(unit) - sensor.dead_share
            detector.fault = (
                DEAD if sample < ZERO else STUCK if sample < sensor.stuck_share else HEALTHY
            )
            detector.inactive_s = sensor.inactivity_timeout_s
        is_stuck = detector.fault == STUCK and not _is_working(sensor, unit, detector)
        detector.was_occupied = detector.is_occupied if unit.observation_count else is_stuck
        detector.count, detector.is_occupied = ZERO, is_stuck


@kernel
def _is_working(sensor: Any, unit: Any, detector: Any) -> bool:
    return (
        detector.fault == HEALTHY
        or f32(unit.observation_count) * sensor.interval_s < sensor.fail_after_s
    )


@kernel
def detect_vehicle(
    rules: TimingRules,
    signals: SignalState,
    env_index: int,
    view: DetectorView,
    features: np.ndarray,
    status: int,
    vehicle: Any,
    distance_m: float,
) -> int:
    """Register one vehicle, and return its next status.

    `vehicle` is a DETECTION record, or a vehicle of the local simulator.
    """
    sensor, unit = view.sensor[0], view.unit[0]
    movement, speed = vehicle.movement, vehicle.speed
    gate, neighbour_m = vehicle.gate, vehicle.neighbour_m
    if gate != NONE:
        count_approaching_vehicle(signals.gates[env_index, gate], distance_m - neighbour_m)
    is_new = status == NEW
    if is_new:
        status = UNCOUNTED if sample_uniform(unit) < sensor.detection_probability else MISSED
    if status == MISSED:
        return status
    stop = NONE if distance_m < ZERO else view.lanes[vehicle.lane].stop
    stop = view.movements[movement].stop if stop == NONE else stop
    bar = view.bars[stop]
    is_working = _is_working(sensor, unit, bar)
    if sensor.kind == LOOPS:
        bar.is_occupied |= is_working and -_CAR_LENGTH_M < distance_m < sensor.stop_bar_m
        if distance_m >= ZERO and _detect_at_advance_loop(
            view, vehicle.lane, distance_m, speed, status, is_new
        ):
            status = COUNTED
        return status
    if distance_m > sensor.range_m or not is_working or (sensor.kind == ZONE and gate != NONE):
        return status
    if speed > WAITING_SPEED:
        bar.inactive_s = ZERO
    elif sensor.kind == CONNECTED and gate == NONE:
        infer_queue_ahead(sensor, view.estimates[stop], distance_m)
    weight = vehicle.weight
    if gate != NONE:
        accumulate_upstream_vehicle(
            signals.gates[env_index, gate], features, movement, distance_m, speed, weight
        )
    elif sensor.kind == ZONE and distance_m >= ZERO:  # a camera detects the lane, not the turn
        for other_movement in range(sensor.movement_count):
            other_stop = view.movements[other_movement].stop
            if other_stop != NONE and view.stop_fractions[vehicle.lane, other_stop] > ZERO:
                fraction = (
                    view.stop_fractions[vehicle.lane, other_stop]
                    * view.stops[other_stop].movement_fraction
                )
                add_to_bins(features, other_movement, distance_m, speed, weight, fraction)
    else:
        accumulate_vehicle(
            rules, signals, env_index, features, movement, neighbour_m, distance_m, speed, weight
        )
    return status


@kernel
def _detect_at_advance_loop(
    view: DetectorView, lane: int, distance_m: float, speed: float, status: int, is_new: bool
) -> bool:
    """Return whether the vehicle has reached its advance loop, and if so register it there."""
    sensor = view.sensor[0]
    loop_index = view.lanes[lane].advance
    if loop_index == NONE or distance_m > view.advances[loop_index].at_m:
        return False
    loop, past_m = view.loops[loop_index], view.advances[loop_index].at_m - distance_m
    if _is_working(sensor, view.unit[0], loop):
        loop.is_occupied |= past_m < _CAR_LENGTH_M + _LOOP_LENGTH_M
        # A vehicle that first appears well past the loop departed there, and did not cross it.
        has_crossed = not is_new or past_m < speed * sensor.interval_s + _CAR_LENGTH_M
        loop.count += f32(status == UNCOUNTED and has_crossed)
    return True


@kernel
def count_departure(view: DetectorView, movement: int) -> None:
    """Count a vehicle of `movement` that has crossed the stop line."""
    sensor, unit = view.sensor[0], view.unit[0]
    bar = view.bars[view.movements[movement].stop]
    if _is_working(sensor, unit, bar) and sample_uniform(unit) < sensor.detection_probability:
        bar.count += sensor.expansion_factor


@kernel
def end_detection(
    equipment: DetectorState | None,
    rules: TimingRules,
    signals: SignalState,
    env_index: int,
    features: np.ndarray,
) -> None:
    """Write to `features` [M, F] the report that now reaches the policy."""
    if equipment is None:
        return
    clock = signals.clocks[env_index]
    view = get_detector_view(equipment, env_index, clock.region)
    sensor, unit = view.sensor[0], view.unit[0]
    if sensor.can_miss_vehicles:
        estimate_traffic(view, signals.lights[env_index], features)
    if sensor.count_noise > ZERO:
        _add_count_noise(view, features)
    if equipment.detector_layout.latency > 0:
        _apply_report_latency(
            equipment.pending_reports[env_index], unit.observation_count, features
        )
    update_wait_times(equipment, rules, signals, env_index, features)


@kernel
def update_wait_times(
    equipment: DetectorState | None,
    rules: TimingRules,
    signals: SignalState,
    env_index: int,
    features: np.ndarray,
) -> None:
    """Update the reported waits, and put on recall each movement that could wait undetected."""
    if equipment is None:
        return
    clock = signals.clocks[env_index]
    view = get_detector_view(equipment, env_index, clock.region)
    sensor, unit, waited_s = view.sensor[0], view.unit[0], equipment.waited_s[env_index]
    for movement in range(sensor.movement_count):
        queued = features[movement, QUEUED]
        if view.movements[movement].stop == NONE:
            if sensor.kind != ALL:  # a push button gives no pedestrian count
                features[movement, QUEUED] = min(queued, sensor.button_weight)
            continue
        if sensor.can_miss_vehicles:
            # A detector can fail just as the red begins, too late for the fault to be detected.
            place_call(rules, signals, env_index, movement, True)
        is_served = rules.movements[clock.region, movement].served_by >> clock.phase & 1
        if is_served or unit.observation_count == 0:
            waited_s[movement] = ZERO
        elif waited_s[movement] > ZERO or queued > _MIN_WAITING_COUNT:
            waited_s[movement] += sensor.interval_s
    unit.observation_count += 1


@kernel
def _add_count_noise(view: DetectorView, features: np.ndarray) -> None:
    """Add Gaussian noise to each lane's count. Spurious vehicles are reported as queued."""
    sensor, unit = view.sensor[0], view.unit[0]
    for stop in range(sensor.stop_count):
        radius = math.sqrt(-TWO * math.log(ONE - sample_uniform(unit)))  # Box-Muller transform
        error = sensor.count_noise * radius * math.cos(f32(2 * np.pi) * sample_uniform(unit))
        for movement in range(sensor.movement_count):
            if view.movements[movement].stop != stop:
                continue
            count, movement_error = ZERO, error * view.stops[stop].movement_fraction
            for column in range(QUEUED, NEAREST):
                count += features[movement, column]
            if count < HALF * view.stops[stop].movement_fraction:
                features[movement, QUEUED] += max(movement_error, ZERO)
                continue
            for column in range(QUEUED, NEAREST):
                features[movement, column] *= max(ONE + movement_error / count, ZERO)


@kernel
def _apply_report_latency(
    reports: np.ndarray, observation_count: int, features: np.ndarray
) -> None:
    """Swap the traffic columns of `features` with the oldest entry of the ring buffer `reports`."""
    report = reports[observation_count % len(reports)]
    for movement in range(len(report)):
        for column in range(WAIT):
            delayed = report[movement, column] if observation_count >= len(reports) else ZERO
            report[movement, column], features[movement, column] = (
                features[movement, column],
                delayed,
            )
