"""Computes the speed constraints of the signal, and of conflicts inside the junction."""

from typing import Any

from trafficmbrl.backend.jit import HALF, ONE, TWO, ZERO, f32, kernel
from trafficmbrl.models.physics.following import (
    HALTED_SPEED,
    compute_braking_distance_m,
    compute_stopping_speed,
    compute_travel_time_s,
)
from trafficmbrl.models.physics.lanes import FOE_VISIBILITY_M, NO_SPEED_LIMIT
from trafficmbrl.models.physics.state import EnvView
from trafficmbrl.models.physics.vehicle_store import get_handle
from trafficmbrl.signals.exits import BLOCKED
from trafficmbrl.signals.indications import (
    BLINKING,
    DARK,
    PERMITTED,
    PROTECTED,
    STOP_THEN_GO,
    YELLOW,
)

_STOP_LINE_GAP_M = f32(1)
_MIN_STOP_GAP_M = f32(0.1)
_MIN_SIGNAL_DECEL = f32(3)  # m/s²; every vehicle type can brake this hard for a signal
_SAFETY_MARGIN_S = f32(1)
_FOE_RANGE_M = f32(110)
_VEHICLE_WIDTH_M = f32(2)


@kernel
def has_priority(colour: int) -> bool:
    return (colour == PROTECTED) | (colour == DARK)


@kernel
def compute_red_light_speed(position_m: float, speed: float, decel: float, colour: int) -> float:
    """Return the speed to stop at red or yellow, or NO_SPEED_LIMIT if too late at yellow."""
    decel = max(decel, _MIN_SIGNAL_DECEL)
    margin_m = position_m - compute_braking_distance_m(speed, decel)
    stopping_speed = compute_stopping_speed(
        position_m - max(min(margin_m, _STOP_LINE_GAP_M), _MIN_STOP_GAP_M), decel, ONE
    )
    return NO_SPEED_LIMIT if (colour == YELLOW) & (margin_m < ZERO) else stopping_speed


@kernel
def compute_yield_speed(view: EnvView, vehicle_count: int, vehicle: Any, now_s: float) -> float:
    """Return the speed allowed by a mandatory stop, a blocked exit, or yielding to foes."""
    position_m, colour, decel = vehicle.position_m, vehicle.colour, vehicle.decel
    if position_m >= ZERO and colour <= YELLOW:
        return NO_SPEED_LIMIT
    has_stopped = vehicle.speed < HALTED_SPEED and position_m < TWO
    if position_m >= ZERO and colour == STOP_THEN_GO and not has_stopped:
        return compute_stopping_speed(
            position_m - _MIN_STOP_GAP_M, max(decel, _MIN_SIGNAL_DECEL), ONE
        )
    braking_m = compute_braking_distance_m(vehicle.speed, decel)
    if view.lights[vehicle.movement].exit_level == BLOCKED and position_m >= braking_m:
        return compute_stopping_speed(position_m - _MIN_STOP_GAP_M, decel, ONE)
    to_yield_m = position_m - vehicle.yield_position_m
    if has_priority(colour) or to_yield_m < braking_m:
        return NO_SPEED_LIMIT
    are_foes_visible = to_yield_m < FOE_VISIBILITY_M or colour <= YELLOW
    if are_foes_visible and not must_yield(view, vehicle_count, vehicle, to_yield_m, now_s):
        return NO_SPEED_LIMIT
    return compute_stopping_speed(to_yield_m - _MIN_STOP_GAP_M, decel, ONE)


@kernel
def compute_upstream_red_speed(vehicle: Any) -> float:
    """Return the speed to stop at an upstream red, or NO_SPEED_LIMIT if too late, as at yellow."""
    to_gate_m = vehicle.position_m - vehicle.neighbour_m
    if to_gate_m < compute_braking_distance_m(vehicle.speed, vehicle.decel):
        return NO_SPEED_LIMIT
    return compute_stopping_speed(to_gate_m - _STOP_LINE_GAP_M, vehicle.decel, ONE)


@kernel
def must_yield(
    view: EnvView, vehicle_count: int, vehicle: Any, to_yield_m: float, now_s: float
) -> bool:
    """Return whether a road user with right of way would be in the junction with `vehicle`."""
    internal_link = view.internal_links[vehicle.movement]
    if internal_link.has_crossing_conflict:
        for entry in range(len(view.entries)):
            is_occupied = view.queues[entry].occupied_until_s > now_s
            if (
                is_occupied
                and view.conflicts[vehicle.movement, view.entries[entry].crossing].exists
            ):
                return True
    to_exit_m = vehicle.rear_position_m + internal_link.length_m
    arrival_s = compute_travel_time_s(
        to_yield_m, vehicle.speed, vehicle.accel, internal_link.speed_limit
    )
    departure_s = compute_travel_time_s(
        to_exit_m, vehicle.speed, vehicle.accel, internal_link.speed_limit
    )
    for number in range(1, vehicle_count + 1):
        foe = view.vehicles[get_handle(number)]
        conflict = view.conflicts[vehicle.movement, foe.movement]
        is_candidate = (conflict.exists != 0) & (foe.position_m <= _FOE_RANGE_M)
        if is_candidate and is_blocking_foe(view, foe, vehicle, conflict, arrival_s, departure_s):
            return True
    return False


@kernel
def is_blocking_foe(
    view: EnvView, foe: Any, vehicle: Any, conflict: Any, arrival_s: float, departure_s: float
) -> bool:
    """Return whether `foe` conflicts with `vehicle` between `arrival_s` and `departure_s`."""
    colour, internal_link = foe.colour, view.internal_links[foe.movement]
    if foe.position_m < foe.yield_position_m:
        conflict_m = view.conflicts[foe.movement, vehicle.movement].position_m
        return foe.rear_position_m - conflict_m > foe.speed * (arrival_s + HALF)
    if has_priority(colour):
        is_approaching = foe.speed > HALTED_SPEED or foe.position_m < TWO
    elif colour == YELLOW:
        is_approaching = conflict.gives_way and foe.position_m < compute_braking_distance_m(
            foe.speed, foe.decel
        )
    else:
        is_permissive = colour == PERMITTED or colour == BLINKING
        is_approaching = is_permissive and conflict.gives_way and foe.speed > ONE
    if not is_approaching or view.lights[foe.movement].exit_level == BLOCKED:
        return False
    max_speed = max(foe.speed, internal_link.speed_limit)
    margin_s = _SAFETY_MARGIN_S * (TWO if conflict.merges else ONE)
    return (
        compute_travel_time_s(foe.position_m, foe.speed, foe.accel, max_speed)
        < departure_s + margin_s
    )


@kernel
def compute_clearing_foe_speed(view: EnvView, vehicle: Any, foe: Any) -> float:
    """Return the speed to reach the conflict point only after `foe`, further on, has cleared it."""
    to_conflict_m = (
        vehicle.position_m
        - view.conflicts[vehicle.movement, foe.movement].position_m
        - vehicle.min_gap_m
    )
    to_clear_m = (
        foe.rear_position_m
        + _VEHICLE_WIDTH_M
        - view.conflicts[foe.movement, vehicle.movement].position_m
    )
    if to_conflict_m < ZERO or to_clear_m <= ZERO or foe.position_m >= vehicle.position_m:
        return NO_SPEED_LIMIT
    clear_s = max(to_clear_m / max(foe.speed, ONE), ONE)
    allowed_speed = max(
        to_conflict_m / clear_s, compute_stopping_speed(to_conflict_m, vehicle.decel, ONE)
    )
    return max(allowed_speed, vehicle.speed - vehicle.decel)
