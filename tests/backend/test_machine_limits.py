"""Tests CPU quotas, a full temporary disk, and the removal of a command's temporary files."""

import errno
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest
from commands import COMMAND

from trafficmbrl import Settings
from trafficmbrl.backend import machine
from trafficmbrl.backend.cpu_quota import read_cpu_quota
from trafficmbrl.runtime.temporary import get_temporary_root, redirect_temporary_files
from trafficmbrl.storage import LockedDirectory, remove_abandoned_directories
from trafficmbrl.sumo.jobs import EpisodeJob, start_episode

V1_PERIOD = {"cpu.cfs_period_us": "100000\n"}
HOLD_TEMPORARY_FILE = """
import tempfile
from trafficmbrl.runtime.temporary import redirect_temporary_files
with redirect_temporary_files():
    print(tempfile.mkstemp()[1], flush=True)
    input()
"""


@pytest.mark.parametrize(
    ("cgroup", "mount_root", "files", "expected"),
    [
        ("0::/", "/", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/", "/", {"cpu.max": "max 100000\n"}, None),
        ("0::/a/b", "/", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, 2),
        ("0::/a/b", "/", {"a/cpu.max": "800000 100000", "a/b/cpu.max": "50000 100000"}, 0.5),
        ("0::/a", "/", {"other/cpu.max": "100000 100000"}, None),
        ("3:cpu,cpuacct:/pod/1", "/pod/1", {"cpu.cfs_quota_us": "300000\n", **V1_PERIOD}, 3),
        ("3:cpu,cpuacct:/", "/", {"cpu.cfs_quota_us": "-1\n", **V1_PERIOD}, None),
    ],
)
def test_the_cpu_quota_is_read_from_cgroups(tmp_path, cgroup, mount_root, files, expected):
    file_system = "cgroup2" if cgroup.startswith("0::") else "cgroup"
    (tmp_path / "cgroup").write_text(f"{cgroup}\n4:cpuset:/other\n")
    (tmp_path / "mountinfo").write_text(
        "20 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
        f"37 20 0:33 {mount_root} {tmp_path}/mount rw shared:9 - {file_system} cgroup rw\n"
    )
    for name, content in files.items():
        (path := tmp_path / "mount" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    assert read_cpu_quota(tmp_path) == expected


@pytest.mark.parametrize(("quota", "expected"), [(None, 64), (0.2, 1), (2.5, 3), (100, 64)])
def test_the_quota_limits_the_usable_cores(monkeypatch, quota, expected):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(machine, "read_cpu_quota", lambda: quota)
    assert machine.get_usable_core_count() == expected


def test_a_system_without_cgroups_has_no_quota(tmp_path):
    assert read_cpu_quota(tmp_path) is None


def test_the_next_command_removes_only_a_killed_commands_files(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    start_holder = partial(
        subprocess.Popen,
        [sys.executable, "-c", HOLD_TEMPORARY_FILE],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=environment,
    )
    (unrelated := tmp_path / "trafficmbrl-results").mkdir()
    (retained := LockedDirectory(tmp_path)).keep()
    with start_holder() as running, start_holder() as killed:
        running_file, killed_file = (
            Path(process.stdout.readline().strip()) for process in (running, killed)
        )
        killed.kill()
        killed.wait()
        assert killed_file.exists()
        subprocess.run([COMMAND, "--version"], env=environment, check=True, capture_output=True)
        assert (running_file.exists(), killed_file.exists()) == (True, False)
        running.communicate("\n")
    assert set(tmp_path.iterdir()) == {unrelated, retained.path}


def test_other_users_directories_and_links_are_never_removed(tmp_path, monkeypatch):
    (abandoned := tmp_path / "ray1").mkdir()
    (abandoned / ".trafficmbrl-lock").touch()
    (other_root := tmp_path / "other").mkdir()
    (other_root / "trafficmbrl-link").symlink_to(abandoned)
    remove_abandoned_directories(other_root)
    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        remove_abandoned_directories(tmp_path)
    assert (abandoned / ".trafficmbrl-lock").exists()
    remove_abandoned_directories(tmp_path)
    assert not abandoned.exists()


def test_a_directory_in_the_root_outlives_the_redirection(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with redirect_temporary_files():
        directory = LockedDirectory(get_temporary_root())
    with closing(directory):
        assert list(tmp_path.iterdir()) == [directory.path]


def test_the_command_reports_a_full_temporary_disk(cross, tmp_path):
    process = subprocess.run(
        [COMMAND, "check", cross],
        capture_output=True,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert (process.returncode, process.stdout, list(tmp_path.iterdir())) == (1, "", [])
    assert process.stderr.startswith(f"Error: {tmp_path}: the temporary disk is full")


def test_truncated_episode_outputs_raise_a_disk_full_error(cross, tmp_path, monkeypatch):
    mount = ["mount", "-t", "tmpfs", "-o", "size=32k", "none", tmp_path]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a tmpfs needs root")
    try:
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        with pytest.raises(OSError, match="the temporary disk is full") as raised:
            start_episode(EpisodeJob(cross, Settings(), 1, None)).result()
        assert (raised.value.errno, list(tmp_path.iterdir())) == (errno.ENOSPC, [])
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_command_that_has_loaded_triton_prints_no_leak_warnings():
    """`export` loads Triton through torch's ONNX exporter, where it is installed."""
    if not find_spec("triton"):
        pytest.skip("this build of torch has no Triton")
    program = "import triton; from trafficmbrl.cli.main import main; main()"
    process = subprocess.run([sys.executable, "-c", program, "--version"], capture_output=True)
    assert (process.returncode, process.stderr) == (0, b"")
