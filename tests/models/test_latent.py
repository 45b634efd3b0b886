"""Tests of `train --model latent` and of the commands that use its run, with real SUMO."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from commands import read_events, run_in_process
from crossroads import format_flows, open_sumo, run_controller, write_arterial, write_scenario

import trafficmbrl
from trafficmbrl import Controller, InputError, Planner, Settings
from trafficmbrl.models.latent.model import LatentModel
from trafficmbrl.models.latent.simulator import LatentSimulator
from trafficmbrl.models.latent.trainer import iterate_update_progress
from trafficmbrl.models.recording import Recording, concatenate_regions
from trafficmbrl.runs.model_files import load_world_model
from trafficmbrl.signals.features import GREEN
from trafficmbrl.sumo.jobs import EpisodeJob, start_episode, start_inspection
from trafficmbrl.training.latent_checks import compute_estimate_error, list_model_warnings
from trafficmbrl.training.latent_rollouts import LatentRollouts
from trafficmbrl.training.learner import Learner

LATENT = Settings(model="latent")


@pytest.fixture(scope="module")
def trained_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("latent")
    config = write_scenario(directory / "in", format_flows(end=3600), options={"end": 3600})
    (directory / "one.toml").write_text("[latent]\nensemble = 1")
    options = "--model", "latent", "--config", directory / "one.toml", "--workers", 1, "--json"
    stdout = run_in_process(
        "train", config, "--out", directory / "run", "--steps", 600_000, *options
    )
    return SimpleNamespace(run=directory / "run", config=config, result=json.loads(stdout))


def test_a_latent_run_improves_on_the_heuristic_from_recordings_alone(trained_run):
    delays_s = {
        item["controller"]: item.get("delay_s")
        for item in read_events(trained_run.run, "validation")
    }
    assert delays_s[trained_run.result["controller"]] < 0.98 * delays_s["heuristic"]
    fits = read_events(trained_run.run, "latent_model")
    assert len(fits) > 2
    assert fits[-1]["kept_variance"] > 0.9
    assert trained_run.result["doubts"] == []
    # The count includes two exploration seeds.
    assert read_events(trained_run.run, "validation")[0]["seeds"] == 5
    learned, pretrained = (
        Controller.load(item).weights["head"] for item in (trained_run.run, "pretrained")
    )
    initial = Learner(np.random.default_rng([0, 1])).weights["head"]
    assert np.linalg.norm(learned - initial) < 0.7 * np.linalg.norm(learned - pretrained)
    assert not load_world_model(trained_run.run).headway_levels.any()  # only physics fits them


def test_fidelity_gives_the_error_by_horizon_and_policy(trained_run, open_page):
    result = trafficmbrl.fidelity(trained_run.run)
    assert list(result.horizons) == ["own policy", "heuristic", "erratic"]
    for errors in result.horizons.values():
        assert len(errors.reward) == len(errors.value) == LATENT.latent.horizon_steps
        assert np.mean(errors.reward[8:]) < np.mean(errors.unchanged_reward[8:])
        assert errors.value[7] < 0.3
    assert result.network.replayed.time_loss == pytest.approx(
        result.network.sumo.time_loss, rel=0.15
    )
    assert (
        open_page(Path(result.page).read_text("utf-8")).locator("#horizon svg[role=img]").count()
        == 2
    )


def test_the_planner_and_the_table_take_a_latent_run(trained_run, tmp_path):
    planner = Planner(trained_run.run, budget_ms=1e6)
    with open_sumo(trained_run.config, tmp_path) as sumo:
        run_controller(sumo, planner, 300)
    assert 0 < planner.overruled < planner.choices / 2
    result = trafficmbrl.abstract(trained_run.run, tmp_path / "table", states=60, decisions=200_000)
    assert result.table_share > 0.9
    assert result.loss < 0.15


def test_a_latent_run_resumes_only_with_the_latent_model(trained_run, tmp_path):
    run = shutil.copytree(trained_run.run, tmp_path / "run")
    with pytest.raises(InputError, match="has the latent model"):
        trafficmbrl.train(trained_run.config, run, model="physics", resume=True)
    resumed = trafficmbrl.train(trained_run.config, run, steps=650_000, model="latent", resume=True)
    assert resumed.decisions >= 650_000
    assert resumed.delay_s < 1.1 * trained_run.result["delay_s"]


def test_a_model_that_diverges_from_sumo_gives_a_warning(trained_run, heuristic):
    model = load_world_model(trained_run.run)
    initial_error = compute_estimate_error(model, heuristic, model.recordings[-1])
    assert abs(initial_error) < 0.2
    for name in ("members/0/reward/weight", "members/0/reward/bias"):
        model.network[name] = model.network[name].copy()
        model.network[name][0] *= 0.3  # the first outcome is the time loss
    error = compute_estimate_error(model, heuristic, model.recordings[-1])
    assert 1 + error == pytest.approx(0.3 * (1 + initial_error), rel=0.01)
    (warning,) = list_model_warnings(5000, 0.9, error)
    assert "diverges from SUMO" in warning
    assert "less time loss" in warning


@pytest.mark.parametrize(
    ("metrics", "expected_text"),
    [((80, 1, 0), "too few"), ((5000, 0.1, 0), "collapsed"), ((5000, np.nan, 0), "collapsed")],
)
def test_a_failed_quality_check_gives_a_warning(metrics, expected_text):
    vehicle_count, explained_variance, estimate_error = metrics
    (warning,) = list_model_warnings(vehicle_count, explained_variance, estimate_error)
    assert expected_text in warning


def test_rollouts_have_the_signals_and_sources_that_the_model_was_fitted_to(
    cross, heuristic, tmp_path
):
    """Two scenarios of different shapes are stored, loaded and replayed."""
    configs, rng = [cross, write_arterial(tmp_path)], np.random.default_rng(0)
    jobs = (EpisodeJob(config, LATENT, 1, heuristic, True, 300) for config in configs)
    concatenate_regions([start_episode(job).result().recording for job in jobs]).save(
        tmp_path / "both"
    )
    recording = Recording.load(tmp_path / "both")
    model = LatentModel(
        [
            region
            for config in configs
            for region in start_inspection(config, LATENT).result().regions
        ],
        LATENT,
    )
    model.refit(recording, rng)
    model.fit_dynamics(iterate_update_progress(1), rng)
    (dataset,), steps = model.get_datasets(), np.arange(5, 140)
    simulator = LatentSimulator(model.regions, LATENT, 3 * len(steps))
    simulator.reset_all(*model.build_shard_params([range(3)]), rng)
    simulator.set_state_at_step(0, dataset.get_states(steps.repeat(3), simulator.env_regions), rng)
    actions = recording.clocks["phase"][steps].ravel().astype(int)
    upstream_reds = recording.closed_gates[steps + 1]
    arrivals = dataset.get_arrivals(steps + 1)
    controls = simulator.topology.step_controls(
        simulator.signals, actions, arrivals, upstream_reds.reshape(len(actions), -1)
    )
    assert controls.ravel() == pytest.approx(dataset.controls[steps].ravel(), abs=0.01)
    is_green = recording.frames[steps + 1, ..., GREEN].ravel() > 0
    assert np.mean((simulator.signals.lights["colour"].ravel() >= 5) == is_green) > 0.995
    assert (
        arrivals.spans["count"].sum() == np.isin(recording.sources["step"], steps + 1).sum() > 100
    )
    (shard,) = model.build_shard_params([[2]])
    shard_simulator = LatentSimulator(model.regions[2:], LATENT, 4)
    shard_simulator.reset_all(shard, rng)
    assert np.isfinite(shard_simulator.sample_step(np.zeros(4, int))).all()
    smallest_region = np.argmin(simulator.rules.signals["movements"])
    simulator.passed[:] = 1
    simulator.sample_step(actions)
    assert not simulator.passed[
        smallest_region, len(model.regions[smallest_region].movements) :
    ].any()


def test_the_recorded_loss_is_weighted_as_the_model_learns_it(tmp_path, heuristic):
    buses = '<vType id="bus" vClass="bus"/>' + format_flows(
        {("NC", "CS"): 0.1, ("EC", "CW"): 0.1}, 200, "bus"
    )
    config = write_scenario(tmp_path, buses)
    settings = Settings(model="latent", rules={"bus_weight": 10})
    recording = (
        start_episode(EpisodeJob(config, settings, 1, heuristic, True, 193)).result().recording
    )
    model = LatentModel(start_inspection(config, settings).result().regions, settings)
    recorded = LatentRollouts(model, heuristic, recording).get_recorded_metrics()["time_loss"]
    assert recorded.sum() == pytest.approx(10 * recording.history["time_loss"].sum(), rel=0.01)


def test_a_step_length_that_does_not_divide_a_second_is_rejected(tmp_path):
    config = write_scenario(tmp_path / "in", options={"step-length": 0.3})
    with pytest.raises(InputError, match="doesn't divide a second"):
        trafficmbrl.train(config, tmp_path / "run", model="latent")
    assert not (tmp_path / "run").exists()


def test_latent_settings_can_create_several_vector_envs(cross):
    first, second = (
        trafficmbrl.vector_env(cross, 2, settings=LATENT).reset(seed=0) for _ in range(2)
    )
    assert (first[1]["action_mask"] == second[1]["action_mask"]).all()
