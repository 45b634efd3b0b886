"""The controller outputs that can give a lane its green: phases, overlaps and flashing arrows."""

import re
from typing import Literal, NamedTuple

from trafficmbrl.transfer.logs import events

type GroupKind = Literal["phase", "overlap", "FYA"]


class IntervalCodes(NamedTuple):
    """The event codes that delimit the green and the yellow of one kind of signal group."""

    begin_green: int
    end_green: tuple[int, ...]
    begin_yellow: int
    end_yellow: tuple[int, ...]


_OVERLAP_STOPS = events.OVERLAP_BEGIN_RED, events.OVERLAP_OFF, events.OVERLAP_DARK
INTERVAL_CODES: dict[GroupKind, IntervalCodes] = {
    "phase": IntervalCodes(
        events.BEGIN_GREEN, (events.BEGIN_YELLOW,), events.BEGIN_YELLOW, (events.BEGIN_RED,)
    ),
    "overlap": IntervalCodes(
        events.OVERLAP_BEGIN_GREEN,
        (events.OVERLAP_BEGIN_YELLOW, *_OVERLAP_STOPS),
        events.OVERLAP_BEGIN_YELLOW,
        _OVERLAP_STOPS,
    ),
    # The end of the steady yellow that follows a flashing yellow arrow is not logged.
    "FYA": IntervalCodes(events.FYA_BEGIN, (events.FYA_END,), events.FYA_END, ()),
}
_GROUP_CELL = re.compile(
    r"(?:(?P<overlap>overlap|ovl|ol)|(?P<arrow>fya)|phase|ph|p|ø|φ)?[ _#-]*(?P<number>\d.*)"
    r"|(?:overlap|ovl|ol)?[ _-]*(?P<letter>[a-p])"
)


class SignalGroup(NamedTuple):
    """`number` is the parameter of the group's events. Overlap A is 1."""

    kind: GroupKind
    number: int

    def __str__(self) -> str:
        return str(self.number) if self.kind == "phase" else f"{self.kind} {self.number}"


def parse_signal_group(text: str, default_kind: GroupKind = "phase") -> SignalGroup | None:
    """Parse "2", "A", "OL 1" or "FYA 1". An empty cell or 0 gives None."""
    if not text:
        return None
    match = _GROUP_CELL.fullmatch(text.casefold())
    if not match:
        raise ValueError("is not a phase (2), an overlap (A, OL 1) or a flashing arrow (FYA 1)")
    if match["letter"]:
        return SignalGroup("overlap", ord(match["letter"]) - ord("a") + 1)
    kind: GroupKind = "overlap" if match["overlap"] else "FYA" if match["arrow"] else default_kind
    number = events.parse_unsigned_integer(match["number"])
    return SignalGroup(kind, number) if number else None
