"""Distances between states that bound the difference in their values."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import linprog

from trafficmbrl.abstraction.finite.mdp import MDP, TOLERANCE
from trafficmbrl.abstraction.finite.solving import parse_policy
from trafficmbrl.errors import InputError

MAX_COUPLING_ENTRIES = 2_000_000  # over all pairs of states and actions


def bisimulation_metric(mdp: MDP) -> np.ndarray:
    """Return d(s, t) = max over a of |R(s, a) - R(t, a)| + discount W1(d), as [S, S].

    W1 is between the next-state distributions. The metric is from Ferns et al. (2004). It bounds
    |V*(s) - V*(t)|, and is 0 for bisimilar states.
    """
    _validate_unit_durations(mdp)
    transport, pairs = _TransportProblem(mdp), np.triu_indices(mdp.state_count, 1)
    reward_gaps = abs(mdp.rewards[pairs[0]] - mdp.rewards[pairs[1]])
    distances = np.zeros((mdp.state_count, mdp.state_count))

    def update_distances(couplings: sparse.csr_array) -> float:
        """Apply one backup under `couplings`, and return the largest change."""
        costs = (couplings @ distances.ravel()).reshape(reward_gaps.shape)
        updated = (reward_gaps + mdp.discount * costs).max(axis=1)
        change = abs(updated - distances[pairs]).max()
        distances[pairs] = distances[pairs[::-1]] = updated
        return float(change)

    # Solving for the couplings is slow, so each set is used until the distances converge.
    tolerance = TOLERANCE * (1 - mdp.discount) * (1 + reward_gaps.max(initial=0))
    while (
        mdp.state_count > 1
        and update_distances(couplings := transport.solve_couplings(distances)) > tolerance
    ):
        while update_distances(couplings) > tolerance / 10:
            pass
    return distances


def mico_distance(mdp: MDP, policy: ArrayLike) -> np.ndarray:
    """Return U(s, t) = |R(s) - R(t)| + discount E U(s', t') for independent s' and t', as [S, S].

    The distance is from Castro et al. (2021). It bounds the difference in the values under
    `policy`, and U(s, s) may be positive.
    """
    _validate_unit_durations(mdp)
    probs = parse_policy(mdp, policy)
    rewards = (probs * mdp.rewards).sum(axis=1)
    distances = abs(rewards[:, None] - rewards)
    transitions = mdp.discount**0.5 * np.einsum("sa,sat->st", probs, mdp.transitions)
    while transitions.sum(axis=1).max() > TOLERANCE:  # each pass doubles the steps that are summed
        distances = distances + transitions @ distances @ transitions.T
        transitions = transitions @ transitions
    return distances


def _validate_unit_durations(mdp: MDP) -> None:
    if (abs(mdp.durations - 1) > TOLERANCE).any():
        raise InputError("The metrics need actions that last one step.")


class _TransportProblem:
    """One linear program that couples the next states of every pair of states, for each action."""

    def __init__(self, mdp: MDP) -> None:
        support_sizes = (mdp.transitions > 0).sum(axis=2)
        entry_count = (
            int((support_sizes.sum(axis=0) ** 2 - (support_sizes**2).sum(axis=0)).sum()) // 2
        )
        if entry_count > MAX_COUPLING_ENTRIES:
            raise InputError(
                f"The metric would couple {entry_count:,} pairs of next states, and the limit is "
                f"{MAX_COUPLING_ENTRIES:,}."
            )
        self._state_count, self._marginals = mdp.state_count, list[float]()
        probs = mdp.transitions / mdp.transitions.sum(2, keepdims=True)
        # For each variable: its subproblem, its pair of next states, and its two constraints.
        subproblems, pair_indices, constraint_rows = list[np.ndarray](), [], []
        for first, second in zip(*np.triu_indices(mdp.state_count, 1), strict=True):
            for source_probs, target_probs in zip(probs[first], probs[second], strict=True):
                (sources,), (targets,) = source_probs.nonzero(), target_probs.nonzero()
                source, target = np.indices((len(sources), len(targets))).reshape(2, -1)
                subproblems.append(np.full(len(source), len(subproblems)))
                pair_indices.append(sources[source] * mdp.state_count + targets[target])
                rows = np.stack([source, len(sources) + target])
                constraint_rows.append(len(self._marginals) + rows)
                self._marginals += [*source_probs[sources], *target_probs[targets]]
        if subproblems:
            self._subproblems = np.concatenate(subproblems)
            self._pair_indices = np.concatenate(pair_indices)
            coordinates = np.hstack(constraint_rows).ravel(), np.tile(np.arange(entry_count), 2)
            self._constraints = sparse.csr_array((np.ones(2 * entry_count), coordinates))

    def solve_couplings(self, distances: np.ndarray) -> sparse.csr_array:
        """Return the optimal couplings [pairs * A, S * S] under the costs `distances` [S, S]."""
        costs = distances.ravel()[self._pair_indices]
        flows = linprog(costs, A_eq=self._constraints, b_eq=self._marginals).x
        shape = self._subproblems[-1] + 1, self._state_count**2
        return sparse.csr_array((flows, (self._subproblems, self._pair_indices)), shape)
