"""`adapt` evaluates the greedy policy, and keeps each policy with its own critic."""

from pathlib import Path

import numpy as np
import torch

from trafficmbrl import Controller, Settings, adapt
from trafficmbrl.algorithms import ppo
from trafficmbrl.algorithms.rollout import Rollout
from trafficmbrl.models.influence.predictor import use_single_thread
from trafficmbrl.policies.phase_scorer import SHAPES
from trafficmbrl.runs.checkpoint import CHECKPOINT, Checkpoint, State
from trafficmbrl.runs.model_files import load_critic, load_world_model
from trafficmbrl.transfer.adaptation import adapt as adapt_module
from trafficmbrl.transfer.adaptation.critic import pair_with_critic
from trafficmbrl.transfer.adaptation.local_cost import compute_local_cost, start_simulator

RUN = Path(__file__).parents[1] / "stored" / "0.1.0"
LOG_CASES = Path(__file__).parents[1] / "cases" / "logs"


def are_equal(weights, expected_weights):
    return all(np.array_equal(weights[name], array) for name, array in expected_weights.items())


@use_single_thread()
def measure_sampled_policy(model, weights):
    """Return the sampled policy's cost a second, and its critic's error in root-seconds."""
    rng = np.random.default_rng(5)
    rollout = Rollout(start_simulator(model, 64, rng), model.settings.learning)
    tensors = {name: torch.tensor(array) for name, array in weights.items()}
    for _ in range(3):
        samples, costs_s = rollout.collect(tensors, rng)
    inputs = rollout.get_inputs(samples.rows)
    values_s = ppo.predict_value(tensors, ppo.forward(tensors, inputs)[1], inputs.boundary_backlog)
    error = (values_s.sqrt() - samples.returns.sqrt()).square().mean().sqrt()
    return float(costs_s.mean()) / model.settings.decision_interval_s, float(error)


def test_the_local_cost_excludes_the_cost_of_exploration():
    model, policy = load_world_model(RUN), Controller.load(RUN).policy
    sampled_cost, _ = measure_sampled_policy(model, load_critic(RUN) | policy)
    assert 0.7 * sampled_cost < compute_local_cost(model, policy) < 0.93 * sampled_cost


def test_the_kept_policy_is_loaded_with_its_own_critic(tmp_path):
    last, kept = (ppo.init_training_weights(np.random.default_rng(seed)) for seed in (1, 2))
    policy = {name: kept[name] for name in SHAPES}
    arrays = {"weights": last, "kept": policy}
    Checkpoint(State({}), arrays).save(tmp_path / CHECKPOINT)
    assert are_equal(load_critic(tmp_path), last)
    arrays["kept_critic"] = {name: kept[name] for name in kept.keys() - SHAPES.keys()}
    Checkpoint(State({}), arrays).save(tmp_path / CHECKPOINT)
    weights = pair_with_critic(
        policy, load_critic(tmp_path), load_world_model(RUN), np.random.default_rng(0)
    )
    assert are_equal(weights, kept)


def test_a_missing_critic_is_fitted_and_stays_with_the_kept_policy(tmp_path, monkeypatch):
    initial_weights = {}

    def learn_a_worse_policy(learner, *_):
        initial_weights.update(learner.weights)
        learner.weights = learner.weights | {"score": -100 * learner.weights["score"]}
        return []

    monkeypatch.setattr(adapt_module, "fine_tune_policy", learn_a_worse_policy)
    result = adapt(
        RUN,
        tmp_path / "run",
        logs=LOG_CASES / "events-id-and-location.csv",
        detectors=LOG_CASES / "detectors-spelled-metres.csv",
        settings=Settings(rules={"min_green_s": 9}),  # A changed rule makes it learn.
    )
    policy, model = Controller.load(RUN).policy, load_world_model(tmp_path / "run")
    assert not result.is_adapted
    assert are_equal(initial_weights, policy)
    assert are_equal(load_critic(tmp_path / "run"), initial_weights)
    _, fitted_error = measure_sampled_policy(model, initial_weights)
    _, mismatched_error = measure_sampled_policy(model, load_critic(RUN) | policy)
    assert fitted_error < 0.97 * mismatched_error
