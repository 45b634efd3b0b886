"""Tests of runs whose actors, driver, disk or remote store fail."""

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import fsspec
import psutil
import pytest
from commands import COMMAND, MonitoredCommand, read_events
from crossroads import format_flows, write_scenario

import trafficmbrl
from trafficmbrl import Controller, InputError, TrainingError
from trafficmbrl.backend.jit import get_cache_directory
from trafficmbrl.runs import remote_sync
from trafficmbrl.runs.checkpoint import CHECKPOINT, Checkpoint
from trafficmbrl.runs.files import read_log
from trafficmbrl.runs.model_files import load_world_model
from trafficmbrl.runs.storage import lock_run
from trafficmbrl.runtime.cluster import open_cluster
from trafficmbrl.storage import parse_run_path
from trafficmbrl.training.budget import Budget


def load_state(run):
    return Checkpoint.load(run / CHECKPOINT).state


def read_actor_counts(run):
    return [line["actors"] for line in read_events(run, "crew")]


@pytest.fixture(scope="module")
def killed_run(cross, tmp_path_factory):
    """Return a run in which one actor was killed, another suspended, and the driver killed."""
    run = tmp_path_factory.mktemp("killed") / "run"
    monitored = MonitoredCommand(cross, "--out", run, "--minutes", 30, "--workers", 2)
    monitored.monitor_until(
        lambda: read_actor_counts(run)[-1:] == [2] and read_events(run, "round")
    )
    second_writer = subprocess.run(
        [COMMAND, "train", cross, "--out", run, "--resume"], capture_output=True
    )
    first_actor, second_actor = monitored.get_live_processes("ray::Actor")
    first_actor.kill()
    monitored.monitor_until(lambda: read_actor_counts(run)[-2:] == [1, 2])
    second_actor.suspend()
    round_count = len(read_events(run, "round"))
    monitored.monitor_until(lambda: len(read_events(run, "round")) > round_count + 8)
    second_actor.resume()
    monitored.monitor_until(
        lambda: load_state(run).rounds > round_count + 8 and read_events(run, "verdict")
    )
    monitored.process.kill()
    monitored.process.wait()
    deadline = time.monotonic() + 60
    while monitored.get_live_processes() and time.monotonic() < deadline:
        time.sleep(0.2)
    return SimpleNamespace(
        run=run,
        second_writer=second_writer,
        live_processes=monitored.get_live_processes(),
        hung_round_index=round_count,
    )


@pytest.fixture
def run_copy(killed_run, tmp_path):
    return shutil.copytree(killed_run.run, tmp_path / "run")


def test_a_dead_actor_is_replaced_and_a_hung_one_does_not_block_rounds(killed_run):
    assert len(read_events(killed_run.run, "actor_lost")) == 1
    while_hung = read_events(killed_run.run, "round")[
        killed_run.hung_round_index + 2 : killed_run.hung_round_index + 8
    ]
    assert [line["updates"] for line in while_hung] == [1] * 6


def test_a_second_writer_is_rejected_and_no_process_outlives_the_driver(killed_run):
    assert killed_run.second_writer.returncode == 2
    assert b"being written by another command" in killed_run.second_writer.stderr
    assert killed_run.live_processes == []


def test_a_killed_run_resumes_with_its_weights_optimiser_predictor_and_time(cross, run_copy):
    before = Checkpoint.load(run_copy / CHECKPOINT)
    with (run_copy / "log.jsonl").open("a") as log:
        log.write('{"event": "rou')
    steps = before.state.decisions + 1
    result = trafficmbrl.train(cross, run_copy, steps=steps, resume=True)
    after, log = Checkpoint.load(run_copy / CHECKPOINT), read_log(run_copy)
    resumed_log = log[[line["event"] for line in log].index("resume") :]
    assert (resumed_log[0]["elapsed_s"], resumed_log[0]["decisions"]) == (
        pytest.approx(before.state.spent_s, abs=0.01),
        before.state.decisions,
    )
    assert [line["version"] for line in resumed_log if line["event"] == "round"] == [
        before.state.version + 1
    ]
    assert (
        resumed_log[[line["event"] for line in resumed_log].index("round")]["local_time_loss"] > 0
    )
    assert not any("predictor" in line["event"] for line in resumed_log)
    steps_before, steps_after = (
        checkpoint.arrays["moments"]["score.step"][0] for checkpoint in (before, after)
    )
    assert 0 < steps_after - steps_before < steps_before
    assert read_events(run_copy, "validation")[-1]["controller"] == f"policy {after.state.version}"
    assert result.elapsed_s > before.state.spent_s
    assert trafficmbrl.train(cross, run_copy, resume=True) == result


