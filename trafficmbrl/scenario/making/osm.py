"""Imports a local OpenStreetMap extract, with random trips as its demand."""

import math
import shutil
from pathlib import Path

import sumolib

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.making.build_directory import (
    DEMAND,
    NETWORK,
    BuildDirectory,
    make_element,
    open_build_directory,
)
from trafficmbrl.scenario.making.capacity import limit_to_capacity
from trafficmbrl.scenario.making.demand import Timeline, write_random_routes
from trafficmbrl.scenario.making.limits import (
    MAX_SIGNALS,
    MAX_VEHICLES,
    require_at_most,
    require_between,
    validate_input_file,
)

MAX_EXTRACT_MB = 200
# Trips lengthen with a network's width, so the default demand grows with the root of its size.
ONE_SIGNAL_VEHICLES_PER_H = 700
# A U-turn on a shorter edge blocks the junction that the vehicle has to return through.
MIN_U_TURN_EDGE_M = 30

_CLEANUP_OPTIONS = {
    "keep-edges.by-vclass": "passenger",
    "keep-edges.components": 1,
    "geometry.remove": True,
    "junctions.join": True,
    "ramps.guess": True,
    "osm.turn-lanes": True,
    "no-turnarounds.except-deadend": True,
    # Mappers put a signal on each approach's stop line; SUMO needs one on the junction.
    "tls.guess-signals": True,
    "tls.discard-simple": True,
    "tls.join": True,
    "output.street-names": True,
}


def from_osm(
    extract: str | Path,
    out: str | Path,
    *,
    vehicles_per_h: float | None = None,
    timeline: Timeline | None = None,
    left_hand: bool = False,
    guess_signals: bool = False,
) -> Path:
    """Write a scenario of the extract's roads to `out`, and return its .sumocfg."""
    timeline = timeline or Timeline()
    extract = validate_input_file(extract, MAX_EXTRACT_MB)
    if extract.suffix.casefold() in {".pbf", ".bz2", ".zip"}:
        raise InputError(f"{extract}: SUMO reads extracts only as XML. Convert it to an .osm file.")
    if vehicles_per_h is not None:
        require_between("vehicles_per_h", vehicles_per_h, 60, MAX_VEHICLES)
    with open_build_directory(out) as build:
        # SUMO would split the original path at any comma.
        extract_copy = shutil.copyfile(extract, build.path / "extract.osm")
        options = {
            "osm-files": extract_copy.name,
            "lefthand": left_hand,
            "tls.guess": guess_signals,
        }
        build.run("netconvert", {**options, **_CLEANUP_OPTIONS, "output-file": NETWORK}, extract)

        signal_count = sum(1 for _ in sumolib.xml.parse(str(build.path / NETWORK), "tlLogic"))
        if not signal_count:
            hint = "" if guess_signals else " Use --guess-signals to add some at large junctions."
            raise InputError(f"{extract} has no junction with traffic signals.{hint}")
        require_at_most(signal_count, MAX_SIGNALS, "signals", extract)
        _remove_short_u_turns(build, extract)

        base_per_h = vehicles_per_h or _choose_base_demand_per_h(
            build, signal_count, timeline, extract
        )
        vehicle_count = timeline.compute_expected_vehicle_count(base_per_h)
        require_at_most(vehicle_count, MAX_VEHICLES, "vehicles", f"{extract} with this demand")
        rates_per_h = [base_per_h * level for level in timeline.compute_levels()]
        write_random_routes(build, DEMAND, rates_per_h, timeline, extract)
        return build.publish([NETWORK, DEMAND], {}, timeline.duration_s)


def _choose_base_demand_per_h(
    build: BuildDirectory, signal_count: int, timeline: Timeline, extract: Path
) -> float:
    """Return the default base demand, reduced if the network can't carry the timeline's peak."""
    peak_level = max(timeline.compute_levels())
    peak_per_h = peak_level * ONE_SIGNAL_VEHICLES_PER_H * math.sqrt(signal_count)
    return limit_to_capacity(build, peak_per_h, extract) / peak_level


def _remove_short_u_turns(build: BuildDirectory, extract: Path) -> None:
    """Rebuild the network without the U-turns from or to an edge under MIN_U_TURN_EDGE_M."""
    network = sumolib.net.readNet(str(build.path / NETWORK), withFoes=False)
    deletions = [
        make_element("delete", {"from": edge.getID(), "to": next_edge.getID()})
        for edge in network.getEdges()
        for next_edge, connections in edge.getOutgoing().items()
        if connections[0].getDirection() in ("t", "T")  # T is a U-turn in left-hand traffic.
        and min(edge.getLength(), next_edge.getLength()) < MIN_U_TURN_EDGE_M
    ]
    if deletions:
        connection_file = build.write_xml("u-turns.con.xml", "connections", deletions)
        options = {"sumo-net-file": NETWORK, "connection-files": connection_file}
        build.run("netconvert", {**options, "output-file": NETWORK}, extract)
