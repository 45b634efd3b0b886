"""Runs episodes that return only what field equipment could measure: see `field_jobs`."""

from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import libsumo
import numpy as np

from trafficmbrl.control.controller import Controller
from trafficmbrl.control.driver import SignalDriver
from trafficmbrl.settings import Settings
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.indications import LETTERS, RED, YELLOW
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.sensing import Detections, Sensor
from trafficmbrl.sumo.episode import build_controller
from trafficmbrl.sumo.field_jobs import (
    MAX_TRAJECTORY_SAMPLES,
    NEAR_LINE_M,
    TRAJECTORY_SAMPLE,
    VEHICLE_STEP,
    SensorEpisode,
    StopLineEpisode,
)
from trafficmbrl.sumo.jobs import EpisodeJob
from trafficmbrl.sumo.recorder import Recorder
from trafficmbrl.sumo.simulation import TOLERANCE_S, Simulation

_INDICATIONS = {letter: code for code, letter in enumerate(LETTERS)} | {"Y": YELLOW, "u": RED}


def run_sensor_episode(output_directory: Path, job: EpisodeJob) -> SensorEpisode:
    """Run `job`, recording each decision step and sampling the trajectories every second."""
    simulation, controller, step_count = _start_episode(output_directory, job)
    assert controller.driver
    sampler = _SensorSampler(controller.driver.regions, job.settings)
    recorder = _SensorRecorder(controller.driver, job.settings.model == "latent")
    simulation.run(
        controller.step,
        before_control=[sampler.record_step],
        on_decision=[recorder.record_step],
        until=lambda: simulation.step_count == step_count,
    )
    libsumo.close()
    recording = recorder.build_recording(
        job.seed, simulation.is_full_episode(simulation.window.end_s)
    )
    return SensorEpisode(
        recording=recording.resample(job.settings.decision_interval_s),
        trajectory_samples=np.concatenate(sampler.samples),
        indications=np.stack(sampler.indications),
        duration_s=step_count * simulation.step_s,
        step_s=simulation.step_s,
    )


def run_stop_line_episode(
    output_directory: Path, job: EpisodeJob, regions: Sequence[Region]
) -> StopLineEpisode:
    """Run `job`, and record every simulation step at the stop lines of `regions`."""
    simulation, controller, step_count = _start_episode(output_directory, job)
    log = _StopLineLog(regions, simulation.begin_s, simulation.step_s)
    simulation.run(
        controller.step,
        after_step=[log.record_step],
        until=lambda: simulation.step_count == step_count,
    )
    libsumo.close()
    return StopLineEpisode(
        np.concatenate(log.vehicle_steps),
        np.stack(log.indications),
        simulation.begin_s,
        simulation.step_s,
    )


def _start_episode(output_directory: Path, job: EpisodeJob) -> tuple[Simulation, Controller, int]:
    """Return the simulation, attached controller and step count of a job of at most one window.

    The step count is rounded down so as not to exceed a target's budget of hours.
    """
    (window,) = job.windows or (None,)
    simulation = Simulation(
        job.config, job.seed, output_directory, window=window, max_duration_s=job.max_duration_s
    )
    controller = build_controller(job)
    controller.attach(libsumo)
    step_count = max(int(simulation.window.simulated_s / simulation.step_s + 1e-6), 1)
    return simulation, controller, step_count


def _read_indications(regions: Sequence[Region]) -> np.ndarray:
    """Return the indications [regions, movements] shown during the step that has just ended."""
    indications = np.zeros((len(regions), max(len(r.movements) for r in regions)), np.int8)
    for row, region in zip(indications, regions, strict=True):
        state = libsumo.trafficlight.getRedYellowGreenState(region.signal)
        row[: len(region.movements)] = [_INDICATIONS[state[m.links[0]]] for m in region.movements]
    return indications


class _SensorSampler:
    """Samples every second, since decisions may be too far apart to resolve queue discharge."""

    def __init__(self, regions: Sequence[Region], settings: Settings) -> None:
        self.samples = [np.zeros(0, TRAJECTORY_SAMPLE)]
        self.indications: list[np.ndarray] = []
        self._regions, self._sensor = regions, Sensor(libsumo, regions, settings)
        self._vehicle_indices: dict[str, int] = {}
        self._sample_count = 0

    def record_step(self, elapsed_s: float) -> None:
        """Add a TRAJECTORY_SAMPLE for each vehicle on a region's lanes, if a second is due."""
        second = len(self.indications)
        if elapsed_s + TOLERANCE_S < second or self._sample_count >= MAX_TRAJECTORY_SAMPLES:
            return
        detections, indices = self._sensor.read_detections(), self._vehicle_indices
        rows, samples = detections.rows, np.zeros(len(detections.rows), TRAJECTORY_SAMPLE)
        samples["second"] = second
        samples["vehicle"] = [indices.setdefault(name, len(indices)) for name in detections.ids]
        for column in ("region", "lane", "movement", "distance_m", "speed"):
            samples[column] = rows[column]
        self.samples.append(samples[(rows["lane"] != NONE) & (rows["gate"] == NONE)])
        self.indications.append(_read_indications(self._regions))
        self._sample_count += len(self.samples[-1])


