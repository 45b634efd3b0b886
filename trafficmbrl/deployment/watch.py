"""Shows a controller in SUMO's GUI."""

import math
import os
import sys
from pathlib import Path

from trafficmbrl.control.controller import Controller
from trafficmbrl.errors import InputError
from trafficmbrl.runs.files import find_run_scenarios
from trafficmbrl.scenario.catalogue import find_scenario
from trafficmbrl.storage import parse_run_path
from trafficmbrl.sumo.jobs import EpisodeJob, start_inspection
from trafficmbrl.sumo.process import SumoProcess


def watch(
    run: str | Path, scenario: str | Path | None = None, *, seed: int = 101, delay_ms: int = 100
) -> None:
    """Show `run` until the scenario ends or the window closes. The default is its own scenario."""
    controller = Controller.load(run)
    if not scenario and not parse_run_path(run).is_dir():
        raise InputError(f"{run} is a controller alone. Say where to run it with --scenario.")
    config = find_scenario(scenario) if scenario else find_run_scenarios(parse_run_path(run))[0]
    if not 0 <= seed < 2**31 or delay_ms < 0:
        raise InputError("seed and delay_ms must be 0 or more, and seed under 2**31.")
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        raise InputError(
            "There is no display for sumo-gui: DISPLAY is not set. "
            "The report of `trafficmbrl evaluate` has a replay that needs none."
        )
    start_inspection(config, controller.settings).result()  # Reports an invalid scenario.
    fallback_signals = tuple(controller.left_to_plan)
    job = EpisodeJob(
        config, controller.settings, seed, controller.weights, left_to_plan=fallback_signals
    )
    # There is no timeout, because a step blocks for as long as the user pauses the simulation.
    SumoProcess("episode:run_gui_episode", (job, delay_ms), config, timeout_s=math.inf).result()
