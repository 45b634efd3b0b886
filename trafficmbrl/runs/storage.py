"""Locks the location of a run for one writer: a local directory or any fsspec store."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from trafficmbrl.errors import InputError
from trafficmbrl.runs.checkpoint import CHECKPOINT
from trafficmbrl.runs.remote_sync import (
    LEASES,
    UPLOADS,
    RemoteSync,
    list_visible_files,
    make_in_use_error,
)
from trafficmbrl.storage import create_directory_if_used, require_writable, wrap_storage_errors

_LOCK, _PARTIAL = ".lock", ".partial"
_TEMP_FILE_PATTERN = re.compile(
    rf"{_LOCK}|{LEASES}|{UPLOADS}|\..*\.(safetensors|json)\.\d+{_PARTIAL}"
)


@dataclass(frozen=True)
class RunStorage:
    """A run is written to the local `directory`, and `publish` copies it to `location`."""

    location: Path
    directory: Path
    remote_sync: RemoteSync | None = None

    def publish(self) -> None:
        if self.remote_sync:
            self.remote_sync.publish()

    def discard(self) -> None:
        """Delete the files of a run that failed before training began."""
        if self.remote_sync:
            self.remote_sync.discard()
        for path in list_visible_files(self.directory):
            path.unlink()


def _validate_run_location(location: Path, may_resume: bool) -> None:
    """Raise `InputError` unless `location` is empty or has a run that may be resumed.

    The check leaves no files behind. A run's first file is its checkpoint, so a killed run needs no
    cleanup.
    """
    with wrap_storage_errors(location, "read"):
        names = [path.name for path in location.iterdir()] if location.is_dir() else []
    names = [name for name in names if not _TEMP_FILE_PATTERN.fullmatch(name)]
    if CHECKPOINT in names and not may_resume:
        raise InputError(
            f"{location} holds a run, and is never overwritten. Go on with --resume, or give a new "
            "folder."
        )
    if CHECKPOINT not in names and (names or location.is_file()):
        cause = "has no checkpoint to resume from" if may_resume else "already exists"
        raise InputError(
            f"{location} {cause}, and is never overwritten. Give a new or empty folder."
        )
    if isinstance(location, Path):
        require_writable(location)


@contextmanager
def lock_run(location: Path, may_resume: bool) -> Iterator[RunStorage]:
    """Lock `location` for writing, delete any partially written files and yield its storage."""
    _validate_run_location(location, may_resume)
    with (
        _lock_local_run(location)
        if isinstance(location, Path)
        else _lock_remote_run(location) as storage
    ):
        # Another process may have written first.
        _validate_run_location(storage.directory, may_resume)
        for partial_path in storage.directory.rglob(f".*{_PARTIAL}"):
            if _TEMP_FILE_PATTERN.fullmatch(partial_path.name):
                partial_path.unlink()
        yield storage


@contextmanager
def _lock_local_run(directory: Path) -> Iterator[RunStorage]:
    with create_directory_if_used(directory):
        try:
            lock = FileLock(directory / _LOCK).acquire(timeout=0)
        except Timeout:
            raise make_in_use_error(directory) from None
        try:
            with lock:
                yield RunStorage(directory, directory)
        finally:
            with suppress(OSError):
                if not list_visible_files(directory):
                    (directory / _LOCK).unlink(missing_ok=True)


@contextmanager
def _lock_remote_run(location: Path) -> Iterator[RunStorage]:
    with wrap_storage_errors(location, "written"):
        remote_sync = RemoteSync(location)
    with closing(remote_sync):
        with wrap_storage_errors(location, "read"):
            remote_sync.download()
        yield RunStorage(location, remote_sync.directory, remote_sync)
