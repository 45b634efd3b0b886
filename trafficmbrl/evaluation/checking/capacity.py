"""Computes the fraction of a signal's time that its demand requires."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import linprog

from trafficmbrl.evaluation.checking.demand import Turn
from trafficmbrl.signals.region import Region

SATURATION_FLOW_PER_H = 1800  # of one lane on green


def get_turn(region: Region, movement_index: int) -> Turn:
    """Return the approach edge and the exit edge of a movement."""
    movement = region.movements[movement_index]
    return region.approaches[region.lanes[movement.lane].approach].edge, movement.exit


def compute_load(region: Region, served: np.ndarray, flows_per_h: Mapping[Turn, float]) -> float:
    """Return the minimum fraction of time that must be green, ignoring lost time and yielding.

    `served` has shape [phases, movements]. The variables of the linear program are each phase's
    fraction of the time, then each movement's flow as a fraction of a lane's saturation flow. Turns
    that are never served are excluded.
    """
    movement_indices = [
        i for i, m in enumerate(region.movements) if not m.is_crossing and served[:, i].any()
    ]
    if not movement_indices:
        return 0.0
    lanes = np.array([region.movements[index].lane for index in movement_indices])
    turns = [get_turn(region, index) for index in movement_indices]
    groups = np.concatenate([np.eye(len(movement_indices)), np.unique(lanes)[:, None] == lanes])
    green = (groups @ served[:, movement_indices].T > 0).astype(float)
    distinct_turns = list(dict.fromkeys(turns))
    turn_matrix = np.array(
        [[turn == movement_turn for movement_turn in turns] for turn in distinct_turns], float
    )
    phase_count = len(served)
    solution = linprog(
        np.r_[np.ones(phase_count), np.zeros(len(movement_indices))],
        A_ub=np.c_[-green, groups],
        b_ub=np.zeros(len(groups)),
        A_eq=np.c_[np.zeros((len(distinct_turns), phase_count)), turn_matrix],
        b_eq=[flows_per_h.get(turn, 0) / SATURATION_FLOW_PER_H for turn in distinct_turns],
    )
    return float(solution.fun)
