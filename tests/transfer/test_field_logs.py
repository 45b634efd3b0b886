"""Event logs are written from SUMO, and read back in the formats that agencies export."""

import gzip
import xml.etree.ElementTree as ET
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from crossroads import format_program, open_sumo, write_scenario
from pyarrow import parquet

from trafficmbrl import InputError, write_logs
from trafficmbrl.runs.files import load_regions
from trafficmbrl.transfer.calibration.demand import count_logged_streams
from trafficmbrl.transfer.logs.detectors import Detector, read_detectors
from trafficmbrl.transfer.logs.events import Events
from trafficmbrl.transfer.logs.field import read_field_data
from trafficmbrl.transfer.logs.reading import read_logs
from trafficmbrl.transfer.logs.signal_groups import SignalGroup

RUN = Path(__file__).parents[1] / "stored" / "0.1.0"
REGIONS = load_regions(RUN)
NOON = datetime(2024, 4, 15, 12)
HEADER = "SignalID,Timestamp,EventCode,EventParam"
TABLE = "signal,detector,lane,phase\n7,3,NC_0,2\n"


def make_cycle_events(minute_count, start=NOON, offset_s=0.0):
    """Return events in which each minute has a 30 s green, and 4 vehicles cross detector 3."""
    cycle = [(0, 1, 2), (30, 8, 2), (34, 10, 2)]
    cycle += [
        (time_s + offset_s + 5 * index, code, 3)
        for index in range(4)
        for time_s, code in ((2.1, 82), (3.4, 81))
    ]
    return sorted(
        (start + timedelta(seconds=60 * minute + time_s), code, parameter)
        for minute in range(minute_count)
        for time_s, code, parameter in cycle
    )


def format_rows(events, template="7,{t:%Y-%m-%d %H:%M:%S}.{tenths},{code},{parameter}"):
    return [
        template.format(
            t=timestamp, tenths=timestamp.microsecond // 100_000, code=code, parameter=parameter
        )
        for timestamp, code, parameter in events
    ]


def write_rows(directory, rows, name="events.csv"):
    (directory / name).write_text("\n".join(rows) + "\n")
    return directory / name


def read_rows_and_table(directory, rows, table=TABLE):
    logs = [write_rows(directory, [HEADER, *rows])]
    return read_field_data(logs, write_rows(directory, [table], "detectors.csv"), REGIONS)


def count_vehicles_per_h(field_data):
    (count,) = count_logged_streams(
        field_data, field_data.extract_peak_excerpts(1), REGIONS
    ).values()
    return count.per_h


EVENTS = make_cycle_events(20)
US_FORMAT = "7,{t:%m/%d/%Y %I:%M:%S}.{tenths}00 {t:%p},{code},{parameter}"
GERMAN_FORMAT = "{parameter};{code};{t:%d.%m.%Y %H:%M:%S},{tenths};007;x"
TIME_ZONE_FORMAT = "7\t{t:%Y-%m-%dT%H:%M:%S}.{tenths}+00:00\t{code}.0\t{parameter}"
SEPARATE_DATE_FORMAT = "7,{t:%d %b %Y},{t:%H:%M:%S}.{tenths},{code},{parameter}"
ROWS_BY_FORMAT = {
    "plain": [HEADER, *format_rows(EVENTS)],
    "american": ["Signal Id,Timestamp,Event Code,Event Parameter", *format_rows(EVENTS, US_FORMAT)],
    "german": ["Param;EventId;TimeStamp;DeviceId;Note", *format_rows(EVENTS, GERMAN_FORMAT)],
    "zoned": [
        "location_identifier\tdatetime\tevent_code\tevent_param",
        *format_rows(EVENTS, TIME_ZONE_FORMAT),
    ],
    "separate date": [
        "Signal,Date,Time,Code,Parameter",
        *format_rows(EVENTS, SEPARATE_DATE_FORMAT),
    ],
    "shuffled, twice": [HEADER, *np.random.default_rng(0).permutation(2 * format_rows(EVENTS))],
    "report": [
        "Export",
        "",
        HEADER,
        *format_rows(EVENTS[:9]),
        ",,,",
        HEADER,
        *format_rows(EVENTS[9:]),
        "End",
    ],
}


