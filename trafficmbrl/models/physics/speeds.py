"""Computes each vehicle's next speed. As in SUMO, all react to the previous second's positions.

The constraints that apply to every vehicle are computed a block at a time, with vector
instructions. That pass flags the few that need more, such as a lane change or gap acceptance, and
those are then handled one at a time.
"""

from typing import Any

import numpy as np

from trafficmbrl.backend.jit import HALF, ONE, TWO, ZERO, f32, kernel
from trafficmbrl.backend.rng import advance_rng_state, to_unit_interval
from trafficmbrl.models.physics.following import (
    HALTED_SPEED,
    apply_dawdle,
    apply_startup_delay,
    compute_approach_speed,
    compute_following_speed,
)
from trafficmbrl.models.physics.junction import (
    compute_clearing_foe_speed,
    compute_red_light_speed,
    compute_upstream_red_speed,
    compute_yield_speed,
    has_priority,
)
from trafficmbrl.models.physics.lane_changes import OVERTAKING_GAIN, change_lane
from trafficmbrl.models.physics.lanes import (
    NO_SPEED_LIMIT,
    compute_keep_clear_speed,
    compute_lane_end_speed,
    find_downstream_leader,
)
from trafficmbrl.models.physics.state import EnvView
from trafficmbrl.models.physics.vehicle_store import (
    BLOCK_SIZE,
    MAY_OVERTAKE,
    MUST_CHANGE,
    NULL_HANDLE,
    Handle,
    count_used_blocks,
    find_lowest_bit,
    get_block_size,
    get_handle,
)
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.indications import YELLOW

_STANDING_SPEED = f32(0.01)
_OVERTAKING_PERIOD_S = 4  # vehicles check for a faster lane at this period
_QUEUED_OVERTAKING_PERIOD_S = 12  # and at this one when halted
# Two flags share a 32-bit word, each with one bit for every vehicle of a block.
_LOW_BIT, _HIGH_BIT, _NO_BITS = np.uint32(1), np.uint32(1 << BLOCK_SIZE), np.uint32(0)
_BLOCK_MASK = (1 << BLOCK_SIZE) - 1


@kernel
def compute_next_speeds(view: EnvView, env: Any, now_s: float) -> None:
    """Set every vehicle's `next_speed`, and perform this second's lane changes."""
    cache_leaders(view, env)
    second, block_count, clearing_mask = int(now_s), count_used_blocks(env), 0
    min_overtaking_speed = NO_SPEED_LIMIT if second % _OVERTAKING_PERIOD_S else HALTED_SPEED
    min_overtaking_speed = min_overtaking_speed if second % _QUEUED_OVERTAKING_PERIOD_S else ZERO
    for index in range(block_count):
        block, flags = view.blocks[index], view.flags[index]
        first_word = second_word = _NO_BITS
        for offset in range(get_block_size(view)):
            first_bits, second_bits = compute_safe_speed(block, offset, min_overtaking_speed)
            first_word = np.uint32(first_word | np.uint32(first_bits << np.uint32(offset)))
            second_word = np.uint32(second_word | np.uint32(second_bits << np.uint32(offset)))
        flags.may_yield, flags.wants_lane_change = (
            first_word & _BLOCK_MASK,
            first_word >> BLOCK_SIZE,
        )
        flags.is_at_junction, flags.is_clearing = (
            second_word & _BLOCK_MASK,
            second_word >> BLOCK_SIZE,
        )
        clearing_mask |= flags.is_clearing
    for index in range(block_count):
        _change_lanes(view, env, index)
        flags = view.flags[index]
        mask = np.int64(flags.may_yield | (flags.is_at_junction if env.has_blocked_exit else 0))
        while mask:
            _apply_yield_constraints(
                view, env, get_handle(index * BLOCK_SIZE + find_lowest_bit(mask)), now_s
            )
            mask &= mask - 1
    if clearing_mask:
        _yield_to_clearing_foes(view, block_count)
    if env.has_startup_delay:
        _apply_startup_delays(view, env)
    for index in range(block_count):
        env.rng_state = advance_rng_state(env.rng_state)
        _dawdle_block(view.blocks[index], env.rng_state)


