"""Prepares a scenario's input files and SUMO's options, and starts libsumo in this process."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import libsumo

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.archive import ScenarioArchive
from trafficmbrl.scenario.catalogue import make_loadable_path, read_config_options
from trafficmbrl.scenario.departures import compute_default_duration_s, read_departures
from trafficmbrl.scenario.inputs import list_input_files
from trafficmbrl.scenario.xml_files import read_xml_bytes
from trafficmbrl.sumo.trips import TRIPS_FILE

# SUMO inserts the prefix between an output's directory and its name, so it must lead to the root.
_TO_ROOT = "../" * 64
_DEVICES = rb"(?:tripinfo|vehroute|emissions)"
_DEVICE_PARAMETER = re.compile(
    rb"""(?:has\.%b\.device|device\.%b\.probability)(?=["'])""" % (_DEVICES, _DEVICES)
)


def start_sumo(
    config: Path, seed: int, output_directory: Path, options: Sequence[str] = ()
) -> float:
    """Start SUMO, and return the scenario's duration in seconds."""
    libsumo.start(["sumo", *build_sumo_options(config, seed, output_directory), *options])
    begin_s, end_s = libsumo.simulation.getTime(), libsumo.simulation.getEndTime()
    if 0 < end_s <= begin_s:
        raise InputError(f"it ends as it begins, at {begin_s:g} s")
    if end_s > 0:
        return float(end_s - begin_s)
    step_s = libsumo.simulation.getDeltaT()
    return compute_default_duration_s(read_departures(libsumo), begin_s, step_s)


def build_sumo_options(config: Path, seed: int, output_directory: Path) -> list[str]:
    """Return SUMO's arguments. Teleports are disabled unless the scenario sets them."""
    sets_teleports = "time-to-teleport" in read_config_options(config)
    prefix = _TO_ROOT + output_directory.relative_to(output_directory.anchor).as_posix() + "/"
    options = {
        "-c": make_loadable_path(config, output_directory),
        "--seed": seed,
        "--random": "false",
        "--output-prefix": prefix,
        "--output-suffix": "",
        "--output.format": "xml",
        "--human-readable-time": "false",
        "--tripinfo-output": output_directory / TRIPS_FILE,
        "--tripinfo-output.write-unfinished": "true",
        "--tripinfo-output.write-undeparted": "true",
        "--personinfo-output": output_directory / TRIPS_FILE,
        "--device.tripinfo.probability": 1,
        "--precision": 2,
        "--max-num-teleports": -1,
        "--num-clients": 1,
        "--remote-port": 0,  # a TraCI server would listen on every interface
        "--max-depart-delay": -1,  # otherwise SUMO discards waiting vehicles, and their delay
        "--no-warnings": "true",
        "--no-step-log": "true",
        "--verbose": "false",
        "--duration-log.statistics": "false",
        **({} if sets_teleports else {"--time-to-teleport": -1}),
    }
    return format_options(options)


def format_options(options: Mapping[str, object]) -> list[str]:
    """Return the command-line arguments that set each option to its value."""
    return [str(argument) for pair in options.items() for argument in pair]


def equip_all_vehicles(
    config: Path, scratch_directory: Path, replacements: Mapping[Path, bytes] | None = None
) -> Callable[[str | Path], Path]:
    """Return the function from the path of an input file to the path that SUMO should load.

    On a vehicle or a type, a parameter such as `has.tripinfo.device` takes precedence over every
    option. If the scenario has one, it is copied to `scratch_directory` with those keys renamed.
    `replacements` gives new content for input files, which also requires that copy.
    """
    rewritten = dict(replacements or {})
    for path in list_input_files(config):
        content = rewritten.get(path) or read_xml_bytes(path)
        if path != config and _DEVICE_PARAMETER.search(content):
            rewritten[path] = _DEVICE_PARAMETER.sub(rb"ignored.\g<0>", content)
    if not rewritten:
        return Path
    archive = ScenarioArchive.from_config(config)
    return replace(archive, files=archive.files | rewritten).extract(scratch_directory / "inputs")
