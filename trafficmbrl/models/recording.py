"""Recordings of each region's metrics and influence sources over one SUMO episode."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from trafficmbrl.backend.jit import define_record
from trafficmbrl.models.physics.state import ARRIVAL, ENTRY, VEHICLE_TYPE, DemandTables
from trafficmbrl.models.step_metrics import STEP_METRICS
from trafficmbrl.settings import Settings
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.timing import CLOCK
from trafficmbrl.storage import load_arrays, save_arrays

ARRIVAL_RECORD = define_record(
    step="i4", region="i4", entry="i4", **{name: ARRIVAL[name] for name in ARRIVAL.names or ()}
)
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_METADATA_FIELDS = ("signals", "seed", "interval_s", "is_whole")
# A frame holds a movement's dynamic features, followed by these outcomes since the last step.
OUTCOME_NAMES = ("time_loss", "upstream_loss", "passed")
_BOUNDARY_FIELDS = ("exit_levels", "sent", "closed_gates", "approaching")
_RECORD_DTYPES = {
    "sources": ARRIVAL_RECORD,
    "drivers": VEHICLE_TYPE,
    "history": STEP_METRICS,
    "clocks": CLOCK,
}


@dataclass(frozen=True)
class Recording:
    """The data of one episode, in steps of one decision interval.

    The field names are keys of the stored file. A gate is the stop line of an upstream signal.
    """

    signals: list[str]
    seed: int
    interval_s: float
    is_whole: bool  # whether it represents the complete scenario, rather than one part of it
    sources: np.ndarray  # ARRIVAL_RECORD of each vehicle or pedestrian at first detection, by step
    drivers: np.ndarray  # VEHICLE_TYPE, indexed by sources["driver"]
    history: np.ndarray  # [steps, regions] STEP_METRICS
    exit_levels: np.ndarray  # [steps, regions, exits] occupancy levels
    sent: np.ndarray  # [steps, regions, exits] outflow in vehicles since the last step
    closed_gates: np.ndarray  # [steps, regions, gates] 1 where the upstream signal is red
    approaching: np.ndarray  # [steps, regions, gates] vehicles near the gate
    # Recorded only for a latent model:
    frames: np.ndarray | None = None  # [steps, regions, movements, columns] features and outcomes
    clocks: np.ndarray | None = None  # [steps, regions] CLOCK, after the decision

    @property
    def duration_s(self) -> float:
        return len(self.history) * self.interval_s

    def count_arrivals(self, entry_count: int) -> np.ndarray:
        """Return the number of arrivals, [steps, regions, entry_count]."""
        counts = np.zeros((len(self.history), len(self.signals), entry_count), "i2")
        np.add.at(counts, (self.sources["step"], self.sources["region"], self.sources["entry"]), 1)
        return counts

    def get_step_tables(self) -> dict[str, np.ndarray]:
        """Return the recorded fields of shape [steps, regions, ...], by name."""
        names = "history", *_BOUNDARY_FIELDS, "frames", "clocks"
        return {name: table for name in names if (table := getattr(self, name)) is not None}

    def resample(self, interval_s: float) -> Self:
        """Return the recording in steps of `interval_s`.

        This is needed where SUMO's step length does not divide the local models' interval.
        """
        step_ratio = self.interval_s / interval_s
        step_count = math.ceil(len(self.history) * step_ratio - 1e-6)
        sources = self.sources.copy()
        jitter = (0.5 + np.arange(len(self.sources)) * _GOLDEN_RATIO) % 1
        sources["step"] = np.minimum((sources["step"] + jitter) * step_ratio, step_count - 1)
        midpoints = (np.arange(step_count) + 0.5) / step_ratio
        rows = np.minimum(midpoints, len(self.history) - 1).astype(int)

        def resample_counts(counts: np.ndarray) -> np.ndarray:
            return np.diff(counts.cumsum(axis=0)[rows], axis=0, prepend=0).astype(counts.dtype)

        history = self.history[rows]
        for column in ("passed", "discharged"):
            history[column] = resample_counts(self.history[column])
        tables: dict[str, Any] = {
            name: table[rows] for name, table in self.get_step_tables().items()
        }
        tables["history"] = history
        tables["sent"] = resample_counts(self.sent)
        sources = sources[np.argsort(sources["step"], kind="stable")]
        return replace(self, interval_s=interval_s, sources=sources, **tables)

    def save(self, path: Path) -> None:
        """Write the recording, with each column of a record array as the tensor "field.column"."""
        columns = self.get_step_tables() | {"sources": self.sources, "drivers": self.drivers}
        for name in _RECORD_DTYPES.keys() & columns.keys():
            table = columns.pop(name)
            columns |= {f"{name}.{column}": table[column] for column in table.dtype.names or ()}
        metadata = {name: getattr(self, name) for name in _METADATA_FIELDS}
        save_arrays(path, "recording", columns, metadata)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a recording that `save` wrote."""
        columns, metadata = load_arrays(path, "recording")
        # Early recordings have no start-up delays, and no timers of NEMA rings.
        columns.setdefault("drivers.startup_delay_s", np.zeros_like(columns["drivers.accel"]))
        for ring in ("ring1", "ring2") if "clocks.green_at_s" in columns else ():
            columns.setdefault(f"clocks.{ring}_at_s", columns["clocks.green_at_s"])
        tables: dict[str, Any] = {
            table: np.asarray(
                np.rec.fromarrays([columns[f"{table}.{name}"] for name in dtype.names or ()], dtype)
            ).view(dtype)
            for table, dtype in _RECORD_DTYPES.items()
            if any(name.startswith(f"{table}.") for name in columns)
        }
        tables |= {name: array for name, array in columns.items() if "." not in name}
        return cls(**{name: metadata[name] for name in _METADATA_FIELDS}, **tables)


