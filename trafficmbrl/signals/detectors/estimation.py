"""Estimate queues and arrivals from detector counts, occupancy and the signal's colours.

Vehicles that an advance loop counts travel to the queue at cruise speed, and leave it when the stop
bar counts them. Where a detector isn't trusted, its lane's mean flow is used instead.
"""

import math
from typing import Any

import numpy as np

from trafficmbrl.backend.jit import HALF, ONE, TWO, ZERO, f32, kernel
from trafficmbrl.signals.approaches import NONE, RANGE_M, VEHICLE_SPACE_M
from trafficmbrl.signals.detectors.state import ARRIVAL_BIN_COUNT, CONNECTED, LOOPS, DetectorView
from trafficmbrl.signals.features import FLOW, SIGHT
from trafficmbrl.signals.indications import PERMITTED
from trafficmbrl.signals.observation import add_to_bins

_SPACE_M = f32(VEHICLE_SPACE_M)
_SATURATION_FLOW = f32(0.45)  # vehicles per second
_PRIOR_FLOW = f32(0.05)
_PRIOR_WEIGHT_S = f32(60)  # the prior counts as this much measurement
_FLOW_TIME_CONSTANT_S = f32(600)
_MIN_FLOW = f32(0.002)
_QUEUE_DECAY_S = f32(3)  # time constant for a queue that its stop bar doesn't detect
_STALLED_S = f32(5)  # without a departure, on green
_ACCEL = f32(2)
_DISCHARGE_SPEED = f32(8)
_MAX_QUEUE_LENGTH = f32(RANGE_M) / _SPACE_M
_MIN_ARRIVAL_COUNT = f32(1e-3)


@kernel
def reset_estimates(estimates: np.ndarray) -> None:
    for stop in range(len(estimates)):
        estimate = estimates[stop]
        estimate.queued = estimate.measured_s = estimate.green_s = estimate.stalled_s = ZERO
        estimate.flow = _PRIOR_FLOW
        for bin_index in range(ARRIVAL_BIN_COUNT):
            estimate.arrivals[bin_index] = ZERO


@kernel
def infer_queue_ahead(sensor: Any, estimate: Any, distance_m: float) -> None:
    """Raise the queue estimate for a connected vehicle that stands at `distance_m`."""
    estimate.queued = max(
        estimate.queued,
        (ONE - ONE / sensor.expansion_factor) * f32(math.floor(distance_m / _SPACE_M)),
    )


@kernel
def estimate_traffic(view: DetectorView, lights: np.ndarray, features: np.ndarray) -> None:
    """Update the estimates, and add the undetected traffic to `features` [M, F].

    That is all traffic with loops, the unconnected vehicles, and any at a failed detector.
    """
    sensor = view.sensor[0]
    for loop_index in range(sensor.advance_count):
        _update_trust(sensor, view.loops[loop_index])
    for stop in range(sensor.stop_count):
        _update_trust(sensor, view.bars[stop])
        _advance_arrivals(view.estimates[stop])
    for loop_index in range(sensor.advance_count):
        _add_loop_count(view, loop_index)
    prior_flow = _compute_mean_flow(view.estimates[: sensor.stop_count])
    for stop in range(sensor.stop_count):
        _update_flow(sensor, view.bars[stop], view.estimates[stop], prior_flow)
        _update_queue(view, stop, _compute_green_fraction(view, lights, stop))
    for movement in range(sensor.movement_count):
        stop = view.movements[movement].stop
        if stop != NONE:
            estimate, is_trusted = view.estimates[stop], view.bars[stop].is_trusted
            is_unobserved = not is_trusted and not estimate.is_counted
            features[movement, SIGHT] = ZERO if is_unobserved else view.movements[movement].sight
            if sensor.kind == LOOPS or sensor.kind == CONNECTED or is_unobserved:
                _add_estimate_to_features(sensor, view.stops[stop], estimate, features, movement)
            elif view.bars[stop].is_occupied:  # stuck, but still trusted
                add_to_bins(features, movement, ONE, ZERO, ONE, view.stops[stop].movement_fraction)


