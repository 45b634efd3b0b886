"""Finds the crosswalks of a network, and the sidewalks at their ends."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from sumolib.net.edge import Edge

from trafficmbrl.scenario.making.turning_counts.geometry import compute_heading_deg
from trafficmbrl.scenario.xml_files import read_sumolib_network

KERB_DISTANCE_M = 5  # A walk starts and ends this far from the junction.


class Sidewalk(NamedTuple):
    edge_id: str
    position_m: float


class Crosswalk(NamedTuple):
    """The crossings of one leg. `heading_deg` is that of the traffic that enters on the leg."""

    node_id: str
    crossed_edge_ids: tuple[str, ...]
    heading_deg: float
    ends: tuple[Sidewalk, Sidewalk]


def find_crosswalks(network_path: Path) -> list[Crosswalk]:
    """Return the crosswalks with a sidewalk at each end, joining those that share an island."""
    net = read_sumolib_network(network_path, withInternal=True, withPedestrianConnections=True)
    neighbours: dict[Edge, list[Edge]] = defaultdict(list)
    for edge in net.getEdges():
        for other in edge.getOutgoing():
            if "walkingarea" in (edge.getFunction(), other.getFunction()):
                neighbours[edge].append(other)
                neighbours[other].append(edge)

    def list_sidewalks(area: Edge) -> list[Edge]:
        return [edge for edge in neighbours[area] if not edge.getFunction()]

    crosswalks, visited = [], set()
    for first in net.getEdges():
        if first.getFunction() != "crossing" or first in visited:
            continue
        crossings = [first]
        for crossing in crossings:
            for area in neighbours[crossing]:
                if not list_sidewalks(area):
                    crossings += [edge for edge in neighbours[area] if edge not in crossings]
        visited.update(crossings)
        areas = dict.fromkeys(area for crossing in crossings for area in neighbours[crossing])
        kerbs = [area for area in areas if list_sidewalks(area)]
        crossed = [edge for crossing in crossings for edge in crossing.getCrossingEdges()]
        if len(kerbs) != 2 or not crossed:
            continue
        node = first.getFromNode()
        ends = []
        for area in kerbs:
            edge = min(list_sidewalks(area), key=lambda edge: (edge not in crossed, edge.getID()))
            offset_m = min(KERB_DISTANCE_M, edge.getLength() / 2)
            position_m = edge.getLength() - offset_m if edge.getToNode() is node else offset_m
            ends.append(Sidewalk(edge.getID(), round(position_m, 2)))
        is_entry = crossed[0].getToNode() is node
        heading_deg = compute_heading_deg(crossed[0], at_end=is_entry) + (0 if is_entry else 180)
        crossed_ids = tuple(sorted(edge.getID() for edge in crossed))
        crosswalks.append(Crosswalk(node.getID(), crossed_ids, heading_deg, (ends[0], ends[1])))
    return crosswalks
