"""Reads which of a signal's links conflict from the network file's right-of-way matrices."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import atan2, cos
from typing import Any, NamedTuple

from trafficmbrl.scenario.network import Signal
from trafficmbrl.scenario.reading import get_option_paths
from trafficmbrl.scenario.xml_files import scan_xml

_TURN_DIRECTIONS = frozenset("lLrR")
_ONCOMING_MAX_COSINE = -0.7  # of the angle between two approaches' headings


@dataclass
class Geometry:
    """The relations between one signal's link indices."""

    foes: dict[int, set[int]] = field(default_factory=dict)  # those whose paths cross the key's
    oncoming: dict[int, set[int]] = field(default_factory=dict)  # the through links, by turn
    crossing_lengths_m: dict[int, float] = field(default_factory=dict)
    # The second indices of crossings that signal their two directions separately.
    reverse_crossings: set[int] = field(default_factory=set)


class _Connection(NamedTuple):
    from_lane: str
    to_lane: str
    direction: str
    signal_id: str | None
    link_index: int


class _NetworkFile:
    """The junctions and connections of a network file, parsed without building a tree."""

    def __init__(self, sumo: Any) -> None:
        self._functions: dict[str, str | None] = {}  # by edge
        self._junctions: list[tuple[list[str], dict[int, str]]] = []  # incoming lanes, foe rows
        self._outgoing: dict[str, list[_Connection]] = defaultdict(list)
        for path in get_option_paths(sumo, "net-file"):
            scan_xml(path, self._add_element)

    def _add_element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "connection":
            source, target = (self._functions.get(attributes[key]) for key in ("from", "to"))
            # Of the pedestrians' connections, only those onto a crossing have a matrix row.
            if target == "crossing" or "walkingarea" not in (source, target):
                connection = _Connection(
                    from_lane=f"{attributes['from']}_{attributes['fromLane']}",
                    to_lane=f"{attributes['to']}_{attributes['toLane']}",
                    direction=attributes["dir"],
                    signal_id=attributes.get("tl"),
                    link_index=int(attributes.get("linkIndex", -1)),
                )
                self._outgoing[connection.from_lane].append(connection)
        elif tag == "edge":
            self._functions[attributes["id"]] = attributes.get("function")
        elif tag == "junction":
            self._junctions.append((attributes.get("incLanes", "").split(), {}))
        elif tag == "request":
            self._junctions[-1][1][int(attributes["index"])] = attributes["foes"]

    def iterate_conflicts(self) -> Iterator[tuple[_Connection, _Connection]]:
        """Yield each ordered pair of conflicting connections that one signal controls."""
        for lanes, foe_rows in self._junctions:
            connections = [c for lane in lanes for c in self._outgoing.get(lane, ())]
            for index, first in enumerate(connections if foe_rows else ()):
                if first.signal_id is None or first.link_index < 0:
                    continue
                # A row's last character belongs to the junction's first connection.
                for bit, second in zip(foe_rows.get(index, "")[::-1], connections, strict=False):
                    is_other_link = 0 <= second.link_index != first.link_index
                    if bit == "1" and second.signal_id == first.signal_id and is_other_link:
                        yield first, second


def read_geometries(sumo: Any, signals: Sequence[Signal]) -> dict[str, Geometry]:
    """Return the geometry of each of `signals`, by its ID, for the network that `sumo` runs."""
    geometries = {signal.id: Geometry() for signal in signals}
    lanes = {link.connection.from_lane for signal in signals for link in signal.links}
    headings = {
        lane: _compute_heading(sumo.lane.getShape(lane))
        for lane in lanes
        if "passenger" in sumo.lane.getAllowed(lane)
    }
    for first, second in _NetworkFile(sumo).iterate_conflicts():
        if not (geometry := geometries.get(first.signal_id or "")):
            continue
        geometry.foes.setdefault(second.link_index, set()).add(first.link_index)
        if (
            first.direction in _TURN_DIRECTIONS
            and second.direction == "s"
            and first.from_lane in headings
            and second.from_lane in headings
            and cos(headings[first.from_lane] - headings[second.from_lane]) < _ONCOMING_MAX_COSINE
        ):
            geometry.oncoming.setdefault(first.link_index, set()).add(second.link_index)
    for signal in signals:
        _add_crossings(sumo, signal, geometries[signal.id])
    return geometries


def _compute_heading(shape: Sequence[tuple[float, float]]) -> float:
    """Return the direction of a lane's last segment, in radians."""
    return atan2(shape[-1][1] - shape[-2][1], shape[-1][0] - shape[-2][0])


def _add_crossings(sumo: Any, signal: Signal, geometry: Geometry) -> None:
    """Add the crossings' lengths, and give a crossing's second index the foes of its first."""
    first_indices = {
        link.crossing: link.index
        for link in signal.links
        if link.crossing == link.connection.to_lane
    }
    for link in signal.links:
        if not link.crossing:
            continue
        geometry.crossing_lengths_m[link.index] = sumo.lane.getLength(link.crossing)
        if link.index not in first_indices.values():
            geometry.reverse_crossings.add(link.index)
            foes = geometry.foes.get(first_indices.get(link.crossing, -1), set())
            geometry.foes.setdefault(link.index, set()).update(foes)
            for foe in foes:
                geometry.foes.setdefault(foe, set()).add(link.index)
