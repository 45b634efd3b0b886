"""Traffic metrics per region and step, computed identically in SUMO and in the local models."""

import numpy as np

from trafficmbrl.backend.jit import define_record
from trafficmbrl.signals.features import ARRIVING, GREEN, QUEUED

# The field names are tensor names in stored recordings.
STEP_METRICS = define_record(
    action="i1",  # the selected phase
    is_jammed="i1",  # SUMO only: an exit is blocked, or a queue spills back toward another signal
    passed="i2",  # vehicles that crossed the stop line since the last step
    saturated="i2",  # movements that were discharging a queue at the last step, and are still green
    discharged="i2",  # vehicles that crossed the stop line on the saturated movements
    queued="f4",
    time_loss="f4",  # in seconds per second
)
_MIN_SATURATED_QUEUE = 2  # vehicles


class MetricsRecorder:
    """Accumulates one [N] STEP_METRICS row per step, for N regions."""

    def __init__(self) -> None:
        self.steps: list[np.ndarray] = []
        self._was_saturated: np.ndarray | bool = False

    def record_step(
        self, features: np.ndarray, passed: np.ndarray, time_loss: np.ndarray
    ) -> np.ndarray:
        """Append a row computed from `features` [N, M, F], `passed` [N, M] and `time_loss` [N].

        Return the row, so that the caller can fill the columns that only SUMO provides.
        """
        queued, is_green = features[..., QUEUED:ARRIVING].sum(axis=2), features[..., GREEN] > 0
        saturated = self._was_saturated & is_green
        self._was_saturated = (passed > 0) & is_green & (queued >= _MIN_SATURATED_QUEUE)
        row = np.zeros(len(features), STEP_METRICS)
        row["passed"], row["discharged"] = passed.sum(axis=1), (passed * saturated).sum(axis=1)
        row["saturated"], row["queued"] = saturated.sum(axis=1), queued.sum(axis=1)
        row["time_loss"] = time_loss
        self.steps.append(row)
        return row
