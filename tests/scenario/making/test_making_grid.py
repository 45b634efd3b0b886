"""Generating grids, arterials and the DIALS task."""

from collections import Counter

import pytest
from made_scenarios import (
    assert_flows_freely,
    count_planned_turns,
    get_route,
    read_files,
    read_network,
    read_phases,
    read_vehicles,
    simulate,
)

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.making.demand import Timeline
from trafficmbrl.scenario.making.grid import Traffic, make_dials, make_grid
from trafficmbrl.scenario.making.grid_layout import Streets

MINUTE = Timeline(duration_s=60)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 30), (4, 1), (3, 5)])
def test_a_grid_has_one_signal_for_each_row_and_column(tmp_path, rows, columns):
    config = make_grid(rows, columns, tmp_path, timeline=MINUTE)
    names = {signal.getID() for signal in read_network(config).getTrafficLights()}
    assert names == {f"r{r + 1}c{c + 1}" for r in range(rows) for c in range(columns)}


@pytest.mark.parametrize(
    ("streets", "turns_by_lane"),
    [
        (Streets(), ["rs", "s", "l"]),
        (Streets(lanes=1), ["rs", "l"]),
        (Streets(lanes=1, pocket_m=0), ["lrs"]),
        (Streets(lanes=3, pocket_m=0), ["rs", "s", "ls"]),
    ],
)
def test_lanes_and_pockets_serve_their_turns(tmp_path, streets, turns_by_lane):
    config = make_grid(1, 1, tmp_path, streets, timeline=MINUTE)
    for approach in read_network(config).getNode("r1c1").getIncoming():
        turns = [[c.getDirection() for c in lane.getOutgoing()] for lane in approach.getLanes()]
        assert ["".join(sorted(directions)) for directions in turns] == turns_by_lane


def test_default_demand_is_under_capacity(tmp_path):
    config = make_grid(2, 2, tmp_path / "grid", timeline=Timeline(duration_s=1800))
    statistics = simulate(config, tmp_path)
    assert_flows_freely(statistics)
    assert int(statistics["vehicles"]["inserted"]) == pytest.approx(8 * 350 / 2, rel=0.1)


def test_every_road_of_a_long_arterial_carries_its_entry_flow(tmp_path):
    traffic = Traffic(entry_vehicles_per_h=800, side_street_share=0.5)
    config = make_grid(1, 12, tmp_path, traffic=traffic)
    flows = Counter(edge for vehicle in read_vehicles(config) for edge in get_route(vehicle))
    for column in range(13):
        assert flows[f"r1c{column}_r1c{column + 1}"] == pytest.approx(800, rel=0.15)
    for column in range(1, 13):
        assert flows[f"r1c{column}_r2c{column}"] == pytest.approx(400, rel=0.2)


def test_turn_share_is_split_between_left_and_right(tmp_path):
    traffic = Traffic(entry_vehicles_per_h=1500, turn_share=0.4)
    turns = count_planned_turns(make_grid(1, 1, tmp_path, traffic=traffic))
    counts = [turns["r1c0_r1c1.pocket", f"r1c1_{end}"] for end in ("r2c1", "r1c2", "r0c1")]
    assert counts == pytest.approx([300, 900, 300], rel=0.15)


def test_without_turns_every_vehicle_goes_straight(tmp_path):
    turns = count_planned_turns(make_grid(1, 1, tmp_path, traffic=Traffic(turn_share=0)))
    assert len(turns) == 4
    assert turns["r1c0_r1c1", "r1c1_r1c2"] == pytest.approx(350, rel=0.15)


def test_peaks_rise_to_their_factor(tmp_path):
    config = make_grid(1, 6, tmp_path, timeline=Timeline(peaks=2, peak_factor=3))
    slices = Counter(float(vehicle.get("depart")) // 200 for vehicle in read_vehicles(config))
    base = 14 * 350 * 200 / 3600
    assert [slices[k] / base for k in (0, 4, 9, 13)] == pytest.approx([1.06, 3, 1.06, 3], rel=0.15)


def test_the_seed_decides_the_vehicles(tmp_path):
    first, again, other = (
        read_files(make_grid(1, 1, tmp_path / name / "g", timeline=Timeline(seed=seed)).parent)
        for name, seed in (("first", 1), ("again", 1), ("other", 2))
    )
    assert first == again
    assert first["demand.rou.xml"] != other["demand.rou.xml"]


def test_pedestrians_cross_one_street_at_a_signal(tmp_path):
    traffic = Traffic(crossing_pedestrians_per_h=120)
    config = make_grid(1, 2, tmp_path / "g", traffic=traffic, timeline=Timeline(duration_s=900))
    assert (config.parent / "network.net.xml").read_text().count('function="crossing"') == 8
    statistics = simulate(config, tmp_path)
    assert_flows_freely(statistics)
    assert int(statistics["persons"]["loaded"]) == pytest.approx(8 * 120 / 4, rel=0.2)
    assert 20 < float(statistics["pedestrianStatistics"]["routeLength"]) < 50
    assert float(statistics["pedestrianStatistics"]["timeLoss"]) > 10


def test_the_dials_task_has_its_published_settings(tmp_path):
    config = make_dials(5, 5, tmp_path / "dials")
    net = read_network(config)
    assert len(net.getTrafficLights()) == 25
    for edge in net.getEdges():
        assert (edge.getLaneNumber(), edge.getSpeed()) == (1, 10)
        assert [links[0].getDirection() for links in edge.getOutgoing().values()] in ([], ["s"])
    assert net.getNode("r1c2").getCoord()[0] - net.getNode("r1c1").getCoord()[0] == 100
    assert read_phases(config, "r3c3")[1::2] == [(3, "yryr"), (3, "ryry")]
    statistics = simulate(config, tmp_path)
    assert float(statistics["performance"]["end"]) == 300
    assert int(statistics["vehicles"]["loaded"]) == pytest.approx(20 * 0.1 * 300, rel=0.12)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda out: make_grid(0, 3, out), "no signals"),
        (lambda out: make_grid(10**6, 10**6, out), "signals; the limit is 2,500"),
        (lambda out: make_grid(1, 2500, out), "vehicles; the limit is 1,000,000"),
        (lambda out: make_grid(50, 50, out, timeline=Timeline(duration_s=14400)), "passages"),
        (lambda out: make_grid(1, 1, out, Streets(block_m=80)), "pocket_m .* between 20 and 40"),
        (lambda out: make_grid(1, 1, out, Streets(speed_m_s=float("nan"))), "speed_m_s"),
        (lambda out: make_grid(1, 1, out, timeline=Timeline(seed=-1)), "seed"),
    ],
)
def test_an_invalid_grid_is_rejected_and_writes_nothing(tmp_path, make, message):
    with pytest.raises(InputError, match=message):
        make(tmp_path / "grid")
    assert not any(tmp_path.iterdir())
