"""Reports this machine's usable cores and installed package versions."""

import math
import os
import platform
from importlib.metadata import version

from trafficmbrl.backend.cpu_quota import read_cpu_quota
from trafficmbrl.errors import InputError

MAX_WORKERS = 256
_PACKAGES = ("trafficmbrl", "libsumo", "ray", "torch", "numba", "numpy")


def get_usable_core_count() -> int:
    """Return the cores in this process's affinity mask, limited by its CPU quota rounded up."""
    core_count = os.process_cpu_count() or 1
    return min(core_count, math.ceil(read_cpu_quota() or core_count))


def validate_worker_count(workers: int | None) -> None:
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers must be from 1 to {MAX_WORKERS}, not {workers}.")


def get_package_versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}


def get_version_fingerprint() -> dict[str, str]:
    """Return the versions that must match on every node, ignoring CPU and GPU build suffixes."""
    from trafficmbrl.backend.jit import compute_source_digest

    versions = {name: version(name).partition("+")[0] for name in _PACKAGES}
    return versions | {"trafficmbrl source": compute_source_digest("**/*.py")}
