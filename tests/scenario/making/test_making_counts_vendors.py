"""Tables as count vendors deliver them give the right movement, period and class."""

import pytest
from counts_support import read_file, read_text, write_workbook

from trafficmbrl.errors import InputError

HEADER = "Time,NBL,NBT\n"
ROWS = "7:00,1,2\n7:15,3,4\n"
TABLE = HEADER + ROWS
CLASS_ROWS = [["Time", "NBT"], ["7:00-7:15", 5]]


def make_expected(hour=7, name="passenger", approach=("SC CW", "SC CN")):
    periods = f"{hour:02}:00-{hour:02}:15", f"{hour:02}:15-{hour:02}:30"
    keys = [f"{movement} {period}" for period in periods for movement in approach]
    return {key: {name: count} for count, key in enumerate(keys, start=1)}


@pytest.mark.parametrize(
    "text",
    [
        "Traffic: Heavy\n" + TABLE,
        "Cycle: 90 s\n" + TABLE,
        "Counted by:,Van\n" + TABLE,
        "Vehicles and Pedestrians\n" + TABLE,
        "Vehicle & Truck Count\n" + TABLE,
        "Motor Vehicles (No Bicycles)\n" + TABLE,
        "Groups Printed- Unshifted - Heavy Vehicles\n" + TABLE,
        "Printed 5/1/2024 3:12 PM\n" + TABLE,
        ",I-5 SB Ramp Northbound,\nTime,Left,Thru\n" + ROWS,
        ",I-5 SB Ramp From South,\nTime,Left,Thru\n" + ROWS,
        ",Northbound,,Westbound\n,SB Ramp,,NB Ramp\nTime,Left,Thru,Left\n7:00,1,2,0\n7:15,3,4,0",
        "Project:,X,PM:,J. Doe\n" + TABLE,
        "PM Peak Hour:,4:30 PM - 5:30 PM\n" + TABLE,
        ",Oak (US 1 Northbound),\nTime,Left,Thru\n" + ROWS,
        "Note,Time,NBL,NBT\n,7:00,1,2\n,7:15,3,4\nHourly Total,7:30,4,6",
        "Mode,Time,NBL,NBT\nvideo,7:00,1,2\nvideo,7:15,3,4",
        ",Northbound,\nTime,L,S\n" + ROWS,
        "Northbound\nTime,Left,Thru\n" + ROWS,
        ",NL,NT\nLANES:,1,2\n" + ROWS + "APP/DEPART,5,/",
        ",NL,NT\n" + ROWS + ",NL,NT\nTOTAL VOLUMES:,4,6\nPEAK HR:,,7:00 AM - 8:00 AM",
        TABLE + "1 Hr,4,6",
        TABLE + "Peak Hour Begins at 7:00\n" + ROWS + "+0 mins.,1,2",
        HEADER + "7:00-7:15,1,2\n7:15-7:30,3,4\n7:00-7:30,4,6",
        "Quarter Hour Ended,NBL,NBT\n7:15,1,2\n7:30,3,4",
        ";aus Süden;\nUhrzeit;Linksabbieger;geradeaus\n7:00;1;2\n7:15;3;4\nSumme;4;6",
        ";Approche Sud;\nHeure de début;À gauche;Tout droit\n7h00;1;2\n7h15;3;4",
        "von;nach;von;bis;Anzahl\nSC;CW;7:00;7:15;1\nSC;CN;7:00;7:15;2\n"
        "SC;CW;7:15;7:30;3\nSC;CN;7:15;7:30;4",
    ],
)
def test_layout_gives_the_same_cars(tmp_path, text):
    assert read_text(tmp_path, text)[0] == make_expected()


@pytest.mark.parametrize(
    "text",
    [
        "PM peak\n" + HEADER + "4:00,1,2\n4:15,3,4",
        "Start Time:,4:00 PM\n" + HEADER + "4:00,1,2\n4:15,3,4",
        "PM\nPrinted 3:12 PM\n" + HEADER + "4:00,1,2\n4:15,3,4",
        "Evening\n" + HEADER + "4:00,1,2\n4:15,3,4",
        "Count from 4:00 - 4:30 PM\n" + HEADER + "4:00,1,2\n4:15,3,4",
        "PM peak\n" + HEADER + "16:00,1,2\n16:15,3,4",
        HEADER + "4:00 PM,1,2\n4:15,3,4",
        "Time,AM/PM,NBL,NBT\n4:00,PM,1,2\n4:15,PM,3,4",
    ],
)
def test_labelled_afternoon_is_read_as_pm(tmp_path, text):
    assert read_text(tmp_path, text)[0] == make_expected(hour=16)


