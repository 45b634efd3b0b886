"""Runs the local models under logged indications, and records vehicle steps near the loops."""

from collections.abc import Mapping, Sequence

import numpy as np

from trafficmbrl.backend.jit import compiled, f32
from trafficmbrl.backend.rng import sample_uniform
from trafficmbrl.models.physics.arrivals import admit_arrivals, serve_queues
from trafficmbrl.models.physics.simulator import LocalSimulator
from trafficmbrl.models.physics.speeds import compute_next_speeds
from trafficmbrl.models.physics.state import DemandTables, Geometry, SimState
from trafficmbrl.models.physics.step import get_env_view, move_vehicles
from trafficmbrl.models.physics.vehicle_store import get_handle
from trafficmbrl.models.recording import Recording, build_demand
from trafficmbrl.settings import Settings
from trafficmbrl.signals.indications import PERMITTED, PROTECTED
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.timing import SignalState
from trafficmbrl.sumo.field_jobs import NEAR_LINE_M, VEHICLE_STEP

_NEAR_LINE_M = f32(NEAR_LINE_M)
_MAX_STEPS_PER_LANE = 5  # vehicle steps recorded in one second


class LogReplay:
    """Simulates one region at a time, with free exits and the recording's mean arrival rates."""

    def __init__(self, regions: Sequence[Region], settings: Settings, recording: Recording) -> None:
        self._regions, self._simulator = regions, LocalSimulator(regions, settings, len(regions))
        self._demand = build_demand([recording], regions, settings)
        self._simulator.load_demand(self._demand, np.zeros(len(regions)), np.random.default_rng(0))
        counts = recording.count_arrivals(self._simulator.zero_influence.arrivals.shape[1])
        self._arrivals_per_s = (counts.mean(axis=0) / recording.interval_s).astype(np.float32)

    def build_indications(
        self, region: int, lane_indications: Mapping[int, np.ndarray]
    ) -> np.ndarray:
        """Return the indications [seconds, movements], given those logged for some lanes.

        The best-matching phase of the plan supplies the other lanes' indications, and decides which
        movements of a lane with a PROTECTED indication must yield.
        """
        region_info = self._regions[region]
        phases = self._simulator.rules.colours[
            region, : len(region_info.phases), : len(region_info.movements)
        ]
        lanes = np.array([movement.lane for movement in region_info.movements])
        is_served = np.array(
            [(phases[:, lanes == lane] >= PERMITTED).any(axis=1) for lane in lane_indications]
        )
        is_green = np.array(list(lane_indications.values())).T >= PERMITTED
        colours = phases[
            (is_green @ (2.0 * is_served - 1) + ~is_green @ (1.0 - is_served)).argmax(axis=1)
        ]
        for lane, logged in lane_indications.items():
            green = colours[:, lanes == lane].clip(PERMITTED)
            colours[:, lanes == lane] = np.where(
                logged[:, None] == PROTECTED, green, logged[:, None]
            )
        return colours

    def simulate_steps(
        self, region: int, indications: np.ndarray, vehicle_types: np.ndarray, seed: int
    ) -> np.ndarray:
        """Return VEHICLE_STEP records, with `vehicle_types` replacing those of the recording."""
        simulator, env_indices = self._simulator, np.array([region])
        simulator.reset(env_indices, np.random.default_rng([seed, region]))
        lanes = np.array([movement.lane for movement in self._regions[region].movements])
        steps = np.empty(len(indications) * len(set(lanes)) * _MAX_STEPS_PER_LANE, VEHICLE_STEP)
        demand = simulator.demand._replace(vehicle_types=vehicle_types)
        counts = simulator.zero_influence.arrivals[region].copy()
        step_count = _run_replay(
            simulator.geometry,
            demand,
            simulator.signals,
            simulator.state,
            region,
            indications,
            self._arrivals_per_s[region],
            counts,
            lanes,
            steps,
        )
        return steps[:step_count]


@compiled
def _run_replay(
    geometry: Geometry,
    demand: DemandTables,
    signals: SignalState,
    state: SimState,
    env_index: int,
    indications: np.ndarray,
    arrivals_per_s: np.ndarray,
    counts: np.ndarray,
    lanes: np.ndarray,
    steps: np.ndarray,
) -> int:
    """Simulate one second for each row of `indications`, fill `steps`, and return their count."""
    view = get_env_view(geometry, demand, signals, state, env_index)
    env = state.envs[env_index]
    step_count = 0
    for second in range(len(indications)):
        for movement in range(indications.shape[1]):
            view.lights[movement].colour = indications[second, movement]
        compute_next_speeds(view, env, float(second))
        for ordinal in range(1, env.vehicle_count + 1):
            vehicle = view.vehicles[get_handle(ordinal)]
            length_m = vehicle.length_m
            is_near = vehicle.position_m - vehicle.next_speed < _NEAR_LINE_M
            if (
                is_near
                and vehicle.position_m + length_m > -_NEAR_LINE_M
                and step_count < len(steps)
            ):
                step, step_count = steps[step_count], step_count + 1
                step.time_s, step.env_index, step.lane = second, env_index, lanes[vehicle.movement]
                step.position_m = vehicle.position_m
                step.moved_m = vehicle.next_speed
                step.length_m = length_m
        move_vehicles(view, env)
        serve_queues(view, env, float(second))
        for entry in range(len(counts)):
            counts[entry] = int(arrivals_per_s[entry] + sample_uniform(env))
        admit_arrivals(view, env, demand.arrivals, counts)
    return step_count
