"""Chooses the windows that represent a scenario when a whole episode would cost too much.

Peak periods come first. Further windows represent the remaining demand levels. Each window starts
from an empty network with a warm-up that is not measured, and is weighted by the fraction of the
scenario's vehicles that it represents. A queue that grows during a peak window is extrapolated over
the rest of that peak and over its recovery.

In the parent process, where `info` is a `ScenarioInfo`:

    windows = choose_windows(info, max_simulated_s)
    delay_s = estimate_delay_s(windows, results)  # one WindowResult for each window

In a SUMO process, a `simulation.DelayMeter` measures each window's result.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from trafficmbrl.sumo.jobs import ScenarioInfo

MIN_SIMULATED_S = 300.0  # fewer seconds hold too little traffic to learn from or to compare on
_MAX_IDLE_S = 600  # a longer time before the first departure is not simulated
_RECOVERY_S = 1800  # after a peak, while its queues clear
_SMOOTHING_S = 900
_PEAK_RATIO = 0.8  # of a peak's maximum rate: the rate at which its period begins and ends
_MIN_PEAK_RATIO = 0.5  # of the scenario's maximum rate: a lower local maximum is not a peak
_MAX_WINDOW_COUNT, _MAX_OFF_PEAK_COUNT = 6, 2
_OFF_PEAK_BUDGET_RATIO, _MIN_OFF_PEAK_VEHICLE_RATIO = 0.25, 0.1
_MIN_WINDOW_S, _MAX_OFF_PEAK_S = 600, 3600  # with the warm-up
_TIE_BREAK_PER_S = 1e-9  # among equal rates, the nearest in time wins

type Interval = tuple[float, float]  # start and end, in seconds since the scenario's begin


@dataclass(frozen=True)
class Peak:
    """The peak period that contains a window."""

    duration_s: float
    remaining_s: float  # from its end to the scenario's end
    recovery_ratio: float  # of the departure rate after it, to the rate during it
    fill_s: float  # that an empty network takes to fill, during which every queue grows
    lead_s: float = 0  # from its start to the window's start_s


@dataclass(frozen=True)
class Window:
    """The measured interval from `start_s` to `end_s`, in simulation time."""

    start_s: float
    end_s: float
    warm_up_s: float = 0  # simulated before start_s
    weight: float = 1  # the fraction of the scenario's vehicles that it represents
    peak: Peak | None = None
    is_seekable: bool = True  # see DemandProfile

    @property
    def simulated_s(self) -> float:
        return self.warm_up_s + self.end_s - self.start_s


@dataclass(frozen=True)
class WindowResult:
    """What was measured after a window's warm-up. Delay is time loss plus wait to depart."""

    vehicle_count: int  # due to depart in the window
    total_delay_s: float  # that all vehicles accrued in the window
    second_half_delay_s: float  # the part of total_delay_s from the window's second half
    entry_wait_s: float  # mean wait to depart, of the vehicles due to depart in the window


def choose_windows(info: ScenarioInfo, max_simulated_s: float) -> tuple[Window, ...]:
    """Return windows whose `simulated_s` sum to at most `max_simulated_s`, or `MIN_SIMULATED_S`.

    They are sorted by increasing departure rate, and their weights sum to 1. If all of the demand
    fits, the result is one window with no warm-up, for which `covers_scenario` is true.
    """
    demand, budget_s = _Demand(info), max(max_simulated_s, MIN_SIMULATED_S)
    begin_s, is_seekable = info.begin_s, info.demand.is_seekable
    if info.duration_s - demand.start_s <= budget_s:
        start_s, end_s = begin_s + demand.start_s, begin_s + info.duration_s
        return (Window(start_s, end_s, is_seekable=is_seekable),)
    # A network of more signals has longer trips, and takes longer to fill.
    fill_s = min(120 + 30 * math.sqrt(len(info.regions)), 600)
    warm_up_s = min(fill_s, budget_s / 3) // 10 * 10
    choices = _choose_intervals(demand, math.floor(budget_s), warm_up_s)
    choices.sort(key=lambda choice: demand.compute_rate(choice.measured))
    return tuple(
        Window(
            start_s=begin_s + choice.measured[0],
            end_s=begin_s + choice.measured[1],
            warm_up_s=choice.warm_up_s,
            weight=weight,
            peak=demand.describe_peak(choice, fill_s) if choice.is_peak else None,
            is_seekable=is_seekable,
        )
        for choice, weight in zip(choices, _compute_weights(demand, choices), strict=True)
    )


def covers_scenario(windows: Sequence[Window]) -> bool:
    """Return whether `estimate_delay_s` is exact for these windows, from `choose_windows`."""
    return len(windows) == 1 and windows[0].peak is None


