"""Tests of the influence predictor, its sampler, and the recordings that it is fitted to."""

import numpy as np
import pytest
import torch
from crossroads import format_flows, write_scenario

from trafficmbrl import Settings
from trafficmbrl.models.influence.augmented import AugmentedSimulator
from trafficmbrl.models.influence.fitting import Series, _match_mean_rates, fit_predictor
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.models.influence.predictor import MAX_COUNT, CountSampler, Predictor, compute_nll
from trafficmbrl.models.recording import Recording
from trafficmbrl.policies.phase_scorer import initialize_weights
from trafficmbrl.signals.exits import BLOCKED
from trafficmbrl.sumo.jobs import EpisodeJob, start_episode, start_inspection


def compute_cross_entropy(q, p):
    return -q * np.log(p) - (1 - q) * np.log(1 - p)


def sample_bernoulli(rate, seed):
    return (np.random.default_rng(seed).random((1, 4000, 16)) < rate).astype(np.int16)


def fit_counts(counts, covariates=None):
    return fit_predictor(Series(counts, covariates), 3, np.random.default_rng(0))


@pytest.fixture(scope="module")
def platoons():
    """Return counts [1, steps, series] that repeat 10 steps of heavy arrivals and 20 of none."""
    in_platoon = (np.arange(3000)[:, None] + 7 * np.arange(8)) % 30 < 10
    return (np.random.default_rng(0).poisson(1.5, in_platoon.shape) * in_platoon)[None]


def test_on_bernoulli_arrivals_the_loss_is_the_entropy_and_another_rate_adds_the_divergence():
    predictor, score = fit_counts(sample_bernoulli(0.2, 0))
    assert score.held_out_loss == pytest.approx(compute_cross_entropy(0.2, 0.2), abs=0.015)
    assert score.constant_rate_loss == pytest.approx(score.held_out_loss, abs=0.003)
    shifted_counts = torch.tensor(sample_bernoulli(0.3, 1)[0]).float()
    with torch.no_grad():
        loss = compute_nll(
            predictor(shifted_counts, 0 * shifted_counts, torch.arange(16)), shifted_counts
        ).mean()
    assert loss == pytest.approx(compute_cross_entropy(0.3, 0.2), abs=0.015)


def test_the_predictor_beats_a_constant_rate_on_platoons_and_samples_platoons(platoons):
    predictor, score = fit_counts(platoons)
    assert score.held_out_loss < 0.8 * score.constant_rate_loss
    sampler = CountSampler.from_series(
        predictor.to_arrays(), np.arange(8).repeat(20), np.random.default_rng(1)
    )
    samples = np.array([sampler.sample_counts().copy() for _ in range(1000)])
    assert samples.mean() == pytest.approx(platoons.mean(), rel=0.05)
    assert np.corrcoef(samples[1:].ravel(), samples[:-1].ravel())[0, 1] > 0.3


def test_calibration_corrects_overestimated_rates_to_the_recorded_means():
    predictor, rng = Predictor(3, 2), np.random.default_rng(0)
    rates = np.array([0.2, 0.5])
    predictor.requires_grad_(False).place_odds[:] = torch.tensor([-1.0, -0.3])
    _match_mean_rates(predictor, rates, rng)
    sampler = CountSampler.from_series(predictor.to_arrays(), np.arange(2).repeat(200), rng)
    samples = np.mean([sampler.sample_counts().copy() for _ in range(500)], axis=0)
    assert samples.reshape(2, -1).mean(1) == pytest.approx(rates, rel=0.05)


@pytest.mark.parametrize("output_count", [2, 3, 4])
def test_the_sampler_uses_the_probabilities_of_the_torch_network(output_count):
    torch.manual_seed(output_count)
    predictor, rng = Predictor(output_count, 70), np.random.default_rng(0)
    for weight in predictor.parameters():
        weight.data += 0.3 * torch.randn_like(weight)
    sampler = CountSampler.from_series(predictor.to_arrays(), np.arange(70), rng)
    covariates, counts, probs = rng.integers(3, size=(41, 70), dtype=np.int8), [], []
    covariates[0] = 0
    for step_covariates in covariates[:-1]:
        counts.append(sampler.sample_counts(step_covariates).copy())
        probs.append(np.hstack(sampler._blocks["activations"][:, 8 : 8 + output_count])[:, :70])
    logits = predictor(
        counts=torch.tensor(np.array(counts)).float(),
        covariates=torch.tensor(covariates[1:]).float(),
        series_indices=torch.arange(70),
    )
    expected = logits.sigmoid().detach().numpy()
    assert np.array(probs) == pytest.approx(expected, abs=1e-4)
    assert np.mean(np.array(counts) > 0) == pytest.approx(expected[:, 0].mean(), abs=0.03)


def test_the_probabilities_of_all_counts_sum_to_one():
    counts = torch.arange(MAX_COUNT + 1.0)
    logits = torch.tensor([[0.5], [-0.3], [-1.0]]).expand(3, len(counts))
    assert (-compute_nll(logits, counts)).exp().sum() == pytest.approx(1, abs=1e-5)


def test_a_recording_holds_each_vehicle_once_and_round_trips_through_a_file(cross, tmp_path):
    weights = initialize_weights(np.random.default_rng(0))
    episode = start_episode(EpisodeJob(cross, Settings(), 7, weights, records=True)).result()
    recording = episode.recording
    assert episode.vehicle_count - 8 <= len(recording.sources) <= episode.vehicle_count
    assert recording.history.shape == (300, 1)
    recording.save(tmp_path / "r.safetensors")
    loaded = Recording.load(tmp_path / "r.safetensors")
    assert (loaded.signals, loaded.seed, loaded.interval_s, loaded.is_whole) == (["C"], 7, 2, True)
    for table in ("sources", "drivers", "history", "exit_levels", "sent", "closed_gates"):
        assert getattr(loaded, table).tolist() == getattr(recording, table).tolist()


