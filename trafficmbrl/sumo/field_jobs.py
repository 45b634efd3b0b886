"""Starts episodes that return only what field equipment could measure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trafficmbrl.backend.jit import define_record
from trafficmbrl.models.recording import Recording
from trafficmbrl.signals.region import Region
from trafficmbrl.sumo.jobs import EpisodeJob
from trafficmbrl.sumo.process import SumoProcess

NEAR_LINE_M = 10.0  # vehicle steps are recorded within this distance of a stop line, on each side
MAX_TRAJECTORY_SAMPLES = 2_000_000  # per episode; enough to calibrate the vehicle types

TRAJECTORY_SAMPLE = define_record(  # one vehicle in one second, as the sensors report it
    second="i4", vehicle="i4", region="i2", lane="i2", movement="i2", distance_m="f4", speed="f4"
)
# One vehicle's step near a stop line. `env_index` is the index of the region or environment, and
# `position_m` is the distance to the stop line at the start of the step.
VEHICLE_STEP = define_record(
    time_s="f8", env_index="i4", lane="i4", position_m="f4", moved_m="f4", length_m="f4"
)


@dataclass(frozen=True)
class SensorEpisode:
    """What the sensors reported during one episode."""

    recording: Recording  # without vehicle types, which sensors cannot measure
    trajectory_samples: np.ndarray  # TRAJECTORY_SAMPLE
    indications: np.ndarray  # [seconds, regions, movements], as shown up to each sample
    duration_s: float
    step_s: float


@dataclass(frozen=True)
class StopLineEpisode:
    """The indications, and the vehicle steps near the stop lines, of one episode."""

    vehicle_steps: np.ndarray  # VEHICLE_STEP, with the region's index in `env_index`
    indications: np.ndarray  # [steps, regions, movements]
    begin_s: float
    step_s: float

    @property
    def duration_s(self) -> float:
        return len(self.indications) * self.step_s


def start_sensor_episode(job: EpisodeJob) -> SumoProcess:
    """Start a process whose result is a `SensorEpisode`. `job.weights` is required."""
    return SumoProcess(
        "observing:run_sensor_episode", (job,), job.config, job.settings.sumo_timeout_s
    )


def start_stop_line_episode(job: EpisodeJob, regions: Sequence[Region]) -> SumoProcess:
    """Start a process whose result is a `StopLineEpisode`."""
    timeout_s = job.settings.sumo_timeout_s
    return SumoProcess("observing:run_stop_line_episode", (job, regions), job.config, timeout_s)
