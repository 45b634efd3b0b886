"""SUMO processes are isolated, report crashes and hangs, and exit with their parent."""

import multiprocessing
import signal
import sys
import time

import pytest
from commands import MonitoredCommand, find_sumo_processes
from crossroads import format_program, write_scenario

from trafficmbrl import InputError, Settings, SumoError
from trafficmbrl.sumo.jobs import EpisodeJob, start_episode, validate_controller
from trafficmbrl.sumo.measuring.records import ControllerFactory


@pytest.fixture(scope="module")
def endless_config(tmp_path_factory):
    return write_scenario(tmp_path_factory.mktemp("endless"), options={"end": 10**7})


def start_and_find_child(config, settings):
    """Start an episode, and return its `SumoProcess` and its `psutil.Process`."""
    existing = find_sumo_processes()
    process = start_episode(EpisodeJob(config, settings, 1, None))
    while not (new := find_sumo_processes() - existing):
        time.sleep(0.02)
    return process, *new


@pytest.mark.parametrize(
    ("signal_number", "message"),
    [(signal.SIGSEGV, "SUMO crashed .Segmentation fault"), (signal.SIGSTOP, "no progress for 2 s")],
)
def test_a_crash_or_a_hang_is_reported(endless_config, signal_number, message):
    process, child = start_and_find_child(endless_config, Settings(sumo_timeout_s=2))
    child.send_signal(signal_number)
    with pytest.raises(SumoError, match=f"cross.sumocfg: .*{message}"):
        process.result()
    assert not child.is_running()


def test_episodes_run_after_the_fork_server_is_killed(endless_config, cross):
    job = EpisodeJob(cross, Settings(), 1, None)
    expected = start_episode(job).result()
    process, child = start_and_find_child(endless_config, Settings())
    child.parent().kill()
    with pytest.raises(SumoError, match=r"SUMO crashed \(Killed"):
        process.result()
    assert start_episode(job).result().delay_s == expected.delay_s


def test_a_hung_episode_exits_when_its_parent_is_killed(endless_config):
    script = (
        "import sys, pathlib, trafficmbrl.settings, trafficmbrl.sumo.jobs as jobs\n"
        "job = jobs.EpisodeJob(pathlib.Path(sys.argv[1]), trafficmbrl.Settings(), 1, None)\n"
        "jobs.start_episode(job).result()"
    )
    command = MonitoredCommand(endless_config, command=(sys.executable, "-c", script))
    command.monitor_until(lambda: len(command.get_live_processes()) == 3)
    (child,) = find_sumo_processes(command.process.pid)
    child.suspend()
    command.process.kill()
    deadline = time.monotonic() + 60
    while command.get_live_processes() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert command.get_live_processes() == []


def test_each_process_has_the_current_environment_and_a_new_random_state(tmp_path, monkeypatch):
    messages = set()
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.py").write_text(
            "import os, numpy\n"
            "def make(settings): raise ValueError(f'{os.environ[\"MARK\"]} {numpy.random.rand()}')"
        )
        monkeypatch.syspath_prepend(tmp_path / name)
        monkeypatch.setenv("MARK", name)
        with pytest.raises(InputError, match=f"ValueError: {name} ") as caught:
            validate_controller(ControllerFactory(factory=f"{name}:make"), Settings(), tmp_path)
        messages.add(str(caught.value).split()[-1])
    assert len(messages) == 2


def test_a_program_that_forks_runs_episodes_in_parent_and_child(cross):
    def measure_delay_s():
        return start_episode(EpisodeJob(cross, Settings(), 1, None)).result().delay_s

    expected_s = measure_delay_s()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(measure_delay_s() != expected_s)
    )
    child.start()
    child.join()
    assert (child.exitcode, measure_delay_s()) == (0, expected_s)


def test_delay_counts_vehicles_that_never_arrive_or_are_never_inserted(tmp_path):
    """At a red that never ends, each of 200 vehicles loses all but the drive to the queue."""
    routes = '<flow id="f" from="NC" to="CS" begin="0" end="200" period="1"/>'
    config = write_scenario(tmp_path, routes, format_program([("r" * 12, 9999)]), {"end": 1000})
    episode = start_episode(EpisodeJob(config, Settings(), 1, None)).result()
    assert episode.vehicle_count == 200
    assert episode.delay_s == pytest.approx(900, abs=5)


def test_the_scenario_directory_is_not_modified(tmp_path):
    detector = '<inductionLoop id="d" lane="NC_0" pos="9" period="60" file="loop.xml"/>'
    outputs = {"summary-output": "summary.xml", "log": "log.txt", "output-prefix": "my "}
    config = write_scenario(
        tmp_path / "Straße 1", additional=format_program() + detector, options=outputs
    )
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert start_episode(EpisodeJob(config, Settings(), 1, None)).result().vehicle_count > 100
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before
