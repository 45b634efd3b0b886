"""Records, at each decision step, what crosses each region's boundary."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np

from trafficmbrl.backend.jit import build_cpu_loop
from trafficmbrl.control.driver import SignalDriver
from trafficmbrl.control.stop_line_crossings import StopLineCrossingDetector, Visit, get_visits
from trafficmbrl.models.physics.state import MIN_HEADWAY_S, VEHICLE_TYPE
from trafficmbrl.models.recording import ARRIVAL_RECORD, OUTCOME_NAMES, Recording
from trafficmbrl.models.step_metrics import MetricsRecorder
from trafficmbrl.signals.approaches import NONE, RANGE_M
from trafficmbrl.signals.exits import BLOCKED
from trafficmbrl.signals.features import PRESENT
from trafficmbrl.signals.observation import WAITING_SPEED, count_outflow
from trafficmbrl.signals.sensing import Detections
from trafficmbrl.sumo.vehicle_types import get_top_speed, read_startup_delays_s

_MAX_SPEED = 30.0  # m/s; a vehicle that vanishes farther than this from the line did not cross it
_SPILLBACK_FRACTION = 0.8  # of an approach's sensed length
_CYCLE_S = 120  # the normal time loss at other signals, and the time for a queue to clear


class Recorder:
    """Builds a `Recording`. `records_frames` adds the observations that a latent model needs."""

    def __init__(self, sumo: Any, driver: SignalDriver, records_frames: bool = False) -> None:
        self._sumo, self._driver, self._records_frames = sumo, driver, records_frames
        self._seen: set[Visit] = set()
        self._crossing_detector = StopLineCrossingDetector()
        self._type_index_by_id: dict[str, int] = {}
        self._type_index_by_parameters: dict[tuple[float, ...], int] = {}
        self._arrivals: list[tuple[Any, ...]] = []
        self._metrics = MetricsRecorder()
        self._series: dict[str, list[np.ndarray]] = defaultdict(list)
        self._sensed_length_m = np.zeros(
            (len(driver.regions), max(r.entry_count for r in driver.regions))
        )
        for row, region in zip(self._sensed_length_m, driver.regions, strict=True):
            for lane in region.lanes:
                row[lane.approach] = min(max(row[lane.approach], lane.start_m), RANGE_M)
        self._is_fed_by_signal = np.zeros(self._sensed_length_m.shape, bool)
        for row, region in zip(self._is_fed_by_signal, driver.regions, strict=True):
            row[: len(region.approaches)] = [a.is_fed_by_signal for a in region.approaches]
        self._spillback_at_s = np.full(self._sensed_length_m.shape, -np.inf)

    def record_step(self, detections: Detections) -> None:
        """Record one decision step. Call it after the driver has acted on `detections`."""
        rows, driver = detections.rows, self._driver
        visits = get_visits(detections)
        self._record_spillback(rows)
        row_by_visit = {visit: index for index, visit in enumerate(visits)}
        for visit in sorted(row_by_visit.keys() - self._seen, key=row_by_visit.__getitem__):
            if rows["distance_m"][row_by_visit[visit]] >= 0:
                self._arrivals.append(
                    self._build_arrival(visit[0], rows[row_by_visit[visit]].item())
                )
        self._seen.update(row_by_visit)
        crossing_counts = self._count_crossings(visits, rows)
        loss_rates = self._compute_time_loss_rates(detections)
        is_local = rows["gate"] == NONE
        time_loss = np.bincount(
            rows["region"], loss_rates * is_local * (rows["lane"] != NONE), len(crossing_counts)
        )
        step = self._metrics.record_step(driver.features, crossing_counts, time_loss)
        if self._records_frames:
            outcomes = np.zeros((*crossing_counts.shape, len(OUTCOME_NAMES)))
            np.add.at(
                outcomes,
                (rows["region"], rows["movement"], 1 - is_local),
                loss_rates * rows["weight"],
            )
            outcomes[..., -1] = crossing_counts
            frame = np.concatenate([driver.features[..., :PRESENT], outcomes], axis=2)
            self._series["frames"].append(frame.astype(np.float16))
            self._series["clocks"].append(driver.signals.clocks.copy())
        has_spillback = self._spillback_at_s == self._sumo.simulation.getTime()
        is_blocked = detections.exit_levels == BLOCKED
        step["is_jammed"] = (has_spillback & self._is_fed_by_signal).any(axis=1) | is_blocked.any(
            axis=1
        )
        step["action"] = driver.signals.clocks["phase"]
        outflow = np.empty_like(detections.exit_levels)
        build_cpu_loop(count_outflow)(
            len(outflow), (driver.rules, driver.signals.clocks, crossing_counts, outflow)
        )
        for name, row in (
            ("exit_levels", detections.exit_levels),
            ("sent", outflow),
            ("closed_gates", detections.closed_gates),
            ("approaching", driver.signals.gates["approaching"].copy()),
        ):
            self._series[name].append(row)

    def get_last_frame(self) -> np.ndarray:
        """Return the last step's features and outcomes, [regions, movements, channels]."""
        return self._series["frames"][-1]

    def build_recording(self, seed: int, is_whole: bool) -> Recording:
        """Return the steps so far. `is_whole` is whether they cover the complete scenario."""
        arrivals = np.array(self._arrivals, ARRIVAL_RECORD)
        return Recording(
            signals=[region.signal for region in self._driver.regions],
            seed=seed,
            interval_s=self._driver.interval_s,
            is_whole=is_whole,
            sources=arrivals[np.argsort(arrivals["step"], kind="stable")],
            drivers=np.array(list(self._type_index_by_parameters), VEHICLE_TYPE),
            history=np.stack(self._metrics.steps),
            **{name: np.stack(rows) for name, rows in self._series.items()},
        )

    def _record_spillback(self, rows: np.ndarray) -> None:
        """Store the current time for each entry whose queue fills most of its sensed length."""
        threshold_m = _SPILLBACK_FRACTION * self._sensed_length_m[rows["region"], rows["entry"]]
        queue_tails = rows[(rows["speed"] < WAITING_SPEED) & (rows["distance_m"] > threshold_m)]
        self._spillback_at_s[queue_tails["region"], queue_tails["entry"]] = (
            self._sumo.simulation.getTime()
        )

    def _count_crossings(self, visits: list[Visit], rows: np.ndarray) -> np.ndarray:
        """Return the stop-line crossings [regions, movements] since the previous step."""
        max_travel_m = _MAX_SPEED * self._driver.interval_s
        crossing_counts = np.zeros(self._driver.signals.lights.shape, np.int8)
        for region, movement in self._crossing_detector.detect_crossings(
            visits, rows, max_travel_m
        ).tolist():
            crossing_counts[region, movement] += 1
        return crossing_counts

    def _compute_time_loss_rates(self, detections: Detections) -> np.ndarray:
        """Return the time loss [detections], in seconds per second."""
        speeds, loss_rates = detections.rows["speed"], np.ones(len(detections.ids))
        moving = np.flatnonzero(speeds > 0)
        allowed_speeds = [
            self._sumo.vehicle.getAllowedSpeed(detections.ids[i]) for i in moving.tolist()
        ]
        loss_rates[moving] = (1 - speeds[moving] / np.maximum(allowed_speeds, 0.01)).clip(0)
        return loss_rates

    def _build_arrival(self, vehicle_id: str, detection: tuple[Any, ...]) -> tuple[Any, ...]:
        """Return the ARRIVAL_RECORD of a new detection, backdated by its entry delay."""
        region, entry, lane, movement, *_, weight, distance_m, speed = detection
        step, type_index, speed_factor = len(self._metrics.steps), 0, 1.0
        if lane != NONE:
            type_index, speed_factor = (
                self._get_type_index(vehicle_id),
                self._sumo.vehicle.getSpeedFactor(vehicle_id),
            )
            step = max(
                step
                - int(
                    self._estimate_entry_delay_s(vehicle_id, region, entry)
                    / self._driver.interval_s
                ),
                0,
            )
        return (
            step,
            region,
            entry,
            lane,
            movement,
            type_index,
            distance_m,
            speed,
            speed_factor,
            weight,
        )

    def _estimate_entry_delay_s(self, vehicle_id: str, region: int, entry: int) -> float:
        """Return how long a queue from `entry` delayed the vehicle, which was demand meanwhile."""
        vehicle, now_s = self._sumo.vehicle, self._sumo.simulation.getTime()
        if now_s - vehicle.getDeparture(vehicle_id) <= 2 * self._driver.interval_s:
            return float(vehicle.getDepartDelay(vehicle_id))
        if now_s - self._spillback_at_s[region, entry] > _CYCLE_S:
            return 0
        return max(
            vehicle.getDepartDelay(vehicle_id) + vehicle.getTimeLoss(vehicle_id) - _CYCLE_S, 0
        )

    @cached_property
    def _startup_delays_s(self) -> dict[str, float]:
        return read_startup_delays_s(self._sumo)

    def _get_type_index(self, vehicle_id: str) -> int:
        """Return the index of the vehicle's VEHICLE_TYPE record, which is added if it is new."""
        type_id, types = self._sumo.vehicle.getTypeID(vehicle_id), self._sumo.vehicletype
        if type_id not in self._type_index_by_id:
            parameters = (
                types.getLength(type_id),
                types.getMinGap(type_id),
                types.getAccel(type_id),
                types.getDecel(type_id),
                max(types.getTau(type_id), MIN_HEADWAY_S),
                max(types.getImperfection(type_id), 0),
                get_top_speed(types, type_id),
                # A vehicle's private copy of a type has the ID type@vehicle.
                self._startup_delays_s.get(type_id.partition("@")[0], 0),
            )
            self._type_index_by_id[type_id] = self._type_index_by_parameters.setdefault(
                parameters, len(self._type_index_by_parameters)
            )
        return self._type_index_by_id[type_id]
