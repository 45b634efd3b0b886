"""Calibration recovers known driver parameters, and `adapt` writes a run for them."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from commands import COMMAND
from crossroads import TRIPS, format_flows, write_scenario

import trafficmbrl
from trafficmbrl import Controller, InputError, Settings, adapt, write_logs
from trafficmbrl.cli.adapt import format_summary
from trafficmbrl.evaluation.outputs import load_learning_curve
from trafficmbrl.models.physics.state import VEHICLE_TYPE
from trafficmbrl.runs.files import find_run_scenarios
from trafficmbrl.runs.model_files import load_world_model
from trafficmbrl.transfer.adaptation.adapt import load_source_run
from trafficmbrl.transfer.adaptation.target_data import estimate_from_logs
from trafficmbrl.transfer.adaptation.target_domain import TargetDomain
from trafficmbrl.transfer.calibration.demand import Stream, VehicleCount, select_usable_counts
from trafficmbrl.transfer.calibration.discharge import _fit_parameters
from trafficmbrl.transfer.calibration.drivers import adjust_vehicle_types, compute_median_driver
from trafficmbrl.transfer.logs.field import read_field_data

RUN = Path(__file__).parents[1] / "stored" / "0.1.0"
TRUE_DRIVER = {"accel": 1.5, "decel": 3.0, "headway_s": 1.6, "startup_delay_s": 0.75}
SLOW_VEHICLE_TYPE = '<vType id="slow" accel="1.5" decel="3" tau="1.6" startupDelay="0.75"/>'
LOG_ESTIMATED_PARAMETERS = ("accel", "headway_s", "startup_delay_s")
LOW_EAST_DEMAND = TRIPS | {("EC", "CW"): 0.02}


@pytest.fixture(scope="module")
def slow_scenario(tmp_path_factory):
    """Return two hours of the stored run's intersection, with slow drivers and low east demand."""
    routes = SLOW_VEHICLE_TYPE + format_flows(LOW_EAST_DEMAND, 7200, "slow")
    return write_scenario(tmp_path_factory.mktemp("slow"), routes, options={"end": 7200})


def assert_recovers_true_values(findings, driver, names):
    findings_by_name = {finding["name"]: finding for finding in findings}
    for name in names:
        assert findings_by_name[name]["has_changed"]
        assert findings_by_name[name]["estimate"] == pytest.approx(TRUE_DRIVER[name], rel=0.15)
        assert driver[name] == pytest.approx(findings_by_name[name]["estimate"], abs=0.001)
    (east,) = (finding for finding in findings if finding["place"] == "EC")
    assert east["estimate"] == pytest.approx(72, rel=0.35)


def convert_to_json(findings):
    return json.loads(json.dumps(list(map(vars, findings))))


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_an_hour_of_the_target_gives_a_run_for_its_drivers(slow_scenario, tmp_path):
    source_files, output_directory = read_files(RUN), tmp_path / "run"
    command = [
        COMMAND,
        "adapt",
        RUN,
        "--target",
        slow_scenario,
        "--out",
        output_directory,
        "--json",
    ]
    process = subprocess.run([*command, "--steps", "60000", "--workers", "1"], capture_output=True)
    assert process.returncode == 0, process.stderr
    result, model = json.loads(process.stdout), load_world_model(output_directory)
    assert_recovers_true_values(
        result["findings"], compute_median_driver(model.recordings), TRUE_DRIVER
    )
    assert (result["target_hours"], read_files(RUN)) == (1, source_files)
    assert result["decisions"] >= 60000
    (local,) = result["comparisons"]
    is_new = (
        Controller.load(output_directory).weights["score"] != Controller.load(RUN).weights["score"]
    )
    assert is_new.any() == result["is_adapted"] == (local["after"] < 0.98 * local["before"])
    assert find_run_scenarios(output_directory) == [slow_scenario]
    assert load_learning_curve("adapted", output_directory)
    trafficmbrl.vector_env(slow_scenario, 4, run=output_directory).reset(seed=0)


def test_logs_give_the_same_drivers_and_demand(slow_scenario, tmp_path):
    written = write_logs(slow_scenario, tmp_path / "logs", as_parquet=True)
    source = load_world_model(RUN)
    field_data = read_field_data([written.events], written.detectors, source.regions)
    data = estimate_from_logs(source, field_data, np.random.default_rng(0))
    driver = compute_median_driver(data.recordings)
    assert_recovers_true_values(convert_to_json(data.findings), driver, LOG_ESTIMATED_PARAMETERS)
    east_index = [approach.edge for approach in source.regions[0].approaches].index("EC")
    ten_minute_count = (data.recordings[-1].sources["entry"] == east_index).sum()
    assert ten_minute_count == pytest.approx(12, abs=5)


@pytest.mark.parametrize(("headway_s", "is_estimated"), [(1, False), (4.2, True)])
def test_a_headway_that_a_start_up_delay_hides_is_not_estimated(headway_s, is_estimated):
    def simulate_times_s(point, seed=0):
        """Return discharge times in which the longer of headway and delay sets a follower's gap."""
        accel, headway_s, delay_s = np.exp(point[0]), np.exp(point[1]), point[2]
        gap_s, span_s = max(0.85 * headway_s, delay_s + 0.4), accel**-0.5
        return np.array([3 * span_s + delay_s, gap_s, gap_s, gap_s, 1.8 * span_s, 1.4 * span_s])

    source_point, true_point = np.log([[2.6, 1, 1, 4.5], [1.5, headway_s, np.exp(2.5), 4.5]])
    point, errors = _fit_parameters(
        simulate_times_s,
        source_point,
        simulate_times_s(true_point) + 0.03,
        0.012 * simulate_times_s(true_point),
    )
    assert list(errors[:3] < 0.15) == [True, is_estimated, True]
    assert point[errors < 0.15] == pytest.approx(true_point[errors < 0.15], abs=0.1)


