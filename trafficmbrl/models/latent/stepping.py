"""Kernels that build the inputs of a latent model's step, and apply its outputs."""

from typing import Any, NamedTuple

import numpy as np

from trafficmbrl.backend.jit import ONE, TWO, ZERO, define_record, f32, kernel
from trafficmbrl.backend.rng import sample_uniform
from trafficmbrl.models.physics.state import DemandTables
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.detectors.detection import update_wait_times
from trafficmbrl.signals.exits import BLOCKED
from trafficmbrl.signals.features import (
    ARRIVING,
    FLOW,
    HELD_UPSTREAM,
    PRESENT,
    QUEUED,
    RELEASED_UPSTREAM,
    SPILLBACK,
    WAIT,
)
from trafficmbrl.signals.indications import PERMITTED, PROTECTED, YELLOW
from trafficmbrl.signals.observation import (
    accumulate_upstream_vehicle,
    accumulate_vehicle,
    clear_traffic,
    finish_observation,
)
from trafficmbrl.signals.rules import TimingRules
from trafficmbrl.signals.timing import (
    SignalState,
    fill_mask,
    place_call,
    take_action,
    update_colours,
)

# A movement's control inputs: its indications, boundary state, arrivals and static features.
_BOUNDARY_OFFSET, _ARRIVAL_OFFSET = 7, 11
STATIC_OFFSET = _ARRIVAL_OFFSET + WAIT - 1
_CALL_QUEUE_THRESHOLD = f32(0.8)
_MAX_PASSED_COUNT, _MAX_APPROACHING_COUNT = f32(8), f32(4)

# An arrival's movement, its gate or NONE, and the distance to the upstream signal.
ARRIVAL_ROUTE = define_record(movement="i4", gate="i4", upstream_signal_m="f4")
# `count` consecutive arrivals from a circular pool, starting at its element `cursor`.
ARRIVAL_SPAN = define_record(pool_offset="i4", pool_size="i4", cursor="i4", count="i4")


class TopologyTables(NamedTuple):
    """The tables of R regions, padded to M movements, G gates, L lanes, T turns and E entries."""

    features: np.ndarray  # [R, M, F], with the static columns filled
    gate_weights: np.ndarray  # [R, M, G] each gate's fraction of the traffic of an approach
    vehicle_routes: np.ndarray  # [R, L, T] ARRIVAL_ROUTE
    pedestrian_routes: np.ndarray  # [R, E] ARRIVAL_ROUTE


class ArrivalBatch(NamedTuple):
    """The arrivals of one step at the E entries of N environments."""

    spans: np.ndarray  # [N, E] ARRIVAL_SPAN, into `records`
    records: np.ndarray  # ARRIVAL


@kernel
def sample_arrivals(
    env_index: int,
    demand: DemandTables,
    clocks: np.ndarray,
    periods: np.ndarray,
    env_state: np.ndarray,
    counts: np.ndarray,
    spans: np.ndarray,
) -> None:
    """Fill `spans` [N, E] with `counts` [N, E] arrivals from a random position in each pool."""
    for entry in range(spans.shape[1]):
        pool = demand.entries[periods[env_index], clocks[env_index].region, entry]
        span = spans[env_index, entry]
        span.pool_offset, span.pool_size = pool.arrival_offset, pool.arrival_count
        span.cursor = int(sample_uniform(env_state[env_index]) * f32(pool.arrival_count))
        span.count = counts[env_index, entry] if pool.arrival_count else 0


