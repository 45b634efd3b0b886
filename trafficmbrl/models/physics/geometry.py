"""Converts regions into the padded geometry tables of the local simulator."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from trafficmbrl.models.physics.state import (
    CONFLICT,
    INTERNAL_LINK,
    LANE,
    LANE_ROUTE,
    LOOKAHEAD_LANES,
    Geometry,
)
from trafficmbrl.signals.approaches import FAR_M, NONE, LaneRoute
from trafficmbrl.signals.region import Movement, Region

EXIT_LENGTH_M = 20.0  # long enough for a leader to delay the vehicles still in the junction
_LATERAL_CLEARANCE_M = 2.5
_MIN_JUNCTION_LENGTH_M = 10.0  # a shorter junction is only a bend or the start of a pocket
_PATH_POINT_COUNT = 24
_MIN_SPEED_LIMIT = 1.0  # lower limits are raised to this, since time loss is NaN at a limit of 0
_UNCONSTRAINED = NONE, FAR_M, False, False  # trailing fields of a LANE with no gate or merge


def build_geometry(regions: Sequence[Region]) -> Geometry:
    """Return the tables of `regions`, padded to the largest lane, turn and movement counts."""
    movement_count = max(len(region.movements) for region in regions)
    lane_count = max(len(region.lanes) + 2 * len(region.movements) for region in regions)
    turn_count = max(len(approach.exits) for region in regions for approach in region.approaches)
    region_count = len(regions)
    geometry = Geometry(
        np.zeros((region_count, lane_count), LANE),
        np.zeros((region_count, lane_count, turn_count), LANE_ROUTE),
        np.zeros((region_count, movement_count), INTERNAL_LINK),
        np.zeros((region_count, movement_count, movement_count), CONFLICT),
    )
    for index, region in enumerate(regions):
        region_geometry = Geometry(*(table[index] for table in geometry))
        distances_m = _compute_path_distances(region.movements)
        _fill_junction_lanes(region, distances_m, region_geometry)
        _fill_conflicts(region, distances_m, region_geometry.conflicts)
        _fill_approach_lanes(region, region_geometry)
    _fill_downstream_lanes(geometry.routes)
    for limits in (
        geometry.lanes["speed_limit"],
        geometry.internal_links["speed_limit"],
        geometry.routes["limit_drop_speed"],
    ):
        limits.clip(min=_MIN_SPEED_LIMIT, out=limits)
    return geometry


def _fill_downstream_lanes(routes: np.ndarray) -> None:
    """Fill `downstream_lanes` and `has_more_lanes` of `routes` [R, L, T] from its `next_lane`."""
    regions, lanes, turns = np.meshgrid(*map(np.arange, routes.shape), indexing="ij")
    for depth in range(LOOKAHEAD_LANES + 1):
        lanes = np.where(lanes == NONE, NONE, routes["next_lane"][regions, lanes, turns])
        if depth < LOOKAHEAD_LANES:
            routes["downstream_lanes"][..., depth] = np.where(lanes == NONE, routes.shape[1], lanes)
    routes["has_more_lanes"] = lanes != NONE


def get_internal_lane(region: Region, movement: int) -> int:
    """Return the index of a movement's lane inside the junction. Its exit lane is the next."""
    return len(region.lanes) + 2 * movement


def _compute_path_distances(movements: Sequence[Movement]) -> np.ndarray:
    """Return [M, points, M] distances in m from evenly spaced points on each path to each path."""
    points = []
    for movement in movements:
        shape = np.array(movement.shape)
        arc_lengths_m = np.r_[0, np.hypot(*np.diff(shape, axis=0).T).cumsum()]
        samples_m = np.linspace(0, arc_lengths_m[-1], _PATH_POINT_COUNT)
        points.append(
            np.stack([np.interp(samples_m, arc_lengths_m, axis) for axis in shape.T], axis=1)
        )
    all_points = np.concatenate(points)
    path_shape = (_PATH_POINT_COUNT, len(movements), _PATH_POINT_COUNT)
    return np.stack([cdist(path, all_points).reshape(path_shape).min(axis=2) for path in points])


def _get_path_position_m(movement: Movement, point: int) -> float:
    """Return the position of a path point, which is negative as it lies past the stop line."""
    return -movement.length_m * point / (_PATH_POINT_COUNT - 1)


