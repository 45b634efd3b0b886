"""Tests the local simulator against SUMO, its invariants, and known answers."""

import os
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from crossroads import TRIPS, format_flows, open_sumo, write_arterial, write_scenario

from trafficmbrl import Controller, Settings
from trafficmbrl.models.physics.geometry import build_geometry
from trafficmbrl.models.physics.set_state import set_traffic_state
from trafficmbrl.models.physics.simulator import LocalSimulator
from trafficmbrl.models.physics.vehicle_store import MAX_VEHICLES
from trafficmbrl.models.recording import build_demand, select_shard_demand
from trafficmbrl.scenario.catalogue import find_catalogue_scenarios
from trafficmbrl.scenario.making.demand import Timeline
from trafficmbrl.scenario.making.grid import Traffic, make_grid
from trafficmbrl.scenario.making.grid_layout import Streets
from trafficmbrl.signals.exits import BLOCKED
from trafficmbrl.signals.features import EXIT_BLOCKED, HELD_UPSTREAM, RELEASED_UPSTREAM
from trafficmbrl.signals.indications import RED
from trafficmbrl.signals.sensing import DETECTION
from trafficmbrl.sumo.recorder import Recorder

EVERY_SECOND = Settings(decision_interval_s=1)
NOISELESS_VEHICLE_TYPE = '<vType id="perfect" sigma="0" speedDev="0"/>'
UNOPPOSED_TRIPS = {trip: TRIPS[trip] for trip in TRIPS if trip[1] != "CN" or trip[0] == "SC"}
del UNOPPOSED_TRIPS["NC", "CE"], UNOPPOSED_TRIPS["lane", "CS"]


def record_in_sumo(config, outputs, weights, duration_s):
    """Return the regions, a recording, and each movement's stop-line crossing times in s."""
    with open_sumo(config, outputs) as sumo:
        controller = Controller(weights, EVERY_SECOND)
        controller.attach(sumo)
        recorder, crossing_times_s, previous = (
            Recorder(sumo, controller.driver),
            defaultdict(list),
            {},
        )
        for second in range(duration_s):
            detections = controller.step()
            recorder.record_step(detections)
            vehicles = zip(detections.ids, detections.rows, strict=True)
            current = {
                vehicle_id: int(row["movement"])
                for vehicle_id, row in vehicles
                if row["distance_m"] >= 0
            }
            for vehicle_id in previous.keys() - current.keys():
                crossing_times_s[previous[vehicle_id]].append(second)
            previous = current
            sumo.simulationStep()
        return controller.driver.regions, recorder.build_recording(1, True), crossing_times_s


def create_simulator(regions, recording, num_envs, settings=EVERY_SECOND, headway_level=0):
    simulator = LocalSimulator(regions, settings, num_envs)
    headway_level = np.broadcast_to(headway_level, num_envs)
    simulator.load_demand(
        build_demand([recording], regions, settings), headway_level, np.random.default_rng(0)
    )
    return simulator


def step_with_influence(simulator, actions, arrivals, **other_sources):
    return simulator.step(
        actions, simulator.zero_influence._replace(arrivals=arrivals, **other_sources)
    )


def get_approach_vehicles(simulator, env_index=0):
    vehicles = np.sort(simulator.get_vehicles(env_index), order="position_m")
    return vehicles[vehicles["position_m"] >= 0]


def replay_crossing_times(regions, recording):
    """Replay the recorded actions and arrivals, and return each movement's crossing times in s."""
    simulator = create_simulator(regions, recording, 1)
    simulator.state.queues["cursor"] = 0
    counts, crossing_times_s = (
        recording.count_arrivals(regions[0].entry_count).astype(np.int8),
        defaultdict(list),
    )
    for second in range(1, len(counts)):
        step_with_influence(
            simulator, recording.history["action"][second - 1].astype(np.int64), counts[second]
        )
        vehicles = simulator.get_vehicles(0)
        has_just_crossed = (vehicles["position_m"] < 0) & (
            vehicles["position_m"] + vehicles["speed"] >= 0
        )
        for movement in vehicles["movement"][has_just_crossed]:
            crossing_times_s[movement].append(second)
    return crossing_times_s


