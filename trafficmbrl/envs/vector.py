"""A Gymnasium vector environment over the local simulators, one intersection per environment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from trafficmbrl.envs.backends import LocalBackend
from trafficmbrl.envs.episodes import EpisodeRunner
from trafficmbrl.envs.measures import (
    Observation,
    ViewFunction,
    compute_time_loss_reward,
    observe_movements,
)
from trafficmbrl.errors import InputError
from trafficmbrl.settings import DeviceName, Settings, is_gpu_requested

MAX_NUM_ENVS = 2**18


def vector_env(
    scenario: str | Path,
    num_envs: int = 1024,
    *,
    signals: Sequence[str] | None = None,
    run: str | Path | None = None,
    settings: Settings | str | Path | None = None,
    observation: str | Observation | ViewFunction = "movements",
    reward: str | ViewFunction = "time-loss",
    episode_s: float | None = None,
    device: DeviceName = "auto",
) -> LocalVectorEnv:
    """Return `num_envs` environments of a scenario's intersections, stepped in this process.

    The influence predictor comes from `run`. Without one, SUMO records the start of the scenario,
    and the predictor fitted to that is cached. With device="cuda", it takes and returns tensors.
    """
    if not 1 <= num_envs <= MAX_NUM_ENVS:
        raise InputError(f"num_envs must be from 1 to {MAX_NUM_ENVS:,}, not {num_envs}.")
    backend_class, env_class = LocalBackend, LocalVectorEnv
    if is_gpu_requested(device):
        from trafficmbrl.envs.gpu_vector import GpuBackend, GpuVectorEnv

        if (observation, reward) != ("movements", "time-loss"):
            raise InputError("A GPU has only the default observation and reward. Use device='cpu'.")
        backend_class, env_class = GpuBackend, GpuVectorEnv
    backend = backend_class(scenario, run, settings, signals, num_envs, device)
    return env_class(
        backend, EpisodeRunner(backend, observation, reward, episode_s, is_batched=True)
    )


class LocalVectorEnv(VectorEnv):
    """Environment `i` simulates `signals[i]`. Observations and masks are zero-padded at the end."""

    def __init__(self, backend: LocalBackend, runner: EpisodeRunner) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.simulator, self._runner = backend.simulator, runner
        self.num_envs, self.decision_interval = backend.num_envs, backend.interval_s
        env_regions = self.simulator.env_regions
        self.signals = [backend.regions[index].signal for index in env_regions.tolist()]
        self.phase_colours = self.simulator.rules.colours[env_regions]
        self._observation_size = max(space.shape[0] for space in runner.observation_spaces)
        low, high = min(runner.observation.low, 0), max(runner.observation.high, 0)
        self.single_observation_space = spaces.Box(low, high, (self._observation_size,))
        self.single_action_space = spaces.Discrete(self.phase_colours.shape[1])
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._runner.reset(seed, self.np_random)
        return self._compute_observations(), self._build_info()

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        converted, runner = self._convert_actions(actions), self._runner
        if runner.is_truncated:
            runner.reset(None, self.np_random)
            rewards = -runner.snapshot.time_loss_s  # all 0, whichever reward was chosen
        else:
            runner.step(converted)
            rewards = self._compute_rewards()
        terminated, truncated = self._make_flags(False), self._make_flags(runner.is_truncated)
        return self._compute_observations(), rewards, terminated, truncated, self._build_info()

    def _convert_actions(self, actions: Any) -> Any:
        action_array = np.asarray(actions)
        self._validate_actions(action_array, action_array.dtype.kind in "iu")
        return action_array.astype(np.int64)

    def _validate_actions(self, actions: Any, is_integer: bool) -> None:
        if (shape := tuple(actions.shape)) != (self.num_envs,) or not is_integer:
            raise InputError(
                f"step() takes {self.num_envs} whole numbers, not {actions.dtype}{shape}."
            )

    def _make_flags(self, flag: bool) -> Any:
        return np.full(self.num_envs, flag)

    # The default observation and reward are already in environment order, so they need no call for
    # each signal.

    def _compute_observations(self) -> np.ndarray:
        if self._runner.observation.measure is observe_movements:
            return self._runner.snapshot.features.reshape(self.num_envs, -1)
        padded = np.zeros((self.num_envs, self._observation_size), np.float32)
        for env_indices, rows in zip(
            self._runner.env_indices, self._runner.compute_observations(), strict=True
        ):
            padded[env_indices, : rows.shape[1]] = rows
        return padded

    def _compute_rewards(self) -> np.ndarray:
        if self._runner.reward is compute_time_loss_reward:
            return -self._runner.snapshot.time_loss_s
        rewards = np.zeros(self.num_envs, np.float32)
        for env_indices, region_rewards in zip(
            self._runner.env_indices, self._runner.compute_rewards(), strict=True
        ):
            rewards[env_indices] = region_rewards
        return rewards

    def _build_info(self) -> dict[str, Any]:
        snapshot = self._runner.snapshot
        info = {"action_mask": snapshot.masks, "phase": snapshot.phases}
        return info | {f"_{key}": self._make_flags(True) for key in info}
