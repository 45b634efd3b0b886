"""Combines event logs with their detector table, and checks them against each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from trafficmbrl.errors import InputError
from trafficmbrl.signals.region import Region
from trafficmbrl.transfer.logs.detectors import Detector, read_detectors
from trafficmbrl.transfer.logs.events import (
    DETECTOR_FAULTS,
    DETECTOR_ON,
    DETECTOR_RESTORED,
    EventLog,
    Events,
)
from trafficmbrl.transfer.logs.excerpts import (
    HOUR_MS,
    Excerpt,
    compute_gaps_ms,
    extract_peak_excerpt,
    find_corrupt_hours,
)
from trafficmbrl.transfer.logs.flashing_arrows import assign_flashing_arrows
from trafficmbrl.transfer.logs.reading import read_logs
from trafficmbrl.transfer.logs.signal_groups import INTERVAL_CODES, SignalGroup
from trafficmbrl.transfer.logs.timestamps import DateOrder

MAX_LOOP_M = 4  # a longer zone holds two vehicles at once, so it can't count them
_START_UP_MS = 60_000


@dataclass(frozen=True)
class LogReport:
    """What was read and what was skipped. The field names are JSON keys."""

    rows: int  # row count
    repeated_rows: int  # duplicate row count
    skipped_codes: dict[int, int]  # row count by event code
    unmapped_signals: list[str]
    unmapped_detectors: dict[str, list[int]]  # by signal
    notes: list[str]


@dataclass(frozen=True)
class FieldData:
    signals: dict[str, np.ndarray]  # packed events, without the corrupt hours
    detectors: list[Detector]  # all detectors of these signals
    loops: list[Detector]  # for each lane, the one nearest the line that counts vehicles
    report: LogReport

    def extract_peak_excerpts(self, hours: float) -> dict[str, Excerpt]:
        """Return each signal's busiest `hours`."""
        return {
            name: extract_peak_excerpt(Events.unpack(keys), hours)
            for name, keys in self.signals.items()
        }


def read_field_data(
    logs: Sequence[str | Path],
    table: str | Path,
    regions: Sequence[Region],
    dates: DateOrder | None = None,
    signal: str | None = None,
) -> FieldData:
    detectors, table_notes = read_detectors(table, regions)
    log = read_logs(logs, dates, signal)
    _validate_log_signals(log, {detector.signal for detector in detectors}, table)
    return build_field_data(replace(log, notes=table_notes + log.notes), detectors)


