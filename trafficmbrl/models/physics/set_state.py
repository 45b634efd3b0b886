"""Initialises environments with the vehicles that are detected at real signals."""

import numpy as np

from trafficmbrl.backend.jit import compiled
from trafficmbrl.models.physics.arrivals import insert_vehicle
from trafficmbrl.models.physics.geometry import get_internal_lane
from trafficmbrl.models.physics.simulator import LocalSimulator
from trafficmbrl.models.physics.state import ARRIVAL, DemandTables, Geometry, SimState
from trafficmbrl.models.physics.step import get_env_view
from trafficmbrl.models.physics.vehicle_store import MAX_VEHICLES
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.timing import SignalState


def set_traffic_state(simulator: LocalSimulator, detections: np.ndarray) -> None:
    """Insert `detections` (DETECTION records) into each region's environments, which must be empty.

    Sensors don't report vehicle types, so each vehicle takes that of a recorded arrival. If the
    recordings hold no vehicle type, no vehicle is inserted.
    """
    rows = detections[np.lexsort((detections["distance_m"], detections["region"]))]
    vehicles = np.zeros(len(rows), ARRIVAL)
    for name in ("lane", "turn", "distance_m", "speed", "weight"):
        vehicles[name] = rows[name]
    is_in_junction = rows["distance_m"] < 0
    region_movements = rows[is_in_junction][["region", "movement"]].tolist()
    vehicles["lane"][is_in_junction] = [
        get_internal_lane(simulator.regions[region], movement)
        for region, movement in region_movements
    ]
    bounds = rows["region"].searchsorted(np.arange(len(simulator.regions) + 1))
    _insert_detections(
        simulator.geometry,
        simulator.demand,
        simulator.signals,
        simulator.state,
        vehicles,
        rows["entry"].copy(),
        bounds,
    )


@compiled
def _insert_detections(
    geometry: Geometry,
    demand: DemandTables,
    signals: SignalState,
    state: SimState,
    vehicles: np.ndarray,
    entries: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Insert rows `bounds[region]` to `bounds[region + 1]` into each environment of a region."""
    for env_index in range(len(signals.clocks)):
        view, env = get_env_view(geometry, demand, signals, state, env_index), state.envs[env_index]
        region = signals.clocks[env_index].region
        for index in range(bounds[region], bounds[region + 1]):
            arrival, entry = vehicles[index], view.entries[entries[index]]
            queue = view.queues[entries[index]]
            if arrival.lane == NONE:
                queue.waiting_count += 1
            elif env.vehicle_count < MAX_VEHICLES and len(view.vehicle_types):
                arrival.speed_factor = 1
                if entry.arrival_count:
                    template = demand.arrivals[
                        entry.arrival_offset + (queue.cursor + index) % entry.arrival_count
                    ]
                    arrival.driver, arrival.speed_factor = template.driver, template.speed_factor
                insert_vehicle(view, env, arrival)
