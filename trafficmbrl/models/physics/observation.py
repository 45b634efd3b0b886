"""Computes the traffic features that a signal's sensors observe in one environment."""

from typing import Any

import numpy as np

from trafficmbrl.backend.jit import ONE, ZERO, f32, kernel
from trafficmbrl.models.physics.state import EnvView
from trafficmbrl.models.physics.vehicle_store import (
    BLOCK_SIZE,
    count_used_blocks,
    find_lowest_bit,
    get_block_size,
    get_handle,
    make_bit,
)
from trafficmbrl.signals.approaches import FAR_M, NONE
from trafficmbrl.signals.detectors.detection import (
    NEW,
    begin_detection,
    count_departure,
    detect_vehicle,
    end_detection,
    reset_detectors,
)
from trafficmbrl.signals.detectors.state import DetectorState, get_detector_view
from trafficmbrl.signals.observation import (
    WAITING_SPEED,
    accumulate_detection,
    accumulate_vehicle,
    add_binned,
    clear_traffic,
    compute_bins,
    is_in_spillback,
)
from trafficmbrl.signals.rules import TimingRules
from trafficmbrl.signals.timing import SignalState, place_call

# Vehicles never reverse, so once one has been observed its `entry_position_m` is reused to hold
# this offset plus its detection mark.
_MARK_OFFSET_M = f32(FAR_M)
_MAX_BINNED_MOVEMENTS = 32  # one mask bit each; vehicles of later movements take the scalar path


@kernel
def observe_traffic(
    rules: TimingRules,
    signals: SignalState,
    env_index: int,
    view: EnvView,
    env: Any,
    features: np.ndarray,
) -> None:
    """Write the traffic columns of `features` [M, F], place calls, and count the backlog."""
    clear_traffic(signals, env_index, features)
    env.boundary_backlog = 0
    _observe_vehicles(signals.equipment, rules, signals, env_index, view, env, features)
    for index in range(len(view.entries)):
        entry, waiting_count = view.entries[index], view.queues[index].waiting_count
        if entry.crossing == NONE:
            env.boundary_backlog += waiting_count
        elif waiting_count > 0:
            weight = entry.weight * f32(waiting_count)
            accumulate_vehicle(
                rules, signals, env_index, features, entry.crossing, f32(FAR_M), ZERO, ZERO, weight
            )
    end_detection(signals.equipment, rules, signals, env_index, features)


@kernel
def _observe_vehicles(
    equipment: DetectorState | None,
    rules: TimingRules,
    signals: SignalState,
    env_index: int,
    view: EnvView,
    env: Any,
    features: np.ndarray,
) -> None:
    """Observe the vehicles through `equipment`, or with perfect sensing if it is None."""
    if equipment is not None:
        detectors = get_detector_view(equipment, env_index, signals.clocks[env_index].region)
        if signals.clocks[env_index].now_s == 0:
            # The state is inverted so that detector noise doesn't repeat the dawdle samples.
            reset_detectors(detectors.unit[0], ~env.rng_state)
        begin_detection(detectors)
        for movement in range(len(view.passed)):
            for _ in range(view.passed[movement]):
                count_departure(detectors, movement)
        for number in range(1, env.vehicle_count + 1):
            vehicle = view.vehicles[get_handle(number)]
            if not is_observable(vehicle):
                env.boundary_backlog += vehicle.position_m > ZERO
                continue
            mark = (
                int(vehicle.entry_position_m - _MARK_OFFSET_M)
                if vehicle.entry_position_m > _MARK_OFFSET_M
                else NEW
            )
            mark = detect_vehicle(
                rules, signals, env_index, detectors, features, mark, vehicle, vehicle.position_m
            )
            vehicle.entry_position_m = _MARK_OFFSET_M + f32(mark)
    else:
        _observe_all_vehicles(rules, signals, env_index, view, env, features)


@kernel
def _observe_all_vehicles(
    rules: TimingRules,
    signals: SignalState,
    env_index: int,
    view: EnvView,
    env: Any,
    features: np.ndarray,
) -> None:
    """Observe every vehicle. Most are on an approach, and those are binned a block at a time."""
    bins, call_mask = view.bins[0], 0
    for index in range(count_used_blocks(env)):
        unbinned_mask, waiting_mask = _bin_block(view.blocks[index], get_block_size(view), bins)
        call_mask |= waiting_mask
        for offset in range(min(env.vehicle_count + 1 - index * BLOCK_SIZE, BLOCK_SIZE)):
            queued = bins.queued_column[offset], bins.queued[0, offset], bins.queued[1, offset]
            arriving = (
                bins.arriving_column[offset],
                bins.arriving[0, offset],
                bins.arriving[1, offset],
            )
            speed, proximity = bins.speed[offset], bins.proximity[offset]
            add_binned(features, bins.movement[offset], queued, arriving, speed, proximity)
        while unbinned_mask:
            vehicle = view.vehicles[get_handle(index * BLOCK_SIZE + find_lowest_bit(unbinned_mask))]
            unbinned_mask &= unbinned_mask - 1
            if is_observable(vehicle):
                accumulate_detection(
                    rules, signals, env_index, features, vehicle, vehicle.position_m
                )
            else:
                env.boundary_backlog += vehicle.position_m > ZERO
    for first_movement in range(0, _MAX_BINNED_MOVEMENTS, BLOCK_SIZE):
        partial_mask = call_mask >> first_movement & (1 << BLOCK_SIZE) - 1
        while partial_mask:
            place_call(
                rules, signals, env_index, first_movement + find_lowest_bit(partial_mask), True
            )
            partial_mask &= partial_mask - 1


@kernel
def _bin_block(block: Any, block_size: int, bins: Any) -> tuple[Any, Any]:
    """Fill `bins` from `block`.

    Return two bit masks: the vehicles that were not binned, and the movements with a waiting one.
    """
    unbinned_mask = waiting_mask = np.uint32(0)
    for offset in range(block_size):
        position_m, speed, movement = (
            block.position_m[offset],
            block.speed[offset],
            block.movement[offset],
        )
        is_occupied = block.length_m[offset] > ZERO
        is_binned = (
            is_occupied & (position_m >= ZERO) & (position_m <= block.entry_position_m[offset])
        )
        is_binned &= (block.gate[offset] == NONE) & (movement < _MAX_BINNED_MOVEMENTS)
        is_binned &= not is_in_spillback(position_m, speed, block.neighbour_m[offset])
        factor = ONE if is_binned else ZERO
        queued, arriving, proximity = compute_bins(
            max(position_m, ZERO), speed, factor * block.weight[offset]
        )
        bins.queued_column[offset], bins.queued[0, offset], bins.queued[1, offset] = queued
        bins.arriving_column[offset], bins.arriving[0, offset], bins.arriving[1, offset] = arriving
        bins.speed[offset], bins.proximity[offset] = factor * speed, factor * proximity
        bins.movement[offset] = movement
        unbinned_mask = np.uint32(unbinned_mask | make_bit(is_occupied & (not is_binned), offset))
        is_waiting = is_binned & (speed < WAITING_SPEED)
        waiting_mask = np.uint32(
            waiting_mask | make_bit(is_waiting, movement & _MAX_BINNED_MOVEMENTS - 1)
        )
    return np.int64(unbinned_mask), np.int64(waiting_mask)


@kernel
def is_observable(vehicle: Any) -> bool:
    """Return whether the vehicle is between its entry position and the junction's exit."""
    return vehicle.junction_exit_m <= vehicle.position_m <= vehicle.entry_position_m