@kernel
def cache_leaders(view: EnvView, env: Any) -> None:
    """Cache each vehicle's leader and signal colour.

    The head of each lane is listed without a branch, and its leader is then searched downstream.
    """
    head_count = 0
    for number in range(1, env.vehicle_count + 1):
        vehicle = view.vehicles[get_handle(number)]
        _cache_leader(view, vehicle, vehicle.leader)
        vehicle.colour = view.lights[vehicle.movement].colour
        view.lane_heads[np.uint32(head_count)] = get_handle(number)
        head_count += vehicle.leader == NULL_HANDLE
    for index in range(head_count):
        vehicle = view.vehicles[view.lane_heads[index]]
        _cache_leader(view, vehicle, find_downstream_leader(view, vehicle.lane, vehicle.turn))


@kernel
def _cache_leader(view: EnvView, vehicle: Any, leader_handle: Handle) -> None:
    leader = view.vehicles[leader_handle]
    vehicle.leader_rear_m, vehicle.leader_speed = leader.rear_position_m, leader.speed
    vehicle.leader_decel = leader.decel


@kernel
def compute_safe_speed(block: Any, offset: int, min_overtaking_speed: float) -> tuple[Any, Any]:
    """Set `next_speed` from the leader, the desired speed, a drop in the limit and a red signal.

    Return the vehicle's flags in two words: `may_yield` with `wants_lane_change`, and
    `is_at_junction` with `is_clearing`.
    """
    position_m, speed, decel = block.position_m[offset], block.speed[offset], block.decel[offset]
    free_speed, colour, yield_position_m = (
        block.free_speed[offset],
        block.colour[offset],
        block.yield_position_m[offset],
    )
    gap_m = position_m - block.leader_rear_m[offset] - block.min_gap_m[offset]
    leader = block.leader_speed[offset], block.leader_decel[offset]
    following_speed = compute_following_speed(
        gap_m, decel, block.headway_s[offset], leader[0], leader[1]
    )
    desired_speed = min(speed + block.accel[offset], max(free_speed, speed - decel))
    horizon_m = position_m - TWO - desired_speed * (ONE + HALF * desired_speed / decel)
    limit_drop_m, limit_drop_speed = block.limit_drop_m[offset], block.limit_drop_speed[offset]
    approach_speed = max(
        compute_approach_speed(position_m - limit_drop_m, limit_drop_speed, decel), speed - decel
    )
    safe_speed = min(
        following_speed,
        desired_speed,
        approach_speed
        if (horizon_m < limit_drop_m) & (limit_drop_speed < desired_speed)
        else desired_speed,
    )
    faces_red = (position_m >= ZERO) & (colour <= YELLOW)
    red_light_speed = compute_red_light_speed(position_m, speed, decel, colour)
    safe_speed = block.next_speed[offset] = min(
        safe_speed, red_light_speed if faces_red else safe_speed
    )

    is_moving, gives_way = safe_speed > _STANDING_SPEED, not has_priority(colour)
    is_at_junction = is_moving & (horizon_m < ZERO)
    faces_upstream_red = (block.is_upstream_red[offset] != 0) & (
        horizon_m < block.neighbour_m[offset]
    )
    may_yield = is_moving & ((horizon_m < block.stop_position_m[offset]) | faces_upstream_red)
    may_yield |= is_at_junction & gives_way & (position_m >= yield_position_m) & (not faces_red)
    is_impeded = (speed >= min_overtaking_speed) & (following_speed < free_speed - OVERTAKING_GAIN)
    lane_change_state = block.lane_change_state[offset]
    wants_lane_change = (lane_change_state == MUST_CHANGE) | (
        (lane_change_state == MAY_OVERTAKE) & is_impeded
    )
    # It is moving through the junction without right of way, as after its green has ended.
    is_clearing = (
        gives_way
        & (position_m < yield_position_m)
        & (block.rear_position_m[offset] > block.junction_exit_m[offset])
    )
    return _pack_flags(may_yield, wants_lane_change), _pack_flags(is_at_junction, is_clearing)


@kernel
def _pack_flags(low: bool, high: bool) -> Any:
    return np.uint32((_LOW_BIT if low else _NO_BITS) | (_HIGH_BIT if high else _NO_BITS))


