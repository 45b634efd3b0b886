"""Test that detectors report only what they can measure, and that no fault breaks a timing rule."""

import numpy as np
import pytest
from audit import (
    LOG_STATES,
    PLAN_CLEARANCE_S,
    PLAN_YELLOW_S,
    find_link_spans,
    find_violations,
    read_logged_states,
)
from crossroads import (
    PLAN,
    format_flows,
    format_program,
    load_scenario_regions,
    open_sumo,
    run_controller,
    write_scenario,
)

from trafficmbrl import Controller, InputError, SafeController, Settings
from trafficmbrl.control.driver import SignalDriver
from trafficmbrl.models.physics.simulator import LocalSimulator
from trafficmbrl.models.recording import build_demand
from trafficmbrl.scenario.reading import read_network
from trafficmbrl.signals.detectors.state import HEALTHY
from trafficmbrl.signals.features import ARRIVING, NEAREST, QUEUED, WAIT
from trafficmbrl.signals.region import find_regions
from trafficmbrl.signals.rules import build_timing_rules
from trafficmbrl.sumo.recorder import Recorder

PERFECT_DRIVER = '<vType id="perfect" sigma="0" speedDev="0"/>'
EAST = slice(3, 6)
NORTH_SOUTH, EAST_WEST = 0, 1


def build_settings(**sensors):
    return Settings(sensors=sensors)


def format_platoon(exit_edge, count=5):
    """Return the routes of a platoon from the east, where the signal first shows red."""
    flow = f'<flow id="f" from="EC" to="{exit_edge}" begin="0" period="3" number="{count}" '
    return PERFECT_DRIVER + flow + 'departSpeed="max" type="perfect"/>'


@pytest.fixture(scope="module")
def through_platoon(tmp_path_factory):
    return write_scenario(tmp_path_factory.mktemp("through"), format_platoon("CW"))


def record_features(
    config, output_directory, settings, duration_s, choose=lambda now_s: NORTH_SOUTH, seed=1
):
    """Run SUMO, and return the driver and its features [decisions, M, F]."""
    with open_sumo(config, output_directory, seed) as sumo:
        network = read_network(sumo)
        driver, features = (
            SignalDriver(sumo, network, find_regions(network, settings)[0], settings),
            [],
        )
        for now_s in range(duration_s):
            if driver.is_due():
                driver.observe()
                features.append(driver.features[0].copy())
                driver.act(np.array([choose(now_s)]))
            driver.apply_states()
            sumo.simulationStep()
    return driver, np.array(features)


def count_vehicles(features):
    return features[..., QUEUED:NEAREST].sum(axis=(-2, -1))


def test_the_default_has_no_equipment(cross, tmp_path):
    explicit_defaults = Settings.from_dict(Settings().to_dict())
    assert (
        build_timing_rules(
            load_scenario_regions(cross, tmp_path), explicit_defaults
        ).detector_layout
        is None
    )


def test_advance_loops_lie_at_the_range_and_serve_a_pocket(cross, tmp_path):
    (region,) = load_scenario_regions(cross, tmp_path)
    layout = build_timing_rules([region], build_settings(kind="loops", range_m=70)).detector_layout
    lanes = [region.lanes[index].id for index in layout.advances["lane"][0]]
    assert sorted(lanes) == ["EC_0", "NC_0", "SC_0", "mid_0"]
    assert (layout.advances["at_m"] == 70).all()
    stop_fractions = layout.stop_fractions[0, layout.advances["lane"][0, lanes.index("mid_0")]]
    assert sorted(stop_fractions) == [0, 0, 0, 0.5, 0.5]


def test_loops_count_a_queue_in_and_out(through_platoon, tmp_path):
    def choose(now_s):
        return EAST_WEST if now_s >= 60 else NORTH_SOUTH

    _, features = record_features(
        through_platoon, tmp_path, build_settings(kind="loops"), 100, choose
    )
    # Until the first vehicle reaches the advance loop, after 16 s, the prior flow of 0.05/s holds.
    assert count_vehicles(features[6, EAST]) < 1
    assert features[29, EAST, QUEUED:ARRIVING].sum() == pytest.approx(5 + 16 * 0.05, abs=0.01)
    assert count_vehicles(features[-1, EAST]) < 0.1


