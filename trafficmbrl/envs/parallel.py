"""A PettingZoo environment with one agent for each signal."""

from collections.abc import Mapping, Sequence
from operator import index
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from trafficmbrl.envs.backends import open_backend
from trafficmbrl.envs.episodes import EpisodeRunner
from trafficmbrl.envs.measures import Observation, ViewFunction
from trafficmbrl.errors import InputError, format_suggestion
from trafficmbrl.settings import Settings

_KEEP_PHASE = -1


def parallel_env(
    scenario: str | Path,
    simulator: str = "sumo",
    *,
    signals: Sequence[str] | None = None,
    run: str | Path | None = None,
    settings: Settings | str | Path | None = None,
    observation: str | Observation | ViewFunction = "movements",
    reward: str | ViewFunction = "time-loss",
    episode_s: float | None = None,
) -> SignalsEnv:
    """Return an environment of a scenario's signals, in SUMO or each in its local simulator."""
    backend = open_backend(scenario, simulator, run, settings, signals)
    return SignalsEnv(EpisodeRunner(backend, observation, reward, episode_s))


class SignalsEnv(ParallelEnv):
    """A PettingZoo environment in which each action is a phase index.

    A masked or omitted action keeps the current phase, or takes the one that the rules force.
    """

    def __init__(self, runner: EpisodeRunner) -> None:
        self.metadata = {"name": "trafficmbrl_v0", "render_modes": []}
        self.render_mode = None
        self.decision_interval = runner.backend.interval_s
        self.regions = {region.signal: region for region in runner.backend.regions}
        self.possible_agents = list(self.regions)
        self.agents: list[str] = []
        self.observation_spaces = self._key_by_agent(runner.observation_spaces)
        self.action_spaces = self._key_by_agent(
            [spaces.Discrete(len(region.phases)) for region in self.regions.values()]
        )
        self._runner, self._rng = runner, np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._runner.reset(seed, self._rng)
        self.agents = list(self.possible_agents)
        return self._key_by_agent(self._runner.compute_observations()), self._build_infos()

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        if not self.agents:
            raise RuntimeError("Call reset() before step(), and again when an episode has ended.")
        for name in actions.keys() - self.regions.keys():
            raise InputError(
                f"There is no agent {name!r}.{format_suggestion(str(name), self.regions)}"
            )
        self._runner.step(np.array([index(actions.get(name, _KEEP_PHASE)) for name in self.agents]))
        is_truncated = self._runner.is_truncated
        if is_truncated:
            self.agents = []
        return (
            self._key_by_agent(self._runner.compute_observations()),
            self._key_by_agent([float(reward) for reward in self._runner.compute_rewards()]),
            dict.fromkeys(self.possible_agents, False),
            dict.fromkeys(self.possible_agents, is_truncated),
            self._build_infos(),
        )

    def render(self) -> None:
        """Do nothing: there is no render mode."""

    def close(self) -> None:
        self.agents = []
        self._runner.close()

    def _key_by_agent(self, values: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))

    def _build_infos(self) -> dict[str, dict]:
        snapshot = self._runner.snapshot
        parts = zip(self.regions.values(), snapshot.masks, snapshot.phases.tolist(), strict=True)
        return {
            region.signal: {"action_mask": mask[: len(region.phases)], "phase": phase}
            for region, mask, phase in parts
        }