@kernel
def _update_trust(sensor: Any, detector: Any) -> None:
    """Distrust a detector that neither counts nor changes state. Any activity restores trust."""
    is_active = detector.count > ZERO or detector.is_occupied != detector.was_occupied
    detector.inactive_s = ZERO if is_active else detector.inactive_s + sensor.interval_s
    detector.is_trusted = detector.inactive_s < sensor.inactivity_timeout_s


@kernel
def _advance_arrivals(estimate: Any) -> None:
    """Shift the expected arrivals one observation nearer to the stop line."""
    estimate.inflow_count, estimate.is_counted = ZERO, False
    estimate.arrivals[1] += estimate.arrivals[0]
    for bin_index in range(ARRIVAL_BIN_COUNT - 1):
        estimate.arrivals[bin_index] = estimate.arrivals[bin_index + 1]
    estimate.arrivals[ARRIVAL_BIN_COUNT - 1] = ZERO


@kernel
def _add_loop_count(view: DetectorView, loop_index: int) -> None:
    """Divide an advance loop's count among the stops that it leads to, by their flows."""
    sensor = view.sensor[0]
    loop, advance, interval_s = view.loops[loop_index], view.advances[loop_index], sensor.interval_s
    if not loop.is_trusted:
        return
    is_queued_over = loop.is_occupied and loop.was_occupied and loop.count == ZERO
    stop_fractions, total_flow = view.stop_fractions[advance.lane], ZERO
    for stop in range(sensor.stop_count):
        total_flow += stop_fractions[stop] * view.estimates[stop].flow
    for stop in range(sensor.stop_count):
        if stop_fractions[stop] > ZERO:
            estimate = view.estimates[stop]
            fraction = stop_fractions[stop] * estimate.flow / total_flow
            estimate.inflow_count += fraction * loop.count
            estimate.is_counted = True
            travel_intervals = advance.at_m / (view.stops[stop].speed * interval_s) - HALF
            position = min(max(travel_intervals, ZERO), f32(ARRIVAL_BIN_COUNT - 1.001))
            bin_index = np.int32(position)
            estimate.arrivals[bin_index] += (
                fraction * loop.count * (ONE - position + f32(bin_index))
            )
            estimate.arrivals[bin_index + 1] += fraction * loop.count * (position - f32(bin_index))
            if is_queued_over:  # the queue keeps growing upstream of the loop
                grown_queue = estimate.queued + estimate.flow * interval_s
                estimate.queued = max(grown_queue, fraction * advance.at_m / _SPACE_M)


@kernel
def _compute_mean_flow(estimates: np.ndarray) -> float:
    """Return the mean of the measured flows and the prior, in vehicles per second."""
    total, count = _PRIOR_FLOW, ONE
    for stop in range(len(estimates)):
        if estimates[stop].measured_s > ZERO:
            total, count = total + estimates[stop].flow, count + ONE
    return total / count


@kernel
def _update_flow(sensor: Any, bar: Any, estimate: Any, prior_flow: float) -> None:
    """Update a stop's moving average of flow. A stop never measured gets `prior_flow`."""
    if bar.is_trusted or estimate.is_counted:
        estimate.measured_s += sensor.interval_s
        count = bar.count if bar.is_trusted else estimate.inflow_count
        time_constant_s = min(estimate.measured_s + _PRIOR_WEIGHT_S, _FLOW_TIME_CONSTANT_S)
        estimate.flow = max(
            estimate.flow + (count - estimate.flow * sensor.interval_s) / time_constant_s, _MIN_FLOW
        )
    elif estimate.measured_s == ZERO:
        estimate.flow = prior_flow


@kernel
def _compute_green_fraction(view: DetectorView, lights: np.ndarray, stop: int) -> float:
    """Return the fraction of the stop's traffic that has a green."""
    fraction = ZERO
    for movement in range(view.sensor[0].movement_count):
        if view.movements[movement].stop == stop and lights[movement].colour >= PERMITTED:
            fraction += view.stops[stop].movement_fraction
    return fraction


