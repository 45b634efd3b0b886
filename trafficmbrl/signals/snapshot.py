"""Define what either simulator reports of its environments at a decision."""

from typing import NamedTuple, Self

import numpy as np

from trafficmbrl.signals.timing import EPSILON_S, SignalState


class Snapshot(NamedTuple):
    """The observations, masks and time losses of N environments at one decision."""

    elapsed_s: float
    features: np.ndarray  # [N, M, F]
    masks: np.ndarray  # [N, P]
    phases: np.ndarray  # [N]
    may_switch: np.ndarray  # [N] whether the minimum green is over
    time_loss_s: np.ndarray  # [N] since the last decision

    @classmethod
    def from_state(
        cls, elapsed_s: float, features: np.ndarray, signals: SignalState, time_loss_s: np.ndarray
    ) -> Self:
        """Return a copy of the state, which later steps don't modify."""
        clocks = signals.clocks
        may_switch = clocks["now_s"] >= clocks["free_at_s"] - EPSILON_S
        masks, phases = signals.masks.copy(), clocks["phase"].astype(np.int64)
        return cls(elapsed_s, features.copy(), masks, phases, may_switch, time_loss_s)
