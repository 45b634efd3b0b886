"""Records each vehicle's position every second, for the replay and the time-space diagram."""

import math
from typing import Any

import numpy as np

from trafficmbrl.storage import Arrays
from trafficmbrl.sumo.measuring.records import ReplayWindow

_COLUMNS = {"second": "i4", "vehicle": "i4", "x": "f4", "y": "f4", "speed": "f4", "along_m": "f4"}


class TrajectoryRecorder:
    """Records trajectories during `window`, or nothing if it is None."""

    def __init__(self, sumo: Any, window: ReplayWindow | None) -> None:
        self._sumo, self._window, self._next_second = sumo, window, 0
        self._vehicle_indices: dict[str, int] = {}
        self._frames: list[np.ndarray] = []

    def record_step(self, elapsed_s: float) -> None:
        """Sample the vehicles if a second of the window is due. Call it after each step."""
        window = self._window
        if (
            not window
            or not self._next_second <= elapsed_s - window.from_s + 1e-6 <= window.seconds
        ):
            return
        vehicle, second, rows = self._sumo.vehicle, int(elapsed_s - window.from_s + 1e-6), []
        for vehicle_id in vehicle.getIDList():
            along_m = window.corridor.get(vehicle.getRoadID(vehicle_id), math.nan)
            if not math.isnan(along_m):
                along_m += vehicle.getLanePosition(vehicle_id)
            index = self._vehicle_indices.setdefault(vehicle_id, len(self._vehicle_indices))
            rows.append(
                (
                    second,
                    index,
                    *vehicle.getPosition(vehicle_id),
                    vehicle.getSpeed(vehicle_id),
                    along_m,
                )
            )
        self._frames.append(np.array(rows, list(_COLUMNS.items())))
        self._next_second = second + 1

    def build_arrays(self) -> Arrays:
        """Return the columns, with one row for each vehicle in each second."""
        return {
            name: np.concatenate([f[name] for f in self._frames])
            for name in _COLUMNS
            if self._frames
        }
