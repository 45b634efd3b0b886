"""Importing OpenStreetMap extracts."""

import gzip
from pathlib import Path

import pytest
from made_scenarios import INPUTS, assert_flows_freely, read_network, read_vehicles, simulate

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.making import capacity
from trafficmbrl.scenario.making.demand import Timeline
from trafficmbrl.scenario.making.osm import from_osm

TOWN = INPUTS / "town.osm"
UNSIGNALISED = TOWN.read_bytes().replace(b"traffic_signals", b"street_lamp")
STUB = Path(__file__).parents[2] / "cases" / "osm" / "stub.osm"


def test_a_town_keeps_its_signals_and_drivable_roads(tmp_path, monkeypatch):
    monkeypatch.setenv("SUMO_HOME", str(tmp_path))
    monkeypatch.setenv("DUAROUTER_BINARY", "/bin/false")
    config = from_osm(TOWN, tmp_path / "town")
    net = read_network(config)
    assert [len(signal.getEdges()) for signal in net.getTrafficLights()] == [4, 4]
    names = {edge.getName() for edge in net.getEdges()}
    assert names == {"High Street", "Mühlenweg", "Station Road", ""}
    assert all(edge.allows("passenger") for edge in net.getEdges())
    assert b"generated on" not in (config.parent / "demand.rou.xml").read_bytes()
    statistics = simulate(config, tmp_path)
    assert_flows_freely(statistics)
    assert int(statistics["vehicles"]["loaded"]) == pytest.approx(700 * 2**0.5, abs=2)


def test_options_apply_to_a_compressed_extract_with_an_awkward_name(tmp_path):
    extract = tmp_path / "Köln, Süd.osm.gz"
    extract.write_bytes(gzip.compress(UNSIGNALISED))
    config = from_osm(
        extract,
        tmp_path / "town",
        vehicles_per_h=600,
        timeline=Timeline(peaks=1, peak_factor=3),
        left_hand=True,
        guess_signals=True,
    )
    assert b'lefthand="true"' in (config.parent / "network.net.xml").read_bytes()
    departures_s = [float(vehicle.get("depart")) for vehicle in read_vehicles(config)]
    assert len(departures_s) == pytest.approx(1200, abs=10)
    assert sum(1600 <= time_s < 2000 for time_s in departures_s) == pytest.approx(200, abs=3)


@pytest.mark.parametrize(("seed", "left_hand"), [(0, False), (1, False), (2, True)])
def test_a_stub_has_no_u_turn_that_locks_its_junction(tmp_path, seed, left_hand):
    config = from_osm(STUB, tmp_path / "stub", timeline=Timeline(seed=seed), left_hand=left_hand)
    network = read_network(config)
    assert not network.getEdge("13").getOutgoing()
    assert network.getEdge("-11#1") in network.getEdge("11#1").getOutgoing()
    assert (b'lefthand="true"' in (config.parent / "network.net.xml").read_bytes()) == left_hand
    statistics = simulate(config, tmp_path, "--seed", str(seed), "--time-to-teleport", "-1")
    assert statistics["vehicles"]["loaded"] == "700"
    assert int(statistics["vehicleTripStatistics"]["count"]) >= 675


def write_crossing(path, east_west_tags, north_south_tags, *, has_signal=False):
    """Write an extract of two 300 m roads that cross at one node."""
    signal = '<tag k="highway" v="traffic_signals"/>' if has_signal else ""
    nodes = [f'<node id="1" lat="50" lon="9">{signal}</node>']
    offsets = [(0, -0.002), (0, 0.002), (-0.0014, 0), (0.0014, 0)]
    nodes += [
        f'<node id="{number}" lat="{50 + north}" lon="{9 + east}"/>'
        for number, (north, east) in enumerate(offsets, start=2)
    ]
    ways = [
        f'<way id="{first}"><nd ref="{first}"/><nd ref="1"/><nd ref="{first + 1}"/>'
        + "".join(f'<tag k="{key}" v="{value}"/>' for key, value in tags.items())
        + "</way>"
        for first, tags in ((2, east_west_tags), (4, north_south_tags))
    ]
    path.write_text(f'<osm version="0.6">{"".join(nodes + ways)}</osm>')
    return path


def test_the_default_demand_fits_a_network_of_low_capacity(tmp_path, monkeypatch):
    tags = {"highway": "residential", "oneway": "yes", "maxspeed": "4"}
    extract = write_crossing(tmp_path / "signal.osm", tags, tags, has_signal=True)
    config = from_osm(extract, tmp_path / "default")
    assert 200 < len(read_vehicles(config)) < 600
    statistics = simulate(config, tmp_path)
    assert statistics["teleports"]["total"] == "0"
    assert float(statistics["vehicleTripStatistics"]["departDelay"]) < 5

    monkeypatch.setattr(capacity, "_MAX_TRIAL_COUNT", 1)
    with pytest.warns(UserWarning, match="jams even at 700 vehicles an hour"):
        config = from_osm(extract, tmp_path / "jammed")
    assert float(simulate(config, tmp_path)["vehicleTripStatistics"]["departDelay"]) > 10


def test_a_signal_is_guessed_from_five_lanes_at_50_km_per_h(tmp_path):
    tags = {"highway": "secondary", "maxspeed": "50"}
    three_lanes = tags | {"lanes": 3, "oneway": "yes"}
    extract = write_crossing(tmp_path / "five.osm", tags | {"lanes": 2}, three_lanes)
    config = from_osm(extract, tmp_path / "five", vehicles_per_h=60, guess_signals=True)
    assert len(read_network(config).getTrafficLights()) == 1
    extract = write_crossing(tmp_path / "four.osm", tags | {"lanes": 2}, tags | {"lanes": 2})
    with pytest.raises(InputError, match="no junction with traffic signals"):
        from_osm(extract, tmp_path / "four", guess_signals=True)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("quiet.osm", UNSIGNALISED, "quiet.osm has no junction with traffic signals"),
        ("cut.osm", TOWN.read_bytes()[:900], "cut.osm: netconvert failed: .* line"),
        ("empty.osm", b"<osm/>", "empty.osm: netconvert failed: No nodes loaded"),
        ("town.osm.pbf", b"\0", "only as XML"),
    ],
    ids=["no signals", "truncated", "empty", "pbf"],
)
def test_a_bad_extract_is_named_and_leaves_nothing(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        from_osm(tmp_path / name, tmp_path / "new" / "town")
    assert not (tmp_path / "new").exists()


def test_a_huge_extract_is_refused_unread(tmp_path):
    with (tmp_path / "planet.osm").open("wb") as sparse:
        sparse.truncate(300_000_000)
    with pytest.raises(InputError, match="300 MB; the limit is 200"):
        from_osm(tmp_path / "planet.osm", tmp_path / "out")
