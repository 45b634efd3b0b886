"""Place each region's detectors on its lanes."""

from collections.abc import Sequence

import numpy as np

from trafficmbrl.settings import Actuation, Sensors, Settings
from trafficmbrl.signals.approaches import NONE, RANGE_M
from trafficmbrl.signals.detectors.state import (
    ADVANCE,
    KINDS,
    LANE_DETECTORS,
    MOVEMENT_DETECTORS,
    SENSOR,
    STOP,
    DetectorLayout,
)
from trafficmbrl.signals.region import Region

_DEFAULT_RANGES_M = {"all": RANGE_M, "zone": 60.0, "loops": 80.0, "connected": RANGE_M}
_INSET_M = 10  # of an advance loop, from the start of a road that is too short for the range
_MIN_SPACING_M = 5  # between a stop bar and an advance loop
_INACTIVITY_MARGIN_S = 60  # over the longest wait, during which a healthy loop may stay occupied
_CRUISE_SPEED_FRACTION = 0.9  # of the speed limit


def get_sensor_range(sensors: Sensors) -> float:
    """Return the configured range in metres, or the default for the kind of sensor."""
    return sensors.range_m or _DEFAULT_RANGES_M[sensors.kind]


def build_detector_layout(
    regions: Sequence[Region], settings: Settings, interval_s: float
) -> DetectorLayout | None:
    """Return the detectors of `regions`, or None if sensing and actuation are ideal."""
    sensors = settings.sensors
    if sensors == Sensors() and settings.actuation == Actuation():
        return None
    stops = [_index_stop_lanes(region) for region in regions]
    advances = [_locate_advance_loops(region, sensors) for region in regions]
    region_count, lane_count = len(regions), max(len(region.lanes) for region in regions)
    layout = DetectorLayout(
        np.zeros(region_count, SENSOR),
        np.zeros((region_count, lane_count), LANE_DETECTORS),
        np.zeros((region_count, lane_count, max(map(len, stops))), "f4"),
        np.zeros((region_count, max(map(len, stops))), STOP),
        np.zeros((region_count, max(map(len, advances))), ADVANCE),
        np.zeros(
            (region_count, max(len(region.movements) for region in regions)), MOVEMENT_DETECTORS
        ),
        _count_decisions(sensors.latency_s, interval_s),
        _count_decisions(settings.actuation.delay_s, interval_s),
    )
    for index, region in enumerate(regions):
        stop_indices, loops = stops[index], advances[index]
        _fill_sensor_record(layout.sensors[index], region, settings, interval_s)
        layout.sensors[["stop_count", "advance_count"]][index] = len(stop_indices), len(loops)
        layout.advances[index, : len(loops)] = list(loops.items())
        layout.stop_fractions[index, : len(region.lanes), : len(stop_indices)] = (
            _compute_stop_fractions(region, stop_indices)
        )
        for row, advance in enumerate(_assign_advance_loops(region, list(loops))):
            layout.lanes[index, row] = stop_indices.get(row, NONE), advance
        for row, stop in stop_indices.items():
            lane, movement_count = region.lanes[row], sum(m.lane == row for m in region.movements)
            layout.stops[index, stop] = (
                lane.approach,
                1 / movement_count,
                _CRUISE_SPEED_FRACTION * lane.speed_limit,
            )
        for row, movement in enumerate(region.movements):
            layout.movements[index, row] = (
                stop_indices.get(movement.lane, NONE),
                region.get_sight_fraction(movement),
            )
    return layout


def _count_decisions(seconds: float, interval_s: float) -> int:
    return int(np.ceil(seconds / interval_s - 1e-6))


