"""Fits the forward and inverse models of a grounded action transformation."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from trafficmbrl.backend.optimizer import AdamOptimizer
from trafficmbrl.models.influence.augmented import AugmentedSimulator
from trafficmbrl.models.influence.grounding import (
    DecisionBatch,
    Grounding,
    compute_entropy,
    compute_outcomes,
)
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.models.influence.predictor import use_single_thread
from trafficmbrl.models.recording import Recording
from trafficmbrl.policies.layout import Layout
from trafficmbrl.policies.phase_scorer import compute_policy_outputs, one_hot
from trafficmbrl.signals.features import PRESENT
from trafficmbrl.signals.observation import build_static_features
from trafficmbrl.signals.rules import TimingRules
from trafficmbrl.storage import Arrays

TEMPERATURE = 1.0  # of the policy's softmax, so that both models get data on other actions
_HORIZON_S = 8  # an action affects the traffic only after its yellow interval
_ENVIRONMENT_COUNT, _STEP_COUNT, _WARM_UP_STEP_COUNT = 256, 200, 30
_UPDATE_COUNT, _BATCH_SIZE, _LEARNING_RATE = 1000, 256, 0.01


class Transitions(NamedTuple):
    """Decisions, their actions, and the change in the outcomes over the next `_HORIZON_S`."""

    decisions: DecisionBatch
    actions: Tensor
    changes: Tensor  # [batch, movements, 3]

    @classmethod
    def from_rollout(
        cls,
        rules: TimingRules,
        regions: np.ndarray,
        features: np.ndarray,
        masks: np.ndarray,
        actions: np.ndarray,
    ) -> Self:
        """Select the decisions with several legal actions from arrays [steps, envs, ...]."""
        horizon_steps = max(round(_HORIZON_S / rules.signals["interval_s"][0]), 1)
        steps, envs = np.nonzero(masks[:-horizon_steps].sum(axis=2) > 1)
        changes = compute_outcomes(features[steps + horizon_steps, envs]) - compute_outcomes(
            features[steps, envs]
        )
        decisions = DecisionBatch.from_observations(
            rules, regions[envs], features[steps, envs], masks[steps, envs]
        )
        return cls(
            decisions, torch.from_numpy(actions[steps, envs]).long(), torch.from_numpy(changes)
        )

    def sample_batch(self, rng: np.random.Generator) -> Transitions:
        rows = torch.from_numpy(rng.integers(len(self.actions), size=_BATCH_SIZE))
        return Transitions(
            DecisionBatch._make(tensor[rows] for tensor in self.decisions),
            self.actions[rows],
            self.changes[rows],
        )


@use_single_thread()
def fit_grounding(
    model: InfluenceModel,
    target_recordings: Sequence[Recording],
    weights: Arrays,
    is_gated: bool,
    rng: np.random.Generator,
) -> Arrays:
    """Return the fitted grounding's weights, or {} if no decision had several legal actions.

    With `is_gated`, an action is grounded only where the inverse model's entropy is below its mean.
    """
    simulator = AugmentedSimulator(
        model.regions, model.settings, max(_ENVIRONMENT_COUNT, len(model.regions))
    )
    simulator.reset_all(model.build_shard_params([range(len(model.regions))])[0], rng)
    simulated = _simulate_transitions(simulator, weights, rng)
    target_transitions = [
        _extract_transitions(simulator, recording) for recording in target_recordings
    ]
    target_transitions = [batch for batch in target_transitions if len(batch.actions)]
    if not target_transitions or not len(simulated.actions):
        return {}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(rng.integers(2**62)))
        grounding = Grounding()

    def compute_loss() -> Tensor:
        target_batch = target_transitions[rng.integers(len(target_transitions))].sample_batch(rng)
        simulated_batch = simulated.sample_batch(rng)
        predicted = grounding.predict_changes(target_batch.decisions, target_batch.actions)
        squared_errors = (predicted - target_batch.changes).square().mean(2)
        present = target_batch.decisions.features[..., PRESENT]
        log_probs = grounding.compute_log_probs(simulated_batch.decisions, simulated_batch.changes)
        nll = torch.nn.functional.nll_loss(log_probs, simulated_batch.actions)
        return (squared_errors * present).sum() / present.sum() + nll

    _minimize_loss(grounding, compute_loss)
    if is_gated:
        with torch.no_grad():
            changes = grounding.predict_changes(simulated.decisions, simulated.actions)
            grounding.gate[0] = compute_entropy(
                grounding.compute_log_probs(simulated.decisions, changes)
            ).mean()
    return grounding.to_arrays()


def _minimize_loss(grounding: Grounding, compute_loss: Callable[[], Tensor]) -> None:
    optimizer = AdamOptimizer(grounding.parameters())
    for update in range(_UPDATE_COUNT):
        compute_loss().backward()
        optimizer.step(_LEARNING_RATE * (1 - update / _UPDATE_COUNT))


def _simulate_transitions(
    simulator: AugmentedSimulator, weights: Arrays, rng: np.random.Generator
) -> Transitions:
    """Return the transitions of a rollout in `simulator`, with actions sampled from the policy."""
    layout = Layout.from_regions(simulator.regions, simulator.rules.colours).take(
        simulator.env_regions
    )
    signals, steps = simulator.signals, []
    for _ in range(_WARM_UP_STEP_COUNT + _STEP_COUNT):
        current_phases = one_hot(signals.clocks["phase"], signals.masks)
        logits, _ = compute_policy_outputs(weights, simulator.features, layout, current_phases)
        logits += rng.gumbel(0, TEMPERATURE, logits.shape)
        actions = np.where(signals.masks, logits, -np.inf).argmax(axis=1)
        steps.append((simulator.features.copy(), signals.masks.copy(), actions))
        simulator.sample_step(actions)
    features, masks, actions = map(np.stack, zip(*steps[_WARM_UP_STEP_COUNT:], strict=True))
    return Transitions.from_rollout(
        simulator.rules, simulator.env_regions, features, masks, actions
    )


def _extract_transitions(simulator: AugmentedSimulator, recording: Recording) -> Transitions:
    """Return the recording's transitions at the steps where the minimum green had ended."""
    frames, clocks, rules = recording.frames, recording.clocks, simulator.rules
    assert frames is not None and clocks is not None
    features = np.tile(build_static_features(simulator.regions), (len(frames) - 1, 1, 1, 1))
    features[..., :PRESENT] = frames[1:, ..., :PRESENT]
    is_decision_point = clocks["now_s"][1:] >= clocks["free_at_s"][:-1]
    masks = np.repeat(is_decision_point[..., None], rules.colours.shape[1], axis=2)
    return Transitions.from_rollout(
        rules, np.arange(len(simulator.regions)), features, masks, clocks["phase"][1:]
    )
