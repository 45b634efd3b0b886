"""Bounds on the value loss of an approximate abstraction, and on the error of estimating one."""

import math
from dataclasses import dataclass

from numpy.typing import ArrayLike

from trafficmbrl.abstraction.finite.mdp import MDP
from trafficmbrl.abstraction.finite.partition import (
    compute_max_gap,
    parse_partition,
    sum_by_next_cell,
)
from trafficmbrl.errors import InputError


@dataclass(frozen=True)
class Similarity:
    """The largest differences within a cell, and the bounds that they imply for any weights."""

    reward_gap: float
    transition_gap: float  # in the probability of any next cell
    cells: int  # the number of cells
    max_reward: float  # in absolute value
    discount: float

    def loss_bound(self) -> float:
        """Return a bound on the value that the abstract MDP's optimal policy loses in any state."""
        horizon, transition_error = 1 / (1 - self.discount), self._compute_transition_error()
        return 2 * horizon * (self.reward_gap + self.discount * horizon * transition_error)

    def horizon_loss_bound(self, steps: int) -> float:
        """Return a bound on the loss of the optimal abstract plan over `steps`, at any discount."""
        return 2 * steps * self.reward_gap + steps * (steps + 1) * self._compute_transition_error()

    def is_vacuous(self) -> bool:
        """Return whether `loss_bound` exceeds the largest loss that any policy can have."""
        return self.loss_bound() > 2 * self.max_reward / (1 - self.discount)

    def _compute_transition_error(self) -> float:
        return self.transition_gap * self.cells * self.max_reward


def similarity(mdp: MDP, partition: ArrayLike) -> Similarity:
    """Return the largest reward and transition differences within the cells of `partition`."""
    cells = parse_partition(mdp, partition)
    return Similarity(
        reward_gap=compute_max_gap(mdp.rewards, cells),
        transition_gap=compute_max_gap(sum_by_next_cell(mdp.discounted_transitions, cells), cells),
        cells=int(cells.max()) + 1,
        max_reward=float(abs(mdp.rewards).max()),
        discount=mdp.discount,
    )


def independent_error_chance(outcomes: int, samples: int, error: float) -> float:
    """Bound the probability that frequencies of independent samples have an L1 error >= `error`.

    The bound is (2^outcomes - 2) exp(-samples error^2 / 2), from Weissman et al. (2003).
    """
    return min(_compute_tail_bound(outcomes, samples, error, 2) * (1 - 2.0 ** (1 - outcomes)), 1)


def dependent_error_chance(outcomes: int, samples: int, error: float) -> float:
    """Bound the probability that frequencies through an abstraction have an L1 error >= `error`.

    The error is relative to the mean model of the visited states. The bound is
    2^outcomes exp(-samples error^2 / 8), from Starre et al. (2023).
    """
    return min(_compute_tail_bound(outcomes, samples, error, 8), 1)


def dependent_error(outcomes: int, samples: int, chance: float) -> float:
    """Return the error at which `dependent_error_chance` equals `chance`. No L1 error exceeds 2."""
    if not (outcomes >= 1 and samples >= 1 and 0 < chance <= 1):
        raise InputError("outcomes and samples must be 1 or more, and chance over 0 and at most 1.")
    return math.sqrt(8 * (outcomes * math.log(2) - math.log(chance)) / samples)


def _compute_tail_bound(outcome_count: int, sample_count: int, error: float, divisor: int) -> float:
    if not (outcome_count >= 1 and sample_count >= 0 and error >= 0):
        raise InputError("outcomes must be 1 or more, and samples and error 0 or more.")
    return math.exp(min(outcome_count * math.log(2) - sample_count * error**2 / divisor, 1))
