"""Runs the policy in the local simulators and stores the steps with several legal actions."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from trafficmbrl.algorithms import ppo
from trafficmbrl.backend.device import sample_gumbel_noise
from trafficmbrl.backend.jit import f32
from trafficmbrl.models.influence.augmented import LocalModel
from trafficmbrl.models.physics.reward import convert_reward_to_cost
from trafficmbrl.policies.layout import Layout
from trafficmbrl.policies.phase_scorer import (
    HEURISTIC_WEIGHTS,
    MOVEMENT_WIDTH,
    compute_heuristic_logits,
)
from trafficmbrl.settings import Learning


class _EnvTensors(NamedTuple):
    """Tensor views of a simulator's memory, with one row per environment."""

    features: Tensor
    masks: Tensor
    phases: Tensor
    boundary_backlog: Tensor
    regions: Tensor

    @classmethod
    def from_simulator(cls, simulator: LocalModel) -> Self:
        signals, device = simulator.signals, simulator.device
        return cls(
            features=device.as_tensor(simulator.features),
            masks=device.as_tensor(signals.masks),
            phases=device.as_tensor(signals.clocks["phase"]),
            boundary_backlog=device.as_tensor(simulator.env_state["boundary_backlog"]),
            regions=torch.tensor(simulator.env_regions, device=device.torch),
        )


