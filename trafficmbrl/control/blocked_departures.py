"""Find the vehicles that SUMO can't insert because they couldn't stop at a red.

They are on no lane, but in the street they would be queued at the stop line. A controller that
didn't see them would never give them a green.
"""

from typing import Any

import numpy as np

from trafficmbrl.signals.approaches import VEHICLE_SPACE_M
from trafficmbrl.signals.indications import PERMITTED
from trafficmbrl.signals.observation import WAITING_SPEED
from trafficmbrl.signals.sensing import DETECTION, Detections, Sensor

_POLL_PERIOD_S = 6  # a congested network has thousands of pending vehicles
_MAX_QUEUE_LENGTH = 8  # of each movement
_DISCHARGE_SPEED = 6.0


class BlockedDepartures:
    """Adds vehicles whose insertion a red blocks to the detections, as virtual queues."""

    def __init__(self, sumo: Any, sensor: Sensor) -> None:
        self._sumo, self._sensor = sumo, sensor
        self._poll_at_s = -np.inf
        self._locations: dict[str, tuple[Any, ...]] = {}  # of each pending vehicle
        self._queues: dict[tuple[int, int], list[str]] = {}  # by region and movement

    def add_to(self, detections: Detections, colours: np.ndarray, now_s: float) -> Detections:
        """Return `detections` with such vehicles queued: standing at a red, and moving at a green.

        `colours` is [regions, movements].
        """
        if now_s >= self._poll_at_s:
            self._poll_at_s = now_s + _POLL_PERIOD_S
            self._poll(detections.rows, colours)
        if not self._queues:
            return detections
        ids, rows = list(detections.ids), []
        for key, queue in self._queues.items():
            speed = _DISCHARGE_SPEED if colours[key] >= PERMITTED else 0
            for position, vehicle_id in enumerate(queue):
                ids.append(vehicle_id)
                rows.append((*self._locations[vehicle_id], 1 + position * VEHICLE_SPACE_M, speed))
        extended = np.concatenate([detections.rows, np.array(rows, DETECTION)], dtype=DETECTION)
        return detections._replace(ids=ids, rows=extended)

    def _poll(self, rows: np.ndarray, colours: np.ndarray) -> None:
        """Queue the vehicles that have been pending since the last poll.

        A queue begins only at a red with an empty approach, since a queue that is visible explains
        the wait and places its own call. It lasts until a vehicle halts on that approach.
        """
        locations, queues, self._locations, self._queues = self._locations, self._queues, {}, {}
        if not (pending := self._sumo.simulation.getPendingVehicles()):
            return
        rows = rows[rows["distance_m"] >= 0]
        occupied = set(rows[["region", "entry"]].tolist())
        halted = set(rows[rows["speed"] < WAITING_SPEED][["region", "entry"]].tolist())
        for vehicle_id in pending:
            is_new = vehicle_id not in locations
            location = (
                self._sensor.locate_departure(vehicle_id) if is_new else locations[vehicle_id]
            )
            self._locations[vehicle_id] = location
            if is_new or not location or location[:2] in halted:
                continue
            region, approach, _, _, movement, *_ = location
            begins = colours[region, movement] < PERMITTED and (region, approach) not in occupied
            if begins or (region, movement) in queues:
                queue = self._queues.setdefault((region, movement), [])
                queue += [vehicle_id] * (len(queue) < _MAX_QUEUE_LENGTH)
