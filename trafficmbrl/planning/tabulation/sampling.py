"""Samples options from one signal's local model. An option lasts from a decision to the next."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from trafficmbrl.algorithms.rollout import step_with_cost
from trafficmbrl.errors import InputError
from trafficmbrl.models.factory import create_simulator
from trafficmbrl.models.influence.augmented import ShardModelParams
from trafficmbrl.policies.layout import Layout
from trafficmbrl.policies.phase_scorer import compute_policy_outputs, one_hot
from trafficmbrl.policies.tabular import UNKNOWN, get_admissible_actions
from trafficmbrl.settings import Settings
from trafficmbrl.signals.features import ARRIVING, GREEN, GREEN_TIME, QUEUED
from trafficmbrl.signals.region import Region
from trafficmbrl.storage import Arrays
from trafficmbrl.training.actor import reset_with_randomization

NUM_ENVS = 512
_NEAR_BIN_COUNT = 4  # arrival-time bins that count as arriving soon: about 7 s
_GREEN_TIME_UNIT_S = 30


class Decisions(NamedTuple):
    """The policy's outputs and the traffic at n decision points of a signal with P phases."""

    logits: np.ndarray  # [n, P]
    embedding: np.ndarray  # [n, width]
    phase_one_hot: np.ndarray  # [n, P]
    is_legal: np.ndarray  # [n, P] legal, and not excluded by the policy's logits
    # [n, 5]: vehicles queued and soon to arrive at a green, the same at a red, and the green's age.
    traffic: np.ndarray


class Options(NamedTuple):
    """A batch of n options. Option `i` ends at decision `i + 1`, unless `steps[i]` is 0."""

    decisions: Decisions
    actions: np.ndarray
    costs_s: np.ndarray  # discounted to the decision
    steps: np.ndarray  # 0 where the rollout ended first

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        decisions, *rest = zip(*parts, strict=True)
        all_decisions = Decisions._make(map(np.concatenate, zip(*decisions, strict=True)))
        return cls(all_decisions, *map(np.concatenate, rest))


type Chooser = Callable[[Decisions], np.ndarray]  # returns [n, P]; the legal argmax is taken


class OptionSampler:
    """Steps `NUM_ENVS` environments of one region, and returns their options."""

    def __init__(
        self,
        region: Region,
        settings: Settings,
        params: ShardModelParams,
        weights: Arrays,
        rng: np.random.Generator,
    ) -> None:
        self._simulator = simulator = create_simulator([region], settings, NUM_ENVS)
        self._learning, self._weights, self._rng = settings.learning, weights, rng
        self._layout = Layout.from_regions([region], simulator.rules.colours)
        self.discount = settings.learning.discount_per_s**simulator.interval_s
        self.steps_per_rollout = NUM_ENVS * simulator.rollout_steps
        reset_with_randomization(simulator, params, settings.learning, rng)
        self.run_rollout(lambda decisions: decisions.logits)  # fills the empty roads

    def run_rollout(self, choose: Chooser) -> Options:
        """Run one rollout with the actions that `choose` ranks highest, and return its options."""
        simulator, parts = self._simulator, []
        costs_s = np.zeros((simulator.rollout_steps + 1, NUM_ENVS))
        for step in range(simulator.rollout_steps):
            envs = np.flatnonzero(simulator.signals.masks.sum(axis=1) > 1)
            actions = np.full(NUM_ENVS, -1)
            if len(envs):
                batch = self._compute_decisions(envs)
                actions[envs] = np.where(batch.is_legal, choose(batch), -np.inf).argmax(axis=1)
                # Until the costs are known, the last two fields hold the environment and the step.
                parts.append(Options(batch, actions[envs], envs, np.full(len(envs), step)))
            costs_s[step] = step_with_cost(simulator, actions, self._learning)
        if not parts:
            raise InputError(
                f"signal {simulator.regions[0].signal}: its rules never leave a choice."
            )
        simulator.reset_between_rollouts(self._rng)
        for step in reversed(range(simulator.rollout_steps)):
            costs_s[step] += self.discount * costs_s[step + 1]
        decisions, actions, envs, starts = Options.concatenate(parts)
        order = np.argsort(envs, kind="stable")
        envs, starts = envs[order], starts[order]
        steps = np.where(np.roll(envs, -1) == envs, np.roll(starts, -1) - starts, 0).clip(0)
        option_costs_s = (
            costs_s[starts, envs] - self.discount**steps * costs_s[starts + steps, envs]
        )
        decisions = Decisions._make(column[order] for column in decisions)
        return Options(decisions, actions[order], option_costs_s, steps)

    def _compute_decisions(self, env_indices: np.ndarray) -> Decisions:
        features, signals = self._simulator.features[env_indices], self._simulator.signals
        phase_one_hot = one_hot(signals.clocks["phase"][env_indices], signals.masks)
        logits, embedding = compute_policy_outputs(
            self._weights, features, self._layout, phase_one_hot
        )
        counts = np.add.reduceat(
            features[..., : ARRIVING + _NEAR_BIN_COUNT], [QUEUED, ARRIVING], axis=2
        )
        at_green = (features[:, None, :, GREEN] @ counts)[:, 0]
        green_s = _GREEN_TIME_UNIT_S * features[:, :1, GREEN_TIME]
        traffic = np.hstack([at_green, counts.sum(axis=1) - at_green, green_s])
        is_legal = get_admissible_actions(np.where(signals.masks[env_indices], logits, UNKNOWN))
        return Decisions(logits, embedding, phase_one_hot, is_legal, traffic)
