"""`watch` shows the controller's episode in a real window, on Xvfb, and listens on no port."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from commands import COMMAND, MonitoredCommand
from crossroads import open_sumo, run_controller, write_scenario

import trafficmbrl
from trafficmbrl import Controller
from trafficmbrl.errors import SumoError

PRINT_FINAL_POSITIONS = """
import json, os, pathlib, sys, libsumo, trafficmbrl
from trafficmbrl.sumo.episode import run_gui_episode
from trafficmbrl.sumo.jobs import EpisodeJob
controller, config = trafficmbrl.Controller.load("pretrained"), pathlib.Path(sys.argv[1])
run_gui_episode(config.parent, EpisodeJob(config, controller.settings, 1, controller.weights), 0)
vehicle = libsumo.vehicle
print(json.dumps({name: vehicle.getDistance(name) for name in vehicle.getIDList()}), flush=True)
os._exit(0)
"""


@pytest.fixture(scope="module")
def xvfb_display():
    if not shutil.which("Xvfb"):
        pytest.skip("Xvfb is not installed")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "800x600x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


def test_watch_listens_on_no_port_and_leaves_no_process(xvfb_display, tmp_path, monkeypatch):
    monkeypatch.setenv("DISPLAY", xvfb_display)
    config = write_scenario(tmp_path, options={"end": 10, "remote-port": 48813})
    arguments = "pretrained", "--scenario", config, "--delay-ms", 200
    monitored = MonitoredCommand(*arguments, command=(COMMAND, "watch"), records_addresses=True)
    exit_code, _, stderr = monitored.finish()
    assert exit_code == 0, stderr
    # The command, its fork server and SUMO were all inspected.
    assert len(monitored.command_lines) >= 3
    assert not monitored.listening | monitored.peers
    assert not monitored.get_live_processes()


def test_the_window_shows_the_same_traffic_as_a_headless_episode(xvfb_display, tmp_path):
    config = write_scenario(tmp_path, options={"end": 90})
    process = subprocess.run(
        [sys.executable, "-c", PRINT_FINAL_POSITIONS, config],
        env=os.environ | {"DISPLAY": xvfb_display},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    with open_sumo(config, tmp_path) as sumo:
        run_controller(sumo, Controller.load("pretrained"), 90)
        expected = {name: sumo.vehicle.getDistance(name) for name in sumo.vehicle.getIDList()}
    assert len(expected) > 10
    assert json.loads(process.stdout) == pytest.approx(expected)


def test_an_unusable_display_is_named(cross, monkeypatch):
    monkeypatch.setenv("DISPLAY", "not-a-display")
    with pytest.raises(SumoError, match="unable to open display not-a-display"):
        trafficmbrl.watch("pretrained", cross)


def test_a_simulation_error_is_reported(xvfb_display, tmp_path, monkeypatch):
    monkeypatch.setenv("DISPLAY", xvfb_display)
    routes = (
        '<trip id="a" depart="1" from="NC" to="CS"/><trip id="b" depart="5" from="CS" to="NC"/>'
    )
    with pytest.raises(SumoError, match="Vehicle 'b' has no valid route"):
        trafficmbrl.watch("pretrained", write_scenario(tmp_path, routes), delay_ms=0)
