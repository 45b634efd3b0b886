"""A scenario's duration and demand profile, as read from its route and additional files."""

import gzip
from pathlib import Path

import pytest
from crossroads import format_program, open_sumo, write_scenario

import trafficmbrl
from trafficmbrl import Settings
from trafficmbrl.sumo.jobs import start_inspection

NO_END_TIME = Path(__file__).parents[1] / "cases" / "no_end_time"
ROUTE = 'from="NC" to="CS"'
EARLY_TRIP = f'<trip id="early" depart="0" {ROUTE}/>'


def inspect_scenario(config):
    return start_inspection(config, Settings()).result()


def test_check_reports_the_same_without_an_end_time():
    actual, expected = (
        trafficmbrl.check(NO_END_TIME / f"{name}.sumocfg") for name in ("no_end", "with_end")
    )
    assert (actual.duration_s, actual.vehicles) == (10_800, 5110)
    assert actual.problems == expected.problems != []


@pytest.mark.parametrize(
    ("routes", "expected_s", "expected_vehicle_count"),
    [
        (EARLY_TRIP, 3600, 1),
        (f'<trip id="late" depart="2:00:00.5" {ROUTE}/>', 7202, 1),
        (f'<flow id="f" begin="5000" period="100" number="10" {ROUTE}/>', 6000, 10),
        (f'<flow id="f" begin="1000" vehsPerHour="1" {ROUTE}/>', 87_400, 24),
        (f'<interval begin="0" end="5000"><flow id="f" number="8" {ROUTE}/></interval>', 5000, 8),
        (f'{EARLY_TRIP}<person id="p" depart="4000"><walk edges="NC"/></person>', 4001, 1),
    ],
)
def test_the_duration_without_an_end_time_covers_every_departure(
    tmp_path, routes, expected_s, expected_vehicle_count
):
    config = write_scenario(tmp_path, routes, options={"end": None})
    info = inspect_scenario(config)
    assert info.duration_s == expected_s
    assert sum(info.demand.vehicle_counts) == pytest.approx(expected_vehicle_count)
    with open_sumo(config, tmp_path) as sumo:
        sumo.simulationStep(info.duration_s)
        inserted_count = sumo.simulation.getParameter("", "stats.vehicles.inserted")
    assert int(inserted_count) == expected_vehicle_count


def test_a_late_vehicle_in_a_compressed_include_of_an_additional_file_counts(tmp_path):
    included = f'<additional><trip id="late" depart="20000" {ROUTE}/></additional>'
    (tmp_path / "late.xml.gz").write_bytes(gzip.compress(included.encode()))
    additional = format_program() + '<include href="late.xml.gz"/>'
    config = write_scenario(tmp_path, "", additional, {"begin": 1000, "end": None})
    report = trafficmbrl.check(config)
    assert (report.duration_s, report.vehicles) == (19_001, 1)