@pytest.mark.parametrize(
    ("trips", "delay_s", "min_exact_fraction", "min_near_fraction"),
    [
        (UNOPPOSED_TRIPS, 0, 0.97, 0.99),
        (TRIPS, 0, 0.85, 0.93),
        (UNOPPOSED_TRIPS, 0.5, 0.95, 0.99),
        (UNOPPOSED_TRIPS, 1.25, 0.95, 0.99),
    ],
    ids=[
        "no yielding",
        "merge and permissive turns",
        "short start-up delay",
        "long start-up delay",
    ],
)
def test_replay_gives_sumos_stop_line_crossing_times(
    tmp_path, heuristic, trips, delay_s, min_exact_fraction, min_near_fraction
):
    """Dawdling is off. An exact crossing is in the same second, and a near one within 1 s."""
    vehicle_type = NOISELESS_VEHICLE_TYPE.replace("/>", f' startupDelay="{delay_s}"/>')
    config = write_scenario(tmp_path, vehicle_type + format_flows(trips, 1100, "perfect"))
    regions, recording, expected = record_in_sumo(config, tmp_path, heuristic, 1200)
    actual = replay_crossing_times(regions, recording)
    assert {m: len(times) for m, times in actual.items()} == {
        m: len(t) for m, t in expected.items()
    }
    errors_s = np.abs(np.concatenate([np.subtract(actual[m], expected[m]) for m in expected]))
    assert len(errors_s) > 300
    assert np.mean(errors_s == 0) >= min_exact_fraction
    assert np.mean(errors_s <= 1) >= min_near_fraction


@pytest.fixture(scope="module")
def ingolstadt(tmp_path_factory):
    """Record a network with short lanes, merges, buses, and turns that need two lane changes."""
    from trafficmbrl.policies.phase_scorer import initialize_weights

    weights = initialize_weights(np.random.default_rng(0))
    return record_in_sumo(
        find_catalogue_scenarios()["ingolstadt7"], tmp_path_factory.mktemp("out"), weights, 900
    )[:2]


def step_randomly(simulator, step_count, arrival_probability):
    """Take random actions, and yield the [num_envs] cumulative arrival counts after each step."""
    rng, arrival_count = np.random.default_rng(1), 0
    has_traffic = simulator.demand.entries["arrival_count"][0, simulator.env_regions] > 0
    for _ in range(step_count):
        counts = ((rng.random(has_traffic.shape) < arrival_probability) & has_traffic).astype(
            np.int8
        )
        rewards = step_with_influence(simulator, rng.integers(-1, 5, len(counts)), counts)
        assert (rewards <= 0).all()
        assert np.isfinite(simulator.features).all()
        yield (arrival_count := arrival_count + counts.sum(axis=1))


@pytest.mark.parametrize("arrival_probability", [0.1, 0.9], ids=["light", "overflowing"])
def test_vehicles_are_conserved(ingolstadt, arrival_probability):
    simulator = create_simulator(*ingolstadt, num_envs=28)
    envs, queues = simulator.state.envs, simulator.state.queues
    for arrival_count in step_randomly(simulator, 600, arrival_probability):
        assert (
            arrival_count
            == envs["exited_count"] + envs["vehicle_count"] + queues["waiting_count"].sum(axis=1)
        ).all()
    assert envs["exited_count"].min() > 50
    assert (queues["waiting_count"].max() > 100) == (arrival_probability > 0.5)


def test_lane_lists_contain_every_vehicle_and_few_overlap(ingolstadt):
    simulator, pair_count, overlap_count = create_simulator(*ingolstadt, num_envs=7), 0, 0
    for step, _ in enumerate(step_randomly(simulator, 600, 0.25)):
        for env_index in range(7) if step % 20 == 0 else ():
            vehicles, listed_count = simulator.state.vehicle_store.vehicles[env_index], 0
            for lane, handle in enumerate(simulator.state.rearmost[env_index]):
                while handle and (vehicle := vehicles[handle])["lane"] == lane:
                    handle, listed_count, pair_count = (
                        vehicle["leader"],
                        listed_count + 1,
                        pair_count + 1,
                    )
                    overlap_count += vehicles[handle]["rear_position_m"] > vehicle["position_m"]
                assert not handle or vehicles[handle]["previous_lane"] == lane
            assert listed_count == simulator.state.envs["vehicle_count"][env_index]
    assert overlap_count < 0.01 * pair_count


