"""Event logs and detector tables as agencies export them, with overlaps, arrows and faults."""

import math
import os
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from trafficmbrl import InputError, adapt
from trafficmbrl.cli.adapt import format_summary
from trafficmbrl.runs.files import load_regions
from trafficmbrl.runs.model_files import load_world_model
from trafficmbrl.signals.indications import PERMITTED, PROTECTED, RED, YELLOW
from trafficmbrl.transfer.calibration.demand import count_logged_streams
from trafficmbrl.transfer.calibration.replay import LogReplay
from trafficmbrl.transfer.logs import log_file
from trafficmbrl.transfer.logs.detectors import read_detectors
from trafficmbrl.transfer.logs.events import USED_CODES, Events
from trafficmbrl.transfer.logs.field import read_field_data
from trafficmbrl.transfer.logs.reading import read_logs
from trafficmbrl.transfer.logs.signal_groups import SignalGroup

CASES = Path(__file__).parents[1] / "cases" / "logs"
RUN = Path(__file__).parents[1] / "stored" / "0.1.0"
REGIONS = load_regions(RUN)
NORTH_LANE = [lane.id for lane in REGIONS[0].lanes].index("NC_0")
LOG_HEADER = "SignalID,Timestamp,EventCode,EventParam"
TABLE_HEADER = "signal,detector,lane,phase"
VEHICLE_EVENTS = [(2.1, 82, 3), (3.4, 81, 3)]
PHASE_2, PHASE_6 = SignalGroup("phase", 2), SignalGroup("phase", 6)
OVERLAP_A, OVERLAP_B = SignalGroup("overlap", 1), SignalGroup("overlap", 2)


def write_lines(path, lines, encoding="utf-8"):
    path.write_text("\n".join(lines) + "\n", encoding=encoding)
    return path


def read_table(directory, *lines):
    return read_detectors(write_lines(directory / "detectors.csv", lines), REGIONS)


def read_cycles(directory, cycle_events, table_lines, extra_events=()):
    """Read a 20-minute log that repeats the (time_s, code, parameter) events every minute."""
    events = [
        (60 * minute + time_s, code, parameter)
        for minute in range(20)
        for time_s, code, parameter in cycle_events
    ]
    start = datetime(2024, 4, 15, 12)
    rows = [
        f"7,{start + timedelta(seconds=time_s):%F %T.%f},{code},{parameter}"
        for time_s, code, parameter in [*events, *extra_events]
    ]
    log_path = write_lines(directory / "events.csv", [LOG_HEADER, *rows])
    return read_field_data([log_path], write_lines(directory / "table.csv", table_lines), REGIONS)


def get_first_colours(field_data):
    (detector,) = field_data.detectors
    return field_data.extract_peak_excerpts(1)["7"].get_colours(
        detector.protected, detector.permissive
    )[:60]


@pytest.mark.parametrize(
    ("name", "unused_column"),
    [("code-and-description", "Event"), ("id-and-location", "Location"), ("no-signal-column", "")],
)
def test_each_exported_log_gives_the_same_events(name, unused_column):
    path = CASES / f"events-{name}.csv"
    log = read_logs([path], signal=None if unused_column else "1042")
    events = Events.unpack(log.signals["1042"])
    assert events.codes.tolist() == [1, 82, 81, 82, 8, 10, 1, 81, 82, 81, 8]
    assert events.parameters.tolist() == [2, 1, 1, 2, 2, 2, 4, 2, 3, 3, 4]
    assert events.times_ms[1] == np.datetime64("2024-04-15T07:30:05.300").astype(int)
    assert log.skipped_codes == {43: 1}
    note = f"{path.name}: columns that are not used: '{unused_column}'."
    assert log.notes == ([note] if unused_column else [])


def test_adapt_asks_for_the_signal_of_a_log_without_one(tmp_path):
    inputs = {
        "logs": CASES / "events-no-signal-column.csv",
        "detectors": CASES / "detectors-atspm-headings.csv",
    }
    with pytest.raises(InputError, match=r"no-signal-column\.csv has no column .* Give --signal"):
        adapt(RUN, tmp_path / "run", **inputs)
    output = "\n".join(format_summary(adapt(RUN, tmp_path / "run", signal="1042", **inputs)))
    assert "Read 12 rows" in output
    assert "read 'DistanceFromStopBar' in feet" in output