def concatenate_recordings(recordings: Sequence[Recording]) -> Recording:
    """Join the recordings of a scenario's windows in time. Several represent the whole scenario."""
    sources, step_count, vehicle_type_count = [], 0, 0
    for recording in recordings:
        sources.append(shifted := recording.sources.copy())
        shifted["step"] += step_count
        shifted["driver"] += vehicle_type_count
        step_count += len(recording.history)
        vehicle_type_count += len(recording.drivers)
    first_tables = recordings[0].get_step_tables() | {"drivers": recordings[0].drivers}
    tables: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in recordings], dtype=table.dtype)
        for name, table in first_tables.items()
    }
    return replace(
        recordings[0],
        is_whole=recordings[0].is_whole or len(recordings) > 1,
        sources=np.concatenate(sources, dtype=ARRIVAL_RECORD),
        **tables,
    )


def select_steps(recording: Recording, step_ranges: Sequence[range]) -> Recording:
    """Return the recording of only these increasing ranges of steps, or with none, of all steps."""
    if not step_ranges:
        return recording
    is_selected = np.isin(np.arange(len(recording.history)), np.concatenate(step_ranges))
    sources = recording.sources[is_selected[recording.sources["step"]]]
    sources["step"] = is_selected.cumsum()[sources["step"]] - 1
    tables: dict[str, Any] = {
        name: table[is_selected] for name, table in recording.get_step_tables().items()
    }
    return replace(recording, sources=sources, **tables)


