"""Resolves the time cells of records into periods on the scenario's clock."""

import datetime
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from dateutil import parser

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.making.limits import MAX_DURATION_S
from trafficmbrl.scenario.making.turning_counts.cells import DAY_S, Cell, Timestamp, parse_times
from trafficmbrl.scenario.making.turning_counts.notes import Notes, format_list
from trafficmbrl.scenario.making.turning_counts.options import CountOptions, TimeFormat
from trafficmbrl.scenario.making.turning_counts.records import Record, Timing
from trafficmbrl.scenario.making.turning_counts.words import split_words

MAX_INFERRED_PERIOD_S = 3600
MIN_DAYTIME_GAP_S = 6 * 3600  # A shorter gap is missing data in a count of the whole day.
_NOON_S = DAY_S // 2
_MORNING_S = 7 * 3600  # An afternoon count begins before this hour of a 12-hour clock.
_UNITS_S = {"seconds": 1, "minutes": 60, "hours": 3600, "days": DAY_S}
_UNIT_WORDS: dict[str, TimeFormat] = {
    **dict.fromkeys(("s", "sec", "seconds"), "seconds"),
    **dict.fromkeys(("min", "minutes"), "minutes"),
    "hhmm": "hhmm",
}
_EXCEL_EPOCH = datetime.date(1899, 12, 30)


class Period(NamedTuple):
    begin_s: int
    end_s: int

    @property
    def duration_s(self) -> int:
        return self.end_s - self.begin_s

    def shift(self, offset_s: int) -> Period:
        return Period(self.begin_s + offset_s, self.end_s + offset_s)

    def __str__(self) -> str:
        return f"{format_time(self.begin_s)} to {format_time(self.end_s)}"


class _Bounds(NamedTuple):
    """The parsed cells of a Timing. `cell` is the one that an error names."""

    cell: Cell
    begin: Timestamp | None
    end: Timestamp | None


def format_time(time_s: int) -> str:
    seconds = f":{time_s % 60:02}" if time_s % 60 else ""
    return f"{time_s // 3600:02}:{time_s // 60 % 60:02}{seconds}"


def resolve_periods(
    records: Sequence[Record], options: CountOptions, path: Path, notes: Notes
) -> dict[Timing, Period]:
    """Return the period of each timing that `options` selects, in seconds from a midnight."""
    window_begin_s, window_end_s = _parse_window(options)
    timings = list(dict.fromkeys(record.timing for record in records))
    bounds = {timing: _parse_bounds(timing) for timing in timings if timing.begin or timing.end}
    if not bounds:
        if window_begin_s is None or window_end_s is None:
            raise InputError(f"{path} has no times. Give its period with --begin and --end.")
        return dict.fromkeys(timings, Period(window_begin_s, window_end_s))
    for record in records:
        if record.timing not in bounds:
            notes.add("Dropped rows without a time", record.cell.location)
    bounds = _convert_numbers(_inherit_dates(bounds), options.time_format, notes)
    bounds = _resolve_meridiems(records, bounds, notes)
    days = _index_dates(bounds, options.date, path, notes)
    bounds = {
        timing: bound for timing, bound in bounds.items() if _get_date_text(bound) in days.selected
    }
    periods = _complete_periods(records, bounds, days.indices, options.period_min, notes)
    periods = _align_days(_extend_inclusive_ends(periods, notes), bounds, notes)
    selected = {}
    for timing, period in periods.items():
        # The window applies to each day, since a count may begin on the evening before it.
        offsets_s = (0, DAY_S, -DAY_S) if window_begin_s is not None and window_end_s else (0,)
        if any(
            (window_begin_s or 0) <= period.begin_s + offset_s
            and (window_end_s is None or period.end_s + offset_s <= window_end_s)
            for offset_s in offsets_s
        ):
            selected[timing] = period
        else:
            notes.add("Dropped periods outside --begin and --end", str(period))
    if not selected:
        span = _get_span(periods.values())
        raise InputError(f"{path} has no period within --begin and --end. It runs from {span}.")
    if (duration_s := _get_span(selected.values()).duration_s) > MAX_DURATION_S:
        dates = format_list(days.selected)
        hint = f" Choose one of its dates with --date: {dates}." if len(days.selected) > 1 else ""
        raise InputError(
            f"{path} spans {duration_s / 3600:g} hours, and a scenario lasts "
            f"{MAX_DURATION_S // 3600} at most.{hint}"
        )
    return selected


