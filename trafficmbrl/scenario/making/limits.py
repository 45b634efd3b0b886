"""The size limits of a scenario, and the validation of the user's arguments and files."""

import math
from pathlib import Path

from trafficmbrl.errors import InputError
from trafficmbrl.storage import parse_local_path

MAX_SIGNALS = 2_500
MAX_VEHICLES = 1_000_000
MAX_DURATION_S = 86_400
MAX_SEED = 2**31 - 1  # SUMO reads a seed as a 32-bit integer.


def require_between(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{name} must be between {low:,} and {high:,}, not {value:,}.")


def require_at_most(count: float, limit: int, unit: str, source: str | Path) -> None:
    """Raise an InputError that names `source` and `unit` if `count` exceeds `limit`."""
    if count > limit:
        raise InputError(f"{source} has {count:,.0f} {unit}; the limit is {limit:,}.")


def validate_input_file(name: str | Path, max_megabytes: int) -> Path:
    """Return the path of `name`, or raise an InputError if it is unreadable or too large."""
    path = parse_local_path(name)
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    require_at_most(math.ceil(path.stat().st_size / 1e6), max_megabytes, "MB", path)
    return path


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text. Unpack it if it is compressed, or else save it again as "
            "plain text in UTF-8."
        ) from None
