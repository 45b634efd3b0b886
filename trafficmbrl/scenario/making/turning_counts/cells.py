"""Parses counts and times of day, as people and spreadsheets write them.

Each parser raises a ValueError whose text continues a sentence that names the cell.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from trafficmbrl.errors import InputError

DAY_S = 86_400
_CLOCK = (
    r"(?P<hours>\d{1,2})"
    r"(?:(?P<mark>[:.h])(?P<minutes>\d\d)(?:[:.](?P<seconds>\d\d)(?:[.,]\d+)?)?)?"
    r" ?(?P<suffix>[ap]\.? ?(?:m\.?)?|h|hrs?|uhr)?"
)
_DAY, _MONTH = r"\d{1,2}(?:st|nd|rd|th|\.)?", r"[^\W\d]{3,9}\.?"
_DATE = (
    r"(?:[^\W\d]{2,9}\.?,? )?(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}/\d{1,2}"
    rf"|{_DAY}[- ]{_MONTH},?[- ]\d{{2,4}}|{_MONTH} {_DAY},? \d{{4}}|\d{{4}} {_MONTH} {_DAY})"
)
_TIMESTAMP = re.compile(rf"(?:(?P<date>{_DATE})(?:t|,? |, at | at ))?(?P<time>.+?)")
_NUMBER = re.compile(r"\d{1,9}(?:[.,]\d+)?")
_EXCEL_SERIAL = re.compile(r"([3-6]\d{4})[.,](\d{3,}[1-9]\d*)")  # Days since 1900.
# In 07:00-07:15 the second time is the end of a range, and not an offset from UTC.
_TIME_ZONE = re.compile(
    r"(?<=[\dm]) ?(?:z|utc|gmt|[ecmp][sd]t|ces?t|bst|\+\d\d(?::?\d\d)?)$"
    r"|(?:(?<=\dt\d\d:\d\d)|(?<=\d[t ]\d\d:\d\d:\d\d)|(?<=\.\d{3})|(?<=\.\d{6})) ?-\d\d(?::?\d\d)?$"
)
_RANGE_SEPARATOR = re.compile(r" ?(?:[-\u2013\u2014~]| to | bis ) ?")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")


class Cell(NamedTuple):
    """A cell's text, with the file, row and column that an error about it names."""

    location: str
    column: str
    text: str

    def make_error(self, problem: str) -> InputError:
        return InputError(f"{self.location}, column '{self.column}': '{self.text}' {problem}.")

    def parse[Value](self, parser: Callable[[str], Value]) -> Value:
        try:
            return parser(self.text)
        except ValueError as problem:
            raise self.make_error(str(problem)) from None


class Timestamp(NamedTuple):
    """A time of day. For a plain `number`, `time_s` depends on the rest of the file, and is 0."""

    time_s: int = 0
    number: str = ""
    date_text: str = ""
    has_meridiem: bool = False


def parse_count(text: str) -> float:
    digits = _SPACED_THOUSANDS.sub("", text).removeprefix("+")
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits):
        whole = re.sub("[.,]", "", digits)
        raise ValueError(
            f"is ambiguous: it may be {whole} or about {float(digits.replace(',', '.')):.1f}. "
            "Write it without a separator, or with fewer decimals"
        )
    if grouped := re.fullmatch(r"\d{1,3}([.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?", digits):
        digits = digits if digits.startswith("0") else digits.replace(grouped[1], "")
    if not re.fullmatch(r"\d{1,9}(?:[.,]\d+)?(?:[eE][-+]?0?\d)?", digits):
        raise ValueError("is not a number of vehicles. Delete the row if it was not counted")
    return float(digits.replace(",", "."))


@lru_cache(2**14)
def parse_times(text: str) -> tuple[Timestamp, ...]:
    """Return one timestamp, or two for a range such as `7:00-7:15 AM`."""
    text = text.casefold().replace("midnight", "12:00 am").replace("noon", "12:00 pm")
    if timestamp := _match_timestamp(text):
        return (timestamp,)
    for separator in _RANGE_SEPARATOR.finditer(text):
        begin = _match_timestamp(text[: separator.start()])
        end = _match_timestamp(text[separator.end() :])
        if begin and end:
            if end.has_meridiem and not begin.has_meridiem and not begin.number:
                duration_s = (end.time_s - begin.time_s) % (DAY_S // 2)
                begin = begin._replace(time_s=(end.time_s - duration_s) % DAY_S, has_meridiem=True)
            return begin, end
    raise ValueError("is not a time. Write it like 07:15")


def is_clock_time(text: str) -> bool:
    """Return whether `text` is a time or a range of times, and not a plain number or a date."""
    try:
        timestamps = parse_times(text)
    except ValueError:
        return False
    return not timestamps[0].number and not re.fullmatch(_DATE, text.casefold())


def _match_timestamp(text: str) -> Timestamp | None:
    if re.fullmatch(r"\d\d?\.\d\d\.[0-5]\d", text) is None and re.fullmatch(_DATE, text):
        return Timestamp(date_text=text)  # A workbook stores midnight as a date without a time.
    if len(text) > 60 or not (parts := _TIMESTAMP.fullmatch(_TIME_ZONE.sub("", text))):
        return None
    # Excel gives a time without a date one of these.
    date_text = re.sub(r"^(?:1899|190[04])-.*", "", parts["date"] or "")
    if serial := _EXCEL_SERIAL.fullmatch(text):
        return Timestamp(round(float(f"0.{serial[2]}") * DAY_S), date_text=serial[1])
    if _NUMBER.fullmatch(parts["time"]):
        return Timestamp(number=parts["time"].replace(",", "."), date_text=date_text)
    if not (clock := re.fullmatch(_CLOCK, parts["time"])):
        return None
    hours, minutes, seconds = (int(clock[part] or 0) for part in ("hours", "minutes", "seconds"))
    meridiem = (clock["suffix"] or "")[:1]
    has_meridiem = meridiem in ("a", "p")
    if max(minutes, seconds) > 59 or hours > (12 if has_meridiem else 47):
        return None
    if has_meridiem:
        hours = hours % 12 + (12 if meridiem == "p" else 0)
    return Timestamp(hours * 3600 + minutes * 60 + seconds, "", date_text, has_meridiem)
