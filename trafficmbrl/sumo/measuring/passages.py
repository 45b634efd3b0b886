"""Computes the delay at each signal and on each movement, from vehicles' edge exit times."""

import math
import xml.etree.ElementTree as ET
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from trafficmbrl.signals.region import Region
from trafficmbrl.signals.reward import BUS_CLASSES
from trafficmbrl.sumo.process import send_heartbeat
from trafficmbrl.sumo.trips import Trips, compute_mean
from trafficmbrl.sumo.vehicle_types import get_top_speed

type MovementKey = tuple[str, str, str]  # the signal, and the edges before and after it
type EdgeLosses = list[tuple[str, float | None]]  # each route edge's time loss; None if not reached
_STOP_DOMAINS = {
    "busStop": "busstop",
    "trainStop": "busstop",
    "parkingArea": "parkingarea",
    "chargingStation": "chargingstation",
}
_COMPASS = ("north", "northeast", "east", "southeast", "south", "southwest", "west", "northwest")
_DIRECTION_NAMES = {
    "s": "through",
    "l": "left",
    "L": "half left",
    "r": "right",
    "R": "half right",
    "t": "U-turn",
    "T": "U-turn",
}


class FinalState:
    """The data that must be read from SUMO before it closes."""

    def __init__(self, sumo: Any) -> None:
        self.time_s = sumo.simulation.getTime()
        self.edges: dict[str, tuple[float, float]] = {}  # length in m and speed limit in m/s
        for lane in sumo.lane.getIDList():
            edge = lane.rpartition("_")[0]
            speed_limit = max(sumo.lane.getMaxSpeed(lane), self.edges.get(edge, (0, 0.1))[1])
            self.edges[edge] = sumo.lane.getLength(lane), speed_limit
        self.stop_lanes = {
            (attribute, name): getattr(sumo, domain).getLaneID(name)
            for attribute, domain in _STOP_DOMAINS.items()
            for name in getattr(sumo, domain).getIDList()
        }
        types, pending = sumo.vehicletype, sumo.simulation.getPendingVehicles()
        self.top_speeds = {type_id: get_top_speed(types, type_id) for type_id in types.getIDList()}
        self.bus_types = {k for k in self.top_speeds if types.getVehicleClass(k) in BUS_CLASSES}
        self.pending_routes = {name: sumo.vehicle.getRoute(name) for name in pending}
        self.directions = dict(_describe_movements(sumo))


def _describe_movements(sumo: Any) -> Iterator[tuple[tuple[str, str], str]]:
    """Yield each signalised movement's incoming and outgoing edges, with its description."""
    signals = sumo.trafficlight
    for lane in sorted(
        {k for name in signals.getIDList() for k in signals.getControlledLanes(name)}
    ):
        *_, (back_x, back_y), (x, y) = sumo.lane.getShape(lane)
        side = _COMPASS[round(math.atan2(back_x - x, back_y - y) / math.tau * 8) % 8]
        for target, *_, direction, _ in sumo.lane.getLinks(lane):
            movement = lane.rpartition("_")[0], target.rpartition("_")[0]
            yield movement, f"from the {side}, {_DIRECTION_NAMES.get(direction, 'onward')}"


