"""A SUMO program that times out is killed with its children. Shell scripts mock the programs."""

import time
from contextlib import suppress

import psutil
import pytest

from trafficmbrl.errors import SumoError
from trafficmbrl.scenario import programs


def install_mock_program(sumo_home, name, script):
    (sumo_home / "bin").mkdir()
    (sumo_home / "bin" / name).write_text(f"#!/bin/sh\ncd '{sumo_home}'\n{script}\n")
    (sumo_home / "bin" / name).chmod(0o755)


def wait_for_exit(pid_file):
    with suppress(psutil.NoSuchProcess):
        process, deadline = psutil.Process(int(pid_file.read_text())), time.monotonic() + 10
        while process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
    return True


def test_a_router_that_hangs_is_stopped_with_its_children(tmp_path, monkeypatch):
    install_mock_program(tmp_path, "duarouter", "sleep 60 & echo $! > pid; wait")
    monkeypatch.setattr(programs, "get_sumo_home", lambda: tmp_path)
    monkeypatch.setattr(programs, "TIMEOUT_S", 2)
    with pytest.raises(SumoError, match="city: duarouter didn't finish in 2 s"):
        programs.run_program("duarouter", {}, tmp_path, "city")
    assert wait_for_exit(tmp_path / "pid")