def test_a_jam_always_drains(ingolstadt):
    """Vehicles that need each other's lanes must not deadlock."""
    simulator = create_simulator(*ingolstadt, num_envs=70)
    *_, arrival_count = step_randomly(simulator, 300, 0.4)
    list(step_randomly(simulator, 3000, 0))
    assert (simulator.state.envs["exited_count"] == arrival_count).all()


def test_a_full_environment_admits_vehicles_from_every_entry(tmp_path, heuristic):
    """Two approaches could hold MAX_VEHICLES. Their green times differ, so admissions do too."""
    streets, traffic = Streets(lanes=4, pocket_m=0), Traffic(entry_vehicles_per_h=1500)
    config = make_grid(1, 1, tmp_path / "wide", streets, traffic, Timeline(duration_s=300))
    simulator = create_simulator(*record_in_sumo(config, tmp_path, heuristic, 300)[:2], num_envs=4)
    list(step_randomly(simulator, 2000, 1))
    assert simulator.state.envs["vehicle_count"].max() == MAX_VEHICLES
    admitted_counts = 2000 - simulator.state.queues["waiting_count"]
    assert admitted_counts.max() < 1500
    assert (admitted_counts.min(axis=1) > 0.6 * admitted_counts.mean(axis=1)).all()


def test_a_lane_with_a_zero_speed_limit_still_drains(tmp_path, heuristic):
    config, network = write_scenario(tmp_path), tmp_path / "net.net.xml"
    network.write_text(re.sub(r'(id="WC_1"[^>]*speed=")[\d.]+', r"\g<1>0", network.read_text()))
    regions, recording, _ = record_in_sumo(config, tmp_path, heuristic, 200)
    simulator = create_simulator(regions, recording, 4)
    *_, arrival_count = step_randomly(simulator, 300, 0.1)
    list(step_randomly(simulator, 2000, 0))
    assert (simulator.state.envs["exited_count"] == arrival_count).all()


def test_a_lane_with_a_zero_speed_limit_is_not_used_to_overtake(ingolstadt):
    region = ingolstadt[0][0]
    lane, lanes = build_geometry([region]).routes["alternative_lanes"].max(), list(region.lanes)
    assert lane > 0
    lanes[lane] = replace(lanes[lane], speed_limit=0)
    assert (
        lane
        not in build_geometry([replace(region, lanes=tuple(lanes))]).routes["alternative_lanes"]
    )


def test_no_vehicle_is_inserted_without_a_recorded_vehicle_type(ingolstadt):
    regions, recording = ingolstadt
    detection = np.zeros(1, DETECTION)
    detection[["distance_m", "weight"]] = 1, 1
    for sources, expected_count in ((recording.sources, 1), (recording.sources[:0], 0)):
        demand = build_demand([replace(recording, sources=sources)], regions, EVERY_SECOND)
        simulator = LocalSimulator(regions[:1], EVERY_SECOND, 1)
        shard_demand = select_shard_demand(demand, [0], regions[0].entry_count)
        simulator.load_demand(shard_demand, np.zeros(1), np.random.default_rng(0))
        set_traffic_state(simulator, detection)
        assert len(simulator.get_vehicles(0)) == expected_count


def test_no_vehicle_crosses_on_red(ingolstadt):
    simulator = create_simulator(*ingolstadt, num_envs=28)
    was_red, crossing_count = simulator.signals.lights["colour"] == RED, 0
    for _ in step_randomly(simulator, 600, 0.15):
        assert not (was_red & (simulator.state.passed > 0)).any()
        was_red = simulator.signals.lights["colour"] == RED
        crossing_count += simulator.state.passed.sum()
    assert crossing_count > 1000


