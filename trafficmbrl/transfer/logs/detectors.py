"""Reads the table that gives each detector's lane, signal groups and position."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pyarrow import parquet

from trafficmbrl.errors import InputError, format_suggestion
from trafficmbrl.scenario.making.limits import validate_input_file
from trafficmbrl.scenario.tables import Headings, Row, Table
from trafficmbrl.signals.region import Region
from trafficmbrl.transfer.logs import sizes
from trafficmbrl.transfer.logs.events import normalize_signal_name, parse_unsigned_integer
from trafficmbrl.transfer.logs.headings import SIGNAL_HEADINGS, describe_unused_columns
from trafficmbrl.transfer.logs.signal_groups import GroupKind, SignalGroup, parse_signal_group

MAX_TABLE_MB = 10
MAX_TABLE_CELLS = 5_000_000
MAX_LATENCY_S = 10
LOOP_M = 1.8  # six feet
_NULL_CELLS = {"null", "nan", "none", "n/a", "na", "-"}
_TRUE_CELLS, _FALSE_CELLS = {"true", "yes", "y", "x"}, {"false", "no", "n", "0", ""}
_LISTED_COUNT = 5
_MAX_CHANNEL = 255
_ATSPM_LANE_TYPES = {"2": "bike", "3": "pedestrian", "4": "exit", "E": "exit"}
_ATSPM_DETECTION_TYPES = {
    "ac": "advanced count",
    "as": "advanced speed",
    "ap": "advanced presence",
    "llc": "lane-by-lane count",
    "lls": "lane-by-lane with speed restriction",
    "yra": "yellow and red actuations",
    "sbp": "stop bar presence",
}


class _DetectorHeadings(Headings):
    def find_columns(self, cells: Sequence[str], path: Path) -> dict[str, int] | None:
        columns = super().find_columns(cells, path)
        return columns and columns | sizes.find_size_columns(cells, columns.values(), path)


HEADINGS = _DetectorHeadings(
    {
        "signal": SIGNAL_HEADINGS,
        "detector": (
            *("detchannel", "detectorchannel", "channel", "parameter", "detector"),
            *("detectornumber", "detectorid"),
        ),
        "phase": ("protectedphasenumber", "protectedphase", "phase", "phasenumber"),
    },
    {
        "lane": ("sumolane", "laneid", "lane"),  # Its absence has a message of its own.
        "phase is overlap": ("isprotectedphaseoverlap", "protectedphaseoverlap", "isoverlap"),
        "overlap": ("overlap", "overlapnumber"),
        "permissive phase": ("permissivephasenumber", "permissivephase", "permissive", "permphase"),
        "permissive is overlap": ("ispermissivephaseoverlap", "permissivephaseoverlap"),
        "fya": ("fya", "fyanumber", "flashingyellowarrow"),
        "function": ("function", "detectiontype", "detectiontypes", "detectortype", "type"),
        "lane type": ("lanetype", "lanetypeid"),
        "enabled": ("enabled", "isenabled"),
        "date disabled": ("datedisabled",),
        "latency": ("latencycorrection", "latencys"),
    },
)


class Detector(NamedTuple):
    signal: str  # as the log names it
    channel: int
    region: int
    lane: int  # index in the region of its lane at the stop line
    protected: SignalGroup | None
    distance_m: float = 0  # from the stop line back to its nearer end; infinite if unknown
    length_m: float = LOOP_M
    permissive: SignalGroup | None = None
    can_count: bool = True  # False if its function is presence or red-light running
    latency_s: float = 0  # by which its events lag the vehicles

    @property
    def groups(self) -> list[SignalGroup]:
        """The lane's one or two signal groups, with the protected one first."""
        return [group for group in (self.protected, self.permissive) if group]


class DetectorTable(NamedTuple):
    detectors: list[Detector]
    notes: list[str]  # on the rows and columns that were not used, and on assumed units


