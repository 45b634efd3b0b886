"""Tests of the `train` command, with real SUMO. Those that start a subprocess use real Ray."""

import json
import os
import shutil
import signal
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from commands import MonitoredCommand, is_loopback, read_events, run_in_process
from crossroads import (
    TRIPS,
    format_flows,
    open_sumo,
    run_controller,
    write_arterial,
    write_scenario,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import trafficmbrl
from trafficmbrl import Controller, InputError
from trafficmbrl.runs.checkpoint import CHECKPOINT, Checkpoint
from trafficmbrl.runs.files import find_run_scenarios
from trafficmbrl.runs.model_files import load_critic


def assert_stayed_on_loopback(monitored):
    assert monitored.listening
    assert all(map(is_loopback, monitored.listening | monitored.peers))


@pytest.fixture(scope="module")
def trained_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("trained")
    config = write_scenario(directory / "in", format_flows(end=3600), options={"end": 3600})
    (directory / "settings.toml").write_text('[learning]\nstart = "heuristic"')
    options = "--steps", 1_500_000, "--workers", 2, "--config", directory / "settings.toml"
    stdout = run_in_process("train", config, "--out", directory / "run", *options, "--json")
    return SimpleNamespace(run=directory / "run", config=config, result=json.loads(stdout))


def test_a_policy_that_starts_as_the_heuristic_learns_to_beat_it_and_the_plan(trained_run):
    assert [event["actors"] for event in read_events(trained_run.run, "crew")] == [2]
    delays_s = {
        line["controller"]: line.get("delay_s")
        for line in read_events(trained_run.run, "validation")
    }
    assert "pretrained" not in delays_s
    assert delays_s[trained_run.result["controller"]] < 0.95 * delays_s["heuristic"]
    assert trained_run.result["seed_was_unseen"]
    assert not trained_run.result["is_oversaturated"]
    assert trained_run.result["delay_s"] < 0.7 * trained_run.result["plan_delay_s"]


def test_the_run_directory_has_the_manifest_log_recordings_and_tensorboard_events(trained_run):
    manifest = json.loads((trained_run.run / "run.json").read_text())
    assert (manifest["format_version"], manifest["status"]) == (1, "finished")
    assert manifest["versions"]["libsumo"] == "1.28.0"
    seeds = manifest["seeds"]["verdict"] + manifest["seeds"]["validation"]
    assert len(set(seeds)) == 4
    assert min(seeds) >= 1_000_000
    fits = read_events(trained_run.run, "arrivals_predictor")
    assert len(fits) == len(list(trained_run.run.glob("recordings/*"))) > 1
    for fit in fits:  # the arrivals are memoryless, so the optimal predictor is a constant rate
        assert fit["held_out_loss"] == pytest.approx(fit["constant_rate_loss"], rel=0.01)
    scalars = (
        EventAccumulator(str(trained_run.run)).Reload().Scalars("arrivals_predictor/held_out_loss")
    )
    assert [scalar.value for scalar in scalars] == pytest.approx(
        [fit["held_out_loss"] for fit in fits]
    )


def test_a_run_drives_a_vector_env_of_its_own_scenario_only(trained_run):
    envs = trafficmbrl.vector_env(trained_run.config, 32, run=trained_run.run)
    envs.reset(seed=0)
    phases = np.arange(1800) // 15 % 2
    local_rewards = [envs.step(np.full(32, phase))[1] for phase in phases]
    with closing(trafficmbrl.parallel_env(trained_run.config)) as sumo_env:
        sumo_env.reset(seed=1)
        sumo_rewards = [sumo_env.step({"C": int(phase)})[1]["C"] for phase in phases]
    assert np.mean(local_rewards) == pytest.approx(np.mean(sumo_rewards), rel=0.1)
    with pytest.raises(InputError, match="other signals"):
        trafficmbrl.vector_env("cologne1", 4, run=trained_run.run)


def test_fidelity_reports_that_the_local_model_matches_sumo(trained_run):
    result = json.loads(run_in_process("fidelity", trained_run.run, "--json"))
    (region,) = result["regions"]
    sumo_metrics = region["sumo"]
    assert sumo_metrics["throughput_per_h"] == pytest.approx(3600 * sum(TRIPS.values()), rel=0.1)
    assert region["replayed"]["throughput_per_h"] == pytest.approx(
        sumo_metrics["throughput_per_h"], rel=0.01
    )
    assert abs(region["vehicle_error"]) < 0.15 * sumo_metrics["time_loss"]
    assert abs(region["predictor_error"]) < 0.25 * sumo_metrics["time_loss"]
    assert region["calibration"]["arrivals"]["error"] < 0.03
    assert "<html" in Path(result["page"]).read_text()


def test_fidelity_rejects_a_moved_or_changed_scenario(trained_run, tmp_path):
    run = Path(shutil.copytree(trained_run.run, tmp_path / "run"))
    moved = shutil.copytree(trained_run.config.parent, tmp_path / "in") / trained_run.config.name
    manifest = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(manifest | {"scenario": str(tmp_path / "gone")}))
    with pytest.raises(InputError, match="has moved"):
        trafficmbrl.fidelity(run)
    assert find_run_scenarios(run, moved) == [moved]
    moved.with_name("demand.rou.xml").write_text(f"<routes>{format_flows(end=100)}</routes>")
    with pytest.raises(InputError, match="has changed"):
        trafficmbrl.fidelity(run, scenario=moved)


