"""Loads a complete scenario, to find its regions, its errors and its vehicles' routes."""

import shutil
from pathlib import Path

import libsumo

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.departures import read_demand_profile
from trafficmbrl.scenario.reading import get_option_paths, read_network
from trafficmbrl.settings import Settings
from trafficmbrl.signals.region import find_regions
from trafficmbrl.signals.rules import compute_decision_interval_s, compute_tick_s, validate_rules
from trafficmbrl.sumo.jobs import FIRST_SUMO_SEED, ScenarioInfo
from trafficmbrl.sumo.launch import format_options, start_sumo
from trafficmbrl.sumo.simulation import Simulation

_ROUTES_FILE = "trafficmbrl-routes.xml"
_FILE_OPTIONS = ("net-file", "route-files", "additional-files")


def inspect_scenario(
    output_directory: Path,
    config: Path,
    settings: Settings,
    must_be_trainable: bool,
    is_only_scenario: bool,
) -> ScenarioInfo:
    """Load and validate the scenario.

    If `is_only_scenario`, it must contain every signal that `settings` names.
    """
    duration_s = start_sumo(config, 0, output_directory, ["--route-steps", "0"])
    network = read_network(libsumo)
    if must_be_trainable and not network.signals:
        raise InputError("its network has no traffic signal")
    if is_only_scenario:
        settings.validate_signal_names([signal.id for signal in network.signals], "it")
    regions, uncontrolled = find_regions(network, settings)
    if must_be_trainable:
        if not regions:
            signal, reason = next(iter(uncontrolled.items()))
            raise InputError(f"none of its signals can be controlled. For {signal}, {reason}")
        _validate_demand(duration_s)
    simulation = libsumo.simulation
    tick_s = compute_tick_s(simulation.getDeltaT())
    if must_be_trainable and settings.model == "latent" and abs(tick_s - 1) > 1e-6:
        raise InputError(
            f"its step of {simulation.getDeltaT():g} s doesn't divide a second, "
            "as a latent model needs"
        )
    for region in regions:
        validate_rules(region, settings, tick_s)
    return ScenarioInfo(
        regions=regions,
        left_alone=uncontrolled,
        begin_s=simulation.getTime(),
        duration_s=duration_s,
        interval_s=compute_decision_interval_s(settings, tick_s),
        scale=simulation.getScale(),
        routing={
            "junction-taz": simulation.getOption("junction-taz"),
            **{name: ",".join(map(str, get_option_paths(libsumo, name))) for name in _FILE_OPTIONS},
        },
        signals=tuple(signal for signal in network.signals if signal.id not in uncontrolled),
        demand=read_demand_profile(libsumo, duration_s),
    )


def _validate_demand(duration_s: float) -> None:
    """Raise `InputError` if no vehicle departs within `duration_s`."""
    loaded_ids = libsumo.vehicle.getLoadedIDList()
    has_flows = libsumo.simulation.getMinExpectedNumber() > len(loaded_ids)
    has_flows = has_flows or libsumo.calibrator.getIDCount() > 0
    if not has_flows and all(-libsumo.vehicle.getDepartDelay(v) >= duration_s for v in loaded_ids):
        begin_s = libsumo.simulation.getTime()
        raise InputError(
            f"it has no demand: no vehicle departs between {begin_s:g} s and "
            f"{begin_s + duration_s:g} s"
        )


def record_routes(output_directory: Path, config: Path, end_s: float, routes_path: Path) -> None:
    """Run the unscaled scenario under its own plan, and write each departure to `routes_path`.

    This serves demand that SUMO's router cannot expand.
    """
    options = {
        "--scale": "1",
        "--ignore-route-errors": "true",
        "--vehroute-output": str(output_directory / _ROUTES_FILE),
        "--vehroute-output.last-route": "true",
        "--vehroute-output.intended-depart": "true",
        "--vehroute-output.write-unfinished": "true",
        "--vehroute-output.internal": "false",
        "--vehroute-output.dua": "false",
        "--device.vehroute.probability": "1",
    }
    simulation = Simulation(config, FIRST_SUMO_SEED, output_directory, format_options(options))
    simulation.run(until=lambda: simulation.has_reached(end_s))
    libsumo.close()
    shutil.move(output_directory / _ROUTES_FILE, routes_path)
