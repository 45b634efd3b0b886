"""The abstract MDP of a partition of the states, and the value loss of planning in it."""

import numpy as np
from numpy.typing import ArrayLike

from trafficmbrl.abstraction.finite.mdp import (
    MDP,
    compute_effective_durations,
    parse_array,
    parse_indices,
    validate_entries,
)
from trafficmbrl.abstraction.finite.solving import action_values, value_iteration
from trafficmbrl.errors import InputError


def parse_partition(mdp: MDP, partition: ArrayLike) -> np.ndarray:
    """Return each state's cell index, [S]. Cells must be numbered from 0, and none may be empty."""
    array = parse_array("partition", partition)
    if array.ndim == 1 and len(array) < mdp.state_count:
        raise InputError(
            f"partition gives no cell for state {len(array)}, of {mdp.state_count} states."
        )
    cells = parse_indices("partition", array, (mdp.state_count,), mdp.state_count)
    if len(empty_cells := np.flatnonzero(np.bincount(cells) == 0)):
        raise InputError(f"partition leaves cell {empty_cells[0]} empty: number the cells from 0.")
    return cells


def sum_by_next_cell(table: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Sum `table` [S, A, S] over the next states in each cell, giving [S, A, cells]."""
    return table @ np.eye(cells.max() + 1)[cells]


def compute_max_gap(table: np.ndarray, cells: np.ndarray) -> float:
    """Return the largest difference in any entry of `table` [S, ...] between states of one cell."""
    return max(float(np.ptp(table[cells == cell], axis=0).max()) for cell in np.unique(cells))


def abstract_mdp(mdp: MDP, partition: ArrayLike, weights: ArrayLike | None = None) -> MDP:
    """Return the MDP over the cells of `partition`.

    R(c, a) = sum of w(s) R(s, a), and T(c'|c, a) = sum of w(s) T(c'|s, a), over s in cell c.
    The `weights` w are equal by default, and are normalised to sum to 1 in each cell.
    """
    cells = parse_partition(mdp, partition)
    state_weights = (
        np.ones(mdp.state_count)
        if weights is None
        else parse_array("weights", weights, cells.shape)
    )
    validate_entries("weights", state_weights, state_weights < 0, "0 or more")
    totals = np.bincount(cells, state_weights)
    validate_entries("The weight of cell", totals, totals == 0, "over 0")
    aggregation = np.eye(len(totals))[cells].T * state_weights / totals[:, None]
    transitions, discounted_transitions = (
        np.tensordot(aggregation, sum_by_next_cell(table, cells), 1)
        for table in (mdp.transitions, mdp.discounted_transitions)
    )
    durations = compute_effective_durations(discounted_transitions, transitions, mdp.discount)
    return MDP(transitions, aggregation @ mdp.rewards, mdp.discount, durations)


def planning_loss(mdp: MDP, partition: ArrayLike, weights: ArrayLike | None = None) -> np.ndarray:
    """Return each state's optimal value minus that under the abstract MDP's optimal policy, [S]."""
    abstract_policy = value_iteration(abstract_mdp(mdp, partition, weights)).argmax(axis=1)
    policy = abstract_policy[parse_partition(mdp, partition)]
    policy_values = action_values(mdp, policy)[np.arange(mdp.state_count), policy]
    return value_iteration(mdp).max(axis=1) - policy_values