def _get_span(periods: Iterable[Period]) -> Period:
    begins_s, ends_s = zip(*periods, strict=True)
    return Period(min(begins_s), max(ends_s))


def _parse_window(options: CountOptions) -> tuple[int | None, int | None]:
    def parse_option(name: str, text: str | None) -> int | None:
        if text is None:
            return None
        try:
            timestamp, *others = parse_times(text)
            if not others and not timestamp.number and not timestamp.date_text:
                return timestamp.time_s
        except ValueError:
            pass
        raise InputError(f"--{name} must be a time of day such as 07:15, not '{text}'.")

    begin_s, end_s = parse_option("begin", options.begin), parse_option("end", options.end)
    if end_s is not None and end_s <= (begin_s or 0):
        end_s += DAY_S
    return begin_s, end_s


def _parse_bounds(timing: Timing) -> _Bounds:
    begins = timing.begin.parse(parse_times) if timing.begin else ()
    ends = timing.end.parse(parse_times) if timing.end else begins[1:]
    begin, end = begins[0] if begins else None, ends[-1] if ends else None
    if begin and timing.date and not begin.date_text:
        begin = begin._replace(date_text=timing.date.text)
    end_date = timing.end_date or (None if begin else timing.date)
    if end and end_date and not end.date_text:
        end = end._replace(date_text=end_date.text)
    cell = timing.begin or timing.end
    assert cell is not None
    return _Bounds(cell, begin, end)


def _get_first_timestamp(bounds: _Bounds) -> Timestamp:
    timestamp = bounds.begin or bounds.end
    assert timestamp is not None
    return timestamp


def _get_date_text(bounds: _Bounds) -> str:
    return _get_first_timestamp(bounds).date_text


def _inherit_dates(bounds: Mapping[Timing, _Bounds]) -> dict[Timing, _Bounds]:
    """Give a time without a date the date of the nearest row above it, or else the first date."""
    date_text = next(filter(None, map(_get_date_text, bounds.values())), "")
    dated = {}
    for timing, bound in bounds.items():
        date_text = _get_date_text(bound) or date_text
        first = _get_first_timestamp(bound)._replace(date_text=date_text)
        dated[timing] = bound._replace(begin=first) if bound.begin else bound._replace(end=first)
    return dated


def _convert_number(number: str, time_format: TimeFormat) -> int | None:
    if time_format != "hhmm":
        return round(float(number) * _UNITS_S[time_format])
    if float(number) < 25 and "." in number:
        number = f"{float(number) * 100:g}"
    hours, minutes = divmod(float(number), 100)
    is_valid = minutes.is_integer() and minutes < 60 and float(number) <= 2400
    return round(hours * 3600 + minutes * 60) if is_valid else None


def _find_time_formats(numbers: Sequence[str]) -> list[TimeFormat]:
    """Return the formats in which each of `numbers` is a plausible time, without equivalents."""
    largest = max(map(float, numbers))
    is_padded = any(re.fullmatch(r"0\d{3}", number) for number in numbers)
    is_dotted = any(re.fullmatch(r"\d\d?\.\d\d", number) for number in numbers)
    readings: dict[tuple[int | None, ...], TimeFormat] = {}
    candidates: list[tuple[TimeFormat, bool, int]] = [
        ("hhmm", is_padded or is_dotted or largest > 24, 60),
        ("seconds", not is_padded, 60),
        ("hours", not is_padded and largest <= 24, 300),
        ("days", largest <= 1 and any("." in number for number in numbers), 60),
    ]
    for time_format, is_possible, step_s in candidates:
        times_s = tuple(_convert_number(number, time_format) for number in numbers)
        # An inclusive end is one second short of a step.
        is_regular = all(t is not None and t % step_s in (0, step_s - 1) for t in times_s)
        if is_possible and is_regular and (any(times_s) or not largest):
            readings.setdefault(times_s, time_format)
    return list(readings.values())


def _convert_numbers(
    bounds: dict[Timing, _Bounds], time_format: TimeFormat | None, notes: Notes
) -> dict[Timing, _Bounds]:
    """Convert the times that are plain numbers, all in one format."""
    cells: dict[str, Cell] = {}
    for timing, (cell, begin, end) in bounds.items():
        for timestamp, source in ((begin, cell), (end, timing.end or cell)):
            if timestamp and timestamp.number:
                cells.setdefault(timestamp.number, source)
    if not cells:
        return bounds
    if time_format is None:
        is_survey = any(timing.date or timing.duration_s for timing in bounds)
        time_format = _infer_time_format(cells, is_survey)
        notes.add("Read times that are plain numbers as", time_format)

    def convert(timestamp: Timestamp | None) -> Timestamp | None:
        if not timestamp or not timestamp.number:
            return timestamp
        if (time_s := _convert_number(timestamp.number, time_format)) is None:
            raise cells[timestamp.number].make_error(f"is not a time in the format {time_format}")
        return timestamp._replace(time_s=time_s)

    return {t: _Bounds(cell, convert(b), convert(e)) for t, (cell, b, e) in bounds.items()}


