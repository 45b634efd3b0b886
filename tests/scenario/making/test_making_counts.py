"""Building a scenario's demand from turning counts."""

import xml.etree.ElementTree as ET
from collections import Counter
from itertools import pairwise

import pytest
from made_scenarios import (
    INPUTS,
    compute_geh,
    count_driven_turns,
    count_planned_turns,
    get_route,
    read_files,
    read_vehicles,
    simulate,
)

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.catalogue import find_scenario
from trafficmbrl.scenario.making.counts import from_counts
from trafficmbrl.scenario.making.grid import make_grid

COUNTS = INPUTS / "crossroads.counts.csv"
EASTBOUND = "r1c0_r1c1.pocket", "r1c1_r1c2"
NORTHBOUND = "r0c1_r1c1.pocket", "r1c1_r2c1"


@pytest.fixture(scope="module")
def crossroads(tmp_path_factory):
    return make_grid(1, 1, tmp_path_factory.mktemp("counted") / "Straße 100%20")


def write_counts(directory, rows):
    lines = (",".join(map(str, row)) for row in rows)
    (directory / "counts.csv").write_text("\n".join(["from,to,begin,end,count", *lines]))
    return directory / "counts.csv"


def test_counts_from_a_sumo_run_are_reproduced_in_sumo(tmp_path):
    counted = count_driven_turns(find_scenario("cologne8"), tmp_path)
    table = write_counts(tmp_path, [(*turn, "7:00", "8:00", n) for turn, n in counted.items()])
    config = from_counts("cologne8", table, tmp_path / "rebuilt")
    rebuilt = count_driven_turns(config, tmp_path)
    # A count under 13 has a GEH under 5 even when no vehicle comes back.
    busy = [turn for turn, count in counted.items() if count >= 13]
    assert len(busy) > 100
    assert sum(compute_geh(rebuilt[turn], counted[turn]) < 5 for turn in busy) >= 0.85 * len(busy)
    # Trips cut into pieces would meet the counts too, with far more vehicles.
    assert len(read_vehicles(config)) == pytest.approx(2046, rel=0.2)


def test_a_spreadsheets_file_gives_the_same_scenario(crossroads, tmp_path):
    header, *rows = COUNTS.read_text().replace(",", ";").replace(".5", ",5").splitlines()
    saved = tmp_path / "saved.csv"
    saved.write_text("\r\n".join(["Survey;;;;", "", header.upper(), *reversed(rows), ";;;;"]))
    before = read_files(crossroads.parent)
    clean = from_counts(crossroads, COUNTS, tmp_path / "clean" / "s")
    messy = from_counts(crossroads.parent / "network.net.xml", saved, tmp_path / "messy" / "s")
    assert read_files(clean.parent) == read_files(messy.parent)
    assert read_files(crossroads.parent) == before
    assert count_planned_turns(clean)[EASTBOUND] == 96 + 144
    assert simulate(clean, tmp_path)["performance"]["begin"] == "25200.00"


def test_periods_of_unequal_length_and_gaps_keep_their_counts(crossroads, tmp_path):
    rows = [(*EASTBOUND, "7:00", "8:00", 103), (*NORTHBOUND, "7:15", "7:30", 20)]
    table = write_counts(tmp_path, [*rows, (*NORTHBOUND, "8:30", "9:00", 31)])
    half_hours = Counter(
        (get_route(vehicle)[-1], float(vehicle.get("depart")) // 1800 / 2)
        for vehicle in read_vehicles(from_counts(crossroads, table, tmp_path / "out"))
    )
    east, north = EASTBOUND[1], NORTHBOUND[1]
    assert half_hours == {(east, 7): 52, (east, 7.5): 51, (north, 7): 20, (north, 8.5): 31}


def test_cars_drive_from_one_count_to_the_next_and_no_further(tmp_path):
    arterial = make_grid(1, 4, tmp_path / "arterial")
    eastbound = [(f"r1c{c - 1}_r1c{c}.pocket", f"r1c{c}_r1c{c + 1}") for c in (1, 2)]
    table = write_counts(tmp_path, [(*turn, 0, 900, 50) for turn in eastbound])
    routes = map(get_route, read_vehicles(from_counts(arterial, table, tmp_path / "out")))
    assert list(routes) == [["r1c0_r1c1", *eastbound[0], *eastbound[1]]] * 50


def test_a_scenarios_programs_are_kept_and_its_demand_is_not(crossroads, tmp_path):
    (tmp_path / "net.xml").write_bytes((crossroads.parent / "network.net.xml").read_bytes())
    (tmp_path / "my plan.xml").write_text("<additional/>")
    (tmp_path / "own.sumocfg").write_text(
        '<configuration><n value="net.xml"/><additional value="my plan.xml"/>'
        '<scale value="2"/><step-length value="0.5"/></configuration>'
    )
    config = from_counts(tmp_path / "own.sumocfg", COUNTS, tmp_path / "out")
    assert {option.tag: option.get("value") for option in ET.parse(config).getroot()} == {
        "net-file": str(tmp_path / "net.xml"),
        "additional-files": str(tmp_path / "my plan.xml"),
        "route-files": "demand.rou.xml",
        "step-length": "0.5",
        "begin": "25200",
        "end": "27000",
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bad.net.xml", "<net", "bad.net.xml: sumo failed"),
        ("bad.sumocfg", "<configuration", "bad.sumocfg is not a SUMO configuration"),
        ("bare.sumocfg", "<configuration/>", "bare.sumocfg .* names no net-file"),
    ],
)
def test_a_bad_network_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        from_counts(tmp_path / name, COUNTS, tmp_path / "out")


def test_too_many_periods_are_refused(crossroads, tmp_path):
    rows = [(*EASTBOUND, f"0:{s // 60}:{s % 60:02}", "", 1) for s in range(600, 2100)]
    rows = [(*row[:3], following[2], 1) for row, following in pairwise(rows)]
    with pytest.raises(InputError, match="1,499 periods; the limit is 1,440"):
        from_counts(crossroads, write_counts(tmp_path, rows), tmp_path / "out")