def test_the_onnx_model_chooses_as_the_exported_controller_does(trained_run, tmp_path):
    exported = trafficmbrl.export(trained_run.run, tmp_path / "city")
    model = onnxruntime.InferenceSession(exported.onnx)
    controller = Controller.load(exported.controller)
    metadata = json.loads(model.get_modelmeta().custom_metadata_map["trafficmbrl"])
    assert [entry["signal"] for entry in metadata["signals"]] == ["C"]
    assert str(Path(trafficmbrl.__file__).parent).encode() not in Path(exported.onnx).read_bytes()
    choose, action_pairs = controller.choose, []

    def choose_with_both(driver, detections):
        phase, mask = driver.signals.clocks["phase"].astype("i8"), driver.signals.masks > 0
        (action,) = model.run(
            ["action"], {"features": driver.features, "phase": phase, "mask": mask}
        )
        action_pairs.append((action[0], choose(driver, detections)[0]))
        return action

    controller.choose = choose_with_both
    with open_sumo(trained_run.config, tmp_path) as sumo:
        run_controller(sumo, controller, 3600)
    assert len(action_pairs) == 1800
    assert set(action_pairs) >= {(0, 0), (1, 1)}
    assert all(actual == expected for actual, expected in action_pairs)
    with pytest.raises(InputError, match="must be a new file"):
        trafficmbrl.export(trained_run.run, tmp_path / "city.onnx")


