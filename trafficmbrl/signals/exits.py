"""Describe a region's exits, and measure how near a queue has backed up to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trafficmbrl.scenario.network import Network
from trafficmbrl.signals.approaches import VEHICLE_SPACE_M

# An exit's level is the number of these that its free storage is below.
_FREE_STORAGE_THRESHOLDS_M = (60.0, 25.0, 0.0)
BLOCKED = len(_FREE_STORAGE_THRESHOLDS_M)
_HALTED_SPEED = 0.1

type LaneChain = tuple[tuple[str, float], ...]  # consecutive lanes, with their start distances


@dataclass(frozen=True)
class Exit:
    """The lanes that a movement may leave by. It is blocked when none has storage for a car."""

    stretches: tuple[LaneChain, ...]  # one from each exit lane

    @property
    def lanes(self) -> list[str]:
        return [chain[0][0] for chain in self.stretches]


def build_exit(network: Network, lanes: Sequence[str]) -> Exit:
    """Return the exit that consists of `lanes` and their continuations."""
    return Exit(tuple(_build_lane_chain(network, lane) for lane in sorted(set(lanes))))


def _build_lane_chain(network: Network, lane: str) -> LaneChain:
    """Follow `lane` downstream to a fork, or to the largest free storage threshold."""
    chain = [(lane, 0.0)]
    while (
        end_m := chain[-1][1] + network.lanes[chain[-1][0]].length_m
    ) < _FREE_STORAGE_THRESHOLDS_M[0]:
        connections = [
            c for c in network.outgoing_connections.get(chain[-1][0], ()) if not c.turns_around
        ]
        if len(connections) != 1:
            break
        chain.append((connections[0].to_lane, end_m))
    return tuple(chain)


class ExitSensor:
    """Measures the occupancy level of each exit in a running SUMO."""

    def __init__(self, sumo: Any, exits: Sequence[Sequence[Exit]]) -> None:
        """Monitor `exits`, which has one sequence per region."""
        self._sumo = sumo
        self._shape = len(exits), max(map(len, exits))
        self._exits = {
            (r, x): region_exit for r, row in enumerate(exits) for x, region_exit in enumerate(row)
        }
        self._exits_by_lane: dict[str, list[tuple[int, int]]] = {}
        for key, region_exit in self._exits.items():
            for lane, _ in region_exit.stretches[0]:
                self._exits_by_lane.setdefault(lane, []).append(key)

    def read_levels(self) -> np.ndarray:
        """Return the occupancy levels [regions, exits], from 0 (free) to BLOCKED."""
        levels = np.zeros(self._shape, np.int8)
        queued_lanes = filter(self._sumo.lane.getLastStepHaltingNumber, self._exits_by_lane)
        for key in {key for lane in queued_lanes for key in self._exits_by_lane[lane]}:
            free_storage_m = max(map(self._measure_free_storage_m, self._exits[key].stretches))
            levels[key] = sum(
                free_storage_m < threshold_m for threshold_m in _FREE_STORAGE_THRESHOLDS_M
            )
        return levels

    def _measure_free_storage_m(self, chain: LaneChain) -> float:
        """Return the free storage, less the space that vehicles approaching the queue will take."""
        vehicle, occupied_m = self._sumo.vehicle, VEHICLE_SPACE_M
        for lane, start_m in chain:
            for vehicle_id in self._sumo.lane.getLastStepVehicleIDs(lane):  # rearmost first
                occupied_m += vehicle.getLength(vehicle_id)
                free_storage_m = start_m + vehicle.getLanePosition(vehicle_id) - occupied_m
                if (
                    free_storage_m >= _FREE_STORAGE_THRESHOLDS_M[0]
                    or vehicle.getSpeed(vehicle_id) < _HALTED_SPEED
                ):
                    return float(free_storage_m)
                occupied_m += vehicle.getMinGap(vehicle_id)
        return _FREE_STORAGE_THRESHOLDS_M[0]
