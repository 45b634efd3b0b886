"""Extracts the part of a signal's log that calibration uses: valid, gap-free and at the peak."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from trafficmbrl.signals.indications import PERMITTED, PROTECTED, RED, YELLOW
from trafficmbrl.transfer.logs.events import DETECTOR_OFF, DETECTOR_ON, Events
from trafficmbrl.transfer.logs.signal_groups import INTERVAL_CODES, SignalGroup

HOUR_MS = 3_600_000
_GAP_MS = 180_000  # a longer time with no event from a signal is a gap
_GAP_RESOLUTION_MS = 10_000  # gaps are removed in multiples of this, which undoes a clock advance
_MAX_UNENDED_FRACTION = 0.1
_TOLERATED_UNENDED_COUNT = 5
_DEFAULT_YELLOW_S = 4  # if the log has no event for the end of a yellow


class Spans(NamedTuple):
    """Sorted time intervals. One whose end was not logged has zero length."""

    begins_s: np.ndarray
    ends_s: np.ndarray

    @classmethod
    def from_edges(cls, begins_s: np.ndarray, ends_s: np.ndarray) -> Self:
        """Pair each begin with the next end, unless another begin comes first."""
        next_ends_s = np.r_[ends_s, np.inf][np.searchsorted(ends_s, begins_s, "right")]
        is_ended = (next_ends_s <= np.r_[begins_s[1:], np.inf]) & (next_ends_s < np.inf)
        return cls(begins_s, np.where(is_ended, next_ends_s, begins_s))

    def contains(self, times_s: np.ndarray) -> np.ndarray:
        """Return whether each of `times_s` is inside a span."""
        return times_s < np.r_[-np.inf, self.ends_s][np.searchsorted(self.begins_s, times_s)]


@dataclass(frozen=True)
class Excerpt:
    """A part of one signal's log, with times measured from 0."""

    events: Events
    duration_s: float

    def get_occupancy(self, channel: int) -> Spans:
        return self._get_spans(DETECTOR_ON, [DETECTOR_OFF], channel)

    def get_greens(self, group: SignalGroup) -> Spans:
        codes = INTERVAL_CODES[group.kind]
        return self._get_spans(codes.begin_green, codes.end_green, group.number)

    def get_colours(
        self, protected: SignalGroup | None, permissive: SignalGroup | None
    ) -> np.ndarray:
        """Return, for the middle of each second, the indication of a lane with these groups."""
        times_s = np.arange(int(self.duration_s)) + 0.5
        colours = np.full(len(times_s), RED)
        for group, green in ((protected, PROTECTED), (permissive, PERMITTED)):
            if group:
                is_shown = [
                    self.get_greens(group).contains(times_s),
                    self._get_yellows(group).contains(times_s),
                ]
                colours = np.maximum(colours, np.select(is_shown, [green, YELLOW], RED))
        return colours

    def _get_yellows(self, group: SignalGroup) -> Spans:
        codes = INTERVAL_CODES[group.kind]
        begins_s, ends_s = self._get_spans(codes.begin_yellow, codes.end_yellow, group.number)
        return Spans(begins_s, np.where(ends_s > begins_s, ends_s, begins_s + _DEFAULT_YELLOW_S))

    def _get_spans(self, begin_code: int, end_codes: Sequence[int], parameter: int) -> Spans:
        begins_s = self.events.get_times_s([begin_code], parameter)
        return Spans.from_edges(begins_s, self.events.get_times_s(end_codes, parameter))


def find_corrupt_hours(
    events: Events, channels: Iterable[int], groups: Iterable[SignalGroup]
) -> np.ndarray:
    """Return the hours since 1970 in which many spans have no end, as when two hours overlap."""
    excerpt, corrupt_hours = Excerpt(events, np.inf), [np.zeros(0)]
    for spans in (map(excerpt.get_occupancy, channels), map(excerpt.get_greens, groups)):
        begins_s, ends_s = np.hstack(
            [np.zeros((2, 0)), *(np.array(span)[:, :-1] for span in spans)]
        )
        if not len(begins_s):
            continue
        hours, hour_indices = np.unique(begins_s * 1000 // HOUR_MS, return_inverse=True)
        counts = np.bincount(hour_indices)
        unended_counts = np.bincount(hour_indices, begins_s == ends_s)
        # Some real detectors lose a fifth of their off events throughout the day.
        baseline_fraction = np.quantile(
            unended_counts / counts, 0.25, weights=counts, method="inverted_cdf"
        )
        max_counts = np.maximum(
            (_MAX_UNENDED_FRACTION + 1.5 * baseline_fraction) * counts, _TOLERATED_UNENDED_COUNT
        )
        corrupt_hours.append(hours[unended_counts > max_counts])
    return np.unique(np.concatenate(corrupt_hours)).astype(np.int64)


def compute_gaps_ms(events: Events) -> np.ndarray:
    """Return the length of the gap before each event, or 0 where there is none."""
    pauses_ms = np.diff(events.times_ms, prepend=events.times_ms[:1])
    return np.where(pauses_ms > _GAP_MS, pauses_ms - pauses_ms % _GAP_RESOLUTION_MS, 0)


def extract_peak_excerpt(events: Events, hours: float) -> Excerpt:
    """Return the `hours` with the most detections, with the gaps removed."""
    span_ms, clock_ms = int(hours * HOUR_MS), events.times_ms
    cumulative_counts = np.r_[0, np.cumsum(events.codes == DETECTOR_ON)]
    first_index = np.argmax(
        cumulative_counts[np.searchsorted(clock_ms, clock_ms + span_ms)] - cumulative_counts[:-1]
    )
    times_ms = clock_ms - compute_gaps_ms(events).cumsum()
    start_ms = max(min(times_ms[first_index], times_ms[-1] - span_ms), times_ms[0])
    times_ms = times_ms - start_ms // 1000 * 1000
    peak_events = events._replace(times_ms=times_ms).take((times_ms >= 0) & (times_ms < span_ms))
    return Excerpt(peak_events, min(int(times_ms[-1]), span_ms) / 1000)
