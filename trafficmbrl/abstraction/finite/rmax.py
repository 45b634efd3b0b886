"""R-max (Brafman and Tennenholtz, 2002): exploration by optimism about unknown actions."""

import numpy as np

from trafficmbrl.abstraction.finite.solving import value_iteration
from trafficmbrl.abstraction.finite.tally import Tally
from trafficmbrl.errors import InputError


class RMax:
    """An agent that treats an action as known once it has `samples` samples in a state."""

    def __init__(
        self, states: int, actions: int, discount: float, max_reward: float, samples: int
    ) -> None:
        if min(states, actions, samples) < 1:
            raise InputError("states, actions and samples must be 1 or more.")
        self._tally = Tally(states, actions, discount)
        self._max_reward, self._min_sample_count = max_reward, samples
        self.is_known = np.zeros((states, actions), bool)
        self.values = np.full((states, actions), max_reward / (1 - discount))
        self.plan_count = 0

    def act(self, state: int) -> int:
        """Return the greedy action in `state` under the optimistic values."""
        return int(self.values[state].argmax())

    def observe(self, state: int, action: int, reward: float, next_state: int) -> None:
        """Record a transition, and replan if its action has just become known."""
        state_count, action_count = self.is_known.shape
        if not (
            0 <= state < state_count
            and 0 <= action < action_count
            and 0 <= next_state < state_count
        ):
            raise InputError(
                f"{state, action, next_state} is outside {state_count} states and "
                f"{action_count} actions."
            )
        if not reward <= self._max_reward:
            raise InputError(f"reward must be at most {self._max_reward:g}, not {reward:g}.")
        if not self.is_known[state, action]:
            self._tally.add([state], [action], [reward], [next_state])
            if self._tally.samples[state, action] == self._min_sample_count:
                self.is_known[state, action] = True
                self.values = value_iteration(
                    self._tally.mdp(self._min_sample_count, self._max_reward)
                )
                self.plan_count += 1
