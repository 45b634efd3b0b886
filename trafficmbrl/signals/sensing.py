"""Detect, in a running SUMO, each vehicle and pedestrian that is bound for a region's signal."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from trafficmbrl.backend.jit import compiled, define_record
from trafficmbrl.settings import Settings
from trafficmbrl.signals.approaches import FAR_M, NONE, RANGE_M
from trafficmbrl.signals.exits import ExitSensor
from trafficmbrl.signals.observation import (
    WAITING_SPEED,
    accumulate_detection,
    clear_traffic,
    finish_observation,
)
from trafficmbrl.signals.plan import STOP_LETTERS
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.reward import BUS_CLASSES, get_vehicle_weight
from trafficmbrl.signals.rules import TimingRules
from trafficmbrl.signals.timing import SignalState

_JUNCTION_OFFSET_M = 0.01
_NO_LANE_INFO = NONE, 0.0, NONE, 0.0

DETECTION = define_record(
    region="i4",
    entry="i4",
    lane="i4",  # NONE for a pedestrian
    turn="i4",
    movement="i4",
    visit="i4",  # distinguishes a vehicle's successive passes of a signal
    gate="i4",  # the upstream stop line that it has yet to cross, or NONE
    neighbour_m="f4",  # the distance at which spillback begins
    weight="f4",
    distance_m="f4",  # negative inside the junction
    speed="f4",
)
_GATE_COLUMN = (DETECTION.names or ()).index("gate")


class Detections(NamedTuple):
    """The road users detected at one decision. Adjacent signals may detect the same vehicle."""

    ids: list[str]
    rows: np.ndarray  # SIGHTING
    exit_levels: np.ndarray  # [regions, exits]
    closed_gates: np.ndarray  # [regions, gates] 1 where the upstream signal says stop


@dataclass(slots=True)
class _Track:
    """The cached state of a vehicle, valid until it changes its lane or its route."""

    is_bus: bool
    lane: str = ""
    route_id: str = ""
    route: tuple[str, ...] = ()
    # Each has the DETECTION fields before distance_m, the lane's start distance, and the minimum.
    locations: Sequence[tuple[tuple[Any, ...], float, float]] = ()


class Sensor:
    """Reads the true traffic of each region from SUMO."""

    def __init__(self, sumo: Any, regions: Sequence[Region], settings: Settings) -> None:
        self._sumo = sumo
        self._regions = regions
        self._rules = [settings.get_signal_rules(region.signal) for region in regions]
        self._routes = [region.compute_routes() for region in regions]
        self._exits = ExitSensor(sumo, [region.exits for region in regions])
        self._tracks: dict[str, _Track] = {}
        self._turns: dict[tuple[str, ...], tuple[int, int, int]] = {}
        self._lanes: dict[str, dict[tuple[int, int], tuple[Any, ...]]] = defaultdict(dict)
        self._junction_lanes: dict[str, tuple[int, int, float]] = {}
        self._gates: dict[str, list[tuple[int, int, tuple[int, ...]]]] = defaultdict(list)
        self._is_gate_red = np.zeros(
            (len(regions), max(1, *(len(r.gates) for r in regions))), np.int8
        )
        self._crossings: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self._internal_stop_lines: list[tuple[str, tuple[Any, ...]]] = []
        for region_index, region in enumerate(regions):
            for index, approach in enumerate(region.approaches):
                for turn, exit_edge in enumerate(approach.exits):
                    self._turns[approach.edge, exit_edge] = region_index, index, turn
            for index, lane in enumerate(region.lanes):
                for lane_id, start_m in {lane.id: lane.start_m, **lane.lead_ins}.items():
                    lane_info = index, start_m, *region.get_upstream_signal(lane)
                    self._lanes[lane_id][region_index, lane.approach] = lane_info
            for index, vehicle_movement in enumerate(region.movements):
                for lane_id, past_m in (
                    () if vehicle_movement.is_crossing else vehicle_movement.inside.items()
                ):
                    self._junction_lanes[lane_id] = region_index, index, past_m
            for gate, index in region.gates.items():
                self._gates[gate.signal].append((region_index, index, gate.links))
            weight = self._rules[region_index].pedestrian_weight
            for entry, movement in enumerate(region.crossings, len(region.approaches)):
                waiting_row = (
                    region_index,
                    entry,
                    NONE,
                    0,
                    movement,
                    -1 - entry,
                    NONE,
                    FAR_M,
                    weight,
                    0,
                    0,
                )
                crossing = region.movements[movement]
                if crossing.is_walked:
                    self._crossings[crossing.exit].append(waiting_row)
                else:
                    self._internal_stop_lines.append((crossing.from_lane, waiting_row))
        self._monitored_lanes = {*self._lanes, *self._junction_lanes}
        self._lane_by_edge = {lane.rpartition("_")[0]: lane for lane in self._lanes}

    def read_detections(self) -> Detections:
        """Return the current vehicles, pedestrians, exit levels and upstream signal states."""
        vehicle = self._sumo.vehicle
        vehicle_ids = vehicle.getIDList()
        ids, rows, tracks = [], [], {}
        for object_id, lane in zip(vehicle_ids, map(vehicle.getLaneID, vehicle_ids), strict=True):
            if lane not in self._monitored_lanes:
                continue
            track = self._tracks.get(object_id) or _Track(
                vehicle.getVehicleClass(object_id) in BUS_CLASSES
            )
            tracks[object_id] = track
            if (route_id := vehicle.getRouteID(object_id)) != track.route_id:
                track.lane, track.route_id, track.route = "", route_id, vehicle.getRoute(object_id)
            if lane != track.lane:
                self._update_locations(lane, track, vehicle.getRouteIndex(object_id))
            for location, lane_start_m, min_distance_m in track.locations:
                distance_m = lane_start_m - vehicle.getLanePosition(object_id)
                if distance_m <= RANGE_M:
                    speed = vehicle.getSpeed(object_id)
                    if speed > 0 or not vehicle.isStopped(
                        object_id
                    ):  # a bus at its stop needs no green
                        ids.append(object_id)
                        rows.append((*location, max(distance_m, min_distance_m), speed))
        self._tracks = tracks
        for object_id in self._sumo.person.getIDList() if self._crossings else ():
            for waiting_row in self._crossings.get(self._sumo.person.getNextEdge(object_id), ()):
                ids.append(object_id)
                rows.append(waiting_row)
        for lane, waiting_row in self._internal_stop_lines:
            for object_id in self._sumo.lane.getLastStepVehicleIDs(lane):
                if vehicle.getSpeed(object_id) < WAITING_SPEED:
                    ids.append(object_id)
                    rows.append(waiting_row)
        return Detections(
            ids, np.array(rows, DETECTION), self._exits.read_levels(), self._read_gate_states()
        )

    def locate_departure(self, vehicle_id: str) -> tuple[Any, ...]:
        """Return a pending vehicle's DETECTION fields before distance_m, or () outside a region."""
        vehicle = self._sumo.vehicle
        track = _Track(
            vehicle.getVehicleClass(vehicle_id) in BUS_CLASSES, route=vehicle.getRoute(vehicle_id)
        )
        lane = self._lane_by_edge.get(track.route[0], "")
        locations = (location for location, _, _ in self._find_locations_ahead(lane, track, 0))
        return next((location for location in locations if location[_GATE_COLUMN] == NONE), ())

    def _read_gate_states(self) -> np.ndarray:
        for signal, gates in self._gates.items():
            state = self._sumo.trafficlight.getRedYellowGreenState(signal)
            for region, gate, links in gates:
                self._is_gate_red[region, gate] = all(state[link] in STOP_LETTERS for link in links)
        return self._is_gate_red.copy()

    def _update_locations(self, lane: str, track: _Track, route_index: int) -> None:
        locations = list(
            self._find_locations_ahead(lane, track, route_index + lane.startswith(":"))
        )
        if lane in self._junction_lanes:
            region, movement, past_m = self._junction_lanes[lane]
            lane_index = self._regions[region].movements[movement].lane
            approach = self._regions[region].lanes[lane_index].approach
            weight = get_vehicle_weight(track.is_bus, self._rules[region])
            location = region, approach, lane_index, 0, movement, route_index, NONE, FAR_M, weight
            locations.append((location, -past_m - _JUNCTION_OFFSET_M, -math.inf))
        track.lane, track.locations = lane, locations

    def _find_locations_ahead(
        self, lane: str, track: _Track, route_index: int
    ) -> Iterator[tuple[tuple[Any, ...], float, float]]:
        """Yield the vehicle's location at the first signal on its route, and at the second."""
        lane_regions, is_second_signal = self._lanes.get(lane, {}), False
        for visit in range(route_index, len(track.route) - 1) if lane_regions else ():
            if turn_key := self._turns.get(track.route[visit : visit + 2]):
                region, approach, turn = turn_key
                lane_index, start_m, gate, neighbour_m = lane_regions.get(
                    (region, approach), _NO_LANE_INFO
                )
                if lane_index != NONE and (gate != NONE or not is_second_signal):
                    movement = self._routes[region][lane_index, turn].movement
                    weight = get_vehicle_weight(track.is_bus, self._rules[region])
                    route_fields = region, approach, lane_index, turn, movement, visit
                    location = *route_fields, gate, neighbour_m, weight
                    yield location, start_m, 0 if gate == NONE else neighbour_m
                if is_second_signal or len(lane_regions) == (lane_index != NONE):
                    return
                is_second_signal = True


@compiled
def observe_detections(
    rules: TimingRules,
    signals: SignalState,
    rows: np.ndarray,
    exit_levels: np.ndarray,
    closed_gates: np.ndarray,
    features: np.ndarray,
) -> None:
    """Fill `features` [N, M, F] and the masks from ideal sensing, one environment per region."""
    for env_index in range(len(features)):
        clear_traffic(signals, env_index, features[env_index])
        for gate in range(closed_gates.shape[1]):
            signals.gates[env_index, gate].is_red = closed_gates[env_index, gate]
    for index in range(len(rows)):
        row = rows[index]
        accumulate_detection(rules, signals, row.region, features[row.region], row, row.distance_m)
    for env_index in range(len(features)):
        finish_observation(rules, signals, env_index, exit_levels[env_index], features[env_index])
