"""Imports a CityFlow scenario: its roads, lanes, light phases, vehicles and routes."""

import math
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from pathlib import Path

import sumolib

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.making.build_directory import (
    DEMAND,
    DEPARTURE,
    NETWORK,
    BuildDirectory,
    make_connection,
    make_element,
    open_build_directory,
)
from trafficmbrl.scenario.making.cityflow_files import (
    Flow,
    Road,
    RoadLink,
    Roadnet,
    Vehicle,
    read_flows,
    read_roadnet,
)
from trafficmbrl.scenario.making.cityflow_signals import build_signal_program
from trafficmbrl.scenario.making.limits import (
    MAX_DURATION_S,
    MAX_SIGNALS,
    MAX_VEHICLES,
    require_at_most,
    require_between,
    validate_input_file,
)

MAX_JSON_MB = 200
MIN_DEFAULT_DURATION_S = 3600


def from_cityflow(
    roadnet: str | Path, flow: str | Path, out: str | Path, *, duration_s: int | None = None
) -> Path:
    """Write the scenario to `out`, and return its .sumocfg.

    By default it lasts an hour, or until the latest start or end time of a flow if that is later.
    """
    roadnet_path = validate_input_file(roadnet, MAX_JSON_MB)
    flow_path = validate_input_file(flow, MAX_JSON_MB)
    with open_build_directory(out) as build:
        network = read_roadnet(roadnet_path)
        signal_count = sum(intersection.is_signal for intersection in network.intersections)
        if not signal_count:
            raise InputError(f"{roadnet_path} has no intersection with light phases.")
        require_at_most(signal_count, MAX_SIGNALS, "signals", roadnet_path)

        flows = read_flows(flow_path, network)
        if duration_s is None:
            last_s = max((max(entry.start_time, entry.end_time) for entry in flows), default=0)
            require_at_most(last_s, MAX_DURATION_S, "seconds of traffic", flow_path)
            duration_s = max(MIN_DEFAULT_DURATION_S, math.floor(last_s) + 1)
        else:
            require_between("duration_s", duration_s, 60, MAX_DURATION_S)
        vehicle_count = sum(_count_departures(entry, duration_s) for entry in flows)
        if not vehicle_count:
            raise InputError(f"{flow_path} has no vehicle that departs within {duration_s} s.")
        require_at_most(vehicle_count, MAX_VEHICLES, "vehicles", flow_path)

        _write_network(build, network, roadnet_path)
        # A CityFlow route may skip roads, which the router fills in.
        options = {
            "net-file": NETWORK,
            "route-files": build.write_xml("flows.xml", "routes", _make_demand(flows, duration_s)),
            "no-step-log": True,
            "output-file": DEMAND,
        }
        build.run("duarouter", options, flow_path)
        return build.publish([NETWORK, DEMAND], {}, duration_s)


def _write_network(build: BuildDirectory, roadnet: Roadnet, source: Path) -> None:
    options = {
        "node-files": build.write_xml("in.nod.xml", "nodes", _make_nodes(roadnet)),
        "edge-files": build.write_xml("in.edg.xml", "edges", map(_make_edge, roadnet.roads)),
        "connection-files": build.write_xml(
            "in.con.xml", "connections", _make_connections(roadnet)
        ),
        "no-turnarounds": True,
        "output-file": NETWORK,
    }
    build.run("netconvert", options, source)
    # Only the built network tells which links conflict, so the programs take a second pass.
    network = sumolib.net.readNet(str(build.path / NETWORK))
    signals = (node for node in roadnet.intersections if node.is_signal)
    programs = (build_signal_program(signal, network.getNode(signal.id)) for signal in signals)
    options["tllogic-files"] = build.write_xml("in.tll.xml", "tlLogics", programs)
    build.run("netconvert", options, source)


def _make_nodes(roadnet: Roadnet) -> Iterator[ET.Element]:
    for intersection in roadnet.intersections:
        kind = "traffic_light" if intersection.is_signal else "priority"
        yield make_element(
            "node", {"id": intersection.id, **intersection.point.model_dump(), "type": kind}
        )