class _SensorRecorder(Recorder):
    """A recorder that has access only to SUMO's clock, so it cannot query a vehicle."""

    def __init__(self, driver: SignalDriver, records_frames: bool) -> None:
        clock = SimpleNamespace(getTime=libsumo.simulation.getTime)
        super().__init__(SimpleNamespace(simulation=clock), driver, records_frames)
        shape = len(driver.regions), max(len(region.lanes) for region in driver.regions)
        self._lane_limits, self._movement_limits = (
            np.ones(shape),
            np.ones(driver.signals.lights.shape),
        )
        for index, region in enumerate(driver.regions):
            for limits, parts in (
                (self._lane_limits, region.lanes),
                (self._movement_limits, region.movements),
            ):
                limits[index, : len(parts)] = [part.speed_limit for part in parts]

    def _compute_time_loss_rates(self, detections: Detections) -> np.ndarray:
        rows = detections.rows
        limits = np.where(
            rows["distance_m"] < 0,
            self._movement_limits[rows["region"], rows["movement"]],
            self._lane_limits[rows["region"], rows["lane"]],
        )
        return (1 - rows["speed"] / np.maximum(limits, 0.01)).clip(0)

    def _build_arrival(self, vehicle_id: str, detection: tuple[Any, ...]) -> tuple[Any, ...]:
        region, entry, lane, movement, *_, weight, distance_m, speed = detection
        step = len(self._metrics.steps)
        return step, region, entry, lane, movement, 0, distance_m, speed, 1.0, weight


class _StopLineLog:
    """Tracks vehicles by odometer, since a loop detector or a bus can be longer than a lane."""

    def __init__(self, regions: Sequence[Region], begin_s: float, step_s: float) -> None:
        self.vehicle_steps: list[np.ndarray] = []
        self.indications: list[np.ndarray] = []
        self._regions, self._begin_s, self._step_s = regions, begin_s, step_s
        self._location_by_link = {
            (region.signal, link): (index, movement.lane)
            for index, region in enumerate(regions)
            for movement in region.movements
            for link in (() if movement.is_crossing else movement.links)
        }
        # By vehicle ID and region index: the lane, and the odometer reading at the stop line.
        self._stop_lines: dict[tuple[str, int], tuple[int, float]] = {}
        self._odometers_m: dict[str, float] = {}

    def record_step(self, _elapsed_s: float) -> None:
        """Add the indications and the VEHICLE_STEP records of the step that has just ended."""
        time_s = self._begin_s + len(self.indications) * self._step_s
        self.indications.append(_read_indications(self._regions))
        vehicle, previous_m, rows = libsumo.vehicle, self._odometers_m, []
        self._odometers_m = {
            vehicle_id: vehicle.getDistance(vehicle_id) for vehicle_id in vehicle.getIDList()
        }
        for (vehicle_id, region), (lane, line_m) in list(self._stop_lines.items()):
            position_m = line_m - previous_m[vehicle_id]
            if vehicle_id in self._odometers_m and position_m > -(
                length_m := vehicle.getLength(vehicle_id)
            ):
                moved_m = self._odometers_m[vehicle_id] - previous_m[vehicle_id]
                if position_m - moved_m < NEAR_LINE_M:
                    rows.append((time_s, region, lane, position_m, moved_m, length_m))
            else:
                del self._stop_lines[vehicle_id, region]
        for vehicle_id, odometer_m in self._odometers_m.items():
            lookahead_m = 2 * NEAR_LINE_M + self._step_s * vehicle.getSpeed(vehicle_id)
            for signal, link, distance_m, _ in reversed(vehicle.getNextTLS(vehicle_id)):
                if distance_m < lookahead_m and (
                    location := self._location_by_link.get((signal, link))
                ):
                    self._stop_lines[vehicle_id, location[0]] = location[1], odometer_m + distance_m
        self.vehicle_steps.append(np.array(rows, VEHICLE_STEP))
