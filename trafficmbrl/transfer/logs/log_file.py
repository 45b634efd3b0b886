"""Splits one event log, CSV or Parquet, into blocks of unparsed columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.sheets import decode_text
from trafficmbrl.scenario.tables import Headings
from trafficmbrl.transfer.logs.events import CellError
from trafficmbrl.transfer.logs.headings import SIGNAL_HEADINGS, describe_unused_columns

HEADINGS = Headings(
    {
        "timestamp": ("timestamp", "eventtimestamp", "datetime", "eventtime", "time"),
        "event code": ("eventcode", "code", "eventtypeid", "eventid", "eventtype", "event"),
        "parameter": ("eventparam", "eventparameter", "parameter", "param"),
    },
    {"signal": SIGNAL_HEADINGS, "date": ("date",)},
)
_START_BYTES = 2**16  # in which the header is looked for
_BLOCK_BYTES, _BLOCK_ROWS = 2**23, 2**18
_PARQUET_MAGIC = b"PAR1"
_NULL_CELLS = ["", "NULL", *("-" * width for width in range(2, 65))]  # sqlcmd underlines headings.
_MIN_EVENT_CELLS = 3  # Empty rows, notes and totals have fewer filled cells.


@dataclass(frozen=True)
class Block:
    """Rows of a log, with their numbers in the file for error messages."""

    columns: dict[str, pa.Array]
    row_numbers: np.ndarray
    location: str  # the part of an error message that precedes the row number

    def __len__(self) -> int:
        return len(self.row_numbers)

    def filter(self, mask: np.ndarray) -> Block:
        if mask.all():
            return self
        columns = {name: column.filter(mask) for name, column in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[mask])

    def parse[Value](self, name: str, parse_column: Callable[[pa.Array], Value]) -> Value:
        """Parse the column `name`. An empty or invalid cell raises an InputError with its row."""
        column = self.columns[name]
        try:
            if column.null_count:
                raise CellError(int(np.argmax(column.is_null())), "is empty")
            return parse_column(column)
        except CellError as error:
            cell = f"'{column[error.index]}'" if column[error.index].is_valid else "the cell"
            row_number = self.row_numbers[error.index]
            raise InputError(
                f"{self.location} {row_number}, column '{name}': {cell} {error}."
            ) from None
        except pa.ArrowException as error:
            raise InputError(
                f"{self.location} {self.row_numbers[0]} or later, column '{name}': {error}."
            ) from None


class LogFile:
    """One log. `signal` supplies the signal column if the file has none."""

    def __init__(self, path: Path, signal: str | None) -> None:
        self.path, self._signal = path, signal
        self._column_notes: list[str] = []
        self._skipped_count, self._first_skipped_row = 0, np.inf

    def read_blocks(self) -> Iterator[Block]:
        """Yield the rows that hold an event, with a "signal" column."""
        event_count = 0
        try:
            with pa.input_stream(self.path) as stream:
                start = stream.read(_START_BYTES)
            is_parquet = start.startswith(_PARQUET_MAGIC)
            for block in self._read_parquet() if is_parquet else self._read_csv(start):
                if event_block := self._select_events(block):
                    event_count += len(event_block)
                    yield event_block
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(f"{self.path} can't be read: {str(error).rstrip('.')}.") from None
        if not event_count:
            raise InputError(f"{self.path} holds no events.")

    def get_notes(self) -> list[str]:
        """Describe the columns and rows that `read_blocks` did not use."""
        notes = list(self._column_notes)
        if self._skipped_count:
            notes.append(
                f"skipped {self._skipped_count:,} row(s) that are empty, repeat the header or have "
                f"too few cells for an event, from row {self._first_skipped_row:.0f}"
            )
        return [f"{self.path.name}: {note}." for note in notes]

    def _select_events(self, block: Block) -> Block:
        columns = {name: column for name, column in block.columns.items() if name != "date"}
        if any(column.null_count for column in columns.values()):
            empty_counts = np.sum([column.is_null() for column in columns.values()], axis=0)
            self._count_skipped(block.row_numbers[empty_counts > 1])
            block = block.filter(empty_counts <= 1)
        if "signal" in columns:
            return block
        signals = pa.repeat(self._signal, len(block))
        return replace(block, columns=block.columns | {"signal": signals})

    def _count_skipped(self, row_numbers: np.ndarray) -> None:
        self._skipped_count += len(row_numbers)
        self._first_skipped_row = np.min(row_numbers.astype(float), initial=self._first_skipped_row)

    def _check_columns(self, header_cells: Sequence[str], columns: dict[str, int]) -> None:
        if "signal" not in columns and not self._signal:
            raise InputError(
                f"{self.path} has no column that names the signal. Give --signal, with the name "
                "that the table of detectors has for it."
            )
        self._column_notes = describe_unused_columns(header_cells, columns.values())

    def _read_parquet(self) -> Iterator[Block]:
        with parquet.ParquetFile(self.path, pre_buffer=False) as file:
            names = file.schema_arrow.names
            indices = HEADINGS.require_columns(names, self.path)
            self._check_columns(names, indices)
            next_row = 1
            for batch in file.iter_batches(
                _BLOCK_ROWS, columns=[names[i] for i in indices.values()]
            ):
                columns = {name: _decode(batch[names[index]]) for name, index in indices.items()}
                yield Block(columns, next_row + np.arange(len(batch)), f"{self.path}, row")
                next_row += len(batch)

    def _read_csv(self, start: bytes) -> Iterator[Block]:
        complete_lines = start[: start.rfind(b"\n")] if len(start) == _START_BYTES else start
        if not (decoded := decode_text(complete_lines)):
            raise InputError(
                f"{self.path} is neither Parquet nor text in UTF-8, UTF-16 or Windows-1252. Export "
                "it again as one."
            )
        header = HEADINGS.find_header(decoded.text, self.path)
        self._check_columns(header.cells, header.columns)
        self._count_skipped(np.arange(1, header.line))
        names = {index: name for name, index in header.columns.items()}
        short_lines: list[int] = []

        def handle_invalid_row(row: csv.InvalidRow) -> str:
            is_filled = [bool(cell.strip()) for cell in row.text.split(header.delimiter)]
            # Econolite's translator writes the controller's properties as rows without a code.
            code_index = header.columns["event code"]
            if sum(is_filled) >= _MIN_EVENT_CELLS and all(is_filled[code_index : code_index + 1]):
                return "error"
            short_lines.append(row.number)
            return "skip"

        read_options = csv.ReadOptions(
            use_threads=False,
            block_size=_BLOCK_BYTES,
            skip_rows=header.line,
            column_names=[names.get(index, str(index)) for index in range(len(header.cells))],
            # Arrow transcodes every encoding that is not spelled "utf8".
            encoding=decoded.encoding.replace("utf_8", "utf8"),
        )
        parse_options = csv.ParseOptions(
            delimiter=header.delimiter,
            ignore_empty_lines=False,  # They count towards line numbers.
            invalid_row_handler=handle_invalid_row,
        )
        convert_options = csv.ConvertOptions(
            column_types=dict.fromkeys(header.columns, pa.string()),
            include_columns=list(header.columns),
            # The header may repeat.
            null_values=[*_NULL_CELLS, *(header.cells[index] for index in names)],
            strings_can_be_null=True,
        )
        next_line = header.line + 1
        with csv.open_csv(self.path, read_options, parse_options, convert_options) as batches:
            for batch in batches:
                lines = next_line + np.arange(len(batch))
                next_line += len(batch)
                lines += np.searchsorted(short_lines - np.arange(len(short_lines)), lines, "right")
                columns = {name: batch[name] for name in header.columns}
                yield Block(columns, lines, f"{self.path}, line")
        self._count_skipped(np.array(short_lines))


def _decode(column: pa.Array) -> pa.Array:
    """Expand a categorical column, whose dictionary would keep the values of skipped rows."""
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
