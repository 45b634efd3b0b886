"""Gives access to a target scenario as to a real network: through sensors, for limited hours."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from trafficmbrl.errors import InputError
from trafficmbrl.models.influence.model import RECORDING_CAPACITY, InfluenceModel
from trafficmbrl.models.recording import Recording, concatenate_recordings
from trafficmbrl.settings import Sensors
from trafficmbrl.signals.region import Region
from trafficmbrl.storage import Arrays
from trafficmbrl.sumo.field_jobs import (
    SensorEpisode,
    StopLineEpisode,
    start_sensor_episode,
    start_stop_line_episode,
)
from trafficmbrl.sumo.jobs import EpisodeJob, start_inspection
from trafficmbrl.sumo.windows import Window
from trafficmbrl.transfer.adaptation.periods import choose_periods
from trafficmbrl.transfer.adaptation.target_data import (
    DRIVER_HOURS,
    TargetData,
    compute_time_loss_s,
    estimate_from_logs,
    estimate_from_observations,
)
from trafficmbrl.transfer.logs.events import DETECTOR_ON, EventLog, Events
from trafficmbrl.transfer.logs.field import FieldData, build_field_data
from trafficmbrl.transfer.logs.writing import build_event_log

MIN_HOURS, MAX_HOURS = 0.01, 1000


class TargetDomain:
    """Runs episodes in the target within a budget of `hours`, and counts them in `used_s`."""

    def __init__(
        self,
        config: Path,
        hours: float,
        source: InfluenceModel,
        seed: int,
        windows: Sequence[Window] = (),
    ) -> None:
        """Replace `source.regions` with the target's, whose speed limits and timings may differ.

        `windows` are those of the source's recordings. The target is observed at the same times.
        """
        self.used_s = 0.0
        self._config, self._source, self._seed = config, source, seed
        self._settings = source.settings
        info = start_inspection(config, source.settings, must_be_trainable=False).result()
        if list(map(_get_topology, info.regions)) != list(map(_get_topology, source.regions)):
            raise InputError(
                f"{config} has other signals or lanes than the run was trained on. A run can be "
                "adapted only to the same network. Train on this one."
            )
        source.regions = info.regions
        self.periods = choose_periods(windows, source.recordings[-1], info, 3600 * hours)
        self._source_windows = windows
        windows_s = sum(window.simulated_s for window in self.periods.windows)
        self._episode_s = min(windows_s or info.duration_s, 3600 * hours)
        self._episode_count = math.floor(3600 * hours / self._episode_s + 1e-9)
        # The first episode, if the budget allows another to compare with it.
        self._reference_episode: SensorEpisode | None = None
        self.evaluation_s = 0.0  # estimated wall-clock duration of `evaluate_policy`

    def collect_data(self, weights: Arrays, rng: np.random.Generator) -> TargetData:
        """Observe the target under the policy `weights`, with only the sensors in the settings."""
        if self._settings.sensors != Sensors():
            field_data = self._collect_logs(weights, rng)
            return estimate_from_logs(self._source, field_data, rng, self._source_windows)
        started_at, has_evaluation = time.monotonic(), self._episode_count > 1
        episode_count = min(self._episode_count - has_evaluation, RECORDING_CAPACITY)
        episodes = [
            self._observe_episode(self._build_job(weights, self._seed + index))
            for index in range(episode_count)
        ]
        if has_evaluation:
            self._reference_episode = episodes[0]
            self.evaluation_s = (time.monotonic() - started_at) / episode_count
        return estimate_from_observations(self._source, episodes, self.periods, rng)

    def record_observations(self, weights: Arrays, temperature: float) -> list[Recording]:
        """Return recordings that include the sensors' features at each decision."""
        settings = self._settings.model_copy(update={"model": "latent"})
        seeds = range(self._seed, self._seed + min(self._episode_count, RECORDING_CAPACITY))
        jobs = (self._build_job(weights, seed) for seed in seeds)
        return [
            self._observe_episode(
                replace(job, settings=settings, temperature=temperature)
            ).recording
            for job in jobs
        ]

    def evaluate_policy(self, weights: Arrays) -> tuple[float, float] | None:
        """Return the time loss in seconds in the reference episode and under the policy `weights`.

        Return None if the budget has no episode left.
        """
        if not self._reference_episode:
            return None
        episode = self._observe_episode(self._build_job(weights, self._seed))
        before_s = compute_time_loss_s(self._reference_episode.recording)
        return before_s, compute_time_loss_s(episode.recording)

    def _build_job(self, weights: Arrays, seed: int) -> EpisodeJob:
        return EpisodeJob(
            self._config, self._settings, seed, weights, max_duration_s=self._episode_s
        )

    def _observe_episode(self, job: EpisodeJob) -> SensorEpisode:
        """Return the recording of all windows, with the trajectories of the last, the busiest."""
        parts: list[SensorEpisode] = [
            start_sensor_episode(part).result() for part in self._split_job(job)
        ]
        duration_s = sum(part.duration_s for part in parts)
        self.used_s += duration_s
        recording = concatenate_recordings([part.recording for part in parts])
        return replace(parts[-1], recording=recording, duration_s=duration_s)

    def _split_job(self, job: EpisodeJob) -> list[EpisodeJob]:
        """Return one job for each window."""
        return [replace(job, windows=(window,)) for window in self.periods.windows] or [job]

    def _collect_logs(self, weights: Arrays, rng: np.random.Generator) -> FieldData:
        """Return the logs of a loop at each stop line, with the sensor settings' fault rates."""
        sensors, regions = self._settings.sensors, self._source.regions
        episodes: list[StopLineEpisode] = []
        if sensors.kind == "connected" or sensors.count_noise:  # no usable counts or headways
            return build_field_data(EventLog({}, 0, 0, Counter()), [])
        for seed in range(self._seed, self._seed + self._episode_count):
            if self.used_s >= 3600 * DRIVER_HOURS:
                break
            for job in self._split_job(self._build_job(weights, seed)):
                episodes.append(_shift_to_zero(start_stop_line_episode(job, regions).result()))
                self.used_s += episodes[-1].duration_s
        log, detectors = build_event_log(episodes, regions)
        for name, keys in log.signals.items():
            log.signals[name] = _drop_detections(keys, sensors.missed_share, rng)
        failure_probability = sensors.dead_share + sensors.stuck_share
        return build_field_data(
            log, [detector for detector in detectors if rng.random() >= failure_probability]
        )


def _shift_to_zero(stop_lines: StopLineEpisode) -> StopLineEpisode:
    """Return a copy that begins at 0 s, so that windows follow each other in a log."""
    steps = stop_lines.vehicle_steps.copy()
    steps["time_s"] -= stop_lines.begin_s
    return replace(stop_lines, vehicle_steps=steps, begin_s=0)


def _drop_detections(keys: np.ndarray, probability: float, rng: np.random.Generator) -> np.ndarray:
    """Drop each detector-on event with `probability`. The unmatched off event has no effect."""
    is_on = Events.unpack(keys).codes == DETECTOR_ON
    return keys[~is_on | (rng.random(len(keys)) >= probability)]


def _get_topology(region: Region) -> object:
    """Return the parts of `region` that recordings refer to by index."""
    lanes = [lane.id for lane in region.lanes]
    approaches = [replace(approach, is_fed_by_signal=False) for approach in region.approaches]
    return (
        region.signal,
        lanes,
        approaches,
        region.entry_count,
        len(region.exits),
        len(region.gates),
    )