def concatenate_regions(recordings: Sequence[Recording]) -> Recording:
    """Join the recordings of several scenarios along the region axis.

    A shorter recording is repeated to the length of the longest.
    """
    step_count = max(len(recording.history) for recording in recordings)
    sources, region_count, vehicle_type_count = [], 0, 0
    for recording in recordings:
        for start in range(0, step_count, len(recording.history)):
            shifted = recording.sources[recording.sources["step"] < step_count - start]
            shifted["step"] += start
            shifted["region"] += region_count
            shifted["driver"] += vehicle_type_count
            sources.append(shifted)
        region_count += len(recording.signals)
        vehicle_type_count += len(recording.drivers)

    def concatenate_table(name: str) -> np.ndarray:
        tables = [getattr(recording, name) for recording in recordings]
        padded_shape = np.max([table.shape for table in tables], axis=0)[2:]
        result, offset = np.zeros((step_count, region_count, *padded_shape), tables[0].dtype), 0
        for table in tables:
            view = result[:, offset : (offset := offset + table.shape[1])]
            view[:, :, *map(slice, table.shape[2:])] = table[np.arange(step_count) % len(table)]
        return result

    all_sources = np.concatenate(sources, dtype=ARRIVAL_RECORD)
    tables: dict[str, Any] = {
        name: concatenate_table(name) for name in recordings[0].get_step_tables()
    }
    return replace(
        recordings[0],
        signals=[signal for recording in recordings for signal in recording.signals],
        is_whole=all(recording.is_whole for recording in recordings),
        sources=all_sources[np.argsort(all_sources["step"], kind="stable")],
        drivers=np.concatenate([recording.drivers for recording in recordings], dtype=VEHICLE_TYPE),
        **tables,
    )


def build_demand(
    recordings: Sequence[Recording],
    regions: Sequence[Region],
    settings: Settings,
    period_starts: Sequence[float] = (),
) -> DemandTables:
    """Return the recorded arrivals, pooled by period, region and entry.

    `period_starts` are the steps at which the second and later periods begin.
    """
    shape = len(regions), max(region.entry_count for region in regions), len(period_starts) + 1
    pooled, vehicle_type_offset = [], 0
    for recording in recordings:
        sources = recording.sources.copy()
        sources["driver"] += vehicle_type_offset
        pooled.append(sources)
        vehicle_type_offset += len(recording.drivers)
    sources = np.concatenate(pooled)
    periods = np.searchsorted(period_starts, sources["step"], "right")
    keys = np.ravel_multi_index((sources["region"], sources["entry"], periods), shape)
    counts = np.bincount(keys, minlength=math.prod(shape)).reshape(shape)
    offsets = counts.cumsum().reshape(shape) - counts
    entries = np.zeros(shape, ENTRY)
    # Vehicles may still be waiting to enter in a period without arrivals. It uses all periods'.
    entries["arrival_count"] = np.where(counts, counts, counts.sum(axis=2, keepdims=True))
    entries["arrival_offset"] = np.where(counts, offsets, offsets[..., :1])
    entries["crossing"], entries["weight"] = NONE, 1
    for region_entries, region in zip(entries, regions, strict=True):
        region_entries[: len(region.approaches)].T["is_fed_by_signal"] = [
            approach.is_fed_by_signal for approach in region.approaches
        ]
        crossings = region_entries[len(region.approaches) : region.entry_count].T
        crossings["crossing"] = region.crossings
        crossings["weight"] = settings.get_signal_rules(region.signal).pedestrian_weight
    arrivals = sources[np.argsort(keys, kind="stable")][list(ARRIVAL.names or ())].astype(ARRIVAL)
    vehicle_types = np.concatenate([part.drivers for part in recordings], dtype=VEHICLE_TYPE)
    return DemandTables(entries.transpose(2, 0, 1).copy(), arrivals, vehicle_types)


def select_shard_demand(
    demand: DemandTables, shard: Sequence[int], entry_count: int
) -> DemandTables:
    """Return the demand of the regions in `shard`, with only their arrivals and vehicle types."""
    entries = demand.entries[:, shard, :entry_count].copy()
    counts = entries["arrival_count"].ravel().astype(int)
    offsets = counts.cumsum() - counts
    rows = np.repeat(entries["arrival_offset"].ravel() - offsets, counts) + np.arange(counts.sum())
    entries["arrival_offset"], arrivals = offsets.reshape(entries.shape), demand.arrivals[rows]
    type_indices, arrivals["driver"] = np.unique(arrivals["driver"], return_inverse=True)
    return DemandTables(entries, arrivals, demand.vehicle_types[type_indices])
