"""Find the lanes upstream of a signal, and the routes through them to each turn."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from trafficmbrl.scenario.network import Connection, Network

RANGE_M = 200.0
VEHICLE_SPACE_M = 7.5  # the length that one car occupies in a queue
# Beyond a more distant signal, too little of RANGE_M remains to be worth observing.
_MAX_UPSTREAM_SIGNAL_DISTANCE_M = 150.0
_MAX_QUEUE_LENGTH_M = 800.0
FAR_M = 1e6
NONE = -1
# In lane changes: a car leaves the general lanes only if nothing else leads to its turn.
_RESERVED_LANE_COST = 100


# Maps (from lane, to lane) to (signal ID, link index).
type SignalLinkIndex = Mapping[tuple[str, str], tuple[str, int]]


@dataclass(frozen=True)
class UpstreamStopLine:
    """An upstream signal's stop line, for its traffic from one edge into this region.

    Fields and variables call it a gate, as stored regions and recordings do.
    """

    signal: str
    links: tuple[int, ...]
    at_m: float  # distance from the region's stop line


@dataclass(frozen=True)
class ApproachLane:
    """One lane of an approach. Distances are to the stop line, and indices are per region."""

    id: str
    approach: int
    start_m: float
    end_m: float
    speed_limit: float
    takes_cars: bool
    neighbours: tuple[int, int]  # toward the kerb and away from it
    feeds: tuple[int, ...]  # the indices of its successor lanes
    end_speed: float  # through the junction at its end
    gives_way: bool  # yields at that junction
    lead_ins: dict[str, float]  # the start distance of each internal lane that leads onto it
    starts_at_signal: bool
    gate: UpstreamStopLine | None  # the upstream stop line that its traffic has yet to cross


@dataclass(frozen=True)
class LaneRoute:
    """The routing entry of a vehicle on one lane that is bound for one turn."""

    movement: int
    next_lane: int  # NONE at the stop line, and where the lane has no successor
    change_to: int  # the adjacent lane to change to, or NONE
    changes: int  # the number of remaining lane changes


def find_upstream_lanes(
    network: Network,
    edge: str,
    approach: int,
    first_index: int,
    signal_links: SignalLinkIndex,
    is_neighbour: Callable[[str], bool],
) -> list[ApproachLane]:
    """Return the tree of lanes upstream of `edge`, downstream first, indexed from `first_index`.

    The tree ends at signals, but continues through the first one if it is a near neighbour.
    """
    edges = _find_upstream_edges(network, edge, signal_links, is_neighbour)
    lanes = [ln for name in edges for ln in network.lanes_of_edge[name] if ln.takes_vehicles]
    lane_indices = {(lane.edge, lane.index): first_index + i for i, lane in enumerate(lanes)}
    approach_lanes = []
    for lane in lanes:
        end_m, edge_connections, gate = edges[lane.edge]
        outgoing = [c for c in edge_connections if c.from_lane == lane.id]
        targets = [network.lanes[c.to_lane] for c in outgoing]
        start_m, incoming = end_m + lane.length_m, network.incoming_connections.get(lane.id, ())
        approach_lanes.append(
            ApproachLane(
                id=lane.id,
                approach=approach,
                start_m=start_m,
                end_m=end_m,
                speed_limit=lane.speed_limit,
                takes_cars=lane.takes_cars,
                neighbours=(
                    lane_indices.get((lane.edge, lane.index - 1), NONE),
                    lane_indices.get((lane.edge, lane.index + 1), NONE),
                ),
                feeds=tuple(lane_indices[target.edge, target.index] for target in targets),
                end_speed=max(
                    (get_connection_speed_limit(network, c) for c in outgoing),
                    default=lane.speed_limit,
                ),
                gives_way=bool(outgoing)
                and all(c.gives_way and not _get_signal_links(signal_links, [c]) for c in outgoing),
                lead_ins={
                    name: start_m + sum_lane_lengths(network, c.via[i:])
                    for c in incoming
                    for i, name in enumerate(c.via)
                },
                starts_at_signal=bool(_get_signal_links(signal_links, incoming)),
                gate=gate,
            )
        )
    return approach_lanes


def is_fed_by_signal(network: Network, edge: str, signal_links: SignalLinkIndex) -> bool:
    """Return whether a long queue on `edge` would reach a signal, and not only the boundary."""
    visited, frontier = set(), [(0.0, edge)]
    while frontier:
        end_m, edge_id = heapq.heappop(frontier)
        start_m = end_m + network.lanes_of_edge[edge_id][0].length_m
        if edge_id not in visited and start_m < _MAX_QUEUE_LENGTH_M:
            visited.add(edge_id)
            for upstream_edge, connections in _get_incoming_connections(network, edge_id).items():
                if _get_signal_links(signal_links, connections):
                    return True
                heapq.heappush(frontier, (start_m, upstream_edge))
    return False


def sum_lane_lengths(network: Network, lanes: Sequence[str]) -> float:
    return sum(network.lanes[name].length_m for name in lanes)


def get_connection_speed_limit(network: Network, connection: Connection) -> float:
    """Return the lowest speed limit, in m/s, of the internal lanes and the target lane."""
    return min(network.lanes[name].speed_limit for name in (*connection.via, connection.to_lane))


class _Edge(NamedTuple):
    end_m: float
    connections: list[Connection]  # toward the signal
    gate: UpstreamStopLine | None


def _find_upstream_edges(
    network: Network, edge: str, signal_links: SignalLinkIndex, is_neighbour: Callable[[str], bool]
) -> dict[str, _Edge]:
    """Return the edges within RANGE_M of the stop line by ID, nearest first."""
    edges: dict[str, _Edge] = {}
    frontier = [(0.0, edge, "", _Edge(0.0, [], None))]
    while frontier:
        end_m, edge_id, _, current = heapq.heappop(frontier)
        if edge_id in edges or end_m >= RANGE_M:
            continue
        edges[edge_id] = current
        start_m = end_m + network.lanes_of_edge[edge_id][0].length_m
        for upstream_edge, connections in _get_incoming_connections(network, edge_id).items():
            gate = current.gate
            at_m = start_m + fmean(sum_lane_lengths(network, c.via) for c in connections)
            if links := _get_signal_links(signal_links, connections):
                if gate or at_m > _MAX_UPSTREAM_SIGNAL_DISTANCE_M or not is_neighbour(links[0][0]):
                    continue
                gate = UpstreamStopLine(links[0][0], tuple(index for _, index in links), at_m)
            heapq.heappush(frontier, (at_m, upstream_edge, edge_id, _Edge(at_m, connections, gate)))
    return edges


def _get_signal_links(
    signal_links: SignalLinkIndex, connections: Iterable[Connection]
) -> list[tuple[str, int]]:
    """Return (signal ID, link index) for each of `connections` that a signal controls."""
    return [link for c in connections if (link := signal_links.get((c.from_lane, c.to_lane)))]


def _get_incoming_connections(network: Network, edge: str) -> dict[str, list[Connection]]:
    """Return the connections into `edge` by source edge, excluding U-turns."""
    by_edge = defaultdict(list)
    for lane in network.lanes_of_edge[edge]:
        for c in network.incoming_connections.get(lane.id, ()) if lane.takes_vehicles else ():
            if not c.turns_around:
                by_edge[network.lanes[c.from_lane].edge].append(c)
    return by_edge


def compute_lane_routes(
    lanes: Mapping[int, ApproachLane], movements: Mapping[int, int]
) -> dict[int, LaneRoute]:
    """Return the route with the fewest lane changes from each lane of an approach.

    `lanes` is ordered downstream first. `movements` maps each stop-line lane from which the turn
    can be made to its movement.
    """
    routes = {lane: LaneRoute(movement, NONE, NONE, 0) for lane, movement in movements.items()}

    def compute_cost(lane: int, target: int) -> int:
        is_reserved = lanes[lane].takes_cars and not lanes[target].takes_cars
        return routes[target].changes + is_reserved * _RESERVED_LANE_COST

    by_edge = defaultdict(list)
    for index, lane in lanes.items():
        by_edge[lane.id.rpartition("_")[0]].append(index)
    for edge_lanes in by_edge.values():
        for index in edge_lanes:
            if successors := [target for target in lanes[index].feeds if target in routes]:
                best = min(successors, key=lambda target: compute_cost(index, target))
                routes[index] = LaneRoute(
                    routes[best].movement, best, NONE, compute_cost(index, best)
                )
        for index in (*edge_lanes, *reversed(edge_lanes)):
            for target in filter(routes.__contains__, lanes[index].neighbours):
                route, change_count = routes.get(index), compute_cost(index, target) + 1
                # Drivers change early, so a change that is due anyway is made here.
                if route is None or change_count <= route.changes:
                    next_lane = route.next_lane if route else NONE
                    routes[index] = LaneRoute(
                        routes[target].movement, next_lane, target, change_count
                    )
    fallback = LaneRoute(next(iter(movements.values())), NONE, NONE, _RESERVED_LANE_COST)
    return {index: routes.get(index, fallback) for index in lanes}
