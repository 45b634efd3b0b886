"""Tests a real head and two workers, in network namespaces that have no external route."""

import csv
import ipaddress
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from commands import COMMAND, MonitoredCommand, read_events
from crossroads import format_flows, format_program, write_scenario

import trafficmbrl
from trafficmbrl import InputError, Settings
from trafficmbrl.scenario.archive import ScenarioArchive
from trafficmbrl.sumo.jobs import EpisodeJob, start_episode

SCRIPT = Path(__file__).parents[2] / "cluster" / "one-machine.sh"
HEAD, SUBNET = "10.77.0.1:6379", ipaddress.ip_network("10.77.0.0/24")
NAME = f"test{os.getpid()}"


def run_ip(*arguments):
    return subprocess.run(["ip", *arguments], capture_output=True, text=True, check=True).stdout


def build_client_command(*arguments):
    return "ip", "netns", "exec", f"{NAME}-client", *map(str, arguments)


@pytest.fixture(scope="module")
def cluster():
    try:
        run_ip("netns", "add", NAME)
        run_ip("netns", "delete", NAME)
    except OSError, subprocess.CalledProcessError:
        pytest.skip("network namespaces can't be made: that needs root and iproute2")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        patch.setenv("CLUSTER_NAME", NAME)
        patch.setenv("PATH", str(Path(COMMAND).parent), prepend=os.pathsep)
        with subprocess.Popen([SCRIPT, "2"], stdout=subprocess.PIPE, text=True) as script:
            try:
                assert "is up" in script.stdout.readline()
                yield
            finally:
                script.terminate()
    assert NAME not in run_ip("netns", "list")


def start_with_private_scenario(scenario, *arguments):
    """Start a command whose scenario is in a directory that only its mount namespace has."""
    (private_directory := scenario.parent.with_name("unshared")).mkdir(exist_ok=True)
    script = 'mount -t tmpfs none "$1" && cp "$0"/* "$1" && shift && exec "$@"'
    command = build_client_command(
        "unshare", "--mount", "sh", "-c", script, scenario.parent, private_directory, COMMAND
    )
    return MonitoredCommand(
        arguments[0],
        private_directory / scenario.name,
        "--address",
        HEAD,
        *arguments[1:],
        command=command,
    )


def list_peer_addresses():
    peers = set()
    for host in ("head", "worker1", "worker2", "client"):
        for line in run_ip("netns", "exec", f"{NAME}-{host}", "ss", "-Htun").splitlines():
            peer = ipaddress.ip_address(line.split()[5].rpartition(":")[0].strip("[]"))
            peers.add(getattr(peer, "ipv4_mapped", None) or peer)
    return peers


@pytest.mark.integration
def test_the_head_starts_no_ray_client_server(cluster):
    listeners = run_ip("netns", "exec", f"{NAME}-head", "ss", "-Hltn").splitlines()
    ports = {int(line.split()[3].rpartition(":")[2]) for line in listeners}
    assert (6379 in ports, 10001 in ports) == (True, False)


@pytest.mark.integration
def test_training_finishes_after_one_worker_is_killed_and_another_disconnected(cluster, tmp_path):
    run, config = tmp_path / "run", write_scenario(tmp_path / "in")

    def has_stable_actor_count(actor_count):
        log = [*read_events(run, "crew"), *read_events(run, "round")]
        log.sort(key=lambda line: line["elapsed_s"])
        last = [line.get("actors") or line["updates"] for line in log[-3:]]
        return last == [actor_count] * 3

    monitored = start_with_private_scenario(
        config, "train", "--out", run, "--minutes", 30, "--json"
    )
    monitored.monitor_until(lambda: has_stable_actor_count(2))
    assert all(peer in SUBNET or peer.is_loopback for peer in list_peer_addresses())
    assert len(list_peer_addresses()) >= 4
    for pid in run_ip("netns", "pids", f"{NAME}-worker1").split():
        with suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)
    monitored.monitor_until(lambda: read_events(run, "actor_lost"))
    run_ip("-n", f"{NAME}-worker2", "link", "set", "eth0", "down")
    monitored.monitor_until(
        lambda: len(read_events(run, "actor_lost")) > 1 and has_stable_actor_count(1)
    )
    run_ip("-n", f"{NAME}-worker2", "link", "set", "eth0", "up")
    monitored.monitor_until(lambda: has_stable_actor_count(2))
    monitored.process.terminate()
    exit_code, stdout, _ = monitored.finish()
    assert (exit_code, monitored.get_live_processes()) == (130, [])
    assert json.loads(stdout)["run"] == str(run)  # Ray's notices of the losses went to stderr

    step_count = read_events(run, "round")[-1]["decisions"]
    exit_code, stdout, stderr = start_with_private_scenario(
        config, "train", "--out", run, "--resume", "--steps", step_count, "--json"
    ).finish()
    assert exit_code == 0, stderr
    result = json.loads(stdout)
    assert result["seed_was_unseen"]
    assert result["delay_s"] < 0.7 * result["plan_delay_s"]