def build_field_data(log: EventLog, table: Sequence[Detector]) -> FieldData:
    """Remove corrupt hours and failed detectors from `log`, and select one loop for each lane."""
    detectors_by_signal: dict[str, list[Detector]] = defaultdict(list)
    for detector in table:
        detectors_by_signal[detector.signal].append(detector)
    signals, unmapped_detectors, loops = {}, {}, {}
    notes = log.notes + [
        f"Signal {name} is in no log." for name in detectors_by_signal if name not in log.signals
    ]
    for name in filter(log.signals.__contains__, detectors_by_signal):
        events = Events.unpack(log.signals[name])
        detectors_by_signal[name], signal_notes = assign_flashing_arrows(
            events, detectors_by_signal[name]
        )
        active_channels = events.get_parameters(DETECTOR_ON)
        failed_channels = _find_failed_channels(events)
        channels = {detector.channel for detector in detectors_by_signal[name]}
        if active_channels - channels:
            unmapped_detectors[name] = sorted(active_channels - channels)
        groups = {group for detector in detectors_by_signal[name] for group in detector.groups}
        corrupt_hours = find_corrupt_hours(events, channels - failed_channels, groups)
        signal_notes += _describe_problems(
            events, detectors_by_signal[name], failed_channels, corrupt_hours
        )
        notes += (f"Signal {name}: {note}." for note in signal_notes)
        # A chattering detector would otherwise decide which hour is the busiest.
        is_failed = (events.codes == DETECTOR_ON) & np.isin(
            events.parameters, list(failed_channels)
        )
        if (is_valid := ~is_failed & ~np.isin(events.times_ms // HOUR_MS, corrupt_hours)).any():
            signals[name] = log.signals[name][is_valid]
            usable_channels = active_channels - failed_channels
            for loop in sorted(
                detectors_by_signal[name], key=lambda detector: -abs(detector.distance_m)
            ):
                if (
                    loop.channel in usable_channels
                    and loop.can_count
                    and loop.length_m <= MAX_LOOP_M
                ):
                    loops[loop.region, loop.lane] = loop
    unmapped_signals = [name for name in log.signals if name not in detectors_by_signal]
    skipped_codes = dict(sorted(log.skipped_codes.items()))
    report = LogReport(
        log.row_count,
        log.repeated_row_count,
        skipped_codes,
        unmapped_signals,
        unmapped_detectors,
        notes,
    )
    detectors = [detector for name in signals for detector in detectors_by_signal[name]]
    return FieldData(signals, detectors, sorted(loops.values()), report)


def _find_failed_channels(events: Events) -> set[int]:
    """Return the channels that the controller flagged as failed for any part of the log.

    A restoration shows a fault that began before the log, unless it is at the log's very start.
    """
    later_events = events.take(events.times_ms > events.times_ms[0] + _START_UP_MS)
    return events.get_parameters(*DETECTOR_FAULTS) | later_events.get_parameters(DETECTOR_RESTORED)


def _validate_log_signals(log: EventLog, table_signals: set[str], table: str | Path) -> None:
    if not log.signals:
        codes = ", ".join(str(code) for code, _ in log.skipped_codes.most_common(5))
        raise InputError(
            f"The logs hold no phase or detector events of the Indiana enumerations. Their "
            f"commonest codes are {codes}."
        )
    if log.signals.keys().isdisjoint(table_signals):
        raise InputError(
            f"{table} lists signals such as {min(table_signals)}, but the logs hold only "
            f"others, such as {min(log.signals)}."
        )


def _describe_problems(
    events: Events, detectors: list[Detector], failed_channels: set[int], corrupt_hours: np.ndarray
) -> Iterator[str]:
    if len(corrupt_hours):
        first_hour = np.datetime_as_string(corrupt_hours[0].astype("datetime64[h]"), "m").replace(
            "T", " "
        )
        yield (
            f"left out {len(corrupt_hours)} h, from {first_hour}, whose events contradict "
            "each other, as when a clock is put back or rows are lost"
        )
    if (gaps_ms := compute_gaps_ms(events)).any():
        yield (
            f"closed up {gaps_ms.sum() / 60_000:,.0f} min with no events, in "
            f"{np.count_nonzero(gaps_ms)} gap(s) or clock change(s)"
        )
    green_groups = {
        SignalGroup(kind, number)
        for kind, codes in INTERVAL_CODES.items()
        for number in events.get_parameters(codes.begin_green)
    }
    channels = {detector.channel for detector in detectors}
    groups = {group for detector in detectors for group in detector.groups}
    problems: dict[str, set[int] | set[SignalGroup]] = {
        "phases that never turn green": groups - green_groups,
        "detectors that never come on": channels - events.get_parameters(DETECTOR_ON),
        "detectors that the controller flagged as failed, which are not used": (
            channels & failed_channels
        ),
        f"detectors over {MAX_LOOP_M} m long, which can't count vehicles": {
            detector.channel for detector in detectors if detector.length_m > MAX_LOOP_M
        },
        "presence zones and red-light detectors, which can't count a lane's vehicles": {
            detector.channel for detector in detectors if not detector.can_count
        },
        "overlaps and flashing yellow arrows that serve no lane of the table": {
            group for group in green_groups - groups if group.kind != "phase"
        },
    }
    for description, items in problems.items():
        if items:
            yield f"{description}: {', '.join(map(str, sorted(items)))}"
