"""Grids and arterials, and the traffic task of DIALS (Suau et al., NeurIPS 2022)."""

import xml.etree.ElementTree as ET
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from trafficmbrl.scenario.making.build_directory import (
    DEMAND,
    DEPARTURE,
    NETWORK,
    BuildDirectory,
    make_element,
    open_build_directory,
)
from trafficmbrl.scenario.making.demand import Timeline
from trafficmbrl.scenario.making.grid_layout import GridLayout, Road, Streets, write_network
from trafficmbrl.scenario.making.limits import MAX_VEHICLES, require_at_most, require_between

MAX_PASSAGES = 10_000_000  # Of a vehicle through a signal; the route file grows with these.
PEDESTRIANS = "pedestrians.rou.xml"
WALK_FROM_CORNER_M = 5

DIALS_STREETS = Streets(lanes=1, block_m=100, pocket_m=0, speed_m_s=10)
DIALS_ARRIVAL_PROBABILITY = 0.1
DIALS_DURATION_S = 300


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """How much traffic a grid carries.

    Parameters
    ----------
    entry_vehicles_per_h
        Base demand at each border entry, which is also the flow on every road.
    side_street_share
        Demand on the north-south streets as a share of that; lower it for an arterial.
    turn_share
        Share of vehicles that turn at a signal, half of them left; 0 forbids turns.
    crossing_pedestrians_per_h
        Pedestrians on each of a signal's four crossings; 0 builds no crossings.
    """

    entry_vehicles_per_h: float = 350
    side_street_share: float = 1
    turn_share: float = 0.2
    crossing_pedestrians_per_h: float = 0

    def __post_init__(self) -> None:
        require_between("entry_vehicles_per_h", self.entry_vehicles_per_h, 1, 3600)
        require_between("side_street_share", self.side_street_share, 0.01, 1)
        require_between("turn_share", self.turn_share, 0, 0.8)
        require_between("crossing_pedestrians_per_h", self.crossing_pedestrians_per_h, 0, 1000)

    def get_flow_per_h(self, road: Road) -> float:
        """Return the base flow on `road`."""
        return self.entry_vehicles_per_h * (self.side_street_share if road.runs_north_south else 1)


def make_grid(
    rows: int,
    columns: int,
    out: str | Path,
    streets: Streets | None = None,
    traffic: Traffic | None = None,
    timeline: Timeline | None = None,
) -> Path:
    """Write a scenario of `rows` x `columns` signals to `out`, and return its .sumocfg."""
    streets, traffic, timeline = streets or Streets(), traffic or Traffic(), timeline or Timeline()
    layout = GridLayout(
        rows,
        columns,
        streets,
        has_turns=traffic.turn_share > 0,
        has_crossings=traffic.crossing_pedestrians_per_h > 0,
    )
    _validate_demand(layout, traffic, timeline)
    with open_build_directory(out) as build:
        write_network(build, layout)
        _write_vehicles(build, layout, traffic, timeline)
        routes = [DEMAND]
        if layout.has_crossings:
            pedestrian_flows = _make_pedestrian_flows(layout, traffic, timeline)
            routes.append(build.write_xml(PEDESTRIANS, "routes", pedestrian_flows))
        options = {"route-files": ",".join(routes)}
        return build.publish([NETWORK, *routes], options, timeline.duration_s)


def make_dials(rows: int, columns: int, out: str | Path) -> Path:
    """Write the DIALS task to `out`, and return its .sumocfg. Arrivals depend on SUMO's seed."""
    layout = GridLayout(rows, columns, DIALS_STREETS, has_turns=False, has_crossings=False)
    flows = []
    for entry in layout.list_entries():
        roads = [entry]
        while layout.is_signal(roads[-1].end):
            roads.append(roads[-1].get_next_road(0))
        arrivals = {"begin": 0, "end": DIALS_DURATION_S, "probability": DIALS_ARRIVAL_PROBABILITY}
        route = make_element("route", {"edges": " ".join(map(str, roads))})
        flows.append(make_element("flow", {"id": entry, **arrivals, **DEPARTURE}, route))
    with open_build_directory(out) as build:
        write_network(build, layout)
        build.write_xml(DEMAND, "routes", flows)
        return build.publish([NETWORK, DEMAND], {}, DIALS_DURATION_S)


