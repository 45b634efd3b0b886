"""Pass the true traffic of a running SUMO through the detector model."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from trafficmbrl.backend.jit import compiled
from trafficmbrl.control.stop_line_crossings import StopLineCrossingDetector, Visit, get_visits
from trafficmbrl.settings import Settings
from trafficmbrl.signals.approaches import FAR_M, NONE
from trafficmbrl.signals.detectors.detection import (
    NEW,
    begin_detection,
    count_departure,
    detect_vehicle,
    end_detection,
)
from trafficmbrl.signals.detectors.state import get_detector_view
from trafficmbrl.signals.features import (
    ARRIVING_BINS_S,
    EXIT_LEVEL,
    NEAREST,
    QUEUED,
    QUEUED_BINS_M,
)
from trafficmbrl.signals.observation import accumulate_detection, clear_traffic, finish_observation
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.rules import TimingRules
from trafficmbrl.signals.sensing import DETECTION, Detections
from trafficmbrl.signals.timing import SignalState

_MAX_ACCEL = 3.0
_NOMINAL_SPEED = 10.0
_BIN_SPEEDS = np.repeat([0, _NOMINAL_SPEED], [len(QUEUED_BINS_M), len(ARRIVING_BINS_S)])
_BIN_DISTANCES_M = np.r_[QUEUED_BINS_M, _NOMINAL_SPEED * np.array(ARRIVING_BINS_S)]


class Tracker:
    """Keeps each vehicle's detection status, and detects when it crosses the stop line."""

    def __init__(
        self,
        sumo: Any,
        regions: Sequence[Region],
        settings: Settings,
        rules: TimingRules,
        signals: SignalState,
    ) -> None:
        assert signals.equipment
        self._rules, self._signals = rules, signals
        self._statuses: dict[Visit, int] = {}
        self._crossing_detector = StopLineCrossingDetector()
        seed = settings.sensors.fault_seed
        seed = abs(int(sumo.simulation.getOption("seed"))) if seed is None else seed
        for unit, region in zip(signals.equipment.units, regions, strict=True):
            entropy = seed, zlib.crc32(region.signal.encode())
            unit["rng_state"] = np.random.SeedSequence(entropy).generate_state(1)[0]

    def observe(self, detections: Detections, features: np.ndarray) -> None:
        """Fill `features` [N, M, F] and the masks with what the detectors report."""
        rows, visits = detections.rows, get_visits(detections)
        statuses = np.array([self._statuses.get(visit, NEW) for visit in visits], np.int64)
        interval_s = self._rules.signals["interval_s"][0]
        reach_m = (rows["speed"] + _MAX_ACCEL * interval_s) * interval_s
        crossings = self._crossing_detector.detect_crossings(visits, rows, reach_m)
        exit_levels, closed_gates = detections.exit_levels, detections.closed_gates
        _observe_with_detectors(
            self._rules,
            self._signals,
            statuses,
            crossings,
            rows,
            exit_levels,
            closed_gates,
            features,
        )
        self._statuses = dict(zip(visits, statuses.tolist(), strict=True))


def build_reported_detections(true_detections: Detections, features: np.ndarray) -> Detections:
    """Return an anonymous detection for each non-empty bin of `features`, weighted by its count."""
    counts = features[..., QUEUED:NEAREST]
    regions, movements, bins = np.nonzero(counts)
    rows = np.zeros(len(bins), DETECTION)
    rows["region"], rows["movement"] = regions, movements
    rows["gate"], rows["neighbour_m"], rows["weight"] = NONE, FAR_M, counts[counts != 0]
    rows["distance_m"], rows["speed"] = _BIN_DISTANCES_M[bins], _BIN_SPEEDS[bins]
    has_exit_data = features[..., EXIT_LEVEL].any(axis=1, keepdims=True)
    return Detections(
        [""] * len(rows),
        rows,
        true_detections.exit_levels * has_exit_data,
        true_detections.closed_gates,
    )


@compiled
def _observe_with_detectors(
    rules: TimingRules,
    signals: SignalState,
    statuses: np.ndarray,
    crossings: np.ndarray,
    rows: np.ndarray,
    exit_levels: np.ndarray,
    closed_gates: np.ndarray,
    features: np.ndarray,
) -> None:
    equipment: Any = signals.equipment
    for env_index in range(len(features)):
        clear_traffic(signals, env_index, features[env_index])
        begin_detection(get_detector_view(equipment, env_index, signals.clocks[env_index].region))
        for gate in range(closed_gates.shape[1]):
            signals.gates[env_index, gate].is_red = closed_gates[env_index, gate]
    for index in range(len(crossings)):
        env_index = crossings[index, 0]
        count_departure(
            get_detector_view(equipment, env_index, signals.clocks[env_index].region),
            crossings[index, 1],
        )
    for index in range(len(rows)):
        row = rows[index]
        env_index, env_features, distance_m = row.region, features[row.region], row.distance_m
        if row.lane == NONE:  # a pedestrian, who presses a button
            accumulate_detection(rules, signals, env_index, env_features, row, distance_m)
        else:
            view = get_detector_view(equipment, env_index, signals.clocks[env_index].region)
            statuses[index] = detect_vehicle(
                rules, signals, env_index, view, env_features, statuses[index], row, distance_m
            )
    for env_index in range(len(features)):
        end_detection(equipment, rules, signals, env_index, features[env_index])
        finish_observation(rules, signals, env_index, exit_levels[env_index], features[env_index])