class Rollout:
    """A rollout buffer with one row per decision, ordered by step and then by environment.

    Each rollout overwrites the previous one.
    """

    def __init__(self, simulator: LocalModel, learning: Learning) -> None:
        self._simulator, self._learning, self._device = simulator, learning, simulator.device
        self._shape = simulator.rollout_steps, len(simulator.features)
        row_count, phase_count = self._shape[0] * self._shape[1], simulator.signals.masks.shape[1]
        self._env_actions = self._device.to_device(np.zeros(self._shape[1], np.int64))
        layout = Layout.from_regions(simulator.regions, simulator.rules.colours)
        with self._device.torch:
            self._layout = Layout._make(map(torch.tensor, layout))
            self._heuristic_weights = torch.tensor(HEURISTIC_WEIGHTS)
            self._one_hot = torch.eye(phase_count)
            self._features = torch.empty(row_count, *simulator.features.shape[1:])
            self._embeddings = torch.empty(row_count, MOVEMENT_WIDTH)
            self._current_phase, self._prior_logits, self._log_probs = torch.empty(
                3, row_count, phase_count
            )
            self._regions, self._actions = torch.empty(2, row_count, dtype=torch.int64)
            self._boundary_backlog = torch.empty(row_count)

    @torch.inference_mode()
    def collect(
        self, weights: dict[str, Tensor], rng: np.random.Generator
    ) -> tuple[ppo.Batch | None, Tensor]:
        """Run one rollout. Return its batch, or None if empty, and the costs [steps, envs] in s."""
        costs_s, is_decision_point, is_stored = self.run_steps(
            weights, self._device.create_generator(rng)
        )
        has_next_decision = is_decision_point & (
            is_decision_point.cumsum(0) < is_decision_point.sum(0)
        )
        sample_rows = has_next_decision[is_stored].nonzero()[:, 0]
        if not len(sample_rows):
            return None, costs_s
        rows = slice(int(is_stored.sum()))
        row_values = ppo.predict_value(
            weights, self._embeddings[rows], self._boundary_backlog[rows]
        )
        values = torch.zeros_like(costs_s).masked_scatter_(is_stored, row_values)
        discount = self._learning.discount_per_s**self._simulator.interval_s
        returns = ppo.compute_lambda_returns(
            costs_s, values, is_decision_point, discount, self._learning.gae_lambda
        )[has_next_decision]
        advantages = ppo.compute_advantages(returns, row_values[sample_rows])
        actions = self._actions[sample_rows]
        batch = ppo.Batch(
            rows=sample_rows,
            actions=actions,
            log_probs=self._log_probs[sample_rows, actions],
            advantages=advantages,
            returns=returns,
            importance_weights=torch.ones_like(returns),
        )
        return batch, costs_s

    def run_steps(
        self, weights: dict[str, Tensor], rng: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Step the simulator. Return `costs_s`, `is_decision_point` and `is_stored`.

        Each is [steps, envs]. `is_stored` marks the steps that have a row in the buffer. On a GPU,
        the host synchronises with the device only when demand moves to its next period.
        """
        device, env_tensors = self._device, _EnvTensors.from_simulator(self._simulator)
        costs_s = torch.empty(self._shape, device=device.torch)
        is_decision_point, is_stored = torch.zeros(
            (2, *self._shape), dtype=torch.bool, device=device.torch
        )
        env_actions, row_count = device.as_tensor(self._env_actions), 0
        for step in range(self._shape[0]):
            env_indices = device.get_active_indices(
                torch.gt(env_tensors.masks.sum(1), 1, out=is_decision_point[step])
            )
            env_actions.fill_(-1)
            if len(env_indices):
                rows = slice(row_count, row_count := row_count + len(env_indices))
                is_stored[step].index_fill_(0, env_indices, True)
                env_actions.index_copy_(
                    0,
                    env_indices,
                    self._sample_actions(weights, env_tensors, env_indices, rows, rng),
                )
            step_costs_s = step_with_cost(self._simulator, self._env_actions, self._learning)
            costs_s[step] = device.as_tensor(step_costs_s)
        return costs_s, is_decision_point, is_stored

    def get_inputs(self, rows: Tensor) -> ppo.Inputs:
        """Return the network inputs that are stored in `rows`."""
        features, current_phase, prior_logits, boundary_backlog = (
            buffer.index_select(0, rows)
            for buffer in (
                self._features,
                self._current_phase,
                self._prior_logits,
                self._boundary_backlog,
            )
        )
        phase_movement_matrix = self._layout.phase_movement_matrix.index_select(
            0, self.get_regions(rows)
        )
        return ppo.Inputs(
            features, phase_movement_matrix, current_phase, prior_logits, boundary_backlog
        )

    def get_regions(self, rows: Tensor) -> Tensor:
        """Return the region index of each of `rows`."""
        return self._regions.index_select(0, rows)

    def _sample_actions(
        self,
        weights: dict[str, Tensor],
        env_tensors: _EnvTensors,
        env_indices: Tensor,
        rows: slice,
        rng: torch.Generator,
    ) -> Tensor:
        """Sample an action for each of `env_indices`, and store it with its inputs in `rows`."""
        features = torch.index_select(
            env_tensors.features, 0, env_indices, out=self._features[rows]
        )
        regions = torch.index_select(env_tensors.regions, 0, env_indices, out=self._regions[rows])
        layout = Layout._make(buffer.index_select(0, regions) for buffer in self._layout)
        phases = env_tensors.phases.index_select(0, env_indices).long()
        current_phase = torch.index_select(self._one_hot, 0, phases, out=self._current_phase[rows])
        logits = compute_heuristic_logits(
            features, layout, current_phase, xp=torch, heuristic_weights=self._heuristic_weights
        )
        prior_logits = logits.masked_fill_(
            env_tensors.masks.index_select(0, env_indices) == 0, ppo.MASKED_LOGIT
        )
        self._prior_logits[rows] = prior_logits
        self._boundary_backlog[rows] = env_tensors.boundary_backlog.index_select(0, env_indices)
        inputs = ppo.Inputs(
            features,
            layout.phase_movement_matrix,
            current_phase,
            prior_logits,
            self._boundary_backlog[rows],
        )
        log_probs, self._embeddings[rows] = ppo.forward(weights, inputs)
        self._log_probs[rows] = log_probs
        perturbed_logits = sample_gumbel_noise(log_probs, rng).add_(log_probs)
        return torch.argmax(perturbed_logits, 1, out=self._actions[rows])


def step_with_cost(simulator: LocalModel, actions: np.ndarray, learning: Learning) -> np.ndarray:
    """Step `simulator` and return the costs [envs] in seconds, including the penalties.

    The next step overwrites the returned array.
    """
    rewards = simulator.sample_step(actions)
    state = simulator.signals.lights, simulator.passed, simulator.env_state
    penalties = f32(learning.spill_price), f32(learning.exit_toll_s)
    simulator.device.run_kernel(convert_reward_to_cost, len(rewards), *state, *penalties, rewards)
    return rewards
