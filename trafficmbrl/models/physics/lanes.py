"""Implements lane transitions, the search for leaders and followers, and stops at lane ends."""

from typing import Any

import numpy as np

from trafficmbrl.backend.jit import ONE, ZERO, f32, kernel
from trafficmbrl.models.physics.following import (
    HALTED_SPEED,
    TOLERANCE_M,
    compute_braking_distance_m,
    compute_stopping_speed,
)
from trafficmbrl.models.physics.state import LOOKAHEAD_LANES, EnvView
from trafficmbrl.models.physics.vehicle_store import (
    KEEP_LANE,
    MAY_OVERTAKE,
    MUST_CHANGE,
    NULL_HANDLE,
    Handle,
    find_adjacent_vehicles,
    get_handle,
    is_behind,
    link_vehicle,
    replace_leader,
    unlink_from_previous_lane,
)
from trafficmbrl.signals.approaches import FAR_M, NONE

NO_SPEED_LIMIT = f32(1000)
FOE_VISIBILITY_M = f32(4.5)  # a yielding vehicle stays able to stop until it is this near
_FOLLOWER_RANGE_M = f32(70)
_NO_POSITION_M = f32(-FAR_M)


@kernel
def cache_lane_attributes(view: EnvView, vehicle: Any) -> None:
    """Copy the lane and route attributes that are read every second into the vehicle's record."""
    lane, route = view.lanes[vehicle.lane], view.routes[vehicle.lane, vehicle.turn]
    internal_link = view.internal_links[route.movement]
    vehicle.movement = route.movement
    vehicle.yield_position_m, vehicle.junction_exit_m = (
        internal_link.yield_position_m,
        -internal_link.length_m,
    )
    vehicle.free_speed = min(lane.speed_limit * vehicle.speed_factor, vehicle.max_speed)
    vehicle.limit_drop_m, vehicle.limit_drop_speed = (
        route.limit_drop_m,
        route.limit_drop_speed * vehicle.speed_factor,
    )
    vehicle.gate, vehicle.neighbour_m = lane.gate, lane.neighbour_m
    vehicle.is_upstream_red = lane.gate != NONE and view.gates[lane.gate].is_red != 0
    may_stop = (lane.gives_way != 0) | (lane.keeps_clear != 0) | (route.next_lane == NONE)
    vehicle.stop_position_m = lane.end_m if may_stop else _NO_POSITION_M
    may_overtake = route.alternative_lanes[0] != NONE
    vehicle.lane_change_state = (
        MUST_CHANGE if route.change_to != NONE else MAY_OVERTAKE if may_overtake else KEEP_LANE
    )
    vehicle.next_event_m = max(lane.end_m, internal_link.removal_position_m)
    if vehicle.previous_lane != NONE:
        vehicle.next_event_m = max(vehicle.next_event_m, lane.clear_m - vehicle.length_m)


@kernel
def update_lane(view: EnvView, handle: Handle) -> None:
    """Relink a vehicle that has moved into the lane that contains its new position."""
    vehicle = view.vehicles[handle]
    while vehicle.position_m < view.lanes[vehicle.lane].end_m:
        lane, next_lane = vehicle.lane, view.routes[vehicle.lane, vehicle.turn].next_lane
        if next_lane == NONE:
            vehicle.position_m = view.lanes[lane].end_m
            vehicle.rear_position_m = vehicle.position_m + vehicle.length_m
            break
        unlink_from_previous_lane(view, handle)
        if view.vehicles[vehicle.leader].lane == lane:
            replace_leader(view, lane, handle, vehicle.leader)  # rare: not the head of the list
        vehicle.previous_lane, vehicle.lane = lane, next_lane
        leader_handle, follower_handle = find_adjacent_vehicles(
            view, vehicle.lane, vehicle.position_m, handle
        )
        link_vehicle(view, handle, leader_handle, follower_handle)
    if vehicle.rear_position_m <= view.lanes[vehicle.lane].clear_m:
        unlink_from_previous_lane(view, handle)
    cache_lane_attributes(view, vehicle)


