"""The errors that the command line reports as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The user's input is invalid: a file, a name, a setting or a directory."""


class SumoError(RuntimeError):
    """SUMO crashed or timed out during an episode."""


class TrainingError(RuntimeError):
    """Training can't continue, for example because an actor died."""


def describe_cause(error: Exception) -> str:
    """Return the cause of `error` with no path or errno, for a message that names the file."""
    cause = error.strerror if isinstance(error, OSError) else None
    return str(cause or error).rstrip(".") or type(error).__name__


def format_suggestion(name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `valid_names`, or "" if none is close."""
    by_folded_name = {candidate.casefold(): candidate for candidate in valid_names}
    matches = get_close_matches(name.casefold(), by_folded_name, n=1)
    return f" Did you mean {by_folded_name[matches[0]]}?" if matches else ""
