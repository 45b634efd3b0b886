"""`abstract`, and the table controller that it writes."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from commands import run_in_process
from crossroads import (
    format_flows,
    load_scenario_regions,
    open_sumo,
    run_controller,
    write_arterial,
    write_run,
    write_scenario,
)

import trafficmbrl
from trafficmbrl import Controller, InputError, Settings
from trafficmbrl.planning.tabulation import solving
from trafficmbrl.planning.tabulation.clusters import Clusters
from trafficmbrl.planning.tabulation.sampling import Decisions, Options, OptionSampler
from trafficmbrl.policies.tabular import UNKNOWN, Table, compute_latent_states, compute_region_key
from trafficmbrl.runs.model_files import load_world_model
from trafficmbrl.sumo.jobs import EpisodeJob, start_episode


@pytest.fixture(scope="module")
def table_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tabled")
    config = write_scenario(directory / "in", format_flows(end=1800), options={"end": 1800})
    source = write_run(directory / "source", config, Controller.load("pretrained").weights)
    before = {path: path.read_bytes() for path in source.rglob("*.*")}
    stdout = run_in_process(
        "abstract", source, "--out", directory / "table", "--states", 200, "--json"
    )
    assert before == {path: path.read_bytes() for path in source.rglob("*.*")}
    return SimpleNamespace(
        run=directory / "table", source=source, config=config, result=json.loads(stdout)
    )


def test_the_table_decides_and_loses_little(table_run):
    result, (signal,) = table_run.result, table_run.result["signals"]
    assert result["table_share"] > 0.9
    assert result["delay_s"] != result["policy_delay_s"]
    assert result["loss"] == pytest.approx(result["delay_s"] / result["policy_delay_s"] - 1)
    assert result["loss"] < 0.25
    assert 150 < signal["states"] <= 200
    assert signal["loss_bound"] > signal["value_range"] > signal["reward_gap"] > 0
    loaded = Controller.load(table_run.run)
    job = EpisodeJob(table_run.config, loaded.settings, result["seed"], loaded.weights)
    episode = start_episode(job).result()
    assert (episode.delay_s, episode.table_share) == (result["delay_s"], result["table_share"])


def test_the_report_draws_and_describes_every_state(table_run, open_page):
    page, states = (
        open_page(Path(table_run.result["page"]).read_text("utf-8")),
        table_run.result["signals"][0]["states"],
    )
    assert f"{table_run.result['delay_s']:.1f} s" in page.inner_text(".verdict")
    assert page.locator("#mdp svg title").count() == page.locator("#mdp tbody tr").count() == states
    assert "queued" in page.inner_text("#mdp tbody tr")
    assert "vacuous" in page.inner_text("#bounds")


def test_the_onnx_model_holds_the_table(table_run, tmp_path):
    written = trafficmbrl.export(table_run.run, tmp_path / "table")
    model, controller = (
        onnxruntime.InferenceSession(written.onnx),
        Controller.load(written.controller),
    )
    choose, pairs = controller.choose, []

    def choose_twice(driver, sightings):
        phase, mask = driver.signals.clocks["phase"].astype("i8"), driver.signals.masks > 0
        (action,) = model.run(
            ["action"], {"features": driver.features, "phase": phase, "mask": mask}
        )
        pairs.append((action[0], choose(driver, sightings)[0]))
        return action

    controller.choose = choose_twice
    with open_sumo(table_run.config, tmp_path) as sumo:
        run_controller(sumo, controller, 600)
    assert controller.table_choices > 50
    assert np.mean([actual == expected for actual, expected in pairs]) > 0.99


def test_on_another_network_the_policy_decides(table_run, tmp_path):
    config, delays_s = write_arterial(tmp_path), []
    for run in (table_run.run, table_run.source):
        job = EpisodeJob(config, Settings(), 1, Controller.load(run).weights, max_duration_s=200)
        episode = start_episode(job).result()
        delays_s.append(episode.delay_s)
        assert episode.table_share == 0
    assert delays_s[0] == delays_s[1]


def test_a_table_keeps_the_runs_local_models(table_run):
    assert trafficmbrl.fidelity(table_run.run).controller == "policy 1"


def test_unknown_or_distant_states_and_inadmissible_actions_use_the_policy():
    readouts, phase_one_hot = np.zeros((1, 35), "f4"), np.array([[1, 0, 0]], "f4")
    embedding, logits = np.zeros((1, 32), "f4"), np.array([[0, -1, -2]], "f4")
    centre = compute_latent_states(readouts, logits, embedding, phase_one_hot)

    def select_action(values, logits=logits, is_legal=(True, True, True), squared_radius=0.01):
        phases, centres = np.eye(3)[None], centre[None].repeat(3, 1)
        table = Table(
            None,
            np.ones((1, 3)),
            readouts,
            phases,
            centres,
            np.full((1, 3), squared_radius),
            np.array([[values] * 3]),
        )
        table_logits, is_table_hit = table.apply_to_logits(
            logits, embedding, phase_one_hot, np.array([is_legal])
        )
        return int(np.where(is_legal, table_logits[0], -np.inf).argmax()), bool(is_table_hit[0])

    assert select_action([-9, -8, -7]) == (2, True)
    assert select_action([-9, -8, -7], is_legal=(True, True, False)) == (1, True)
    assert select_action([-9, -8, UNKNOWN]) == (1, True)
    assert select_action([-9, UNKNOWN, UNKNOWN]) == (0, True)
    assert select_action([UNKNOWN, -8, -7]) == (0, False)
    assert select_action([-9, -8, -7], logits=np.array([[0, -9, -9]], "f4")) == (0, False)
    assert select_action([-9, -8, -7], logits=np.array([[0, -9, -9]], "f4"), squared_radius=9) == (
        2,
        True,
    )
    assert select_action([-9, -8, -7], logits=np.array([[0, -9, -40]], "f4"), squared_radius=9) == (
        0,
        False,
    )


def test_the_readout_predicts_the_discounted_future_delay():
    """Two states alternate. One option costs 6 and lasts two steps; the other 0 and one step."""
    phase_one_hot = np.eye(2, dtype="f4")[np.arange(4001) % 2]
    decisions = Decisions(
        0 * phase_one_hot,
        np.zeros((4001, 32), "f4"),
        phase_one_hot,
        phase_one_hot >= 0,
        phase_one_hot,
    )
    steps = np.r_[np.tile([2, 1], 2000), 0]
    options = Options(decisions, 0 * steps, 6 * phase_one_hot[:, 0], steps)
    first_value = 6 / (1 - 0.5**3)
    clusters = Clusters.fit(options, 0.5, 10, np.random.default_rng(0))
    assert clusters.predict_costs_s() == pytest.approx([first_value, 0.5 * first_value], rel=0.01)


def test_bad_input_is_named_and_nothing_is_written(table_run, tmp_path):
    for run, out, options, message in (
        (tmp_path, tmp_path / "new", {}, "is not a run"),
        ("pretrained", tmp_path / "new", {}, "is not a run folder"),
        (table_run.source, table_run.run, {}, "already exists"),
        (table_run.source, tmp_path / "new", {"states": 2}, "states must be from 3"),
        (table_run.source, tmp_path / "new", {"decisions": 0}, "decisions must be from 1"),
    ):
        with pytest.raises(InputError, match=message):
            trafficmbrl.abstract(run, out, **options)
    assert not any(tmp_path.iterdir())
    weights = Controller.load(table_run.run).weights
    del weights["table/centres"]
    with pytest.raises(InputError, match="missing or misshapen"):
        Controller(weights, Settings())


def create_sampler(run, **rules):
    model, policy = load_world_model(run), Controller.load(run).policy
    (params,), rng = model.build_shard_params([[0]]), np.random.default_rng(0)
    return OptionSampler(model.regions[0], Settings(rules=rules), params, policy, rng)


def test_rmax_samples_options_that_the_policy_does_not(table_run, monkeypatch):
    def count_known_options(period):
        monkeypatch.setattr(solving, "_RMAX_PERIOD", period)
        abstraction = solving.Abstraction(
            create_sampler(table_run.source), 200, np.random.default_rng(0)
        )
        abstraction.explore(8 * 512 * 64)
        return (abstraction.tally.samples >= solving.MIN_KNOWN_SAMPLE_COUNT).sum()

    assert count_known_options(period=1) > 1.05 * count_known_options(period=100)


def test_an_option_longer_than_the_default_rollout_is_sampled_completely(table_run):
    sampler = create_sampler(table_run.source, min_green_s=150, max_wait_s=900)
    assert sampler.run_rollout(lambda decisions: -decisions.phase_one_hot).steps.max() >= 75


def test_signals_of_one_name_on_other_roads_have_other_keys(tmp_path):
    near, far = (write_arterial(tmp_path / str(m), block_m=m) for m in (80, 250))
    one, other = (load_scenario_regions(config, tmp_path)[0] for config in (near, far))
    assert one.signal == other.signal
    assert (compute_region_key(one) != compute_region_key(other)).any()