def _fill_sensor_record(
    row: np.void, region: Region, settings: Settings, interval_s: float
) -> None:
    """Fill the SENSOR record `row` from `settings`."""
    sensors, rules = settings.sensors, settings.get_signal_rules(region.signal)
    equipped_fraction = sensors.connected_share if sensors.kind == "connected" else 1
    failure_fraction = sensors.missed_share + sensors.dead_share + sensors.stuck_share
    fields = sensors.model_dump(include=set(SENSOR.names or ())) | {
        "kind": KINDS.index(sensors.kind),
        "movement_count": len(region.movements),
        "interval_s": interval_s,
        "range_m": get_sensor_range(sensors),
        "detection_probability": equipped_fraction * (1 - sensors.missed_share),
        "expansion_factor": 1 / equipped_fraction,
        "inactivity_timeout_s": rules.max_wait_s + _INACTIVITY_MARGIN_S,
        "button_weight": rules.pedestrian_weight,
        "can_miss_vehicles": sensors.kind != "all" or failure_fraction > 0,
    }
    for name, value in fields.items():
        row[name] = value


def _index_stop_lanes(region: Region) -> dict[int, int]:
    """Return the stop index of each lane at the stop line, by lane index."""
    lanes = dict.fromkeys(m.lane for m in region.movements if not m.is_crossing)
    return {lane: stop for stop, lane in enumerate(lanes)}


def _get_edge_key(region: Region, lane: int) -> tuple[int, str]:
    return region.lanes[lane].approach, region.lanes[lane].id.rpartition("_")[0]


def _locate_advance_loops(region: Region, sensors: Sensors) -> dict[int, float]:
    """Return each advance loop's distance by lane: the range, or less where the road is shorter."""
    if sensors.kind != "loops":
        return {}
    range_m = get_sensor_range(sensors)
    lanes_in_range = {i: lane for i, lane in enumerate(region.lanes) if lane.end_m < range_m}
    lanes_in_range = {index: lane for index, lane in lanes_in_range.items() if not lane.gate}
    fed_edges = {
        _get_edge_key(region, target) for lane in lanes_in_range.values() for target in lane.feeds
    }
    distances_m = {
        index: min(range_m, max(lane.start_m - _INSET_M, lane.end_m))
        for index, lane in lanes_in_range.items()
        if _get_edge_key(region, index) not in fed_edges
    }
    min_distance_m = sensors.stop_bar_m + _MIN_SPACING_M
    return {
        index: distance_m
        for index, distance_m in distances_m.items()
        if distance_m >= min_distance_m
    }


def _assign_advance_loops(region: Region, loop_lanes: list[int]) -> list[int]:
    """Return each lane's advance loop: the one on it, or one that feeds it or its neighbour."""
    loop_indices = [
        loop_lanes.index(i) if i in loop_lanes else NONE for i in range(len(region.lanes))
    ]
    for index in reversed(range(len(loop_indices))):  # upstream first
        for target in _find_downstream_lanes(region, index) if loop_indices[index] != NONE else ():
            if loop_indices[target] == NONE:
                loop_indices[target] = loop_indices[index]
    return loop_indices


def _find_downstream_lanes(region: Region, index: int) -> list[int]:
    """Return the lanes that lane `index` feeds, and any turn pocket that opens beside them."""
    fed_lanes = {target for lane in region.lanes for target in lane.feeds}
    downstream = list(region.lanes[index].feeds)
    for target in downstream:
        downstream += [
            n for n in region.lanes[target].neighbours if n not in (NONE, *fed_lanes, *downstream)
        ]
    return downstream


def _compute_stop_fractions(region: Region, stops: dict[int, int]) -> np.ndarray:
    """Return [lanes, stops]: the fraction of each lane's traffic assumed to use each stop.

    A lane that ends is assumed to use any stop of its approach.
    """
    is_reachable = np.zeros((len(region.lanes), len(stops)), "f4")
    approaches = np.array([region.lanes[lane].approach for lane in stops])
    for index, lane in enumerate(region.lanes):  # downstream first
        if index in stops:
            is_reachable[index, stops[index]] = 1
        else:
            reached = is_reachable[_find_downstream_lanes(region, index)].any(axis=0)
            is_reachable[index] = reached if reached.any() else approaches == lane.approach
    return is_reachable / is_reachable.sum(axis=1, keepdims=True).clip(min=1)
