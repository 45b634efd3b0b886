"""Prefetches the next environments while one is stepped. A thousand don't fit in a CPU's cache."""

import numpy as np

from trafficmbrl.backend.jit import kernel
from trafficmbrl.backend.prefetch import prefetch
from trafficmbrl.models.physics.state import DemandTables, Geometry, InfluenceSample, SimState
from trafficmbrl.models.physics.vehicle_store import BLOCK_BYTES, count_used_blocks
from trafficmbrl.signals.rules import TimingRules
from trafficmbrl.signals.timing import SignalState


@kernel
def prefetch_next_env(
    index: int,
    env_indices: np.ndarray,
    rules: TimingRules,
    geometry: Geometry,
    demand: DemandTables,
    signals: SignalState,
    state: SimState,
    actions: np.ndarray,
    influence: InfluenceSample,
    features: np.ndarray,
) -> None:
    """Prefetch the state of `env_indices[index + 1]`.

    The rows that locate an environment's other data are prefetched one iteration earlier still.
    """
    env_index, later_env_index = (
        env_indices[min(index + 1, len(env_indices) - 1)],
        env_indices[min(index + 2, len(env_indices) - 1)],
    )
    _prefetch_row(state.envs, later_env_index)
    _prefetch_row(state.queues, later_env_index)
    _prefetch_row(state.periods, later_env_index)
    _prefetch_row(signals.clocks, later_env_index)
    _prefetch_row(influence.arrivals, later_env_index)

    first_byte = env_index * state.vehicle_store.blocks.strides[0]
    prefetch(
        state.vehicle_store.blocks,
        first_byte,
        first_byte + count_used_blocks(state.envs[env_index]) * BLOCK_BYTES,
    )
    _prefetch_row(state.rearmost, env_index)
    _prefetch_row(state.passed, env_index)
    _prefetch_row(signals.lights, env_index)
    _prefetch_row(signals.masks, env_index)
    _prefetch_row(signals.gates, env_index)
    _prefetch_row(influence.exits, env_index)
    _prefetch_row(influence.gates, env_index)
    _prefetch_row(actions, env_index)
    _prefetch_row(features, env_index)
    region = signals.clocks[env_index].region
    for entry in range(influence.arrivals.shape[1]):
        entry_record = demand.entries[state.periods[env_index], region, entry]
        _prefetch_row(
            demand.arrivals, entry_record.arrival_offset + state.queues[env_index, entry].cursor
        )
    if region != signals.clocks[env_indices[index]].region:
        _prefetch_row(geometry.lanes, region)
        _prefetch_row(geometry.routes, region)
        _prefetch_row(geometry.internal_links, region)
        _prefetch_row(geometry.conflicts, region)
        _prefetch_row(rules.colours, region)
        _prefetch_row(rules.switches, region)
        _prefetch_row(rules.movements, region)


@kernel
def _prefetch_row(table: np.ndarray, row: int) -> None:
    prefetch(table, row * table.strides[0], (row + 1) * table.strides[0])
