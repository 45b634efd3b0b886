"""Implements mandatory lane changes for a turn, and discretionary ones to overtake."""

from typing import Any

from trafficmbrl.backend.jit import f32, kernel
from trafficmbrl.models.physics.following import HALTED_SPEED, compute_following_speed
from trafficmbrl.models.physics.lanes import (
    cache_lane_attributes,
    can_follow,
    find_downstream_leader,
    find_follower_on_lane,
)
from trafficmbrl.models.physics.state import EnvView
from trafficmbrl.models.physics.vehicle_store import (
    MUST_CHANGE,
    NULL_HANDLE,
    Handle,
    find_adjacent_vehicles,
    link_vehicle,
    unlink_vehicle,
)
from trafficmbrl.signals.approaches import NONE

OVERTAKING_GAIN = f32(2.5)  # m/s
_URGENT_DISTANCE_M = f32(40)  # a mandatory change is forced this near the lane's end


@kernel
def find_faster_lane(view: EnvView, handle: Handle) -> int:
    """Return an alternative lane whose leader allows OVERTAKING_GAIN more speed, or NONE."""
    vehicle = view.vehicles[handle]
    alternatives = view.routes[vehicle.lane, vehicle.turn].alternative_lanes
    gap_m, decel = vehicle.position_m - vehicle.leader_rear_m - vehicle.min_gap_m, vehicle.decel
    current_speed = compute_following_speed(
        gap_m, decel, vehicle.headway_s, vehicle.leader_speed, vehicle.leader_decel
    )
    best_lane, best_speed = NONE, current_speed + OVERTAKING_GAIN
    for side in range(2):
        if alternatives[side] == NONE:
            break
        rearmost = view.vehicles[view.rearmost[alternatives[side]]]
        if (
            (rearmost.position_m > vehicle.position_m)
            & (rearmost.speed < HALTED_SPEED)
            & (rearmost.lane == alternatives[side])
        ):
            continue  # that lane's queue extends further upstream
        leader = view.vehicles[find_leader_on_lane(view, handle, alternatives[side])]
        lane_speed = compute_speed_behind(vehicle, leader)
        if (lane_speed > best_speed) & can_follow(vehicle, leader):
            best_lane, best_speed = alternatives[side], lane_speed
    return best_lane


@kernel
def change_lane(view: EnvView, vehicle_count: int, handle: Handle) -> bool:
    """Change lane if there is a reason and a gap, and return whether it did.

    After a change, the caller must look up the vehicle's leader again.
    """
    vehicle = view.vehicles[handle]
    route = view.routes[vehicle.lane, vehicle.turn]
    target_lane = (
        route.change_to
        if vehicle.lane_change_state == MUST_CHANGE
        else find_faster_lane(view, handle)
    )
    if target_lane == NONE:
        return False
    to_end_m = vehicle.position_m - view.lanes[vehicle.lane].end_m
    is_urgent = (
        vehicle.lane_change_state == MUST_CHANGE
        and route.next_lane == NONE
        and to_end_m < _URGENT_DISTANCE_M
    )
    leader = view.vehicles[find_leader_on_lane(view, handle, target_lane)]
    has_gap = can_follow(vehicle, leader)
    if not (has_gap or is_urgent):
        return False
    follower_handle = find_follower_on_lane(view, vehicle_count, handle, target_lane)
    follower = view.vehicles[follower_handle]
    # Two halted side by side would deadlock, so the first ignores its new follower.
    is_stuck = is_urgent and vehicle.speed < HALTED_SPEED
    is_changing = has_gap and (
        is_stuck or follower_handle == NULL_HANDLE or can_follow(follower, vehicle)
    )
    if is_changing or is_urgent:  # the follower yields
        follower.next_speed = min(follower.next_speed, compute_speed_behind(follower, vehicle))
    if is_changing:
        unlink_vehicle(view, handle)
        vehicle.lane = target_lane
        leader_handle, follower_handle = find_adjacent_vehicles(
            view, vehicle.lane, vehicle.position_m, handle
        )
        link_vehicle(view, handle, leader_handle, follower_handle)
        cache_lane_attributes(view, vehicle)
    elif is_urgent:  # slow down to merge behind the target lane's leader
        merge_speed = max(compute_speed_behind(vehicle, leader), vehicle.speed - vehicle.decel)
        vehicle.next_speed = min(vehicle.next_speed, merge_speed)
    return is_changing


@kernel
def find_leader_on_lane(view: EnvView, handle: Handle, lane: int) -> Any:
    """Return the handle of the vehicle that this one would follow on the adjacent `lane`."""
    vehicle = view.vehicles[handle]
    leader, _ = find_adjacent_vehicles(view, lane, vehicle.position_m, handle)
    downstream_leader = find_downstream_leader(view, lane, vehicle.turn)
    return downstream_leader if leader == NULL_HANDLE else leader


@kernel
def compute_speed_behind(vehicle: Any, leader: Any) -> float:
    """Return the safe speed of `vehicle` if it were following `leader`."""
    gap_m = vehicle.position_m - leader.rear_position_m - vehicle.min_gap_m
    return compute_following_speed(
        gap_m, vehicle.decel, vehicle.headway_s, leader.speed, leader.decel
    )
