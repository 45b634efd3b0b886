"""Reads the tables of a CSV file or a workbook into records, one for each count."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from trafficmbrl.errors import InputError, format_suggestion
from trafficmbrl.scenario.making.limits import require_at_most
from trafficmbrl.scenario.making.turning_counts.cells import (
    Cell,
    is_clock_time,
    parse_count,
    parse_times,
)
from trafficmbrl.scenario.making.turning_counts.labels import (
    PEDESTRIAN,
    TOTAL,
    TRUCK,
    UNSUPPORTED,
    Label,
    parse_label,
)
from trafficmbrl.scenario.making.turning_counts.layout import (
    MOVEMENT_ROLES,
    PLAIN_NUMBER,
    TIME_ROLES,
    Layout,
    build_layout,
    count_headings,
    find_role,
)
from trafficmbrl.scenario.making.turning_counts.notes import Notes, format_list
from trafficmbrl.scenario.making.turning_counts.records import MAX_RECORDS, Record, Timing
from trafficmbrl.scenario.making.turning_counts.titles import Titles
from trafficmbrl.scenario.sheets import Sheet, SheetRow, read_sheets

MAX_HEADER_ROWS = 4
_TITLE_TOPIC = "Read as titles or notes"
_NOT_COUNTED = re.compile(r"(?i)[-*.x\u2013\u2014]*|n/?a|null|none|nan")
_FORCED_TEXT = re.compile(r"""^(?:="(.*)"|'(.*))$""")  # Both keep Excel from converting a cell.
_SUMMARY = re.compile(
    r"(?i)(?<![\w.])(?:(?:sub)?totals?|sum|summe|gesamt|peak|phf|average|mean)(?![\w.])|%"
    r"|^\+\d+ min|^1 (?:hr|hour)$"  # Offsets into a peak hour, and an hourly total.
)
_SUBTOTAL = re.compile(r"(?i)(?:hourly|hour|hr|grand|sub)[- ]?totals?:?")
_AFTERNOON = re.compile(r"(?i)pm(?: peak)?(?: hour| period)?")
_UNIQUE_ROLES = ("from", "to", "begin", "end", "class", "duration")


def read_table_records(path: Path, sheet_names: Sequence[str], notes: Notes) -> list[Record]:
    """Return the records of the sheets in `sheet_names`, or of all sheets if it is empty."""
    sheets = read_sheets(path, count_headings)
    known_names = [sheet.name for sheet in sheets if sheet.name is not None]
    for name in sheet_names:
        if name.casefold() not in map(str.casefold, known_names):
            raise InputError(
                f"{path} has no sheet '{name}'.{format_suggestion(name, known_names)} "
                f"Its sheets are: {format_list(known_names) or 'none'}."
            )
    records: list[Record] = []
    has_table = False
    for sheet in sheets:
        if sheet_names and str(sheet.name).casefold() not in map(str.casefold, sheet_names):
            notes.add("Dropped sheets that --sheet does not name", f"'{sheet.name}'")
            continue
        reader = _SheetReader(sheet, notes, records[-1].table_index if records else 0)
        for record in reader.read_records():
            records.append(record)
            require_at_most(len(records), MAX_RECORDS, "counts or more", path)
        has_table |= reader.has_table
    if not has_table:
        raise InputError(
            f"{path} needs a header row with counts under it: either the columns from, to, "
            "begin, end and count, or a time and movements such as NBL, NBT and NBR."
        )
    return _attach_truck_shares(records, notes)


@dataclass
class _SheetReader:
    """Scans a sheet from the top. Titles and headers apply to the rows of data that follow."""

    sheet: Sheet
    notes: Notes
    table_index: int
    has_table: bool = False
    layout: Layout | None = None
    titles: Titles = field(default_factory=Titles)
    keys_above: dict[int, Cell] = field(default_factory=dict)
    dropped_rows: list[tuple[str, SheetRow]] = field(default_factory=list)

    def read_records(self) -> Iterator[Record]:
        self.titles.apply_row([self.sheet.name or ""])
        rows = [
            SheetRow(line, [_FORCED_TEXT.sub(r"\1\2", cell) for cell in cells])
            for line, cells in self.sheet.rows
            if any(cells)
        ]
        text_rows: list[SheetRow] = []
        for is_data, group in groupby(rows, lambda row: self._is_data(row.cells)):
            if not is_data:
                text_rows = list(group)
                continue
            data_rows = list(group)
            # A row of lane counts or factors may come before the first period.
            samples = (row for row in data_rows[:3] if not _SUMMARY.search(_get_first_text(row)))
            timed_rows = (row for row in samples if any(map(is_clock_time, row.cells)))
            self._apply_text_rows(text_rows, next(timed_rows, data_rows[0]))
            text_rows = []
            for row in data_rows:
                if self.layout:
                    yield from self._read_row(self.layout, row)
                else:
                    self.titles.apply_row(row.cells)
                    self.dropped_rows.append(("Dropped rows outside a table of counts", row))
        self.dropped_rows += [(_TITLE_TOPIC, row) for row in text_rows]
        self._report_dropped_rows()

    def _report_dropped_rows(self) -> None:
        if not self.has_table:
            if self.dropped_rows:
                self.notes.add("Dropped sheets without a table of counts", f"'{self.sheet.name}'")
            return
        prefix = "line" if self.sheet.name is None else f"sheet '{self.sheet.name}' row"
        for topic, row in self.dropped_rows:
            self.notes.add(topic, f"{prefix} {row.line} ({_get_first_text(row)[:30]})")

    def _is_data(self, cells: Sequence[str]) -> bool:
        if not any(PLAIN_NUMBER.fullmatch(cell) or is_clock_time(cell) for cell in cells if cell):
            return False
        filled = [cell for cell in cells if cell]
        if find_role(filled[0]) and len(filled) == 2:
            return False  # A property of the survey, such as `Intersection, 12`.
        return not any(map(find_role, filled)) or count_headings(cells) < 2

    def _apply_text_rows(self, rows: list[SheetRow], first_row: SheetRow) -> None:
        """Apply the titles and the header, if any, between two rows of data."""
        header_indices = [i for i, row in enumerate(rows) if count_headings(row.cells) >= 2]
        titles = self.titles
        previous_state = titles.section, titles.junction_names
        for index, row in enumerate(rows):
            if index not in header_indices or _get_first_text(row).endswith(":"):
                titles.apply_row(row.cells)
            elif index != header_indices[-1]:
                titles.apply_row(row.cells[:1])
        titles.end_section()
        is_excerpt = any(
            _SUMMARY.search(_get_first_text(row)) for row in rows
        )  # such as a peak hour
        if is_excerpt or previous_state != (titles.section, titles.junction_names):
            self.table_index += 1
        header_rows: list[SheetRow] = []
        for index in reversed(header_indices[-MAX_HEADER_ROWS:]):
            stack = [rows[index]]
            for row in reversed(rows[max(index + 1 - MAX_HEADER_ROWS, 0) : index]):
                if not any(row.cells[1:]) or row.cells == rows[index].cells:
                    break
                # A property such as `Counted by: Van` is a title, unless it lists the approaches.
                if not _get_first_text(row).endswith(":") or _has_direction(row.cells):
                    stack.insert(0, row)
            location = self.sheet.format_location(rows[index].line)
            cells = [row.cells for row in stack]
            if titles.approach and not any(map(_has_direction, cells)):
                turns_deg = (parse_label(cell).turn_deg for cell in cells[-1])
                cells.insert(0, ["" if turn is None else titles.approach for turn in turns_deg])
            if layout := build_layout(cells, first_row.cells, titles.section, location):
                self._start_table(layout, location)
                header_rows = [row for row in stack if count_headings(row.cells)]
                break
        else:
            if any(sum(map(bool, map(find_role, rows[i].cells))) for i in header_indices):
                self.layout = None
        if self.layout:
            titles.register_table()
        self.dropped_rows += [(_TITLE_TOPIC, row) for row in rows if row not in header_rows]

    def _start_table(self, layout: Layout, location: str) -> None:
        for role in _UNIQUE_ROLES:
            if len(layout.roles.get(role, ())) > 1:
                raise InputError(f"{location} has more than one '{role}' column. Keep one.")
        if layout != self.layout:
            self.keys_above = {}
        self.layout, self.has_table = layout, True
        self.table_index += 1

    def _read_row(self, layout: Layout, row: SheetRow) -> Iterator[Record]:
        location = self.sheet.format_location(row.line)
        if reason := _find_drop_reason(layout, row.cells, self.keys_above):
            self.dropped_rows.append((reason, row))
            self._remember_summary_label(layout, row, location)
            return
        texts = self.sheet.pad_row(row, len(layout.names))
        for index in layout.dropped_indices:
            if texts[index]:
                self.notes.add("Dropped columns", f"'{layout.names[index]}'")
        section = self.titles.section
        if section.road_user:
            self.notes.add("Classes taken from titles and sheet names", section.road_user)
        keys = self._fill_keys(layout, texts, location)
        timing = self._make_timing(layout, keys, texts)
        edges = (*keys["from"], *keys["to"]) if "from" in keys else ()
        row_label = _parse_row_label(keys, self.notes)
        junction_names = tuple(cell.text for cell in keys.get("junction", ()) if cell.text)
        junction_names = junction_names or self.titles.junction_names
        for index, column_label, time in layout.values:
            cell = Cell(location, layout.names[index], texts[index])
            if _NOT_COUNTED.fullmatch(cell.text) and len(layout.values) > 1:
                self.notes.add("Dropped cells without a number, in the columns", f"'{cell.column}'")
                continue
            label = column_label.merge(row_label)
            label = label if label.road_user not in (None, TOTAL) else label.merge(section)
            value = cell.parse(_parse_percentage if label.is_percent else parse_count)
            has_movement = edges or (label.heading_deg is not None and label.turn_deg is not None)
            is_movement_needed = label.road_user != PEDESTRIAN and not label.is_percent
            if label.road_user == UNSUPPORTED:
                self.notes.add("Dropped classes that are not simulated", _format_class(label))
            elif is_movement_needed and not has_movement:
                raise cell.make_error("has no approach and turn, such as NBL, in its row or column")
            else:
                yield Record(
                    cell,
                    value,
                    label,
                    timing._replace(begin=time) if time else timing,
                    edges,
                    junction_names,
                    self.sheet.name,
                    self.table_index,
                    section.road_user,
                )

    def _remember_summary_label(self, layout: Layout, row: SheetRow, location: str) -> None:
        """A merged `Total` cell also covers the following periods."""
        if any(_get_texts(layout, row.cells, TIME_ROLES)):
            for index in layout.roles.get("junction", ()):
                if any(map(_is_total, row.cells[index : index + 1])):
                    self.keys_above[index] = Cell(location, layout.names[index], row.cells[index])

    def _fill_keys(
        self, layout: Layout, texts: Sequence[str], location: str
    ) -> dict[str, list[Cell]]:
        """Return the cells that identify a row. An empty one continues the merged cell above."""
        keys: dict[str, list[Cell]] = {}
        for role, indices in layout.roles.items():
            for index in indices:
                if texts[index] or index not in self.keys_above:
                    self.keys_above[index] = Cell(location, layout.names[index], texts[index])
                elif self.keys_above[index].text:
                    topic = "Filled empty cells from the row above, in the columns"
                    self.notes.add(topic, f"'{layout.names[index]}'")
                keys.setdefault(role, []).append(self.keys_above[index])
        return keys

    def _make_timing(
        self, layout: Layout, keys: dict[str, list[Cell]], texts: Sequence[str]
    ) -> Timing:
        begin, end, date, end_date, minute, duration = (
            keys[role][0] if role in keys else None
            for role in ("begin", "end", "date", "end_date", "minute", "duration")
        )
        if begin and minute:
            begin = begin._replace(text=f"{begin.text}:{minute.text:0>2}")
        return Timing(
            begin,
            end,
            date if date and date.text else None,
            end_date if end_date and end_date.text else None,
            duration.parse(_parse_duration_s)
            if duration and not (begin and end)
            else self.titles.duration_s,
            is_date_inherited=bool(date) and not texts[layout.roles["date"][0]],
            is_afternoon=self.titles.is_afternoon or any(map(_AFTERNOON.fullmatch, texts)),
        )


def _get_first_text(row: SheetRow) -> str:
    return next(filter(None, row.cells))


def _has_direction(cells: Sequence[str]) -> bool:
    return any(parse_label(cell).has_direction for cell in cells)


def _get_texts(layout: Layout, cells: Sequence[str], roles: Sequence[str]) -> list[str]:
    indices = (index for role in roles for index in layout.roles.get(role, ()))
    return [cells[index] if index < len(cells) else "" for index in indices]


def _is_total(text: str) -> bool:
    label = parse_label(text)
    return label.road_user == TOTAL and label.is_recognized and label.turn_deg is None


def _find_drop_reason(
    layout: Layout, cells: Sequence[str], keys_above: dict[int, Cell]
) -> str | None:
    """Return the report's topic for a row that holds no counts of its own, or None."""
    if records := _get_texts(layout, cells, ["record"]):
        is_used = records[0].casefold() in ("volume", "heavyvehicles")
        return None if is_used else "Dropped UTDF records other than Volume and HeavyVehicles"
    movement_texts = _get_texts(layout, cells, ("from", "to", *MOVEMENT_ROLES))
    time_texts = _get_texts(layout, cells, TIME_ROLES)
    other_texts = _get_texts(layout, cells, ("junction", "date"))
    if not any(other_texts):
        other_texts = [
            keys_above[i].text for i in layout.roles.get("junction", ()) if i in keys_above
        ]
    has_time = any(re.search(r"(?i)\d|noon|midnight", text) for text in time_texts)
    is_summary = (
        any(map(_is_total, movement_texts + other_texts))
        or any(map(_SUMMARY.fullmatch, movement_texts + other_texts))
        or any(map(_SUMMARY.search, time_texts))
        or any(map(_SUBTOTAL.fullmatch, cells))
        or (not has_time and bool(_SUMMARY.search(cells[0])) and 0 in layout.dropped_indices)
    )
    if "from" in layout.roles and layout.roles["from"] < layout.roles["to"] and not has_time:
        # A merged cell never continues to the right of one that changes.
        is_summary |= bool(movement_texts[0]) and not movement_texts[1]
    if is_summary:
        return "Dropped totals and summaries"
    continues_period = not any(time_texts) and any(_get_texts(layout, cells, ("class", "junction")))
    if time_texts and not has_time and not any(movement_texts) and not continues_period:
        return "Dropped rows without a time"
    return None


def _parse_row_label(keys: dict[str, list[Cell]], notes: Notes) -> Label:
    """Return what the cells of a row say about its movement and its class."""
    row_label = Label()
    if records := keys.get("record"):  # Synchro's lane groups have hourly volumes.
        is_volume = records[0].text.casefold() == "volume"
        row_label = Label(is_hourly=True) if is_volume else Label(road_user=TRUCK, is_percent=True)
    for cell in keys.get("class", ()):
        label = parse_label(cell.text)
        if not label.is_recognized or not (label.road_user or label.is_count):
            raise cell.make_error(
                "is not a known class. Write car, van, truck, articulated, bus, motorcycle, "
                "bicycle, pedestrian or total"
            )
        row_label = row_label.merge(label)
    cells = [(role, cell) for role in MOVEMENT_ROLES for cell in keys.get(role, ())]
    if "from" in keys:
        for _, cell in cells:
            notes.add("Dropped columns", f"'{cell.column}'")
        return row_label
    for _, cell in cells:
        row_label = row_label.merge(parse_label(cell.text))
    for role, cell in cells:
        if row_label.heading_deg is None and parse_label(cell.text).compass_deg is not None:
            if role == "movement":
                raise cell.make_error("is ambiguous: it may name the leg or the travel direction")
            row_label = row_label.resolve_compass(is_leg=role == "leg")
            meaning = "the leg that traffic comes from" if role == "leg" else "the travel direction"
            notes.add(f"Read compass points as {meaning}, in the columns", f"'{cell.column}'")
    return row_label._replace(compass_deg=None)


def _format_class(label: Label) -> str:
    name = " ".join(sorted(label.variant))
    return f"{name} on crosswalk" if parse_label(name).road_user != UNSUPPORTED else name


def _parse_duration_s(text: str) -> int:
    if ":" in text:
        duration_s = parse_times(text)[0].time_s
    elif match := re.fullmatch(r"(?i)(\d{1,4})(?:[.,]0+)? ?(?:min\w*)?", text):
        duration_s = 60 * int(match[1])
    else:
        duration_s = 0
    if not 0 < duration_s <= 4 * 3600:
        raise ValueError("is not a number of minutes from 1 to 240")
    return duration_s


def _parse_percentage(text: str) -> float:
    number = text.removesuffix("%").strip().replace(",", ".")
    if not re.fullmatch(r"\d*\.?\d+(?:[eE][-+]?\d\d?)?", number) or float(number) > 100:
        raise ValueError("is not a percentage from 0 to 100")
    return float(number)


def _attach_truck_shares(records: list[Record], notes: Notes) -> list[Record]:
    """Move each percentage of heavy vehicles onto the counts to which it applies."""
    percentages = [record for record in records if record.label.is_percent]
    if not percentages:
        return records
    # A workbook stores a cell that shows 3% as 0.03.
    largest = max(percentages, key=lambda record: record.value)
    is_fraction = 0 < largest.value < 1 and not any("%" in r.cell.text for r in percentages)
    if is_fraction and largest.value > 0.3:
        raise largest.cell.make_error(
            f"is ambiguous: it may be {largest.value:g}% or {100 * largest.value:g}%. Add a % sign"
        )
    if is_fraction:
        notes.add("Read as fractions of 1, the columns", f"'{largest.cell.column}'")

    def make_key(record: Record, heading_deg: int | None, turn_deg: int | None) -> tuple:
        row = record.table_index, record.junction_names, record.timing, record.edges
        return *row, heading_deg, turn_deg

    shares = {
        make_key(record, record.label.heading_deg, record.label.turn_deg): record.value
        / (1 if is_fraction else 100)
        for record in percentages
    }
    counts = []
    for record in records:
        heading_deg, _, turn_deg, *_ = record.label
        scopes = (heading_deg, turn_deg), (heading_deg, None), (None, None)
        keys = [key for scope in scopes if (key := make_key(record, *scope)) in shares]
        if not record.label.is_percent:
            counts.append(record._replace(truck_share=shares[keys[0]]) if keys else record)
    return counts
