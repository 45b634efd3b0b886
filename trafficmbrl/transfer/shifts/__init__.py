"""Named domain shifts that turn a scenario into a target. docs/shifts.md lists them."""

from trafficmbrl.transfer.shifts.catalogue import SHIFTS, parse_shifts
from trafficmbrl.transfer.shifts.target import Target

__all__ = ["SHIFTS", "Target", "parse_shifts"]
