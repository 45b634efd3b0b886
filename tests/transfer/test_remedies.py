"""The adaptation methods other than calibration."""

import numpy as np
import pytest
from crossroads import format_flows, write_run, write_scenario

from trafficmbrl import Controller, InputError, Settings, adapt
from trafficmbrl.models.influence.augmented import AugmentedSimulator
from trafficmbrl.models.influence.grounding import DecisionBatch, Grounding
from trafficmbrl.models.latent.model import LatentModel
from trafficmbrl.policies.layout import Layout
from trafficmbrl.policies.phase_scorer import compute_greedy_actions, initialize_weights
from trafficmbrl.runs.model_files import load_world_model
from trafficmbrl.training.budget import Budget
from trafficmbrl.training.latent_checks import compute_estimate_error
from trafficmbrl.transfer.adaptation.methods import ADAPTATION_METHODS, AdaptationContext
from trafficmbrl.transfer.adaptation.target_domain import TargetDomain

HEURISTIC = initialize_weights(np.random.default_rng(0))
SLOW_ROUTES = '<vType id="slow" accel="0.8" tau="1.5" startupDelay="1"/>' + format_flows(
    end=1800, vehicle_type="slow"
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("source")
    return write_run(
        directory / "run",
        write_scenario(directory, format_flows(end=1800), options={"end": 1800}),
        HEURISTIC,
    )


@pytest.fixture(scope="module")
def slow_scenario(tmp_path_factory):
    return write_scenario(tmp_path_factory.mktemp("slow"), SLOW_ROUTES, options={"end": 1800})


def prepare_models(remedy, run, target):
    source = load_world_model(run)
    target_domain = TargetDomain(target, 0.5, source, 10**6 + 5)
    budget = Budget.from_limits(None, 500_000, 0)
    context = AdaptationContext(
        run, source, HEURISTIC, target_domain, budget, np.random.default_rng(0)
    )
    return ADAPTATION_METHODS[remedy](context), target_domain


def iterate_steps(model):
    """Yield the simulator and the heuristic's actions at each step."""
    simulator = AugmentedSimulator(model.regions, model.settings, 256)
    simulator.reset_all(*model.build_shard_params([[0]]), np.random.default_rng(0))
    layout, signals = Layout.from_regions(model.regions, simulator.rules.colours), simulator.signals
    for _ in range(100):
        actions = compute_greedy_actions(
            HEURISTIC, simulator.features, layout, signals.clocks["phase"], signals.masks
        )
        yield simulator, actions
        simulator.sample_step(actions)


def test_randomisation_varies_the_drivers_by_environment_and_uses_no_target_hours(
    run, slow_scenario
):
    prepared, target_domain = prepare_models("randomisation", run, slow_scenario)
    accels = [
        simulator.demand.vehicle_types["accel"][simulator.state.envs["vehicle_type_offset"]]
        for simulator, _ in (
            next(iterate_steps(model)) for model in (prepared.model, prepared.training_model)
        )
    ]
    assert target_domain.used_s == 0
    assert accels[0] == pytest.approx(2.6)
    assert accels[1].min() < 0.8 < 2.4 < accels[1].max() <= 2.6


def test_the_gate_grounds_fewer_actions_and_all_of_them_legal(run, slow_scenario):
    prepared, target_domain = prepare_models("gated-grounding", run, slow_scenario)
    gated, ungated = (Grounding.from_arrays(prepared.training_model.grounding) for _ in range(2))
    ungated.gate[0], is_replaced = np.inf, []
    for simulator, actions in iterate_steps(prepared.model):
        env_indices = np.flatnonzero(simulator.signals.masks.sum(axis=1) > 1)
        masks = simulator.signals.masks[env_indices]
        decisions = DecisionBatch.from_observations(
            simulator.rules, 0 * env_indices, simulator.features[env_indices], masks
        )
        grounded = np.array(
            [model.ground_actions(decisions, actions[env_indices]) for model in (gated, ungated)]
        )
        assert masks[np.arange(len(env_indices)), grounded].all()
        is_replaced.append(grounded != actions[env_indices])
    gated_fraction, ungated_fraction = np.hstack(is_replaced).mean(axis=1)
    assert target_domain.used_s == 1800
    assert gated_fraction < ungated_fraction
    assert 0.02 < ungated_fraction < 0.5
    source_features, grounded_features = (
        [simulator.features.copy() for simulator, _ in iterate_steps(model)][-1]
        for model in (prepared.model, prepared.training_model)
    )
    assert (source_features != grounded_features).any()


def test_a_fine_tuned_latent_model_predicts_the_targets_delay(run, slow_scenario):
    prepared, target_domain = prepare_models("latent", run, slow_scenario)
    (target_recording,) = prepared.model.recordings
    assert isinstance(prepared.model, LatentModel)
    assert target_domain.used_s == 1800
    target_loss, source_loss = (
        recording.history["time_loss"].mean()
        for recording in (target_recording, load_world_model(run).recordings[0])
    )
    assert target_loss > 2 * source_loss
    assert abs(compute_estimate_error(prepared.model, HEURISTIC, target_recording)) < 0.3


def test_the_latent_remedy_writes_a_latent_run(cross, slow_scenario, tmp_path):
    settings = Settings(latent={"ensemble": 1}, learning={"copies": 8})
    run = write_run(tmp_path / "source", cross, HEURISTIC, settings)
    result = adapt(
        run,
        tmp_path / "new",
        target=slow_scenario,
        target_hours=0.1,
        remedy="latent",
        steps=1,
        workers=1,
    )
    assert (result.remedy, result.target_hours) == ("latent", pytest.approx(0.1))
    assert Controller.load(tmp_path / "new").settings.model == "latent"
    assert load_world_model(tmp_path / "new").network


def test_an_inapplicable_remedy_is_rejected(run, slow_scenario, tmp_path):
    loops = Settings(sensors={"kind": "loops"})
    for options, message in (
        ({"target": slow_scenario, "remedy": "unknown"}, "no remedy 'unknown'"),
        ({"target": slow_scenario, "remedy": "latent", "settings": loops}, "needs sensors"),
        (
            {"logs": slow_scenario, "detectors": slow_scenario, "remedy": "grounding"},
            "only remedy is calibration",
        ),
    ):
        with pytest.raises(InputError, match=message):
            adapt(run, tmp_path / "new", **options)
    assert not any(tmp_path.iterdir())