def test_resuming_with_a_larger_budget_extends_the_windows(cross, tmp_path, monkeypatch):
    run, best_names = tmp_path / "run", []

    def interrupt_after_recording(progress):
        best_names.append(progress.best)
        if load_state(run).refits:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Budget, "job_budget_s", 1e-9)
        short = trafficmbrl.train(cross, run, steps=1000, workers=1)
    weights = Controller.load(run).weights
    trafficmbrl.train(cross, run, steps=99_000, resume=True, on_progress=interrupt_after_recording)
    assert set(best_names) == {short.controller} != {"plan"}
    assert (Controller.load(run).weights["head"] == weights["head"]).all()
    full = trafficmbrl.train(cross, run, resume=True)
    assert (short.simulated_s, full.simulated_s) == (300, 600)
    assert {len(recording.exit_levels) for recording in load_world_model(run).recordings} == {300}
    revalidated = [
        event["controller"]
        for event in read_events(run, "validation")
        if event["simulated_s"] == 600
    ]
    assert {"plan", short.controller} <= set(revalidated)


def test_resuming_requires_the_same_scenario_seed_and_settings(cross, run_copy, tmp_path):
    other = write_scenario(tmp_path / "other", format_flows(end=100))
    before = {path: path.read_bytes() for path in run_copy.rglob("[!.]*.*")}
    for scenario, options, cause in (
        (other, {"resume": True}, "another scenario"),
        ([cross, other], {"resume": True}, "another scenario"),
        (cross, {"resume": True, "seed": 5}, "has seed 0"),
        (cross, {"resume": True, "settings": {"decision_interval_s": 5}}, "other settings"),
        (cross, {}, "Go on with --resume"),
    ):
        with pytest.raises(InputError, match=cause):
            trafficmbrl.train(scenario, run_copy, **options)
    assert {path: path.read_bytes() for path in run_copy.rglob("[!.]*.*")} == before
    (run_copy / CHECKPOINT).unlink()
    with pytest.raises(InputError, match="has no checkpoint"):
        trafficmbrl.train(cross, run_copy, resume=True)


@pytest.mark.parametrize("name", [CHECKPOINT, "predictor.safetensors"])
@pytest.mark.parametrize(
    "corrupt",
    [lambda content: content[:-9], lambda content: content[:-1] + bytes([content[-1] ^ 1])],
)
def test_the_error_names_a_corrupt_file(cross, run_copy, name, corrupt):
    (run_copy / name).write_bytes(corrupt((run_copy / name).read_bytes()))
    with pytest.raises(InputError, match=name):
        trafficmbrl.train(cross, run_copy, resume=True)
    assert Controller.load(run_copy).weights


def test_a_full_disk_leaves_the_last_checkpoint_intact(cross, run_copy):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    before, command = load_state(run_copy), [COMMAND, "train", cross, "--out", run_copy, "--resume"]
    process = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_file_size)
    assert (process.returncode, CHECKPOINT in process.stderr) == (1, True)
    assert "Traceback" not in process.stderr
    assert load_state(run_copy) == before


def test_many_actors_lost_at_once_are_replaced_and_ones_that_keep_dying_are_not(capfd):
    class CrashingActor:
        def __init__(self, *error_args):
            if error_args:
                raise ValueError(*error_args)

        def die(self, exit_code):
            os._exit(exit_code)

    def kill_all_actors(actor_count):
        pool.resize(actor_count)
        while pool.actors:
            for actor in pool.actors:
                if actor.call is None:
                    pool.submit(actor, "die", 1)
            assert pool.poll_results() == []
            time.sleep(0.02)

    with open_cluster(None) as cluster:
        pool = cluster.create_actor_pool(CrashingActor, (), 0, (causes := []).append)
        kill_all_actors(11)
        assert len(causes) == 11
        assert "worker processes have been started" not in "".join(capfd.readouterr())
        pool = cluster.create_actor_pool(CrashingActor, (), 0, causes.append)
        with pytest.raises(TrainingError, match="Actors keep dying"):
            for _ in range(6):
                kill_all_actors(2)
        pool = cluster.create_actor_pool(CrashingActor, ("unwanted",), 0, causes.append)
        with pytest.raises(TrainingError, match="failed to start: ValueError: unwanted"):
            kill_all_actors(1)


