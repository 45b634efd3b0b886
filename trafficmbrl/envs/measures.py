"""The observation and reward functions, which each take a `SignalView`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trafficmbrl.errors import InputError, format_suggestion
from trafficmbrl.signals.lane_counts import LaneCounts, get_incoming_lanes
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.snapshot import Snapshot

_SUMO_RL_GAP_M = 2.5
_FEATURE_LIMIT = 1e6


@dataclass(frozen=True)
class SignalView:
    """One signal's state at a decision. docs/environments.md describes each property.

    In a vector environment, each array has a first axis for the environments of this signal.
    """

    region: Region
    snapshot: Snapshot
    count_lanes: Callable[[], LaneCounts]
    env_indices: int | slice
    memory: dict[str, Any] = field(default_factory=dict)  # user state, cleared at each reset

    @property
    def features(self) -> np.ndarray:
        return self.snapshot.features[self.env_indices, : len(self.region.movements)]

    @property
    def phase(self) -> np.ndarray:
        return self.snapshot.phases[self.env_indices]

    @property
    def may_switch(self) -> np.ndarray:
        return self.snapshot.may_switch[self.env_indices]

    @property
    def time_loss_s(self) -> np.ndarray:
        return self.snapshot.time_loss_s[self.env_indices]

    @property
    def lanes(self) -> np.ndarray:
        return self.count_lanes().incoming[self.env_indices, : len(get_incoming_lanes(self.region))]

    @property
    def on_exits(self) -> np.ndarray:
        return self.count_lanes().on_exits[self.env_indices]


type ViewFunction = Callable[[SignalView], Any]


@dataclass(frozen=True)
class Observation:
    """A function that returns an observation vector, with the bounds of its space."""

    measure: ViewFunction
    low: float = -np.inf
    high: float = np.inf


def observe_movements(view: SignalView) -> np.ndarray:
    """Return the features of all movements, flattened to [..., movements * features]."""
    return view.features.reshape(*view.features.shape[:-2], -1)


def observe_sumo_rl(view: SignalView) -> np.ndarray:
    """Return sumo-rl's observation: the phase one-hot, `may_switch`, lane densities and queues."""
    lanes = view.lanes
    mean_length_m = lanes["vehicle_length_m"] / np.maximum(lanes["vehicles"], 1)
    capacities = lanes["length_m"] / (_SUMO_RL_GAP_M + mean_length_m)
    fractions = [np.minimum(lanes[count] / capacities, 1) for count in ("vehicles", "halted")]
    phase = np.eye(len(view.region.phases))[view.phase]
    return np.concatenate([phase, view.may_switch[..., None], *fractions], axis=-1)


def compute_time_loss_reward(view: SignalView) -> np.ndarray:
    """Return the negative time loss of the last step, in vehicle-seconds."""
    return -view.time_loss_s


def compute_diff_waiting_time_reward(view: SignalView) -> np.ndarray:
    """Return the decrease in the total waiting time since the last step, in units of 100 s."""
    previous = view.memory.get("waiting", 0)
    view.memory["waiting"] = view.lanes["waited_s"].sum(axis=-1) / 100
    return previous - view.memory["waiting"]


def compute_average_speed_reward(view: SignalView) -> np.ndarray:
    """Return the vehicles' mean speed as a fraction of the limit, or 1 if there are none."""
    counts, totals = (view.lanes[name].sum(axis=-1) for name in ("vehicles", "speed_share"))
    return np.where(counts > 0, totals / np.maximum(counts, 1), 1)


def compute_queue_reward(view: SignalView) -> np.ndarray:
    """Return the negative count of halted vehicles on the incoming lanes."""
    return -view.lanes["halted"].sum(axis=-1)


def compute_pressure_reward(view: SignalView) -> np.ndarray:
    """Return the vehicle count on the outgoing lanes minus that on the incoming lanes."""
    return view.on_exits - view.lanes["vehicles"].sum(axis=-1)


OBSERVATIONS = {
    "movements": Observation(observe_movements, 0, _FEATURE_LIMIT),
    "sumo-rl": Observation(observe_sumo_rl, 0, 1),
}
REWARDS: dict[str, ViewFunction] = {
    "time-loss": compute_time_loss_reward,
    "diff-waiting-time": compute_diff_waiting_time_reward,
    "average-speed": compute_average_speed_reward,
    "queue": compute_queue_reward,
    "pressure": compute_pressure_reward,
}


def resolve_observation(choice: str | Observation | ViewFunction) -> Observation:
    if isinstance(choice, str):
        return _get_by_name(choice, OBSERVATIONS, "observation")
    return choice if isinstance(choice, Observation) else Observation(choice)


def resolve_reward(choice: str | ViewFunction) -> ViewFunction:
    return _get_by_name(choice, REWARDS, "reward") if isinstance(choice, str) else choice


def _get_by_name[Value](name: str, registry: Mapping[str, Value], kind: str) -> Value:
    if name not in registry:
        raise InputError(
            f"Unknown {kind} '{name}'.{format_suggestion(name, registry)} "
            f"Give a function or one of: {', '.join(registry)}."
        )
    return registry[name]