@kernel
def _change_lanes(view: EnvView, env: Any, index: int) -> None:
    """Attempt the lane changes flagged in block `index`, and recompute the speed after each."""
    flags = view.flags[index]
    mask = np.int64(flags.wants_lane_change)
    while mask:
        offset = find_lowest_bit(mask)
        mask &= mask - 1
        handle = get_handle(index * BLOCK_SIZE + offset)
        if change_lane(view, env.vehicle_count, handle):
            vehicle = view.vehicles[handle]
            downstream_leader = find_downstream_leader(view, vehicle.lane, vehicle.turn)
            _cache_leader(
                view,
                vehicle,
                downstream_leader if vehicle.leader == NULL_HANDLE else vehicle.leader,
            )
            vehicle.colour = view.lights[vehicle.movement].colour
            first_bits, second_bits = compute_safe_speed(view.blocks[index], offset, NO_SPEED_LIMIT)
            # Flags from the old lane can stay set, since the constraints are recomputed.
            flags.may_yield |= (first_bits & _LOW_BIT) << offset
            flags.is_at_junction |= (second_bits & _LOW_BIT) << offset


@kernel
def _apply_yield_constraints(view: EnvView, env: Any, handle: Handle, now_s: float) -> None:
    """Limit `next_speed` for the lane's end, an upstream red, and yielding at the junction."""
    vehicle = view.vehicles[handle]
    lane, speed = view.lanes[vehicle.lane], vehicle.next_speed
    if vehicle.stop_position_m == lane.end_m:
        if lane.gives_way or view.routes[vehicle.lane, vehicle.turn].next_lane == NONE:
            speed = min(speed, compute_lane_end_speed(view, env.vehicle_count, handle))
        if lane.keeps_clear:
            speed = min(speed, compute_keep_clear_speed(view, vehicle))
    if vehicle.is_upstream_red:
        speed = min(speed, compute_upstream_red_speed(vehicle))
    vehicle.next_speed = min(speed, compute_yield_speed(view, env.vehicle_count, vehicle, now_s))


@kernel
def _yield_to_clearing_foes(view: EnvView, block_count: int) -> None:
    """Limit the speed of the vehicles at the junction for each foe that is still clearing it."""
    for foe_block in range(block_count):
        clearing_mask = np.int64(view.flags[foe_block].is_clearing)
        while clearing_mask:
            foe = view.vehicles[get_handle(foe_block * BLOCK_SIZE + find_lowest_bit(clearing_mask))]
            clearing_mask &= clearing_mask - 1
            for index in range(block_count):
                junction_mask = np.int64(view.flags[index].is_at_junction)
                while junction_mask:
                    handle = get_handle(index * BLOCK_SIZE + find_lowest_bit(junction_mask))
                    _yield_to_clearing_foe(view, view.vehicles[handle], foe)
                    junction_mask &= junction_mask - 1


@kernel
def _yield_to_clearing_foe(view: EnvView, vehicle: Any, foe: Any) -> None:
    if view.conflicts[vehicle.movement, foe.movement].exists:
        vehicle.next_speed = min(vehicle.next_speed, compute_clearing_foe_speed(view, vehicle, foe))


@kernel
def _apply_startup_delays(view: EnvView, env: Any) -> None:
    for number in range(1, env.vehicle_count + 1):
        vehicle = view.vehicles[get_handle(number)]
        if vehicle.startup_delay_s > ZERO:
            vehicle.next_speed *= apply_startup_delay(vehicle, vehicle.next_speed)


@kernel
def _dawdle_block(block: Any, rng_state: Any) -> None:
    for offset in range(BLOCK_SIZE):
        safe_speed, sample = (
            block.next_speed[offset],
            to_unit_interval(_hash_rng_state(rng_state, offset)),
        )
        params = block.accel[offset], block.decel[offset], block.imperfection[offset]
        speed = apply_dawdle(
            safe_speed, block.speed[offset], params[0], params[1], params[2], sample
        )
        block.next_speed[offset] = speed if safe_speed > _STANDING_SPEED else ZERO


@kernel
def _hash_rng_state(rng_state: Any, offset: int) -> Any:
    """Return random bits for `offset` that don't depend on the previous offset's, to vectorise."""
    value = np.uint32(np.uint64(rng_state) + np.uint64(offset) * np.uint64(0x9E3779B9))
    value = np.uint32(np.uint64(value ^ value >> np.uint32(16)) * np.uint64(0x7FEB352D))
    return np.uint32(np.uint64(value ^ value >> np.uint32(15)) * np.uint64(0x846CA68B))
