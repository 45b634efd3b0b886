"""Reads and writes files that are versioned, written atomically, and contain no code."""

import errno
import fcntl
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from stat import S_ISREG
from typing import Any, cast

import numpy as np
import safetensors.numpy

from trafficmbrl.errors import InputError, describe_cause

FORMAT_VERSION = 1
NO_SPACE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
LOCK_FILE = ".trafficmbrl-lock"

type Arrays = dict[str, np.ndarray]

_URL = re.compile(r"([a-z][a-z0-9+]+)://?(.*)", re.IGNORECASE)  # a Path drops the second slash
_HEADER_OFFSET = 8  # in a safetensors file, after the header's length
_PROBE_BYTES = 2**14
_STAGING_PREFIX = ".draft-"
_LOCKED_PREFIXES = ("trafficmbrl-", "ray", _STAGING_PREFIX)
_S3_HINT = " For S3, run: pip install s3fs"


def parse_local_path(path: str | Path) -> Path:
    """Return `path` with `~` expanded. Raise an InputError if it is a URL."""
    if is_url(path):
        raise InputError(f"{path} must be on this machine: only runs can be on a store.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  pathlib raises for an unknown ~name


def is_file(path: Path) -> bool:
    return S_ISREG(_get_file_mode(path, "read"))


def _get_file_mode(path: Path, verb: str) -> int:
    """Return the `st_mode` of `path`, or 0 if it doesn't exist.

    Any other failure, such as a permission error, raises an InputError. pathlib's predicates would
    hide it.
    """
    with wrap_storage_errors(path, verb), suppress(FileNotFoundError, NotADirectoryError):
        return path.stat().st_mode
    return 0


def is_url(path: str | Path) -> bool:
    return bool(_URL.match(str(path)))


def parse_run_path(run: str | Path) -> Path:
    """Return a local path, or a `UPath` if `run` is a URL of a file system that fsspec supports."""
    if not (url := _URL.match(str(run))):
        return parse_local_path(run)
    protocol = url[1].lower()
    if protocol == "file":
        return Path("/", url[2])
    from upath import UPath

    with wrap_storage_errors(run, "reached"):
        path = UPath(f"{protocol}://{url[2]}", use_listings_cache=False)
        path.fs.exists(path.path)
    return cast(Path, path)


@contextmanager
def wrap_storage_errors(path: object, verb: str) -> Iterator[None]:
    """Convert any exception to an InputError, "`path` can't be `verb`".

    Each storage library raises its own exception types.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        hint = _S3_HINT if "s3fs" in str(error) else ""
        raise InputError(f"{path} can't be {verb}: {describe_cause(error)}.{hint}") from None


def compute_digest(*parts: object) -> str:
    """Return a 24-character hash of the JSON of `parts`, which is stable across processes."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:24]


def require_writable(directory: Path) -> None:
    """Raise an InputError unless `directory` can be created or written. Nothing is created."""
    nearest = next(filter(os.path.lexists, (directory, *directory.absolute().parents)))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"{directory} can't be written: {error.strerror}.") from None


def require_temporary_space(directory: Path, byte_count: int = _PROBE_BYTES) -> None:
    """Raise an OSError if the files in the temporary `directory` can't grow by `byte_count`.

    SUMO and Ray don't report failed writes, so call this before their files are removed. It
    writes a probe, and so detects disk quotas and file size limits too.
    """
    try:
        with os.scandir(directory) as entries:
            largest_size = max((entry.stat().st_size for entry in entries), default=0)
        with tempfile.TemporaryFile(dir=directory) as probe:
            probe.seek(largest_size)
            probe.write(bytes(byte_count))
    except OSError as error:
        if error.errno in NO_SPACE_ERRORS:
            raise make_full_disk_error(error, directory.parent) from None


def make_full_disk_error(error: OSError, directory: Path) -> OSError:
    """Return `error`, a failed write in the temporary `directory`, with the cause and remedy."""
    message = (
        f"the temporary disk is full ({os.strerror(error.errno or errno.ENOSPC)}). Free some "
        "space, or set TMPDIR to a directory on another disk"
    )
    return OSError(error.errno, message, str(directory))


class LockedDirectory:
    """A new directory in `root`, which is first cleared of abandoned ones.

    Its process holds a lock on a file in it, and the kernel releases that lock at any exit.
    """

    def __init__(self, root: Path, prefix: str = "trafficmbrl-") -> None:
        remove_abandoned_directories(root)
        self.path = Path(tempfile.mkdtemp(prefix=prefix, dir=root))
        # The file gets its name only once it is locked, so it is never seen unlocked.
        unlocked_path = self.path / f"{LOCK_FILE}.new"
        self._lock_file = unlocked_path.open("wb")
        with suppress(OSError):  # on a file system with no locks, it is never taken for abandoned
            fcntl.flock(self._lock_file, fcntl.LOCK_EX)
            unlocked_path.rename(self.path / LOCK_FILE)

    def close(self) -> None:
        """Remove the directory."""
        with self._lock_file:
            shutil.rmtree(self.path, ignore_errors=True)

    def keep(self) -> None:
        """Leave the directory to the user: no command will remove it."""
        with self._lock_file:
            (self.path / LOCK_FILE).unlink(missing_ok=True)


def remove_abandoned_directories(root: Path) -> None:
    """Remove each `LockedDirectory` in `root` that is this user's and whose process has ended."""
    for directory in (path for prefix in _LOCKED_PREFIXES for path in root.glob(f"{prefix}*")):
        with suppress(OSError):
            if directory.is_symlink() or directory.lstat().st_uid != os.geteuid():
                continue
            with (directory / LOCK_FILE).open("r+b") as lock_file:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(lock_file.fileno()).st_nlink:  # `keep` may have just unlinked it
                    shutil.rmtree(directory)


