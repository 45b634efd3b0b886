"""Cells, times and classes in a table of counts: what is read, reported and refused."""

import pytest
from counts_support import read_file, read_text, write_workbook

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.making.turning_counts.cells import parse_count, parse_times

HEADER = "from,to,begin,end,count\n"
WIDE = "Time,NBL,NBT\n"


def make_cars(count):
    return {"passenger": count}


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "WC,CE,07:00,07:15,1200\nWC,CS,13:00,13:15,12.6\n",
        "\ufeffZählung, Mai;;;;\r\n;;;;\r\nFROM;To;Begin;End;Count\r\n"
        "wc;cE;7:00:00;7:15:00;1.200,0\r\n\r\n;;;;\r\nWC;CS;13:00;13:15;12,6\r\n"
        "Total;;;;1212,6\r\nGeprüft;;;;12.05.2024",
        "Note\tVolume\tStart time\tEnd time\tFrom edge\tto_edge\n"
        "rain\t12.6\t1:00 PM\t1:15 pm\tWC\tCS\n\t1\u00a0200\t25200\t26100.00\t WC \tCE",
        HEADER + "WC, CE, 7h00, 7h15, 1200\n" + HEADER + 'WC,CS,13:00,13:15,"12,6"',
        "from,to,start,duration,veh/h\nWC,CE,7:00,15,4800\nWC,CS,13:00,15 min,52",
        "from,to,HH,MM,minutes,vol\nWC,CE,7,0,15,1200\nWC,CS,13,0,15,13",
    ],
    ids=["clean", "european", "tabs and other headings", "two tables", "flows", "split times"],
)
def test_spreadsheet_forms_give_the_same_counts(tmp_path, text):
    expected = {"WC CE 07:00-07:15": make_cars(1200), "WC CS 13:00-13:15": make_cars(13)}
    assert read_text(tmp_path, text)[0] == expected


@pytest.mark.parametrize(
    ("text", "times_s"),
    [
        ("12:30 AM", [1800]),
        ("12:30 p.m.", [45000]),
        ("7am", [25200]),
        ("7.15 Uhr", [26100]),
        ("07:15:30", [26130]),
        ("2024-05-01T07:15:00+02:00", [26100]),
        ("2024-05-01T07:15-05:00", [26100]),
        ("2024-05-01 07:00-07:15", [25200, 26100]),
        ("01/05/2024 07:15", [26100]),
        ("Wed, May 1, 2024 7:15 AM", [26100]),
        ("11:45-12:00 PM", [42300, 43200]),
        ("4:00 to 4:15pm", [57600, 58500]),
        ("24:00", [86400]),
    ],
)
def test_clock_times(text, times_s):
    assert [timestamp.time_s for timestamp in parse_times(text)] == times_s


@pytest.mark.parametrize(
    ("times", "options", "expected"),
    [
        ("23:45,00:00", {}, "23:45-24:00"),
        ("23:30,00:30", {}, "23:30-24:30"),
        ("0,900", {}, "00:00-00:15"),
        ("700,715", {}, "07:00-07:15"),
        ("0600,0900", {}, "06:00-09:00"),
        ("7,8", {}, "07:00-08:00"),
        ("7.00,7.15", {}, "07:00-07:15"),
        ("0.3125,0.322916667", {}, "07:30-07:45"),
        ("1500,1800", {"time_format": "hhmm"}, "15:00-18:00"),
        ("1500,1800", {"time_format": "seconds"}, "00:25-00:30"),
        ("45383.9895833333,45384.0104166667", {}, "23:45-24:15"),
        ("7:01,7:15", {}, "07:00-07:15"),
        ("2024-04-15 22:00,2024-04-16 06:00", {}, "22:00-30:00"),
    ],
)
def test_periods(tmp_path, times, options, expected):
    counts, _ = read_text(tmp_path, f"{HEADER}WC,CE,{times},3", **options)
    assert list(counts) == [f"WC CE {expected}"]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("0,125", 0.125),
        ("1'234", 1234),
        ("1,234.5", 1234.5),
        ("1234.500", 1234.5),
        ("1.2E+02", 120),
    ],
)
def test_numbers(text, count):
    assert parse_count(text) == count


