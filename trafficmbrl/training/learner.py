"""The central learner, which aggregates and versions the actors' policies and ranks candidates."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np

from trafficmbrl.algorithms.ppo import init_training_weights
from trafficmbrl.policies.phase_scorer import SHAPES, load_pretrained_weights
from trafficmbrl.runs.checkpoint import Checkpoint
from trafficmbrl.storage import Arrays
from trafficmbrl.training.actor import ActorUpdate

MAX_STALENESS = 4  # in versions, since the one that an update started from
_PRETRAINED = -1
_BASELINE_NAMES = {None: "plan", 0: "heuristic", _PRETRAINED: "pretrained"}


@dataclass(frozen=True)
class Candidate:
    """A controller that model selection can choose: the plan, the heuristic or a policy."""

    version: int | None  # from 1 for learned policies; the others are in _BASELINE_NAMES
    weights: Arrays | None
    fallback_signals: tuple[str, ...] = ()  # they run their own program
    critic: Arrays | None = None  # the critic weights that were trained with the policy

    @property
    def name(self) -> str:
        return _BASELINE_NAMES.get(self.version, f"policy {self.version}")


PLAN = Candidate(None, None)


class Learner:
    """Holds the current weights, and the validation delay of each candidate."""

    def __init__(self, rng: np.random.Generator, is_pretrained: bool = False) -> None:
        self.weights = init_training_weights(rng)
        self.heuristic = Candidate(0, _get_policy_weights(self.weights))
        self.initial_candidate = self.heuristic  # the policy from which learning starts
        if is_pretrained:
            self.weights |= load_pretrained_weights()
            self.initial_candidate = self._make_candidate(_PRETRAINED)
        self.optimizer_state: Arrays = {}  # one actor's, for new actors and the checkpoint
        self.version = 0
        self.decision_count = 0
        self._previous_weights: dict[int, Arrays] = {}  # by version
        self._validated: dict[int | None, tuple[float, Candidate]] = {}

    def restore(self, checkpoint: Checkpoint) -> None:
        self.weights = checkpoint.arrays["weights"]
        self.optimizer_state = checkpoint.arrays["moments"]
        self.version, self.decision_count = checkpoint.state.version, checkpoint.state.decisions

    def is_recent(self, update: ActorUpdate) -> bool:
        """Return whether `update` started from weights at most `MAX_STALENESS` versions old."""
        return update.version == self.version or update.version in self._previous_weights

    def aggregate(self, updates: Sequence[ActorUpdate]) -> int:
        """Apply the deltas of the finite, recent `updates`. Return the number rejected."""
        valid_updates = [
            update
            for update in updates
            if self.is_recent(update)
            and not update.stats.refused_updates
            and all(np.isfinite(weight).all() for weight in update.weights.values())
        ]
        self.decision_count += sum(update.decision_count for update in updates)
        if valid_updates:
            self._previous_weights[self.version] = self.weights
            deltas = {
                name: np.stack(
                    [
                        update.weights[name] - self._previous_weights[update.version][name]
                        for update in valid_updates
                    ]
                )
                for name in self.weights
            }
            step = aggregate_deltas(
                deltas, np.array([update.region_count for update in valid_updates], np.float32)
            )
            self.weights = {name: weight + step[name] for name, weight in self.weights.items()}
            self.optimizer_state = next(
                (update.optimizer_state for update in valid_updates if update.optimizer_state),
                self.optimizer_state,
            )
            self._previous_weights.pop(self.version - MAX_STALENESS, None)
            self.version += 1
        return len(updates) - len(valid_updates)

    def get_latest_candidate(self, fallback_signals: tuple[str, ...] = ()) -> Candidate:
        """Return the current policy, or the initial candidate before the first update."""
        return (
            self._make_candidate(self.version, fallback_signals)
            if self.version
            else self.initial_candidate
        )

    def has_lost_to_plan(self) -> bool:
        """Return whether a learned policy was validated on all signals, and none beat the plan."""
        delays_s = {
            version: delay_s
            for version, (delay_s, candidate) in self._validated.items()
            if not candidate.fallback_signals
        }
        plan_s = delays_s.pop(PLAN.version, math.inf)
        return any(map(is_learned, delays_s)) and min(delays_s.values()) >= plan_s

    def record_validation(self, candidate: Candidate, delay_s: float) -> None:
        """Store the candidate's validation delay, unless it is not finite."""
        if math.isfinite(delay_s):
            self._validated[candidate.version] = delay_s, candidate

    def get_validation_delay_s(self, candidate: Candidate) -> float | None:
        return self._validated.get(candidate.version, (None,))[0]

    def select_best_candidate(
        self, plan_margin: float = 0, excluded: Container[int | None] = ()
    ) -> Candidate:
        """Return the validated candidate with the least delay, ignoring `excluded` versions.

        That is the plan until it has been validated, and beaten by more than the fraction
        `plan_margin` of its delay.
        """
        if PLAN.version not in self._validated:
            return PLAN
        entries = (entry for version, entry in self._validated.items() if version not in excluded)
        delay_s, candidate = min(entries, key=lambda entry: entry[0])
        return candidate if delay_s < (1 - plan_margin) * self._validated[PLAN.version][0] else PLAN

    def _make_candidate(self, version: int, fallback_signals: tuple[str, ...] = ()) -> Candidate:
        critic = {name: array for name, array in self.weights.items() if name not in SHAPES}
        return Candidate(version, _get_policy_weights(self.weights), fallback_signals, critic)


def is_learned(version: int | None) -> bool:
    """Return whether `version` is that of a policy which this run has learned."""
    return version not in _BASELINE_NAMES


def _get_policy_weights(weights: Arrays) -> Arrays:
    return {name: weights[name] for name in SHAPES}


def aggregate_deltas(deltas: Arrays, shard_sizes: np.ndarray) -> Arrays:
    """Return the mean of the shards' `deltas`, weighted by `shard_sizes` and rescaled.

    Each delta is [shards, ...]. Noise cancels in the mean of many, so its norm is small, and more
    samples would give less learning. It is scaled up to the norm that two shards would give.
    """
    fractions = shard_sizes / shard_sizes.sum()
    mean_deltas = {name: np.tensordot(fractions, delta, 1) for name, delta in deltas.items()}
    mean_squared_norm = sum(
        fractions @ np.square(delta).reshape(len(delta), -1).sum(1) for delta in deltas.values()
    )
    squared_norm_of_mean = sum(np.square(delta).sum() for delta in mean_deltas.values())
    outer_step_scale = (
        np.clip(
            mean_squared_norm / max(2 * squared_norm_of_mean, 1e-20),
            1,
            max(len(shard_sizes) / 2, 1),
        )
        ** 0.5
    )
    return {name: float(outer_step_scale) * delta for name, delta in mean_deltas.items()}


def partition_regions(region_count: int, shard_count: int) -> list[list[int]]:
    """Return each shard's region indices. With more shards than regions, regions are repeated."""
    return [
        list(range(shard % region_count, region_count, shard_count)) for shard in range(shard_count)
    ]
