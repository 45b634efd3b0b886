"""Defines the job and the result of a measured episode."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trafficmbrl.scenario.network import Signal
from trafficmbrl.settings import Settings
from trafficmbrl.signals.region import Region
from trafficmbrl.storage import Arrays
from trafficmbrl.sumo.gridlock import Gridlock
from trafficmbrl.sumo.windows import Window


@dataclass(frozen=True)
class ControllerFactory:
    """How to construct an episode's controller. The default runs the scenario's programs."""

    programs: str = ""  # an additional file's text, whose programs replace the scenario's
    weights: Arrays | None = None  # of a trained policy
    left_to_plan: tuple[str, ...] = ()  # IDs of the signals that fall back to their program
    factory: str = ""  # `module:name` or `file.py:name`, called with settings and `parameters`
    parameters: dict[str, Any] = field(default_factory=dict)

    @property
    def source(self) -> str:
        return self.factory.rpartition(":")[0]

    @property
    def name(self) -> str:
        return self.factory.rpartition(":")[2]

    @property
    def file(self) -> Path | None:
        """The factory's file, or None if the factory is in an importable module."""
        return Path(self.source) if self.source.endswith(".py") else None


@dataclass(frozen=True)
class ReplayWindow:
    """The window of an episode in which trajectories are recorded."""

    from_s: float  # since the episode's begin
    seconds: int
    corridor: dict[str, float]  # by edge: the distance along the corridor at which it starts, in m


@dataclass(frozen=True)
class MeasuredJob:
    """The arguments of one measured episode."""

    config: Path
    settings: Settings
    control: ControllerFactory
    seed: int
    duration_s: float
    signals: tuple[Signal, ...]  # those under control, with the scenario's own programs
    regions: list[Region]
    options: tuple[str, ...] = ()  # for SUMO
    additional_files: str = ""  # the scenario's own
    window: Window | None = None  # If set, only its delay and the violations are measured.
    replay_window: ReplayWindow | None = None
    calibrator_scale: float = 1  # the factor on calibrators' flows


@dataclass(frozen=True)
class MeasuredEpisode:
    """The result of a measured episode. Cached episodes store it by these field names.

    Every field but `film` can be stored as JSON.
    """

    measures: dict[str, float | None]  # metrics by name; see results.evaluation
    violations: dict[str, int]
    by_signal: list[dict[str, Any]] = field(default_factory=list)
    by_movement: list[dict[str, Any]] = field(default_factory=list)
    queues: list[tuple[float, int, int]] = field(default_factory=list)  # time, halted, pending
    switches: dict[str, list[tuple[float, str]]] = field(default_factory=dict)  # in the replay
    film: Arrays = field(default_factory=dict)  # the trajectories, from TrajectoryRecorder
    violations_by_signal: dict[str, dict[str, int]] = field(default_factory=dict)
    window_result: dict[str, Any] = field(default_factory=dict)  # the fields of a WindowResult
    gridlocks: list[Gridlock] = field(default_factory=list)
    sensing: dict[str, Any] = field(default_factory=dict)  # see controllers.get_sensing
    time_to_teleport_s: float | None = None  # None if halted vehicles are never teleported
