"""Test the regions that are built from a network."""

import pytest
import sumolib
from crossroads import load_scenario_regions, write_arterial, write_scenario

from trafficmbrl import Settings
from trafficmbrl.scenario.catalogue import find_catalogue_scenarios
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.plan import get_green_links


@pytest.fixture(scope="module")
def region(cross, tmp_path_factory):
    return load_scenario_regions(cross, tmp_path_factory.mktemp("outputs"))[0]


def test_an_approach_follows_the_pocket_and_the_merge_upstream(region):
    west = [approach.edge for approach in region.approaches].index("WC")
    lanes = {lane.id: lane for lane in region.lanes if lane.approach == west}
    feeds = {name: {region.lanes[i].id for i in lane.feeds} for name, lane in lanes.items()}
    assert feeds == {
        "WC_0": set(),
        "WC_1": set(),
        "mid_0": {"WC_0", "WC_1"},
        "far_0": {"mid_0"},
        "lane_0": {"mid_0"},
    }
    assert [name for name, lane in lanes.items() if lane.gives_way] == ["lane_0"]
    assert lanes["far_0"].start_m == pytest.approx(300 - 7.2, abs=1)


def test_a_left_turn_leads_into_the_pocket(region):
    lane_indices = {lane.id: index for index, lane in enumerate(region.lanes)}
    left = region.approaches[region.lanes[lane_indices["WC_0"]].approach].exits.index("CN")
    routes = region.compute_routes()
    assert routes[lane_indices["mid_0"], left].next_lane == lane_indices["WC_1"]
    assert routes[lane_indices["WC_0"], left].change_to == lane_indices["WC_1"]
    assert routes[lane_indices["WC_0"], left].next_lane == NONE
    assert region.movements[routes[lane_indices["far_0"], left].movement].links == (11,)


def test_right_of_way_within_a_phase_matches_the_network_file(region, cross):
    node = sumolib.net.readNet(str(cross.parent / "net.net.xml")).getNode("C")
    connections = {c.getTLLinkIndex(): c for c in node.getConnections() if c.getTLLinkIndex() >= 0}
    for phase in region.phases:
        for index in (green_links := get_green_links(phase.state)):
            movement = region.movements[index]
            for foe in green_links.intersection(movement.conflicts):
                assert (foe in movement.gives_way_to) == node.forbids(
                    connections[foe], connections[index]
                )
    assert {3, 4} <= set(region.movements[11].gives_way_to)
    assert 11 not in region.movements[4].gives_way_to


@pytest.mark.parametrize(
    ("name", "signal_count"),
    {
        "cologne1": 1,
        "cologne3": 3,
        "cologne8": 8,
        "ingolstadt1": 1,
        "ingolstadt7": 7,
        "ingolstadt21": 21,
        "grid4x4": 16,
        "arterial4x4": 16,
    }.items(),
)
def test_every_catalogue_signal_becomes_a_region(name, signal_count, tmp_path):
    regions = load_scenario_regions(find_catalogue_scenarios()[name], tmp_path)
    assert len(regions) == signal_count
    net = sumolib.net.readNet(str(find_catalogue_scenarios()[name].with_suffix(".net.xml")))
    for region in regions:
        links = {connections for movement in region.movements for connections in movement.links}
        assert links == set(net.getTLS(region.signal).getLinks())


def test_a_cycle_lane_gets_time_to_cross_whatever_phase_follows(tmp_path):
    netconvert_options = [
        "--bikelanes.guess",
        "--bikelanes.guess.max-speed",
        "20",
        "--default.junctions.radius",
        "15",
    ]
    (region,) = load_scenario_regions(
        write_scenario(tmp_path, additional="", netconvert=netconvert_options), tmp_path
    )
    bicycle_movement, car_movement = (
        next(m for m in region.movements if (m.from_lane, m.exit) == (lane, "CS"))
        for lane in ("NC_0", "NC_1")
    )
    assert car_movement.clearance_s == 3
    assert bicycle_movement.clearance_s == pytest.approx(bicycle_movement.length_m / 5)
    assert bicycle_movement.clearance_s > 6


@pytest.mark.parametrize(
    ("block_m", "sees_neighbours", "gate_count"), [(80, True, 3), (80, False, 0), (200, True, 0)]
)
def test_a_region_reaches_through_one_near_neighbour(
    tmp_path, block_m, sees_neighbours, gate_count
):
    config = write_arterial(tmp_path, 3, block_m)
    end, middle, _ = load_scenario_regions(
        config, tmp_path, Settings(sees_neighbours=sees_neighbours)
    )
    assert (len(end.gates), len(middle.gates)) == (gate_count, 2 * gate_count)
    assert {gate.signal for gate in end.gates} <= {middle.signal}
    assert all(block_m - 8 < gate.at_m < block_m + 8 for gate in end.gates)
