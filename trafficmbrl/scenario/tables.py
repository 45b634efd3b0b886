"""Finds the header of a user's table, maps its columns, and returns the rows under it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.sheets import (
    DELIMITERS,
    MAX_TITLE_ROWS,
    Sheet,
    SheetRow,
    read_sheets,
    split_rows,
)


class Header(NamedTuple):
    delimiter: str
    line: int
    cells: list[str]
    columns: dict[str, int]


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]
    sheet_name: str | None = None

    def make_error(self, column: str, problem: str) -> InputError:
        location = Sheet(self.path, self.sheet_name, []).format_location(self.line)
        return InputError(f"{location}, column '{column}': '{self.cells[column]}' {problem}")

    def parse[Value](self, column: str, parser: Callable[[str], Value]) -> Value:
        try:
            return parser(self.cells[column])
        except ValueError as problem:
            raise self.make_error(column, f"{problem}.") from None


class Table(NamedTuple):
    """The table of one sheet. `header_cells` includes the columns that no heading matched."""

    header_cells: list[str]
    rows: list[Row]


@dataclass(frozen=True)
class Headings:
    """Each column's normalized spellings, in order of preference: `Event Code` before `Event`."""

    required: Mapping[str, Sequence[str]]
    optional: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def find_columns(self, cells: Sequence[str], path: Path) -> dict[str, int] | None:
        headings = list(map(normalize_heading, cells))
        matches = {
            name: [spelling for spelling in spellings if spelling in headings]
            for name, spellings in {**self.required, **self.optional}.items()
        }
        if not all(matches[name] for name in self.required):
            return None
        preferred = {name: spellings[0] for name, spellings in matches.items() if spellings}
        for name, spelling in preferred.items():
            if headings.count(spelling) > 1:
                raise InputError(f"{path} has more than one '{name}' column. Keep one.")
        return {name: headings.index(spelling) for name, spelling in preferred.items()}

    def require_columns(self, names: Sequence[str], path: Path) -> dict[str, int]:
        """Map the column `names` of a Parquet file, or raise an InputError if one is missing."""
        if not (columns := self.find_columns(names, path)):
            raise InputError(
                f"{path} needs the columns {', '.join(self.required)}, and has {', '.join(names)}."
            )
        return columns

    def find_header(self, text: str, path: Path) -> Header:
        """Return the first row that one of the delimiters splits into the required headings."""
        for delimiter in DELIMITERS:
            for line, cells in islice(split_rows(text, delimiter, path), MAX_TITLE_ROWS):
                if columns := self.find_columns(cells, path):
                    return Header(delimiter, line, cells, columns)
        raise self._make_missing_header_error(path)

    def read_tables(self, path: Path) -> list[Table]:
        """Return the table of a text file, or of each sheet of a workbook that has the headings."""
        tables = []
        for sheet in read_sheets(path, self._count_headings):
            for row in sheet.rows[:MAX_TITLE_ROWS]:
                if columns := self.find_columns(row.cells, path):
                    tables.append(Table(row.cells, list(_map_rows(sheet, row, columns))))
                    break
        if not tables:
            raise self._make_missing_header_error(path)
        return tables

    def _count_headings(self, cells: Iterable[str]) -> int:
        headings = set(map(normalize_heading, cells))
        return sum(not headings.isdisjoint(spellings) for spellings in self.required.values())

    def _make_missing_header_error(self, path: Path) -> InputError:
        return InputError(f"{path} needs a header row with the columns {', '.join(self.required)}.")


def normalize_heading(text: str) -> str:
    """Return `text` in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", text.casefold())


def _map_rows(sheet: Sheet, header: SheetRow, columns: Mapping[str, int]) -> Iterator[Row]:
    for row in sheet.rows:
        if row.line > header.line and row.cells != header.cells:
            cells = sheet.pad_row(row, len(header.cells))
            named_cells = {name: cells[index] for name, index in columns.items()}
            yield Row(sheet.path, row.line, named_cells, sheet.name)
