"""Builds the candidate routes to which the counts are fitted."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import pairwise

import sumolib
from sumolib.net.edge import Edge

from trafficmbrl.scenario.making.turning_counts.geometry import (
    Route,
    is_route_allowed,
    list_onward_edges,
)

RUN_UP_M = 200


def build_candidates(
    net: sumolib.net.Net,
    volumes: Mapping[Route, float],
    fastest_routes: Sequence[Route],
    vehicle_class: str,
) -> dict[Route, list[int]]:
    """Return routes for a vehicle class, each with the indices in `volumes` of its movements.

    They are the fastest routes, chains of counted movements for drivers who take another way, and
    each movement alone, with which any counts can be met.
    """
    movements_by_start = defaultdict(list)
    for index, movement in enumerate(volumes):
        movements_by_start[movement[0]].append((index, movement))

    def find_movements(route: Route) -> list[tuple[int, int, int]]:
        return [
            (index, start, start + len(movement))
            for start, edge in enumerate(route)
            for index, movement in movements_by_start.get(edge, ())
            if route[start : start + len(movement)] == movement
        ]

    counted_pairs = {pair for movement in volumes for pair in pairwise(movement)}
    chains = _build_chains(net, volumes, counted_pairs, vehicle_class)
    sections: dict[Route, None] = {}
    for route in (*volumes, *fastest_routes, *chains):
        # Beyond its counted section, a route would load roads with traffic that nobody counted.
        if matches := find_movements(route):
            sections[route[matches[0][1] : max(end for *_, end in matches)]] = None
    routes = (
        _prepend_run_up(section, counted_pairs, vehicle_class)
        for section in sections
        if is_route_allowed(section, vehicle_class)
    )
    return {route: [index for index, *_ in find_movements(route)] for route in routes}


def _build_chains(
    net: sumolib.net.Net,
    volumes: Mapping[Route, float],
    counted_pairs: Set[Route],
    vehicle_class: str,
) -> Iterator[Route]:
    """Decompose the volumes into routes, each along the busiest remaining movements."""
    remaining = {movement: volume for movement, volume in volumes.items() if volume}
    for edge in net.getEdges():
        onward = list_onward_edges(edge, vehicle_class)
        if len(onward) == 1 and (edge, onward[0]) not in counted_pairs:
            remaining[edge, onward[0]] = math.inf  # The only way on needs no count.
    by_start, by_end = defaultdict(list), defaultdict(list)
    for link in remaining:
        by_start[link[0]].append(link)
        by_end[link[-1]].append(link)

    def find_busiest(links: Sequence[Route], route: Route) -> Route | None:
        unvisited = (link for link in links if len(set(link).intersection(route)) <= 1)
        return max(filter(remaining.get, unvisited), key=remaining.__getitem__, default=None)

    while route := max(filter(remaining.get, volumes), key=remaining.__getitem__, default=None):
        links = [route]
        while onward_link := find_busiest(by_start[route[-1]], route):
            route += onward_link[1:]
            links.append(onward_link)
        while upstream_link := find_busiest(by_end[route[0]], route):
            route = upstream_link[:-1] + route
            links.append(upstream_link)
        yield route
        volume = min(remaining[link] for link in links)
        for link in links:
            remaining[link] -= volume


def _prepend_run_up(route: Route, counted_pairs: Set[Route], vehicle_class: str) -> Route:
    """Start upstream along uncounted movements, since a queue blocks insertion on a short edge."""
    run_up_m = route[0].getLength()
    while run_up_m < RUN_UP_M:
        feeders: list[Edge] = [
            edge
            for edge in route[0].getIncoming()
            if edge not in route
            and route[0] in list_onward_edges(edge, vehicle_class)
            and (edge, route[0]) not in counted_pairs
        ]
        if not feeders:
            break
        route = (max(feeders, key=lambda edge: (edge.getPriority(), edge.getLaneNumber())), *route)
        run_up_m += route[0].getLength()
    return route
