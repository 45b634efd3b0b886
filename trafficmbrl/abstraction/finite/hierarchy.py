"""The five kinds of exact abstraction (Li, Walsh and Littman, 2006)."""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from trafficmbrl.abstraction.finite.mdp import MDP, TOLERANCE
from trafficmbrl.abstraction.finite.partition import (
    compute_max_gap,
    parse_partition,
    sum_by_next_cell,
)
from trafficmbrl.abstraction.finite.solving import action_values, value_iteration
from trafficmbrl.errors import InputError, format_suggestion

# What the states of a cell share. Each kind implies the next.
KINDS = ("model", "all_values", "best_values", "best_action_and_value", "best_action")
MAX_POLICY_COUNT = 100_000


def is_abstraction(mdp: MDP, partition: ArrayLike, kind: str) -> bool:
    """Return whether `partition` is an exact abstraction of `kind`, which is one of `KINDS`."""
    if kind not in KINDS:
        suggestion = format_suggestion(kind, KINDS)
        raise InputError(f"There is no kind '{kind}'.{suggestion} They are: {', '.join(KINDS)}.")
    cells = parse_partition(mdp, partition)
    if compute_max_gap(_compute_signatures(mdp, cells), cells) <= TOLERANCE:
        return True
    if kind == "model":
        return False
    q_values = value_iteration(mdp)
    values, tolerance = q_values.max(axis=1, keepdims=True), TOLERANCE * (1 + abs(q_values).max())
    if kind in ("all_values", "best_values"):
        is_shared = compute_max_gap(q_values, cells) <= tolerance
        return is_shared and (kind == "best_values" or _shares_all_values(mdp, cells, tolerance))
    is_optimal = q_values >= values - tolerance
    shares_action = all(is_optimal[cells == cell].all(axis=0).any() for cell in np.unique(cells))
    return shares_action and (kind == "best_action" or compute_max_gap(values, cells) <= tolerance)


def coarsest_bisimulation(mdp: MDP) -> np.ndarray:
    """Return the partition [S] of kind "model" with the fewest cells, numbered by first state."""
    cells = np.zeros(mdp.state_count, int)
    while True:
        signatures, refined = _compute_signatures(mdp, cells), np.full(mdp.state_count, -1)
        for state in range(mdp.state_count):
            if refined[state] < 0:
                candidates = np.flatnonzero((cells == cells[state]) & (refined < 0))
                gaps = abs(signatures[candidates] - signatures[state]).max(axis=(1, 2))
                refined[candidates[gaps <= TOLERANCE / 2]] = refined.max() + 1
        if refined.max() == cells.max():
            return refined
        cells = refined


def _compute_signatures(mdp: MDP, cells: np.ndarray) -> np.ndarray:
    """Return each action's reward and next-cell probabilities, [S, A, 1 + cells]."""
    return np.dstack([mdp.rewards, sum_by_next_cell(mdp.discounted_transitions, cells)])


def _shares_all_values(mdp: MDP, cells: np.ndarray, tolerance: float) -> bool:
    """Return whether each cell's states share their action values under every abstract policy.

    Deterministic policies suffice: the values of the others are mixtures of theirs.
    """
    cell_count = int(cells.max()) + 1
    if mdp.action_count**cell_count > MAX_POLICY_COUNT:
        raise InputError(
            f"Checking all values takes {mdp.action_count}^{cell_count} policies, and the limit is "
            f"{MAX_POLICY_COUNT:,}."
        )
    abstract_policies = product(range(mdp.action_count), repeat=cell_count)
    return all(
        compute_max_gap(action_values(mdp, np.take(policy, cells)), cells) <= tolerance
        for policy in abstract_policies
    )
