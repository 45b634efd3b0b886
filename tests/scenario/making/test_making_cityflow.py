"""Importing CityFlow scenarios."""

import json
import os
from collections import defaultdict
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
from made_scenarios import (
    INPUTS,
    assert_flows_freely,
    count_planned_turns,
    get_route,
    read_network,
    read_phases,
    read_vehicles,
    simulate,
)

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.making.cityflow import from_cityflow

ROADNET, FLOW = INPUTS / "tee.roadnet.json", INPUTS / "tee.flow.json"


@pytest.fixture(scope="module")
def tee(tmp_path_factory):
    return from_cityflow(ROADNET, FLOW, tmp_path_factory.mktemp("tee"))


def import_edited(directory, edits):
    """Import the T junction with `edits` applied, each keyed by a path like `flow.0.interval`."""
    files = {"roadnet": json.loads(ROADNET.read_text()), "flow": json.loads(FLOW.read_text())}
    for path, value in edits.items():
        *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
        reduce(getitem, parents, files)[last] = value
    for name, content in files.items():
        (directory / f"{name}.json").write_text(json.dumps(content))
    return from_cityflow(directory / "roadnet.json", directory / "flow.json", directory / "out")


def test_lanes_are_counted_from_the_other_side(tee):
    net = read_network(tee)
    assert [lane.getSpeed() for lane in net.getEdge("west_in").getLanes()] == [11.11, 13.89]
    links = {
        (start.getID(), end.getID()) for start, end, _ in net.getTLS("centre").getConnections()
    }
    assert links == {
        ("west_in_0", "east_out_0"),
        ("west_in_1", "east_out_1"),
        ("west_in_0", "south_out_0"),
        ("east_in_0", "west_out_0"),
        ("east_in_1", "south_out_0"),
        ("south_in_0", "west_out_1"),
        ("south_in_0", "east_out_0"),
    }
    assert not net.getEdge("west_out").getOutgoing()


def test_phases_are_kept_and_gain_yellows_and_right_of_way(tee):
    # East straight and left; south right and left; west right, straight and straight.
    assert read_phases(tee, "centre") == [
        (30, "GgrrgGG"),
        (5, "yyrrgyy"),
        (20, "rrGGgrr"),
        (3, "rryygrr"),
    ]


def test_flows_depart_up_to_and_including_their_end_time(tee):
    departures_s = defaultdict(list)
    for vehicle in read_vehicles(tee):
        departures_s[tuple(get_route(vehicle))].append(float(vehicle.get("depart")))
    assert departures_s["west_in", "east_out"] == list(range(0, 3600, 6))
    assert departures_s["east_in", "south_out"] == list(range(100, 401, 30))
    assert departures_s["south_in", "east_out"] == [50]
    assert 'length="12.00"' in (tee.parent / "demand.rou.xml").read_text()


def test_the_import_runs_in_sumo(tee, tmp_path):
    statistics = simulate(tee, tmp_path)
    assert_flows_freely(statistics)
    assert statistics["vehicles"]["inserted"] == str(600 + 11 + 360 + 180 + 1)


def test_roads_that_a_route_skips_are_filled_in(tmp_path):
    lanes = [{"startLaneIndex": 0, "endLaneIndex": 0}]
    back = {"type": "turn_left", "startRoad": "east_out", "endRoad": "east_in", "laneLinks": lanes}
    edits = {
        "roadnet.intersections.2.virtual": False,
        "roadnet.intersections.2.roadLinks": [back],
        "flow.4.route": ["west_in", "east_in", "south_out"],
    }
    routes = map(get_route, read_vehicles(import_edited(tmp_path, edits)))
    assert ["west_in", "east_out", "east_in", "south_out"] in routes


def test_a_late_flow_lengthens_the_scenario(tmp_path):
    config = import_edited(tmp_path, {"flow.4.startTime": 5000, "flow.4.endTime": 5000})
    assert '<end value="5001"' in config.read_text()
    assert count_planned_turns(config)["south_in", "east_out"] == 1


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("flow.1.route.0", "east_inn", "flow.json: flow 1 .* Did you mean east_in"),
        ("flow.1.route.1", "east_out", "flow.json: duarouter failed: No connection .*east_out"),
        ("flow.1.endTime", 10, "flow 1 ends before it starts"),
        ("flow.0.interval", 0, "flow.json .* 0.interval"),
        ("flow.0.interval", 0.001, "vehicles; the limit"),
        ("flow", [], "no vehicle"),
        ("roadnet", [], "roadnet.json is not a CityFlow roadnet"),
        ("roadnet.intersections.0.virtual", True, "no intersection with light phases"),
        ("roadnet.intersections.0.roadLinks.0.endRoad", "east_in", "which starts at 'east'"),
        ("roadnet.intersections.0.roadLinks.0.laneLinks.0.endLaneIndex", 2, "lane 2 of 'east_out'"),
        ("roadnet.intersections.0.trafficLight.lightphases.0.availableRoadLinks", [6], "link 6"),
        ("roadnet.roads.0.startIntersection", "north", "roadnet.json: netconvert failed: .*north"),
    ],
)
def test_invalid_input_is_named_and_writes_nothing(tmp_path, path, value, message):
    with pytest.raises(InputError, match=message):
        import_edited(tmp_path, {path: value})
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(
    "TRAFFICMBRL_TEST_SCENARIOS" not in os.environ, reason="TRAFFICMBRL_TEST_SCENARIOS is not set"
)
def test_the_upstream_cityflow_example(tmp_path):
    directory = Path(os.environ["TRAFFICMBRL_TEST_SCENARIOS"]) / "cityflow_example"
    files = directory / "roadnet.json", directory / "flow.json"
    config = from_cityflow(*files, tmp_path / "example", duration_s=300)
    assert [duration_s for duration_s, _ in read_phases(config, "intersection_1_1")] == [30, 5] * 4
    assert list(count_planned_turns(config).values()) == [60] * 12
    assert_flows_freely(simulate(config, tmp_path))
