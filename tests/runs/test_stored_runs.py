"""Tests that the files of earlier releases still load and are usable."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from crossroads import open_sumo, run_controller
from pydantic import TypeAdapter

import trafficmbrl
from trafficmbrl import Controller
from trafficmbrl.evaluation.outputs import load_learning_curve
from trafficmbrl.report.transfer_page import Transfer, render_transfer_page
from trafficmbrl.results.evaluation import Evaluation
from trafficmbrl.runs.checkpoint import CHECKPOINT, Checkpoint
from trafficmbrl.runs.files import MANIFEST, find_run_scenarios
from trafficmbrl.runs.model_files import add_signal_groups, load_critic, load_world_model
from trafficmbrl.storage import load_arrays, load_json
from trafficmbrl.sumo.measuring.records import MeasuredEpisode
from trafficmbrl.training.actor import Actor, RoundRequest, ShardAssignment
from trafficmbrl.training.learner import Learner
from trafficmbrl.training.request import TrainingRequest
from trafficmbrl.transfer import gap
from trafficmbrl.transfer.adaptation.adapt import Adaptation

FIRST_RELEASE_RUN = Path(__file__).parents[1] / "stored" / "0.1.0"
VERSION_1 = Path(__file__).parents[1] / "stored" / "version-1"
CONFIG = VERSION_1 / "scenario" / "cross.sumocfg"
SNOW_CONFIG = VERSION_1 / "transfer" / "snow" / "scenario" / "cross.sumocfg"


class ReachedRayError(Exception):
    """A command has accepted its output directory, and its next step would start Ray."""


def raise_reached_ray(*_):
    raise ReachedRayError


def count_arrivals(controller, output_directory):
    """Return the stored scenario's arrival count under `controller`. The plan's is 94 on seed 1."""
    arrival_count = 0
    with open_sumo(CONFIG, output_directory) as sumo:
        controller.attach(sumo)
        while sumo.simulation.getTime() < 300:
            controller.step()
            sumo.simulationStep()
            arrival_count += sumo.simulation.getArrivedNumber()
    return arrival_count


def test_the_first_releases_controller_runs_the_signal(cross, tmp_path):
    controller = Controller.load(FIRST_RELEASE_RUN)
    with open_sumo(cross, tmp_path) as sumo:
        run_controller(sumo, controller, 600)
        assert sumo.vehicle.getIDCount() < 30
    assert [region.signal for region in controller.driver.regions] == ["C"]


def test_the_first_releases_recordings_predictor_and_log_open(cross):
    model = load_world_model(FIRST_RELEASE_RUN)
    assert [len(recording.history) for recording in model.recordings] == [
        300
    ] * model.recording_count
    assert load_learning_curve("old", FIRST_RELEASE_RUN).plan_delay_s > 15
    envs = trafficmbrl.vector_env(cross, 16, run=FIRST_RELEASE_RUN)
    envs.reset(seed=0)
    assert sum(envs.step(envs.action_space.sample())[1].sum() for _ in range(50)) < -100


@pytest.mark.parametrize(
    "name",
    ["run", "latent", "table", "adapted", "export.safetensors", "transfer/snow/as-is.safetensors"],
)
def test_a_stored_controller_runs_the_signal(name, tmp_path):
    controller = Controller.load(VERSION_1 / name)
    assert count_arrivals(controller, tmp_path) > 85
    assert controller.choices > 20
    if name == "table":
        assert controller.table_choices > controller.choices / 2


def test_the_stored_onnx_model_chooses_as_its_controller_does(tmp_path):
    session = onnxruntime.InferenceSession(VERSION_1 / "export.onnx")
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["trafficmbrl"])
    assert [signal["signal"] for signal in metadata["signals"]] == ["C"]
    controller = Controller.load(VERSION_1 / "export.safetensors")
    choose_with_policy = controller.choose

    def choose_with_onnx(driver, detections):
        phases, masks = driver.signals.clocks["phase"].astype("i8"), driver.signals.masks > 0
        inputs = {"features": driver.features, "phase": phases, "mask": masks}
        (actions,) = session.run(["action"], inputs)
        assert actions == choose_with_policy(driver, detections)
        return actions

    controller.choose = choose_with_onnx
    assert count_arrivals(controller, tmp_path) > 85


@pytest.mark.parametrize(("name", "decision_count"), [("run", 102_400), ("latent", 20_480)])
def test_training_continues_from_a_stored_checkpoint(name, decision_count):
    run = VERSION_1 / name
    checkpoint, model = Checkpoint.load(run / CHECKPOINT), load_world_model(run)
    request = TrainingRequest([CONFIG], None, None, None, None, None)
    assert request.merge_with_manifest(checkpoint.state.manifest, run).settings == model.settings
    assert {outcome.purpose for outcome in checkpoint.state.outcomes} == {"validation", "verdict"}
    assert model.settings.model == ("latent" if name == "latent" else "physics")
    learner = Learner(np.random.default_rng(0))
    learner.restore(checkpoint)
    assert learner.decision_count == decision_count

    (model_params,) = model.build_shard_params([[0]])
    assignment = ShardAssignment(model.regions, [1], model_params, learner.optimizer_state)
    round_request = RoundRequest(
        learner.weights, learner.version, (0,), 0.5, assignment, max_decisions=1
    )
    (update,) = Actor(model.regions, model.settings).learn(round_request)
    assert 0.5 < update.mean_cost < 10
    assert learner.aggregate([update]) == 0
    step_size = abs(learner.weights["head"] - checkpoint.arrays["weights"]["head"]).mean()
    assert 0 < step_size < 0.05


@pytest.mark.parametrize(
    ("name", "config"),
    [("run", CONFIG), ("latent", CONFIG), ("table", CONFIG), ("adapted", SNOW_CONFIG)],
    ids=["run", "latent", "table", "adapted"],
)
def test_a_stored_runs_models_match_its_scenario_and_step(name, config):
    run = VERSION_1 / name
    assert find_run_scenarios(run, config) == [config]
    assert {len(recording.history) for recording in load_world_model(run).recordings} == {150}
    assert load_learning_curve(name, run).local_time_loss
    pretrained = load_critic(FIRST_RELEASE_RUN)  # That run stores no critic.
    assert not np.array_equal(load_critic(run)["critic"], pretrained["critic"])
    envs = trafficmbrl.vector_env(config, 16, run=run)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    assert sum(envs.step(envs.action_space.sample())[1].sum() for _ in range(50)) < -100


def test_the_stored_adaptation_loads():
    stored = load_json(VERSION_1 / "adapted" / MANIFEST)["adaptation"]
    adaptation = TypeAdapter(Adaptation).validate_python(stored)
    assert [finding.name for finding in adaptation.findings if finding.has_changed] == ["decel"]


@pytest.mark.parametrize(
    ("name", "episode_delays_s", "plan_delay_s"),
    [
        ("evaluation", [12.81, 16.08, 26.67], 25.62),
        ("transfer/snow/evaluation", [37.01, 46.32], 49.02),
    ],
)
def test_a_stored_evaluations_results_and_episodes_load(name, episode_delays_s, plan_delay_s):
    stored = load_json(VERSION_1 / name / "results.json")
    (case,) = TypeAdapter(Evaluation).validate_python(stored).cases
    (plan,) = (outcome for outcome in case.outcomes if outcome.controller == "plan")
    assert plan.measures["delay_s"].mean == pytest.approx(plan_delay_s, abs=0.01)
    files = (load_arrays(path, "episode") for path in (VERSION_1 / name / "episodes").iterdir())
    episodes = [
        MeasuredEpisode(**metadata["measured"], film=trajectories)
        for trajectories, metadata in files
    ]
    delays_s = sorted(episode.measures["delay_s"] for episode in episodes)
    assert delays_s == pytest.approx(episode_delays_s, abs=0.01)


def test_a_stored_evaluation_accepts_a_further_seed(tmp_path):
    directory = shutil.copytree(VERSION_1 / "evaluation", tmp_path / "evaluation")
    options = {"runs": [VERSION_1 / "run"], "baselines": ["plan"], "seeds": [1, 2, 3]}
    with pytest.raises(ReachedRayError):
        trafficmbrl.evaluate(CONFIG, directory, **options, on_progress=raise_reached_ray)
    assert load_json(directory / "request.json")["seeds"] == [1, 2, 3]


def test_the_stored_study_loads():
    study = TypeAdapter(Transfer).validate_python(load_json(VERSION_1 / "transfer/transfer.json"))
    assert study.gaps[0].get_result("calibration").delay_s.mean == pytest.approx(38.72, abs=0.01)
    assert "38.7" in render_transfer_page(study)


def test_an_added_setting_identifies_a_study_only_when_it_is_set(monkeypatch):
    class LaterSettings(trafficmbrl.Settings):
        added_s: float = 1

    expected = gap._dump_request_settings(trafficmbrl.Settings())
    monkeypatch.setattr(gap, "Settings", LaterSettings)
    assert gap._dump_request_settings(LaterSettings()) == expected
    assert gap._dump_request_settings(LaterSettings(added_s=2)) == expected | {"added_s": 2}


def test_the_stored_study_accepts_a_further_seed(tmp_path, monkeypatch):
    directory = shutil.copytree(VERSION_1 / "transfer", tmp_path / "transfer")
    monkeypatch.setattr(gap, "open_cluster", raise_reached_ray)
    with pytest.raises(ReachedRayError):
        trafficmbrl.measure_gap(
            VERSION_1 / "run",
            directory,
            scenario=CONFIG,
            shifts=["snow"],
            remedies=["calibration"],
            target_hours=0.25,
            baselines=["plan"],
            seeds=[1, 2, 3],
            steps=50_000,
        )
    assert load_json(directory / "request.json")["seeds"] == [1, 2, 3]


def test_a_stored_run_gets_the_signal_groups_of_its_scenario():
    model = load_world_model(VERSION_1 / "run")
    assert not model.regions[0].signal_groups
    add_signal_groups(model, [CONFIG])
    assert any(group.oncoming for group in model.regions[0].signal_groups)