@pytest.mark.integration
def test_an_evaluation_on_the_cluster_equals_a_local_one(cluster, tmp_path):
    config = write_scenario(tmp_path / "in", additional=format_program())
    (config.parent / "mine.py").write_text(
        "from trafficmbrl.control.baselines import Heuristic\n"
        "def mine(settings): return Heuristic(settings, hold_s=5, keep_bonus=1)"
    )
    options = "--seeds", 1, "--run", "pretrained", "--baselines", "plan"
    options += "--controller", f"{tmp_path}/unshared/mine.py:mine"
    exit_code, _, stderr = start_with_private_scenario(
        config, "evaluate", "--out", tmp_path / "out", *options
    ).finish()
    assert exit_code == 0, stderr
    with (tmp_path / "out" / "results.csv").open() as table:
        delays_s = {row["controller"]: float(row["delay_s"]) for row in csv.DictReader(table)}
    local = start_episode(EpisodeJob(config, Settings(), 1, None)).result()
    assert delays_s["plan"] == pytest.approx(local.delay_s, abs=1e-3)
    assert max(delays_s["pretrained"], delays_s["mine"]) < delays_s["plan"]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("prefix", "address", "cause"),
    [
        (("env", "RAY_AUTH_TOKEN=wrong"), HEAD, "refuses the token"),
        (("env", "-u", "RAY_AUTH_TOKEN", "HOME=/nowhere"), HEAD, "needs a token"),
        ((), "10.77.0.99:6379", "doesn't answer"),
    ],
)
def test_a_failure_to_join_reports_its_cause(cluster, cross, tmp_path, prefix, address, cause):
    command = build_client_command(*prefix, COMMAND, "train")
    monitored = MonitoredCommand(
        cross, "--out", tmp_path / "run", "--address", address, command=command
    )
    exit_code, _, stderr = monitored.finish()
    assert (exit_code, cause in stderr, (tmp_path / "run").exists()) == (2, True, False), stderr


@pytest.mark.integration
def test_a_node_with_different_source_code_is_reported(cluster, cross, tmp_path):
    package = shutil.copytree(Path(trafficmbrl.__file__).parent, tmp_path / "new" / "trafficmbrl")
    (package / "extra.py").write_text("CHANGED = True")
    command = build_client_command("env", f"PYTHONPATH={package.parent}", COMMAND, "train")
    exit_code, _, stderr = MonitoredCommand(
        cross, "--out", tmp_path / "run", "--address", HEAD, command=command
    ).finish()
    assert (exit_code, "The node at 10.77.0.1" in stderr, "trafficmbrl source" in stderr) == (
        2,
        True,
        True,
    )


def test_an_address_is_checked_before_ray_starts(cross, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "secret")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address, cause in (
            (f"127.0.0.1:{closed.getsockname()[1]}", "doesn't answer"),
            ("ray://127.0.0.1:10001", "no ray://"),
            ("127.0.0.1:port", "Give HOST:PORT"),
        ):
            with pytest.raises(InputError, match=cause):
                trafficmbrl.train(cross, tmp_path / "run", address=address)


def test_an_archive_covers_includes_absolute_paths_and_output_directories(tmp_path):
    (shared := tmp_path / "original" / "shared").mkdir(parents=True)
    (shared / "more.xml").write_text(f"<routes>{format_flows()}</routes>")
    detector = '<inductionLoop id="d" lane="NC_0" pos="9" period="60" file="../out/loop.xml"/>'
    (shared / "link.xml").symlink_to("more.xml")
    routes = f'<include href="{shared}/link.xml"/>'
    config = write_scenario(
        tmp_path / "original" / "in", routes, additional=format_program() + detector
    )
    (tmp_path / "original" / "out").mkdir()
    expected = start_episode(EpisodeJob(config, Settings(), 1, None)).result()
    archive = ScenarioArchive.from_config(config)
    shutil.rmtree(tmp_path / "original")
    with archive.extract_temporarily() as map_path:
        actual = start_episode(EpisodeJob(map_path(config), Settings(), 1, None)).result()
    assert (actual.delay_s, actual.vehicle_count) == (expected.delay_s, expected.vehicle_count)
    assert actual.vehicle_count > 100