@pytest.mark.parametrize("kind", ["loops", "zone"])
def test_fixed_sensors_do_not_distinguish_turns(kind, through_platoon, tmp_path):
    turning = write_scenario(tmp_path, format_platoon("CS"))
    settings = build_settings(kind=kind)
    through, left = (
        record_features(c, tmp_path, settings, 60)[1][-1, EAST] for c in (through_platoon, turning)
    )
    assert through[:, :WAIT] == pytest.approx(left[:, :WAIT], abs=0.02)
    assert through[0, :WAIT] == pytest.approx(through[2, :WAIT])


def test_a_zone_ends_at_its_range(through_platoon, tmp_path):
    """The vehicles stand 1, 8.5, 16, 23.5 and 31 m from the stop line."""
    _, features = record_features(
        through_platoon, tmp_path, build_settings(kind="zone", range_m=20), 60
    )
    assert count_vehicles(features[-1, EAST]) == pytest.approx(3)


def test_connected_vehicles_report_their_turn_and_the_rest_are_estimated(through_platoon, tmp_path):
    settings, counts = build_settings(kind="connected", connected_share=0.5), set()
    for seed in range(6):
        _, features = record_features(through_platoon, tmp_path, settings, 60, seed=seed)
        right, through = count_vehicles(features[-5:, 3:4]), count_vehicles(features[-5:, 4:5])
        assert (np.diff(right) > 0).all()
        assert through - right == pytest.approx(np.full(5, round(through[0] - right[0])), abs=1e-4)
        counts.add(round(through[0] - right[0]))
    assert len(counts) > 1
    assert counts <= set(range(6))


