"""MDP homomorphisms, which merge states under a relabelling of actions, such as a rotation."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from trafficmbrl.abstraction.finite.hierarchy import is_abstraction
from trafficmbrl.abstraction.finite.mdp import MDP, parse_indices
from trafficmbrl.abstraction.finite.partition import abstract_mdp, parse_partition
from trafficmbrl.errors import InputError


class Homomorphism:
    """A partition, with `actions` [S, A] that maps each state's actions to those of its cell."""

    def __init__(self, mdp: MDP, partition: ArrayLike, actions: ArrayLike) -> None:
        self.cells = parse_partition(mdp, partition)
        self.actions = _parse_permutations("actions", actions, mdp.rewards.shape)
        index = np.arange(mdp.state_count)[:, None], self.actions.argsort(axis=1)
        self._relabelled_mdp = MDP(
            transitions=mdp.transitions[index],
            rewards=mdp.rewards[index],
            discount=mdp.discount,
            durations=mdp.durations[index],
        )

    @classmethod
    def of_symmetries(cls, mdp: MDP, symmetries: Sequence[tuple[ArrayLike, ArrayLike]]) -> Self:
        """Return the homomorphism that merges the orbits of the group that `symmetries` generate.

        Each symmetry is a permutation of the states and a permutation of the actions.
        """
        generators = [
            (
                _parse_permutations(f"The states of symmetry {i}", states, (mdp.state_count,)),
                _parse_permutations(f"The actions of symmetry {i}", actions, (mdp.action_count,)),
            )
            for i, (states, actions) in enumerate(symmetries)
        ]
        cells = np.full(mdp.state_count, -1)
        labels = np.tile(np.arange(mdp.action_count), (mdp.state_count, 1))
        for root in range(mdp.state_count):
            orbit = [root] if cells[root] < 0 else []
            cells[orbit] = cells.max() + 1
            for state in orbit:
                for states, actions in generators:
                    if cells[image := states[state]] < 0:
                        cells[image], labels[image, actions] = cells[state], labels[state]
                        orbit.append(image)
        return cls(mdp, cells, labels)

    def is_exact(self) -> bool:
        """Return whether relabelled actions have the same rewards and next cells within a cell."""
        return is_abstraction(self._relabelled_mdp, self.cells, "model")

    def image(self) -> MDP:
        """Return the MDP over the cells and the relabelled actions."""
        return abstract_mdp(self._relabelled_mdp, self.cells)

    def lift(self, table: ArrayLike) -> np.ndarray:
        """Map the image's action values or probabilities [cells, A] to the original's, [S, A]."""
        return np.asarray(table)[self.cells[:, None], self.actions]


def _parse_permutations(name: str, value: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Return `value` as an array of `shape` whose rows are permutations, or raise `InputError`."""
    permutations = parse_indices(name, value, shape, shape[-1])
    if len(mismatches := np.argwhere(np.sort(permutations) != np.arange(shape[-1]))):
        row = mismatches[0, :-1].tolist()
        raise InputError(f"{name}{row or ''} must hold each number under {shape[-1]} once.")
    return permutations
