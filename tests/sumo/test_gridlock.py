"""The gridlock detector, on real SUMO episodes with and without a cycle of blocked vehicles."""

from pathlib import Path

import pytest
from crossroads import format_flows, format_program, open_sumo, write_scenario

from trafficmbrl.scenario.making.demand import Timeline
from trafficmbrl.scenario.making.grid import make_grid
from trafficmbrl.scenario.making.grid_layout import Streets
from trafficmbrl.sumo.gridlock import MIN_HALT_S, GridlockDetector

SHORT_EDGE = Path(__file__).parents[1] / "cases/gridlock/short_edge.sumocfg"


def run_detector(config, output_directory, duration_s):
    """Return the gridlocks, the longest current halt and the count of vehicles not inserted."""
    with open_sumo(config, output_directory) as sumo:
        detector = GridlockDetector(sumo)
        for step in range(duration_s):
            sumo.simulationStep()
            detector.record_step(step + 1)
        longest_halt_s = max(map(sumo.vehicle.getWaitingTime, sumo.vehicle.getIDList()))
        return detector.gridlocks, longest_halt_s, len(sumo.simulation.getPendingVehicles())


def test_vehicles_that_block_each_other_inside_a_junction_are_a_gridlock(tmp_path):
    (gridlock,), longest_halt_s, _ = run_detector(SHORT_EDGE, tmp_path, 600)
    assert set(gridlock.junctions) <= {"4", "5", "6"}
    assert gridlock.junction == "4"
    assert gridlock.duration_s == pytest.approx(longest_halt_s, abs=60)
    assert gridlock.begin_s + gridlock.duration_s == 600
    assert gridlock.describe().startswith("junction 4 ")


def test_queues_that_fill_a_block_are_a_gridlock(tmp_path):
    streets = Streets(lanes=1, block_m=60, pocket_m=0)
    config = make_grid(2, 2, tmp_path / "grid", streets, None, Timeline(duration_s=900))
    with open_sumo(config, tmp_path) as sumo:
        junctions = sorted(sumo.trafficlight.getIDList())
        edges = {
            (sumo.edge.getFromJunction(edge), sumo.edge.getToJunction(edge)): edge
            for edge in sumo.edge.getIDList()
        }
    corners = [junctions[index] for index in (0, 1, 3, 2)]
    ring = [edges[corners[index - 1], corners[index]] for index in range(4)]
    routes = "".join(
        f'<flow id="{index}" begin="0" end="900" period="2" departPos="free">'
        f'<route edges="{" ".join((ring[index:] + ring[:index]) * 5)}"/></flow>'
        for index in range(4)
    )
    (config.parent / "demand.rou.xml").write_text(f"<routes>{routes}</routes>")
    (gridlock,), _, _ = run_detector(config, tmp_path, 600)
    assert list(gridlock.junctions) == junctions


def test_oversaturation_is_not_a_gridlock(tmp_path):
    trips = {("NC", "CS"): 0.5, ("SC", "CW"): 0.3, ("EC", "CS"): 0.3, ("far", "CN"): 0.4}
    config = write_scenario(tmp_path / "scenario", format_flows(trips | {("lane", "CE"): 0.2}))
    gridlocks, _, pending_count = run_detector(config, tmp_path, 600)
    assert pending_count > 100
    assert not gridlocks


def test_a_long_red_is_not_a_gridlock(tmp_path):
    stages = [("GGgrrrGGgrrr", 20), ("yyyrrryyyrrr", 4), ("rrrrrrrrrrrr", 900)]
    config = write_scenario(tmp_path / "scenario", additional=format_program(stages))
    gridlocks, longest_halt_s, _ = run_detector(config, tmp_path, 600)
    assert longest_halt_s > 4 * MIN_HALT_S
    assert not gridlocks
