"""Reads the CPU quota that cgroup v1 or v2 sets for this process, as a container's limit does."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def read_cpu_quota(process_directory: Path = Path("/proc/self")) -> float | None:
    """Return the lowest quota of this process's cgroup and its ancestors in cores, or None."""
    try:
        directories = list(_find_cgroup_directories(process_directory))
    except OSError, ValueError:
        return None
    return min(filter(None, map(_read_quota, directories)), default=None)


def _find_cgroup_directories(process_directory: Path) -> Iterator[Path]:
    """Yield the directory of the process's CPU cgroup, and that of each visible ancestor."""
    cgroups = {}  # by file system type
    for line in (process_directory / "cgroup").read_text(errors="replace").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            cgroups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in (process_directory / "mountinfo").read_text(errors="replace").splitlines():
        mount_fields, _, file_system_fields = line.partition(" - ")
        cgroup = cgroups.get(file_system_fields.partition(" ")[0])
        if cgroup is not None:
            root, mount_point = mount_fields.split()[3:5]
            relative = cgroup.relative_to(root) if cgroup.is_relative_to(root) else PurePosixPath()
            yield from (Path(mount_point, path) for path in (relative, *relative.parents))


def _read_quota(directory: Path) -> float | None:
    """Return one cgroup's quota in cores. An unlimited one is `max` in v2 and -1 in v1."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            text = " ".join((directory / name).read_text() for name in names)
            quota_us, period_us = map(int, text.split())
            return quota_us / period_us if quota_us > 0 else None
    return None
