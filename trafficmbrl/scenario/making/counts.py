"""Builds a scenario whose demand matches turning counts."""

import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import sumolib

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.catalogue import (
    ADDITIONAL_OPTIONS,
    find_scenario,
    list_main_input_files,
    list_option_files,
    read_config_options,
    require_loadable,
)
from trafficmbrl.scenario.making.build_directory import (
    DEMAND,
    NETWORK,
    BuildDirectory,
    open_build_directory,
)
from trafficmbrl.scenario.making.demand import Timeline, write_random_routes
from trafficmbrl.scenario.making.limits import MAX_VEHICLES, require_at_most, validate_input_file
from trafficmbrl.scenario.making.turning_counts.edge_relations import read_edge_relations
from trafficmbrl.scenario.making.turning_counts.fitting import fit_flows, list_boundaries
from trafficmbrl.scenario.making.turning_counts.geometry import RoadNetwork, Route
from trafficmbrl.scenario.making.turning_counts.junctions import (
    assign_junctions,
    convert_compass_legs,
)
from trafficmbrl.scenario.making.turning_counts.notes import Notes
from trafficmbrl.scenario.making.turning_counts.options import CountOptions
from trafficmbrl.scenario.making.turning_counts.periods import resolve_periods
from trafficmbrl.scenario.making.turning_counts.reading import read_table_records
from trafficmbrl.scenario.making.turning_counts.summary import format_summary
from trafficmbrl.scenario.making.turning_counts.targets import TargetFinder
from trafficmbrl.scenario.making.turning_counts.totals import Count, combine_records
from trafficmbrl.scenario.making.turning_counts.writing import write_pedestrians, write_vehicles
from trafficmbrl.scenario.xml_files import read_sumolib_network
from trafficmbrl.storage import parse_local_path

MAX_COUNTS_MB = 20
MAX_NETWORK_MB = 200
MAX_MOVEMENTS = 2_000
MAX_PERIODS = 1_440  # A day in steps of one minute.
CANDIDATE_TRIPS = 5_000
PEDESTRIAN_DEMAND = "pedestrians.rou.xml"


def from_counts(
    network: str | Path,
    counts: str | Path,
    out: str | Path,
    *,
    seed: int = 0,
    options: CountOptions | None = None,
) -> Path:
    """Write a scenario whose traffic matches the counts to `out`, and return its .sumocfg.

    `network` is a .net.xml, a .sumocfg or a catalogue name. The new scenario refers to the network
    and the additional files where they are, since their licences may forbid a copy. The GEH
    statistics, and whatever was dropped or inferred, are printed on standard error.
    """
    counts_path = validate_input_file(counts, MAX_COUNTS_MB)
    timeline, notes = Timeline(seed=seed), Notes()
    with open_build_directory(out) as build:
        sumo_options = _get_inherited_options(network)
        network_path = validate_input_file(sumo_options["net-file"], MAX_NETWORK_MB)
        net = _load_network(build, network_path)
        table = read_counts(counts_path, net, network_path, options or CountOptions(), notes)
        fit = fit_flows(net, table, _find_fastest_routes(build, net, table, timeline, network))
        if not fit.flows:
            raise InputError(f"{counts_path} counts no vehicles that the network allows.")

        rng, route_files = Random(seed), [DEMAND]
        write_vehicles(build.path / DEMAND, fit.flows, rng)
        if any(count.target.crosswalks and count.by_class for count in table):
            write_pedestrians(build.path / PEDESTRIAN_DEMAND, table, rng)
            route_files.append(PEDESTRIAN_DEMAND)
        # SUMO decodes percent escapes in the paths of a .sumocfg.
        escaped = {name: value.replace("%", "%25") for name, value in sumo_options.items()}
        escaped["route-files"] = ",".join(route_files)
        begin_s, *_, end_s = list_boundaries(table)
        config = build.publish(route_files, escaped, end_s, begin_s)
    print(*format_summary(table, fit), *notes.format_lines(), sep="\n", file=sys.stderr)
    return config


def read_counts(
    path: Path, net: sumolib.net.Net, network_path: Path, options: CountOptions, notes: Notes
) -> list[Count]:
    """Return the counts of a table, a workbook or an edgeRelation file, mapped onto `net`."""
    if path.suffix.casefold() == ".xml":
        records = read_edge_relations(path, notes)
        options = replace(options, time_format="seconds")
    else:
        records = read_table_records(path, options.sheet, notes)
    if not records:
        raise InputError(f"{path} counts no vehicles.")
    network = RoadNetwork(net)
    records = [convert_compass_legs(record, network) for record in records]
    located = assign_junctions(records, network, options.signal, path, notes)
    periods = resolve_periods([record for record, _ in located], options, path, notes)
    located = [(record, junction) for record, junction in located if record.timing in periods]
    targets = TargetFinder(network, network_path, options.north_deg, notes).find_targets(located)
    table = combine_records(targets, periods, notes)
    if not any(count.by_class for count in table if count.target.edge_ids):
        raise InputError(f"{path} counts no vehicles.")
    movements = {count.target.edge_ids for count in table} - {()}
    require_at_most(len(movements), MAX_MOVEMENTS, "movements", path)
    require_at_most(len(list_boundaries(table)) - 1, MAX_PERIODS, "periods", path)
    total_count = sum(sum(count.by_class.values()) for count in table)
    require_at_most(total_count, MAX_VEHICLES, "vehicles and pedestrians", path)
    return table


def _find_fastest_routes(
    build: BuildDirectory,
    net: sumolib.net.Net,
    table: Sequence[Count],
    timeline: Timeline,
    source: str | Path,
) -> list[Route]:
    """Return fastest routes between random edges. Counts at a single node need none."""
    first_edge_ids = {count.target.edge_ids[0] for count in table if count.target.edge_ids}
    if len({net.getEdge(edge_id).getToNode() for edge_id in first_edge_ids}) == 1:
        return []
    write_random_routes(build, "random.xml", [CANDIDATE_TRIPS], timeline, source)
    routes = sumolib.xml.parse(str(build.path / "random.xml"), "route")
    return [tuple(map(net.getEdge, route.edges.split())) for route in routes]


def _get_inherited_options(network: str | Path) -> dict[str, str]:
    """Return the SUMO options that the new scenario inherits, with absolute paths."""
    is_network = str(network).casefold().endswith((".xml", ".xml.gz"))
    path = parse_local_path(network).resolve() if is_network else find_scenario(network)
    require_loadable(path)
    if is_network:
        return {"net-file": str(path)}
    _, network_path, *_ = list_main_input_files(path)
    options = {
        "net-file": str(network_path),
        "additional-files": ",".join(map(str, list_option_files(path, ADDITIONAL_OPTIONS))),
        "step-length": read_config_options(path).get("step-length", ""),
    }
    return {name: value for name, value in options.items() if value}


def _load_network(build: BuildDirectory, path: Path) -> sumolib.net.Net:
    # SUMO goes first because it explains what is wrong with a file, and sumolib does not.
    build.run("sumo", {"net-file": path, "end": 0, "xml-validation.net": "never"}, path)
    shutil.copyfile(path, build.path / NETWORK)
    return read_sumolib_network(path)
