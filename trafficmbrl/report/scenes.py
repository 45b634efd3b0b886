"""Builds the drawing data of a scenario: roads, signals and the replays within a size limit."""

import math
from collections.abc import Sequence
from typing import Any

from trafficmbrl.report.tracks import pack_trajectories
from trafficmbrl.results.evaluation import PLAN, NetworkGeometry, Replay, ScenarioResult

MAX_TRAJECTORY_ROWS = 1_600_000  # per page; a row packs into at most 4 characters
_SMOOTH_STRIDE = 2  # with fewer frames, vehicles visibly cut corners
_MIN_REPLAY_COUNT = 3
_MAX_STRIDE = 10


def build_scene(geometry: NetworkGeometry, case: ScenarioResult, max_rows: int) -> dict[str, Any]:
    """Return the drawing data for `geometry`. `case` is the result that the replays belong to.

    Signals are referenced by index, and positions are relative to the map's bottom left corner.
    """
    points = [point for _, shape in geometry.roads for point in shape] or [(0, 0)]
    left, bottom = min(x for x, _ in points), min(y for _, y in points)
    names = [name for name, lines in geometry.stop_lines.items() if lines]
    controllers, stride = _select_replays(geometry, case, max_rows)

    def to_map_position(x: float, y: float) -> tuple[float, float]:
        return round(x - left, 1), round(y - bottom, 1)

    def get_switches(replay: Replay, signal: str) -> list[tuple[float, str]]:
        recorded = replay.switches.get(signal, ())
        return [(max(time_s - geometry.replay_start_s, 0), state) for time_s, state in recorded]

    return {
        "size": to_map_position(max(x for x, _ in points), max(y for _, y in points)),
        "roads": [
            (lane_count, [to_map_position(*point) for point in shape])
            for lane_count, shape in geometry.roads
        ],
        "signals": [
            {
                "name": name,
                "lines": [
                    (link, *to_map_position(x, y)) for link, x, y in geometry.stop_lines[name]
                ],
                "phases": geometry.phases.get(name, []),
            }
            for name in names
        ],
        "corridorLength": geometry.corridor_m,
        "corridor": [
            {"signal": names.index(signal.signal), "at": signal.at_m, "links": signal.links}
            for signal in geometry.corridor
            if signal.signal in names
        ],
        "from": geometry.replay_start_s,
        "seconds": geometry.replay_duration_s,
        "stride": stride,
        "replays": [
            {
                "controller": name,
                "switches": [get_switches(geometry.replays[name], signal) for signal in names],
                **pack_trajectories(geometry.replays[name].trajectories, stride, (left, bottom)),
            }
            for name in controllers
        ],
    }


def _select_replays(
    geometry: NetworkGeometry, case: ScenarioResult, max_rows: int
) -> tuple[Sequence[str], int]:
    """Return the controllers and the frame stride that keep the replays within `max_rows`.

    The stride first rises to `_SMOOTH_STRIDE`, then controllers are dropped, and only then does it
    rise further.
    """
    ranked = [result.controller for result in case.outcomes]
    user_controllers = [
        result.controller for result in case.outcomes if result.kind in ("run", "own")
    ]
    by_priority = dict.fromkeys(
        [case.best, PLAN, *user_controllers[:1], case.rival, *user_controllers, *ranked]
    )
    names = [
        name
        for name in by_priority
        if name in geometry.replays and geometry.replays[name].trajectories
    ]

    def compute_stride() -> int:
        row_count = sum(len(geometry.replays[name].trajectories["second"]) for name in names)
        return max(math.ceil(row_count / max_rows), 1)

    while len(names) > _MIN_REPLAY_COUNT and compute_stride() > _SMOOTH_STRIDE:
        names.pop()
    while len(names) > 2 and compute_stride() > _MAX_STRIDE:
        names.pop()
    return names, compute_stride()
