"""Holds what the headers of event logs and of detector tables have in common."""

from collections.abc import Iterable, Sequence

# In ATSPM, LocationIdentifier is the agency's name for a signal, and LocationId a database key.
SIGNAL_HEADINGS = (
    *("signalid", "locationidentifier", "signal", "intersectionid", "controllerid", "deviceid"),
    *("locationid", "controller", "device", "intersection", "location"),
    *("signalnumber", "signalno", "intersectionnumber", "intid", "assetnumber"),
)


def describe_unused_columns(cells: Sequence[str], used_indices: Iterable[int]) -> list[str]:
    """Return a note that lists the header's other columns, or no note if there are none."""
    used = set(used_indices)
    unused = [f"'{cell}'" for index, cell in enumerate(cells) if cell and index not in used]
    return [f"columns that are not used: {', '.join(unused)}"] if unused else []
