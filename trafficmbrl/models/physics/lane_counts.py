"""Counts the local simulator's vehicles by lane."""

from collections.abc import Sequence

import numpy as np

from trafficmbrl.backend.jit import compiled
from trafficmbrl.models.physics.following import HALTED_SPEED
from trafficmbrl.models.physics.simulator import LocalSimulator
from trafficmbrl.models.physics.state import DemandTables, Geometry, SimState
from trafficmbrl.models.physics.step import get_env_view
from trafficmbrl.models.physics.vehicle_store import get_handle
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.lane_counts import LANE_COUNT, LaneCounts, get_incoming_lanes
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.timing import SignalState


class LaneCounter:
    """Measures each incoming lane, over only the part of it that lies within its region."""

    def __init__(self, simulator: LocalSimulator, regions: Sequence[Region]) -> None:
        self._simulator = simulator
        self._columns = np.full(simulator.geometry.lanes.shape, NONE)
        zero_counts = np.zeros(
            (len(regions), max(len(get_incoming_lanes(region)) for region in regions)), LANE_COUNT
        )
        zero_counts["length_m"] = 1
        for index, region in enumerate(regions):
            lane_ids = get_incoming_lanes(region)
            for movement in region.movements:
                if not movement.is_crossing:
                    column = self._columns[index, movement.lane] = lane_ids.index(
                        movement.from_lane
                    )
                    zero_counts["length_m"][index, column] = region.lanes[movement.lane].start_m
        self._zero_counts = zero_counts[simulator.env_regions]

    def count(self) -> LaneCounts:
        """Return the current counts: [num_envs, lanes] incoming, and [num_envs] on the exits."""
        counts = LaneCounts(self._zero_counts.copy(), np.zeros(len(self._zero_counts)))
        simulator = self._simulator
        _count_vehicles(
            simulator.geometry,
            simulator.demand,
            simulator.signals,
            simulator.state,
            self._columns,
            counts,
        )
        return counts


@compiled
def _count_vehicles(
    geometry: Geometry,
    demand: DemandTables,
    signals: SignalState,
    state: SimState,
    columns: np.ndarray,
    counts: LaneCounts,
) -> None:
    """Accumulate into `counts`. `columns` [R, L] maps each lane to its column there, or NONE."""
    for env_index in range(len(state.envs)):
        view = get_env_view(geometry, demand, signals, state, env_index)
        for number in range(1, state.envs[env_index].vehicle_count + 1):
            vehicle = view.vehicles[get_handle(number)]
            column = columns[signals.clocks[env_index].region, vehicle.lane]
            counts.on_exits[env_index] += vehicle.position_m < vehicle.junction_exit_m
            if column != NONE and vehicle.position_m <= view.lanes[vehicle.lane].start_m:
                lane = counts.incoming[env_index, column]
                lane.vehicles += 1
                lane.halted += vehicle.speed < HALTED_SPEED
                lane.vehicle_length_m += vehicle.length_m
                lane.speed_share += vehicle.speed / vehicle.free_speed
                lane.waited_s += vehicle.waited_s