def read_detectors(file: str | Path, regions: Sequence[Region]) -> DetectorTable:
    """Read a CSV, workbook or Parquet table, and resolve its lanes in `regions`."""
    path = validate_input_file(file, MAX_TABLE_MB)
    lane_indices = {
        movement.from_lane: (index, movement.lane)
        for index, region in enumerate(regions)
        for movement in region.movements
        if not movement.is_crossing
    }
    detectors: dict[tuple[str, int], Detector] = {}
    signal_by_region: dict[int, str] = {}
    skipped_lines: dict[str, list[int]] = defaultdict(list)
    notes = []
    is_parquet = path.suffix.casefold() == ".parquet"
    for table in [_read_parquet_table(path)] if is_parquet else HEADINGS.read_tables(path):
        columns = HEADINGS.find_columns(table.header_cells, path) or {}
        if "lane" not in columns:
            raise InputError(
                f"{path} has no column 'lane'. Add one with the SUMO lane of each detector, such "
                f"as {', '.join(list(lane_indices)[:_LISTED_COUNT])}, and leave it empty for the "
                "detectors that are not to be used."
            )
        units_m, unit_notes = _get_units_m(table.header_cells, columns)
        notes += unit_notes + describe_unused_columns(table.header_cells, columns.values())
        for row in filter(lambda row: any(row.cells.values()), map(_clear_nulls, table.rows)):
            if reason := _get_skip_reason(row):
                skipped_lines[reason].append(row.line)
                continue
            detector = _parse_detector(row, lane_indices, units_m)
            if detectors.setdefault((detector.signal, detector.channel), detector) != detector:
                raise row.make_error(
                    "detector", "is listed twice. Leave out one that spans several lanes."
                )
            signal = signal_by_region.setdefault(detector.region, detector.signal)
            if signal != detector.signal:
                raise row.make_error(
                    "lane", f"leads to the junction of signal {signal}, not {detector.signal}."
                )
    notes += [
        f"skipped {len(lines):,} row(s) {reason}, from line {lines[0]}"
        for reason, lines in skipped_lines.items()
    ]
    if not detectors:
        raise InputError("; ".join([f"{path} lists no detectors", *notes]) + ".")
    return DetectorTable(sorted(detectors.values()), [f"{path.name}: {note}." for note in notes])


def _read_parquet_table(path: Path) -> Table:
    try:
        with parquet.ParquetFile(path) as file:
            names = file.schema_arrow.names
            if file.metadata.num_rows * len(names) > MAX_TABLE_CELLS:
                raise InputError(f"{path} has over {MAX_TABLE_CELLS:,} cells.")
            columns = HEADINGS.require_columns(names, path)
            records = file.read([names[index] for index in columns.values()]).to_pylist()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} can't be read: {str(error).rstrip('.')}.") from None
    rows = [
        Row(path, line, {name: str(record[names[i]]).strip() for name, i in columns.items()})
        for line, record in enumerate(records, start=1)
    ]
    return Table(names, rows)


def _get_units_m(
    header_cells: Sequence[str], columns: Mapping[str, int]
) -> tuple[dict[str, float | None], list[str]]:
    """Return the unit of each size column in metres, and a note for each unit that is assumed."""
    units_m, notes = {}, []
    for name in filter(columns.__contains__, sizes.MAX_SIZES_M):
        heading = header_cells[columns[name]]
        units_m[name] = sizes.get_heading_unit_m(name, heading)
        if units_m[name] is None and sizes.has_atspm_units(header_cells):
            units_m[name] = sizes.FOOT_M
            notes.append(f"read '{heading}' in feet, as in ATSPM")
    return units_m, notes


def _clear_nulls(row: Row) -> Row:
    """Return the row with a cell for every column, in which a database's NULL is empty."""
    cells = {name: text for name, text in row.cells.items() if text.casefold() not in _NULL_CELLS}
    return replace(row, cells=defaultdict(str, cells))


def _get_skip_reason(row: Row) -> str | None:
    cells = row.cells
    if sum(bool(cells[name]) for name in (*HEADINGS.required, "lane")) < 3:
        return "with too few cells for a detector"
    if cells["date disabled"] or (cells["enabled"] and not row.parse("enabled", _parse_flag)):
        return "for disabled detectors"
    lane_type = _ATSPM_LANE_TYPES.get(cells["lane type"].removesuffix(".0"), cells["lane type"])
    if re.search(r"(?i)\b(ped|bike|bicycle|exit)", f"{lane_type} {cells['function']}"):
        return "for pedestrian, bicycle or exit detectors"
    return None if cells["lane"] else "with no lane"