def _validate_demand(layout: GridLayout, traffic: Traffic, timeline: Timeline) -> None:
    def count_vehicles(roads: list[Road]) -> float:
        return timeline.compute_expected_vehicle_count(sum(map(traffic.get_flow_per_h, roads)))

    source = f"{layout} with this demand and duration"
    peak_per_h = traffic.entry_vehicles_per_h * max(timeline.compute_levels())
    require_at_most(peak_per_h, 3600, "vehicles an hour at an entry at its peak", source)
    require_at_most(count_vehicles(layout.list_entries()), MAX_VEHICLES, "vehicles", source)
    passage_count = count_vehicles(layout.list_approaches())
    require_at_most(passage_count, MAX_PASSAGES, "passages of a vehicle through a signal", source)


def _write_vehicles(
    build: BuildDirectory, layout: GridLayout, traffic: Traffic, timeline: Timeline
) -> None:
    """Write routes with random turns: trips between random entries overload a long arterial."""
    flows = _make_entry_flows(layout, traffic, timeline)
    all_times = {"begin": 0, "end": 2**31}
    ratios = make_element("interval", all_times, *_make_turn_ratios(layout, traffic))
    options = {
        "net-file": NETWORK,
        "route-files": build.write_xml("flows.xml", "routes", flows),
        "turn-ratio-files": build.write_xml("turns.xml", "data", [ratios]),
        "accept-all-destinations": True,
        "allow-loops": True,
        "max-edges-factor": 100,
        "seed": timeline.seed,
        "no-step-log": True,
        "output-file": DEMAND,
    }
    build.run("jtrrouter", options, str(layout))


def _make_entry_flows(
    layout: GridLayout, traffic: Traffic, timeline: Timeline
) -> Iterator[ET.Element]:
    levels, entries = timeline.compute_levels(), layout.list_entries()
    for index, level in enumerate(levels):
        begin_s, end_s = (timeline.duration_s * k // len(levels) for k in (index, index + 1))
        for road in entries:
            probability = traffic.get_flow_per_h(road) * level / 3600
            arrivals = {"begin": begin_s, "end": end_s, "probability": probability}
            name = f"{road.start}.{index}"
            yield make_element("flow", {"id": name, "from": road, **arrivals, **DEPARTURE})


def _make_turn_ratios(layout: GridLayout, traffic: Traffic) -> Iterator[ET.Element]:
    """Yield turn ratios with equal flows into and out of each road, so that no flow grows."""
    if not layout.has_turns:
        return
    turning_per_h = traffic.entry_vehicles_per_h * traffic.side_street_share * traffic.turn_share
    for road in layout.list_approaches():
        share = turning_per_h / traffic.get_flow_per_h(road)
        for left_turns, probability in ((-1, share / 2), (0, 1 - share), (1, share / 2)):
            movement = {
                "from": layout.get_stop_line_edge(road),
                "to": road.get_next_road(left_turns),
            }
            yield make_element("edgeRelation", {**movement, "probability": probability})


def _make_pedestrian_flows(
    layout: GridLayout, traffic: Traffic, timeline: Timeline
) -> Iterator[ET.Element]:
    """Yield flows of pedestrians who each cross one street, from near one corner to the next."""
    rate_per_s = traffic.crossing_pedestrians_per_h / 2 / 3600
    arrivals = {"begin": 0, "end": timeline.duration_s, "probability": rate_per_s}
    for road in layout.list_approaches():
        # A negative position counts back from the end of the edge.
        near = layout.get_stop_line_edge(road), -WALK_FROM_CORNER_M
        far = str(road.get_next_road(2)), WALK_FROM_CORNER_M
        for direction, ((start, start_m), (end, end_m)) in enumerate([(near, far), (far, near)]):
            walk = make_element("walk", {"from": start, "to": end, "arrivalPos": end_m})
            person = {"id": f"walk.{road}.{direction}", "departPos": start_m, **arrivals}
            yield make_element("personFlow", person, walk)