@pytest.mark.parametrize(
    ("periods", "expected"),
    [
        (["0:00,1:00", "23:00,24:00"], ["23:00-24:00", "24:00-25:00"]),
        (["0:00,11:00", "13:00,24:00"], ["00:00-11:00", "13:00-24:00"]),
        (["0,3600", "82800,86400"], ["00:00-01:00", "23:00-24:00"]),
    ],
    ids=["night count", "day with a gap", "seconds"],
)
def test_undated_counts_on_both_sides_of_midnight(tmp_path, periods, expected):
    counts, _ = read_text(tmp_path, HEADER + "\n".join(f"WC,CE,{times},3" for times in periods))
    assert list(counts) == [f"WC CE {period}" for period in expected]


def test_one_date_and_a_time_window_can_be_selected(tmp_path):
    rows = (f"5/{day}/2024,{hour}:00,{day},{hour}" for day in (1, 2) for hour in (7, 8, 9))
    text = "Date," + WIDE + "\n".join(rows)
    with pytest.raises(InputError, match=r"line 5.*line 2.*--date"):
        read_text(tmp_path, text)
    for date in ("5/2/2024", "2024-05-02"):
        counts, notes = read_text(tmp_path, text, date=date, begin="8:00", end="9:00")
        assert counts == {"SC CW 08:00-09:00": make_cars(2), "SC CN 08:00-09:00": make_cars(8)}
        assert "5/1/2024" in notes and "07:00 to 08:00; 09:00 to 10:00" in notes


def test_movements_counted_on_different_days_are_combined(tmp_path):
    rows = "2024-05-01,WC,CE,7:00,8:00,5\n2024-05-08,NC,CS,7:00,8:00,6"
    counts, notes = read_text(tmp_path, f"date,{HEADER}{rows}")
    assert counts == {"WC CE 07:00-08:00": make_cars(5), "NC CS 07:00-08:00": make_cars(6)}
    assert "Combined by time of day" in notes


def test_synchro_lane_groups_are_hourly_volumes(tmp_path):
    text = (
        "[Network]\nHV,0.02\n"
        "[Links]\nRECORDNAME,INTID,NB,SB\nLanes,1,2,2\n\n[Lanes]\nLane Group Data\n"
        "RECORDNAME,INTID,NBL,NBT,PED,HOLD\nLanes,1,1,2,,\nVolume,1,100,400,,\nPHF,1,0.92,0.92,,\n"
        "HeavyVehicles,1,2,10,,\n\n[Phases]\nRECORDNAME,INTID,D1,D2\nMinGreen,1,5,5"
    )
    with pytest.raises(InputError, match="has no times"):
        read_text(tmp_path, text)
    assert read_text(tmp_path, text, begin="17:00", end="17:30")[0] == {
        "SC CW 17:00-17:30": {"passenger": 49, "truck": 1},
        "SC CN 17:00-17:30": {"passenger": 180, "truck": 20},
    }


@pytest.mark.parametrize(
    ("headings", "values", "expected"),
    [
        ("type,count", "bus,7", {"bus": 7}),
        ("count,total,duration", "7,120,3600", {"passenger": 7}),
        ("total,trucks", "90,10", {"passenger": 80, "truck": 10}),
        ("count,HV %", "100,10", {"passenger": 90, "truck": 10}),
        ("count,% heavy", "100,0.1", {"passenger": 90, "truck": 10}),
        ("count,bikes", "90,10", {"passenger": 90, "bicycle": 10}),
        (
            "Cars,Taxis,LGV,OGV1,OGV2",
            "1,2,4,5,6",
            {"passenger": 3, "delivery": 4, "truck": 5, "trailer": 6},
        ),
    ],
)
def test_classes(tmp_path, headings, values, expected):
    counts, _ = read_text(tmp_path, f"from,to,begin,end,{headings}\nWC,CE,7:00,8:00,{values}")
    assert counts == {"WC CE 07:00-08:00": expected}


