"""A finite MDP whose actions may be options, which last several steps."""

import numpy as np
from numpy.typing import ArrayLike

from trafficmbrl.errors import InputError

TOLERANCE = 1e-7  # values this close count as equal


class MDP:
    """A tabular MDP with `transitions` [S, A, S] and `rewards` [S, A].

    A reward is discounted to its action's start. `durations`, in steps, is a scalar, [S, A] or
    [S, A, S].
    """

    def __init__(
        self, transitions: ArrayLike, rewards: ArrayLike, discount: float, durations: ArrayLike = 1
    ) -> None:
        self.transitions = parse_array("transitions", transitions)
        shape = self.transitions.shape
        if len(shape) != 3 or shape[0] != shape[2] or not all(shape):
            raise InputError(f"transitions must have the shape [S, A, S], not {list(shape)}.")
        self.state_count, self.action_count = shape[0], shape[1]
        self.discount = parse_discount(discount)
        validate_distributions("transitions", self.transitions)
        self.rewards = parse_array("rewards", rewards, shape[:2])
        steps = parse_array("durations", durations, (), shape[:2], shape)
        validate_entries("durations", steps, steps < 1, "1 or more")
        self.durations = np.broadcast_to(steps[..., None] if steps.ndim == 2 else steps, shape)
        # The probability of each next state, discounted over an option's steps after the first.
        self.discounted_transitions = self.transitions * self.discount ** (self.durations - 1)

    def backup(self, values: np.ndarray) -> np.ndarray:
        """Return Q(s, a) = R(s, a) + sum over s' of T(s'|s, a) discount^k V(s'), for k steps."""
        return self.rewards + self.discount * (self.discounted_transitions @ values)


def parse_discount(discount: float) -> float:
    if not 0 <= discount < 1:
        raise InputError(f"discount must be from 0 to under 1, not {discount}.")
    return float(discount)


def parse_array(name: str, value: ArrayLike, *shapes: tuple[int, ...]) -> np.ndarray:
    """Return a float copy of `value`, which must be finite and have one of `shapes`, if any."""
    try:
        array = np.array(value, float)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if shapes and array.shape not in shapes:
        expected = " or ".join(str(list(shape)) for shape in shapes)
        raise InputError(f"{name} must have the shape {expected}, not {list(array.shape)}.")
    validate_entries(name, array, ~np.isfinite(array), "finite")
    return array


def parse_indices(name: str, value: ArrayLike, shape: tuple[int, ...], count: int) -> np.ndarray:
    """Return `value` as an integer array of `shape`, whose entries must be in `range(count)`."""
    array = parse_array(name, value, shape)
    is_invalid = (array % 1 != 0) | (array < 0) | (array >= count)
    validate_entries(name, array, is_invalid, f"a whole number from 0 to {count - 1}")
    return array.astype(int)


def validate_entries(name: str, array: np.ndarray, is_invalid: np.ndarray, expected: str) -> None:
    """Raise an `InputError` that names the first entry of `array` where `is_invalid` is set."""
    if is_invalid.any():
        index = np.argwhere(is_invalid)[0].tolist()
        raise InputError(f"{name}{index or ''} must be {expected}, not {array[tuple(index)]:g}.")


def validate_distributions(name: str, rows: np.ndarray) -> None:
    """Raise an `InputError` unless `rows` holds probability distributions along its last axis."""
    validate_entries(name, rows, rows < 0, "0 or more")
    sums = rows.sum(axis=-1)
    validate_entries(f"The sum of {name}", sums, abs(sums - 1) > 1e-6, "1")


def compute_effective_durations(
    discount_sums: np.ndarray, weights: np.ndarray, discount: float
) -> np.ndarray:
    """Return the duration k whose discount^(k - 1) is the mean `discount_sums` / `weights`."""
    means = np.divide(discount_sums, weights, out=np.ones_like(discount_sums), where=weights > 0)
    return 1 + np.log(means.clip(1e-300, 1)) / np.log(discount or 0.5)
