"""The streets of a grid, and their translation into a SUMO network."""

import xml.etree.ElementTree as ET
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.making.build_directory import (
    NETWORK,
    BuildDirectory,
    make_connection,
    make_element,
)
from trafficmbrl.scenario.making.limits import MAX_SIGNALS, require_at_most, require_between

HEADINGS = ((0, 1), (1, 0), (0, -1), (-1, 0))  # (rows north, columns east)
MIN_LENGTH_BEFORE_POCKET_M = 40


@dataclass(frozen=True, kw_only=True)
class Streets:
    """What every street of a grid is like.

    Parameters
    ----------
    lanes
        Lanes in each direction, not counting the pocket.
    block_m
        Distance between signals, and length of the roads in from the border.
    pocket_m
        Length of the left-turn lane on each approach; 0 for none.
    speed_m_s
        Speed limit.
    """

    lanes: int = 2
    block_m: float = 200
    pocket_m: float = 60
    speed_m_s: float = 13.89

    def __post_init__(self) -> None:
        require_between("lanes", self.lanes, 1, 5)
        require_between("block_m", self.block_m, 60, 5000)
        require_between("speed_m_s", self.speed_m_s, 3, 25)
        if self.pocket_m:
            max_pocket_m = self.block_m - MIN_LENGTH_BEFORE_POCKET_M
            require_between("pocket_m (0 for no pocket)", self.pocket_m, 20, max_pocket_m)


class GridPosition(NamedTuple):
    """A node of the grid. Signals are numbered from 1, and the nodes around them are the border."""

    row: int
    column: int

    def __str__(self) -> str:
        return f"r{self.row}c{self.column}"


class Road(NamedTuple):
    """One direction of a street, between two adjacent nodes."""

    start: GridPosition
    heading: tuple[int, int]

    def __str__(self) -> str:
        return f"{self.start}_{self.end}"

    @property
    def end(self) -> GridPosition:
        return GridPosition(self.start.row + self.heading[0], self.start.column + self.heading[1])

    @property
    def runs_north_south(self) -> bool:
        return self.heading[1] == 0

    def get_next_road(self, left_turns: int) -> Road:
        """Return the next road. `left_turns` is 0 for through, 1 left, -1 right or 2 U-turn."""
        return Road(self.end, HEADINGS[(HEADINGS.index(self.heading) + left_turns) % 4])


@dataclass(frozen=True)
class GridLayout:
    """The size and the street geometry of a grid."""

    rows: int
    columns: int
    streets: Streets
    has_turns: bool
    has_crossings: bool

    def __post_init__(self) -> None:
        if min(self.rows, self.columns) < 1:
            raise InputError(f"{self} has no signals: give at least one row and one column.")
        require_at_most(self.rows * self.columns, MAX_SIGNALS, "signals", str(self))

    def __str__(self) -> str:
        return f"A {self.rows} x {self.columns} grid"

    def is_signal(self, position: GridPosition) -> bool:
        return 1 <= position.row <= self.rows and 1 <= position.column <= self.columns

    def list_approaches(self) -> list[Road]:
        signals = product(range(1, self.rows + 1), range(1, self.columns + 1))
        return [
            Road(GridPosition(row - north, column - east), (north, east))
            for (row, column), (north, east) in product(signals, HEADINGS)
        ]

    def list_entries(self) -> list[Road]:
        return [road for road in self.list_approaches() if not self.is_signal(road.start)]

    def list_exits(self) -> list[Road]:
        return [road.get_next_road(2) for road in self.list_entries()]

    @property
    def has_pockets(self) -> bool:
        return self.has_turns and self.streets.pocket_m > 0

    def get_stop_line_edge(self, approach: Road) -> str:
        return f"{approach}.pocket" if self.has_pockets else str(approach)


def write_network(build: BuildDirectory, layout: GridLayout) -> None:
    """Build the SUMO network of `layout` in the build directory."""
    options = {
        "node-files": build.write_xml("grid.nod.xml", "nodes", _make_nodes(layout)),
        "edge-files": build.write_xml("grid.edg.xml", "edges", _make_edges(layout)),
        "connection-files": build.write_xml(
            "grid.con.xml", "connections", _make_connections(layout)
        ),
        "default.speed": layout.streets.speed_m_s,
        "no-turnarounds": True,
        "sidewalks.guess": layout.has_crossings,
        "sidewalks.guess.min-speed": 0,
        "sidewalks.guess.max-speed": layout.streets.speed_m_s + 1,
        "output-file": NETWORK,
    }
    build.run("netconvert", options, str(layout))


def _make_nodes(layout: GridLayout) -> Iterator[ET.Element]:
    def make_node(name: object, kind: str, road: Road, before_end_m: float = 0) -> ET.Element:
        y_m = road.end.row * layout.streets.block_m - road.heading[0] * before_end_m
        x_m = road.end.column * layout.streets.block_m - road.heading[1] * before_end_m
        return make_element("node", {"id": name, "x": x_m, "y": y_m, "type": kind})

    for road in layout.list_exits():
        yield make_node(road.end, "dead_end", road)
    for road in layout.list_approaches():
        if road.heading == HEADINGS[0]:
            yield make_node(road.end, "traffic_light", road)
        if layout.has_pockets:
            yield make_node(
                layout.get_stop_line_edge(road), "priority", road, layout.streets.pocket_m
            )


def _make_edges(layout: GridLayout) -> Iterator[ET.Element]:
    def make_edge(
        name: object, start: object, end: object, extra_lane_count: int = 0
    ) -> ET.Element:
        lane_count = layout.streets.lanes + extra_lane_count
        return make_element("edge", {"id": name, "from": start, "to": end, "numLanes": lane_count})

    for road in layout.list_exits():
        yield make_edge(road, road.start, road.end)
    for road in layout.list_approaches():
        if layout.has_pockets:
            pocket = layout.get_stop_line_edge(road)  # Its first node has the same name.
            yield make_edge(road, road.start, pocket)
            yield make_edge(pocket, pocket, road.end, extra_lane_count=1)
        else:
            yield make_edge(road, road.start, road.end)


def _make_connections(layout: GridLayout) -> Iterator[ET.Element]:
    leftmost = layout.streets.lanes - 1
    for road in layout.list_approaches():
        stop_line = layout.get_stop_line_edge(road)
        for lane in range(layout.streets.lanes):
            yield make_connection(stop_line, lane, road.get_next_road(0), lane)
        if layout.has_turns:
            yield make_connection(stop_line, 0, road.get_next_road(-1), 0)
            yield make_connection(
                stop_line, leftmost + layout.has_pockets, road.get_next_road(1), leftmost
            )
        if layout.has_pockets:
            for lane in range(layout.streets.lanes + 1):
                yield make_connection(road, min(lane, leftmost), stop_line, lane)
        if layout.has_crossings:
            edges = f"{stop_line} {road.get_next_road(2)}"
            yield make_element("crossing", {"node": road.end, "edges": edges})
