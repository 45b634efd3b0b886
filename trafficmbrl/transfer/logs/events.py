"""Defines the event codes that calibration uses, and the packed representation of a log."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from trafficmbrl.scenario.making.turning_counts.cells import parse_count

# The Indiana enumerations (doi:10.4231/K4RN35SH), grouped by what the event's parameter numbers.
BEGIN_GREEN, BEGIN_YELLOW, BEGIN_RED = _PHASE_CODES = 1, 8, 10
FYA_BEGIN, FYA_END = _FYA_CODES = 32, 33
_OVERLAP_CODES = 61, 63, 64, 65, 66  # 62 begins a trailing green, which changes no indication.
OVERLAP_BEGIN_GREEN, OVERLAP_BEGIN_YELLOW, OVERLAP_BEGIN_RED, OVERLAP_OFF, OVERLAP_DARK = (
    _OVERLAP_CODES
)
DETECTOR_OFF, DETECTOR_ON, DETECTOR_RESTORED = 81, 82, 83
DETECTOR_FAULTS = 84, 85, 86, 87, 88  # other, watchdog, open loop, shorted loop, excessive change
DETECTOR_CODES = DETECTOR_OFF, DETECTOR_ON, DETECTOR_RESTORED, *DETECTOR_FAULTS
USED_CODES = *_PHASE_CODES, *_FYA_CODES, *_OVERLAP_CODES, *DETECTOR_CODES
MAX_PARAMETER = 2**12 - 1
_CODE_SHIFT, _TIME_SHIFT = 12, 20  # bits


class Events(NamedTuple):
    """Events as parallel arrays."""

    times_ms: np.ndarray
    codes: np.ndarray
    parameters: np.ndarray

    def pack(self) -> np.ndarray:
        """Return one int64 per event, which sorts by time. A day from 100 signals is 200 MB."""
        return self.times_ms << _TIME_SHIFT | self.codes << _CODE_SHIFT | self.parameters

    @classmethod
    def unpack(cls, keys: np.ndarray) -> Self:
        return cls(keys >> _TIME_SHIFT, keys >> _CODE_SHIFT & 0xFF, keys & MAX_PARAMETER)

    def take(self, selection: np.ndarray) -> Events:
        return Events(*(column[selection] for column in self))

    def get_times_s(self, codes: Sequence[int], parameter: int) -> np.ndarray:
        """Return the times of the events that have this `parameter` and one of the `codes`."""
        indices = np.flatnonzero(self.parameters == parameter)
        return self.times_ms[indices[np.isin(self.codes[indices], codes)]] / 1000

    def get_parameters(self, *codes: int) -> set[int]:
        """Return the distinct parameters of the events that have one of the `codes`."""
        return set(np.unique(self.parameters[np.isin(self.codes, codes)]).tolist())


@dataclass(frozen=True)
class EventLog:
    signals: dict[str, np.ndarray]  # each signal's packed events, sorted and unique
    row_count: int
    repeated_row_count: int
    skipped_codes: Counter[int]
    notes: list[str] = field(default_factory=list)  # on unused rows and columns of the files


class CellError(ValueError):
    """A cell that can't be parsed. The message continues a sentence that names the cell."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = index  # of the cell in the column that was being parsed


def parse_distinct[Value](
    column: pa.Array, parse: Callable[[str], Value]
) -> tuple[list[Value], np.ndarray]:
    """Parse each distinct cell once. Return the values, and each row's index into them."""
    encoded, values = column.dictionary_encode(), []
    indices = encoded.indices.to_numpy()
    for index, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            values.append(parse(str(text)))
        except ValueError as problem:
            raise CellError(int(np.argmax(indices == index)), str(problem)) from None
    return values, indices


def normalize_signal_name(text: str) -> str:
    """Return a signal name that is the same after a spreadsheet has reformatted it.

    A spreadsheet turns 04200 into 4200, 4200.0 or 4,200, and marks text with a leading apostrophe.
    """
    text = unicodedata.normalize("NFC", text).strip().removeprefix("'")  # é has two encodings
    number = re.fullmatch(r"0*(\d+(?:[ ,.]\d{3})*)(?:[.,]00?)?", text)
    return re.sub(r"\D", "", number[1]) if number else text


def parse_unsigned_integer(text: str, maximum: int = MAX_PARAMETER) -> int:
    with suppress(ValueError):
        if (number := parse_count(text.strip())).is_integer() and number <= maximum:
            return int(number)
    raise ValueError(f"is not a whole number from 0 to {maximum:,}")
