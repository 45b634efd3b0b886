"""`check`, routing and shifts accept the scenarios that SUMO runs and its router doesn't."""

import gzip
import shutil
from collections import Counter
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest
from crossroads import format_program, open_sumo, write_scenario

from trafficmbrl import InputError, Settings, check
from trafficmbrl.cli.check import check as run_check_command
from trafficmbrl.evaluation.checking import demand
from trafficmbrl.scenario.catalogue import make_loadable_path
from trafficmbrl.scenario.programs import run_program
from trafficmbrl.sumo.jobs import start_inspection
from trafficmbrl.transfer.shifts import Target

CASES = Path(__file__).parents[1] / "cases" / "scenario_inputs"
CALIBRATOR_CONFIG = CASES / "calibrator" / "case.sumocfg"
FLOW = '<flow id="f" from="NC" to="CS" begin="0" end="600" number="30"/>'
CALIBRATOR_FLOW = '<flow begin="0" end="600" route="r" vehsPerHour="360"/>'
ROUTE = '<route id="r" edges="EC CW"/>'


def count_routes(config, output_directory):
    info, routes_path = (
        start_inspection(config, Settings(), False).result(),
        output_directory / "r.xml",
    )
    demand.write_routes(config, info, routes_path)
    return Counter(" ".join(edges) for _, edges in demand.read_trips(routes_path, 0))


