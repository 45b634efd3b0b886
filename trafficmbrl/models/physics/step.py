"""Steps one environment through one decision interval."""

from typing import Any

import numpy as np

from trafficmbrl.backend.jit import HALF, ONE, ZERO, kernel
from trafficmbrl.models.physics.arrivals import admit_arrivals, serve_queues
from trafficmbrl.models.physics.following import HALTED_SPEED
from trafficmbrl.models.physics.lanes import update_lane
from trafficmbrl.models.physics.observation import observe_traffic
from trafficmbrl.models.physics.speeds import compute_next_speeds
from trafficmbrl.models.physics.state import (
    DemandTables,
    EnvView,
    Geometry,
    InfluenceSample,
    SimState,
)
from trafficmbrl.models.physics.vehicle_store import (
    BLOCK_SIZE,
    NULL_HANDLE,
    Handle,
    clear_block,
    count_used_blocks,
    find_lowest_bit,
    get_block_size,
    get_handle,
    make_bit,
    remove_vehicle,
)
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.exits import BLOCKED
from trafficmbrl.signals.observation import finish_observation, is_in_spillback
from trafficmbrl.signals.reward import compute_time_loss
from trafficmbrl.signals.rules import TimingRules
from trafficmbrl.signals.timing import SignalState, take_action, update_colours


@kernel
def step_env(
    rules: TimingRules,
    geometry: Geometry,
    demand: DemandTables,
    signals: SignalState,
    state: SimState,
    env_index: int,
    action: int,
    duration_s: int,
    influence: InfluenceSample,
    features: np.ndarray,
) -> float:
    """Step `duration_s` seconds, write `features` [M, F], and return the negative time loss in s.

    `influence` holds the sources at the interval's end. With a `duration_s` of 0 it only observes,
    and initialises an environment that has been emptied.
    """
    clock, env = signals.clocks[env_index], state.envs[env_index]
    view = get_env_view(geometry, demand, signals, state, env_index)
    time_loss_s = env.upstream_s = env.spillback_s = ZERO
    max_exit_level = 0
    for movement in range(len(view.passed)):
        view.passed[movement], max_exit_level = (
            0,
            max(max_exit_level, view.lights[movement].exit_level),
        )
    env.has_blocked_exit = max_exit_level == BLOCKED
    if duration_s > 0:
        take_action(rules, signals, env_index, action)
    elif env.vehicle_count == 0:
        clear_block(view.vehicles, 0)
        for lane in range(len(view.rearmost)):
            view.rearmost[lane] = NULL_HANDLE
    for second in range(duration_s + 1):
        update_colours(rules, signals, env_index)
        if second < duration_s:
            compute_next_speeds(view, env, clock.now_s)
            time_loss_s += move_vehicles(view, env) + serve_queues(view, env, clock.now_s)
            clock.now_s += 1
    admit_arrivals(view, env, demand.arrivals, influence.arrivals[env_index])
    set_upstream_signals(view, env, influence.gates[env_index])
    observe_traffic(rules, signals, env_index, view, env, features)
    finish_observation(rules, signals, env_index, influence.exits[env_index], features)
    return -time_loss_s


@kernel
def get_env_view(
    geometry: Geometry, demand: DemandTables, signals: SignalState, state: SimState, env_index: int
) -> EnvView:
    region, scratch_index = signals.clocks[env_index].region, min(env_index, len(state.bins) - 1)
    return EnvView(
        geometry.lanes[region],
        geometry.routes[region],
        geometry.internal_links[region],
        geometry.conflicts[region],
        demand.entries[state.periods[env_index], region],
        demand.vehicle_types,
        state.vehicle_store.blocks[env_index],
        state.vehicle_store.vehicles[env_index],
        state.vehicle_store.words[env_index],
        state.queues[env_index],
        state.passed[env_index],
        state.rearmost[env_index],
        state.flags[scratch_index],
        state.lane_heads[scratch_index],
        state.bins[scratch_index],
        signals.lights[env_index],
        signals.gates[env_index],
    )