def test_fractions_add_up_over_periods(tmp_path):
    rows = (f"WC,CE,{hour}:00,{hour + 1}:00,0.4" for hour in range(10))
    assert list(read_text(tmp_path, HEADER + "\n".join(rows))[0].values()) == [make_cars(1)] * 4


def test_everything_dropped_is_reported(tmp_path):
    rows = [["Main St survey"], ["Time", "NBL", "NBT", "Weather"], ["7:00", 1, "n/a", "rain"]]
    rows += [["7:15", 3, 4, "dry"], ["Total", 4, 4], [None, 4, 4]]
    sheets = {"Cover": [["Client", "City"]], "All": rows, "Peak": [rows[1], *rows[2:4]]}
    counts, notes = read_file(write_workbook(tmp_path, sheets))
    assert sum(count.by_class["passenger"] for count in counts) == 8
    for expected in (
        "'Cover'",
        "row 1 (Main St",
        "'Weather'",
        "'NBT'",
        "row 5 (Total)",
        "row 6 (4)",
    ):
        assert expected in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "WC,CE,7:00,8:00,1.234", "line 2, column 'count': '1.234' .* 1234 or about 1.2"),
        (HEADER + "\nWC,CE,7:00,8:00,", "line 3, column 'count': '' is not a number"),
        (HEADER + "WC,CE,7:00,8:00,-4", "'-4' is not a number"),
        (HEADER + "WC,CE,7:00,8:00,12,5", "line 2 has more cells than the header"),
        (HEADER + "WC,CE,1500,1800,4", "column 'begin': '1500' is ambiguous.* 15:00 .* or 00:25"),
        (HEADER + "WC,CE,7:75,8:00,4", "'7:75' is not a time"),
        (HEADER + "WC,CE,13:00 pm,14:00,4", "'13:00 pm' is not a time"),
        (HEADER + "WC,CE,8:00,7:00,4", "column 'end': '7:00' is not after"),
        (HEADER + ",CE,7:00,8:00,4", "column 'from': '' is not an edge"),
        (HEADER + "WCC,CE,7:00,8:00,4", "Did you mean WC"),
        (HEADER + "WC,NC,7:00,8:00,4", "does not follow 'WC', which leads cars to CE, CN, CS"),
        (HEADER + "WC,CE,7:00,8:00,4\nWC,CE,7:30,7:45,4", "line 3.*same movement.*line 2"),
        (HEADER + "WC,CE,7:00,8:00,4\nWC,CE,7:00,8:00,4", "line 3.*same movement.*line 2"),
        (HEADER + "WC,CE,7:00,8:00,0", "counts no vehicles"),
        ("from,to,note\n", "needs a header"),
        ("volume," + HEADER + "1,WC,CE,7:00,8:00,1", "'count' counts the same as column #1"),
        ("trucks," + HEADER + "8,WC,CE,7:00,8:00,80", "'80' is ambiguous.* 80 or 88"),
        ("class," + HEADER + "7b,WC,CE,7:00,8:00,8", "'7b' is not a known class"),
        ("HV%," + HEADER + "0.5,WC,CE,7:00,8:00,8", "'0.5' is ambiguous.* 0.5% or 50%"),
        (WIDE + "7:00,1,2", "column 'Time': '7:00' is ambiguous.*--period-min"),
        (WIDE + "7:00,1,2\n17:00,1,2", "--period-min"),
        (WIDE + "12:45,1,2\n1:00,1,2", "line 3.*'1:00' is ambiguous.* 01:00 or 13:00"),
        (WIDE + "7:00,1,2\n7:15,1,2O", "line 3, column 'NBT': '2O' is not a number"),
        (",North,\nTime,Left,Thru\n7:00,1,2", "north leg or the northbound"),
        ('<data><edgeRelation from="WC" to="CE" count="1"/></data>', "not inside an <interval>"),
        ('<data><interval begin="0" end="9"><edgeRelation/></interval></data>', "no 'count'"),
        ("<data>", "not valid XML"),
    ],
)
def test_bad_input_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"counts\.(csv|xml).*{message}"):
        read_text(tmp_path, text)