def count_departures(config, output_directory):
    """Return the number of vehicles that depart in each third of 600 s."""
    counts = [0, 0, 0]
    with open_sumo(config, output_directory) as sumo:
        for time_s in range(600):
            sumo.simulationStep()
            counts[time_s // 200] += sumo.simulation.getDepartedNumber()
    return counts


def break_router(monkeypatch):
    def run_with_invalid_option(name, options, *arguments):
        return run_program(name, {**options, "no-such-option": 1}, *arguments)

    monkeypatch.setattr(demand, "run_program", run_with_invalid_option)


def test_a_space_in_a_file_list_changes_nothing(tmp_path):
    config = shutil.copytree(CASES / "space_after_comma", tmp_path / "copy") / "case.sumocfg"
    report = check(config)
    shifted = Target.shifted(config, "surge+rain", tmp_path / "shifted").config
    assert check(shifted).vehicles > report.vehicles > 50
    config.write_text(config.read_text().replace(", ", ","))
    assert check(config) == report


@pytest.mark.parametrize("name", ["my%20city", "50%", "10:30", "${city}"])
def test_sumo_loads_a_directory_with_reserved_characters(tmp_path, name):
    config = write_scenario(tmp_path / name, FLOW, options={"summary-output": "summary.xml"})
    run_program(
        "sumo", {"configuration-file": make_loadable_path(config, tmp_path)}, tmp_path, name
    )
    assert 'loaded="30"' in (config.parent / "summary.xml").read_text()


def test_check_notes_that_calibrators_were_not_counted(capsys):
    report = check(CALIBRATOR_CONFIG)
    assert (len(report.signals), report.vehicles, report.problems) == (1, 0, [])
    run_check_command(str(CALIBRATOR_CONFIG))
    assert "Note: Vehicles that calibrators insert or remove were not counted" in (
        capsys.readouterr().out
    )


def test_calibrators_are_found_in_compressed_and_included_files(tmp_path):
    routes = f'{FLOW}<vehicle id="v" depart="5" route="r"/>'
    speed_only = '<flow begin="0" end="600" speed="9"/>'
    additional = f'<calibrator id="speed" edge="NC" pos="9">{speed_only}</calibrator>'
    config = write_scenario(tmp_path, routes, f'{additional}<include href="parts/east.xml.gz"/>')
    calibrator = f'<calibrator id="east" edge="EC" pos="9">{ROUTE}{CALIBRATOR_FLOW}</calibrator>'
    (tmp_path / "parts").mkdir()
    content = gzip.compress(f"<additional>{calibrator}</additional>".encode())
    (tmp_path / "parts" / "east.xml.gz").write_bytes(content)
    report = check(config)
    assert report.vehicles == 31
    assert report.notes[0].endswith("Calibrators that set a flow: 1, such as east.")


def test_an_evaluation_gets_the_routes_that_calibrators_insert(tmp_path):
    expected = pytest.approx(250, abs=5)
    assert count_routes(CALIBRATOR_CONFIG, tmp_path) == {"NC CS": expected, "WC CE": expected}


@pytest.mark.parametrize("is_external", [False, True])
def test_shifts_scale_the_flows_of_calibrators(tmp_path, is_external):
    tag_end = 'file="flows.xml">' if is_external else f">{CALIBRATOR_FLOW}"
    additional = (
        f'{format_program()}{ROUTE}<calibrator id="c" edge="EC" pos="9" {tag_end}</calibrator>'
    )
    config = write_scenario(tmp_path / "source", "", additional)
    (config.parent / "flows.xml").write_text(f"<additional>{CALIBRATOR_FLOW}</additional>")
    target = Target.shifted(config, "demand:scale=0.5+surge:scale=3,for_s=200", tmp_path / "copy")
    assert count_departures(target.config, tmp_path) == pytest.approx([10, 30, 10], abs=2)
    stalled = Target.shifted(config, "stalled-vehicle", tmp_path / "stalled").config
    assert 'lane="EC_0"' in (stalled.parent / "shift.rou.xml").read_text()
    with pytest.raises(InputError, match="It doesn't change what calibrators insert"):
        Target.shifted(config, "turning", tmp_path / "turning")


def test_a_router_failure_discards_only_the_counts(tmp_path, monkeypatch, capsys):
    config = write_scenario(tmp_path, FLOW)
    (expected,) = check(config).signals
    break_router(monkeypatch)
    report = check(config)
    assert report.signals == [replace(expected, peak_vehicles_per_h=None, load=None)]
    assert (report.vehicles, report.problems) == (None, [])
    run_check_command(str(config))
    assert "were not counted: duarouter failed" in capsys.readouterr().out
    assert count_routes(config, tmp_path) == {"NC CS": 30}
    surge = Target.shifted(config, "surge:for_s=200", tmp_path / "copy").config
    assert count_departures(surge, tmp_path) == pytest.approx([10, 20, 10], abs=1)


def test_a_failure_at_one_signal_is_reported_with_the_rest(tmp_path, monkeypatch):
    module = import_module("trafficmbrl.evaluation.checking.check")
    monkeypatch.setattr(module, "compute_load", lambda *_: 1 / 0)
    report = check(write_scenario(tmp_path, FLOW))
    assert report.vehicles == 30
    assert report.problems == ["Signal C: its check failed: division by zero."]


def test_public_transport_and_scaled_types_are_counted(tmp_path):
    types = '<vType id="bus" vClass="bus"/><vType id="more" scale="1.5"/>'
    line = '<flow id="b" type="bus" line="1" from="EC" to="CW" begin="0" end="600" period="100"/>'
    config = write_scenario(tmp_path, types + line + FLOW.replace("/>", ' type="more"/>'))
    assert check(config).vehicles == sum(count_departures(config, tmp_path)) == 6 + 45


@pytest.mark.parametrize("name", ["my%20city", "50%"])
def test_percent_signs_in_directory_and_file_names_are_accepted(tmp_path, name):
    options = {"route-files": "my%20trips.xml, a%2520b.xml"}
    config = write_scenario(tmp_path / name, FLOW, options=options)
    (config.parent / "demand.rou.xml").rename(config.parent / "my trips.xml")
    (config.parent / "a%20b.xml").write_text("<routes/>")
    assert check(config).vehicles == 30
    assert check(Target.shifted(config, "demand:scale=2", tmp_path / "a%41").config).vehicles == 60


def test_calibrators_count_as_demand_for_training():
    assert len(start_inspection(CALIBRATOR_CONFIG, Settings()).result().regions) == 1
