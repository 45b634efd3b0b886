"""Maps each record to what it counts in the network: a route across a junction, or crosswalks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from sumolib.net.edge import Edge

from trafficmbrl.errors import InputError, format_suggestion
from trafficmbrl.scenario.making.turning_counts.cells import Cell
from trafficmbrl.scenario.making.turning_counts.crosswalks import Crosswalk, find_crosswalks
from trafficmbrl.scenario.making.turning_counts.geometry import (
    AmbiguousAngleError,
    Junction,
    RoadNetwork,
    Route,
    compute_heading_deg,
    compute_turn_deg,
    is_u_turn,
    match_angles,
)
from trafficmbrl.scenario.making.turning_counts.labels import (
    BICYCLE,
    CAR,
    PEDESTRIAN,
    TOTAL,
    U_TURN_DEG,
    format_movement,
)
from trafficmbrl.scenario.making.turning_counts.notes import Notes, format_list
from trafficmbrl.scenario.making.turning_counts.records import Record

# Counts include illegal turns. More than this share suggests a wrong junction or a wrong north.
MAX_ABSENT_SHARE = 0.1


class Target(NamedTuple):
    """A movement along `edge_ids`, or `crosswalks`. With neither, the network lacks `name`."""

    edge_ids: tuple[str, ...] = ()
    crosswalks: tuple[Crosswalk, ...] = ()
    name: str = ""


class TargetFinder:
    def __init__(
        self, network: RoadNetwork, network_path: Path, north_deg: float, notes: Notes
    ) -> None:
        self._network, self._network_path = network, network_path
        self._north_deg, self._notes = north_deg, notes
        self._edge_targets: dict[tuple, Target] = {}

    def find_targets(
        self, records: Sequence[tuple[Record, Junction | None]]
    ) -> Iterator[tuple[Record, Target]]:
        by_junction = defaultdict(list)
        for record, junction in records:
            if junction:
                by_junction[junction].append(record)
            else:
                yield self._find_edge_target(record)
        for junction, junction_records in by_junction.items():
            pedestrians = [r for r in junction_records if r.label.road_user == PEDESTRIAN]
            vehicles = [r for r in junction_records if r.label.road_user != PEDESTRIAN]
            yield from self._find_turn_targets(junction, vehicles)
            if pedestrians:
                yield from self._find_crosswalk_targets(junction, pedestrians)

    @cached_property
    def _crosswalks_by_node(self) -> dict[str, list[Crosswalk]]:
        crosswalks = defaultdict(list)
        for crosswalk in find_crosswalks(self._network_path):
            crosswalks[crosswalk.node_id].append(crosswalk)
        return crosswalks

    @cached_property
    def _edges_by_folded_id(self) -> dict[str, list[Edge]]:
        edges = defaultdict(list)
        for edge in self._network.net.getEdges():
            edges[edge.getID().casefold()].append(edge)
        return edges

    def _find_edge(self, cell: Cell) -> Edge:
        net = self._network.net
        if net.hasEdge(cell.text):
            return net.getEdge(cell.text)
        matches = self._edges_by_folded_id.get(cell.text.casefold(), [])
        if len(matches) > 1:
            raise cell.make_error(
                f"is ambiguous: it may be {' or '.join(map(Edge.getID, matches))}"
            )
        if not matches:
            hint = format_suggestion(cell.text, map(Edge.getID, net.getEdges()))
            raise InputError(f"{cell.make_error('is not an edge of the network')}{hint}")
        return matches[0]

    def _find_edge_target(self, record: Record) -> tuple[Record, Target]:
        edge_texts, road_user = tuple(cell.text for cell in record.edges), record.label.road_user
        if road_user == PEDESTRIAN:  # They cross the approach, and its rows are added up.
            variant = record.label.variant | {" ".join(edge_texts)}
            record = record._replace(label=record.label._replace(variant=variant))
        if (edge_texts, road_user) not in self._edge_targets:
            edges = [self._find_edge(cell) for cell in record.edges]
            if road_user == PEDESTRIAN:
                crosswalks = self._crosswalks_by_node[edges[0].getToNode().getID()]
                crossing = tuple(c for c in crosswalks if edges[0].getID() in c.crossed_edge_ids)
                name = "" if crossing else f"a crosswalk over {edges[0].getID()}"
                target = Target(crosswalks=crossing, name=name)
            else:
                target = self._make_route_target(self._join_edges(record, edges))
            self._edge_targets[edge_texts, road_user] = target
        return record, self._edge_targets[edge_texts, road_user]

    def _join_edges(self, record: Record, edges: Sequence[Edge]) -> Route:
        vehicle_class = record.label.road_user or CAR
        route: Route = (edges[0],)
        for cell, (start, end) in zip(record.edges[1:], pairwise(edges), strict=True):
            part = self._network.find_route(start, end, CAR)
            if not part and vehicle_class != TOTAL:
                part = self._network.find_route(start, end, vehicle_class)
            if not part:
                choices = sorted(map(Edge.getID, start.getAllowedOutgoing(CAR)))
                raise cell.make_error(
                    f"does not follow '{start.getID()}', which leads cars to "
                    f"{format_list(choices) or 'no edge'}"
                )
            route += part[1:]
        return route

    def _make_route_target(self, route: Route) -> Target:
        edge_ids = tuple(map(Edge.getID, route))
        if len(route) > 2:
            self._notes.add("Movements over several edges", " > ".join(edge_ids))
        return Target(edge_ids)

    def _match_headings(
        self, records: Sequence[Record], actual_deg: Sequence[float], choices: Sequence[str]
    ) -> dict[int, int]:
        angles_deg = [angle_deg - self._north_deg for angle_deg in actual_deg]
        hint = "Give --north-deg with the bearing that the file calls north"
        return _match_records(records, "heading_deg", angles_deg, choices, hint)

    def _find_turn_targets(
        self, junction: Junction, records: Sequence[Record]
    ) -> Iterator[tuple[Record, Target]]:
        headings_deg = [compute_heading_deg(edge, at_end=True) for edge in junction.entries]
        entry_ids = list(map(Edge.getID, junction.entries))
        entry_indices = self._match_headings(records, headings_deg, entry_ids)
        targets: dict[tuple[int | None, int | None], Target] = {}
        for heading_deg, index in entry_indices.items():
            entry = junction.entries[index]
            approach = [record for record in records if record.label.heading_deg == heading_deg]
            for turn_deg, exit_edge in _match_exits(junction, entry, approach).items():
                if route := self._network.find_turn_route(junction, entry, exit_edge):
                    targets[heading_deg, turn_deg] = self._make_route_target(route)
        approaches = (f"{format_movement(h)} {entry_ids[i]}" for h, i in entry_indices.items())
        self._notes.add("Approaches", f"at {junction.id}, {', '.join(approaches)}")
        absent = []
        for record in records:
            heading, _, turn, *_ = record.label
            assert heading is not None
            if not (target := targets.get((heading, turn))):
                target = Target(name=f"{format_movement(heading, turn)} at {junction.id}")
                if turn != U_TURN_DEG and record.label.road_user != BICYCLE:
                    absent.append(record)
            yield record, target
        absent_count = sum(record.value for record in absent)
        total_count = sum(record.value for record in records)
        if absent_count > MAX_ABSENT_SHARE * total_count:
            raise max(absent, key=lambda record: record.value).cell.make_error(
                f"counts a movement that junction {junction.id} does not have, as do "
                f"{absent_count / total_count:.0%} of the counts there. Check --signal and "
                "--north-deg, or add the movement to the network"
            )

    def _find_crosswalk_targets(
        self, junction: Junction, records: Sequence[Record]
    ) -> Iterator[tuple[Record, Target]]:
        node_ids = sorted(node.getID() for node in junction.nodes)
        crosswalks = [c for node_id in node_ids for c in self._crosswalks_by_node[node_id]]
        by_leg = [record for record in records if record.label.heading_deg is not None]
        choices = [f"the crosswalk over {c.crossed_edge_ids[0]}" for c in crosswalks]
        indices = self._match_headings(by_leg, [c.heading_deg for c in crosswalks], choices)
        for record in records:
            heading_deg, turn_deg = record.label.heading_deg, record.label.turn_deg
            if turn_deg is not None:  # The rows of one approach are added up.
                variant = record.label.variant | {str(turn_deg)}
                record = record._replace(label=record.label._replace(variant=variant))
            if heading_deg in indices:
                yield record, Target(crosswalks=(crosswalks[indices[heading_deg]],))
            elif heading_deg is not None:
                name = f"a crosswalk over the {format_movement(heading_deg)} approach"
                yield record, Target(name=f"{name} at {junction.id}")
            elif by_leg:
                self._notes.add("Dropped totals of pedestrians", f"'{record.cell.column}'")
            else:
                name = "" if crosswalks else f"crosswalks at {junction.id}"
                yield record, Target(crosswalks=tuple(crosswalks), name=name)


def _match_exits(junction: Junction, entry: Edge, records: Sequence[Record]) -> dict[int, Edge]:
    """Return the exit of each turn that `records` count from `entry`."""
    u_turns = [edge for edge in junction.exits if is_u_turn(entry, edge)]
    u_turn = min(u_turns, key=lambda e: abs(compute_turn_deg(entry, e) % 360 - 180), default=None)
    exits = [edge for edge in junction.exits if edge is not u_turn]
    indices = _match_records(
        [record for record in records if record.label.turn_deg != U_TURN_DEG],
        "turn_deg",
        [compute_turn_deg(entry, edge) for edge in exits],
        list(map(Edge.getID, exits)),
        "Name this junction's edges in the columns from and to",
    )
    matches = {turn_deg: exits[index] for turn_deg, index in indices.items()}
    return matches | ({U_TURN_DEG: u_turn} if u_turn else {})


def _match_records(
    records: Sequence[Record],
    field_name: str,
    actual_deg: Sequence[float],
    choices: Sequence[str],
    hint: str,
) -> dict[int, int]:
    """Match the angles in one field of the records' labels to indices of `actual_deg`."""
    largest: dict[int, Record] = {}
    for record in records:
        angle_deg = getattr(record.label, field_name)
        if angle_deg not in largest or record.value > largest[angle_deg].value:
            largest[angle_deg] = record
    try:
        return match_angles({angle: r.value > 0 for angle, r in largest.items()}, actual_deg)
    except AmbiguousAngleError as error:
        readings = " or ".join(choices[index] for index in error.choices)
        cell = largest[error.angle_deg].cell
        raise cell.make_error(f"is ambiguous: it may count {readings}. {hint}") from None