@kernel
def fill_controls(
    env_index: int,
    rules: TimingRules,
    tables: TopologyTables,
    signals: SignalState,
    actions: np.ndarray,
    arrivals: ArrivalBatch,
    closed_gates: np.ndarray,
    arrival_features: np.ndarray,
    controls: np.ndarray,
) -> None:
    """Fill `controls` [N, M, C], and advance the signal a step. `arrival_features` is scratch."""
    region, env_controls = signals.clocks[env_index].region, controls[env_index]
    for movement in range(len(env_controls)):
        for column in range(STATIC_OFFSET):
            env_controls[movement, column] = ZERO
        for column in range(env_controls.shape[1] - STATIC_OFFSET):
            static_feature = tables.features[region, movement, PRESENT + column]
            env_controls[movement, STATIC_OFFSET + column] = static_feature
    _encode_boundary(
        tables.gate_weights[region], signals, env_index, closed_gates[env_index], env_controls
    )
    _encode_indications(rules, signals, env_index, actions[env_index], env_controls)
    _observe_arrivals(rules, tables, signals, env_index, arrivals, arrival_features[env_index])
    for movement in range(len(env_controls)):
        for column in range(WAIT - 1):
            arrival_feature = arrival_features[env_index, movement, column + (column >= FLOW)]
            env_controls[movement, _ARRIVAL_OFFSET + column] = arrival_feature


@kernel
def _encode_boundary(
    gate_weights: np.ndarray,
    signals: SignalState,
    env_index: int,
    closed_gates: np.ndarray,
    controls: np.ndarray,
) -> None:
    """Write the exit levels and the old and new gate states to `controls`, and set the gates."""
    for movement in range(len(controls)):
        level, row = signals.lights[env_index, movement].exit_level, controls[movement]
        row[_BOUNDARY_OFFSET] = f32(level == BLOCKED)
        row[_BOUNDARY_OFFSET + 1] = f32(level) / f32(BLOCKED)
        for gate in range(len(closed_gates)):
            weight = gate_weights[movement, gate]
            row[_BOUNDARY_OFFSET + 2] += weight * f32(signals.gates[env_index, gate].is_red)
            row[_BOUNDARY_OFFSET + 3] += weight * f32(closed_gates[gate])
    for gate in range(len(closed_gates)):
        signals.gates[env_index, gate].is_red = closed_gates[gate]


@kernel
def _encode_indications(
    rules: TimingRules, signals: SignalState, env_index: int, action: int, controls: np.ndarray
) -> None:
    """Run `action` for a step. Write each indication's fraction of it, and the green's age."""
    clock = signals.clocks[env_index]
    signal = rules.signals[clock.region]
    take_action(rules, signals, env_index, action)
    green_age_s, step_fraction = f32(clock.now_s - clock.green_at_s), ONE / signal.interval_s
    for _ in range(int(signal.interval_s)):
        update_colours(rules, signals, env_index)
        for movement in range(signal.movements):
            colour, row = signals.lights[env_index, movement].colour, controls[movement]
            row[0] += step_fraction * f32(colour >= PERMITTED)
            row[1] += step_fraction * f32(colour == PROTECTED)
            row[2] += step_fraction * f32(colour == YELLOW)
            row[3] += step_fraction * f32(YELLOW < colour < PERMITTED)
        clock.now_s += 1
    update_colours(rules, signals, env_index)
    for movement in range(signal.movements):
        controls[movement, 4] = min(max(green_age_s / f32(3), -ONE), ZERO)
        controls[movement, 5] = min(max(green_age_s / f32(4), ZERO), ONE)
        controls[movement, 6] = min(max(green_age_s / f32(12), ZERO), ONE)


