"""Defines the result of calibrating one quantity."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class CalibrationFinding:
    """One quantity's source value and target estimate. The field names are JSON keys."""

    name: str
    before: float  # the value in the source run
    estimate: float | None  # None where there was too little data
    has_changed: bool  # whether the change is significant; if not, `before` stays in use
    samples: int  # sample count
    place: str = ""  # the approach or turns; empty for the whole network

    @classmethod
    def without_estimate(cls, name: str, before: float, sample_count: int = 0) -> Self:
        return cls(name, before, None, False, sample_count)

    @property
    def after(self) -> float:
        return self.estimate if self.has_changed and self.estimate is not None else self.before
