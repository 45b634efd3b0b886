"""Parses event logs, a block at a time, into each signal's sorted events."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.making.limits import validate_input_file
from trafficmbrl.transfer.logs.events import (
    MAX_PARAMETER,
    USED_CODES,
    EventLog,
    Events,
    normalize_signal_name,
    parse_distinct,
    parse_unsigned_integer,
)
from trafficmbrl.transfer.logs.log_file import Block, LogFile
from trafficmbrl.transfer.logs.timestamps import DateOrder, parse_times_ms

MAX_FILE_MB = 20_000
MAX_ROWS = 200_000_000  # in all files
MAX_SIGNALS = 10_000
_MAX_INTEGER = 10**9 - 1  # Manufacturers' own events have large codes.
_MIN_ROWS_FOR_TENTHS = 100


def read_logs(
    files: Sequence[str | Path], dates: DateOrder | None = None, signal: str | None = None
) -> EventLog:
    """Read logs whose rows may come in any order and in any of the `files`.

    `dates` says how to read 01/02/2024, and `signal` names the signal of a file that doesn't.
    """
    parts: dict[str, list[np.ndarray]] = defaultdict(list)
    skipped_codes: Counter[int] = Counter()
    row_count, notes = 0, []
    for log_file in [LogFile(validate_input_file(file, MAX_FILE_MB), signal) for file in files]:
        event_count, has_tenths = 0, False
        for block in log_file.read_blocks():
            row_count += len(block)
            used_block, events = _parse_events(block, dates, skipped_codes)
            event_count += len(used_block)
            has_tenths = has_tenths or (events.times_ms % 1000).any()
            for name, keys in _split_by_signal(used_block, events.pack()):
                parts[name].append(keys)
            if row_count > MAX_ROWS or len(parts) > MAX_SIGNALS:
                raise InputError(
                    f"With {log_file.path}, the logs are over the limit of {MAX_ROWS:,} rows and "
                    f"{MAX_SIGNALS:,} signals."
                )
        if not has_tenths and event_count > _MIN_ROWS_FOR_TENTHS:
            raise InputError(
                f"{log_file.path} has no tenths of a second in its timestamps. A spreadsheet drops "
                "them: use the file as it was exported."
            )
        notes += log_file.get_notes()
    sorted_keys = {name: _sort_unique(np.concatenate(parts.pop(name))) for name in sorted(parts)}
    repeated_count = row_count - skipped_codes.total() - sum(map(len, sorted_keys.values()))
    return EventLog(sorted_keys, row_count, repeated_count, skipped_codes, notes)


def _sort_unique(keys: np.ndarray) -> np.ndarray:
    keys.sort()
    return keys[np.r_[True, keys[1:] != keys[:-1]]]


def _parse_events(
    block: Block, dates: DateOrder | None, skipped_codes: Counter[int]
) -> tuple[Block, Events]:
    """Return the rows that are used and their events, and count the others in `skipped_codes`.

    No other cell of a row with an unused code is parsed, since its meaning is the manufacturer's.
    """

    def keep_rows(block: Block, codes: np.ndarray, is_used: np.ndarray) -> tuple[Block, np.ndarray]:
        values, counts = np.unique(codes[~is_used], return_counts=True)
        skipped_codes.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
        return block.filter(is_used), codes[is_used]

    codes = block.parse("event code", _parse_integers)
    block, codes = keep_rows(block, codes, np.isin(codes, USED_CODES))
    parameters = block.parse("parameter", _parse_integers)
    is_in_range = (parameters >= 0) & (parameters <= MAX_PARAMETER)
    block, codes = keep_rows(block, codes, is_in_range)
    event_times_ms = _join_dates(block).parse("timestamp", partial(parse_times_ms, order=dates))
    return block, Events(event_times_ms, codes, parameters[is_in_range])


def _parse_integers(column: pa.Array) -> np.ndarray:
    values, indices = parse_distinct(column, _parse_integer)
    return np.array(values, np.int64)[indices]


def _parse_integer(text: str) -> int:
    digits = text.strip()
    return (-1 if digits.startswith("-") else 1) * parse_unsigned_integer(
        digits.removeprefix("-"), _MAX_INTEGER
    )


def _join_dates(block: Block) -> Block:
    """Prefix each timestamp that is only a time of day with the row's date, if it has one."""
    if "date" not in block.columns or pa.types.is_timestamp(block.columns["timestamp"].type):
        return block
    dates, times = (block.columns[name].cast(pa.string()) for name in ("date", "timestamp"))
    lacks_date = pc.and_(pc.match_substring_regex(times, r"^\s*\d{1,2}:"), dates.is_valid())
    joined = pc.if_else(lacks_date, pc.binary_join_element_wise(dates, times, " "), times)
    return replace(block, columns=block.columns | {"timestamp": joined})


def _split_by_signal(block: Block, keys: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield copies of each signal's `keys`, so that the block can be freed."""
    names, indices = block.parse("signal", partial(parse_distinct, parse=normalize_signal_name))
    counts = np.bincount(indices, minlength=len(names))
    sorted_keys = keys[np.argsort(indices, kind="stable")]
    for name, end, count in zip(names, counts.cumsum(), counts, strict=True):
        yield name, sorted_keys[end - count : end].copy()
