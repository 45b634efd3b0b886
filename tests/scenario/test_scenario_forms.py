"""Equivalent forms of a .sumocfg give the same episode."""

import gzip
import shutil

import numpy as np
import pytest
from crossroads import TRIPS, format_flows, write_scenario

from trafficmbrl import Settings
from trafficmbrl.models.influence.augmented import AugmentedSimulator
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.scenario.archive import ScenarioArchive
from trafficmbrl.scenario.catalogue import compute_scenario_digest, find_scenario
from trafficmbrl.sumo.jobs import EpisodeJob, start_episode, start_inspection


def run_episode(config, weights, settings=None):
    return start_episode(EpisodeJob(config, settings or Settings(), 1, weights, True)).result()


def test_gzip_relative_paths_accents_and_clock_times(cross, tmp_path, heuristic):
    options = {"net-file": "../réseau routier/net.net.xml.gz", "begin": "0:00:00", "end": "0:10:00"}
    options |= {"random": "true", "human-readable-time": "true", "output-suffix": "_x"}
    config = write_scenario(tmp_path / "Größe 2", options=options)
    (tmp_path / "réseau routier").mkdir()
    compressed = gzip.compress(config.with_name("net.net.xml").read_bytes())
    (tmp_path / "réseau routier" / "net.net.xml.gz").write_bytes(compressed)
    config.with_name("net.net.xml").unlink()
    assert run_episode(config, heuristic).delay_s == run_episode(cross, heuristic).delay_s


@pytest.mark.parametrize("route_file", ["${DEMAND}/${UNSET}far.rou.xml", "~/far.rou.xml"])
def test_a_file_named_by_the_environment_is_followed(cross, tmp_path, monkeypatch, route_file):
    config = write_scenario(tmp_path / "in", options={"route-files": route_file})
    (demand_directory := tmp_path / "far").mkdir()
    for name in ("DEMAND", "HOME"):
        monkeypatch.setenv(name, str(demand_directory))
    (demand_directory / "far.rou.xml").write_text("<routes/>")
    old_digest = compute_scenario_digest(config)
    shutil.copy(cross.with_name("demand.rou.xml"), demand_directory / "far.rou.xml")
    assert compute_scenario_digest(config) != old_digest
    expected, archive = run_episode(cross, None).delay_s, ScenarioArchive.from_config(config)
    assert run_episode(config, None).delay_s == expected
    shutil.rmtree(demand_directory)
    with archive.extract_temporarily() as get_copy_path:
        assert run_episode(get_copy_path(config), None).delay_s == expected


def test_a_linked_configuration_takes_the_files_beside_the_link(cross, tmp_path):
    (config := write_scenario(tmp_path, format_flows(end=300))).unlink()
    config.symlink_to(cross)
    count = run_episode(find_scenario(config), None).vehicle_count
    assert count == run_episode(config, None).vehicle_count
    assert count != run_episode(cross, None).vehicle_count


def test_no_end_time_means_at_least_an_hour_and_scale_multiplies_demand(tmp_path, heuristic):
    routes = '<flow id="f" from="NC" to="CS" begin="0" end="1800" period="10"/>'
    episode = run_episode(
        write_scenario(tmp_path, routes, options={"end": None, "scale": 2}), heuristic
    )
    assert (episode.duration_s, len(episode.recording.sources)) == (3600, pytest.approx(360, abs=2))


def test_left_hand_traffic_mirrors_who_gives_way(tmp_path):
    config = write_scenario(tmp_path, additional="", netconvert=["--lefthand"])
    (region,) = start_inspection(config, Settings()).result().regions
    turn = {(m.from_lane, m.exit): index for index, m in enumerate(region.movements)}
    oncoming = turn["SC_0", "CN"]
    assert oncoming in region.movements[turn["NC_0", "CW"]].gives_way_to
    assert oncoming not in region.movements[turn["NC_0", "CE"]].gives_way_to


def test_each_vehicle_class_is_recorded_with_its_type_and_weight(tmp_path, heuristic):
    kinds = "".join(
        f'<vType id="{c}" vClass="{c}"/>' for c in ("passenger", "bus", "tram", "bicycle")
    )
    mix = f'<vTypeDistribution id="mix">{kinds}</vTypeDistribution>'
    alternatives = '<route id="a" edges="NC CS"/><route id="b" edges="EC CW"/>'
    routes = f'{mix}<routeDistribution id="r">{alternatives}</routeDistribution>'
    routes += '<flow id="f" type="mix" route="r" begin="0" end="600" period="8"/>'
    settings = Settings(rules={"bus_weight": 15})
    recording = run_episode(write_scenario(tmp_path, routes), heuristic, settings).recording
    drivers = recording.drivers[recording.sources["driver"]]
    actual = set(
        zip(drivers["length_m"].astype(float).round(1), recording.sources["weight"], strict=True)
    )
    assert actual == {(1.6, 1), (5, 1), (12, 15), (22, 15)}
    assert drivers["max_speed"].min() == pytest.approx(20 / 3.6)
    assert len(set(recording.sources["entry"])) == 2


@pytest.mark.parametrize("step_s", [0.5, 0.3, 3])
def test_local_inflow_is_right_at_any_step_length(tmp_path, heuristic, step_s):
    config = write_scenario(
        tmp_path, format_flows(end=1200), options={"end": 1200, "step-length": step_s}
    )
    model = InfluenceModel(start_inspection(config, Settings()).result().regions, Settings())
    recording, rng = run_episode(config, heuristic).recording, np.random.default_rng(0)
    model.refit(recording, rng)
    simulator = AugmentedSimulator(model.regions, model.settings, 64)
    simulator.reset_all(model.build_shard_params([[0]])[0], rng)
    for _ in range(300):
        simulator.sample_step(np.zeros(64, int))
    inflow_per_s = simulator.state.envs["entered_count"].mean() / 600
    assert inflow_per_s == pytest.approx(len(recording.sources) / 1200, rel=0.05)
    assert inflow_per_s > 0.5 * sum(TRIPS.values())