def test_class_title_ends_where_the_afternoon_begins(tmp_path):
    text = f"AM\n{TABLE}Trucks\n{HEADER}7:00,0,0\n7:15,0,0\nPM\n{HEADER}4:00,1,2\n4:15,3,4"
    assert read_text(tmp_path, text)[0] == make_expected() | make_expected(hour=16)
    text = f"Trucks\nAM\n{TABLE}PM\n{HEADER}4:00,1,2\n4:15,3,4"
    assert read_text(tmp_path, text)[0] == make_expected(7, "truck") | make_expected(16, "truck")


@pytest.mark.parametrize(
    "name",
    ["Other Vehicles", "Large 2 Axle Vehicles", "4+ Axle Trucks", "Truck TMC", "Rigid", "PL"],
)
def test_sheet_of_trucks_is_added_to_the_cars(tmp_path, name):
    (count,), _ = read_file(write_workbook(tmp_path, {"Lights": CLASS_ROWS, name: CLASS_ROWS}))
    assert count.by_class == {"passenger": 5, "truck": 5}


@pytest.mark.parametrize(
    "title",
    [
        "Main St & {} Ave",
        "Date:,5/1/2024,,Intersection:,Main St & {} Ave",
        "N/S Street:,Main St\nE/W Street:,{} Ave",
    ],
)
def test_titles_tell_intersections_apart(tmp_path, title):
    text = f"{title.format('Oak')}\n{TABLE}{title.format('Elm')}\n{HEADER}8:00,1,2\n8:15,3,4"
    with pytest.raises(InputError, match="--signal 'Main St & Oak Ave=ID' --signal 'Main St & Elm"):
        read_text(tmp_path, text)
    assert read_text(tmp_path, text, signal=("Main St & Elm Ave=C",))[0] == make_expected(hour=8)


def test_column_of_classes_needs_no_heading(tmp_path):
    counts, _ = read_text(tmp_path, "Time,,NBT\n7:00-7:15,Cars,5\n,Trucks,2")
    assert counts == {"SC CN 07:00-07:15": {"passenger": 5, "truck": 2}}


def test_rows_of_edges_may_come_in_any_order(tmp_path):
    rows = [f"SC,CN,{hour}:00,{hour + 1}:00,1" for hour in (7, 8, 4, 5)]
    counts, _ = read_text(tmp_path, "\n".join(["from,to,begin,end,count", *rows]))
    assert min(counts) == "SC CN 04:00-05:00"


def test_sheet_is_not_matched_to_a_dead_end(tmp_path):
    (count,), _ = read_file(write_workbook(tmp_path, {"S": CLASS_ROWS}))
    assert count.target.edge_ids == ("SC", "CN")


def test_site_code_and_name_are_one_intersection(tmp_path):
    sheets = {
        "Cars": [["Site Code: 123"], ["Location: Main & Oak"], *CLASS_ROWS],
        "Trucks": [["Location: Main & Oak"], ["Site Code: 123"], *CLASS_ROWS],
        "Buses": [["Site Code: 123"], *CLASS_ROWS],
    }
    (count,), _ = read_file(write_workbook(tmp_path, sheets))
    assert count.by_class == {"bus": 5, "passenger": 5, "truck": 5}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE + "4:00,1,2\n4:15,3,4", "line 4.*'4:00' is ambiguous.* 04:00 or 16:00"),
        ("PM\n" + HEADER + "11:45,1,2\n12:00,3,4", "'12:00' is ambiguous.* 00:00 or 12:00"),
        ("Checked by PM\n" + TABLE, "'7:00' is ambiguous.* 07:00 or 19:00"),
        (",NB,\nTime,Left,Thru/Right\n" + ROWS, "'Thru/Right' is ambiguous"),
        ("Time,Left,NBT\n" + ROWS, "'Left' has no approach"),
        (",NBT,\nTime,Cars,Volume\n" + ROWS, "'2' is ambiguous: it may be a further class"),
        (HEADER + "7:00-7:15,1,2\n7:15-7:30,3,4\n7:00-7:30,9,6", "same movement"),
    ],
)
def test_ambiguous_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, text)
