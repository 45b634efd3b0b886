"""The size and licence of each scenario in the catalogue."""

import xml.etree.ElementTree as ET
from dataclasses import dataclass
from pathlib import Path
from string import digits

from trafficmbrl.scenario.catalogue import find_catalogue_scenarios, read_config_options

_LICENCES = {
    "arterial": "CC BY-NC-SA 4.0",
    "cologne": "CC BY-NC-SA 3.0",
    "grid": "CC BY-NC-SA 4.0",
    "ingolstadt": "GPL-3.0",
}


@dataclass(frozen=True)
class ScenarioSummary:
    """One row of `scenario list`. `signals` and `vehicles` are counts; the names are JSON keys."""

    name: str
    signals: int
    vehicles: int
    duration_s: int
    licence: str
    path: str


def list_scenarios() -> list[ScenarioSummary]:
    """Return a summary of each built-in scenario."""
    return [_read_summary(name, config) for name, config in find_catalogue_scenarios().items()]


def _read_summary(name: str, config: Path) -> ScenarioSummary:
    options = read_config_options(config)
    begin_s, end_s = int(options["begin"]), int(options["end"])
    programs = ET.parse(config.parent / options["net-file"]).iter("tlLogic")
    trips = ET.parse(config.parent / options["route-files"]).iterfind("*[@depart]")
    return ScenarioSummary(
        name=name,
        signals=len({program.get("id") for program in programs}),
        # cologne3's route file runs on past the scenario's hour.
        vehicles=sum(begin_s <= float(trip.attrib["depart"]) < end_s for trip in trips),
        duration_s=end_s - begin_s,
        licence=_LICENCES[name.rstrip(digits + "x")],
        path=str(config),
    )
