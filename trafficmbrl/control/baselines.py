"""Provide classical controllers, with the same sensors and timing rules as a trained one."""

from typing import Any

import numpy as np

from trafficmbrl.control.driver import SignalDriver
from trafficmbrl.control.safe import SafeController
from trafficmbrl.policies.layout import POOLING_SCALE, Layout
from trafficmbrl.policies.phase_scorer import compute_heuristic_logits
from trafficmbrl.settings import Settings
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.features import GREEN
from trafficmbrl.signals.sensing import Detections

_TIE_BREAK_BONUS = 1e-3  # for the current phase
_PROTECTION_WEIGHT = 0.05  # of two phases that serve the same vehicles, prefers the protected one
_MAX_TAIL_LENGTH = 5  # vehicles; a longer platoon may be cut
_NEVER_S = 1e9


class _ScoringController(SafeController):
    """Selects the legal phase with the highest score, once a green has lasted `hold_s`."""

    def __init__(self, settings: Settings, hold_s: float = 0) -> None:
        super().__init__(settings)
        self._hold_s = hold_s

    def attach(self, sumo: Any) -> None:
        super().attach(sumo)
        if self.driver:
            self._layout = Layout.from_regions(self.driver.regions, self.driver.rules.colours)
            self._initialize_state(self.driver)

    def choose(self, driver: SignalDriver, sightings: Detections) -> np.ndarray:
        clocks, masks = driver.signals.clocks, driver.signals.masks
        current = np.eye(masks.shape[1], dtype=np.float32)[clocks["phase"]]
        is_held = clocks["now_s"] - clocks["green_at_s"] < self._hold_s
        scores = self._compute_scores(driver, sightings, current) + _TIE_BREAK_BONUS * current
        scores = np.where(is_held[:, None] & (current > 0), np.inf, scores)
        return np.where(masks, scores, -np.inf).argmax(axis=1)

    def _initialize_state(self, driver: SignalDriver) -> None:
        """Create any state that the controller keeps between decisions."""

    def _compute_scores(
        self, driver: SignalDriver, detections: Detections, current: np.ndarray
    ) -> np.ndarray:
        """Return the scores [N, P], given the one-hot `current` phase [N, P]."""
        raise NotImplementedError

    def _sum_by_phase(self, by_movement: np.ndarray) -> np.ndarray:
        served = (
            np.einsum("npm,nm->np", self._layout.phase_movement_matrix[:, :-1], by_movement)
            / POOLING_SCALE
        )
        return served[:, 0::2] + _PROTECTION_WEIGHT * served[:, 1::2]


def _count_vehicles_within(
    driver: SignalDriver, detections: Detections, range_m: float
) -> np.ndarray:
    """Return [regions, movements]: the weighted count within `range_m` of the stop line."""
    rows = detections.rows
    rows = rows[
        (rows["gate"] == NONE) & (rows["distance_m"] >= 0) & (rows["distance_m"] <= range_m)
    ]
    counts = np.zeros(driver.signals.lights.shape)
    np.add.at(counts, (rows["region"], rows["movement"]), rows["weight"])
    return counts


class Heuristic(_ScoringController):
    """Scores phases with the heuristic that a policy learns to correct."""

    def __init__(self, settings: Settings, hold_s: float, keep_bonus: float) -> None:
        super().__init__(settings, hold_s)
        self._keep_bonus = keep_bonus

    def _compute_scores(
        self, driver: SignalDriver, detections: Detections, current: np.ndarray
    ) -> np.ndarray:
        return compute_heuristic_logits(driver.features, self._layout, current, self._keep_bonus)


class MaxPressure(_ScoringController):
    """Scores a phase by the vehicles it serves, less those halted downstream (Varaiya, 2013)."""

    def __init__(
        self, settings: Settings, hold_s: float, range_m: float, downstream_weight: float
    ) -> None:
        super().__init__(settings, hold_s)
        self._range_m, self._downstream_weight = range_m, downstream_weight

    def _initialize_state(self, driver: SignalDriver) -> None:
        self._exits = [
            [region_exit.lanes for region_exit in region.exits] for region in driver.regions
        ]
        self._downstream_counts = np.zeros((len(self._exits), max(map(len, self._exits))))

    def _compute_scores(
        self, driver: SignalDriver, detections: Detections, current: np.ndarray
    ) -> np.ndarray:
        count_halted = self._sumo.lane.getLastStepHaltingNumber
        for row, exits in zip(self._downstream_counts, self._exits, strict=True):
            row[: len(exits)] = [sum(map(count_halted, lanes)) / len(lanes) for lanes in exits]
        downstream = np.take_along_axis(
            self._downstream_counts, driver.rules.movements["leaves_by"], 1
        )
        pressure = (
            _count_vehicles_within(driver, detections, self._range_m)
            - self._downstream_weight * downstream
        )
        return self._sum_by_phase(pressure.clip(0))


class SelfOrganising(_ScoringController):
    """Serves a red once its accumulated wait exceeds `threshold_s` (SOTL; Gershenson, 2005).

    It doesn't cut off the tail of a platoon, and it ends a green that no vehicle is using.
    """

    def __init__(
        self, settings: Settings, hold_s: float, threshold_s: float, tail_m: float, range_m: float
    ) -> None:
        super().__init__(settings, hold_s)
        self._threshold_s, self._tail_m, self._range_m = threshold_s, tail_m, range_m

    def _initialize_state(self, driver: SignalDriver) -> None:
        self._accumulated_wait_s = np.zeros(driver.signals.lights.shape)

    def _compute_scores(
        self, driver: SignalDriver, detections: Detections, current: np.ndarray
    ) -> np.ndarray:
        is_green, near_counts = (
            driver.features[..., GREEN] > 0,
            _count_vehicles_within(driver, detections, self._range_m),
        )
        self._accumulated_wait_s = np.where(
            is_green, 0, self._accumulated_wait_s + near_counts * driver.interval_s
        )
        phase_waits_s = self._sum_by_phase(self._accumulated_wait_s)
        tail_counts = (_count_vehicles_within(driver, detections, self._tail_m) * is_green).sum(
            axis=1
        )
        is_tail = (tail_counts > 0) & (tail_counts <= _MAX_TAIL_LENGTH)
        is_unused = (near_counts * is_green).sum(axis=1) == 0
        keep_scores = np.where(is_tail, _NEVER_S, np.where(is_unused, 0, self._threshold_s))
        return np.where(current > 0, keep_scores[:, None], phase_waits_s)