def assert_has_expected_events(log):
    assert list(log.signals) == ["7"]
    times_ms, codes, parameters = Events.unpack(log.signals["7"])
    times = times_ms.astype("datetime64[ms]").tolist()
    assert list(zip(times, codes, parameters, strict=True)) == EVENTS


@pytest.mark.parametrize("format_name", ROWS_BY_FORMAT)
def test_every_format_gives_the_same_events(tmp_path, format_name):
    log = read_logs([write_rows(tmp_path, ROWS_BY_FORMAT[format_name])])
    assert_has_expected_events(log)
    assert log.repeated_row_count == (len(EVENTS) if "twice" in format_name else 0)


def test_parquet_and_compressed_files_may_overlap(tmp_path):
    names = ["TimeStamp", "EventId", "Parameter", "DeviceId"]
    table = pa.table([*map(list, zip(*EVENTS[:150], strict=True)), [7] * 150], names)
    parquet.write_table(table, tmp_path / "a.parquet")
    (tmp_path / "b.csv.gz").write_bytes(
        gzip.compress("\n".join([HEADER, *format_rows(EVENTS[100:])]).encode())
    )
    assert_has_expected_events(log := read_logs([tmp_path / "b.csv.gz", tmp_path / "a.parquet"]))
    assert log.repeated_row_count == 50


def test_an_ambiguous_date_needs_its_order(tmp_path):
    file = write_rows(tmp_path, [HEADER, "7,01/02/2024 07:00:00.5,82,3"])
    with pytest.raises(
        InputError, match=r"line 2, .* 2 January 2024 or 1 February 2024\. Give --da"
    ):
        read_logs([file])
    for order, day in (("day-first", "2024-02-01"), ("month-first", "2024-01-02")):
        (time_ms,) = Events.unpack(read_logs([file], order).signals["7"]).times_ms
        assert time_ms == np.datetime64(f"{day}T07:00:00.500").astype(int)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (format_rows(EVENTS), "needs a header row with the columns timestamp, event code"),
        ([HEADER], "holds no events"),
        ([HEADER, "7,00:02.1,82,3"], "'00:02.1' is not a date and time"),
        ([HEADER, "7,12:00:02.1,82,3"], "'12:00:02.1' is not a date and time"),
        ([HEADER, "7,2024-04-15 12:00:02.1,on,3"], "2, column 'event code': 'on' is not a whole"),
        ([HEADER, "7,2024-04-15 12:00:02.1,82,"], "2, column 'parameter': the cell is empty"),
        ([HEADER, "7,2024-04-15 12:00:02,1,82,3"], "Expected 4 columns, got 5"),
        ([HEADER, *format_rows(EVENTS, "7,{t:%F %T},{code},{parameter}")], "no tenths of a second"),
    ],
)
def test_an_invalid_log_is_rejected_with_the_cause(tmp_path, rows, message):
    with pytest.raises(InputError, match=f"events.csv.*{message}"):
        read_logs([write_rows(tmp_path, rows)])


def test_the_table_gives_detector_positions(tmp_path):
    rows = ["Lane;Det Channel;Signal ID;Phase;Distance (m);Length (m)", "NC_0;3;0007;2;1,5;2"]
    lane_index = [lane.id for lane in REGIONS[0].lanes].index("NC_0")
    expected = Detector("7", 3, 0, lane_index, SignalGroup("phase", 2), 1.5, 2)
    assert read_detectors(write_rows(tmp_path, rows), REGIONS) == ([expected], [])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.replace("NC_0", "NC"), "line 2, column 'lane'.*Did you mean NC_0"),
        (TABLE + "7,3,SC_0,2", "line 3.*listed twice"),
        (TABLE + "8,1,SC_0,2", "leads to the junction of signal 7, not 8"),
        ("signal,detector,lane,phase,length\n7,3,NC_0,2,6", "'6' could be 6 m or 6 ft"),
        (TABLE.replace("\n7", "\n8"), "lists signals such as 8, but the logs hold only others"),
    ],
)
def test_an_invalid_table_is_rejected_with_the_cause(tmp_path, table, message):
    with pytest.raises(InputError, match=f"detectors.csv.*{message}"):
        read_rows_and_table(tmp_path, format_rows(EVENTS), table)


