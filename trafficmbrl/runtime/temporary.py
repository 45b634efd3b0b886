"""Keeps a command's temporary files in one directory, which is removed even after a kill."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from trafficmbrl.storage import LOCK_FILE, LockedDirectory


def get_temporary_root() -> Path:
    """Return the system's temporary directory, also inside `redirect_temporary_files`."""
    directory = Path(tempfile.gettempdir())
    return directory.parent if any(directory.glob(f"{LOCK_FILE}*")) else directory


@contextmanager
def redirect_temporary_files() -> Iterator[None]:
    """Make `tempfile` create this process's files in one `LockedDirectory`."""
    with closing(LockedDirectory(get_temporary_root())) as directory:
        previous, tempfile.tempdir = tempfile.tempdir, str(directory.path)
        try:
            yield
        finally:
            tempfile.tempdir = previous
