"""The action values of a finite MDP, under the optimal policy or a specified one."""

import numpy as np
from numpy.typing import ArrayLike

from trafficmbrl.abstraction.finite.mdp import (
    MDP,
    parse_array,
    parse_indices,
    validate_distributions,
)

_MIN_IMPROVEMENT = 1e-12  # relative; a smaller one is rounding error


def value_iteration(mdp: MDP) -> np.ndarray:
    """Return Q* [S, A]. Each sweep evaluates the greedy policy exactly, so few are needed."""
    values = np.full(mdp.state_count, -np.inf)
    q_values = mdp.rewards
    while (q_values.max(axis=1) - values > _MIN_IMPROVEMENT * (1 + abs(q_values).max())).any():
        values = _evaluate_policy(mdp, np.eye(mdp.action_count)[q_values.argmax(axis=1)])
        q_values = mdp.backup(values)
    return q_values


def action_values(mdp: MDP, policy: ArrayLike) -> np.ndarray:
    """Return Q [S, A] under `policy`, which holds actions [S] or probabilities [S, A]."""
    return mdp.backup(_evaluate_policy(mdp, parse_policy(mdp, policy)))


def parse_policy(mdp: MDP, policy: ArrayLike) -> np.ndarray:
    """Return the action probabilities [S, A] of actions [S] or probabilities [S, A]."""
    array = parse_array("policy", policy, (mdp.state_count,), (mdp.state_count, mdp.action_count))
    if array.ndim == 1:
        actions = parse_indices("policy", array, array.shape, mdp.action_count)
        return np.eye(mdp.action_count)[actions]
    validate_distributions("policy", array)
    return array


def _evaluate_policy(mdp: MDP, probs: np.ndarray) -> np.ndarray:
    """Return the state values [S] under the action probabilities `probs` [S, A]."""
    transitions = np.einsum("sa,sat->st", probs, mdp.discounted_transitions)
    rewards = (probs * mdp.rewards).sum(axis=1)
    return np.linalg.solve(np.eye(mdp.state_count) - mdp.discount * transitions, rewards)
