"""Finds junctions in a network, and the edges of their compass movements."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import count, pairwise

import numpy as np
import sumolib
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components
from sumolib.net.edge import Edge
from sumolib.net.node import Node

from trafficmbrl.scenario.making.turning_counts.labels import CAR, U_TURN_DEG

MAX_LINK_M = 200  # The most road between two counted edges, apart from a roundabout's ring.
MAX_SLIP_OFFSET_M = 150  # The furthest that a slip lane starts or ends from its junction.
MAX_RING_EDGE_M = 50
BEARING_DISTANCE_M = 50
MAX_DEVIATION_DEG = 67
MAX_U_TURN_DEVIATION_DEG = 40
AMBIGUITY_MARGIN_DEG = 4
_FORBIDDEN_COST = 1e9
_STREET_SEPARATOR = re.compile(r"(?i)\s*(?:[&@/+]|--|\s(?:and|at|-)\s)\s*")
_STREET_ABBREVIATIONS = {
    **{"st": "street", "ave": "avenue", "av": "avenue", "rd": "road", "blvd": "boulevard"},
    **{"dr": "drive", "ln": "lane", "hwy": "highway", "pkwy": "parkway", "pl": "place"},
    **{"n": "north", "e": "east", "s": "south", "w": "west"},
}

type Route = tuple[Edge, ...]


class AmbiguousAngleError(ValueError):
    """Two assignments fit nearly equally well. `angle_deg` may get either of `choices`."""

    def __init__(self, angle_deg: int, choices: Sequence[int]) -> None:
        super().__init__(angle_deg, choices)
        self.angle_deg, self.choices = angle_deg, choices


@dataclass(frozen=True)
class Junction:
    """A node, the nodes of one signal, or those of a roundabout."""

    id: str
    nodes: frozenset[Node]

    @cached_property
    def entries(self) -> list[Edge]:
        edges = (edge for node in self.nodes for edge in node.getIncoming())
        return _sort_roads(edge for edge in edges if edge.getFromNode() not in self.nodes)

    @cached_property
    def exits(self) -> list[Edge]:
        edges = (edge for node in self.nodes for edge in node.getOutgoing())
        return _sort_roads(edge for edge in edges if edge.getToNode() not in self.nodes)


class RoadNetwork:
    """A SUMO network with the look-ups that counts need."""

    def __init__(self, net: sumolib.net.Net) -> None:
        self.net = net
        self.signal_ids = sorted(signal.getID() for signal in net.getTrafficLights())
        self._junctions = {n.getID(): Junction(n.getID(), frozenset([n])) for n in net.getNodes()}
        for signal in net.getTrafficLights():
            nodes = frozenset(lane.getEdge().getToNode() for lane, *_ in signal.getConnections())
            self._junctions[signal.getID()] = Junction(signal.getID(), nodes)
        self._ring_edges: set[Edge] = set()
        for nodes in _find_rings(net):
            node_ids = sorted(map(Node.getID, nodes))
            self._junctions |= dict.fromkeys(node_ids, Junction(node_ids[0], nodes))
            edges = (edge for node in nodes for edge in node.getOutgoing())
            self._ring_edges.update(edge for edge in edges if edge.getToNode() in nodes)

    def list_main_junctions(self) -> list[Junction]:
        """Return the signals, or without signals every junction of three or more approaches."""
        if self.signal_ids:
            return [self._junctions[signal_id] for signal_id in self.signal_ids]
        return [j for j in dict.fromkeys(self._junctions.values()) if len(j.entries) >= 3]

    @cached_property
    def _junctions_by_folded_id(self) -> dict[str, list[Junction]]:
        junctions: dict[str, list[Junction]] = {}
        for junction_id, junction in self._junctions.items():
            junctions.setdefault(junction_id.casefold(), []).append(junction)
        return junctions

    @cached_property
    def _junctions_by_street(self) -> dict[str, set[Junction]]:
        by_node = {
            node: junction for junction in self._junctions.values() for node in junction.nodes
        }
        by_node |= {
            n: self._junctions[i] for i in self.signal_ids for n in self._junctions[i].nodes
        }
        junctions: dict[str, set[Junction]] = {}
        for edge in self.net.getEdges():
            if street := _normalize_street(edge.getName()):
                ends = by_node[edge.getFromNode()], by_node[edge.getToNode()]
                junctions.setdefault(street, set()).update(ends)
        return junctions

    def find_junction(self, name: str) -> Junction | None:
        """Return the one junction that has this ID, or where the streets in `name` meet."""
        if name in self._junctions:
            return self._junctions[name]
        matches = set(self._junctions_by_folded_id.get(name.casefold(), ()))
        streets = set(map(_normalize_street, _STREET_SEPARATOR.split(name)))
        if not matches and len(streets) > 1:
            matches = set.intersection(*(self._junctions_by_street.get(s, set()) for s in streets))
        return matches.pop() if len(matches) == 1 else None

    def find_route(
        self, start: Edge, end: Edge, vehicle_class: str, avoided_nodes: Set[Node] = frozenset()
    ) -> Route | None:
        """Return the shortest route with at most `MAX_LINK_M` between `start` and `end`."""
        if not avoided_nodes and end in start.getAllowedOutgoing(vehicle_class):
            return start, end
        order = count()
        queue: list[tuple[float, int, float, Route]] = [(0, next(order), 0, (start,))]
        visited = set()
        while queue:
            length_m, _, link_m, route = heapq.heappop(queue)
            if route[-1] in visited or route[-1].getToNode() in avoided_nodes:
                continue
            visited.add(route[-1])
            for edge in list_onward_edges(route[-1], vehicle_class):
                if edge is end:
                    return *route, end
                added_m = 0 if edge in self._ring_edges else edge.getLength()
                if link_m + added_m <= MAX_LINK_M:
                    entry = length_m + edge.getLength(), next(order), link_m + added_m
                    heapq.heappush(queue, (*entry, (*route, edge)))
        return None

    def find_turn_route(self, junction: Junction, entry: Edge, exit_edge: Edge) -> Route | None:
        """Return the route of cars along a slip lane beside `junction`, or else through it."""
        direct = self.find_route(entry, exit_edge, CAR)
        if direct and any(edge.getToNode() not in junction.nodes for edge in direct[:-1]):
            direct = None
        is_straight = _compute_deviation_deg(compute_turn_deg(entry, exit_edge), 0) < 45
        if is_u_turn(entry, exit_edge) or (direct and is_straight):
            return direct
        for start in _follow_road(entry, is_upstream=True):
            for end in _follow_road(exit_edge, is_upstream=False):
                route = self.find_route(start, end, CAR, junction.nodes)
                # More edges than this, or a two-way street, are a detour round a block.
                if route and len(route) <= (3 if direct else 4) and _is_one_way(route[1]):
                    return route
        return direct


def list_onward_edges(edge: Edge, vehicle_class: str) -> list[Edge]:
    """Return the edges that follow `edge` for a vehicle class, except the one that turns back."""
    onward = edge.getAllowedOutgoing(vehicle_class)
    return [other for other in onward if other.getToNode() is not edge.getFromNode()]


def is_route_allowed(route: Route, vehicle_class: str) -> bool:
    return all(end in start.getAllowedOutgoing(vehicle_class) for start, end in pairwise(route))


def compute_heading_deg(edge: Edge, *, at_end: bool) -> float:
    """Return the bearing of travel over the first or the last `BEARING_DISTANCE_M` of `edge`."""
    shape = edge.getRawShape()
    length_m = sumolib.geomhelper.polyLength(shape)
    start_m = max(length_m - BEARING_DISTANCE_M, 0) if at_end else 0
    offsets_m = start_m, min(start_m + BEARING_DISTANCE_M, length_m)
    (x0, y0), (x1, y1) = (sumolib.geomhelper.positionAtShapeOffset(shape, m) for m in offsets_m)
    return math.degrees(math.atan2(x1 - x0, y1 - y0)) % 360


def compute_turn_deg(entry: Edge, exit_edge: Edge) -> float:
    return compute_heading_deg(exit_edge, at_end=False) - compute_heading_deg(entry, at_end=True)


def is_u_turn(entry: Edge, exit_edge: Edge) -> bool:
    deviation_deg = _compute_deviation_deg(compute_turn_deg(entry, exit_edge), U_TURN_DEG)
    return exit_edge.getToNode() is entry.getFromNode() or deviation_deg < MAX_U_TURN_DEVIATION_DEG


def match_angles(is_used: Mapping[int, bool], actual_deg: Sequence[float]) -> dict[int, int]:
    """Assign nominal angles to distinct indices of `actual_deg`, with the least squared deviation.

    `is_used` says of each nominal angle whether it has any traffic. One that has none is matched
    only within 45 degrees, and yields to the others.
    """
    nominal_deg = sorted(is_used)
    costs = np.full((len(nominal_deg), len(actual_deg) + len(nominal_deg)), _FORBIDDEN_COST)
    for row, angle_deg in enumerate(nominal_deg):
        limit_deg, unmatched_deg = (MAX_DEVIATION_DEG, 90) if is_used[angle_deg] else (45, 46)
        costs[row, len(actual_deg) + row] = unmatched_deg**2
        for column, other_deg in enumerate(actual_deg):
            if (deviation_deg := _compute_deviation_deg(angle_deg, other_deg)) <= limit_deg:
                costs[row, column] = deviation_deg**2
    rows, columns = linear_sum_assignment(costs)
    for row, column in zip(rows, columns, strict=True):
        if is_used[nominal_deg[row]] and column < len(actual_deg):
            other_costs = costs.copy()
            other_costs[row, column] = _FORBIDDEN_COST
            _, others = linear_sum_assignment(other_costs)
            # At 45 degrees, each degree changes the difference of two squares by 180.
            margin = 180 * AMBIGUITY_MARGIN_DEG * np.count_nonzero(others != columns)
            is_close = other_costs[rows, others].sum() - costs[rows, columns].sum() < margin
            if is_close and others[row] < len(actual_deg):
                raise AmbiguousAngleError(nominal_deg[row], [column, others[row]])
    pairs = zip(nominal_deg, columns.tolist(), strict=True)
    return {angle_deg: column for angle_deg, column in pairs if column < len(actual_deg)}


def _compute_deviation_deg(first_deg: float, second_deg: float) -> float:
    return abs((first_deg - second_deg + 180) % 360 - 180)


def _is_one_way(edge: Edge) -> bool:
    return all(e.getToNode() is not edge.getFromNode() for e in edge.getToNode().getOutgoing())


def _sort_roads(edges: Iterable[Edge]) -> list[Edge]:
    return sorted((edge for edge in edges if edge.allows(CAR)), key=Edge.getID)


def _normalize_street(name: str) -> str:
    words = re.findall(r"\w+", name.casefold())
    return " ".join(_STREET_ABBREVIATIONS.get(word, word) for word in words)


def _follow_road(edge: Edge, *, is_upstream: bool) -> list[Edge]:
    """Return the edges that continue `edge` in a straight line, within `MAX_SLIP_OFFSET_M`."""
    road, offset_m = [edge], edge.getLength()
    while offset_m <= MAX_SLIP_OFFSET_M:
        neighbours = road[-1].getIncoming() if is_upstream else road[-1].getOutgoing()
        deviations_deg = {
            other: _compute_deviation_deg(
                compute_turn_deg(*((other, road[-1]) if is_upstream else (road[-1], other))), 0
            )
            for other in _sort_roads(neighbours)
            if other not in road
        }
        if min(deviations_deg.values(), default=180) > 45:
            break
        road.append(min(deviations_deg, key=deviations_deg.__getitem__))
        offset_m += road[-1].getLength()
    return road[1:]


def _find_rings(net: sumolib.net.Net) -> list[frozenset[Node]]:
    """Return the nodes of each roundabout, and of each small, unsignalised one-way loop."""
    declared = [frozenset(map(net.getNode, ring.getNodes())) for ring in net.getRoundabouts()]
    nodes = net.getNodes()
    indices = {node: index for index, node in enumerate(nodes)}
    graph = sparse.dok_array((len(nodes), len(nodes)), dtype=bool)
    for edge in net.getEdges():
        start, end = edge.getFromNode(), edge.getToNode()
        if _is_one_way(edge) and edge.getLength() <= MAX_RING_EDGE_M and not edge.getTLS():
            graph[indices[start], indices[end]] = True
    components = defaultdict(set)
    for node, label in zip(nodes, connected_components(graph, connection="strong")[1], strict=True):
        components[label].add(node)
    loops = [frozenset(loop) for loop in components.values() if len(loop) >= 3]
    return [loop for loop in loops if all(map(loop.isdisjoint, declared))] + declared