def _infer_time_format(cells: Mapping[str, Cell], is_survey: bool) -> TimeFormat:
    """`is_survey` says that the file has dates or a period length, as a simulation's does not."""
    number, cell = next(
        (item for item in cells.items() if float(item[0])), next(iter(cells.items()))
    )
    if (unit := "".join(split_words(cell.column)[-1:])) in _UNIT_WORDS:
        return _UNIT_WORDS[unit]
    formats = _find_time_formats(list(cells))
    if len(formats) == 1:
        return formats[0]
    if formats == ["hhmm", "seconds"] and (is_survey or min(map(float, cells)) == 0):
        return "hhmm" if is_survey else "seconds"
    if not formats:
        number = next((number for number in cells if not _find_time_formats([number])), number)
        cell, formats = cells[number], ["hhmm", "seconds", "minutes"]
    readings = [
        f"{format_time(time_s)} (--time-format {time_format})"
        for time_format in formats
        if (time_s := _convert_number(number, time_format)) is not None
    ]
    raise cell.make_error(f"is ambiguous: it may be {' or '.join(readings)}")


def _resolve_meridiems(
    records: Sequence[Record], bounds: Mapping[Timing, _Bounds], notes: Notes
) -> dict[Timing, _Bounds]:
    """Read a time without AM or PM as PM, where a label or the row above says so."""
    late_tables = {
        record.table_index
        for record in records
        if record.timing in bounds and _is_24_hour(_get_first_timestamp(bounds[record.timing]))
    }
    tables = {record.timing: record.table_index for record in records}
    resolved = dict(bounds)
    # The times of each table that is labelled PM, and the other times of each date.
    sequences: dict[int | str, dict[int, Cell]] = defaultdict(dict)
    previous = Timestamp()
    for timing, (cell, begin, end) in bounds.items():
        first = _get_first_timestamp(bounds[timing])
        if not first.has_meridiem and tables[timing] not in late_tables:
            step_s = first.time_s + _NOON_S - previous.time_s
            continues = previous.has_meridiem and previous.time_s >= _NOON_S and 0 <= step_s <= 3600
            if timing.is_afternoon:
                sequences[tables[timing]].setdefault(first.time_s % _NOON_S, cell)
            if timing.is_afternoon or continues:
                resolved[timing] = _Bounds(cell, _add_pm(begin), _add_pm(end))
                notes.add("Read as PM, the times", cell.text)
            elif not late_tables:
                sequences[first.date_text].setdefault(first.time_s, cell)
        previous = _get_first_timestamp(resolved[timing])
    is_compass = not any(record.edges for record in records)
    for key, cells in sequences.items():
        # A table of edges may have its rows in any order.
        _require_unambiguous_hours(cells, is_chronological=is_compass)
        if isinstance(key, int) and (first_s := min(cells)) >= _MORNING_S:
            raise _make_meridiem_error(cells[first_s], first_s)
    return resolved


def _is_24_hour(timestamp: Timestamp) -> bool:
    is_seconds = float(timestamp.number or 0) > 2400
    return is_seconds or (timestamp.time_s >= 13 * 3600 and not timestamp.has_meridiem)


def _add_pm(timestamp: Timestamp | None) -> Timestamp | None:
    if not timestamp or timestamp.has_meridiem:
        return timestamp
    return timestamp._replace(time_s=timestamp.time_s % _NOON_S + _NOON_S, has_meridiem=True)


