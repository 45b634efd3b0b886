"""Computes when simulated vehicles occupy a loop detector, for SUMO and the local models alike."""

import numpy as np

from trafficmbrl.transfer.logs.detectors import Detector
from trafficmbrl.transfer.logs.excerpts import Spans

_MERGE_TOLERANCE_S = 0.01


def compute_occupancy(steps: np.ndarray, loop: Detector, step_s: float) -> Spans:
    """Return the spans in which `loop` is occupied.

    `steps` are the VEHICLE_STEP records of its lane, each at a constant speed for `step_s`.
    """
    moved_m = np.maximum(steps["moved_m"], 1e-9)
    entering = (steps["position_m"] - loop.distance_m - loop.length_m) / moved_m
    leaving = (steps["position_m"] + steps["length_m"] - loop.distance_m) / moved_m
    is_on_loop = (entering < 1) & (leaving > 0)
    times_s = steps["time_s"][is_on_loop]
    begins_s = np.sort(times_s + step_s * entering[is_on_loop].clip(0))
    ends_s = np.sort(times_s + step_s * leaving[is_on_loop].clip(max=1))
    is_first = begins_s > np.r_[-np.inf, ends_s[:-1]] + _MERGE_TOLERANCE_S
    return Spans(begins_s[is_first], ends_s[np.roll(is_first, -1)])
