"""Fits local models of the target to its sensor observations or event logs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.models.recording import Recording, select_steps
from trafficmbrl.storage import Arrays
from trafficmbrl.sumo.field_jobs import SensorEpisode
from trafficmbrl.sumo.windows import Window, covers_scenario
from trafficmbrl.training.physics_rollouts import fit_headway_level
from trafficmbrl.transfer.adaptation.periods import Periods, select_peak
from trafficmbrl.transfer.calibration.demand import (
    MIN_COUNTED_S,
    compare_demand,
    count_logged_streams,
    count_sensed_streams,
    extrapolate_counts,
    scale_recording,
    select_usable_counts,
)
from trafficmbrl.transfer.calibration.discharge import estimate_driver_from_discharge
from trafficmbrl.transfer.calibration.drivers import (
    apply_driver_findings,
    assign_vehicle_types,
    compute_median_driver,
)
from trafficmbrl.transfer.calibration.findings import CalibrationFinding
from trafficmbrl.transfer.calibration.trajectories import estimate_driver_from_trajectories
from trafficmbrl.transfer.logs.field import FieldData

TIME_LOSS = "time_loss_s"
_DEMAND_HOURS, DRIVER_HOURS = 1, 6  # length of the peak excerpts of each signal's log
_TIME_LOSS_RATIO_THRESHOLD = 1.2  # relative to the largest time loss in the run's recordings


@dataclass(frozen=True)
class TargetData:
    """The calibration findings, and the recordings to which the target's models are fitted."""

    findings: list[CalibrationFinding]
    recordings: list[Recording]
    is_sensed: bool = False  # if False, they are modified copies of the source run's recordings


def estimate_from_observations(
    source: InfluenceModel,
    episodes: Sequence[SensorEpisode],
    periods: Periods,
    rng: np.random.Generator,
) -> TargetData:
    """Estimate the target's drivers, demand and time loss from the observed `episodes`."""
    source_driver, first_episode = compute_median_driver(source.recordings), episodes[0]
    findings = estimate_driver_from_trajectories(
        first_episode.trajectory_samples, first_episode.indications, source.regions, source_driver
    )
    if first_episode.step_s != 1:  # these estimates assume a speed update once a second
        findings = [
            CalibrationFinding.without_estimate(finding.name, finding.before)
            if finding.name in ("decel", "headway_s")
            else finding
            for finding in findings
        ]
    recordings = [episode.recording for episode in episodes]
    expected = [select_steps(recording, periods.source_steps) for recording in source.recordings]
    observed = [select_steps(recording, periods.target_steps) for recording in recordings]
    findings += compare_demand(
        count_sensed_streams(observed, source.regions), expected, source.regions
    )
    is_sensed = first_episode.duration_s >= MIN_COUNTED_S and all(
        len(recording.sources) for recording in recordings
    )
    if is_sensed:
        findings.append(_compare_time_loss(expected, observed))
        recordings = [
            assign_vehicle_types(source.recordings[-1], recording, rng) for recording in recordings
        ]
    base_recordings = recordings if is_sensed else source.recordings
    return TargetData(
        findings,
        [
            apply_driver_findings(recording, source_driver, findings)
            for recording in base_recordings
        ],
        is_sensed,
    )


def estimate_from_logs(
    source: InfluenceModel,
    data: FieldData,
    rng: np.random.Generator,
    windows: Sequence[Window] = (),
) -> TargetData:
    """Estimate the target's drivers and demand from event logs.

    The logs' peak is compared with that of the source's recordings, which consist of `windows`.
    """
    regions, recordings = source.regions, list(source.recordings)
    source_driver = compute_median_driver(recordings)
    driver_excerpts = data.extract_peak_excerpts(DRIVER_HOURS)
    scaled_recording = scale_recording(
        select_usable_counts(count_logged_streams(data, driver_excerpts, regions), recordings),
        recordings[-1],
        rng,
    )
    findings = estimate_driver_from_discharge(
        data, driver_excerpts, regions, source.settings, scaled_recording, source_driver
    )
    peak_s = 3600.0 * _DEMAND_HOURS
    if windows and not covers_scenario(windows):
        peak_s = min(max(windows[-1].end_s - windows[-1].start_s, MIN_COUNTED_S), peak_s)
    excerpts = data.extract_peak_excerpts(peak_s / 3600)
    logged_s = max([MIN_COUNTED_S, *(excerpt.duration_s for excerpt in excerpts.values())])
    peaks = [select_peak(recording, windows, logged_s) for recording in recordings]
    counts = select_usable_counts(count_logged_streams(data, excerpts, regions), peaks)
    demand_findings = compare_demand(counts, peaks, regions)
    if any(finding.has_changed for finding in demand_findings):
        counts = extrapolate_counts(counts, peaks, recordings)
        recordings = [scale_recording(counts, recording, rng) for recording in recordings]
    return TargetData(
        findings + demand_findings,
        [apply_driver_findings(recording, source_driver, findings) for recording in recordings],
    )


def fit_target_model(
    source: InfluenceModel, data: TargetData, weights: Arrays, rng: np.random.Generator
) -> InfluenceModel:
    """Return a model fitted to `data`, which was collected under the policy `weights`."""
    # Only the physics model has drivers to calibrate.
    model = InfluenceModel(source.regions, source.settings.model_copy(update={"model": "physics"}))
    *earlier, last = data.recordings
    for recording in earlier:
        model.add(recording)
    model.refit(last, rng)
    model.headway_levels[:] = (
        fit_headway_level(model, weights, last) if data.is_sensed else source.headway_levels
    )
    return model


def compute_time_loss_s(recording: Recording) -> float:
    """Return the mean time loss within a signal's sensor range, per vehicle that passes it."""
    history = recording.history
    return float(
        history["time_loss"].sum() * recording.interval_s / max(history["passed"].sum(), 1)
    )


def _compare_time_loss(
    source: Sequence[Recording], target: Sequence[Recording]
) -> CalibrationFinding:
    """Compare time losses, to detect a change that no other finding covers (a blocked lane)."""
    before_s, after_s = min(map(compute_time_loss_s, source)), min(map(compute_time_loss_s, target))
    passed_count = sum(int(recording.history["passed"].sum()) for recording in target)
    is_worse = after_s > _TIME_LOSS_RATIO_THRESHOLD * max(map(compute_time_loss_s, source))
    return CalibrationFinding(
        TIME_LOSS, round(before_s, 2), round(after_s, 2), is_worse, passed_count
    )