def test_only_ray_processes_get_the_temporary_home(tmp_path, monkeypatch):
    monkeypatch.setenv("TRAFFICMBRL_CACHE", str(get_cache_directory()))
    monkeypatch.setenv("HOME", str(tmp_path))
    with trafficmbrl.local_ray():
        assert parse_run_path("~/runs/city") == tmp_path / "runs" / "city"
        dashboards = [
            process
            for process in psutil.Process().children()
            if "dashboard.py" in str(process.cmdline())
        ]
        (home,) = (Path(process.environ()["HOME"]) for process in dashboards)
        assert (home / "ray_bootstrap_config.yaml").read_text() == "{}"
    assert (home.exists(), list(tmp_path.iterdir())) == (False, [])


@pytest.fixture
def s3(monkeypatch):
    """Yield an S3 server on loopback with one bucket. The client is configured to use no other."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                assert server.poll() is None
                time.sleep(0.1)
            fsspec.get_filesystem_class("s3").clear_instance_cache()
            fsspec.filesystem("s3").mkdir("bucket")
            yield server
        finally:
            server.kill()


@pytest.mark.integration
def test_a_run_on_s3_trains_survives_an_outage_resumes_and_evaluates(cross, s3, tmp_path):
    with pytest.raises(InputError, match="s3://buckit/run can't be written"):
        trafficmbrl.train(cross, "s3://buckit/run")
    run = parse_run_path("s3://bucket/runs/cross")
    monitored = MonitoredCommand(cross, "--out", run, "--minutes", 30, "--workers", 1)
    monitored.monitor_until(lambda: (run / CHECKPOINT).exists() and load_state(run).version)
    with pytest.raises(InputError, match="being written by another command"):
        trafficmbrl.train(cross, run, resume=True)
    version = load_state(run).version
    os.kill(s3.pid, signal.SIGSTOP)
    time.sleep(4)
    os.kill(s3.pid, signal.SIGCONT)
    monitored.monitor_until(lambda: load_state(run).version > version + 10)
    monitored.process.kill()
    steps = load_state(run).decisions + 1
    exit_code, stdout, stderr = MonitoredCommand(
        cross, "--out", run, "--resume", "--steps", steps, "--json"
    ).finish()
    assert (exit_code, json.loads(stdout)["run"]) == (0, "s3://bucket/runs/cross"), stderr
    assert [line["event"] for line in read_log(run)].count("resume") == 1
    result = trafficmbrl.evaluate(cross, tmp_path / "out", runs=str(run), seeds=[1], baselines=[])
    assert [outcome.controller for outcome in result.cases[0].outcomes] == ["cross", "plan"]
    assert trafficmbrl.export(str(run), tmp_path).onnx


def test_a_writer_that_has_lost_its_lease_changes_nothing_and_keeps_its_copy(monkeypatch):
    monkeypatch.setattr(remote_sync, "_SYNC_PERIOD_S", 0.02)
    run = parse_run_path("memory://leased")
    with pytest.raises(TrainingError, match="taken"), lock_run(run, False) as first:
        (first.directory / CHECKPOINT).write_text("old")
        first.publish()
        (run / ".leases" / "000001").write_text("another writer")
        (first.directory / CHECKPOINT).write_text("new")
        first.publish()
    assert ((run / CHECKPOINT).read_text(), (first.directory / CHECKPOINT).read_text()) == (
        "old",
        "new",
    )


def test_a_directory_with_user_files_is_not_treated_as_empty(cross, tmp_path):
    (tmp_path / "thesis.partial").mkdir()
    with pytest.raises(InputError, match="never overwritten"):
        trafficmbrl.train(cross, tmp_path, resume=True)


def test_an_unknown_store_or_a_store_for_other_outputs_is_rejected(cross):
    with pytest.raises(InputError, match="nosuch://b/run can't be reached"):
        trafficmbrl.train(cross, "nosuch://b/run")
    with pytest.raises(InputError, match="only runs can be on a store"):
        trafficmbrl.evaluate(cross, "s3://bucket/results")