def test_a_blocked_exit_is_recorded_predicted_and_sampled(tmp_path, heuristic):
    """A breakdown 60 m into the southern exit lasts for a third of the time."""
    routes = '<flow id="f" from="NC" to="CS" begin="0" end="600" period="4"/>'
    stop = '<stop lane="CS_0" endPos="60" until="350"/>'
    routes += f'<trip id="broken" depart="100" from="NC" to="CS">{stop}</trip>'
    config, rng = write_scenario(tmp_path, routes), np.random.default_rng(0)
    (region,) = start_inspection(config, Settings()).result().regions
    recording = start_episode(EpisodeJob(config, Settings(), 1, heuristic, True)).result().recording
    south = region.movements[1].leaves_by
    blocked_s = 2 * np.flatnonzero(recording.exit_levels[:, 0, south] == BLOCKED)
    assert 130 < blocked_s.min() < 170
    assert 350 < blocked_s.max() < 370
    assert (recording.exit_levels == BLOCKED).sum() == len(blocked_s)
    assert recording.exit_levels[blocked_s.min() // 2 - 1, 0, south] == BLOCKED - 1
    assert recording.history["is_jammed"].sum() == len(blocked_s)
    assert recording.sent.sum() == recording.sent[:, 0, south].sum() > 100

    model = InfluenceModel([region], Settings())
    score = model.refit(recording, rng)["exits"]
    assert score.held_out_loss < 0.3 * score.constant_rate_loss
    simulator = AugmentedSimulator([region], Settings(), 256)
    simulator.reset_all(model.build_shard_params([[0]])[0], rng)
    for _ in range(400):
        simulator.sample_step(np.zeros(256, int))
    blocked_fractions = (simulator.signals.lights["exit_level"] == BLOCKED).mean(axis=0)
    assert 0.2 < blocked_fractions[1] < 0.7  # one jam gives a noisy estimate of the duration
    assert blocked_fractions[7] == 0


def test_an_exit_fills_only_after_vehicles_are_sent_into_it():
    rng = np.random.default_rng(0)
    outflow = 2 * (rng.random((1, 3000, 8)) < 0.1).astype(np.int8)
    predictor, score = fit_counts(np.roll(outflow, 1, axis=1) // 2, outflow)
    assert score.held_out_loss < 0.1 * score.constant_rate_loss
    sampler = CountSampler.from_series(
        predictor.to_arrays(), np.arange(8).repeat(50), rng, max_count=1
    )
    covariates = np.arange(400, dtype="i2") % 2 * 2
    for _ in range(10):
        sampler.sample_counts(0 * covariates)
    samples = sampler.sample_counts(covariates)
    assert (samples[0::2].mean(), samples[1::2].mean()) == pytest.approx((0, 1), abs=0.05)


def test_demand_follows_the_scenarios_periods(tmp_path, heuristic):
    routes = format_flows({("NC", "CS"): 0.2}, 280)
    routes += '<flow id="late" from="NC" to="CW" begin="600" end="880" period="10"/>'
    config = write_scenario(tmp_path, routes, options={"end": 900})
    rng = np.random.default_rng(0)
    model = InfluenceModel(start_inspection(config, Settings()).result().regions, Settings())
    recording = start_episode(EpisodeJob(config, Settings(), 1, heuristic, True)).result().recording
    model.refit(recording, rng)
    simulator = AugmentedSimulator(model.regions, Settings(), 200)
    simulator.reset_all(model.build_shard_params([[0]])[0], rng, from_first_period=True)
    passed = []
    for _ in range(450):
        simulator.sample_step(np.zeros(200, int))
        passed.append(simulator.state.passed[:, :2].mean(axis=0))
    (right, straight), middle, late = np.reshape(passed, (3, 150, 2))[:, 15:].sum(axis=1)
    early_count = (recording.sources["step"] < 150).sum()
    assert (right, straight) == pytest.approx((0, 0.9 * early_count), rel=0.15)
    assert middle.sum() < 1
    assert late == pytest.approx((0.9 * 28, 0), rel=0.15, abs=0.1)


def test_a_delayed_insertion_is_recorded_at_its_scheduled_departure(tmp_path, heuristic):
    """The side road is inside the region, and its capacity is far below one vehicle a second."""
    routes = '<flow id="f" from="lane" to="CE" begin="0" end="100" period="1"/>'
    job = EpisodeJob(write_scenario(tmp_path, routes), Settings(), 1, heuristic, True)
    episode = start_episode(job).result()
    assert episode.entry_wait_s > 30
    assert episode.recording.sources["step"] * 2 == pytest.approx(np.arange(100), abs=4)


@pytest.mark.parametrize("step_s", [0.4, 1.5])
def test_a_recording_uses_the_decision_interval_at_any_sumo_step_length(
    tmp_path, heuristic, step_s
):
    routes = '<flow id="f" from="NC" to="CS" begin="0" end="500" period="5"/>'
    config = write_scenario(tmp_path, routes, options={"step-length": step_s})
    recording = start_episode(EpisodeJob(config, Settings(), 1, heuristic, True)).result().recording
    assert (recording.interval_s, len(recording.history), len(recording.sent)) == (2, 300, 300)
    assert (recording.history["passed"].sum(), recording.sent.sum()) == (100, 100)
    assert recording.sources["step"][-1] * 2 == pytest.approx(505, abs=6)
