"""The Gymnasium environment `trafficmbrl/Signal-v0`: one signal of a scenario."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from trafficmbrl.envs.parallel import parallel_env
from trafficmbrl.errors import InputError


class SignalEnv(gymnasium.Env):
    """An environment of one signal, which takes the options of `parallel_env`.

    In SUMO, the other signals keep their programs.
    """

    def __init__(
        self,
        scenario: str | Path,
        signal: str | None = None,
        simulator: str = "sumo",
        render_mode: None = None,
        **options: Any,
    ) -> None:
        self._env = parallel_env(
            scenario, simulator, signals=[signal] if signal else None, **options
        )
        self.signal, *others = self._env.possible_agents
        if others:
            raise InputError(
                f"{scenario} has {len(others) + 1} signals. Choose one, such as "
                f"signal='{self.signal}', or use parallel_env."
            )
        self.decision_interval = self._env.decision_interval
        self.observation_space = self._env.observation_space(self.signal)
        self.action_space = self._env.action_space(self.signal)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        observations, infos = self._env.reset(
            int(self.np_random.integers(2**31)) if seed is None else seed
        )
        return observations[self.signal], infos[self.signal]

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = (
            by_agent[self.signal] for by_agent in self._env.step({self.signal: action})
        )
        return observation, reward, terminated, truncated, info

    def close(self) -> None:
        self._env.close()