def _require_unambiguous_hours(cells: Mapping[int, Cell], *, is_chronological: bool) -> None:
    """Refuse times that restart as on a 12-hour clock. `cells` is in the file's order."""
    restarts = [
        (previous_s, time_s) for previous_s, time_s in pairwise(cells) if time_s < previous_s
    ]
    has_two_blocks = is_chronological and len(restarts) == 1 and len(cells) >= 4
    for previous_s, time_s in restarts:
        passes_noon = (previous_s // 3600, time_s // 3600) in ((12, 1), (11, 0))
        if passes_noon or (has_two_blocks and 3600 <= time_s < _MORNING_S <= previous_s):
            raise _make_meridiem_error(cells[time_s], time_s)


def _make_meridiem_error(cell: Cell, time_s: int) -> InputError:
    readings = format_time(time_s), format_time(time_s + _NOON_S)
    return cell.make_error(
        f"is ambiguous: it may be {' or '.join(readings)}. Add AM or PM to the times"
    )


class _Days(NamedTuple):
    indices: dict[str, int]  # The ordinal of each date, by its text.
    selected: dict[str, None]  # The texts of the dates on which a selected period may begin.


def _parse_date(text: str, *, is_day_first: bool) -> int:
    if not text:
        return 0
    if re.fullmatch(r"\d{5}", text):
        return _EXCEL_EPOCH.toordinal() + int(text)
    is_day_first = is_day_first and not re.match(r"\d{4}", text)
    default = datetime.datetime(2000, 1, 1)
    return parser.parse(text, default=default, ignoretz=True, dayfirst=is_day_first).toordinal()


def _index_dates(
    bounds: Mapping[Timing, _Bounds], selected_date: str | None, path: Path, notes: Notes
) -> _Days:
    """Number the dates. Of day-first and month-first, the order with the shorter span is taken."""
    begin_texts = dict.fromkeys(map(_get_date_text, bounds.values()))
    cells = {
        timestamp.date_text: timing.date or cell
        for timing, (cell, *timestamps) in bounds.items()
        for timestamp in timestamps
        if timestamp and (timestamp.date_text or timestamp.date_text in begin_texts)
    }
    if len(cells) == 1 and selected_date is None:
        return _Days(dict.fromkeys(cells, 0), begin_texts)
    orders: list[dict[str, int]] = [{}, {}]
    for text, cell in cells.items():
        try:
            for is_day_first, indices in enumerate(orders):
                indices[text] = _parse_date(text, is_day_first=bool(is_day_first))
        except ValueError, OverflowError:
            raise cell.make_error("has no valid date. Write it like 2024-04-15") from None
    indices = min(orders, key=lambda order: max(order.values()) - min(order.values()))
    if selected_date is None:
        return _Days(indices, begin_texts)
    selections = set()
    for order in orders:
        index = order.get(selected_date, order.get(selected_date.casefold()))
        if index is None and re.fullmatch(r"\d{4}-\d\d-\d\d", selected_date):
            ordinals = {str(datetime.date.fromordinal(i)): i for i in order.values() if i}
            index = ordinals.get(selected_date)
        selections.add(tuple(text for text in begin_texts if order[text] == index))
    if len(selections := selections - {()}) != 1:
        raise InputError(
            f"--date {selected_date} must be one of the dates of {path}, as written there: "
            f"{format_list(begin_texts) or 'it has none'}."
        )
    selected = dict.fromkeys(selections.pop())
    for text in begin_texts:
        if text not in selected:
            notes.add("Dropped dates that --date does not name", text)
    return _Days(indices, selected)


def _complete_periods(
    records: Sequence[Record],
    bounds: Mapping[Timing, _Bounds],
    day_indices: Mapping[str, int],
    period_min: int | None,
    notes: Notes,
) -> dict[Timing, Period]:
    """Return periods in seconds from the first date, and infer the length of those that lack it."""
    first_day = min(day_indices[_get_date_text(bound)] for bound in bounds.values())

    def get_time_s(timestamp: Timestamp, default_date: str) -> int:
        day = day_indices[timestamp.date_text or default_date] - first_day
        return day * DAY_S + timestamp.time_s

    periods = {}
    open_times: dict[tuple, dict[Timing, int]] = defaultdict(dict)
    for record in records:
        if record.timing in periods or not (bound := bounds.get(record.timing)):
            continue
        time_s = get_time_s(_get_first_timestamp(bound), "")
        if not (bound.begin and bound.end):
            open_times[record.table_index, record.junction_names][record.timing] = time_s
            continue
        end_s = get_time_s(bound.end, bound.begin.date_text)
        crosses_midnight = bound.end.time_s == 0 or 0 < end_s + DAY_S - time_s <= DAY_S // 2
        if end_s <= time_s and crosses_midnight:
            end_s += DAY_S
        if end_s <= time_s:
            cell = record.timing.end or bound.cell
            raise cell.make_error(f"is not after the beginning, {format_time(bound.begin.time_s)}")
        periods[record.timing] = Period(time_s, end_s)
    all_times_s = {time_s for times in open_times.values() for time_s in times.values()}
    for times in open_times.values():
        step_s = None
        for timing, time_s in times.items():
            duration_s = 60 * period_min if period_min else timing.duration_s
            if not duration_s:
                times_s = set(times.values()) if not step_s else set()
                times_s = times_s if len(times_s) > 1 else all_times_s
                duration_s = step_s = step_s or _infer_step_s(times_s, bounds[timing].cell)
                notes.add("Inferred the length of periods from their times", f"{step_s / 60:g} min")
            begin_s = time_s if bounds[timing].begin else time_s - duration_s
            periods[timing] = Period(begin_s, begin_s + duration_s)
    return periods


def _infer_step_s(times_s: Iterable[int], cell: Cell) -> int:
    clock_times_s = sorted({time_s % DAY_S for time_s in times_s})
    steps_s = {b - a for a, b in pairwise([*clock_times_s, clock_times_s[0] + DAY_S])}
    step_s = min(steps_s)
    is_irregular = any(other % step_s for other in steps_s if other <= MAX_INFERRED_PERIOD_S)
    if step_s > MAX_INFERRED_PERIOD_S or is_irregular:
        raise cell.make_error(
            "is ambiguous: the other times do not show whether its period lasts 5, 15 or 60 "
            "minutes. Add a column of end times, or give --period-min"
        )
    return step_s


def _extend_inclusive_ends(periods: dict[Timing, Period], notes: Notes) -> dict[Timing, Period]:
    """Read 07:00 to 07:14:59, 07:00 to 07:14 and 07:01 to 07:15 as 07:00 to 07:15."""
    begins_s, ends_s = map(set, zip(*periods.values(), strict=True))
    extended = {}
    for timing, (begin_s, end_s) in periods.items():
        if end_s not in begins_s and begin_s not in ends_s:
            if begin_s % 60 == 0 and end_s % 60 == 59:
                end_s += 1
            elif begin_s % 300 == 0 and end_s % 300 == 240:
                end_s += 60
            elif begin_s % 300 in (1, 60) and end_s % 300 == 0:
                begin_s -= begin_s % 300
        extended[timing] = Period(begin_s, end_s)
        if extended[timing] != periods[timing]:
            notes.add("Extended periods with inclusive bounds", str(extended[timing]))
    return extended


def _align_days(
    periods: dict[Timing, Period], bounds: Mapping[Timing, _Bounds], notes: Notes
) -> dict[Timing, Period]:
    """Continue undated counts past midnight, and overlay counts that were made on separate days."""
    span = _get_span(periods.values())
    distinct = sorted(set(periods.values()))
    dates = dict.fromkeys(map(_get_date_text, bounds.values()))
    if span.duration_s > MAX_DURATION_S and len(dates) > 1:
        if any((p.end_s - 1) // DAY_S > p.begin_s // DAY_S for p in distinct) or (
            {p.end_s for p in distinct if p.end_s % DAY_S == 0} & {p.begin_s for p in distinct}
        ):
            return periods
        notes.add("Combined by time of day the counts of the dates", format_list(dates))
        return {t: p.shift(-(p.begin_s // DAY_S) * DAY_S) for t, p in periods.items()}
    has_explicit_dates = all(
        _get_date_text(_parse_bounds(timing)) and not timing.is_date_inherited for timing in periods
    )
    # Seconds are a simulation's own time, which does not wrap round.
    is_clock = all(float(_get_first_timestamp(b).number or 0) <= 2400 for b in bounds.values())
    if len(dates) == 1 and is_clock and not has_explicit_dates and span.duration_s >= DAY_S:
        # The counts touch midnight from both sides, so they begin after their longest gap.
        gap_s, first_begin_s, covered_s = 0, span.begin_s, span.begin_s
        for period in distinct:
            if period.begin_s - covered_s > gap_s:
                gap_s, first_begin_s = period.begin_s - covered_s, period.begin_s
            covered_s = max(covered_s, period.end_s)
        if gap_s >= MIN_DAYTIME_GAP_S and span.end_s <= 2 * DAY_S:
            notes.add("Read as running past midnight, the counts from", format_time(first_begin_s))
            periods = {
                t: p.shift(DAY_S) if p.begin_s < first_begin_s else p for t, p in periods.items()
            }
    offset_s = DAY_S if _get_span(periods.values()).begin_s < 0 else 0
    return {timing: period.shift(offset_s) for timing, period in periods.items()}
