"""Runs an episode whose actions come from another process, one decision at a time."""

from collections import defaultdict
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import libsumo
import numpy as np

from trafficmbrl.control.driver import SignalDriver
from trafficmbrl.scenario.reading import read_network
from trafficmbrl.settings import Settings
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.lane_counts import LANE_COUNT, LaneCounts, get_incoming_lanes
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.sensing import Detections
from trafficmbrl.signals.snapshot import Snapshot
from trafficmbrl.sumo.simulation import Simulation

_WAITING_MEMORY_S = "1000"  # as in sumo-rl
_DEPARTURE_TRACKING_S = 6  # time loss counts for this long past the stop line, during acceleration


def run_interactive_episode(
    output_directory: Path, config: Path, settings: Settings, regions: list[Region], seed: int
) -> Generator[Snapshot | LaneCounts, np.ndarray | None]:
    """Yield the next `Snapshot` when sent actions, and the `LaneCounts` when sent None."""
    options = ["--waiting-time-memory", _WAITING_MEMORY_S]
    simulation = Simulation(config, seed, output_directory, options)
    driver = SignalDriver(libsumo, read_network(libsumo), regions, settings)
    meter, counter = _TimeLossMeter(len(regions), driver.interval_s), _LaneCounter(regions)
    while True:
        time_loss_s = meter.measure(driver.observe())
        actions = yield Snapshot.from_state(
            simulation.elapsed_s, driver.features, driver.signals, time_loss_s
        )
        while actions is None:
            actions = yield counter.count_vehicles()
        driver.act(actions)
        simulation.run(driver.apply_states, until=driver.is_due)


class _TimeLossMeter:
    """Attributes SUMO's time loss to the region that last detected each vehicle."""

    def __init__(self, region_count: int, interval_s: float) -> None:
        self._region_count, self._interval_s = region_count, interval_s
        # By vehicle ID: its region, weight, accumulated time loss and last detection time.
        self._tracked: dict[str, tuple[int, float, float, float]] = {}

    def measure(self, detections: Detections) -> np.ndarray:
        """Return the weighted time loss [regions] since the previous call, in seconds."""
        time_loss_s, now_s = np.zeros(self._region_count, np.float32), libsumo.simulation.getTime()
        present_ids, tracked = set(libsumo.vehicle.getIDList()), {}
        for vehicle_id, (region, weight, previous_s, seen_at_s) in self._tracked.items():
            if vehicle_id in present_ids:
                total_s = libsumo.vehicle.getTimeLoss(vehicle_id)
                time_loss_s[region] += weight * (total_s - previous_s)
                if now_s < seen_at_s + _DEPARTURE_TRACKING_S:
                    tracked[vehicle_id] = region, weight, total_s, seen_at_s
        columns = detections.rows[["region", "lane", "gate", "distance_m", "weight"]].tolist()
        for vehicle_id, row in zip(detections.ids, columns, strict=True):
            region, lane, upstream_stop_line, distance_m, weight = row
            if lane == NONE:
                time_loss_s[region] += weight * self._interval_s
            elif upstream_stop_line == NONE and distance_m >= 0:
                total_s = (
                    tracked[vehicle_id][2]
                    if vehicle_id in tracked
                    else libsumo.vehicle.getTimeLoss(vehicle_id)
                )
                tracked[vehicle_id] = region, weight, total_s, now_s
        self._tracked = tracked
        return time_loss_s


class _LaneCounter:
    """Reads the vehicle counts of each region's incoming and exit lanes."""

    def __init__(self, regions: Sequence[Region]) -> None:
        self._incoming = [get_incoming_lanes(region) for region in regions]
        self._exits = [{lane for exit_ in r.exits for lane in exit_.lanes} for r in regions]
        self._waiting_times_s: dict[str, dict[str, float]] = defaultdict(dict)

    def count_vehicles(self) -> LaneCounts:
        incoming = np.zeros((len(self._incoming), max(map(len, self._incoming))), LANE_COUNT)
        for row, lanes in zip(incoming, self._incoming, strict=True):
            row[: len(lanes)] = [self._measure_lane(lane) for lane in lanes]
        exit_counts = [
            sum(map(libsumo.lane.getLastStepVehicleNumber, lanes)) for lanes in self._exits
        ]
        return LaneCounts(incoming, np.array(exit_counts, float))

    def _measure_lane(self, lane: str) -> tuple[Any, ...]:
        """Return the lane's `LANE_COUNT` record."""
        vehicle_ids, vehicle = libsumo.lane.getLastStepVehicleIDs(lane), libsumo.vehicle
        return (
            len(vehicle_ids),
            libsumo.lane.getLastStepHaltingNumber(lane),
            libsumo.lane.getLastStepLength(lane) * len(vehicle_ids),
            sum(
                vehicle.getSpeed(vehicle_id) / vehicle.getAllowedSpeed(vehicle_id)
                for vehicle_id in vehicle_ids
            ),
            sum(self._update_waiting_time_s(vehicle_id, lane) for vehicle_id in vehicle_ids),
            libsumo.lane.getLength(lane),
        )

    def _update_waiting_time_s(self, vehicle_id: str, lane: str) -> float:
        """Return the vehicle's waiting time, minus the part already attributed to other lanes."""
        by_lane = self._waiting_times_s[vehicle_id]
        by_lane[lane] = 0
        by_lane[lane] = libsumo.vehicle.getAccumulatedWaitingTime(vehicle_id) - sum(
            by_lane.values()
        )
        return by_lane[lane]