def test_a_baseline_receives_only_what_the_sensors_detect(through_platoon, tmp_path):
    class CountingController(SafeController):
        def choose(self, driver, sightings):
            self.count = sightings.rows["weight"][sightings.rows["movement"] // 3 == 1].sum()
            return np.array([NORTH_SOUTH])

    with open_sumo(through_platoon, tmp_path) as sumo:
        run_controller(
            sumo, controller := CountingController(build_settings(kind="zone", range_m=20)), 60
        )
    assert controller.count == pytest.approx(3)


def test_latency_delays_the_features(through_platoon, tmp_path):
    _, true_features = record_features(through_platoon, tmp_path, Settings(), 60)
    _, delayed = record_features(through_platoon, tmp_path, build_settings(latency_s=6), 60)
    assert delayed[3:, :, :NEAREST] == pytest.approx(true_features[:-3, :, :NEAREST], abs=1e-5)


def test_count_noise_has_the_configured_standard_deviation(tmp_path):
    config = write_scenario(tmp_path, format_platoon("CW", 15))
    settings = Settings(sensors={"count_noise": 3}, rules={"max_wait_s": 900})
    counts = record_features(config, tmp_path, settings, 700)[1][50:, 4, QUEUED:NEAREST].sum(axis=1)
    # The lane's error is divided among its three movements.
    assert (counts.mean(), counts.std()) == pytest.approx((15, 1), abs=0.2)


def test_an_action_takes_effect_after_the_actuation_delay(tmp_path):
    config = write_scenario(tmp_path, format_platoon("CW"), format_program() + LOG_STATES)
    settings = Settings(actuation={"delay_s": 10})
    record_features(
        config, tmp_path, settings, 60, lambda now_s: EAST_WEST if now_s >= 20 else NORTH_SOUTH
    )
    assert next(at_s for at_s, state in read_logged_states(tmp_path) if "y" in state) == 30


@pytest.mark.parametrize("fault", ["dead_share", "stuck_share"])
def test_failed_detectors_lose_trust(fault, cross, tmp_path):
    def get_trust_and_health(duration_s):
        settings = build_settings(kind="loops", fail_after_s=200, **{fault: 0.5}, fault_seed=1)
        driver, _ = record_features(
            cross, tmp_path, settings, duration_s, lambda now_s: now_s // 30 % 2
        )
        equipment = driver.signals.equipment
        detectors = np.concatenate([equipment.bars[0], equipment.loops[0]])
        return detectors["is_trusted"].tolist(), (detectors["fault"] == HEALTHY).tolist()

    assert all(get_trust_and_health(200)[0])
    trusted, healthy = get_trust_and_health(384)
    assert trusted == healthy
    assert 0 < sum(healthy) < len(healthy)


@pytest.mark.parametrize(
    "settings",
    [
        {"sensors": {"kind": "loops", "dead_share": 1}},
        {"sensors": {"kind": "loops", "stuck_share": 0.5, "fail_after_s": 100}},
        {"sensors": {"kind": "zone", "dead_share": 0.5, "latency_s": 60}},
        {"sensors": {"kind": "connected", "connected_share": 0.01}},
        {"sensors": {"missed_share": 1, "count_noise": 20}, "actuation": {"delay_s": 60}},
    ],
    ids=str,
)
def test_every_link_is_served_in_time_whatever_fails(settings, tmp_path, heuristic):
    """The policy would never leave a phase."""
    config = write_scenario(tmp_path, additional=format_program() + LOG_STATES)
    heuristic["head"][0] = 0
    heuristic["current"][0], heuristic["head"][0, 0], heuristic["score"][0] = 1000, 1, 30
    with open_sumo(config, tmp_path) as sumo:
        run_controller(
            sumo, Controller(heuristic, Settings(**settings, rules={"max_wait_s": 60})), 500
        )
    states = read_logged_states(tmp_path)
    assert not find_violations(
        states, [state for state, _ in PLAN], PLAN_YELLOW_S, PLAN_CLEARANCE_S
    )
    for link in range(12):
        reds_s = [
            end - start for colour, start, end in find_link_spans(states, link) if colour == "r"
        ]
        assert len(reds_s) > 3
        assert max(reds_s) <= 60


def test_loops_report_the_same_in_the_local_simulator_and_in_sumo(tmp_path, heuristic):
    """Driver noise is off, and the arrivals and actions are the same."""
    trips = {("NC", "CS"): 0.1, ("EC", "CW"): 0.1, ("far", "CE"): 0.08}
    config = write_scenario(tmp_path, PERFECT_DRIVER + format_flows(trips, 600, "perfect"))
    settings, sumo_features, local_features = (
        Settings(decision_interval_s=1, sensors={"kind": "loops"}),
        [],
        [],
    )
    with open_sumo(config, tmp_path) as sumo:
        controller = Controller(heuristic, settings)
        controller.attach(sumo)
        recorder = Recorder(sumo, controller.driver)
        for _ in range(600):
            recorder.record_step(controller.step())
            sumo_features.append(controller.driver.features[0].copy())
            sumo.simulationStep()
        regions, recording = controller.driver.regions, recorder.build_recording(1, True)
    simulator = LocalSimulator(regions, settings, 1)
    simulator.load_demand(
        build_demand([recording], regions, settings), np.zeros(1), np.random.default_rng(0)
    )
    simulator.state.queues["cursor"] = 0
    counts = recording.count_arrivals(regions[0].entry_count).astype(np.int8)
    for actions, arrivals in zip(recording.history["action"], counts[1:], strict=False):
        simulator.step(
            actions.astype(np.int64), simulator.zero_influence._replace(arrivals=arrivals)
        )
        local_features.append(simulator.features[0].copy())
    errors = np.abs(np.array(local_features) - sumo_features[1:])[..., QUEUED:NEAREST]
    assert errors.sum() < 0.03 * count_vehicles(np.array(sumo_features)).sum()


def test_too_many_faults_are_rejected():
    with pytest.raises(InputError, match="sensors: dead_share and stuck_share add up"):
        Settings.from_dict({"sensors": {"dead_share": 0.6, "stuck_share": 0.6}})
    with pytest.raises(InputError, match=r"It belongs in \[sensors\]"):
        Settings.from_dict({"dead_share": 0.6})
