"""Turns CityFlow's light phases into SUMO programs, which also need yellows and right of way."""

import xml.etree.ElementTree as ET
from collections.abc import Iterator, Sequence
from itertools import permutations

import sumolib

from trafficmbrl.scenario.making.build_directory import make_element
from trafficmbrl.scenario.making.cityflow_files import Intersection, LightPhase

YELLOW_S = 3.0
MAX_CLEARANCE_S = 6.0
RIGHT_OF_WAY = {"go_straight": 3, "turn_left": 2, "turn_right": 1}


def build_signal_program(intersection: Intersection, junction: sumolib.net.node.Node) -> ET.Element:
    """Return the `<tlLogic>` of `junction`, which netconvert built from `intersection`."""
    links = intersection.road_links
    index_by_roads = {(link.start_road, link.end_road): k for k, link in enumerate(links)}
    connections = sorted(junction.getConnections(), key=lambda c: c.getTLLinkIndex())
    road_links = [index_by_roads[c.getFrom().getID(), c.getTo().getID()] for c in connections]
    positions = [junction.getLinkIndex(c) for c in connections]
    phases = intersection.traffic_light.lightphases

    greens = ["G"] * len(connections)
    for index, other_index in permutations(range(len(connections)), 2):
        pair = road_links[index], road_links[other_index]
        if (
            junction.areFoes(positions[index], positions[other_index])
            and RIGHT_OF_WAY[links[pair[0]].type] <= RIGHT_OF_WAY[links[pair[1]].type]
            and any(phase.available_road_links.issuperset(pair) for phase in phases)
        ):
            greens[index] = "g"

    program = make_element("tlLogic", {"id": intersection.id, "programID": 0, "type": "static"})
    for duration_s, green, yellow in _insert_yellows(phases):
        state = "".join(
            letter if link in green else "y" if link in yellow else "r"
            for link, letter in zip(road_links, greens, strict=True)
        )
        program.append(make_element("phase", {"duration": duration_s, "state": state}))
    return program


def _insert_yellows(
    phases: Sequence[LightPhase],
) -> Iterator[tuple[float, frozenset[int], frozenset[int]]]:
    """Yield each stage's duration in seconds, its green road links and its yellow ones.

    CityFlow has no yellow. A short phase that only removes greens represents one, and is converted
    to it.
    """
    for index, phase in enumerate(phases):
        previous, following = phases[index - 1], phases[(index + 1) % len(phases)]
        green = phase.available_road_links
        if _is_clearance(phase, previous):
            yield max(phase.time, YELLOW_S), green, previous.available_road_links - green
        else:
            yield phase.time, green, frozenset()
        if (ending := green - following.available_road_links) and not _is_clearance(
            following, phase
        ):
            yield YELLOW_S, green - ending, ending


def _is_clearance(phase: LightPhase, previous: LightPhase) -> bool:
    only_stops = phase.available_road_links < previous.available_road_links
    return only_stops and phase.time <= MAX_CLEARANCE_S