def require_new_file(path: Path) -> None:
    """Raise an InputError unless `path` doesn't exist and its directory is writable."""
    if _get_file_mode(path, "written") or not path.absolute().parent.is_dir():
        raise InputError(f"{path} must be a new file, in a folder that exists.")
    require_writable(path.absolute().parent)


def require_new_directory(directory: Path) -> None:
    """Raise an InputError unless `directory` is absent or empty, and can be written."""
    with wrap_storage_errors(directory, "written"):
        remove_abandoned_directories(directory)
        if _get_file_mode(directory, "written") and not _is_empty_directory(directory):
            raise _make_exists_error(directory)
    require_writable(directory)


def _make_exists_error(directory: Path) -> InputError:
    names = sorted((path.name for path in directory.glob("*")), reverse=True)
    hidden = f" with {names[0]} in it" if names and names[0].startswith(".") else ""
    return InputError(
        f"{directory} already exists{hidden}, and is never overwritten. Give a new or empty folder."
    )


def _is_empty_directory(path: Path) -> bool:
    return path.is_dir() and not any(path.iterdir())


@contextmanager
def create_directory_if_used(directory: Path) -> Iterator[None]:
    """Create `directory` and its parents. On exit, remove those of them that are still empty."""
    missing = [path for path in (directory, *directory.parents) if not path.exists()]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        with suppress(OSError):
            for path in missing:
                path.rmdir()


@contextmanager
def create_directory_atomically(directory: Path) -> Iterator[Path]:
    """Yield a staging directory, which is moved to `directory` if the block succeeds."""
    # An existing empty directory is filled, not replaced: it may be a symbolic link, a mount point
    # or the shell's working directory.
    remove_abandoned_directories(directory)
    already_exists = _is_empty_directory(directory)
    staging_root = directory.absolute() if already_exists else directory.absolute().parent
    with (
        create_directory_if_used(staging_root),
        closing(LockedDirectory(staging_root, _STAGING_PREFIX)) as locked,
    ):
        staging_directory = locked.path / "new"
        staging_directory.mkdir()
        yield staging_directory
        if already_exists:
            if any(path.name != locked.path.name for path in directory.iterdir()):
                raise _make_exists_error(directory)
            for path in list(staging_directory.iterdir()):
                path.rename(directory / path.name)
        else:
            staging_directory.rename(directory)


def read_bytes_atomically(path: Any) -> bytes:
    """Read a local or remote file in one request: a run's writer may replace it between two."""
    return bytes(path.read_bytes() if isinstance(path, Path) else path.fs.cat_file(path.path))


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to a temporary file, flush it to disk, and rename it to `path`."""
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary_path.unlink(missing_ok=True)


def save_text(path: Path, text: str) -> None:
    """Write `text` in UTF-8, replacing unencodable characters, which file names may contain."""
    write_atomically(path, text.encode(errors="replace"))


def save_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write `content` as JSON, with the key `format_version` added."""
    versioned = {"format_version": FORMAT_VERSION, **content}
    write_atomically(path, json.dumps(versioned, indent=1, allow_nan=False).encode())


def load_json(path: Path) -> dict[str, Any]:
    """Read a file of `save_json`. Raise an InputError if it is invalid or its format is newer."""
    with wrap_storage_errors(path, "read"):
        content = json.loads(read_bytes_atomically(path))
    return _validate_format_version(path, content)


def save_arrays(path: Path, kind: str, arrays: Arrays, details: Mapping[str, Any]) -> None:
    """Write `arrays` as a safetensors file, with a JSON header and a checksum.

    The header has the entries of `details`, and `kind` under the key "holds", so that one kind of
    file is never loaded as another.
    """
    header = json.dumps({"format_version": FORMAT_VERSION, "holds": kind, **details})
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    metadata = {"trafficmbrl": header, "checksum": _compute_checksum(header, contiguous)}
    write_atomically(path, safetensors.numpy.save(contiguous, metadata))


def load_arrays(path: Path, kind: str) -> tuple[Arrays, dict[str, Any]]:
    """Return the arrays and header of a `save_arrays` file, checking kind, version and checksum."""
    with wrap_storage_errors(path, f"read as a {kind}"):
        if isinstance(path, Path):
            _require_safetensors_header(path)
        content = read_bytes_atomically(path)
        arrays = safetensors.numpy.load(content)
        header_size = int.from_bytes(content[:_HEADER_OFFSET], "little")
        file_header = json.loads(content[_HEADER_OFFSET : _HEADER_OFFSET + header_size])
        metadata = file_header.get("__metadata__") or {}
        header = json.loads(text := metadata.get("trafficmbrl", "{}"))
    if _validate_format_version(path, header).get("holds") != kind:
        raise InputError(f"{path} holds a {header.get('holds')}, not a {kind}.")
    if "checksum" in metadata and metadata["checksum"] != _compute_checksum(text, arrays):
        raise InputError(f"{path} is damaged: its checksum doesn't match what it holds.")
    return arrays, header


def _require_safetensors_header(path: Path) -> None:
    """Check only the first bytes, since a file passed by mistake may be larger than memory."""
    with path.open("rb") as file:
        if file.read(_HEADER_OFFSET + 1)[_HEADER_OFFSET:] != b"{":
            raise ValueError("it is another kind of file, or is damaged")


def _compute_checksum(header: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(header.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def _validate_format_version(path: Path, content: Any) -> dict[str, Any]:
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} was not written by trafficmbrl.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade trafficmbrl."
        )
    return content
