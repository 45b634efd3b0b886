"""Parses the text that names an approach, a turn or a class of road user, such as `NB Left Trucks`.

Angles are in degrees, clockwise: a heading of 0 is northbound, and a turn of 90 is to the right.
"""

import re
from collections.abc import Set
from functools import lru_cache
from typing import NamedTuple

from trafficmbrl.scenario.making.turning_counts.words import split_words

# The simulated classes have the names of SUMO's vehicle classes.
CAR, TRUCK, BICYCLE, PEDESTRIAN = "passenger", "truck", "bicycle", "pedestrian"
TOTAL = "total"  # All motor vehicles, including those that are also counted by class.
UNSUPPORTED = "unsupported"
U_TURN_DEG = 180

_COMPASS_POINTS = ("n", "ne", "e", "se", "s", "sw", "w", "nw")
_COMPASS_WORDS = {"north": "n", "east": "e", "south": "s", "west": "w"}
_TURN_WORDS = {
    0: "t th thr thru through straight ahead str",
    -45: "bearleft slightleft",
    45: "bearright slightright",
    -90: "l lt lft left lefts",
    90: "r rt rgt rght right rights rtor",
    -135: "l2 hardleft sharpleft",
    135: "r2 hardright sharpright",
    U_TURN_DEG: "u ut uturn",
}
_TURNS = {word: turn_deg for turn_deg, words in _TURN_WORDS.items() for word in words.split()}
_TURN_NAMES = {0: "T", -45: " bear left", 45: " bear right", -90: "L", 90: "R", -135: "L2"}
_TURN_NAMES |= {135: "R2", U_TURN_DEG: "U"}
_CLASS_WORDS = {
    CAR: "car auto automobile passenger light lv pc pv taxi suv unshifted",
    "delivery": "van lgv lcv delivery pickup",
    TRUCK: "truck heavy heavies hv hgv lorry lorries medium singleunit sut ogv ogv1 rigid cv "
    "axle3 axle4 axle5 axle6",
    "trailer": "articulated artic semi trailer ogv2",
    "bus": "bus buses busses coach coaches psv",
    "motorcycle": "motorcycle motorbike moped mc mcl",
    BICYCLE: "bicycle bike cycle cyclist bicyclist pcl",
    PEDESTRIAN: "ped pedestrian",
    UNSUPPORTED: "scooter tram streetcar",
}
_CLASSES = {word: name for name, words in _CLASS_WORDS.items() for word in words.split()}
_PHRASES = {
    r"\b(north|south) ?(east|west)": lambda match: f"{match[1][0]}{match[2][0]} ",
    r"\b(north|east|south|west)(?=bound|\b)": lambda match: _COMPASS_WORDS[match[1]],
    r"\b([ns][ew]|[nesw]) *(?:bound|bd|b)\b": r"\1b",
    r"\b([nesw])x\b": r"\1 leg",
    r"\bu ?turns?\b": "uturn",
    r"\b(?:right )?(?:turns? )?on red\b": "rtor",
    r"\b(bear|slight|hard|sharp) (left|right)\b": r"\1\2",
    r"\blight (?:goods|trucks?|commercial)\b": "lgv",
    r"\bsingle unit\b": "singleunit",
    r"\b(?:large|other|commercial) (?:2 axle )?vehicles\b": "cv",
    r"\b([3-6]) axles?\b": r"axle\1",
    r"\bogv ([12])\b": r"ogv\1",
    r"\bmotor (cycle|bike)": r"motor\1",
    r"\b(?:veh(?:icles)?(?: per)?|per) (?:h|hr|hour)\b": "vph",
    r"\bcounter ?clockwise\b": "ccw",
}
_NUMERIC_REMARK = re.compile(r"(?i)\((?![^()]*bound)[^()]*\d[^()]*\)")
_HEADING_TURN = re.compile(r"([ns][ew]|[nesw])b(\w*)")
_SHORT_MOVEMENT = re.compile(r"([ns][ew]|[nesw])([ltru]|[lr]2)")
_LAST_DIRECTION = re.compile(r"\b(?:([ns][ew]|[nesw])b|from (?:the )?([ns][ew]|[nesw])) *$")
_LEG_WORDS = {"leg", "from", "approach", "appr", "app", "arm", "side", "entry", "crosswalk"}
_COUNT_WORDS = {"count", "volume", "vol", "vehicle", "veh", "flow", "vph", "number", "qty"}
_TOTAL_WORDS = {"total", "all", "combined", "sum", "tot"}
_PERCENT_WORDS = {"%", "pct", "percent", "percentage", "share"}
_VARIANT_WORDS = {"rtor", "cw", "ccw", "clockwise"}
_FILLER_WORDS = {
    *("turn", "turning", "movement", "and", "on", "in", "of", "the", "road", "goods", "motor"),
    *("class", "classes", "breakdown", "crossing", "xing", "traffic", "only", "data", "pedal"),
    *("min", "minute", "am", "pm", "duty", "no", "tmc", "axle"),
}


