"""Tests of `check`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from crossroads import PLAN, format_program, write_scenario

from trafficmbrl import InputError, Settings, check


def format_constant_flows(per_h):
    return "".join(
        f'<flow id="{from_edge}-{to_edge}" from="{from_edge}" to="{to_edge}" '
        f'begin="0" end="1800" vehsPerHour="{rate}"/>'
        for (from_edge, to_edge), rate in per_h.items()
    )


def test_check_reports_the_phases_timing_and_demand(tmp_path):
    routes = format_constant_flows({("NC", "CS"): 360, ("SC", "CN"): 180, ("EC", "CW"): 540})
    config = write_scenario(tmp_path, routes, options={"end": "0:30:00"})
    report = check(config, Settings(signals={"C": {"min_green_s": 7, "phase_order": "fixed"}}))
    (signal,) = report.signals
    assert [(p.state, p.min_green_s) for p in signal.phases] == [(PLAN[i][0], 7) for i in (0, 3, 5)]
    assert (signal.yellow_s, signal.clearance_s, signal.phase_order) == ((3, 4), (3, 6), "fixed")
    assert (report.vehicles, report.duration_s, report.problems) == (540, 1800, [])
    assert (signal.peak_vehicles_per_h, signal.load) == (1080, (360 + 540) / 1800)


def test_turns_that_share_a_lane_add_up_and_scale_counts(tmp_path):
    routes = format_constant_flows({("NC", "CS"): 360, ("NC", "CW"): 180, ("EC", "CW"): 540})
    report = check(write_scenario(tmp_path, routes, options={"end": 1800, "scale": 2}))
    assert (report.vehicles, report.signals[0].load) == (1080, 1.2)
    assert report.problems == [
        "Signal C: demand is beyond capacity. Its peak needs green 120% of the time."
    ]


def test_check_finds_trips_with_no_route_and_movements_that_are_never_green(tmp_path):
    routes = (
        format_constant_flows({("NC", "CE"): 60}) + '<trip id="lost" depart="5" from="CN" to="CS"/>'
    )
    no_left = [(state[:2] + "r" + state[3:], seconds) for state, seconds in PLAN]
    assert check(write_scenario(tmp_path, routes, format_program(no_left))).problems == [
        "Trips with no route: 1, such as lost.",
        "Signal C: link 2 (NC_0 to CE) is never green. Vehicles that make this turn: 10.",
    ]


def test_check_reports_what_training_would_reject(tmp_path):
    report = check(write_scenario(tmp_path, ""), Settings(rules={"leave_alone": True}))
    assert report.left_alone == {"C": "the settings say so"}
    assert [problem.split()[1] for problem in report.problems] == ["signal", "vehicle"]


def test_contradicting_rules_are_rejected(cross):
    with pytest.raises(InputError, match="signal C: max_green_s = 6 contradicts min_green_s = 9"):
        check(cross, Settings(rules={"min_green_s": 9, "max_green_s": 6}))


def test_the_command_prints_text_or_json(cross):
    command = [Path(sys.executable).with_name("trafficmbrl"), "check", cross]
    text = subprocess.check_output(command, text=True)
    assert f"phase 2  {PLAN[5][0]}  at least 5 s" in text
    assert text.endswith("Nothing looks wrong.\n")
    assert json.loads(subprocess.check_output([*command, "--json"]))["signals"][0]["signal"] == "C"


@pytest.mark.parametrize(
    ("name", "controlled", "left_alone"),
    [("lemgo", 1, 0), ("lefthand_nema", 9, 0), ("wildau", 3, 6), ("bologna_joined", 13, 0)],
)
def test_third_party_scenarios(external_scenarios, name, controlled, left_alone):
    report = check(external_scenarios / name / f"{name}.sumocfg")
    assert (len(report.signals), len(report.left_alone)) == (controlled, left_alone)
    assert report.vehicles > 1000


def test_trips_between_junctions_are_counted(tmp_path):
    routes = '<flow id="f" fromJunction="N" toJunction="S" begin="0" end="600" number="30"/>'
    assert check(write_scenario(tmp_path, routes, options={"junction-taz": "true"})).vehicles == 30