def _make_edge(road: Road) -> ET.Element:
    lanes = (
        make_element("lane", {"index": index, "width": lane.width, "speed": lane.max_speed})
        for index, lane in enumerate(reversed(road.lanes))
    )
    attributes = {
        "id": road.id,
        "from": road.start_intersection,
        "to": road.end_intersection,
        "numLanes": len(road.lanes),
        "speed": max(lane.max_speed for lane in road.lanes),
        "shape": " ".join(f"{point.x},{point.y}" for point in road.points),
    }
    return make_element("edge", attributes, *lanes)


def _make_connections(roadnet: Roadnet) -> Iterator[ET.Element]:
    lane_counts = {road.id: len(road.lanes) for road in roadnet.roads}
    links = [link for node in roadnet.intersections for link in node.road_links if link.lane_links]
    for link in links:
        yield from _make_lane_connections(
            link, lane_counts[link.start_road], lane_counts[link.end_road]
        )
    # netconvert guesses connections for a road, unless it has an explicitly empty one.
    for road in sorted(lane_counts.keys() - {link.start_road for link in links}):
        yield make_element("connection", {"from": road})


def _make_lane_connections(
    link: RoadLink, start_lane_count: int, end_lane_count: int
) -> Iterator[ET.Element]:
    """Yield one connection for each start lane, to the end lane that is best aligned with it.

    CityFlow connects a lane to every lane of the next road instead of modelling lane changes. In
    SUMO those paths would cross inside the junction.
    """
    # CityFlow counts lanes from the left and SUMO from the right; right turns keep to the kerb.
    offset = end_lane_count - start_lane_count if link.type == "turn_right" else 0
    for start in sorted({pair.start_lane_index for pair in link.lane_links}):
        ends = (pair.end_lane_index for pair in link.lane_links if pair.start_lane_index == start)
        _, end = min((abs(end - start - offset), end) for end in ends)
        yield make_connection(
            link.start_road, start_lane_count - 1 - start, link.end_road, end_lane_count - 1 - end
        )


def _count_departures(flow: Flow, duration_s: int) -> int:
    """Return how many vehicles depart. The flow's end time is inclusive; `duration_s` is not."""
    max_count = max(0, math.ceil((duration_s - flow.start_time) / flow.interval))
    if flow.end_time == -1:
        return max_count
    interval_count = round((min(flow.end_time, duration_s) - flow.start_time) / flow.interval, 6)
    return max(0, min(max_count, math.floor(interval_count) + 1))


def _make_demand(flows: list[Flow], duration_s: int) -> Iterator[ET.Element]:
    vehicles = dict.fromkeys(flow.vehicle for flow in flows)
    type_names = {vehicle: f"type_{index}" for index, vehicle in enumerate(vehicles)}
    for vehicle, name in type_names.items():
        yield _make_vehicle_type(name, vehicle)
    for index, flow in sorted(enumerate(flows), key=lambda pair: pair[1].start_time):
        if departure_count := _count_departures(flow, duration_s):
            timing = {"begin": flow.start_time, "period": flow.interval, "number": departure_count}
            names = {"id": f"flow_{index}", "type": type_names[flow.vehicle]}
            route = {"from": flow.route[0], "to": flow.route[-1]}
            if via := flow.route[1:-1]:
                route["via"] = " ".join(via)
            yield make_element("flow", {**names, **timing, **route, **DEPARTURE})


def _make_vehicle_type(name: str, vehicle: Vehicle) -> ET.Element:
    attributes = {
        "id": name,
        "length": vehicle.length,
        "width": vehicle.width,
        "accel": vehicle.usual_pos_acc,
        "decel": vehicle.usual_neg_acc,
        "minGap": vehicle.min_gap,
        "maxSpeed": vehicle.max_speed,
        "tau": vehicle.headway_time,
    }
    return make_element("vType", attributes)