def _fill_junction_lanes(region: Region, distances_m: np.ndarray, geometry: Geometry) -> None:
    """Fill each movement's internal lane, exit lane and internal link in one region's tables."""
    for index, movement in enumerate(region.movements):
        siblings = [
            other
            for other, sibling in enumerate(region.movements)
            if other != index and sibling.lane == movement.lane
        ]
        shared_point_count = (
            (distances_m[index][:, siblings] < _LATERAL_CLEARANCE_M).any(axis=1).sum()
        )
        divergence_m = _get_path_position_m(movement, max(shared_point_count - 1, 0))
        lane, end_m = get_internal_lane(region, index), -movement.length_m
        speed, exit_speed = movement.speed_limit, movement.exit_speed_limit
        geometry.lanes[lane] = 0, end_m, divergence_m, speed, *_UNCONSTRAINED
        geometry.lanes[lane + 1] = end_m, -FAR_M, FAR_M, exit_speed, *_UNCONSTRAINED
        geometry.routes[lane] = index, lane + 1, NONE, NONE, 0, 0, -FAR_M, speed
        geometry.routes[lane + 1] = index, NONE, NONE, NONE, 0, 0, -FAR_M, exit_speed
        has_crossing_conflict = any(
            region.movements[other].is_crossing for other in movement.conflicts
        )
        removal_position_m = end_m - EXIT_LENGTH_M
        geometry.internal_links[index] = (
            movement.length_m,
            -movement.wait_m,
            speed,
            removal_position_m,
            has_crossing_conflict,
        )


def _fill_conflicts(region: Region, distances_m: np.ndarray, conflicts: np.ndarray) -> None:
    """Fill `conflicts` [M, M] for each pair of movements whose paths cross or merge."""
    exit_lanes = [set(region.exits[movement.leaves_by].lanes) for movement in region.movements]
    for index, movement in enumerate(region.movements):
        for other in movement.conflicts:
            distance_m = distances_m[index, :, other]
            conflict_point = int(
                np.argmax(distance_m <= max(distance_m.min(), _LATERAL_CLEARANCE_M / 2))
            )
            merges = bool(exit_lanes[index] & exit_lanes[other])
            gives_way = other in movement.gives_way_to
            conflicts[index, other] = (
                _get_path_position_m(movement, conflict_point),
                True,
                gives_way,
                merges,
            )


def _fill_approach_lanes(region: Region, geometry: Geometry) -> None:
    """Fill the approach lanes, and their routes for each turn, in one region's tables."""
    for index, lane in enumerate(region.lanes):
        geometry.lanes[index] = (
            lane.start_m,
            lane.end_m,
            lane.start_m,
            lane.speed_limit,
            *region.get_upstream_signal(lane),
            lane.gives_way,
            any(
                lane.end_m - region.lanes[successor].start_m > _MIN_JUNCTION_LENGTH_M
                for successor in lane.feeds
            ),
        )
    routes = region.compute_routes()
    for (index, turn), route in routes.items():  # downstream first
        lane, movement = region.lanes[index], region.movements[route.movement]
        next_lane, limit_drop_m, limit_drop_speed = route.next_lane, lane.end_m, lane.end_speed
        if movement.lane == index:
            next_lane, limit_drop_speed = (
                get_internal_lane(region, route.movement),
                movement.speed_limit,
            )
        elif limit_drop_speed >= lane.speed_limit and next_lane != NONE:
            limit_drop_m, limit_drop_speed = geometry.routes[next_lane, turn][
                ["limit_drop_m", "limit_drop_speed"]
            ].item()
        alternative_lanes = [
            other if _is_equivalent_lane(region, routes, index, other, turn) else NONE
            for other in lane.neighbours
        ]
        geometry.routes[index, turn] = (
            route.movement,
            next_lane,
            route.change_to,
            sorted(alternative_lanes, key=lambda other: other == NONE),
            0,
            0,
            limit_drop_m,
            limit_drop_speed,
        )


def _is_equivalent_lane(
    region: Region, routes: dict[tuple[int, int], LaneRoute], lane: int, other: int, turn: int
) -> bool:
    """Return whether `other` serves `turn` with no more lane changes than `lane` does."""
    return (
        other != NONE
        and region.lanes[other].speed_limit > 0
        and region.lanes[other].takes_cars == region.lanes[lane].takes_cars
        and routes[other, turn].change_to == NONE
        and routes[other, turn].changes <= routes[lane, turn].changes
    )
