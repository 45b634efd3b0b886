"""Counts files that were once refused or misread give their right scenario."""

import shlex
import shutil
import xml.etree.ElementTree as ET
from collections import Counter

import pytest
from counts_support import CASES, CROSSROADS, EXAMPLE, ROUNDABOUT, write_workbook
from made_scenarios import count_planned_turns, read_vehicles, simulate

from trafficmbrl.cli.scenario import app
from trafficmbrl.errors import InputError
from trafficmbrl.scenario.making.counts import from_counts
from trafficmbrl.scenario.making.demand import Timeline
from trafficmbrl.scenario.making.grid import Traffic, make_grid
from trafficmbrl.scenario.making.turning_counts.options import CountOptions


def count_classes(config):
    routes = ET.parse(config.parent / "demand.rou.xml")
    classes = {vtype.get("id"): vtype.get("vClass") for vtype in routes.iter("vType")}
    return Counter(classes.get(vehicle.get("type"), "car") for vehicle in read_vehicles(config))


def get_span(config):
    return tuple(int(ET.parse(config).find(name).get("value")) / 3600 for name in ("begin", "end"))


@pytest.mark.parametrize(
    ("network", "name", "classes", "span"),
    [
        (EXAMPLE, "counts-merged-cells.csv", {"car": 292}, (7, 7.5)),
        (EXAMPLE, "counts-workbook.xlsx", {"car": 108}, (7, 7.25)),
        (EXAMPLE, "counts-cp1252.csv", {"car": 96}, (7, 7.25)),
        (EXAMPLE, "counts-wide.csv", {"car": 766}, (7, 7.5)),
        (EXAMPLE, "counts-wide.xls", {"car": 766}, (7, 7.5)),
        (EXAMPLE, "counts-wide.ods", {"car": 766}, (7, 7.5)),
        (EXAMPLE, "counts-classes.csv", {"car": 96, "truck": 6}, (7, 7.25)),
        (EXAMPLE, "counts-no-end.csv", {"car": 240}, (7, 7.5)),
        (EXAMPLE, "counts-inclusive-end.csv", {"car": 240}, (7, 7.5)),
        (EXAMPLE, "counts-total-with-times.csv", {"car": 108}, (7, 7.25)),
        (CROSSROADS, "other_networks/utdf.csv", {"car": 714}, (7, 7.5)),
        (CROSSROADS, "other_networks/relations.xml", {"car": 80}, (7, 7.25)),
        (CROSSROADS, "other_networks/by_class.csv", {"car": 80, "truck": 8}, (7, 7.25)),
        (
            CROSSROADS,
            "other_networks/class_columns.csv",
            {"car": 80, "truck": 8, "bus": 2},
            (7, 7.25),
        ),
        (ROUNDABOUT, "other_networks/roundabout.csv", {"car": 100}, (7, 7.25)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_case_is_read(network, name, classes, span, tmp_path):
    config = from_counts(network, CASES / name, tmp_path / "out")
    assert (count_classes(config), get_span(config)) == (classes, span)


def test_times_like_1500_are_ambiguous_until_an_option_decides(tmp_path):
    path = CASES / "counts-hhmm-peak-periods.csv"
    with pytest.raises(InputError, match=r"line 2, column 'begin'.*15:00.*00:25"):
        from_counts(EXAMPLE, path, tmp_path / "out")
    config = from_counts(EXAMPLE, path, tmp_path / "out", options=CountOptions(time_format="hhmm"))
    assert (count_classes(config), get_span(config)) == ({"car": 2100}, (15, 18))


def test_dates_count(tmp_path):
    with pytest.raises(InputError, match="spans 49 hours"):
        from_counts(EXAMPLE, CASES / "counts-48-hours.csv", tmp_path / "out")


def test_space_after_comma_in_a_file_list(tmp_path):
    shutil.copy(CROSSROADS, tmp_path / "net.xml")
    for name in ("a.xml", "b.xml"):
        (tmp_path / name).write_text("<additional/>")
    (tmp_path / "case.sumocfg").write_text(
        '<configuration><net-file value="net.xml"/><additional-files value="a.xml, b.xml"/>'
        "</configuration>"
    )
    counts = CASES / "other_networks" / "by_class.csv"
    config = from_counts(tmp_path / "case.sumocfg", counts, tmp_path / "out")
    assert simulate(config, tmp_path)["vehicles"]["loaded"] == "88"


def make_walkable_grid(directory, column_count):
    traffic = Traffic(crossing_pedestrians_per_h=10)
    return make_grid(1, column_count, directory, traffic=traffic, timeline=Timeline(duration_s=60))


def test_corridor_workbook(tmp_path, capsys):
    corridor = make_walkable_grid(tmp_path / "corridor", 5)
    arguments = ["from-counts", corridor, CASES / "corridor.xlsx", "--out", tmp_path / "day"]
    with pytest.raises(InputError, match=r"in that order, add: .* 5th Ave=r1c5'$") as error_info:
        from_counts(corridor, CASES / "corridor.xlsx", tmp_path / "day")
    arguments += shlex.split(str(error_info.value).partition(" add: ")[2])
    app(list(map(str, arguments)), exit_on_error=False, result_action="return_value")
    config, output = tmp_path / "day" / "day.sumocfg", capsys.readouterr()
    assert output.out == f"{config}\n"
    assert "600 pedestrians" in output.err
    assert "under 5 for 240 of 240; the largest is 0.0" in output.err
    assert get_span(config) == (7.5, 17.5)
    assert count_planned_turns(config)["r1c2_r1c3.pocket", "r1c3_r1c4"] == 228 + 252 + 133 + 147
    # The sheets were made from about 2,086 vehicles each, so most must pass several signals.
    classes = count_classes(config)
    assert classes.total() == pytest.approx(2 * 2086, rel=0.1)
    assert classes["truck"] / classes.total() == pytest.approx(0.03, abs=0.01)


def test_pedestrians_cross_the_counted_leg_in_sumo(tmp_path):
    grid = make_walkable_grid(tmp_path / "grid", 1)
    header = [["", "Southbound", "", "", "Westbound", "", ""]]
    header.append(["Start Time", *["Thru", "Peds CW", "Peds CCW"] * 2])
    sheets = {
        "Lights": [*header, ["0:00-0:02", 3, 0, 0, 4, 0, 0]],
        "Pedestrians": [*header, ["0:00-0:02", None, 4, 3, None, 0, 2]],
        "Bicycles on Crosswalk": [*header, ["0:00-0:02", None, 1, 0, None, 0, 0]],
    }
    config = from_counts(grid, write_workbook(tmp_path, sheets), tmp_path / "out")
    simulate(config, tmp_path, "--end", "400", "--fcd-output", tmp_path / "fcd.xml")
    crossings = ET.parse(grid.parent / "network.net.xml").iterfind("edge[@function='crossing']")
    crossed = {edge.get("id"): min(edge.get("crossingEdges").split()) for edge in crossings}
    positions = {
        (p.get("id"), p.get("edge")) for p in ET.parse(tmp_path / "fcd.xml").iter("person")
    }
    walks = Counter(crossed[edge] for _, edge in positions if edge in crossed)
    assert walks == {"r1c1_r2c1": 7, "r1c1_r1c2": 2}


def test_report_names_what_the_network_lacks(tmp_path, capsys):
    (tmp_path / "counts.csv").write_text("Time,NBT,NBU,Peds\n7:00-7:15,80,8,30")
    grid = make_grid(1, 1, tmp_path / "grid", timeline=Timeline(duration_s=60))
    from_counts(grid, tmp_path / "counts.csv", tmp_path / "out")
    report = capsys.readouterr().err
    assert "under 5 for 1 of 2; the largest is 8.0, for NBU at r1c1" in report
    assert "the network lacks: crosswalks at r1c1 (30); NBU at r1c1 (8)" in report