@kernel
def find_downstream_leader(view: EnvView, lane: int, turn: int) -> Any:
    """Return the handle of the rearmost vehicle downstream of `lane` on `turn`, or NULL_HANDLE."""
    route = view.routes[lane, turn]
    while True:
        leader = np.uint16(NULL_HANDLE)
        for depth in range(LOOKAHEAD_LANES - 1, -1, -1):
            rearmost = view.rearmost[route.downstream_lanes[depth]]
            leader = leader if rearmost == NULL_HANDLE else rearmost
        if not (route.has_more_lanes != 0) & (leader == NULL_HANDLE):
            return np.uint32(leader)
        route = view.routes[route.downstream_lanes[LOOKAHEAD_LANES - 1], turn]


@kernel
def can_follow(follower: Any, leader: Any) -> bool:
    """Return whether `follower` can stay behind `leader` without braking beyond its `decel`."""
    required_m = (
        compute_braking_distance_m(follower.speed, follower.decel)
        + follower.speed * follower.headway_s
        - compute_braking_distance_m(leader.speed, leader.decel)
    )
    return (
        follower.position_m - leader.rear_position_m - follower.min_gap_m
        >= max(required_m, ZERO) - TOLERANCE_M
    )


@kernel
def find_follower_on_lane(view: EnvView, vehicle_count: int, handle: Handle, lane: int) -> Any:
    """Return the handle of the next vehicle with right of way on `lane`, or else NULL_HANDLE.

    Only vehicles within _FOLLOWER_RANGE_M count, including those on the lanes that feed `lane`.
    """
    position_m = view.vehicles[handle].position_m
    _, nearest = find_adjacent_vehicles(view, lane, position_m, handle)
    nearest_m = position_m + _FOLLOWER_RANGE_M
    if nearest != NULL_HANDLE:
        return nearest if view.vehicles[nearest].position_m <= nearest_m else np.uint32(NULL_HANDLE)
    if nearest_m < view.lanes[lane].start_m:
        return nearest
    for number in range(1, vehicle_count + 1):
        other_handle = get_handle(number)
        other = view.vehicles[other_handle]
        if (
            view.routes[other.lane, other.turn].next_lane == lane
            and other.position_m <= nearest_m
            and is_behind(other.position_m, other_handle, position_m, handle)
            and not view.lanes[other.lane].gives_way
        ):
            nearest, nearest_m = other_handle, other.position_m
    return nearest


@kernel
def compute_lane_end_speed(view: EnvView, vehicle_count: int, handle: Handle) -> float:
    """Return the speed allowed by the end of a lane that has no successor, or that yields."""
    vehicle = view.vehicles[handle]
    next_lane = view.routes[vehicle.lane, vehicle.turn].next_lane
    to_end_m = vehicle.position_m - view.lanes[vehicle.lane].end_m
    if next_lane != NONE:
        if to_end_m < compute_braking_distance_m(vehicle.speed, vehicle.decel):
            return NO_SPEED_LIMIT
        if to_end_m < FOE_VISIBILITY_M:
            follower_handle = find_follower_on_lane(view, vehicle_count, handle, next_lane)
            if follower_handle == NULL_HANDLE or can_follow(
                view.vehicles[follower_handle], vehicle
            ):
                return NO_SPEED_LIMIT
    return compute_stopping_speed(to_end_m - f32(0.1), vehicle.decel, ONE)


@kernel
def compute_keep_clear_speed(view: EnvView, vehicle: Any) -> float:
    """Return the speed that keeps a junction clear if the queue beyond it leaves no space."""
    next_lane = view.routes[vehicle.lane, vehicle.turn].next_lane
    to_end_m = vehicle.position_m - view.lanes[vehicle.lane].end_m
    if next_lane == NONE or to_end_m < compute_braking_distance_m(vehicle.speed, vehicle.decel):
        return NO_SPEED_LIMIT
    required_m, handle = vehicle.length_m, np.uint32(view.rearmost[next_lane])
    while view.vehicles[handle].lane == next_lane:
        other = view.vehicles[handle]
        required_m += other.length_m + vehicle.min_gap_m
        if other.speed < HALTED_SPEED:
            if other.position_m + required_m < view.lanes[next_lane].start_m:
                break
            return compute_stopping_speed(to_end_m - ONE, vehicle.decel, ONE)
        handle = other.leader
    return NO_SPEED_LIMIT