def compute_signal_delays(
    routes_path: Path,
    final_state: FinalState,
    regions: Sequence[Region],
    trips: Trips,
    duration_s: float,
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the delay summaries by signal and by movement.

    A movement's delay is the time lost on its approach and in the junction.
    """
    approaches = {
        (approach.edge, target): (region.signal, _get_approach_edges(region, index))
        for region in regions
        for index, approach in enumerate(region.approaches)
        for target in approach.exits
    }
    by_movement: dict[MovementKey, list[tuple[float, bool]]] = defaultdict(list)
    for row, losses_s in _iterate_route_losses(routes_path, final_state, trips):
        for movement, delay_s in _iterate_movement_delays(
            losses_s, trips.vehicles["departDelay"][row], approaches
        ):
            by_movement[movement].append((delay_s, trips.types[row] in final_state.bus_types))
    by_signal: dict[str, list[tuple[float, bool]]] = defaultdict(list)
    for (signal, _, _), passages in by_movement.items():
        by_signal[signal] += passages
    return (
        [
            {"signal": signal, **_summarize_passages(passages, duration_s)}
            for signal, passages in sorted(by_signal.items())
        ],
        [
            {
                "signal": signal,
                "from": from_edge,
                "to": to_edge,
                **_summarize_passages(passages, duration_s),
            }
            | {"direction": final_state.directions.get((from_edge, to_edge), "")}
            for (signal, from_edge, to_edge), passages in sorted(by_movement.items())
        ],
    )


def _get_approach_edges(region: Region, approach: int) -> set[str]:
    lanes = (lane for lane in region.lanes if lane.approach == approach and not lane.gate)
    return {lane.id.rpartition("_")[0] for lane in lanes}


def _iterate_route_losses(
    routes_path: Path, final_state: FinalState, trips: Trips
) -> Iterator[tuple[int, EdgeLosses]]:
    """Yield each vehicle's row in `trips`, and its time loss on each edge."""
    row_by_id = {vehicle_id: row for row, vehicle_id in enumerate(trips.ids)}
    for _, vehicle in ET.iterparse(routes_path):
        if (
            vehicle.tag == "vehicle"
            and (row := row_by_id.pop(vehicle.attrib["id"], None)) is not None
        ):
            top_speed = final_state.top_speeds.get(trips.types[row], np.inf)
            yield (
                row,
                _compute_edge_losses_s(
                    vehicle, final_state, trips.vehicles["depart"][row], top_speed
                ),
            )
            vehicle.clear()
            send_heartbeat()
    for vehicle_id, (first, *rest) in final_state.pending_routes.items():
        if vehicle_id in row_by_id:
            yield row_by_id[vehicle_id], [(first, 0), *((edge, None) for edge in rest)]


def _compute_edge_losses_s(
    vehicle: ET.Element, final_state: FinalState, entered_s: float, top_speed: float
) -> EdgeLosses:
    """Return each edge's travel time minus its free-flow time and scheduled stops."""
    route = list(vehicle.iter("route"))[-1]
    edges = route.attrib["edges"].split()
    exit_times_s = [at_s for at_s in map(float, route.get("exitTimes", "").split()) if at_s >= 0]
    stopped_s: dict[str, float] = defaultdict(float)
    for stop in vehicle.iter("stop"):
        if (started_s := float(stop.get("started", -1))) >= 0:
            ended_s = float(stop.get("ended", -1))
            lanes = filter(None, map(final_state.stop_lanes.get, stop.attrib.items()))
            edge = stop.get("edge") or next(lanes, stop.get("lane", "")).rpartition("_")[0]
            stopped_s[edge] += (ended_s if ended_s >= 0 else final_state.time_s) - started_s
    speed_factor = float(vehicle.get("speedFactor", 1))
    losses: EdgeLosses = []
    for edge, exit_s in zip(edges, [*exit_times_s, final_state.time_s], strict=False):
        length_m, speed_limit = final_state.edges[edge]
        free_flow_s = length_m / min(speed_limit * speed_factor, top_speed) + stopped_s.pop(edge, 0)
        losses.append((edge, exit_s - entered_s - free_flow_s))
        entered_s = exit_s
    return losses + [(edge, None) for edge in edges[len(losses) :]]


def _iterate_movement_delays(
    losses_s: EdgeLosses,
    depart_delay_s: float,
    approaches: dict[tuple[str, str], tuple[str, set[str]]],
) -> Iterator[tuple[MovementKey, float]]:
    """Yield each signalised movement that the vehicle reached, with its delay in seconds."""
    normal_indices = [index for index, (name, _) in enumerate(losses_s) if name[0] != ":"]
    first_unassigned = 0  # earlier edges belong to an earlier signal
    for first, (before, after) in enumerate(pairwise(normal_indices)):
        if not (approach := approaches.get((losses_s[before][0], losses_s[after][0]))):
            continue
        signal, approach_edges = approach
        while (
            first
            and normal_indices[first - 1] >= first_unassigned
            and losses_s[normal_indices[first - 1]][0] in approach_edges
        ):
            first -= 1
        reached_losses_s = [
            loss_s for _, loss_s in losses_s[normal_indices[first] : after] if loss_s is not None
        ]
        if not reached_losses_s:
            return
        delay_s = max(sum(reached_losses_s), 0) + (depart_delay_s if first == 0 else 0)
        yield (signal, losses_s[before][0], losses_s[after][0]), delay_s
        first_unassigned = after


def _summarize_passages(
    passages: list[tuple[float, bool]], duration_s: float
) -> dict[str, float | None]:
    """Return the metrics of `passages`, each a delay in seconds and whether it is a bus's."""
    delays_s, is_bus = (np.array(column) for column in zip(*passages, strict=True))
    return {
        "vehicles": len(delays_s),
        "delay_s": compute_mean(delays_s),
        "delay_p95_s": float(np.percentile(delays_s, 95)),
        "longest_delay_s": float(delays_s.max()),
        "queue": float(delays_s.sum() / duration_s),  # by Little's law
        "bus_delay_s": compute_mean(delays_s[is_bus]) if is_bus.any() else None,
    }