@kernel
def _update_queue(view: DetectorView, stop: int, green_fraction: float) -> None:
    """Update a stop's queue with one interval's departures and arrivals."""
    sensor, estimate, bar = view.sensor[0], view.estimates[stop], view.bars[stop]
    interval_s, departure_count, undetected_fraction = sensor.interval_s, bar.count, ONE
    if sensor.kind == CONNECTED and bar.is_trusted:
        undetected_fraction -= ONE / sensor.expansion_factor
    if sensor.kind == CONNECTED or not bar.is_trusted:
        departure_count = (
            undetected_fraction
            * green_fraction
            * _SATURATION_FLOW
            * min(estimate.green_s, interval_s)
        )
    elif not bar.is_occupied and departure_count == ZERO:
        _transfer_queue(view, stop, estimate.queued * min(interval_s / _QUEUE_DECAY_S, ONE))
    estimate.stalled_s = (
        ZERO
        if departure_count > ZERO or green_fraction == ZERO
        else estimate.stalled_s + interval_s
    )
    is_stalled = estimate.stalled_s > _STALLED_S and bar.is_occupied
    estimate.green_s = (
        ZERO if green_fraction == ZERO or is_stalled else estimate.green_s + interval_s
    )
    if not estimate.is_counted:
        estimate.queued += undetected_fraction * estimate.flow * interval_s
    estimate.queued -= departure_count
    bin_length_m = view.stops[stop].speed * interval_s
    for bin_index in range(ARRIVAL_BIN_COUNT):
        if (
            estimate.queued < ZERO and bin_index * interval_s <= TWO * _QUEUE_DECAY_S
        ):  # early arrivals
            joining_count = min(estimate.arrivals[bin_index], -estimate.queued)
        else:
            joining_count = ZERO
        if f32(bin_index) * bin_length_m <= max(estimate.queued, ZERO) * _SPACE_M:
            joining_count = estimate.arrivals[bin_index]
        estimate.queued += joining_count
        estimate.arrivals[bin_index] -= joining_count
    is_standing = (
        bar.is_trusted and bar.is_occupied and (departure_count == ZERO or bar.was_occupied)
    )
    estimate.queued = min(max(estimate.queued, f32(is_standing)), _MAX_QUEUE_LENGTH)


@kernel
def _transfer_queue(view: DetectorView, stop: int, vehicle_count: float) -> None:
    """Move vehicles that never reached `stop` to a lane of its approach that has a queue."""
    view.estimates[stop].queued -= vehicle_count
    for other in range(view.sensor[0].stop_count):
        bar = view.bars[other]
        is_same_approach = view.stops[other].approach == view.stops[stop].approach
        if is_same_approach and bar.is_trusted and bar.is_occupied and bar.was_occupied:
            view.estimates[other].queued += vehicle_count
            return


@kernel
def _add_estimate_to_features(
    sensor: Any, stop: Any, estimate: Any, features: np.ndarray, movement: int
) -> None:
    """Add the movement's fraction of its lane's traffic. A queue starts at 1 vehicle per second."""
    distance_m = ONE
    for rank in range(np.int32(math.ceil(estimate.queued))):
        speed = min(max(_ACCEL * (estimate.green_s - f32(rank)), ZERO), _DISCHARGE_SPEED)
        fraction = stop.movement_fraction * min(estimate.queued - f32(rank), ONE)
        add_to_bins(features, movement, distance_m, speed, ONE, fraction)
        distance_m += _SPACE_M + speed
    for bin_index in range(ARRIVAL_BIN_COUNT):
        if estimate.arrivals[bin_index] > _MIN_ARRIVAL_COUNT:
            distance_m = f32(bin_index) * stop.speed * sensor.interval_s
            add_to_bins(
                features,
                movement,
                distance_m,
                stop.speed,
                ONE,
                stop.movement_fraction * estimate.arrivals[bin_index],
            )
    # The sum of the speeds within the whole range, if this flow were steady.
    features[movement, FLOW] = stop.movement_fraction * estimate.flow * f32(RANGE_M)
