"""Writes the route files of the fitted vehicles and of the counted pedestrians."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from random import Random
from xml.sax.saxutils import quoteattr

from sumolib.net.edge import Edge

from trafficmbrl.scenario.making.build_directory import DEPARTURE_ATTRIBUTES
from trafficmbrl.scenario.making.turning_counts.crosswalks import Sidewalk
from trafficmbrl.scenario.making.turning_counts.fitting import Flow
from trafficmbrl.scenario.making.turning_counts.labels import CAR, PEDESTRIAN
from trafficmbrl.scenario.making.turning_counts.periods import Period
from trafficmbrl.scenario.making.turning_counts.totals import Count

# The prefix avoids the IDs that the scenario's additional files may define.
ID_PREFIX = "counted_"


def write_vehicles(path: Path, flows: Sequence[Flow], rng: Random) -> None:
    departures = sorted(
        (_draw_departure_s(flow.period, rng), flow_index)
        for flow_index, flow in enumerate(flows)
        for _ in range(flow.vehicle_count)
    )
    edge_lists = [quoteattr(" ".join(map(Edge.getID, flow.route))) for flow in flows]

    def format_lines() -> Iterator[str]:
        for name in sorted({flow.vehicle_class for flow in flows} - {CAR}):
            yield f'<vType id="{ID_PREFIX}{name}" vClass="{name}"/>'
        for index, (depart_s, flow_index) in enumerate(departures):
            name = flows[flow_index].vehicle_class
            type_attribute = "" if name == CAR else f' type="{ID_PREFIX}{name}"'
            yield (
                f'<vehicle id="{ID_PREFIX}{index}"{type_attribute} depart="{depart_s:.2f}" '
                f"{DEPARTURE_ATTRIBUTES}><route edges={edge_lists[flow_index]}/></vehicle>"
            )

    _write_routes(path, format_lines())


def write_pedestrians(path: Path, counts: Sequence[Count], rng: Random) -> None:
    """Each count's pedestrians take its crosswalks, and both directions on each, in rotation."""
    walks: list[tuple[float, tuple[Sidewalk, ...]]] = []
    for target, period, by_class in counts:
        directions = [c.ends[::step] for step in (1, -1) for c in target.crosswalks]
        for _ in range(by_class.get(PEDESTRIAN, 0) if directions else 0):
            walks.append((_draw_departure_s(period, rng), directions[len(walks) % len(directions)]))
    lines = (
        f'<person id="{ID_PREFIX}walk_{index}" depart="{depart_s:.2f}" '
        f'departPos="{start.position_m}"><walk from={quoteattr(start.edge_id)} '
        f'to={quoteattr(end.edge_id)} arrivalPos="{end.position_m}"/></person>'
        for index, (depart_s, (start, end)) in enumerate(sorted(walks))
    )
    _write_routes(path, lines)


def _draw_departure_s(period: Period, rng: Random) -> float:
    """SUMO inserts at the next whole step, so the period's last second is left out."""
    return round(rng.uniform(period.begin_s, period.end_s - 1), 2)


def _write_routes(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write("<routes>\n")
        file.writelines(f"  {line}\n" for line in lines)
        file.write("</routes>\n")
