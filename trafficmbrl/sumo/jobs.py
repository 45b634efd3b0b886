"""Defines the jobs that a SUMO process runs, and their results."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from trafficmbrl.backend.machine import get_usable_core_count
from trafficmbrl.errors import InputError
from trafficmbrl.sumo.process import SumoProcess

if TYPE_CHECKING:
    from trafficmbrl.models.recording import Recording
    from trafficmbrl.scenario.departures import DemandProfile
    from trafficmbrl.scenario.network import Signal
    from trafficmbrl.settings import Settings
    from trafficmbrl.signals.region import Region
    from trafficmbrl.storage import Arrays
    from trafficmbrl.sumo.gridlock import Gridlock
    from trafficmbrl.sumo.measuring.records import ControllerFactory, MeasuredJob
    from trafficmbrl.sumo.windows import Window, WindowResult

# Users evaluate on small seeds, so training and tuning start far above them.
FIRST_SUMO_SEED = 1_000_000


@dataclass(frozen=True)
class ScenarioInfo:
    """The result of loading a scenario once, without simulating it."""

    regions: list[Region]
    left_alone: dict[str, str]  # the uncontrolled signals' IDs, each with the reason
    begin_s: float
    duration_s: float
    interval_s: float  # between decisions, in whole SUMO steps
    scale: float  # SUMO's factor on the demand
    routing: dict[str, str]  # SUMO's options that its router needs too
    signals: tuple[Signal, ...]  # one for each region
    demand: DemandProfile


@dataclass(frozen=True)
class EpisodeJob:
    """The arguments of one episode."""

    config: Path
    settings: Settings
    seed: int
    weights: Arrays | None  # None runs the scenario's own plan
    records: bool = False  # whether the result includes a Recording
    max_duration_s: float = float("inf")  # from the scenario's begin, if there are no windows
    max_wall_s: float = float("inf")  # wall-clock timeout on the simulation steps
    left_to_plan: tuple[str, ...] = ()  # IDs of the signals that fall back to their program
    temperature: float = 0  # if positive, actions are sampled; training uses 1
    windows: tuple[Window, ...] = ()  # simulated in this order
    predicts_timeout: bool = False  # whether to stop once the rate so far would exceed max_wall_s


@dataclass(frozen=True)
class Episode:
    """The result of a job. With windows, the means are estimates for the whole scenario."""

    delay_s: float  # mean time loss and wait to depart, over every vehicle due to depart
    entry_wait_s: float  # the part of it that is spent waiting to depart
    vehicle_count: int
    duration_s: float  # simulated, with any warm-ups
    cpu_s: float  # without the compilation of kernels
    recording: Recording | None
    table_share: float = 0  # the fraction of table hits among decisions with several legal actions
    cut_after_s: float | None = None  # wall-clock seconds of stepping, if it timed out
    window_results: tuple[WindowResult, ...] = ()  # of the windows that it reached
    gridlocks: tuple[Gridlock, ...] = ()


def start_inspection(
    config: Path, settings: Settings, must_be_trainable: bool = True
) -> SumoProcess:
    """Start a process whose result is a `ScenarioInfo`. SUMO's errors raise `InputError`."""
    return _start_inspection(config, settings, must_be_trainable, True)


@contextmanager
def inspect_scenarios(configs: Sequence[Path], settings: Settings) -> Iterator[list[ScenarioInfo]]:
    """Inspect the scenarios while the `with` block runs, and fill the yielded list when it ends.

    Each signal that `settings` names must be in at least one of the scenarios.
    """
    infos: list[ScenarioInfo] = []
    pending = (_start_inspection(config, settings, True, len(configs) == 1) for config in configs)
    running = deque(islice(pending, get_usable_core_count()))
    try:
        yield infos
        while running:
            infos.append(running.popleft().result())
            running.extend(islice(pending, 1))
    finally:
        for process in running:
            process.stop()
    signal_ids = [
        name for info in infos for name in (*info.left_alone, *(s.id for s in info.signals))
    ]
    settings.validate_signal_names(signal_ids, "every scenario")


def _start_inspection(
    config: Path, settings: Settings, must_be_trainable: bool, is_only_scenario: bool
) -> SumoProcess:
    arguments = config, settings, must_be_trainable, is_only_scenario
    return SumoProcess(
        "inspection:inspect_scenario", arguments, config, settings.sumo_timeout_s, InputError
    )


def start_episode(job: EpisodeJob) -> SumoProcess:
    """Start a process whose result is an `Episode`."""
    return SumoProcess("episode:run_episode", (job,), job.config, job.settings.sumo_timeout_s)


def start_measured_episode(job: MeasuredJob) -> SumoProcess:
    """Start a process whose result is a `MeasuredEpisode`."""
    return SumoProcess(
        "measuring.episode:run_measured_episode", (job,), job.config, job.settings.sumo_timeout_s
    )


def validate_controller(control: ControllerFactory, settings: Settings, source: Path) -> None:
    """Construct the controller in a SUMO process, and raise `InputError` if that fails."""
    function, timeout_s = "measuring.episode:check_controller", settings.sumo_timeout_s
    SumoProcess(function, (control, settings), source, timeout_s, InputError).result()


def start_interactive_episode(
    config: Path, settings: Settings, regions: Sequence[Region], seed: int
) -> SumoProcess:
    """Start a process that runs the generator `interactive.run_interactive_episode`."""
    arguments = config, settings, regions, seed
    return SumoProcess(
        "interactive:run_interactive_episode", arguments, config, settings.sumo_timeout_s
    )
