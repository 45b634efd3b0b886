"""Compares vehicle counts with a run's recordings, and scales the recordings to the counts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from trafficmbrl.models.recording import Recording
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.region import Region
from trafficmbrl.transfer.calibration.findings import CalibrationFinding
from trafficmbrl.transfer.logs.detectors import Detector
from trafficmbrl.transfer.logs.excerpts import Excerpt, Spans
from trafficmbrl.transfer.logs.field import FieldData

DEMAND = "vehicles_per_h"
MIN_COUNTED_S = 600
_MIN_RELATIVE_CHANGE = 0.1
_MIN_Z_SCORE = 3
_MAX_SCALE_FACTOR = 10
_IDLE_S = 4  # a loop is idle after this long with no vehicle
_MAX_DUPLICATE_OFFSET_S = 20  # from the original vehicle's arrival, which preserves platoons


class Stream(NamedTuple):
    """The turns of one approach that are counted together because they share lanes."""

    region: int
    approach: int
    turns: tuple[int, ...]

    def compute_mask(self, arrivals: np.ndarray) -> np.ndarray:
        """Return a mask of the arrival records that belong to this stream."""
        mask = (arrivals["region"] == self.region) & (arrivals["entry"] == self.approach)
        mask[mask] = np.isin(arrivals["turn"][mask], self.turns)
        return mask


class VehicleCount(NamedTuple):
    vehicle_count: int
    hours: float
    is_lower_bound: bool = False  # its greens ended before its queues had cleared

    @property
    def per_h(self) -> float:
        return self.vehicle_count / self.hours


def count_recorded_vehicles(stream: Stream, recordings: Sequence[Recording]) -> VehicleCount:
    vehicle_count = sum(
        int(stream.compute_mask(recording.sources).sum()) for recording in recordings
    )
    return VehicleCount(vehicle_count, sum(recording.duration_s for recording in recordings) / 3600)


def count_sensed_streams(
    recordings: Sequence[Recording], regions: Sequence[Region]
) -> dict[Stream, VehicleCount]:
    """Return each approach's count, if the recordings last at least `MIN_COUNTED_S`."""
    streams = (
        Stream(region_index, approach_index, tuple(range(len(approach.exits))))
        for region_index, region in enumerate(regions)
        for approach_index, approach in enumerate(region.approaches)
    )
    counts = {stream: count_recorded_vehicles(stream, recordings) for stream in streams}
    return {
        stream: count for stream, count in counts.items() if 3600 * count.hours >= MIN_COUNTED_S
    }


def count_logged_streams(
    field_data: FieldData, excerpts: Mapping[str, Excerpt], regions: Sequence[Region]
) -> dict[Stream, VehicleCount]:
    """Return the count of each stream that has a working loop on every lane that cars use."""
    loops, counts = {(loop.region, loop.lane): loop for loop in field_data.loops}, {}
    for region_index, region in enumerate(regions):
        for stream, lanes in _find_lane_groups(region_index, region):
            stream_loops = [
                loops[region_index, lane] for lane in lanes if (region_index, lane) in loops
            ]
            is_counted = all(
                (region_index, lane) in loops for lane in lanes if region.lanes[lane].takes_cars
            )
            if (
                stream_loops
                and is_counted
                and (excerpt := excerpts[stream_loops[0].signal]).duration_s >= MIN_COUNTED_S
            ):
                vehicle_count = sum(
                    len(excerpt.get_occupancy(loop.channel).begins_s) for loop in stream_loops
                )
                is_saturated = any(_is_saturated(excerpt, loop) for loop in stream_loops)
                counts[stream] = VehicleCount(
                    vehicle_count, excerpt.duration_s / 3600, is_saturated
                )
    return counts


def _is_saturated(excerpt: Excerpt, loop: Detector) -> bool:
    """Return whether `loop` had no idle period in more than half of its greens."""
    occupancy = excerpt.get_occupancy(loop.channel)
    greens = Spans(*np.hstack([excerpt.get_greens(group) for group in loop.groups]))
    idle_from_s = np.r_[0, occupancy.ends_s] + _IDLE_S
    idle_to_s = np.r_[occupancy.begins_s, np.inf]
    idle = Spans(*(times_s[idle_from_s < idle_to_s] for times_s in (idle_from_s, idle_to_s)))
    idle_counts = (np.searchsorted(idle.begins_s, times_s) for times_s in greens)
    was_busy = np.equal(*idle_counts) & ~idle.contains(greens.begins_s)
    return bool(2 * was_busy.sum() > len(was_busy))


def select_usable_counts(
    counts: Mapping[Stream, VehicleCount], recordings: Sequence[Recording]
) -> dict[Stream, VehicleCount]:
    """Return the `counts` to which `recordings` can be scaled."""
    # A rarely recorded turn has too few vehicles to duplicate, so its approach's streams merge.
    max_per_h = {
        stream: _MAX_SCALE_FACTOR * count_recorded_vehicles(stream, recordings).per_h
        for stream in counts
    }
    sparse_approaches = {
        stream[:2] for stream, count in counts.items() if count.per_h > max_per_h[stream]
    }
    merged_counts = {
        stream: count for stream, count in counts.items() if stream[:2] not in sparse_approaches
    }
    for approach_key in sorted(sparse_approaches):
        approach_counts = {
            stream: count for stream, count in counts.items() if stream[:2] == approach_key
        }
        vehicle_counts, hours, lower_bound_flags = zip(*approach_counts.values(), strict=True)
        region, approach = approach_key
        turns = tuple(turn for stream in approach_counts for turn in stream.turns)
        merged_stream = Stream(region=region, approach=approach, turns=turns)
        merged_counts[merged_stream] = VehicleCount(
            sum(vehicle_counts), hours[0], any(lower_bound_flags)
        )
    # A saturated stream's count below the recorded rate gives no information on its demand.
    return {
        stream: count
        for stream, count in merged_counts.items()
        if not count.is_lower_bound
        or count.per_h > count_recorded_vehicles(stream, recordings).per_h
    }


