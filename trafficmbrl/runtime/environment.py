"""Defines the environment variables of every Ray process.

By default, Ray listens on every interface, with no token, and requests cloud metadata addresses.
"""

import os
import site
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from trafficmbrl.backend.jit import get_cache_directory
from trafficmbrl.errors import InputError
from trafficmbrl.runtime.temporary import get_temporary_root
from trafficmbrl.storage import LockedDirectory, is_file, require_temporary_space

LOOPBACK_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps Ray on loopback
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    # Otherwise workers start one at a time, and from the fourth Ray prints warnings to our output.
    "RAY_worker_maximum_startup_concurrency": "256",
    "RAY_worker_niceness": "0",  # otherwise any other busy program starves the actors
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Otherwise glibc returns each large tensor to the system, and page faults slow PPO down.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
}
CLUSTER_SETTINGS = LOOPBACK_SETTINGS | {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",  # `ray start` reports once regardless
    # An unresponsive node is marked dead after about 20 s, instead of a minute.
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "3000",
    "RAY_health_check_failure_threshold": "5",
}
_MIN_FREE_BYTES = 2**20  # without space for its logs, Ray fails slowly and reports no cause
_MARKER_VARIABLE = "TRAFFICMBRL_RAY_HOME"


def read_cluster_token() -> str:
    """Return the authentication token from the variable or the file that Ray itself reads."""
    token_path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")
    token = os.environ.get("RAY_AUTH_TOKEN") or (
        token_path.read_text() if is_file(token_path) else ""
    )
    if not token.strip():
        raise InputError(
            "A cluster needs a token: set RAY_AUTH_TOKEN to the same secret on every machine."
        )
    return token.strip()


@contextmanager
def create_ray_directory(settings: Mapping[str, str], token: str) -> Iterator[str]:
    """Apply `settings` to this process, and yield a temporary directory for Ray's files.

    Ray's processes must be started with the variables from `build_ray_variables`.
    """
    # Ray creates sockets in this directory, and their paths must stay under about 100 bytes.
    root = get_temporary_root()
    root = root if len(os.fsencode(root)) < 24 else Path("/tmp")
    with closing(LockedDirectory(root, "ray")) as directory:
        ray_directory = str(directory.path)
        require_temporary_space(directory.path, _MIN_FREE_BYTES)
        reaper = [
            sys.executable,
            "-P",
            str(Path(__file__).with_name("reaper.py")),
            _MARKER_VARIABLE,
            ray_directory,
        ]
        with subprocess.Popen(reaper, stdin=subprocess.PIPE, start_new_session=True):
            # With this file, Ray skips its metadata requests.
            (directory.path / "ray_bootstrap_config.yaml").write_text("{}")
            try:
                with override_environment({**settings, "RAY_AUTH_TOKEN": token}):
                    yield ray_directory
            except Exception:
                require_temporary_space(directory.path)
                raise


def build_ray_variables(ray_directory: str) -> dict[str, str]:
    """Return the variables for Ray's processes only. The reaper kills any process that has them."""
    return {
        _MARKER_VARIABLE: ray_directory,
        "SPT_NOENV": "1",  # otherwise setproctitle overwrites the marker
        "HOME": ray_directory,
        "TMPDIR": ray_directory,
        "PYTHONUSERBASE": site.getuserbase(),
        "TRAFFICMBRL_CACHE": str(get_cache_directory().absolute()),
    }


@contextmanager
def override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set the environment `variables`, and restore their previous values on exit."""
    previous = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in previous.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