def estimate_delay_s(windows: Sequence[Window], results: Sequence[WindowResult]) -> float:
    """Return the estimated mean delay per vehicle over the whole scenario."""
    return sum(
        window.weight * _estimate_window_delay_s(window, result)
        for window, result in zip(windows, results, strict=True)
    )


def estimate_cpu_s(info: ScenarioInfo, windows: Sequence[Window]) -> float:
    """Return the rough CPU time to simulate and record the windows under a controller."""
    demand, signal_count = _Demand(info), len(info.regions)
    cpu_ms = 0.0
    for window in windows:
        end_s = window.end_s - info.begin_s
        rate_per_s = demand.compute_rate((end_s - window.simulated_s, end_s))
        # Fitted to scenarios of 1 to 100 signals. Trips are longer where there are more signals.
        per_second_ms = 0.25 + 0.01 * signal_count + 0.5 * signal_count**0.45 * rate_per_s
        cpu_ms += per_second_ms * window.simulated_s
    return cpu_ms / 1000


def choose_windows_by_cost(info: ScenarioInfo, max_cpu_s: float) -> tuple[Window, ...]:
    """Return the longest windows whose `estimate_cpu_s` is within `max_cpu_s`, or the shortest."""
    if estimate_cpu_s(info, complete := choose_windows(info, math.inf)) <= max_cpu_s:
        return complete
    lower_s, upper_s = MIN_SIMULATED_S, info.duration_s
    while upper_s > 1.03 * lower_s:
        middle_s = math.sqrt(lower_s * upper_s)
        if estimate_cpu_s(info, choose_windows(info, middle_s)) <= max_cpu_s:
            lower_s = middle_s
        else:
            upper_s = middle_s
    return choose_windows(info, lower_s)


def compute_step_ranges(windows: Sequence[Window], interval_s: float) -> list[range]:
    """Return each window's steps in the concatenated recording, with those of its warm-up."""
    step_counts = (math.ceil(window.simulated_s / interval_s - 1e-6) for window in windows)
    return [range(*bounds) for bounds in pairwise(accumulate(step_counts, initial=0))]


def find_step(windows: Sequence[Window], time_s: float, interval_s: float) -> int:
    """Return the step that was recorded at `time_s`, or else one that represents its demand.

    That is a step of the window whose peak period contains `time_s`, or else of the nearest
    off-peak window, or else of the nearest window.
    """

    def rank_window(index: int) -> tuple[bool, bool, bool, float]:
        window, peak = windows[index], windows[index].peak
        is_measured = window.start_s <= time_s < window.end_s
        is_in_peak = bool(peak and 0 <= time_s - window.start_s + peak.lead_s < peak.duration_s)
        distance_s = max(window.start_s - time_s, time_s - window.end_s)
        return not is_measured, not is_in_peak, peak is not None, distance_s

    index = min(range(len(windows)), key=rank_window)
    window = windows[index]
    offset_s = window.warm_up_s + (time_s - window.start_s) % (window.end_s - window.start_s)
    return compute_step_ranges(windows, interval_s)[index].start + int(offset_s / interval_s)


def _estimate_window_delay_s(window: Window, result: WindowResult) -> float:
    """Return the mean delay of the vehicles that `window` represents.

    Delay accrued per second equals the number of queued vehicles. Where that number grows by more
    than its noise, a fluid queue keeps the growth until the peak ends, and then discharges.
    """
    delay_s = result.total_delay_s / max(result.vehicle_count, 1)
    half_s, peak = (window.end_s - window.start_s) / 2, window.peak
    if peak is None or not result.vehicle_count or window.warm_up_s + half_s < peak.fill_s:
        return delay_s
    late_queue = result.second_half_delay_s / half_s
    early_queue = max(result.total_delay_s / half_s - late_queue, 0)
    noise = 2 * math.sqrt(early_queue) + 0.1 * early_queue + 1
    rate_per_s = result.vehicle_count / (2 * half_s)
    if (increase := late_queue - early_queue) <= noise:
        return delay_s
    # The non-negative garrote is continuous at the threshold, and hardly biases a large increase.
    growth_per_s = min((increase - noise**2 / increase) / half_s, rate_per_s)
    unobserved_s = max(peak.duration_s / 2 - window.warm_up_s - half_s, 0)
    final_queue = growth_per_s * peak.duration_s
    discharge_per_s = rate_per_s * (1 - peak.recovery_ratio) - growth_per_s
    recovery_s = min(peak.remaining_s, final_queue / max(discharge_per_s, 1e-9))
    recovery_delay_s = final_queue * recovery_s - discharge_per_s * recovery_s**2 / 2
    extra_delay_s = final_queue * unobserved_s + recovery_delay_s
    return delay_s + extra_delay_s / (rate_per_s * peak.duration_s)


