"""Finds the distance and length columns of a detector table, and converts them to metres."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.tables import normalize_heading

FOOT_M = 0.3048
MAX_SIZES_M = {"distance": 1000, "length": 200}
_METRES, _FEET = "m|met(?:er|re)s?", "ft|feet|foot|'|\u2019|\u2032"
_UNIT = f"(?:(?P<metres>{_METRES})|(?P<feet>{_FEET}))?"
_SUBJECT = "detector|detection|det|loop|zone|sensor|of|the|in"
_REFERENCE = f"(?:{_SUBJECT}|from|to|stop|bar|line|upstream)*"
_HEADING_PATTERNS = {
    "distance": re.compile(
        f"{_REFERENCE}(?:distance|dist|setback(?:distance)?){_REFERENCE}{_UNIT}"
    ),
    "length": re.compile(f"(?:{_SUBJECT})*(?:length|len)(?:{_SUBJECT})*{_UNIT}"),
}
_SIZE_WORDS = re.compile(
    r"distance|length|setback|upstream|abstand|entfernung|l(?:ä|ae)nge|longueur"
    r"|\b(?:dist|len|size|position|pos|offset|m|met(?:er|re)s|ft|feet)\b"
)
_SIZE_CELL = re.compile(rf"(?P<number>[-+]?\d*[.,]?\d+(?:e[-+]?\d\d?)?) ?{_UNIT}\.?")
_ATSPM_DISTANCES = {"distancefromstopbar", "distfromstopbar"}  # ATSPM stores them in feet.


def find_size_columns(
    cells: Sequence[str], used_indices: Collection[int], path: Path
) -> dict[str, int]:
    """Return the indices of the "distance" and "length" columns among the header's other `cells`.

    Any further heading that suggests a size raises an InputError, because ignoring it could put an
    advance loop at the stop line.
    """
    columns: dict[str, int] = {}
    for index, cell in enumerate(cells):
        heading = normalize_heading(cell)
        words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", cell).casefold()
        names = [name for name, pattern in _HEADING_PATTERNS.items() if pattern.fullmatch(heading)]
        if names:
            if (first_index := columns.setdefault(names[0], index)) != index:
                raise InputError(
                    f"{path}: both '{cells[first_index]}' and '{cell}' give a detector's "
                    f"{names[0]}. Keep one."
                )
        elif index not in used_indices and _SIZE_WORDS.search(words):
            raise InputError(
                f"{path}: the column '{cell}' could be a detector's distance from the stop line, "
                "its length, or neither. Rename it distance_m, distance_ft, length_m or length_ft, "
                "or delete it."
            )
    return columns


def has_atspm_units(cells: Sequence[str]) -> bool:
    """Return whether the header is ATSPM's, in which a size without a unit is in feet."""
    return not _ATSPM_DISTANCES.isdisjoint(map(normalize_heading, cells))


def get_heading_unit_m(name: str, heading: str) -> float | None:
    """Return the size in metres of the unit in the `heading` of column `name`, if it has one."""
    match = _HEADING_PATTERNS[name].fullmatch(normalize_heading(heading))
    return _get_unit_m(match) if match else None


def parse_size_m(text: str, name: str, default_unit_m: float | None) -> float:
    """Return a cell of the column `name` in metres. A unit in the cell overrides the default."""
    ungrouped = re.sub(r"(?<=\d)[ '](?=\d{3}(?!\d))", "", text.casefold())
    match = _SIZE_CELL.fullmatch(ungrouped.replace("\u2212", "-"))
    if not match:
        raise ValueError("is not a number of metres or feet")
    digits, unit_m = match["number"], _get_unit_m(match) or default_unit_m
    number = float(digits.replace(",", "."))
    if number == 0:
        return 0
    if unit_m is None:
        raise ValueError(
            f"could be {number:g} m or {number:g} ft. Rename the column {name}_m or {name}_ft"
        )
    if re.fullmatch(r"[1-9][.,]\d{3}", digits) and 1000 * number * unit_m <= MAX_SIZES_M[name]:
        raise ValueError(f"could be {1000 * number:.0f} or {number:g}. Write one of those")
    if abs(number * unit_m) > MAX_SIZES_M[name]:
        raise ValueError(f"is over the limit of {MAX_SIZES_M[name]:,} m")
    if name == "length" and number < 0:
        raise ValueError("is below 0")
    return number * unit_m


def _get_unit_m(match: re.Match[str]) -> float | None:
    return 1.0 if match["metres"] else FOOT_M if match["feet"] else None
