"""Computes the median driver, which calibration estimates, and adjusts vehicle types to it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from trafficmbrl.models.physics.state import MIN_HEADWAY_S, VEHICLE_TYPE
from trafficmbrl.models.recording import Recording
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.transfer.calibration.findings import CalibrationFinding

CALIBRATED_PARAMETERS = ("accel", "decel", "headway_s", "startup_delay_s", "min_gap_m")
_MIN_RELATIVE_CHANGE = 0.1  # of the old value; the estimates' own biases are below this
# for parameters that may be near 0
_MIN_REFERENCE_VALUES = {"startup_delay_s": 1.5, "min_gap_m": 3.0}

type DriverParameters = dict[str, float]  # keyed by the fields of VEHICLE_TYPE


def compute_median_driver(recordings: Iterable[Recording]) -> DriverParameters:
    """Return the median of each parameter over the recorded vehicles."""
    type_arrays = [
        recording.drivers[recording.sources["driver"][recording.sources["lane"] != NONE]]
        for recording in recordings
    ]
    vehicle_types = np.concatenate(type_arrays)
    return {
        name: round(float(np.median(vehicle_types[name])), 4) for name in VEHICLE_TYPE.names or ()
    }


def build_driver_finding(
    name: str, source_driver: DriverParameters, estimate: float | None, sample_count: int
) -> CalibrationFinding:
    """Compare the `estimate` of the parameter `name` with its value in `source_driver`."""
    if estimate is None:
        return CalibrationFinding.without_estimate(name, source_driver[name], sample_count)
    min_change = _MIN_RELATIVE_CHANGE * max(source_driver[name], _MIN_REFERENCE_VALUES.get(name, 0))
    clipped = max(estimate, MIN_HEADWAY_S) if name == "headway_s" else estimate
    has_changed = bool(abs(clipped - source_driver[name]) > min_change)
    return CalibrationFinding(
        name, source_driver[name], round(float(estimate), 3), has_changed, sample_count
    )


def adjust_vehicle_types(
    vehicle_types: np.ndarray, median_driver: DriverParameters, changes: Mapping[str, float]
) -> np.ndarray:
    """Return a copy of `vehicle_types`, scaled or shifted to the new medians in `changes`."""
    vehicle_types = vehicle_types.copy()
    for name, new_median in changes.items():
        values = vehicle_types[name]
        if name in ("accel", "decel"):  # low friction doesn't limit a bus that is already below it
            vehicle_types[name] = np.maximum(
                values * new_median / median_driver[name], np.minimum(values, new_median)
            )
        else:
            vehicle_types[name] = (values + new_median - median_driver[name]).clip(0)
    return vehicle_types


def apply_driver_findings(
    recording: Recording, median_driver: DriverParameters, findings: Sequence[CalibrationFinding]
) -> Recording:
    """Return `recording` with its vehicle types adjusted to the findings that have changed."""
    changes = {
        finding.name: finding.after
        for finding in findings
        if finding.has_changed and finding.name in CALIBRATED_PARAMETERS
    }
    vehicle_types = adjust_vehicle_types(recording.drivers, median_driver, changes)
    vehicle_types["headway_s"] = vehicle_types["headway_s"].clip(MIN_HEADWAY_S)
    return replace(recording, drivers=vehicle_types)


def assign_vehicle_types(
    source: Recording, sensed: Recording, rng: np.random.Generator
) -> Recording:
    """Give each arrival in `sensed` a vehicle type, sampled from the same entry in `source`.

    Sensors don't report vehicle types.
    """
    arrivals = sensed.sources.copy()
    source_arrivals = source.sources[source.sources["lane"] != NONE]
    for region, entry in np.unique(arrivals[["region", "entry"]]).tolist():
        mask = (arrivals["region"] == region) & (arrivals["entry"] == entry)
        pool = source_arrivals[
            (source_arrivals["region"] == region) & (source_arrivals["entry"] == entry)
        ]
        sampled = rng.choice(pool if len(pool) else source_arrivals, mask.sum())
        for column in ("driver", "speed_factor"):
            arrivals[column][mask] = sampled[column]
    return replace(sensed, sources=arrivals, drivers=source.drivers)