@dataclass(frozen=True)
class _Choice:
    """A chosen window, before it is weighted."""

    measured: Interval
    warm_up_s: float
    represented: Interval  # contains `measured`; bins outside all of these are matched by rate
    is_peak: bool


class _Demand:
    """A scenario's departure rates. Times are seconds since the scenario's begin."""

    def __init__(self, info: ScenarioInfo) -> None:
        counts, self.duration_s = np.array(info.demand.vehicle_counts), info.duration_s
        self.edges_s = np.append(info.demand.bin_s * np.arange(len(counts)), self.duration_s)
        self.centres_s = (self.edges_s[:-1] + self.edges_s[1:]) / 2
        self.counts = counts if counts.any() else np.diff(self.edges_s) / self.duration_s
        self._cumulative_counts = np.append(0, self.counts.cumsum())
        first, last = np.flatnonzero(self.counts)[[0, -1]]
        first_s, last_s = float(self.edges_s[first]), float(self.edges_s[last + 1])
        self.start_s = first_s if first_s > _MAX_IDLE_S else 0.0
        self.end_s = min(last_s + _RECOVERY_S, self.duration_s)
        self.smoothed_rates = self.compute_rates(self.centres_s - _SMOOTHING_S / 2, _SMOOTHING_S)

    def compute_rates(self, starts_s: np.ndarray, duration_s: float) -> np.ndarray:
        """Return the mean departures per second of each interval, clipped to the scenario."""
        bounds_s = np.stack([starts_s, starts_s + duration_s]).clip(0, self.duration_s)
        before, after = np.interp(bounds_s, self.edges_s, self._cumulative_counts)
        return (after - before) / np.maximum(bounds_s[1] - bounds_s[0], 1e-9)

    def compute_rate(self, interval: Interval) -> float:
        return float(self.compute_rates(np.array(interval[:1]), interval[1] - interval[0])[0])

    def select_bins(self, intervals: Sequence[Interval]) -> np.ndarray:
        """Return the mask of the bins whose centres lie in any of the intervals."""
        masks = [
            (start_s <= self.centres_s) & (self.centres_s < end_s) for start_s, end_s in intervals
        ]
        return np.any(masks, axis=0)

    def find_peaks(self) -> list[Interval]:
        """Return the peak periods, the highest first. Steady demand is one long peak."""
        rates, peaks = self.smoothed_rates, []
        upper_rates = np.maximum(rates, self.counts / np.diff(self.edges_s))
        is_visited = np.zeros(len(rates), bool)
        for top in np.argsort(-rates, kind="stable"):
            if rates[top] < _MIN_PEAK_RATIO * rates.max():
                break
            if is_visited[top]:
                continue
            gaps = np.flatnonzero(upper_rates < _PEAK_RATIO * rates[top])
            first = gaps[gaps < top].max(initial=-1) + 1
            stop = gaps[gaps > top].min(initial=len(rates))
            if not is_visited[first:stop].any():  # otherwise it is a higher peak's shoulder
                peaks.append(
                    (max(float(self.edges_s[first]), self.start_s), float(self.edges_s[stop]))
                )
            is_visited[first:stop] = True
        return [(start_s, end_s) for start_s, end_s in peaks if end_s > start_s]

    def describe_peak(self, choice: _Choice, fill_s: float) -> Peak:
        start_s, end_s = period = choice.represented
        recovery_rate = self.compute_rate((end_s, self.duration_s))
        ratio = min(recovery_rate / max(self.compute_rate(period), 1e-9), 1)
        lead_s = choice.measured[0] - start_s
        return Peak(end_s - start_s, self.duration_s - end_s, ratio, fill_s, lead_s)