def _find_lane_groups(region_index: int, region: Region) -> list[tuple[Stream, list[int]]]:
    """Return the region's streams, each with the indices of its lanes."""
    groups = []
    for approach_index, approach in enumerate(region.approaches):
        incidence = np.zeros((len(approach.exits), len(region.lanes)), bool)
        for movement in region.movements:
            if not movement.is_crossing and region.lanes[movement.lane].approach == approach_index:
                incidence[approach.exits.index(movement.exit), movement.lane] = True
        group_count, labels = connected_components(incidence @ incidence.T)
        for turns in (np.flatnonzero(labels == label) for label in range(group_count)):
            lanes = np.flatnonzero(incidence[turns].any(axis=0)).tolist()
            groups.append((Stream(region_index, approach_index, tuple(turns.tolist())), lanes))
    return groups


def compare_demand(
    counts: Mapping[Stream, VehicleCount],
    recordings: Sequence[Recording],
    regions: Sequence[Region],
) -> list[CalibrationFinding]:
    """Return a finding for the sum of the counted streams, then one for each changed stream."""
    if not counts:
        recorded_counts = count_sensed_streams(recordings, regions).values()
        return [
            CalibrationFinding.without_estimate(
                DEMAND, round(sum(count.per_h for count in recorded_counts))
            )
        ]
    pairs = {
        stream: (count_recorded_vehicles(stream, recordings), counts[stream]) for stream in counts
    }
    # Recordings often have the same departures, so the sample size is that of one recording.
    recorded_h = recordings[-1].duration_s / 3600
    stream_findings = (
        _compare_counts([pairs[stream]], recorded_h, _format_stream_name(stream, regions))
        for stream in pairs
    )
    return [
        _compare_counts(list(pairs.values()), recorded_h),
        *(finding for finding in stream_findings if finding.has_changed),
    ]


def _compare_counts(
    pairs: list[tuple[VehicleCount, VehicleCount]], recorded_h: float, location: str = ""
) -> CalibrationFinding:
    """Compare the total rates of the (recorded, counted) `pairs`, assuming Poisson counts."""
    before, after = (sum(count.per_h for count in side) for side in zip(*pairs, strict=True))
    variance = sum(
        (max(recorded.per_h, counted.per_h) + 1) * (1 / recorded_h + 1 / counted.hours)
        for recorded, counted in pairs
    )
    min_change = max(_MIN_Z_SCORE * math.sqrt(variance), _MIN_RELATIVE_CHANGE * before)
    sample_count = sum(count.vehicle_count for _, count in pairs)
    return CalibrationFinding(
        DEMAND,
        round(before),
        round(after),
        abs(after - before) > min_change,
        sample_count,
        location,
    )


def _format_stream_name(stream: Stream, regions: Sequence[Region]) -> str:
    approach = regions[stream.region].approaches[stream.approach]
    exits = " or ".join(approach.exits[turn] for turn in stream.turns)
    return (
        approach.edge if len(stream.turns) == len(approach.exits) else f"{approach.edge} to {exits}"
    )


def extrapolate_counts(
    counts: Mapping[Stream, VehicleCount],
    peaks: Sequence[Recording],
    recordings: Sequence[Recording],
) -> dict[Stream, VehicleCount]:
    """Convert rates counted in a peak to means over `recordings`, of which `peaks` are parts."""
    extrapolated = dict(counts)
    for stream, count in counts.items():
        if peak_per_h := count_recorded_vehicles(stream, peaks).per_h:
            peak_ratio = peak_per_h / count_recorded_vehicles(stream, recordings).per_h
            extrapolated[stream] = count._replace(hours=count.hours * peak_ratio)
    return extrapolated


def scale_recording(
    counts: Mapping[Stream, VehicleCount], recording: Recording, rng: np.random.Generator
) -> Recording:
    """Drop or duplicate each stream's arrivals to match `counts`, keeping their time profile."""
    arrivals, step_count = recording.sources, len(recording.history)
    repeat_counts, hours = np.ones(len(arrivals), int), step_count * recording.interval_s / 3600
    for stream, count in counts.items():
        if len(rows := np.flatnonzero(stream.compute_mask(arrivals) & (arrivals["lane"] != NONE))):
            cumulative_counts = np.linspace(0, count.per_h * hours, len(rows) + 1) + rng.random()
            repeat_counts[rows] = np.diff(cumulative_counts.astype(int))
    rows = np.arange(len(arrivals)).repeat(repeat_counts)
    scaled, is_duplicate = arrivals[rows], np.diff(rows, prepend=-1) == 0
    max_offset_steps = math.ceil(_MAX_DUPLICATE_OFFSET_S / recording.interval_s)
    scaled["step"] = (
        scaled["step"] + is_duplicate * rng.integers(-max_offset_steps, max_offset_steps, len(rows))
    ) % step_count
    return replace(recording, sources=scaled[np.argsort(scaled["step"], kind="stable")])
