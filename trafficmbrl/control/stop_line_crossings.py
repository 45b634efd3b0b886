"""Detect the vehicles that cross a stop line between two observations of a running SUMO."""

import numpy as np

from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.sensing import Detections

type Visit = tuple[str, int, int]  # the vehicle ID, the region, and which pass of it


def get_visits(detections: Detections) -> list[Visit]:
    rows = detections.rows
    return list(zip(detections.ids, rows["region"].tolist(), rows["visit"].tolist(), strict=True))


class StopLineCrossingDetector:
    """Finds stop line crossings by comparing consecutive detections."""

    def __init__(self) -> None:
        self._approaching: dict[Visit, int] = {}  # the movement of each

    def detect_crossings(
        self, visits: list[Visit], rows: np.ndarray, reach_m: float | np.ndarray
    ) -> np.ndarray:
        """Return [vehicles, 2]: the region and movement of each crossing since the last call.

        `reach_m` is how far a vehicle can travel before the next call. One that disappears further
        from the stop line than that has not crossed it.
        """
        is_upstream = (rows["lane"] != NONE) & (rows["distance_m"] >= 0)
        upstream_visits = {visits[index] for index in np.flatnonzero(is_upstream).tolist()}
        crossings = [
            (visit[1], movement)
            for visit, movement in self._approaching.items()
            if visit not in upstream_visits
        ]
        near_indices = np.flatnonzero(is_upstream & (rows["distance_m"] < reach_m)).tolist()
        movements = rows["movement"].tolist()
        self._approaching = {visits[index]: movements[index] for index in near_indices}
        return np.array(crossings, np.int64).reshape(-1, 2)
