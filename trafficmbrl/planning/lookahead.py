"""Estimates the cost of each phase that a signal could select now, by local-model rollouts."""

from collections.abc import Callable

import numpy as np
import torch

from trafficmbrl.algorithms import ppo
from trafficmbrl.algorithms.rollout import step_with_cost
from trafficmbrl.models.influence.augmented import LocalModel, RootState
from trafficmbrl.policies.layout import Layout
from trafficmbrl.policies.phase_scorer import (
    compute_greedy_actions,
    compute_learned_logits,
    one_hot,
)
from trafficmbrl.settings import Learning
from trafficmbrl.storage import Arrays


class Lookahead:
    """Runs `rollout_count` rollouts for each phase of each region, one environment for each.

    The phases of a region share their random numbers, so they are compared on the same traffic.
    """

    def __init__(
        self,
        simulator: LocalModel,
        rollout_count: int,
        policy: Arrays,
        critic: Arrays,
        learning: Learning,
    ) -> None:
        phase_counts = simulator.rules.signals["phases"]
        regions, first_actions, rollout_indices = np.nonzero(
            np.arange(phase_counts.max())[:, None].repeat(rollout_count, 1)
            < phase_counts[:, None, None]
        )
        simulator.assign_regions(regions)
        simulator.rng_source_index = np.arange(len(regions)) - first_actions * rollout_count
        self.simulator, self._cost_indices = simulator, (regions, first_actions, rollout_indices)
        self._shape = len(phase_counts), phase_counts.max(), rollout_count
        self._layout = Layout.from_regions(simulator.regions, simulator.rules.colours).take(regions)
        self._policy, self._learning = policy, learning
        self._critic = {name: torch.tensor(array) for name, array in critic.items()}

    def estimate_costs_s(
        self,
        root_state: RootState,
        step_count: int,
        rng: np.random.Generator,
        is_past_deadline: Callable[[], bool],
    ) -> np.ndarray | None:
        """Return the discounted costs [regions, phases, rollouts], or None past the deadline.

        Each rollout is bootstrapped at its last decision point, since the critic was trained only
        on decision points.
        """
        simulator, actions = self.simulator, self._cost_indices[1].copy()
        simulator.set_state(root_state, rng)
        signals, discount = simulator.signals, self._learning.discount_per_s**simulator.interval_s
        total_s, cost_to_leaf_s, leaf_discounts, backlogs = np.zeros((4, len(actions)), np.float32)
        leaf_features, phases = simulator.features.copy(), signals.clocks["phase"].copy()
        for step in range(step_count):
            if is_past_deadline():
                return None
            total_s += discount**step * step_with_cost(simulator, actions, self._learning)
            is_decision_point = signals.masks.sum(axis=1) > 1
            envs = np.flatnonzero(
                is_decision_point | ((leaf_discounts == 0) & (step == step_count - 1))
            )
            leaf_features[envs] = features = simulator.features[envs]
            phases[envs] = signals.clocks["phase"][envs]
            backlogs[envs] = simulator.env_state["boundary_backlog"][envs]
            cost_to_leaf_s[envs], leaf_discounts[envs] = total_s[envs], discount ** (step + 1)
            actions[:] = -1
            if len(envs) and step < step_count - 1:
                layout, masks = self._layout.take(envs), signals.masks[envs]
                actions[envs] = compute_greedy_actions(
                    self._policy, features, layout, phases[envs], masks
                )
        phase_one_hot = one_hot(phases, signals.masks)
        observations, matrix, phase_tensor = map(
            torch.from_numpy, (leaf_features, self._layout.phase_movement_matrix, phase_one_hot)
        )
        _, embedding = compute_learned_logits(
            self._critic, observations, matrix, phase_tensor, torch.relu_
        )
        values_s = ppo.predict_value(self._critic, embedding, torch.from_numpy(backlogs)).numpy()
        costs_s = np.zeros(self._shape)
        costs_s[self._cost_indices] = cost_to_leaf_s + leaf_discounts * values_s
        return costs_s


def select_improved_actions(
    actions: np.ndarray, costs_s: np.ndarray, masks: np.ndarray, z_threshold: float
) -> np.ndarray:
    """Return `actions` [regions], each replaced by a significantly cheaper legal phase, if any.

    `costs_s` is [regions, phases, rollouts]. A phase's mean saving must exceed `z_threshold`
    standard errors.
    """
    savings_s = costs_s[np.arange(len(actions)), actions][:, None] - costs_s
    standard_errors_s = savings_s.std(axis=2, ddof=1) / np.sqrt(costs_s.shape[2])
    lower_bounds_s = np.where(
        masks, savings_s.mean(axis=2) - z_threshold * standard_errors_s, -np.inf
    )
    return np.where(lower_bounds_s.max(axis=1) > 0, lower_bounds_s.argmax(axis=1), actions)