def _choose_intervals(demand: _Demand, budget_s: float, warm_up_s: float) -> list[_Choice]:
    """Divide `budget_s` among the peak windows and the off-peak windows."""
    if demand.end_s - demand.start_s <= budget_s:  # only the idle end is left out
        active = demand.start_s, demand.end_s
        return [_Choice(active, 0, active, is_peak=True)]
    min_window_s = max(_MIN_WINDOW_S, 3 * warm_up_s)
    window_count = int(np.clip(budget_s // min_window_s, 1, _MAX_WINDOW_COUNT))
    peaks = demand.find_peaks()[: max(window_count - 1, 1)]
    off_peak_ratio = demand.counts[~demand.select_bins(peaks)].sum() / demand.counts.sum()
    off_peak_count = 0
    if off_peak_ratio > _MIN_OFF_PEAK_VEHICLE_RATIO:
        affordable_count = max(int(_OFF_PEAK_BUDGET_RATIO * budget_s // min_window_s), 1)
        off_peak_count = min(window_count - len(peaks), affordable_count, _MAX_OFF_PEAK_COUNT)
    off_peak_s = _OFF_PEAK_BUDGET_RATIO * budget_s // max(off_peak_count, 1)
    off_peak_s = min(max(off_peak_s, min_window_s), _MAX_OFF_PEAK_S)
    choices: list[_Choice] = []
    remaining_s = budget_s - off_peak_count * off_peak_s
    # A short peak leaves its unused seconds to the longer ones.
    for index, peak in enumerate(sorted(peaks, key=lambda peak: peak[1] - peak[0])):
        limit_s = min((start_s for start_s, _ in peaks if start_s >= peak[1]), default=demand.end_s)
        choice = _choose_peak_interval(
            demand, peak, limit_s, remaining_s // (len(peaks) - index), warm_up_s
        )
        choices.append(choice)
        remaining_s -= choice.warm_up_s + choice.measured[1] - choice.measured[0]
    if off_peak_count:
        off_peak_s = min(off_peak_s + remaining_s // off_peak_count, _MAX_OFF_PEAK_S)
        choices += _choose_off_peak_intervals(
            demand, choices, off_peak_count, off_peak_s, warm_up_s
        )
    return choices


def _choose_peak_interval(
    demand: _Demand, peak: Interval, limit_s: float, simulated_s: float, warm_up_s: float
) -> _Choice:
    """Measure the whole peak and its recovery up to `limit_s` if they fit, or its busiest part."""
    start_s, end_s = peak
    if (lead_s := min(warm_up_s, start_s - demand.start_s)) + end_s - start_s <= simulated_s:
        end_s = min(start_s - lead_s + simulated_s, end_s + _RECOVERY_S, max(limit_s, end_s))
        return _Choice((start_s, end_s), lead_s, (start_s, end_s), is_peak=True)
    measured_s = simulated_s - warm_up_s
    earliest_s, latest_s = max(start_s, demand.start_s + warm_up_s), end_s - measured_s
    starts_s = np.unique(demand.edges_s.clip(earliest_s, latest_s))
    rates = demand.compute_rates(starts_s, measured_s)
    busiest_s = starts_s[rates >= 0.98 * rates.max()]
    start_s = float(busiest_s[len(busiest_s) // 2])
    return _Choice((start_s, start_s + measured_s), warm_up_s, peak, is_peak=True)


def _choose_off_peak_intervals(
    demand: _Demand, peaks: Sequence[_Choice], count: int, simulated_s: float, warm_up_s: float
) -> list[_Choice]:
    """Split the other vehicles into `count` quantiles of rate, and find a window for each."""
    occupied, choices = [peak.represented for peak in peaks], list[_Choice]()
    counts = demand.counts * ~demand.select_bins(occupied)
    order = np.argsort(demand.smoothed_rates.round(9), kind="stable")
    quantiles = counts.sum() * (np.arange(count) + 0.5) / count
    for index in order[counts[order].cumsum().searchsorted(quantiles)] if counts.any() else ():
        target = demand.smoothed_rates[index]
        for measured_s in ((simulated_s - warm_up_s) // divisor for divisor in (1, 2, 4)):
            starts_s = demand.edges_s[demand.edges_s + measured_s <= demand.end_s]
            starts_s = starts_s[starts_s >= demand.start_s + warm_up_s]
            for start_s, end_s in occupied:  # a peak's warm-up may overlap, but not the reverse
                starts_s = starts_s[
                    (starts_s + measured_s <= start_s) | (starts_s - warm_up_s >= end_s)
                ]
            if len(starts_s):
                half_s = measured_s / 2
                errors = [demand.compute_rates(starts_s + s, half_s) - target for s in (0, half_s)]
                offsets_s = abs(starts_s + half_s - demand.centres_s[index])
                costs = np.abs(errors).sum(axis=0) + _TIE_BREAK_PER_S * offsets_s
                start_s = float(starts_s[costs.argmin()])
                occupied.append((start_s, start_s + measured_s))
                choices.append(_Choice(occupied[-1], warm_up_s, occupied[-1], is_peak=False))
                break
    return choices


def _compute_weights(demand: _Demand, choices: Sequence[_Choice]) -> list[float]:
    """Assign each bin to the window that represents it, or else to that of the nearest rate."""
    rates = np.array([demand.compute_rate(choice.measured) for choice in choices])
    offsets_s = abs(demand.centres_s[:, None] - [sum(choice.measured) / 2 for choice in choices])
    costs = abs(demand.smoothed_rates[:, None] - rates) + _TIE_BREAK_PER_S * offsets_s
    window_indices = costs.argmin(axis=1)
    for index, choice in enumerate(choices):
        window_indices[demand.select_bins([choice.represented])] = index
    return (np.bincount(window_indices, demand.counts, len(choices)) / demand.counts.sum()).tolist()
