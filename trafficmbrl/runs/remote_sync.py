"""Synchronises a run in a temporary directory with a remote fsspec store."""

import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from trafficmbrl.errors import InputError, TrainingError
from trafficmbrl.runs.checkpoint import CHECKPOINT
from trafficmbrl.runtime.temporary import get_temporary_root
from trafficmbrl.storage import LockedDirectory, write_atomically

LEASES, UPLOADS = ".leases", ".uploads"
_SYNC_PERIOD_S, _LEASE_TIMEOUT_S, _FLUSH_TIMEOUT_S = 1, 8, 60
_RELEASED = b"released"
_LEASE_NUMBER = re.compile(r"/\d{6}$")


def make_in_use_error(location: Path) -> InputError:
    """Return the error for a run that another process is writing."""
    return InputError(f"{location} is being written by another command. Wait for it, or stop it.")


def list_visible_files(directory: Path) -> list[Path]:
    """Return the files under `directory` whose names don't start with a dot."""
    return [path for path in directory.rglob("[!.]*") if path.is_file()]


class RemoteSync:
    """Uploads a run in a background thread, so that training survives an outage of the store.

    Stores have no locks, so each writer creates the next numbered lease file and rewrites it
    periodically. A lease whose content stops changing has expired. A writer that finds a lease with
    a higher number stops uploading.
    """

    def __init__(self, location: Any) -> None:
        self.location = location
        self._fs, self._root = location.fs, location.path.rstrip("/")
        self._lease = self._acquire_lease()
        self._directory = LockedDirectory(get_temporary_root())
        self.directory = self._directory.path / "run"
        self.directory.mkdir()
        self._published: dict[Path, tuple[int, int, int]] = {}
        self._pending: dict[str, bytes] = {}
        self._pending_lock, self._is_closing = threading.Lock(), threading.Event()
        self._is_superseded, self._last_error = False, "it doesn't answer"
        self._renewer, uploader = (
            threading.Thread(target=self._run_periodically, args=[task], daemon=True)
            for task in (self._renew_lease, self._upload_pending)
        )
        self._renewer.start()
        uploader.start()

    def download(self) -> None:
        """Copy the remote run's visible files to `directory`."""
        for remote_path in self._fs.find(self._root):
            name = remote_path.removeprefix(self._root).lstrip("/")
            # A key that ends in a slash is a directory marker, as S3's console creates.
            if all(part and not part.startswith(".") for part in name.split("/")):
                (local_path := self.directory / name).parent.mkdir(parents=True, exist_ok=True)
                write_atomically(local_path, self._fs.cat_file(remote_path))
                self._published[local_path] = _get_file_signature(local_path)

    def publish(self) -> None:
        """Queue the changed files for upload. The first call waits until they are uploaded."""
        if self._is_superseded:
            raise TrainingError(f"Another command has taken over {self.location}")
        signatures = {
            path: _get_file_signature(path) for path in list_visible_files(self.directory)
        }
        changed_paths = [
            path for path, signature in signatures.items() if signature != self._published.get(path)
        ]
        with self._pending_lock:
            self._pending |= {
                str(path.relative_to(self.directory)): path.read_bytes() for path in changed_paths
            }
        is_first, self._published = not self._published, signatures
        if is_first:
            self._flush()

    def discard(self) -> None:
        """Delete the published files from the store."""
        self._flush()
        while self._published:
            path, _ = self._published.popitem()
            self._fs.rm_file(f"{self._root}/{path.relative_to(self.directory)}")

    def close(self) -> None:
        """Upload the remaining changes, release the lease and delete the temporary directory."""
        try:
            self.publish()
            self._flush()
        except TrainingError:
            self._directory.keep()  # it holds the only copy of the run's newest state
            raise
        finally:
            self._is_closing.set()
        self._renewer.join(_LEASE_TIMEOUT_S)
        with suppress(Exception):  # the lease expires anyway
            self._fs.pipe_file(self._lease, _RELEASED)
        self._directory.close()

    def _flush(self) -> None:
        deadline = time.monotonic() + _FLUSH_TIMEOUT_S
        while self._pending:
            if time.monotonic() > deadline or self._is_superseded:
                raise TrainingError(
                    f"{self.location} can't be written: {self._last_error}. It holds its last "
                    f"complete checkpoint, and the newest state of the run is in {self.directory}"
                )
            time.sleep(0.05)

    def _list_leases(self) -> list[str]:
        return sorted(filter(_LEASE_NUMBER.search, self._fs.find(f"{self._root}/{LEASES}")))

    def _read_lease(self, lease: str) -> bytes:
        """Return the content of `lease`. One that the store has deleted counts as released."""
        try:
            return bytes(self._fs.cat_file(lease))
        except FileNotFoundError:
            return _RELEASED

    def _acquire_lease(self) -> str:
        """Create and return the next lease, once the last one is released or has expired."""
        leases = self._list_leases()
        content = self._read_lease(leases[-1]) if leases else _RELEASED
        deadline = time.monotonic() + _LEASE_TIMEOUT_S
        while content != _RELEASED and time.monotonic() < deadline:
            time.sleep(_SYNC_PERIOD_S)
            previous_content, content = content, self._read_lease(leases[-1])
            if content not in (previous_content, _RELEASED):
                raise make_in_use_error(self.location)
        # A lifecycle rule may have deleted earlier leases, so number from the last, not the count.
        number = int(leases[-1][-6:]) + 1 if leases else 0
        lease = f"{self._root}/{LEASES}/{number:06}"
        self._create_parent_directories(lease)
        try:
            self._fs.pipe_file(lease, os.urandom(8), mode="create")
        except FileExistsError:
            raise make_in_use_error(self.location) from None
        return lease

    def _create_parent_directories(self, *paths: str) -> None:
        """Skip object stores, which need no directories and would create a mistyped bucket."""
        for path in () if self._fs.async_impl else paths:
            self._fs.makedirs(path.rpartition("/")[0], exist_ok=True)

    def _run_periodically(self, task: Callable[[], None]) -> None:
        while not (self._is_closing.wait(_SYNC_PERIOD_S) or self._is_superseded):
            try:
                task()
            except Exception as error:  # each fsspec backend raises different exception types
                self._last_error = str(error).rstrip(".")

    def _renew_lease(self) -> None:
        self._fs.pipe_file(self._lease, os.urandom(8))

    def _upload_pending(self) -> None:
        with self._pending_lock:
            batch = dict(self._pending)
        # Upload each file after the files that it refers to.
        for name in sorted(batch, key=lambda name: ("/" not in name, name == CHECKPOINT)):
            remote_path = f"{self._root}/{name}"
            partial_path = f"{self._root}/{UPLOADS}/{self._lease[-6:]}"
            self._create_parent_directories(remote_path, partial_path)
            self._fs.pipe_file(partial_path, batch[name])
            if any(lease > self._lease for lease in self._list_leases()):
                self._is_superseded = True
                raise TrainingError("another command has taken it over")
            self._fs.mv(partial_path, remote_path)
            with self._pending_lock:
                if self._pending[name] is batch[name]:
                    del self._pending[name]


def _get_file_signature(path: Path) -> tuple[int, int, int]:
    """Return the inode, modification time and size, which change when `path` is rewritten."""
    stat_result = path.stat()
    return stat_result.st_ino, stat_result.st_mtime_ns, stat_result.st_size
