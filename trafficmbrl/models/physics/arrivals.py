"""Inserts sampled arrivals: vehicles at the region's boundary, and pedestrians at its crossings."""

from typing import Any

import numpy as np

from trafficmbrl.backend.jit import HALF, ZERO, f32, kernel
from trafficmbrl.models.physics.following import TOLERANCE_M, compute_following_speed
from trafficmbrl.models.physics.lanes import cache_lane_attributes
from trafficmbrl.models.physics.state import EnvView
from trafficmbrl.models.physics.vehicle_store import (
    MAX_VEHICLES,
    NULL_HANDLE,
    allocate_vehicle,
    find_adjacent_vehicles,
    find_follower,
    link_vehicle,
)
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.indications import PERMITTED

_WALKING_SPEED = f32(1.3)
_MAX_UPSTREAM_QUEUE_M = f32(100)  # the rest of a queue beyond the boundary is only counted
_LAST_HANDLE = np.uint32(2**31)  # breaks ties, so that a new vehicle goes behind one beside it


@kernel
def admit_arrivals(view: EnvView, env: Any, arrivals: np.ndarray, counts: np.ndarray) -> None:
    """Queue `counts` [E] arrivals at the entries, and insert those that fit, in recorded order."""
    for index in range(len(view.entries)):
        entry, queue = view.entries[index], view.queues[index]
        if entry.arrival_count == 0:
            continue
        queue.waiting_count += counts[index]
        if entry.crossing != NONE:
            continue
        env.entered_count += counts[index]
        while (
            queue.waiting_count > 0
            and env.vehicle_count < MAX_VEHICLES
            and index >= env.first_entry
        ):
            if queue.cursor >= entry.arrival_count:
                queue.cursor %= entry.arrival_count
            if not insert_vehicle(view, env, arrivals[entry.arrival_offset + queue.cursor]):
                break
            queue.cursor += 1
            queue.waiting_count -= 1
    # When the environment is full, rotate the priority, or entry 0 would fill every vacancy.
    is_full = env.vehicle_count == MAX_VEHICLES
    env.first_entry = (env.first_entry + 1) % len(view.entries) if is_full else 0


@kernel
def insert_vehicle(view: EnvView, env: Any, arrival: Any) -> bool:
    """Insert a vehicle at its recorded position, or else behind the vehicles that are there.

    Return False, without inserting it, if that is over _MAX_UPSTREAM_QUEUE_M further upstream.
    """
    vehicle_type, lane = (
        view.vehicle_types[env.vehicle_type_offset + np.uint32(arrival.driver)],
        arrival.lane,
    )
    position_m, speed = arrival.distance_m, arrival.speed
    leader_handle, follower_handle = find_adjacent_vehicles(view, lane, position_m, _LAST_HANDLE)
    while True:
        leader = view.vehicles[leader_handle]
        if leader.lane == lane:
            min_position_m = leader.rear_position_m + vehicle_type.min_gap_m
            headway_m = min(speed, leader.speed) * vehicle_type.headway_s
            if position_m < min_position_m + HALF * headway_m - TOLERANCE_M:
                position_m = min_position_m + headway_m
            safe_speed = compute_following_speed(
                position_m - min_position_m,
                vehicle_type.decel,
                vehicle_type.headway_s,
                leader.speed,
                leader.decel,
            )
            speed = min(speed, safe_speed + vehicle_type.decel)
        if follower_handle == NULL_HANDLE or _is_insertion_safe(
            view.vehicles[follower_handle], position_m, speed, vehicle_type
        ):
            break
        leader_handle, follower_handle = follower_handle, find_follower(view, lane, follower_handle)
    if position_m > arrival.distance_m + _MAX_UPSTREAM_QUEUE_M:
        return False
    handle = allocate_vehicle(view.vehicles, env)
    vehicle = view.vehicles[handle]
    vehicle.position_m, vehicle.rear_position_m, vehicle.speed = (
        position_m,
        position_m + vehicle_type.length_m,
        speed,
    )
    vehicle.entry_position_m = arrival.distance_m + TOLERANCE_M
    vehicle.speed_factor, vehicle.weight = arrival.speed_factor, arrival.weight
    vehicle.waited_s, vehicle.halted_s, vehicle.startup_elapsed_s = ZERO, 0, NONE
    vehicle.lane, vehicle.previous_lane, vehicle.turn = lane, NONE, arrival.turn
    _copy_vehicle_type(vehicle_type, vehicle)
    env.has_startup_delay |= vehicle_type.startup_delay_s > ZERO
    link_vehicle(view, handle, leader_handle, follower_handle)
    cache_lane_attributes(view, vehicle)
    return True


@kernel
def _is_insertion_safe(follower: Any, position_m: float, speed: float, vehicle_type: Any) -> bool:
    """Return whether `follower` can brake normally for a vehicle inserted at `position_m`."""
    gap_m = follower.position_m - position_m - vehicle_type.length_m - follower.min_gap_m
    safe_speed = compute_following_speed(
        gap_m, follower.decel, follower.headway_s, speed, vehicle_type.decel
    )
    return gap_m > -TOLERANCE_M and safe_speed >= follower.speed - follower.decel


@kernel
def _copy_vehicle_type(vehicle_type: Any, vehicle: Any) -> None:
    vehicle.length_m, vehicle.min_gap_m = vehicle_type.length_m, vehicle_type.min_gap_m
    vehicle.accel, vehicle.decel, vehicle.max_speed = (
        vehicle_type.accel,
        vehicle_type.decel,
        vehicle_type.max_speed,
    )
    vehicle.headway_s, vehicle.imperfection = vehicle_type.headway_s, vehicle_type.imperfection
    vehicle.startup_delay_s = vehicle_type.startup_delay_s


@kernel
def serve_queues(view: EnvView, env: Any, now_s: float) -> float:
    """Release pedestrians on green, and return this second's time loss of all who still wait."""
    time_loss_s = ZERO
    for index in range(len(view.entries)):
        entry, queue = view.entries[index], view.queues[index]
        if queue.waiting_count == 0:
            continue
        if entry.crossing != NONE and view.lights[entry.crossing].colour >= PERMITTED:
            crossing_time_s = view.internal_links[entry.crossing].length_m / _WALKING_SPEED
            # Turning vehicles yield only while a pedestrian is near their half of the road.
            queue.waiting_count, queue.occupied_until_s = 0, now_s + HALF * crossing_time_s
        time_loss_s += entry.weight * f32(queue.waiting_count)
        env.spillback_s += f32(entry.is_fed_by_signal * queue.waiting_count)
    return time_loss_s
