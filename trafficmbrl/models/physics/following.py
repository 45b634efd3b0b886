"""Implements SUMO's Krauss car-following model with a step of one second.

A vehicle holds its new speed for the whole step, so braking distances are sums over steps and
shorter than v²/2b. A policy finds and exploits any such difference from SUMO. Speeds are in m/s,
and `accel` and `decel` in m/s².
"""

import math
from typing import Any

import numpy as np

from trafficmbrl.backend.jit import HALF, ONE, TWO, ZERO, f32, kernel
from trafficmbrl.signals.approaches import NONE

HALTED_SPEED = f32(0.1)
TOLERANCE_M = f32(0.05)  # queued vehicles stand at their minimum gap, up to rounding error
_EPSILON_M = f32(0.001)
_MAX_BRIEF_HALT_S = 2  # a halt no longer than this incurs no start-up delay


@kernel
def _truncate(value: float) -> float:
    """Round `value` toward zero. CUDA kernels can't call np.floor."""
    return f32(np.int32(value))


@kernel
def compute_braking_distance_m(speed: float, decel: float) -> float:
    """Return (v - b) + (v - 2b) + ..., over the positive terms, for v = speed and b = decel."""
    step_count = _truncate(speed / decel)
    return step_count * (speed - HALF * decel * (step_count + ONE))


@kernel
def compute_stopping_speed(gap_m: float, decel: float, headway_s: float) -> float:
    """Return the speed v that solves v * headway_s + braking_distance(v) = gap_m."""
    usable_gap_m = max(gap_m - _EPSILON_M, ZERO)
    lag_s = headway_s - HALF
    step_count = _truncate(math.sqrt(lag_s * lag_s + TWO * usable_gap_m / decel) - lag_s)
    return (usable_gap_m + HALF * decel * step_count * (step_count + ONE)) / (
        step_count + headway_s
    )


@kernel
def compute_following_speed(
    gap_m: float, decel: float, headway_s: float, leader_speed: float, leader_decel: float
) -> float:
    """Return the highest speed that is safe even if the leader now brakes to a halt."""
    leader_braking_m = compute_braking_distance_m(leader_speed, max(decel, leader_decel))
    speed = compute_stopping_speed(gap_m + leader_braking_m, decel, headway_s)
    return ZERO if (gap_m < TOLERANCE_M) & (leader_speed == ZERO) else speed


@kernel
def compute_approach_speed(distance_m: float, target_speed: float, decel: float) -> float:
    """Return the highest speed from which a vehicle can slow to `target_speed` in `distance_m`."""
    lag_s = target_speed / decel + HALF
    step_count = _truncate(math.sqrt(lag_s * lag_s + TWO * max(distance_m, ZERO) / decel) - lag_s)
    remainder_m = (
        distance_m - step_count * (HALF * decel * (step_count + ONE) + target_speed) - target_speed
    )
    return target_speed + step_count * decel + max(remainder_m, ZERO) / (step_count + ONE)


@kernel
def compute_travel_time_s(distance_m: float, speed: float, accel: float, max_speed: float) -> float:
    """Return the time to cover `distance_m`, accelerating freely up to `max_speed`."""
    speed = min(speed, max_speed)
    final_speed = min(math.sqrt(speed * speed + TWO * accel * max(distance_m, ZERO)), max_speed)
    accel_time_s = (final_speed - speed) / accel
    return (
        accel_time_s
        + max(distance_m - HALF * (speed + final_speed) * accel_time_s, ZERO) / max_speed
    )


@kernel
def apply_dawdle(
    safe_speed: float,
    speed: float,
    accel: float,
    decel: float,
    imperfection: float,
    uniform_sample: float,
) -> float:
    """Return `safe_speed` less a random dawdle, which never needs braking beyond `decel`."""
    reduction = imperfection * min(safe_speed, accel) * uniform_sample
    return max(safe_speed - reduction, min(speed - decel, safe_speed))


@kernel
def apply_startup_delay(vehicle: Any, safe_speed: float) -> float:
    """Advance the start-up timers, and return the fraction of this second left after the delay.

    It must be called every second.
    """
    is_halted = vehicle.speed <= HALTED_SPEED
    vehicle.halted_s = min(vehicle.halted_s, _MAX_BRIEF_HALT_S) + 1 if is_halted else 0
    if safe_speed <= HALTED_SPEED and vehicle.halted_s > _MAX_BRIEF_HALT_S:
        vehicle.startup_elapsed_s = 0
        return ONE
    if vehicle.startup_elapsed_s == NONE:
        return ONE
    vehicle.startup_elapsed_s += 1
    fraction = f32(vehicle.startup_elapsed_s) - vehicle.startup_delay_s
    if fraction >= ONE:
        vehicle.startup_elapsed_s = NONE
    return min(max(fraction, ZERO), ONE)