@pytest.mark.parametrize(
    ("name", "expected_m"),
    [("atspm-headings", [106.68, 1.8288, 0, 15.24]), ("spelled-metres", [100, 1.8, 0, 15])],
)
def test_exported_tables_keep_their_distances_and_lengths(name, expected_m):
    advance, zone = read_detectors(CASES / f"detectors-{name}.csv", REGIONS).detectors
    sizes_m = [advance.distance_m, advance.length_m, zone.distance_m, zone.length_m]
    assert sizes_m == pytest.approx(expected_m)


@pytest.mark.parametrize(
    ("headings", "cells", "expected"),
    [
        ("Setback (ft),Zone Length [feet]", "1 000,10", {"distance_m": 304.8, "length_m": 3.048}),
        ("distance,length", "100 ft,2m", {"distance_m": 30.48, "length_m": 2}),
        ("DIST_TO_STOPBAR_M,Length", "30,6'", {"distance_m": 30, "length_m": 1.8288}),
        ("DistanceFromStopBar,District", "NULL,4", {"distance_m": 0}),
        ("Function", "Advance", {"distance_m": math.inf, "can_count": True}),
        ("Function", "Stopbar Count", {"distance_m": 0, "can_count": True}),
        ("Function", "Presence", {"can_count": False}),
        ("Function,length_m", "Presence,2", {"can_count": True}),
        ("Function", "Yellow_Red", {"can_count": False}),
        ("Dist. From StopBar,Perm. Phase", "100,6", {"distance_m": 30.48}),
        ("DetectionTypes", "AC", {"distance_m": math.inf, "can_count": True}),
        ("DetectionTypes", "SBP", {"can_count": False}),
        ("DetectionTypes", "YRA; Lane-by-lane Count", {"can_count": True}),
        ("DetChannel", "709", {"channel": 9}),
        ("DetChannel,LatencyCorrection", "9,1.2", {"channel": 9, "latency_s": 1.2}),
    ],
)
def test_optional_columns_are_parsed(tmp_path, headings, cells, expected):
    (detector,) = read_table(tmp_path, f"{TABLE_HEADER},{headings}", f"7,3,NC_0,2,{cells}")[0]
    assert {name: getattr(detector, name) for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("headings", "cells", "protected", "permissive"),
    [
        ("IsProtectedPhaseOverlap", "2,1", OVERLAP_B, None),
        ("IsProtectedPhaseOverlap,PermissivePhaseNumber", "2,False,6", PHASE_2, PHASE_6),
        ("PermissivePhaseNumber,IsPermissivePhaseOverlap", "0,1,TRUE", None, OVERLAP_A),
        ("Perm. Phase", "2,6", PHASE_2, PHASE_6),
        ("Overlap", "2,True", OVERLAP_B, None),
        ("Overlap", "2,A", OVERLAP_A, None),
        ("Overlap", "OLB,", OVERLAP_B, None),
        ("FYA", "Ø2,3", PHASE_2, SignalGroup("FYA", 3)),
    ],
)
def test_signal_groups_are_parsed(tmp_path, headings, cells, protected, permissive):
    (detector,) = read_table(tmp_path, f"{TABLE_HEADER},{headings}", f"7,3,NC_0,{cells}")[0]
    assert (detector.protected, detector.permissive) == (protected, permissive)


@pytest.mark.parametrize(
    ("headings", "cells", "message"),
    [
        ("Distance", "2,350", "line 2, column 'distance': '350' could be 350 m or 350 ft"),
        ("distance_ft", '2,"1,200"', "line 2, column 'distance': '1,200' could be 1200 or 1.2"),
        ("Storage Length (ft)", "2,150", r"'Storage Length \(ft\)' could be a detector's distance"),
        ("Abstand", "2,40", "'Abstand' could be a detector's distance"),
        ("LoopPosition", "2,150", "'LoopPosition' could be a detector's distance"),
        ("distance_m,distance_ft", "2,3,10", "both 'distance_m' and 'distance_ft'"),
        ("Overlap", "2,1", "line 2, column 'overlap': '1' could mean overlap 1, or .* overlap 2"),
        ("Permissive", "0,", "line 2, column 'phase': '0' names no phase"),
    ],
)
def test_an_ambiguous_table_is_rejected_with_its_interpretations(
    tmp_path, headings, cells, message
):
    with pytest.raises(InputError, match=message):
        read_table(tmp_path, f"{TABLE_HEADER},{headings}", f"7,3,NC_0,{cells}")


