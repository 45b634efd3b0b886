"""Compresses trajectories for embedding in a page. assets/tracks.js decodes them."""

import zlib
from base64 import b64encode
from collections.abc import Sequence
from typing import Any

import numpy as np

_UNIT_M = 0.25
_TELEPORT_SPEED = 70  # m/s
_MAX_JUNCTION_S = 30  # off the corridor for longer, a vehicle has left it and come back


def pack_trajectories(
    trajectories: dict[str, np.ndarray], stride: int, origin: tuple[float, float]
) -> dict[str, Any]:
    """Pack every `stride`th frame and the last, as tracks for the map and for the corridor."""
    seconds = np.unique(trajectories["second"])
    frame_times_s = np.union1d(seconds[::stride], seconds[-1:])
    rows = np.flatnonzero(np.isin(trajectories["second"], frame_times_s))
    rows = rows[np.lexsort((trajectories["second"][rows], trajectories["vehicle"][rows]))]
    vehicle, second, x, y, along_m = (
        trajectories[name][rows] for name in ("vehicle", "second", "x", "y", "along_m")
    )
    frame_gap_s = int(np.diff(frame_times_s).max(initial=1))
    on_map, on_corridor = np.isfinite(x + y), np.isfinite(along_m)
    positions_m = [x[on_map] - origin[0], y[on_map] - origin[1]]
    return {
        "map": _pack_tracks(vehicle[on_map], second[on_map], positions_m, frame_gap_s),
        "corridor": _pack_tracks(
            vehicle[on_corridor],
            second[on_corridor],
            [along_m[on_corridor]],
            frame_gap_s + _MAX_JUNCTION_S,
        ),
    }


def _pack_tracks(
    vehicle: np.ndarray, second: np.ndarray, positions_m: Sequence[np.ndarray], max_gap_s: int
) -> dict[str, Any]:
    """Delta-encode and compress the columns: track index, second, and each of `positions_m`."""
    gaps_s, distances_m = np.diff(second), np.linalg.norm(np.diff(positions_m), axis=0)
    is_track_start = np.ones(len(vehicle), bool)
    is_track_start[1:] = (
        (np.diff(vehicle) != 0) | (gaps_s > max_gap_s) | (distances_m > _TELEPORT_SPEED * gaps_s)
    )
    columns = [
        is_track_start.cumsum(),
        second,
        *(np.rint(position_m / _UNIT_M) for position_m in positions_m),
    ]
    deltas = np.diff(columns, prepend=0).astype(np.int64).ravel()
    # After zigzag encoding and splitting into byte planes, three planes are nearly all zero.
    planes = ((deltas << 1) ^ (deltas >> 63)).astype("<u4").view("u1").reshape(-1, 4).T
    return {
        "columns": len(columns),
        "unit": _UNIT_M,
        "bytes": b64encode(zlib.compress(planes.tobytes())).decode(),
    }