def test_a_target_with_loops_is_calibrated_from_their_logs(slow_scenario, heuristic):
    source = load_world_model(RUN)
    source.settings = Settings.from_dict({"sensors": {"kind": "loops"}})
    target = TargetDomain(slow_scenario, 2, source, 10**6)
    data = target.collect_data(heuristic, np.random.default_rng(0))
    assert (target.used_s, data.is_sensed) == (7200, False)
    driver = compute_median_driver(data.recordings)
    assert_recovers_true_values(convert_to_json(data.findings), driver, LOG_ESTIMATED_PARAMETERS)


def test_remaining_hours_are_used_for_evaluation_and_counted(cross, heuristic):
    target = TargetDomain(cross, 0.45, load_world_model(RUN), 10**6)  # 2.7 episodes
    target.collect_data(heuristic, np.random.default_rng(0))
    before_s, after_s = target.evaluate_policy(heuristic)
    assert (target.used_s, after_s) == (1200, before_s)


def assert_controller_is_unchanged(result):
    assert not any(finding.has_changed for finding in result.findings)
    actual, expected = Controller.load(result.run).weights, Controller.load(RUN).weights
    assert all((actual[name] == expected[name]).all() for name in expected)


def test_an_unchanged_target_keeps_the_controller(tmp_path):
    unchanged_scenario = write_scenario(tmp_path, format_flows(end=3600), options={"end": 3600})
    result = adapt(RUN, tmp_path / "run", target=unchanged_scenario)
    assert_controller_is_unchanged(result)
    assert None not in [finding.estimate for finding in result.findings]


def test_insufficient_data_keeps_the_controller_and_is_reported(slow_scenario, tmp_path):
    rows = ["signal,time,code,param", "C,2024-04-15 12:00:00.1,1,2", "C,2024-04-15 12:00:03,82,1"]
    (tmp_path / "log.csv").write_text("\n".join(rows))
    (tmp_path / "table.csv").write_text("signal,detector,lane,phase\nC,1,NC_0,2")
    logs = {"logs": tmp_path / "log.csv", "detectors": tmp_path / "table.csv"}
    for name, arguments in {
        "a": logs,
        "b": {"target": slow_scenario, "target_hours": 0.02},
    }.items():
        assert_controller_is_unchanged(result := adapt(RUN, tmp_path / name, **arguments))
        assert (
            "\n".join(format_summary(result)).count("too little data") == len(result.findings) >= 5
        )
        assert result.target_hours <= 0.02


def test_a_saturated_count_can_only_raise_the_demand():
    recordings, north = load_world_model(RUN).recordings, Stream(0, 0, (0, 1, 2))
    for vehicle_count, is_lower_bound, is_used in [
        (10, False, True),
        (10, True, False),
        (900, True, True),
    ]:
        assert (
            bool(
                select_usable_counts(
                    {north: VehicleCount(vehicle_count, 1, is_lower_bound)}, recordings
                )
            )
            == is_used
        )


def test_a_lower_median_acceleration_leaves_slower_vehicle_types_unchanged():
    vehicle_types = np.zeros(3, VEHICLE_TYPE)
    vehicle_types["accel"] = 3.0, 2.0, 0.8
    adjusted = adjust_vehicle_types(vehicle_types, {"accel": 2.0}, {"accel": 1.0})
    assert adjusted["accel"] == pytest.approx([1.5, 1.0, 0.8])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either a target or logs"),
        ({"logs": ["a.csv"]}, "table of their detectors"),
        ({"logs": ["a.csv"], "detectors": "b.csv", "target_hours": 1}, "no target hours"),
        ({"logs": ["a.csv"], "detectors": "b.csv"}, "b.csv: No such file"),
        ({"target": "cologne1", "target_hours": 0}, "target hours must be between"),
        ({"target": "cologne1"}, "other signals or lanes"),
    ],
)
def test_invalid_arguments_are_reported_and_create_no_directory(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        adapt(RUN, tmp_path / "run", **arguments)
    assert not (tmp_path / "run").exists()


def test_nothing_is_written_into_the_source(cross, tmp_path):
    source = shutil.copytree(RUN, tmp_path / "source")
    for out in (source, source / "adapted"):
        with pytest.raises(InputError, match="never changed"):
            adapt(source, out, target=cross)


def test_a_settings_file_keeps_the_rules_that_it_does_not_set(tmp_path):
    source = shutil.copytree(RUN, tmp_path / "source")
    strict = Settings(rules={"min_green_s": 9}, signals={"C": {"max_wait_s": 90}})
    Controller(Controller.load(RUN).weights, strict).save(source / "controller.safetensors")
    (tmp_path / "loops.toml").write_text("[sensors]\nkind = 'loops'")
    settings = load_source_run(source, tmp_path / "loops.toml")[1].settings
    rules = settings.get_signal_rules("C")
    assert (settings.sensors.kind, rules.min_green_s, rules.max_wait_s) == ("loops", 9, 90)
    Controller(None, strict).save(source / "controller.safetensors")
    with pytest.raises(InputError, match="leaves signals to their plan"):
        load_source_run(source)


def test_half_second_steps_show_no_false_change_in_the_drivers(heuristic, tmp_path):
    unchanged_scenario = write_scenario(
        tmp_path, format_flows(end=1800), options={"end": 1800, "step-length": 0.5}
    )
    data = TargetDomain(unchanged_scenario, 0.5, load_world_model(RUN), 10**6).collect_data(
        heuristic, np.random.default_rng(0)
    )
    assert not any(
        finding.has_changed for finding in data.findings if finding.name in ("decel", "headway_s")
    )
