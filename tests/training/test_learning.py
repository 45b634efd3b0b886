"""Tests of PPO's computations, the actor and the learner, without Ray."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from trafficmbrl import Settings
from trafficmbrl.algorithms.ppo import Batch, UpdateStats, compute_lambda_returns, subsample_batch
from trafficmbrl.envs.influence_source import get_influence_model
from trafficmbrl.policies.layout import Layout
from trafficmbrl.policies.phase_scorer import compute_learned_logits
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.features import FEATURES
from trafficmbrl.training.actor import (
    Actor,
    ActorUpdate,
    RoundRequest,
    ShardAssignment,
    allocate_envs_by_delay,
)
from trafficmbrl.training.learner import (
    MAX_STALENESS,
    PLAN,
    Candidate,
    Learner,
    aggregate_deltas,
    partition_regions,
)


def compute_returns(is_decision_point, gae_lambda):
    costs, values = torch.tensor([[1.0, 2, 4, 8]]).T, torch.tensor([[10.0, 20, 30, 40]]).T
    return compute_lambda_returns(
        costs, values, torch.tensor([is_decision_point]).T > 0, 0.5, gae_lambda
    )[:, 0].numpy()


def test_returns_reduce_to_one_step_and_to_monte_carlo():
    assert compute_returns([1, 1, 1, 1], 0)[:3] == pytest.approx([1 + 10, 2 + 15, 4 + 20])
    assert compute_returns([1, 1, 1, 1], 1)[0] == pytest.approx(1 + 1 + 1 + 5)


def test_returns_accumulate_costs_until_the_next_decision_point():
    returns = compute_returns([1, 0, 1, 0], 0.9)
    assert returns[0] == pytest.approx(1 + 0.5 * 2 + 0.25 * 30)
    assert np.isnan(returns[2])


def build_phase_movement_matrix(colours):
    return Layout.from_regions([], colours).phase_movement_matrix


def test_logits_are_invariant_to_padding_and_movement_order(switching_weights):
    rng = np.random.default_rng(0)
    features = rng.random((1, 5, len(FEATURES)), np.float32)
    colours, current_phase = rng.integers(0, 7, (1, 3, 5)), np.eye(3, dtype="f4")[:1]
    logits, _ = compute_learned_logits(
        switching_weights,
        features,
        build_phase_movement_matrix(colours),
        current_phase,
        lambda x: x.clip(0),
    )
    order = [3, 0, 4, 1, 2]
    padded = np.pad(features[:, order], [(0, 0), (0, 2), (0, 0)])
    matrix = build_phase_movement_matrix(np.pad(colours[:, :, order], [(0, 0), (0, 0), (0, 2)]))
    weights = {name: torch.tensor(weight) for name, weight in switching_weights.items()}
    permuted_logits, _ = compute_learned_logits(
        weights, *map(torch.tensor, (padded, matrix, current_phase)), torch.relu
    )
    assert permuted_logits.numpy() == pytest.approx(logits, rel=1e-4)


def make_update(learner, value, region_count=1, **overrides):
    """Return an update in which every weight equals `value`."""
    weights = {name: np.full_like(weight, value) for name, weight in learner.weights.items()}
    return replace(
        ActorUpdate(weights, learner.version, region_count, 10, 0.0, UpdateStats()), **overrides
    )


def test_the_learner_averages_by_shard_size():
    learner = Learner(np.random.default_rng(0))
    assert (
        learner.aggregate([make_update(learner, 1, region_count=3), make_update(learner, 5)]) == 0
    )
    assert (learner.version, learner.decision_count) == (1, 20)
    assert all(
        np.allclose(weight, 2) and weight.dtype == "f4" for weight in learner.weights.values()
    )


def test_stale_and_non_finite_updates_are_rejected():
    learner = Learner(np.random.default_rng(0))
    rejected_stats = UpdateStats(refused_updates=1)
    invalid_updates = [
        make_update(learner, np.nan),
        make_update(learner, 9, version=7),
        make_update(learner, 9, stats=rejected_stats),
    ]
    assert (learner.aggregate(invalid_updates), learner.version) == (3, 0)
    assert learner.aggregate([*invalid_updates, make_update(learner, 1)]) == 3
    assert all(np.allclose(weight, 1) for weight in learner.weights.values())


def test_a_stale_update_adds_its_delta_up_to_max_staleness():
    learner = Learner(np.random.default_rng(0))
    learner.aggregate([make_update(learner, 1)])
    stale_update = make_update(learner, 3)
    for _ in range(MAX_STALENESS):
        learner.aggregate([make_update(learner, 10)])
    assert learner.aggregate([stale_update]) == 0
    assert all(np.allclose(weight, 12) for weight in learner.weights.values())
    assert learner.aggregate([stale_update]) == 1


def test_aggregated_noise_has_the_norm_of_two_shards_and_equal_deltas_are_not_scaled():
    noise = np.random.default_rng(0).normal(size=(100, 4000)).astype("f4")
    norms = [np.linalg.norm(aggregate_deltas({"w": noise[:n]}, np.ones(n))["w"]) for n in (2, 100)]
    assert norms == pytest.approx([(4000 / 2) ** 0.5] * 2, rel=0.05)
    assert aggregate_deltas({"w": np.full((100, 3), 2.0)}, np.ones(100))["w"] == pytest.approx(
        [2] * 3
    )


def test_the_best_is_never_worse_than_the_plan_or_the_heuristic():
    learner = Learner(np.random.default_rng(0))
    heuristic, policy = learner.get_latest_candidate(), Candidate(5, {})
    learner.record_validation(heuristic, 20)
    assert learner.select_best_candidate() is PLAN
    learner.record_validation(PLAN, 20)
    assert learner.select_best_candidate() is PLAN
    learner.record_validation(PLAN, 30)
    learner.record_validation(policy, 25)
    learner.record_validation(Candidate(6, {}), float("nan"))
    assert learner.select_best_candidate() is heuristic
    learner.record_validation(policy, 15)
    assert learner.select_best_candidate() is policy


def test_shards_cover_every_region():
    assert partition_regions(5, 2) == [[0, 2, 4], [1, 3]]
    assert partition_regions(2, 3) == [[0], [1], [0]]


def test_a_value_that_is_not_finite_stops_the_update(cross):
    model = get_influence_model(cross, None, None)
    weights = Learner(np.random.default_rng(0)).weights
    model_params = model.build_shard_params([[0]])[0]
    model_params.demand.arrivals["weight"][0] = np.nan
    actor = Actor(model.regions, Settings(learning={"copies": 64}))
    assignment = ShardAssignment(model.regions, [1], model_params)
    (update,) = actor.learn(RoundRequest(weights, 0, (0,), 0.0, assignment, max_decisions=10**6))
    assert update.stats.refused_updates == 1
    assert all((update.weights[name] == weights[name]).all() for name in weights)


def test_each_shard_of_an_actor_learns_from_its_own_regions_alone(cross):
    model = get_influence_model(cross, None, None)
    weights = Learner(np.random.default_rng(0)).weights
    (model_params,) = model.build_shard_params([[0, 0]])
    model_params.arrivals.series_indices[:, 1] = NONE  # the second region has no arrivals
    actor = Actor(model.regions, Settings(learning={"copies": 64}))
    assignment = ShardAssignment([*model.regions] * 2, [1, 1], model_params)
    weights = actor.learn(RoundRequest(weights, 0, (0,), 0.0, assignment, max_decisions=1))[
        0
    ].weights
    busy, empty = actor.learn(RoundRequest(weights, 0, (1,), 0.0, None, max_decisions=1))
    assert (busy.decision_count + empty.decision_count, empty.mean_cost) == (64 * 64, 0)
    queue_weight_deltas = (
        update.weights["movement"][0] - weights["movement"][0] for update in (busy, empty)
    )
    assert [delta.any() for delta in queue_weight_deltas] == [True, False]


def test_subsampling_keeps_every_uncertain_decision_and_reweights_the_rest():
    probs = torch.tensor([0.5, 0.999]).repeat(5000)
    rows = torch.arange(10000)
    batch = subsample_batch(Batch(rows, rows, probs.log(), rows, rows, rows), torch.manual_seed(0))
    is_uncertain = batch.rows % 2 == 0
    assert batch.importance_weights[is_uncertain].tolist() == [1] * 5000
    assert (~is_uncertain).sum() < 1200
    assert batch.importance_weights[~is_uncertain].sum() == pytest.approx(5000, rel=0.1)


def test_envs_are_allocated_by_delay_with_at_least_one_per_region():
    assert np.bincount(allocate_envs_by_delay(np.array([0.0, 9, 81]), 153)).tolist() == [19, 37, 97]
    assert allocate_envs_by_delay(np.zeros(3), 3).tolist() == [0, 1, 2]


def test_only_policies_without_fallback_signals_count_as_having_lost_to_the_plan():
    learner, has_lost = Learner(np.random.default_rng(0)), []
    for candidate, delay_s in (
        (learner.get_latest_candidate(), 40),
        (PLAN, 30),
        (Candidate(3, {}), 35),
        (Candidate(5, {}, ("C",)), 25),
        (Candidate(7, {}), 28),
    ):
        learner.record_validation(candidate, delay_s)
        has_lost.append(learner.has_lost_to_plan())
    assert has_lost == [False, False, True, True, False]
    assert learner.select_best_candidate().fallback_signals == ("C",)