def test_an_accent_may_be_encoded_in_two_ways(tmp_path):
    rows = ["Caf\u00e9" + row.removeprefix("7") for row in format_rows(EVENTS)]
    field_data = read_rows_and_table(tmp_path, rows, TABLE.replace("\n7", "\nCafe\u0301"))
    assert [loop.signal for loop in field_data.loops] == list(field_data.signals) == ["Caf\u00e9"]


def test_skipped_codes_signals_and_detectors_are_reported(tmp_path):
    others = [(NOON, 43, 2), (NOON, 44, 2), (NOON, 43, 4), (NOON, 1000, 70000), (NOON, 82, 9)]
    rows = [*format_rows(EVENTS + others), "8,2024-04-15 12:00:00.0,82,1"]
    field_data = read_rows_and_table(tmp_path, rows, TABLE + "7,5,SC_0,6")
    assert field_data.report.skipped_codes == {43: 2, 44: 1, 1000: 1}
    assert (field_data.report.unmapped_signals, field_data.report.unmapped_detectors) == (
        ["8"],
        {"7": [9]},
    )
    assert field_data.report.notes == [
        "Signal 7: phases that never turn green: 6.",
        "Signal 7: detectors that never come on: 5.",
    ]
    # The lane with the dead detector isn't counted.
    assert count_vehicles_per_h(field_data) == pytest.approx(240, rel=0.03)


@pytest.mark.parametrize(
    ("events", "note"),
    [
        (
            make_cycle_events(20) + make_cycle_events(20, NOON + timedelta(minutes=80)),
            "closed up 60 min",
        ),
        (
            make_cycle_events(20) + make_cycle_events(20, NOON + timedelta(minutes=27)),
            "closed up 7 min",
        ),
        (
            make_cycle_events(120) + make_cycle_events(60, offset_s=0.7),
            "left out 1 h, from 2024-04-15 12:00",
        ),
    ],
    ids=["clock put forward", "gap", "clock put back"],
)
def test_gaps_and_clock_changes_do_not_change_the_demand(tmp_path, events, note):
    field_data = read_rows_and_table(tmp_path, format_rows(events))
    assert note in field_data.report.notes[0]
    assert count_vehicles_per_h(field_data) == pytest.approx(240, rel=0.03)


def test_a_detector_that_always_loses_some_off_events_is_still_counted(tmp_path):
    events = [event for event in make_cycle_events(120) if event[1] != 81 or event[0].second != 3]
    field_data = read_rows_and_table(tmp_path, format_rows(events))
    assert (field_data.report.notes, count_vehicles_per_h(field_data)) == ([], 240)


def test_written_logs_agree_with_sumos_own_loop_and_plan(tmp_path):
    loops = "".join(
        f'<instantInductionLoop id="{position_m}" lane="NC_0" pos="{position_m}" file="loops.xml"/>'
        for position_m in (-1.8, -0.001)
    )
    config = write_scenario(tmp_path, additional=format_program() + loops)
    with open_sumo(config, tmp_path, seed=5) as sumo:
        sumo.simulationStep(600)
    sumo_events = [
        element.attrib for element in ET.parse(next(tmp_path.rglob("loops.xml"))).getroot()
    ]
    written = write_logs(config, tmp_path / "logs", seed=5)
    field_data = read_field_data([written.events], written.detectors, REGIONS)
    assert (field_data.report.notes, field_data.report.unmapped_detectors) == ([], {})
    (loop,) = (loop for loop in field_data.loops if REGIONS[0].lanes[loop.lane].id == "NC_0")
    excerpt = field_data.extract_peak_excerpts(1)["C"]
    assert np.transpose(excerpt.get_greens(loop.protected))[:2].tolist() == [[0, 30], [74, 104]]
    edges = ("-1.8", "enter"), ("-0.001", "leave")
    for times_s, edge in zip(excerpt.get_occupancy(loop.channel), edges, strict=True):
        # SUMO stamps the step from t to t + 1 as the one that ends at t.
        expected_s = [
            float(event["time"]) + 1
            for event in sumo_events
            if (event["id"], event["state"]) == edge
        ]
        assert times_s[:40] == pytest.approx(expected_s[:40], abs=0.06)
