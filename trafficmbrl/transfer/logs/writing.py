"""Writes a SUMO episode as controller event logs, with a loop detector at each stop line."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from trafficmbrl.control.controller import Controller
from trafficmbrl.evaluation.outputs import format_cell, write_csv
from trafficmbrl.scenario.catalogue import find_scenario
from trafficmbrl.scenario.making.limits import MAX_SEED, require_between
from trafficmbrl.settings import Settings
from trafficmbrl.signals.indications import BLINKING, YELLOW
from trafficmbrl.signals.region import Region
from trafficmbrl.storage import create_directory_atomically, parse_local_path, require_new_directory
from trafficmbrl.sumo.field_jobs import StopLineEpisode, start_stop_line_episode
from trafficmbrl.sumo.jobs import EpisodeJob, start_inspection
from trafficmbrl.transfer.logs.detectors import Detector
from trafficmbrl.transfer.logs.events import (
    BEGIN_GREEN,
    BEGIN_RED,
    BEGIN_YELLOW,
    DETECTOR_OFF,
    DETECTOR_ON,
    EventLog,
    Events,
)
from trafficmbrl.transfer.logs.loops import compute_occupancy
from trafficmbrl.transfer.logs.signal_groups import SignalGroup

_START_DATE_MS = np.datetime64("2024-01-15", "ms").astype(np.int64)  # SUMO's clock has no date
TABLE_FILE = "detectors.csv"


@dataclass(frozen=True)
class WrittenLogs:
    """The paths of the event log and the detector table, and the log's row count."""

    events: Path
    detectors: Path
    rows: int


def write_logs(
    scenario: str | Path,
    out: str | Path,
    *,
    run: str | Path | None = None,
    seed: int = 1,
    as_parquet: bool = False,
) -> WrittenLogs:
    """Log one episode to the new directory `out`, under the controller of `run` or the plan."""
    config, output_directory = find_scenario(scenario), parse_local_path(out)
    require_between("seed", seed, 0, MAX_SEED)
    require_new_directory(output_directory)
    controller = Controller.load(run) if run else Controller(None, Settings())
    regions = start_inspection(config, controller.settings).result().regions
    job = EpisodeJob(
        config, controller.settings, seed, controller.weights, left_to_plan=controller.left_to_plan
    )
    log, detectors = build_event_log([start_stop_line_episode(job, regions).result()], regions)
    events = pa.concat_tables(
        _build_event_table(name if as_parquet else format_cell(name), keys)
        for name, keys in log.signals.items()
    )
    events = events.take(pc.sort_indices(events["Timestamp"]))
    table = [_build_detector_row(detector, regions[detector.region]) for detector in detectors]
    name = "events.parquet" if as_parquet else "events.csv"
    with create_directory_atomically(output_directory) as staging_directory:
        (parquet.write_table if as_parquet else csv.write_csv)(events, staging_directory / name)
        write_csv(staging_directory / TABLE_FILE, table)
    return WrittenLogs(output_directory / name, output_directory / TABLE_FILE, len(events))


def build_event_log(
    episodes: Sequence[StopLineEpisode], regions: Sequence[Region]
) -> tuple[EventLog, list[Detector]]:
    """Return the log of `episodes`, concatenated without gaps, and its detectors."""
    signals, all_detectors = {}, []
    for region_index, region in enumerate(regions):
        detectors, phases = _assign_detectors(region, region_index)
        keys, offset_s = [], 0.0
        for episode in episodes:
            for code, parameter, times_s in _generate_events(
                episode, region_index, detectors, phases
            ):
                times_ms = _START_DATE_MS + 100 * np.rint(10 * (offset_s + times_s)).astype(
                    np.int64
                )
                keys.append(Events(times_ms, np.array(code), np.array(parameter)).pack())
            offset_s += episode.duration_s
        signals[region.signal] = np.unique(np.concatenate(keys))
        all_detectors += detectors
    return EventLog(signals, sum(map(len, signals.values())), 0, Counter()), all_detectors


def _build_event_table(signal: str, keys: np.ndarray) -> pa.Table:
    events = Events.unpack(keys)
    columns = {
        "SignalID": pa.repeat(signal, len(keys)),
        "Timestamp": events.times_ms.astype("datetime64[ms]"),
        "EventCode": events.codes,
        "EventParam": events.parameters,
    }
    return pa.table(columns)


def _assign_detectors(region: Region, region_index: int) -> tuple[list[Detector], list[int]]:
    """Return the region's loops, and for each phase the index of a movement that shows it.

    A lane's phase is that of its fastest movement.
    """
    by_speed_limit = sorted(enumerate(region.movements), key=lambda pair: pair[1].speed_limit)
    fastest_movements = {
        movement.lane: movement_index
        for movement_index, movement in by_speed_limit
        if not movement.is_crossing
    }
    phases: dict[str, int] = {}
    detectors = []
    for channel, (lane, movement) in enumerate(sorted(fastest_movements.items()), 1):
        link = region.movements[movement].links[0]
        colours = "".join(phase.state[link] for phase in region.phases)
        phases.setdefault(colours, movement)
        phase = list(phases).index(colours) + 1
        detectors.append(
            Detector(region.signal, channel, region_index, lane, SignalGroup("phase", phase))
        )
    return detectors, list(phases.values())


def _generate_events(
    episode: StopLineEpisode, region: int, detectors: list[Detector], phases: list[int]
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield (event code, parameter, times in seconds) for one region."""
    for phase, movement in enumerate(phases, 1):
        colours = episode.indications[:, region, movement]
        conditions = [colours >= BLINKING, colours == YELLOW]
        codes = np.select(conditions, [BEGIN_GREEN, BEGIN_YELLOW], BEGIN_RED)
        is_change = np.diff(codes, prepend=0) != 0
        for code in (BEGIN_GREEN, BEGIN_YELLOW, BEGIN_RED):
            yield (
                code,
                phase,
                episode.begin_s + episode.step_s * np.flatnonzero(is_change & (codes == code)),
            )
    steps = episode.vehicle_steps[episode.vehicle_steps["env_index"] == region]
    for loop in detectors:
        spans = compute_occupancy(steps[steps["lane"] == loop.lane], loop, episode.step_s)
        yield DETECTOR_ON, loop.channel, spans.begins_s
        yield DETECTOR_OFF, loop.channel, spans.ends_s


def _build_detector_row(detector: Detector, region: Region) -> dict[str, object]:
    return {
        "signal": detector.signal,
        "detector": detector.channel,
        "lane": region.lanes[detector.lane].id,
        "phase": str(detector.protected),
        "distance_m": detector.distance_m,
        "length_m": detector.length_m,
    }