@kernel
def _observe_arrivals(
    rules: TimingRules,
    tables: TopologyTables,
    signals: SignalState,
    env_index: int,
    arrivals: ArrivalBatch,
    features: np.ndarray,
) -> None:
    """Fill `features` [M, WAIT] with what the sensors would measure of only `arrivals`."""
    region = signals.clocks[env_index].region
    clear_traffic(signals, env_index, features)
    for entry in range(arrivals.spans.shape[1]):
        span = arrivals.spans[env_index, entry]
        for index in range(span.count):
            arrival = arrivals.records[span.pool_offset + (span.cursor + index) % span.pool_size]
            route = tables.pedestrian_routes[region, entry]
            if arrival.lane != NONE:
                route = tables.vehicle_routes[region, arrival.lane, arrival.turn]
            distance_m, speed, weight = arrival.distance_m, arrival.speed, arrival.weight
            if route.gate == NONE:
                accumulate_vehicle(
                    rules,
                    signals,
                    env_index,
                    features,
                    route.movement,
                    route.upstream_signal_m,
                    distance_m,
                    speed,
                    weight,
                )
            else:
                accumulate_upstream_vehicle(
                    signals.gates[env_index, route.gate],
                    features,
                    route.movement,
                    distance_m,
                    speed,
                    weight,
                )


@kernel
def update_signal(env_index: int, rules: TimingRules, signals: SignalState) -> None:
    """Recompute a signal's indications and action mask from its timers."""
    update_colours(rules, signals, env_index)
    fill_mask(rules, signals, env_index)


@kernel
def fill_features(
    env_index: int,
    rules: TimingRules,
    signals: SignalState,
    decoded: np.ndarray,
    exit_levels: np.ndarray,
    features: np.ndarray,
) -> None:
    """Fill `features` [N, M, F] from the `decoded` observations, and update the calls."""
    for movement in range(rules.signals[signals.clocks[env_index].region].movements):
        row, queue = features[env_index, movement], ZERO
        for column in range(WAIT - 1):
            row[column + (column >= FLOW)] = decoded[env_index, movement, column]
        for column in range(QUEUED, ARRIVING):
            queue += row[column]
        place_call(rules, signals, env_index, movement, queue > _CALL_QUEUE_THRESHOLD)
        # The flow is a slow moving average, which is held constant over a rollout.
        row[FLOW] = f32(14) * signals.lights[env_index, movement].flow
    update_wait_times(signals.equipment, rules, signals, env_index, features[env_index])
    finish_observation(rules, signals, env_index, exit_levels[env_index], features[env_index])


@kernel
def apply_outcomes(
    env_index: int,
    rules: TimingRules,
    tables: TopologyTables,
    signals: SignalState,
    features: np.ndarray,
    outcomes: np.ndarray,
    env_state: np.ndarray,
    passed: np.ndarray,
    rewards: np.ndarray,
) -> None:
    """Sum `outcomes` [N, M, O] over the movements. Vehicle counts are rounded stochastically."""
    region, env = signals.clocks[env_index].region, env_state[env_index]
    signal = rules.signals[region]
    time_loss_s = upstream_s = spillback_s = ZERO
    for movement in range(signal.movements, passed.shape[1]):  # its last region may have had more
        passed[env_index, movement] = 0
    for movement in range(signal.movements):
        row = outcomes[env_index, movement]
        time_loss_s, upstream_s = time_loss_s + row[0], upstream_s + row[1]
        spillback_s += features[env_index, movement, SPILLBACK]
        passed[env_index, movement] = _round_stochastically(row[2], _MAX_PASSED_COUNT, env)
    rewards[env_index] = -signal.interval_s * max(time_loss_s, ZERO)
    env.upstream_s = signal.interval_s * max(upstream_s, ZERO)
    env.spillback_s = signal.interval_s * spillback_s
    for gate in range(signal.gates):
        approaching_count = ZERO
        for movement in range(signal.movements):
            upstream_count = TWO * (
                features[env_index, movement, HELD_UPSTREAM]
                + features[env_index, movement, RELEASED_UPSTREAM]
            )
            approaching_count += upstream_count * tables.gate_weights[region, movement, gate]
        signals.gates[env_index, gate].approaching = _round_stochastically(
            approaching_count, _MAX_APPROACHING_COUNT, env
        )


@kernel
def _round_stochastically(count: float, max_count: float, env: Any) -> int:
    return int(min(max(count, ZERO), max_count) + sample_uniform(env))
