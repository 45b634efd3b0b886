"""Reads a workbook or a delimited text file into rows of text cells."""

import csv
import io
import math
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
from python_calamine import CalamineError, CalamineWorkbook, CellError

from trafficmbrl.errors import InputError, describe_cause

DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 50
MAX_UNPACKED_MB = 200
MAX_WORKBOOK_CELLS = 5_000_000
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# Latin-1 decodes any byte, so a table in another code page keeps its numbers and its ASCII text.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


class DecodedText(NamedTuple):
    text: str
    encoding: str


class SheetRow(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    """The rows of one worksheet, or of a text file, for which `name` is None."""

    path: Path
    name: str | None
    rows: list[SheetRow]

    def format_location(self, line: int) -> str:
        if self.name is None:
            return f"{self.path}, line {line}"
        return f"{self.path}, sheet '{self.name}', row {line}"

    def pad_row(self, row: SheetRow, column_count: int) -> list[str]:
        """Return exactly `column_count` cells, or raise an InputError if a value lies beyond."""
        if any(row.cells[column_count:]):
            raise InputError(
                f"{self.format_location(row.line)} has more cells than the header. "
                "Put quotes around a value that holds the delimiter."
            )
        return row.cells[:column_count] + [""] * (column_count - len(row.cells))


def read_sheets(path: Path, count_headings: Callable[[Sequence[str]], int]) -> list[Sheet]:
    """Return each worksheet of a workbook, or a text file as one sheet.

    The delimiter of a text file is the one that maximises `count_headings` on one of the first
    `MAX_TITLE_ROWS` rows.
    """
    if path.suffix.casefold() in WORKBOOK_SUFFIXES:
        return _read_workbook(path)
    if not (decoded := decode_text(path.read_bytes())):
        raise InputError(
            f"{path} is neither text nor a workbook whose name ends in "
            f"{', '.join(WORKBOOK_SUFFIXES)}."
        )
    text = decoded.text

    def score_delimiter(delimiter: str) -> int:
        rows = islice(split_rows(text, delimiter, path), MAX_TITLE_ROWS)
        return max((count_headings(row.cells) for row in rows), default=0)

    return [Sheet(path, None, list(split_rows(text, max(DELIMITERS, key=score_delimiter), path)))]


def decode_text(data: bytes) -> DecodedText | None:
    """Decode `data` from one of Excel's encodings, or return None if it is not text."""
    match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf).best()
    if match is None or "\0" in (text := str(match)):
        return None
    return DecodedText(text, match.encoding)


def split_rows(text: str, delimiter: str, path: Path) -> Iterator[SheetRow]:
    """Yield the CSV rows of `text`, with runs of whitespace in each cell reduced to one space."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield SheetRow(reader.line_num, [" ".join(cell.split()) for cell in cells])
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}.") from None


def _read_workbook(path: Path) -> list[Sheet]:
    sheets, cell_count = [], 0
    try:
        _require_unpacked_size(path)
        with CalamineWorkbook.from_path(path) as workbook:
            for name in workbook.sheet_names:
                worksheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                last_row, last_column = worksheet.end or (0, 0)
                cell_count += (last_row + 1) * (last_column + 1)
                if cell_count > MAX_WORKBOOK_CELLS:
                    raise InputError(
                        f"{path} has at least {cell_count:,} cells, empty ones included; "
                        f"the limit is {MAX_WORKBOOK_CELLS:,}."
                    )
                values = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
                sheets.append(Sheet(path, name, _format_rows(values)))
    except (CalamineError, OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} can't be read as a workbook: {describe_cause(error)}.") from None
    return sheets


def _require_unpacked_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size_mb = sum(member.file_size for member in archive.infolist()) / 1e6
        if size_mb > MAX_UNPACKED_MB:
            raise InputError(
                f"{path} unpacks to {size_mb:,.0f} MB; the limit is {MAX_UNPACKED_MB}."
            )


def _format_rows(values: Sequence[Sequence[object]]) -> list[SheetRow]:
    rows = enumerate(values, start=1)
    return [SheetRow(line, list(map(_format_cell, cells))) for line, cells in rows]


def _format_cell(value: object) -> str:
    """Return a workbook's value as text, with dates in ISO order and times to the second."""
    half_second = timedelta(seconds=0.5)
    match value:
        case float():
            text = f"{value:.12g}" if not value.is_integer() else f"{value:.0f}"
            # A fourth decimal keeps 1.234 from being read as digit grouping.
            return text + "0" if len(text.partition(".")[2]) == 3 else text
        case datetime():
            return (value + half_second).isoformat(" ", "seconds")
        case time():
            return _format_cell(datetime.combine(datetime.min, value) - datetime.min)
        case timedelta():
            minutes, seconds = divmod(round(value.total_seconds()), 60)
            return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
        case CellError():
            return value.value
    return " ".join(str(value).split())
