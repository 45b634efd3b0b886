"""The episode logic that the three environments share."""

from functools import cache
from typing import Any

import numpy as np
from gymnasium import spaces

from trafficmbrl.envs.backends import Backend
from trafficmbrl.envs.measures import (
    Observation,
    SignalView,
    ViewFunction,
    resolve_observation,
    resolve_reward,
)
from trafficmbrl.errors import InputError
from trafficmbrl.signals.lane_counts import LANE_COUNT, LaneCounts
from trafficmbrl.signals.observation import build_static_features
from trafficmbrl.signals.snapshot import Snapshot


class EpisodeRunner:
    """Steps a backend, and computes each region's observation and reward.

    If `is_batched`, each region has several environments, and its arrays have a first axis for
    them.
    """

    def __init__(
        self,
        backend: Backend,
        observation: str | Observation | ViewFunction,
        reward: str | ViewFunction,
        episode_s: float | None,
        is_batched: bool = False,
    ) -> None:
        if episode_s is not None and not episode_s > 0:
            raise InputError(f"episode_s must be above 0, not {episode_s}.")
        self.backend = backend
        self.observation, self.reward = resolve_observation(observation), resolve_reward(reward)
        self.episode_s = episode_s or backend.duration_s
        region_count = len(backend.regions)
        self.env_indices = [
            slice(i, None, region_count) if is_batched else i for i in range(region_count)
        ]
        self._memories: list[dict[str, Any]] = [{} for _ in range(region_count)]
        self._is_running = False
        self._set_snapshot(self._make_empty_snapshot(), self._make_empty_counts)
        self.observation_spaces = [
            spaces.Box(
                self.observation.low,
                self.observation.high,
                self._get_observation_shape(sample, is_batched),
            )
            for sample in self.compute_observations()
        ]

    def reset(self, seed: int | None, rng: np.random.Generator) -> None:
        self._memories = [{} for _ in self._memories]
        self._set_snapshot(self.backend.reset(seed, rng), self.backend.get_lane_counts)
        self._is_running = True

    def step(self, actions: np.ndarray) -> None:
        if not self._is_running:
            raise RuntimeError("Call reset() before step().")
        self._set_snapshot(self.backend.step(actions), self.backend.get_lane_counts)

    def close(self) -> None:
        self._is_running = False
        self.backend.close()

    @property
    def is_truncated(self) -> bool:
        return bool(self.snapshot.elapsed_s >= self.episode_s - 1e-6)

    def compute_observations(self) -> list[np.ndarray]:
        """Return each region's observation: float32 [size], or [environments, size] if batched."""
        return [
            np.array(self.observation.measure(view), np.float32) for view in self._build_views()
        ]

    def compute_rewards(self) -> list[Any]:
        """Return each region's reward: a scalar, or [environments] if batched."""
        return [self.reward(view) for view in self._build_views()]

    def _build_views(self) -> list[SignalView]:
        parts = zip(self.backend.regions, self.env_indices, self._memories, strict=True)
        return [
            SignalView(region, self.snapshot, self._count_lanes, env_indices, memory)
            for region, env_indices, memory in parts
        ]

    def _set_snapshot(self, snapshot: Snapshot, count_lanes: Any) -> None:
        self.snapshot, self._count_lanes = snapshot, cache(count_lanes)

    @staticmethod
    def _get_observation_shape(observation: np.ndarray, is_batched: bool) -> tuple[int, ...]:
        """Validate the rank of `observation`, and return its shape for one environment."""
        if observation.ndim != 1 + is_batched:
            expected = "[environments, numbers]" if is_batched else "one row of numbers"
            raise InputError(
                f"An observation must be {expected}, not of shape {observation.shape}."
            )
        return observation.shape[-1:]

    def _make_empty_snapshot(self) -> Snapshot:
        """Return a snapshot of empty roads, which gives the observation size with no simulation."""
        regions, num_envs = self.backend.regions, self.backend.num_envs
        features = build_static_features(regions)[np.arange(num_envs) % len(regions)]
        masks = np.ones((num_envs, max(len(region.phases) for region in regions)), np.int8)
        zeros = np.zeros(num_envs, np.int64)
        return Snapshot(0, features, masks, zeros, zeros > 0, zeros.astype(np.float32))

    def _make_empty_counts(self) -> LaneCounts:
        incoming = np.zeros(self.snapshot.features.shape[:2], LANE_COUNT)
        incoming["length_m"] = 1
        return LaneCounts(incoming, np.zeros(len(incoming)))