class Label(NamedTuple):
    """What a text says about a count. Fields that it does not mention are None or empty."""

    heading_deg: int | None = None
    compass_deg: int | None = None  # A plain `North`, which may be a leg or a heading.
    turn_deg: int | None = None
    road_user: str | None = None
    variant: frozenset[str] = frozenset()  # Counts that differ only in this are added up.
    is_count: bool = False
    is_percent: bool = False
    is_hourly: bool = False
    has_unknown_words: bool = False
    has_several_turns: bool = False

    @property
    def has_direction(self) -> bool:
        return self.heading_deg is not None or self.compass_deg is not None

    @property
    def is_recognized(self) -> bool:
        return self != Label() and not self.has_unknown_words

    def merge(self, other: Label) -> Label:
        """Return this label with its missing fields taken from `other`."""
        is_class_inherited = self.road_user in (None, TOTAL) and other.road_user is not None
        return Label(
            other.heading_deg if self.heading_deg is None else self.heading_deg,
            other.compass_deg if self.compass_deg is None else self.compass_deg,
            other.turn_deg if self.turn_deg is None else self.turn_deg,
            other.road_user if is_class_inherited else self.road_user,
            self.variant | other.variant,
            self.is_count or other.is_count,
            self.is_percent or other.is_percent,
            self.is_hourly or other.is_hourly,
            self.has_unknown_words,
            self.has_several_turns,
        )

    def resolve_compass(self, *, is_leg: bool) -> Label:
        """Return this label with a plain compass point read as a leg or as a heading."""
        if self.heading_deg is not None or self.compass_deg is None:
            return self
        heading_deg = (self.compass_deg + (180 if is_leg else 0)) % 360
        return self._replace(heading_deg=heading_deg, compass_deg=None)


@lru_cache(2**12)
def parse_label(text: str) -> Label:
    phrase = " ".join(split_words(_NUMERIC_REMARK.sub("", text)))
    if match := _SHORT_MOVEMENT.fullmatch(phrase):
        phrase = f"{match[1]}b {match[2]}"
    for pattern, replacement in _PHRASES.items():
        phrase = re.sub(pattern, replacement, phrase)  # type: ignore[call-overload]
    headings, points, turns, words = set(), set(), set(), set()
    for word in phrase.split():
        if (match := _HEADING_TURN.fullmatch(word)) and (not match[2] or match[2] in _TURNS):
            headings.add(45 * _COMPASS_POINTS.index(match[1]))
            word = match[2]
        if word in _COMPASS_POINTS:
            points.add(45 * _COMPASS_POINTS.index(word))
        elif word in _TURNS:
            turns.add(_TURNS[word])
            words |= {word} & _VARIANT_WORDS
        elif word and not word.isdigit():
            words.add(word if word in _CLASSES or word in _FILLER_WORDS else word.removesuffix("s"))
    class_words = words & _CLASSES.keys()
    unknown_words = words - class_words - _LEG_WORDS - _COUNT_WORDS - _TOTAL_WORDS
    unknown_words -= _PERCENT_WORDS | _VARIANT_WORDS | _FILLER_WORDS
    if unknown_words and (last := _LAST_DIRECTION.search(phrase)):
        # In `I-5 NB Ramp Westbound`, the other directions belong to the street's name.
        headings = {
            (45 * _COMPASS_POINTS.index(last[1] or last[2]) + (180 if last[2] else 0)) % 360
        }
    if words & _LEG_WORDS and not headings:
        if leg := re.search(r"\bfrom (?:the )?([ns][ew]|[nesw])\b", phrase):
            points = {45 * _COMPASS_POINTS.index(leg[1])}
        headings, points = {(point + 180) % 360 for point in points}, set()
    return Label(
        heading_deg=_get_only_value(headings),
        compass_deg=None if unknown_words else _get_only_value(points),
        turn_deg=_get_only_value(turns),
        road_user=_classify_road_user(words),
        variant=frozenset(class_words | words & _VARIANT_WORDS),
        is_count=bool(words & _COUNT_WORDS),
        is_percent=bool(words & _PERCENT_WORDS),
        is_hourly="vph" in words,
        has_unknown_words=bool(unknown_words) or len(turns) > 1 or len(headings) > 1,
        has_several_turns=len(turns) > 1 and not unknown_words,
    )


def format_movement(heading_deg: int, turn_deg: int | None = None) -> str:
    """Return a name such as NB or NBL."""
    turn_name = "" if turn_deg is None else _TURN_NAMES[turn_deg]
    return f"{_COMPASS_POINTS[heading_deg // 45].upper()}B{turn_name}"


def _get_only_value(values: Set[int]) -> int | None:
    return next(iter(values)) if len(values) == 1 else None


def _classify_road_user(words: Set[str]) -> str | None:
    classes = {_CLASSES[word] for word in words if word in _CLASSES}
    if BICYCLE in classes and "crosswalk" in words:
        return PEDESTRIAN if PEDESTRIAN in classes else UNSUPPORTED
    if not classes:
        return TOTAL if words & _TOTAL_WORDS else None
    if CAR in classes and classes & {TRUCK, "bus"}:
        return TOTAL
    if classes == {TRUCK, "trailer"} and "singleunit" not in words:
        return "trailer"
    if classes == {"bus", "trailer"}:
        return "bus"
    if classes == {BICYCLE, PEDESTRIAN}:
        return PEDESTRIAN
    return next(name for name in _CLASS_WORDS if name in classes)