def test_a_standing_vehicle_costs_a_second_each_second(tmp_path, heuristic):
    config = write_scenario(
        tmp_path, NOISELESS_VEHICLE_TYPE + format_flows({("EC", "CW"): 0.2}, 60, "perfect")
    )
    regions, recording, _ = record_in_sumo(config, tmp_path, heuristic, 60)
    simulator = create_simulator(regions, recording, 1, Settings(decision_interval_s=2))
    counts = 3 * (simulator.demand.entries["arrival_count"][0] > 0).astype(np.int8)
    rewards = [
        step_with_influence(simulator, np.array([0]), counts * (step == 0))[0] for step in range(30)
    ]
    assert rewards[-1] == -3 * 2
    assert get_approach_vehicles(simulator)["position_m"] == pytest.approx([1, 8.5, 16], abs=0.1)


@pytest.mark.skipif("NUMBA_BOUNDSCHECK" in os.environ, reason="already running with bounds checks")
def test_the_kernels_pass_bounds_checks():
    files = [__file__, str(Path(__file__).parents[1] / "signals" / "test_timing.py")]
    process = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files],
        env={**os.environ, "NUMBA_BOUNDSCHECK": "1"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout


def test_a_blocked_exit_holds_vehicles_at_a_green(tmp_path, heuristic):
    config = write_scenario(tmp_path, format_flows({("NC", "CS"): 0.2}, 60))
    regions, recording, _ = record_in_sumo(config, tmp_path, heuristic, 60)
    simulator = create_simulator(regions, recording, 2)
    counts = (simulator.demand.entries["arrival_count"][0, [0, 0]] > 0).astype(np.int8)
    blocked = np.zeros((2, len(regions[0].exits)), np.int8)
    blocked[1, regions[0].movements[1].leaves_by] = BLOCKED
    for step in range(60):
        arrivals = counts * (step % 4 == 0 and step < 20)
        step_with_influence(simulator, np.zeros(2, int), arrivals, exits=blocked)
    assert simulator.state.envs["exited_count"].tolist() == [5, 0]
    assert simulator.features[:, 1, EXIT_BLOCKED].tolist() == [0, 1]


def test_time_loss_at_an_upstream_red_is_counted_as_upstream_loss(tmp_path, heuristic):
    regions, recording, _ = record_in_sumo(write_arterial(tmp_path), tmp_path, heuristic, 300)
    region_recording = replace(
        recording, sources=recording.sources[recording.sources["region"] == 0]
    )
    simulator = create_simulator(regions[:1], region_recording, 2)
    approach = next(lane.approach for lane in regions[0].lanes if lane.gate)
    arrivals, gates = (
        simulator.zero_influence.arrivals.copy(),
        simulator.zero_influence.gates.copy(),
    )
    arrivals[:, approach], gates[1] = 1, 1
    simulator.state.queues["cursor"] = 0
    step_with_influence(simulator, np.zeros(2, int), arrivals, gates=gates)
    assert simulator.features[:, :, [RELEASED_UPSTREAM, HELD_UPSTREAM]].sum(axis=1).tolist() == [
        [0.5, 0],
        [0, 0.5],
    ]
    for _ in range(200):
        rewards = step_with_influence(simulator, np.zeros(2, int), 0 * arrivals, gates=gates)
    envs = simulator.state.envs
    assert (envs["exited_count"].tolist(), rewards.tolist()) == ([1, 0], [0, 0])
    assert (envs["upstream_s"].tolist(), envs["spillback_s"].tolist()) == ([0, 1], [0, 0])


def test_the_headway_level_sets_the_saturation_flow(tmp_path, heuristic):
    config = write_scenario(
        tmp_path, NOISELESS_VEHICLE_TYPE + format_flows({("NC", "CS"): 0.2}, 60, "perfect")
    )
    regions, recording, _ = record_in_sumo(config, tmp_path, heuristic, 60)
    simulator = create_simulator(regions, recording, 2, headway_level=np.array([0, 5]))
    arrivals = (simulator.demand.entries["arrival_count"][0, [0, 0]] > 0).astype(np.int8)
    for _ in range(1000):
        step_with_influence(simulator, np.zeros(2, int), arrivals)
    spacing_s = 7.5 / 13.89
    flows_per_s = [1 / (1 + spacing_s), 1 / (2 + spacing_s)]
    assert simulator.state.envs["exited_count"] / 985 == pytest.approx(flows_per_s, rel=0.1)
