"""Parses the timestamp formats of exported logs. An invalid timestamp raises a CellError."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from trafficmbrl.transfer.logs.events import CellError, parse_distinct

DateOrder = Literal["day-first", "month-first"]

_PARTS = r"^(?P<minute>[^:]*\d:\d\d):(?P<second>\d\d(?:[.,]\d+)?)(?P<suffix>[^:]*(?::\d\d)?)$"
_MAX_TIME_MS = 2**43  # in the year 2248
_NO_DATE = datetime(1, 1, 1)
_EXAMPLE = "2024-04-15 07:30:02.4"


def parse_times_ms(column: pa.Array, order: DateOrder | None) -> np.ndarray:
    """Return milliseconds since 1970: in UTC if a timestamp has an offset, else in local time."""
    if not pa.types.is_timestamp(column.type):
        column = column.cast(pa.string())
        with suppress(pa.ArrowInvalid):  # ISO 8601 is many times quicker
            column = column.cast(pa.timestamp("us"))
    if pa.types.is_timestamp(column.type):
        times_ms = column.to_numpy().astype("datetime64[ms]").astype(np.int64)
    else:
        times_ms = _parse_text_times_ms(column, order)
    if len(invalid_indices := np.flatnonzero((times_ms < 0) | (times_ms >= _MAX_TIME_MS))):
        raise CellError(int(invalid_indices[0]), "is not between the years 1970 and 2248")
    return times_ms


def _parse_text_times_ms(column: pa.Array, order: DateOrder | None) -> np.ndarray:
    """Parse timestamps that are not ISO 8601. Each distinct minute is parsed only once."""
    distinct = column.dictionary_encode()
    parts = pc.extract_regex(pc.utf8_trim_whitespace(distinct.dictionary), _PARTS)
    indices = distinct.indices.to_numpy()
    if parts.null_count:
        index = np.argmax(np.asarray(parts.is_null())[indices])
        raise CellError(int(index), f"is not a date and time with seconds, like {_EXAMPLE}")
    joined = pc.binary_join_element_wise(parts.field("minute"), parts.field("suffix"), "")
    try:
        starts_ms = np.take(*parse_distinct(joined, partial(_parse_minute_ms, order=order)))
    except CellError as error:
        raise CellError(int(np.argmax(indices == error.index)), str(error)) from None
    seconds = pc.replace_substring(parts.field("second"), ",", ".").cast(pa.float64()).to_numpy()
    return (starts_ms + (1000 * seconds + 1e-6).astype(np.int64))[indices]


@lru_cache(2**16)
def _parse_minute_ms(text: str, order: DateOrder | None) -> int:
    day_firsts = [order == "day-first"] if order else [False, True]
    try:
        minute, *alternatives = {
            parser.parse(text, default=_NO_DATE, dayfirst=day_first, tzinfos=_get_utc_offset_s)
            for day_first in ([False] if re.match(r"\d{4}", text) else day_firsts)
        }
    except ValueError, OverflowError:
        minute, alternatives = _NO_DATE, []
    if minute.year == _NO_DATE.year:
        raise ValueError(f"is not a date and time like {_EXAMPLE}")
    if alternatives:
        readings = " or ".join(f"{day.day} {day:%B %Y}" for day in sorted([minute, *alternatives]))
        raise ValueError(
            f"is ambiguous: it could be {readings}. Give --dates day-first or --dates month-first"
        )
    return int(minute.replace(tzinfo=minute.tzinfo or UTC).timestamp()) * 1000


def _get_utc_offset_s(name: str | None, offset_s: int | None) -> int | None:
    """Return the numeric offset. A time zone name without one is ignored."""
    return offset_s