def _parse_detector(
    row: Row, lane_indices: Mapping[str, tuple[int, int]], units_m: Mapping[str, float | None]
) -> Detector:
    if not row.cells["signal"]:
        raise row.make_error("signal", "is empty. Name the signal on every row.")
    if (lane := row.cells["lane"].removeprefix("'")) not in lane_indices:
        hint = (
            format_suggestion(lane, lane_indices) or f" SUMO's lanes are like {min(lane_indices)}."
        )
        raise row.make_error("lane", f"is not a lane that ends at one of the run's signals.{hint}")
    sizes_m = {
        name: row.parse(name, partial(sizes.parse_size_m, name=name, default_unit_m=unit_m))
        for name, unit_m in units_m.items()
        if row.cells[name]
    }
    words = re.findall(r"[^\W_]+", row.cells["function"].casefold())
    function = " ".join(_ATSPM_DETECTION_TYPES.get(word, word) for word in words)
    is_advance = re.search("advance|upstream|setback|system", function)
    is_zone = "presence" in function and "length" not in sizes_m
    is_past_line = re.search(r"yellow|red.?light|speed restriction", function)
    protected, permissive = _parse_signal_groups(row)
    region_index, lane_index = lane_indices[lane]
    signal = normalize_signal_name(row.cells["signal"])
    return Detector(
        signal=signal,
        channel=row.parse("detector", partial(_parse_channel, signal=signal)),
        region=region_index,
        lane=lane_index,
        protected=protected,
        distance_m=sizes_m.get("distance") or (math.inf if is_advance else 0),
        length_m=sizes_m.get("length", LOOP_M),
        permissive=permissive,
        can_count="count" in function or not (is_zone or is_past_line),
        latency_s=row.parse("latency", _parse_latency_s),
    )


def _parse_channel(text: str, signal: str) -> int:
    """Parse a channel, or ATSPM's DetectorID, which is the signal followed by two digits."""
    match = re.fullmatch(rf"0*{re.escape(signal)}(\d\d)", text)
    is_channel = text.isdecimal() and int(text) <= _MAX_CHANNEL
    return parse_unsigned_integer(match[1] if match and not is_channel else text)


def _parse_signal_groups(row: Row) -> tuple[SignalGroup | None, SignalGroup | None]:
    """Return the row's protected and permissive signal groups, of which one may be None."""

    def parse_group(column: str, flag_column: str) -> SignalGroup | None:
        kind: GroupKind = "overlap" if row.parse(flag_column, _parse_flag) else "phase"
        return row.parse(column, partial(parse_signal_group, default_kind=kind))

    phase = parse_group("phase", "phase is overlap")
    protected = row.parse("overlap", partial(_apply_overlap, phase=phase))
    permissive = parse_group("permissive phase", "permissive is overlap")
    if protected and protected.kind == "FYA":
        protected, permissive = None, protected
    if row.cells["fya"].casefold() not in _TRUE_CELLS | _FALSE_CELLS:
        permissive = row.parse("fya", partial(parse_signal_group, default_kind="FYA")) or permissive
    if not (protected or permissive):
        raise row.make_error(
            "phase", "names no phase or overlap, and the row has no permissive one."
        )
    return protected, permissive


def _apply_overlap(text: str, phase: SignalGroup | None) -> SignalGroup | None:
    """Interpret an `overlap` cell, which either names an overlap or flags `phase` as one."""
    if text.casefold() in _FALSE_CELLS:
        return phase
    if phase and text.casefold() in _TRUE_CELLS:
        return phase._replace(kind="overlap")
    overlap = parse_signal_group(text, "overlap")
    if phase and phase.number != 1 and text[0].isdigit() and overlap == ("overlap", 1):
        raise ValueError(
            f"could mean overlap 1, or that the phase is overlap {phase.number}. Write A or true"
        )
    return overlap or phase


def _parse_flag(text: str) -> bool:
    flag = re.sub(r"[.,]0+$", "", text.casefold())
    if flag not in {"1", *_TRUE_CELLS, *_FALSE_CELLS}:
        raise ValueError("is neither true nor false")
    return flag not in _FALSE_CELLS


def _parse_latency_s(text: str) -> float:
    match = re.fullmatch(r"([-+]?\d*[.,]?\d+) ?s?", text or "0")
    if not match or abs(latency_s := float(match[1].replace(",", "."))) > MAX_LATENCY_S:
        raise ValueError(f"is not a number of seconds up to {MAX_LATENCY_S}")
    return latency_s