def test_unused_rows_and_columns_of_the_table_are_reported(tmp_path):
    detectors, notes = read_table(
        tmp_path,
        f"{TABLE_HEADER},LaneType,DateDisabled,Comment",
        "7,3,SC_0,2,Vehicle,2020-01-01,",
        "7,3,NC_0,2,Vehicle,NULL,",
        "7,4,NC_0,2,Bike,,",
        "7,5,,2,Vehicle,,",
        "Checked in May",
    )
    assert [(detector.channel, detector.lane) for detector in detectors] == [(3, NORTH_LANE)]
    assert [note.removeprefix("detectors.csv: ") for note in notes] == [
        "columns that are not used: 'Comment'.",
        "skipped 1 row(s) for disabled detectors, from line 2.",
        "skipped 1 row(s) for pedestrian, bicycle or exit detectors, from line 4.",
        "skipped 1 row(s) with no lane, from line 5.",
        "skipped 1 row(s) with too few cells for a detector, from line 6.",
    ]


def test_disabled_and_bicycle_detectors_are_skipped_in_atspm_codes(tmp_path):
    rows = ["7,3,NC_0,2,True,1", "7,4,NC_0,2,False,1", "7,5,NC_0,2,True,2"]
    detectors, _ = read_table(tmp_path, f"{TABLE_HEADER},Enabled,LaneTypeID", *rows)
    assert [detector.channel for detector in detectors] == [3]


@pytest.mark.parametrize(
    "row", ["7,2024-04-15 12:00:00.0,,Version #,3", "---,-----,--,--", "7,NULL,NULL,NULL"]
)
def test_rows_that_export_tools_add_are_skipped(tmp_path, row):
    header = LOG_HEADER.replace("SignalID", "Signal Number")
    log = read_logs(
        [write_lines(tmp_path / "a.csv", [header, row, "7,2024-04-15 12:00:00.1,82,3"])]
    )
    assert (list(log.signals), log.row_count) == (["7"], 1)
    assert "skipped 1 row(s)" in log.notes[0]


def test_rows_with_unused_codes_are_not_parsed(tmp_path):
    rows = [f"7,2024-04-15 12:00:00.1,400,{parameter}" for parameter in ("-1", "", "n/a", "1.5")]
    log = read_logs([write_lines(tmp_path / "a.csv", [LOG_HEADER, *rows, "7,never,500,1"])])
    assert (log.signals, log.skipped_codes) == ({}, {400: 4, 500: 1})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_log_may_be_in_any_of_excels_encodings(tmp_path, encoding):
    rows = 3000 * ["Mühlenweg,2024-04-15 12:00:00.1,82,3"]
    log = read_logs([write_lines(tmp_path / "a.csv", [LOG_HEADER, *rows], encoding)])
    assert (list(log.signals), log.row_count) == (["Mühlenweg"], 3000)