@kernel
def set_upstream_signals(view: EnvView, env: Any, is_red: np.ndarray) -> None:
    """Set the upstream stop lines from `is_red` [G], and update the vehicles' cached copies."""
    has_changed = False
    for gate in range(len(view.gates)):
        has_changed |= view.gates[gate].is_red != is_red[gate]
        view.gates[gate].is_red = is_red[gate]
    for number in range(1, env.vehicle_count + 1 if has_changed else 0):
        vehicle = view.vehicles[get_handle(number)]
        vehicle.is_upstream_red = vehicle.gate != NONE and is_red[vehicle.gate] != 0


@kernel
def move_vehicles(view: EnvView, env: Any) -> float:
    """Move all vehicles for a second. Return the time loss, less what `env.upstream_s` gains."""
    time_loss_s, block_count = ZERO, count_used_blocks(env)
    for index in range(block_count):
        time_loss_s += _move_block(view, index, env)
    for index in range(block_count):
        mask = np.int64(view.flags[index].has_event)
        while mask:
            offset = find_lowest_bit(mask)
            mask &= mask - 1
            number = index * BLOCK_SIZE + offset
            # Removal moves the last vehicle to this handle, and it may have an event pending.
            while number <= env.vehicle_count and _has_event(view.vehicles[get_handle(number)]):
                if not _handle_event(view, get_handle(number)):
                    break
                time_loss_s += _compute_acceleration_loss_s(view.vehicles[get_handle(number)])
                remove_vehicle(view, env, get_handle(number))
                env.exited_count += 1
    return time_loss_s


@kernel
def _move_block(view: EnvView, index: int, env: Any) -> float:
    """Move one block and flag its events. Return its time loss, excluding the upstream part."""
    block = view.blocks[index]
    time_loss_s = upstream_s = spillback_s = ZERO
    event_mask = np.uint32(0)
    for offset in range(get_block_size(view)):
        speed = block.speed[offset] = block.next_speed[offset]
        position_m = block.position_m[offset] = block.position_m[offset] - speed
        block.rear_position_m[offset] = position_m + block.length_m[offset]
        block.waited_s[offset] += ONE if speed < HALTED_SPEED else ZERO
        vehicle_loss_s = block.weight[offset] * compute_time_loss(speed, block.free_speed[offset])
        time_loss_s += vehicle_loss_s
        upstream_s += ZERO if block.gate[offset] == NONE else vehicle_loss_s
        is_spillback = is_in_spillback(position_m, speed, block.neighbour_m[offset]) & (
            block.is_upstream_red[offset] == 0
        )
        spillback_s += ONE if is_spillback else ZERO
        event_mask = np.uint32(
            event_mask | make_bit(position_m < block.next_event_m[offset], offset)
        )
    view.flags[index].has_event = event_mask
    env.upstream_s += upstream_s
    env.spillback_s += spillback_s
    return time_loss_s - upstream_s


@kernel
def _has_event(vehicle: Any) -> bool:
    return vehicle.position_m < vehicle.next_event_m


@kernel
def _handle_event(view: EnvView, handle: Handle) -> bool:
    """Update the vehicle's lane, count a stop-line crossing, and return whether it has exited."""
    vehicle = view.vehicles[handle]
    was_on_approach = view.lanes[vehicle.lane].end_m >= ZERO
    update_lane(view, handle)
    view.passed[vehicle.movement] += was_on_approach & (vehicle.position_m < ZERO)
    return vehicle.position_m < view.internal_links[vehicle.movement].removal_position_m


@kernel
def _compute_acceleration_loss_s(vehicle: Any) -> float:
    """Return the time that an exiting vehicle will still lose in accelerating to its free speed."""
    loss_rate = compute_time_loss(vehicle.speed, vehicle.free_speed)
    return vehicle.weight * HALF * loss_rate * loss_rate * vehicle.free_speed / vehicle.accel