def test_watch_raises_without_a_display(trained_run, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    with pytest.raises(InputError, match="no display"):
        trafficmbrl.watch(trained_run.run)


def test_demand_above_capacity_is_reported_as_oversaturated(tmp_path):
    flows = format_flows(dict.fromkeys(TRIPS, 0.4), end=300)
    config = write_scenario(tmp_path / "in", flows, options={"end": 300})
    stdout = run_in_process(
        "train", config, "--out", tmp_path / "run", "--steps", 1, "--workers", 1
    )
    assert "The network is oversaturated" in stdout


def test_ray_stays_on_loopback_and_gives_the_same_weights_as_in_process_actors(tmp_path):
    """The program imports Ray first, and trains on the second Ray that it starts."""
    program = (
        "import sys, ray, trafficmbrl\n"
        "with trafficmbrl.local_ray(): pass\n"
        "trafficmbrl.train(sys.argv[1], sys.argv[2], steps=240_000, seed=4)\n"
    )
    config, command = write_arterial(tmp_path), (sys.executable, "-c", program)
    monitored = MonitoredCommand(config, tmp_path / "ray", command=command, records_addresses=True)
    exit_code, _, stderr = monitored.finish()
    assert exit_code == 0, stderr
    assert sum("ray::Actor" in line for line in monitored.command_lines.values()) == 2
    assert_stayed_on_loopback(monitored)
    assert monitored.get_live_processes() == []
    trafficmbrl.train(config, tmp_path / "in-process", steps=240_000, seed=4)
    first, second = (load_critic(tmp_path / name) for name in ("ray", "in-process"))
    assert first["score"].any()
    assert all((first[name] == second[name]).all() for name in first)
    first, second = (
        Checkpoint.load(tmp_path / name / CHECKPOINT) for name in ("ray", "in-process")
    )
    assert first.state.version == second.state.version > 1
    np.testing.assert_equal(first.arrays["weights"], second.arrays["weights"])


def test_too_little_time_still_leaves_a_controller(cross, tmp_path):
    monitored = MonitoredCommand(cross, "--out", tmp_path, "--minutes", 0.01, "--json")
    exit_code, stdout, _ = monitored.finish()
    assert (exit_code, json.loads(stdout)["decisions"]) == (0, 0)
    assert monitored.get_live_processes() == []
    is_plan = Controller.load(tmp_path).weights is None
    assert json.loads(stdout)["controller"] in (
        ["plan"] if is_plan else ["heuristic", "pretrained"]
    )


@pytest.mark.parametrize(
    ("send_signal", "signal_number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)]
)
def test_an_interrupt_keeps_the_best_controller(cross, tmp_path, send_signal, signal_number):
    options = "--out", tmp_path, "--minutes", 30, "--workers", 1
    monitored = MonitoredCommand(cross, *options, records_addresses=True)
    monitored.monitor_until(
        lambda: read_events(tmp_path, "round") and read_events(tmp_path, "verdict")
    )
    send_signal(monitored.process.pid, signal_number)
    exit_code, stdout, stderr = monitored.finish()
    assert (exit_code, "Traceback" in stderr, monitored.get_live_processes()) == (130, False, [])
    assert "best controller so far is kept" in stdout
    assert_stayed_on_loopback(monitored)
    assert Controller.load(tmp_path).weights
    assert json.loads((tmp_path / "run.json").read_text())["status"] == "interrupted"


def test_a_failure_in_sumo_gives_its_message_and_keeps_the_run(tmp_path):
    unroutable_trip = '<trip id="lost" depart="500" from="CN" to="CS"/>'
    monitored = MonitoredCommand(
        write_scenario(tmp_path / "in", format_flows() + unroutable_trip), "--out", tmp_path / "run"
    )
    exit_code, _, stderr = monitored.finish()
    assert (exit_code, "Traceback" in stderr, monitored.get_live_processes()) == (1, False, [])
    assert "Vehicle 'lost' has no valid route" in stderr
    assert Controller.load(tmp_path / "run").weights is None


def test_one_controller_is_trained_on_two_scenarios_that_share_a_signals_name(tmp_path):
    quiet = write_scenario(tmp_path / "quiet", format_flows(dict.fromkeys(TRIPS, 0.01)))
    busy = write_scenario(tmp_path / "busy", format_flows(end=900), options={"end": 900})
    # The learning rate is so high that the last policy loses validation.
    divergent_settings = {"learning": {"learning_rate": 0.1}}
    result = trafficmbrl.train(
        [quiet, busy], tmp_path / "run", steps=1, workers=1, settings=divergent_settings
    )
    delays_s = {
        event["controller"]: event.get("delay_s")
        for event in read_events(tmp_path / "run", "validation")
    }
    assert result.controller == min("heuristic", "pretrained", key=delays_s.get)
    assert result.seed_was_unseen
    first, second = result.scenarios
    assert (result.signals, first.simulated_s, second.simulated_s) == (2, 600, 900)
    assert result.delay_s == pytest.approx((first.delay_s * second.delay_s) ** 0.5)
    assert first.delay_s < second.delay_s < second.plan_delay_s
    by_name = {region.signal: region for region in trafficmbrl.fidelity(result.run).regions}
    for name, rate_per_s in (("quiet", 0.01 * len(TRIPS)), ("busy", sum(TRIPS.values()))):
        sampled_per_h = by_name[f"{name}/cross: C"].sampled.throughput_per_h
        assert sampled_per_h == pytest.approx(3600 * rate_per_s, rel=0.3)
