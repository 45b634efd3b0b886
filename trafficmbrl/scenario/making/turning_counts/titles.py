"""Collects what a sheet's name and its title rows say about the tables under them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from trafficmbrl.scenario.making.turning_counts.labels import TOTAL, Label, parse_label
from trafficmbrl.scenario.making.turning_counts.layout import PLAIN_NUMBER, find_role
from trafficmbrl.scenario.making.turning_counts.words import split_words

_PERIOD = re.compile(r"(?i)\b(\d+)[- ]?min(?:ute)?s? (?:counts?|intervals?|bins?|data)\b")
_TIME_RANGE = re.compile(r"(?i)\d ?(?:pm)? ?(?:[-\u2013]|to) ?\d[\d:]* ?pm")
# `Weather PM: dry`, the time of printing and the peak hour say nothing about a table's times.
_PM_PROPERTY = re.compile(r"(?i)\bpm\b[a-z ]*:|\d:\d\d ?pm")
_MERIDIEMS = {"am": "am", "morning": "am", "pm": "pm", "afternoon": "pm", "evening": "pm"}
_STREET = (
    r"(?:[\w.'-]+ ){1,3}?(?:st|street|ave|avenue|rd|road|blvd|boulevard|dr|drive|ln|lane|way"
    r"|pkwy|parkway|hwy|highway)\b\.?"
)
_STREET_PAIR = re.compile(rf"(?i){_STREET} (?:[&@/]|at|and) {_STREET}")
_STREET_KEY = re.compile(r"(?i)(?:n\W?s|e\W?w|north\W+south|east\W+west|major|minor) street")
_EXCLUSION = re.compile(r"(?i)\b(?:no|without|except|excl\w*\.?) (?!of )[^()-]*")
_CONJUNCTION = re.compile(r"(?i) ?(?:[&,+/]|\band\b|\bwith\b) ?")
# In a property such as `Traffic: Heavy` or `Cycle: 90 s`, these name no class.
_HOMONYMS = {"light", "medium", "heavy", "cycle", "van"}


@dataclass
class Titles:
    """The state of a sheet after the titles so far. Each applies until another replaces it."""

    section: Label = field(default_factory=Label)  # The class of road user.
    approach: str = ""
    duration_s: int | None = None
    is_afternoon: bool = False
    _junctions_by_key: dict[str, str] = field(default_factory=dict)
    _sections_by_survey: dict[tuple, Label] = field(default_factory=dict)
    _has_new_section: bool = False

    @property
    def junction_names(self) -> tuple[str, ...]:
        """The junction's names and codes, in an order that does not depend on the titles'."""
        names: list[str] = []
        streets: list[str] = []
        for key, name in self._junctions_by_key.items():
            (streets if _STREET_KEY.fullmatch(key) else names).append(name)
        names += [" & ".join(streets)] if streets else []
        return tuple(sorted(set(names), key=lambda name: (name.isdigit(), name)))

    def apply_row(self, cells: Sequence[str]) -> None:
        parts = [part.strip() for cell in cells for part in cell.split(":", 1) if part.strip()]
        if not parts:
            return
        if junctions := _find_junctions(cells, parts):
            if junctions.keys() & self._junctions_by_key.keys():
                self._junctions_by_key = {}
            self._junctions_by_key |= junctions
            if find_role(parts[0]) == "junction":
                return
        title = " ".join(filter(None, cells))
        if match := _PERIOD.search(title):
            self.duration_s = 60 * int(match[1]) or None
        meridiems = {_MERIDIEMS[word] for word in split_words(title) if word in _MERIDIEMS}
        is_range = _TIME_RANGE.search(title) and "hour" not in title.casefold()
        is_period = is_range or find_role(parts[0]) == "begin" or not _PM_PROPERTY.search(title)
        if meridiems and is_period:
            self.is_afternoon = meridiems == {"pm"}
        label = parse_label(title)
        if label.is_recognized and label.heading_deg is not None and label.turn_deg is None:
            self.approach = parts[-1] if parse_label(parts[-1]).heading_deg is not None else title
        if section := _find_section(parts, is_property=":" in title):
            self.section, self._has_new_section = section, True

    def end_section(self) -> None:
        """Return to the first table's class where another junction or half of the day begins."""
        if self._survey not in self._sections_by_survey and not self._has_new_section:
            self.section = next(iter(self._sections_by_survey.values()), self.section)

    def register_table(self) -> None:
        """Record that the titles so far have a table of counts under them."""
        self._sections_by_survey.setdefault(self._survey, self.section)
        self._has_new_section = False

    @property
    def _survey(self) -> tuple[tuple[str, ...], bool]:
        return self.junction_names, self.is_afternoon


def _find_junctions(cells: Sequence[str], parts: Sequence[str]) -> dict[str, str]:
    """Return the junction names and codes in a title row, by the key that introduces each."""
    junctions = {}
    for index, key in enumerate(parts[:-1]):
        is_key = index == 0 or any(cell.startswith(f"{key}:") for cell in cells)
        if is_key and (find_role(key) == "junction" or _STREET_KEY.fullmatch(key)):
            is_next_key = any(cell.startswith(f"{parts[index + 1]}:") for cell in cells)
            if not is_next_key:
                junctions[key.casefold()] = parts[index + 1]
    if junctions or sum(map(bool, cells)) > 2:
        return junctions
    pieces = (piece for part in parts for piece in part.split(" - "))
    match = next(filter(None, map(_STREET_PAIR.match, pieces)), None)
    return {"": match[0]} if match else {}


def _find_section(parts: Sequence[str], *, is_property: bool) -> Label | None:
    """Return the class of road user that a title names, which is TOTAL if it names several."""
    if any(map(PLAIN_NUMBER.fullmatch, parts)):
        return None  # A row such as `Trucks, 12` is a summary, and not the title of a table.
    if is_property and find_role(parts[0]) != "class":
        parts = [part for part in parts[:2] if part.casefold() not in _HOMONYMS]
    pieces = re.split(r" ?- | ?[()] ?", _EXCLUSION.sub("", " - ".join(parts[:2])))
    labels = list(map(parse_label, pieces))
    class_labels = [label for label in labels if label.is_recognized and label.road_user]
    if not class_labels or any(label.is_percent for label in labels):
        return None
    has_all_vehicles = any(
        re.fullmatch(r"(?i)(?:motor )?vehicles?", items[0]) and len(items) > 1
        for items in map(_CONJUNCTION.split, pieces)
    )
    if has_all_vehicles or len({label.road_user for label in class_labels} - {TOTAL}) > 1:
        return Label(road_user=TOTAL)
    label = class_labels[-1].merge(class_labels[0])
    return Label(road_user=label.road_user, variant=label.variant)
