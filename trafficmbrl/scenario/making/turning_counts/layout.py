"""Derives the meaning of each column of a counts table from its header rows."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from trafficmbrl.scenario.making.turning_counts.cells import Cell, is_clock_time
from trafficmbrl.scenario.making.turning_counts.labels import (
    CAR,
    PEDESTRIAN,
    TOTAL,
    TRUCK,
    Label,
    parse_label,
)
from trafficmbrl.scenario.making.turning_counts.words import split_words
from trafficmbrl.scenario.tables import normalize_heading

PLAIN_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,' \u2019]*(?:[eE][-+]?\d+)? ?%?")
MOVEMENT_ROLES = ("leg", "direction", "movement")
TIME_ROLES = ("begin", "end")
_ROLE_PATTERNS = {
    "from": r"(?:from|origin|entry|incoming|in)(?:edge|link|leg|arm|dirname|direction)(?:id)?"
    r"|from|de|origin|edgefrom",
    "to": r"(?:to|destination|exit|outgoing|out)(?:edge|link|leg|arm|dirname|direction)(?:id)?"
    r"|to|destination|edgeto",
    "junction": r"(?:intersection|junction|signal|node|site|location|int|tls|study)"
    r"(?:id|uid|name|no|number|code)?",
    "leg": r"leg|arm|approach|approachleg",
    "direction": r"(?:travel|approach)?(?:direction|dir)(?:oftravel)?|heading|bound",
    "movement": r"(?:turn|turning)?(?:movement|mvmt|mvt|man(?:eu|oeu)v(?:er|re))(?:type|name)?"
    r"|turn(?:type|direction)?",
    "class": r"(?:veh(?:icle)?|v|roaduser|user)(?:class|classification|type|category)"
    r"|class|classification",
    "duration": r"(?:duration|(?:interval|period|bin)(?:length|duration|size))(?:min|minutes)?"
    r"|(?:interval|period)(?:min|minutes)|minutes",
    "hour": r"hh|hr|hour",
    "minute": r"mm|min|minute",
    "record": r"recordname",
}
# These name a column of classes only if its first row holds one.
_CLASS_HEADINGS = ("", "type", "category", "kind", "mode", "vehicle", "veh")
_BEGIN_WORDS = {"begin", "begins", "beginning", "start", "starts", "starting", "from"}
_END_WORDS = {"end", "ends", "ending", "ended", "to", "finish", "stop", "until"}
_TIME_WORDS = {"time", "datetime", "timestamp", "interval", "period", "bin", "hour", "hhmm"}
_QUALIFIER_WORDS = {
    *("count", "survey", "date", "day", "of", "at", "and", "local", "utc", "hh", "mm", "ss"),
    *("s", "sec", "seconds", "min", "mins", "minute", "minutes", "h", "hours", "stamp", "slot"),
    "quarter",
}


class ValueColumn(NamedTuple):
    """A column of counts. `time` is its heading in a table with one column for each period."""

    position: int
    label: Label
    time: Cell | None = None


@dataclass(frozen=True)
class Layout:
    """The columns of one table. `roles` gives the indices of those that identify a row."""

    names: list[str]
    roles: dict[str, list[int]]
    values: list[ValueColumn]
    dropped_indices: list[int]


@lru_cache(2**12)
def find_role(heading: str) -> str | None:
    """Return the role of a column that identifies rows, or None for any other heading."""
    spelling = normalize_heading("".join(split_words(heading)))
    for role, pattern in _ROLE_PATTERNS.items():
        if re.fullmatch(pattern, spelling):
            return role
    spaced = re.sub(r"(?i)(begin|start|end|from|to|time|interval|period|count)", r" \1 ", spelling)
    for candidate in (split_words(heading), spaced.split()):
        words = {word for word in candidate if not re.fullmatch(r"\d+(?:min)?", word)}
        if not words or words - _BEGIN_WORDS - _END_WORDS - _TIME_WORDS - _QUALIFIER_WORDS:
            continue
        if "date" in words and not words & _TIME_WORDS:
            return "end_date" if words & _END_WORDS else "date"
        if words & (_BEGIN_WORDS | _END_WORDS):
            return "begin" if words & _BEGIN_WORDS else "end"
        if words & _TIME_WORDS:
            return "time"
    return None


def count_headings(cells: Sequence[str]) -> int:
    """Return how many cells are recognized headings, or 0 for a row of data."""
    filled = [cell for cell in cells if cell]
    role_count = sum(find_role(cell) is not None for cell in filled if not cell[0].isdigit())
    if role_count < 3 and any(map(PLAIN_NUMBER.fullmatch, filled)):
        return 0
    if not role_count and any(map(is_clock_time, filled)):
        return 0
    labels = (parse_label(cell) for cell in filled if not find_role(cell))
    return role_count + sum(label.is_recognized or _is_movement(label) for label in labels)


def build_layout(
    header_rows: Sequence[Sequence[str]], first_row: Sequence[str], section: Label, location: str
) -> Layout | None:
    """Return the layout of a table, or None if `header_rows` do not describe turning counts.

    `first_row` is the first row of data, `section` is what the table's title says of its class,
    and `location` names the last header row.
    """
    width = max(map(len, header_rows))
    *rows, sample = [[*row, *[""] * (width - len(row))] for row in (*header_rows, first_row)]
    stacks = [[row[index] for row in rows if row[index]] for index in range(width)]
    rows[-1] = _expand_straight(rows[-1])
    names = [stack[-1] if stack else f"#{index + 1}" for index, stack in enumerate(stacks)]
    roles = _find_roles(stacks, sample)
    key_indices = {index for indices in roles.values() for index in indices}
    labels = _parse_column_labels(rows, key_indices, location)
    columns = []
    for index, label in labels.items():
        if is_clock_time(names[index]) and not roles.keys() & TIME_ROLES:
            time = Cell(location, names[index], names[index])
            columns.append(ValueColumn(index, Label(is_count=True), time))
        elif label.is_recognized or _is_movement(label):
            columns.append(ValueColumn(index, label))
    columns = [column for column in columns if column.time] or columns
    values = _select_value_columns(columns, roles, section)
    if all(column.label.is_percent for column in values):
        return None
    if any(column.label.turn_deg is not None for column in values):
        _require_whole_movements(labels, values, names, location)
    values = [_resolve_column(column, values, names, section) for column in values]
    for index, label, _ in values:
        if label.has_direction and not parse_label(names[index]).has_direction:
            upper_texts = (text for row in rows[:-1] for text in row[index::-1])
            approach = next((text for text in upper_texts if parse_label(text).has_direction), "")
            names[index] = f"{approach} {names[index]}".strip()
        if label.compass_deg is not None:
            raise Cell(location, f"#{index + 1}", names[index]).make_error(
                "is ambiguous: a plain North, say, may be the north leg or the northbound traffic. "
                "Write From North or Northbound"
            )
    _require_distinct_columns(values, names, location)
    used_indices = key_indices | {column.position for column in values}
    return Layout(names, roles, values, sorted(set(range(width)) - used_indices))


def _expand_straight(headings: Sequence[str]) -> list[str]:
    """Return the headings with an S beside an L or an R spelled out, since it is not south."""
    return [
        "Straight" if text == "S" and {"L", "R"} & {*headings[max(i - 1, 0) : i + 2]} else text
        for i, text in enumerate(headings)
    ]


def _require_whole_movements(
    labels: Mapping[int, Label], values: Sequence[ValueColumn], names: Sequence[str], location: str
) -> None:
    """Refuse a table that would lose an approach, or turns that no other column counts."""
    movements = {(column.label.heading_deg, column.label.turn_deg) for column in values}
    has_row_approaches = not any(column.label.has_direction for column in values)
    turn_counts = Counter(heading_deg for heading_deg, turn in movements if turn is not None)
    for index, label in labels.items():
        cell = Cell(location, f"#{index + 1}", names[index])
        if label.has_several_turns and turn_counts[label.heading_deg] < 3 and label.has_direction:
            raise cell.make_error("is ambiguous: it may count either turn. Give each a column")
        is_turn = label.is_recognized and label.turn_deg is not None and label.road_user != TOTAL
        if is_turn and not (label.has_direction or has_row_approaches or label.is_percent):
            raise cell.make_error("has no approach above it, such as Northbound or From South")


def _is_movement(label: Label) -> bool:
    return label.heading_deg is not None and label.turn_deg is not None


def _find_roles(stacks: Sequence[Sequence[str]], sample: Sequence[str]) -> dict[str, list[int]]:
    roles: dict[str, list[int]] = {}
    for index, stack in enumerate(stacks):
        role = (find_role(" ".join(stack[-2:])) or find_role(stack[-1])) if stack else None
        if role in ("from", "to", "hour", "leg", "direction") and is_clock_time(sample[index]):
            role = {"from": "begin", "to": "end"}.get(role, "time")
        is_class_heading = normalize_heading("".join(stack[-1:])) in _CLASS_HEADINGS
        label = parse_label(sample[index])
        is_class = label.is_recognized and label.road_user and (stack or label.road_user != TOTAL)
        if is_class_heading and is_class:
            role = "class"
        if role:
            roles.setdefault(role, []).append(index)
    time_indices = roles.pop("time", [])
    if not roles.keys() & TIME_ROLES:
        time_indices = time_indices or roles.get("hour", []) or list(range(len(stacks)))
        clock_indices = [index for index in time_indices if is_clock_time(sample[index])]
        if len(time_indices) < len(stacks) or clock_indices:
            roles["begin"] = (clock_indices or time_indices)[:1]
    elif "begin" not in roles and time_indices and is_clock_time(sample[time_indices[0]]):
        roles["begin"] = time_indices[:1]
    if roles.pop("hour", None) != roles.get("begin"):
        roles.pop("minute", None)
    if not {"from", "to"} <= roles.keys():
        roles.pop("to", None)
        if "from" in roles:
            roles["leg"] = roles.pop("from")
    return roles


def _parse_column_labels(
    rows: Sequence[Sequence[str]], key_indices: set[int], location: str
) -> dict[int, Label]:
    """Combine the header rows. A cell above the last row extends over the empty ones after it."""
    *upper_rows, last_row = rows
    labels = {
        index: parse_label(text)
        for index, text in enumerate(last_row)
        if text and index not in key_indices
    }
    spanned_indices = sorted(labels)
    upper_labels = [parse_label(text) for row in upper_rows for text in row]
    plain_headings = {label.heading_deg for label in upper_labels if label.is_recognized} - {None}
    for row in reversed(upper_rows):
        row_role = find_role(row[0])
        texts = ["" if index in key_indices else text for index, text in enumerate(row)]
        if len(plain_headings) > 1 and not any(parse_label(text).is_recognized for text in texts):
            continue  # These are street names, whose directions are not those of the approaches.
        direction_indices = [i for i, text in enumerate(texts) if parse_label(text).has_direction]
        turn_indices = [i for i in spanned_indices if labels[i].turn_deg is not None]
        if direction_indices and turn_indices and not labels[turn_indices[0]].has_direction:
            # An approach that is centred over its turns starts some columns before its cell.
            offset = max(direction_indices[0] - turn_indices[0], 0)
            if offset and len({b - a for a, b in pairwise(direction_indices)}) > 1:
                index = direction_indices[1]
                raise Cell(location, f"#{index + 1}", texts[index]).make_error(
                    "is ambiguous: the approaches are centred over groups of unequal width. "
                    "Put each over its first column"
                )
            texts = texts[offset:] + [""] * offset
        upper = Label()
        for index, text in enumerate(texts):
            if text:
                upper = parse_label(text)
                if not last_row[index]:
                    labels[index] = labels[index].merge(upper) if index in labels else upper
                if upper.has_unknown_words:  # A street's name may contain any word.
                    upper = Label(heading_deg=upper.heading_deg)
                if row_role in ("leg", "direction"):
                    upper = upper.resolve_compass(is_leg=row_role == "leg")
            if last_row[index] and index in labels:
                headings = {labels[index].heading_deg, upper.heading_deg} - {None}
                if text and len(headings) > 1 and parse_label(last_row[index]).has_direction:
                    cell = Cell(location, last_row[index], text)
                    raise cell.make_error("names another approach than the heading under it")
                labels[index] = labels[index].merge(upper)
            elif text and upper.road_user:
                upper = Label()
    return dict(sorted(labels.items()))


def _select_value_columns(
    columns: Sequence[ValueColumn], roles: dict[str, list[int]], section: Label
) -> list[ValueColumn]:
    """Keep the columns that give one movement, crosswalk or share of trucks for each row."""
    has_row_movement = bool(roles.keys() & {"from", *MOVEMENT_ROLES})
    has_column_turns = "from" not in roles and any(c.label.turn_deg is not None for c in columns)
    has_crosswalks = any(
        column.label.has_direction and column.label.merge(section).road_user == PEDESTRIAN
        for column in columns
    )
    clean_labels = {column.label for column in columns if not column.label.has_unknown_words}

    def is_value(label: Label) -> bool:
        if label.has_unknown_words and label._replace(has_unknown_words=False) in clean_labels:
            return False
        if label.is_percent:
            return label.road_user == TRUCK
        if label.merge(section).road_user == PEDESTRIAN:
            return label.has_direction or not has_crosswalks
        if has_column_turns:
            return label.turn_deg is not None and (label.has_direction or has_row_movement)
        if label.road_user == TOTAL and "class" in roles and len(columns) > 1:
            return False
        if label.has_direction:
            return "movement" in roles and "from" not in roles
        return has_row_movement and (label.is_count or label.road_user is not None)

    values = [column for column in columns if is_value(column.label)]
    # One such column after the last approach is for the whole junction.
    approach_count = len({column.label[:2] for column in values if column.label.has_direction})
    trailing = values[::-1]
    for offset, column in enumerate(trailing):
        label = column.label
        if label.turn_deg is not None or approach_count < 2:
            break
        if sum(other.label[2:] == label[2:] for other in values) == 1 and has_column_turns:
            values[-1 - offset] = column._replace(
                label=label._replace(heading_deg=None, compass_deg=None)
            )
    return values


def _resolve_column(
    column: ValueColumn, values: Sequence[ValueColumn], names: Sequence[str], section: Label
) -> ValueColumn:
    label, name = column.label, names[column.position]
    if (heading := parse_label(name)).has_direction and not label.has_direction:
        label = label.merge(heading)
    if label.merge(section).road_user == PEDESTRIAN:
        label = label.resolve_compass(is_leg=True)
    if label.heading_deg is not None:
        label = label._replace(compass_deg=None)
    # Beside a column of trucks or buses, a column of `vehicles` is that of the cars.
    road_users = {other.label.road_user for other in values if not other.label.is_percent}
    is_vehicles = normalize_heading(name) in ("vehicles", "veh") and label.road_user is None
    if is_vehicles and CAR not in road_users and road_users - {None, TOTAL, PEDESTRIAN}:
        label = label._replace(road_user=CAR)
    return column._replace(label=label._replace(has_unknown_words=False))


def _require_distinct_columns(
    values: Sequence[ValueColumn], names: Sequence[str], location: str
) -> None:
    keys = [(c.label._replace(is_count=False), c.time and c.time.text) for c in values]
    for key, column_count in Counter(keys).items():
        if column_count > 1:
            first, second, *_ = (
                c.position for c, other in zip(values, keys, strict=True) if other == key
            )
            raise Cell(location, f"#{second + 1}", names[second]).make_error(
                f"counts the same as column #{first + 1}, '{names[first]}'. Keep one"
            )
