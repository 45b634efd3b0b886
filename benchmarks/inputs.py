"""Writes the importers' input files for a grid of signals."""

import json
from itertools import pairwise, product

import sumolib

from trafficmbrl.scenario.catalogue import list_main_input_files

BLOCK_M, BLOCK_DEGREES = 200, 0.002


def _iterate_streets(row_count, column_count):
    """Yield each street's (row, column) junctions in order, with a border node at either end."""
    yield from (
        [(row, index) for index in range(column_count + 2)] for row in range(1, row_count + 1)
    )
    yield from (
        [(index, column) for index in range(row_count + 2)] for column in range(1, column_count + 1)
    )


def write_osm(path, row_count, column_count):
    def get_node_id(position):
        return 1 + position[0] * (column_count + 2) + position[1]

    lines = ['<osm version="0.6">']
    for row, column in product(range(row_count + 2), range(column_count + 2)):
        has_signal = 0 < row <= row_count and 0 < column <= column_count
        position = f'lat="{row * BLOCK_DEGREES:.3f}" lon="{column * BLOCK_DEGREES:.3f}"'
        tag = '<tag k="highway" v="traffic_signals"/>' * has_signal
        lines.append(f'<node id="{get_node_id((row, column))}" {position}>{tag}</node>')
    for way, street in enumerate(_iterate_streets(row_count, column_count), 1):
        nodes = "".join(f'<nd ref="{get_node_id(position)}"/>' for position in street)
        lines.append(f'<way id="{way}">{nodes}<tag k="highway" v="secondary"/></way>')
    path.write_text("\n".join([*lines, "</osm>"]))


def write_city_flow(directory, row_count, column_count):
    """Write roadnet.json and flow.json, with through movements only."""
    junctions, roads, flows = {}, [], []
    for street in _iterate_streets(row_count, column_count):
        for positions in (street, street[::-1]):
            names = ["_".join(map(str, position)) for position in positions]
            points = [{"x": BLOCK_M * column, "y": BLOCK_M * row} for row, column in positions]
            route = [f"{start}-{end}" for start, end in pairwise(names)]
            for index, road in enumerate(route):
                ends = {"startIntersection": names[index], "endIntersection": names[index + 1]}
                lanes = [{"width": 4, "maxSpeed": 13}]
                roads.append(
                    {"id": road, "points": points[index : index + 2], "lanes": lanes, **ends}
                )
            for name, point in zip(names, points, strict=True):
                junctions.setdefault(name, {"id": name, "point": point, "roadLinks": []})
            for name, (start, end) in zip(names[1:], pairwise(route), strict=False):
                lane_links = [{"startLaneIndex": 0, "endLaneIndex": 0}]
                link = {"type": "go_straight", "startRoad": start, "endRoad": end}
                junctions[name]["roadLinks"].append(link | {"laneLinks": lane_links})
            vehicle = {"length": 5, "width": 2, "minGap": 2.5, "maxSpeed": 13, "headwayTime": 1}
            vehicle |= {"usualPosAcc": 2, "usualNegAcc": 4.5, "maxNegAcc": 4.5}
            flows.append(
                {"vehicle": vehicle, "route": route, "interval": 10, "startTime": 0, "endTime": 600}
            )
    for junction in junctions.values():
        phases = [{"time": 30, "availableRoadLinks": links} for links in ([0, 1], [2, 3])]
        junction["virtual"] = not junction["roadLinks"]
        junction["trafficLight"] = {"lightphases": phases if junction["roadLinks"] else []}
    roadnet = {"intersections": list(junctions.values()), "roads": roads}
    (directory / "roadnet.json").write_text(json.dumps(roadnet))
    (directory / "flow.json").write_text(json.dumps(flows))


def write_counts(path, config, max_movement_count=2000):
    """Write counts of the signals' through movements, up to the importer's limit."""
    network = sumolib.net.readNet(str(list_main_input_files(config)[1]))
    straight = {
        f"{link.getFrom().getID()},{link.getTo().getID()},07:00,07:15,60": None
        for edge in network.getEdges()
        for links in edge.getOutgoing().values()
        for link in links
        if link.getTLSID() and link.getDirection() == "s"
    }
    path.write_text("\n".join(["from,to,begin,end,count", *list(straight)[:max_movement_count]]))
