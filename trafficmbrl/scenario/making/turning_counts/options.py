"""The options that select counts from a file and resolve its ambiguities."""

from dataclasses import dataclass
from typing import Literal

from trafficmbrl.scenario.making.limits import require_between

TimeFormat = Literal["hhmm", "seconds", "minutes", "hours", "days"]


@dataclass(frozen=True, kw_only=True)
class CountOptions:
    """Selects counts from a file, and states what the file does not.

    Parameters
    ----------
    signal
        The signal or junction of compass movements such as NBL: its ID, or NAME=ID for a name in
        the file. Repeat it for several. Counts at other junctions are dropped.
    sheet
        Read only this sheet of a workbook. Repeat it for several.
    date
        Use only the counts of this date.
    begin
        Use only the periods from this time, such as 07:00.
    end
        Use only the periods up to this time. A file without times needs both begin and end.
    period_min
        The length of a period, for a file without end times. By default, the step in time.
    time_format
        The meaning of a time that is a plain number, such as 1500.
    north_deg
        The bearing in the network of the direction that the file calls north, clockwise.
    """

    signal: tuple[str, ...] = ()
    sheet: tuple[str, ...] = ()
    date: str | None = None
    begin: str | None = None
    end: str | None = None
    period_min: int | None = None
    time_format: TimeFormat | None = None
    north_deg: float = 0

    def __post_init__(self) -> None:
        require_between("north_deg", self.north_deg, -360, 360)
        if self.period_min is not None:
            require_between("period_min", self.period_min, 1, 1440)
