"""The maximum-likelihood estimate of a finite MDP from sampled transitions."""

import numpy as np
from numpy.typing import ArrayLike

from trafficmbrl.abstraction.finite.mdp import (
    MDP,
    compute_effective_durations,
    parse_array,
    parse_discount,
    parse_indices,
)


class Tally:
    """Counts sampled transitions: `counts` [S, A, S], and their sums `samples` [S, A]."""

    def __init__(self, states: int, actions: int, discount: float) -> None:
        self.discount = parse_discount(discount)
        self.counts = np.zeros((states, actions, states))
        self.samples = np.zeros((states, actions), int)
        self._reward_sums = np.zeros((states, actions))
        self._discount_sums = np.zeros(self.counts.shape)  # of discount^(duration - 1)

    def add(
        self,
        states: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_states: ArrayLike,
        durations: ArrayLike = 1,
    ) -> None:
        """Add one sample for each entry. An option's reward must be discounted to its start."""
        reward_array = parse_array("rewards", rewards)
        shape, (state_count, action_count) = reward_array.shape, self.samples.shape
        pairs = (
            parse_indices("states", states, shape, state_count),
            parse_indices("actions", actions, shape, action_count),
        )
        triples = *pairs, parse_indices("next_states", next_states, shape, state_count)
        np.add.at(self.samples, pairs, 1)
        np.add.at(self._reward_sums, pairs, reward_array)
        np.add.at(self.counts, triples, 1)
        steps = parse_array("durations", durations, (), shape)
        np.add.at(self._discount_sums, triples, self.discount ** (steps - 1))

    def mdp(self, samples: int, unknown_reward: ArrayLike) -> MDP:
        """Return the estimated MDP.

        An action with fewer than `samples` samples is a self-loop with reward `unknown_reward`.
        """
        is_known, divisors = self.samples >= max(samples, 1), self.samples.clip(1)
        self_loops = np.eye(len(divisors))[:, None]
        transitions = np.where(is_known[..., None], self.counts / divisors[..., None], self_loops)
        rewards = np.where(is_known, self._reward_sums / divisors, unknown_reward)
        durations = compute_effective_durations(
            discount_sums=self._discount_sums * is_known[..., None],
            weights=self.counts * is_known[..., None],
            discount=self.discount,
        )
        return MDP(transitions, rewards, self.discount, durations)