@pytest.mark.parametrize("seed", range(5))
def test_line_numbers_survive_skipped_rows_and_block_boundaries(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(log_file, "_BLOCK_BYTES", 256)
    rng = np.random.default_rng(seed)
    event_rows = ["7,4/15/2024 12:00:00.1,82,3", "7,4/15/2024 12:00:00.1,400,x"]
    lines = ["Title", "", LOG_HEADER, *rng.choice([*event_rows, "", "Note", LOG_HEADER], 100)]
    skipped_count = sum(line not in event_rows for line in lines) - 1
    (note,) = read_logs([write_lines(tmp_path / "a.csv", lines)]).notes
    assert f"skipped {skipped_count} row(s)" in note
    index = int(rng.integers(3, 100))
    lines[index] = "7,4/31/2024 12:00:00.1,82,3"
    with pytest.raises(InputError, match=f"line {index + 1}, column 'timestamp': '4/31/2024"):
        read_logs([write_lines(tmp_path / "a.csv", lines)])


def test_an_overlap_is_green_through_its_trailing_green(tmp_path):
    cycle = [(0, 1, 2), (20, 8, 2), (24, 10, 2), (10, 61, 2), (20, 62, 2), (30, 63, 2), (35, 65, 2)]
    field_data = read_cycles(tmp_path, cycle + VEHICLE_EVENTS, [TABLE_HEADER, "7,3,NC_0,B"])
    expected = np.repeat([RED, PROTECTED, YELLOW, RED], [10, 20, 5, 25])
    assert get_first_colours(field_data).tolist() == expected.tolist()
    assert field_data.report.notes == []


@pytest.mark.parametrize("arrow_number", [2, 3])
def test_a_flashing_arrow_is_matched_and_replayed_as_permissive(tmp_path, arrow_number):
    cycle = [(0, 1, 3), (10, 8, 3), (13, 10, 3), (15, 1, 4), (40, 8, 4), (44, 10, 4)]
    cycle += [(18, 32, arrow_number), (40, 33, arrow_number), *VEHICLE_EVENTS]
    cycle += [(46, 32, 5 - arrow_number), (55, 33, 5 - arrow_number)]  # another approach's arrow
    field_data = read_cycles(tmp_path, cycle, [TABLE_HEADER, "7,3,NC_0,3"])
    expected = np.repeat([PROTECTED, YELLOW, RED, PERMITTED, YELLOW, RED], [10, 3, 5, 22, 4, 16])
    colours = get_first_colours(field_data)
    assert colours.tolist() == expected.tolist()
    assert f"Signal 7: took FYA {arrow_number} for the lanes of phase 3." in field_data.report.notes

    model = load_world_model(RUN)
    replay = LogReplay(REGIONS, model.settings, model.recordings[-1])
    indications = replay.build_indications(0, {NORTH_LANE: colours})
    lane_ids = np.array([movement.from_lane for movement in REGIONS[0].movements])
    assert (indications[18:40, lane_ids == "NC_0"] == PERMITTED).all()
    assert (indications[18:40, lane_ids == "SC_0"] >= PERMITTED).all()  # the traffic to yield to


@pytest.mark.parametrize(
    ("fault_event", "expected_channel"),
    [*(((300, code, 3), 4) for code in range(83, 89)), ((0, 83, 3), 3), ((300, 88, 9), 3)],
)
def test_a_failed_detector_is_replaced_by_the_next_on_its_lane(
    tmp_path, fault_event, expected_channel
):
    cycle = [(0, 1, 2), (30, 8, 2), *VEHICLE_EVENTS, (5, 82, 3), (6, 81, 3), (1, 82, 4), (2, 81, 4)]
    table = [f"{TABLE_HEADER},distance_m", "7,3,NC_0,2,0", "7,4,NC_0,2,100"]
    field_data = read_cycles(tmp_path, cycle, table, [fault_event])
    assert [loop.channel for loop in field_data.loops] == [expected_channel]
    (count,) = count_logged_streams(
        field_data, field_data.extract_peak_excerpts(1), REGIONS
    ).values()
    assert count.vehicle_count == {3: 40, 4: 20}[expected_channel]
    assert any("failed" in note for note in field_data.report.notes) == (expected_channel == 4)


@pytest.fixture
def atspm_directory():
    if "TRAFFICMBRL_TEST_DATA" not in os.environ:
        pytest.skip("TRAFFICMBRL_TEST_DATA is not set")
    return Path(os.environ["TRAFFICMBRL_TEST_DATA"]) / "atspm"


def test_a_real_log_keeps_every_used_event(atspm_directory):
    path = atspm_directory / "hires_test_data.parquet"
    log = read_logs([path])
    rows = parquet.read_table(path).to_pandas()
    is_used = rows.EventId.isin(USED_CODES)
    assert (log.row_count, log.skipped_codes) == (246_413, Counter(rows.EventId[~is_used]))
    expected_counts = Counter(rows[is_used].drop_duplicates().DeviceId.astype(str))
    assert {name: len(keys) for name, keys in log.signals.items()} == expected_counts


def test_a_real_configuration_needs_only_its_lanes(atspm_directory, tmp_path):
    path = atspm_directory / "configs_test_data.parquet"
    with pytest.raises(InputError, match=r"has no column 'lane'\. Add one .* such as NC_0"):
        read_detectors(path, REGIONS)
    table = parquet.read_table(path)
    lanes = {1: "NC_0", 13: "NC_0", 8: "EC_0", 50: "EC_0", 37: "WC_0"}
    lane_column = [
        lanes.get(row["Parameter"]) if row["DeviceId"] == 454 else None for row in table.to_pylist()
    ]
    parquet.write_table(table.append_column("Lane", pa.array(lane_column)), tmp_path / "t.parquet")
    log_path = atspm_directory / "hires_test_data.parquet"
    field_data = read_field_data([log_path], tmp_path / "t.parquet", REGIONS)
    # Channel 13 is a presence zone. The controller flagged 8, so the advance loop 50 replaces it.
    assert [loop.channel for loop in field_data.loops] == [1, 37, 50]
    left_turn = field_data.loops[0]
    assert left_turn.permissive == SignalGroup("FYA", 1)
    colours = field_data.extract_peak_excerpts(3)["454"].get_colours(
        left_turn.protected, left_turn.permissive
    )
    # The arrow flashed from 15:01:11.6 to 15:02:59.6, and phase 1 began at 15:09:41.3.
    assert colours[[70, 72, 179, 180, 190]].tolist() == [RED, PERMITTED, PERMITTED, YELLOW, RED]
    assert colours[[580, 581]].tolist() == [PERMITTED, PROTECTED]
