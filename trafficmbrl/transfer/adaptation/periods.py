"""Selects the periods in which a target is observed and compared with a run's recordings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trafficmbrl.models.recording import Recording, select_steps
from trafficmbrl.sumo.jobs import ScenarioInfo
from trafficmbrl.sumo.windows import MIN_SIMULATED_S, Window, compute_step_ranges, covers_scenario

_MAX_WARM_UP_S, _MAX_WARM_UP_FRACTION = 300, 0.2  # of a window that starts inside a recorded one


@dataclass(frozen=True)
class Periods:
    """The target's windows, and the steps of each side's recordings that hold the same times.

    With no windows, the target is observed from its begin, and whole recordings are compared.
    """

    windows: tuple[Window, ...] = ()
    source_steps: tuple[range, ...] = ()
    target_steps: tuple[range, ...] = ()


def choose_periods(
    windows: Sequence[Window], recording: Recording, target: ScenarioInfo, max_simulated_s: float
) -> Periods:
    """Return as much of the run's `windows` as fits in `max_simulated_s`, the busiest first."""
    windows = windows or [Window(target.begin_s, target.begin_s + recording.duration_s)]
    if not _is_same_time_span(windows, target, recording.interval_s):
        return Periods()
    interval_s, remaining_s = recording.interval_s, max_simulated_s
    parts: list[tuple[Window, range, int]] = []  # with the source's steps, and a count to skip
    step_ranges = compute_step_ranges(windows, interval_s)
    for window, steps in reversed(list(zip(windows, step_ranges, strict=True))):
        if window.simulated_s <= remaining_s:
            parts.insert(0, (window, steps, 0))
        elif not parts or remaining_s >= MIN_SIMULATED_S:
            parts.insert(0, _shorten_window(window, steps, recording, remaining_s))
        remaining_s -= window.simulated_s
    target_windows = tuple(
        replace(part[0], is_seekable=target.demand.is_seekable) for part in parts
    )
    target_ranges = compute_step_ranges(target_windows, interval_s)
    return Periods(
        target_windows,
        tuple(steps[skipped:] for _, steps, skipped in parts),
        tuple(steps[part[2] :] for steps, part in zip(target_ranges, parts, strict=True)),
    )


def select_peak(recording: Recording, windows: Sequence[Window], duration_s: float) -> Recording:
    """Return the busiest `duration_s` of the busiest of the recording's `windows`."""
    ranges = compute_step_ranges(windows, recording.interval_s) or [range(len(recording.history))]
    step_count = math.ceil(duration_s / recording.interval_s)
    return select_steps(recording, [_find_busiest_steps(recording, ranges[-1], step_count)])


def _is_same_time_span(windows: Sequence[Window], target: ScenarioInfo, tolerance_s: float) -> bool:
    """Return whether the target contains the windows, and ends where a whole scenario's does."""
    margin_s = target.begin_s + target.duration_s - max(window.end_s for window in windows)
    return (
        min(window.start_s - window.warm_up_s for window in windows) >= target.begin_s
        and margin_s > -tolerance_s
        and (margin_s < tolerance_s or not covers_scenario(windows))
    )


def _shorten_window(
    window: Window, steps: range, recording: Recording, simulated_s: float
) -> tuple[Window, range, int]:
    """Return the window's busiest part, its steps, and how many of them are not comparable.

    Those are the steps in which the target's network is filling and the recorded one was full.
    """
    interval_s = recording.interval_s
    busiest = _find_busiest_steps(recording, steps, math.ceil(simulated_s / interval_s))
    offset_s = (busiest.start - steps.start) * interval_s
    warm_up_s = min(_MAX_WARM_UP_S, _MAX_WARM_UP_FRACTION * simulated_s) // 1
    begin_s = window.start_s - window.warm_up_s + offset_s // 1
    shortened = replace(
        window, start_s=begin_s + warm_up_s, end_s=begin_s + simulated_s, warm_up_s=warm_up_s
    )
    if window.peak:
        lead_s = window.peak.lead_s + shortened.start_s - window.start_s
        shortened = replace(shortened, peak=replace(window.peak, lead_s=lead_s))
    return shortened, busiest, int(warm_up_s / interval_s) if offset_s else 0


def _find_busiest_steps(recording: Recording, steps: range, step_count: int) -> range:
    """Return the `step_count` consecutive `steps` with the most arrivals, or all if fewer."""
    if len(steps) <= step_count:
        return steps
    totals = np.searchsorted(recording.sources["step"], np.arange(steps.start, steps.stop + 1))
    first = int(np.argmax(totals[step_count:] - totals[:-step_count]))
    return steps[first : first + step_count]
