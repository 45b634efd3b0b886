"""The counts of a file, before their times and movements are resolved."""

from typing import NamedTuple

from trafficmbrl.scenario.making.turning_counts.cells import Cell
from trafficmbrl.scenario.making.turning_counts.labels import Label

MAX_RECORDS = 1_000_000


class Timing(NamedTuple):
    """The cells that give a record's period. Any of them may be absent."""

    begin: Cell | None = None
    end: Cell | None = None
    date: Cell | None = None
    end_date: Cell | None = None
    duration_s: int | None = None
    is_date_inherited: bool = False
    is_afternoon: bool = False  # The row or its table is labelled PM.


class Record(NamedTuple):
    """One number of a counts file.

    Its movement is given by `edges` (from, any via, to), or else by `label` and `junction_names`.
    `table_index` distinguishes the tables of a file, and `section_class` is the class of road user
    in the title of this one.
    """

    cell: Cell
    value: float
    label: Label
    timing: Timing
    edges: tuple[Cell, ...] = ()
    junction_names: tuple[str, ...] = ()
    sheet_name: str | None = None
    table_index: int = 0
    section_class: str | None = None
    truck_share: float | None = None
