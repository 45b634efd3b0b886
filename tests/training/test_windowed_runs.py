"""Tests of commands on a run whose recordings are windows of a scenario with a late peak."""

import numpy as np
import pytest
from crossroads import format_flows, open_sumo, write_run, write_scenario

from trafficmbrl import Planner, Settings, adapt, write_logs
from trafficmbrl.policies.phase_scorer import initialize_weights
from trafficmbrl.runs.files import MANIFEST
from trafficmbrl.runs.model_files import load_world_model, save_world_model
from trafficmbrl.runs.windows import dump_windows, load_windows
from trafficmbrl.storage import load_json, save_json
from trafficmbrl.sumo.jobs import FIRST_SUMO_SEED, EpisodeJob, start_episode, start_inspection
from trafficmbrl.sumo.windows import Peak, Window, choose_windows, find_step
from trafficmbrl.transfer.adaptation.target_data import estimate_from_logs
from trafficmbrl.transfer.adaptation.target_domain import TargetDomain
from trafficmbrl.transfer.calibration.demand import DEMAND
from trafficmbrl.transfer.logs.field import read_field_data

HEURISTIC = initialize_weights(np.random.default_rng(0))


def write_late_peak(directory, scale=1):
    """Write 200 vehicles an hour, with 1,000 an hour from 4,200 s to 5,400 s."""
    routes = "".join(
        f'<flow id="{origin}{begin_s}" from="{origin}" to="{destination}" begin="{begin_s}" '
        f'end="{end_s}" vehsPerHour="{scale * rate_per_h}" departSpeed="max"/>'
        for begin_s, end_s, rate_per_h in ((0, 4200, 100), (4200, 5400, 500), (5400, 6000, 100))
        for origin, destination in (("NC", "CS"), ("EC", "CW"))
    )
    return write_scenario(directory, routes, options={"end": 6000})


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return write_late_peak(tmp_path_factory.mktemp("late_peak"))


@pytest.fixture(scope="module")
def windows(config):
    return choose_windows(start_inspection(config, Settings()).result(), 1800)


@pytest.fixture(scope="module")
def run(config, windows):
    run = write_run(config.parent / "run", write_scenario(config.parent / "short"), HEURISTIC)
    model, manifest = load_world_model(run), load_json(run / MANIFEST)
    job = EpisodeJob(config, Settings(), FIRST_SUMO_SEED, HEURISTIC, records=True, windows=windows)
    model.recordings.clear()
    model.refit(start_episode(job).result().recording, np.random.default_rng(0), 1)
    save_world_model(run, model)
    save_json(run / MANIFEST, manifest | {"windows": dump_windows(manifest, [windows])})
    return run


def compute_demand_factor(findings):
    (total,) = (finding for finding in findings if finding.name == DEMAND and not finding.place)
    assert total.samples
    return total.estimate / total.before


def test_an_unchanged_target_has_the_demand_of_the_run(config, windows, run, tmp_path):
    result = adapt(run, tmp_path / "adapted", target=config, target_hours=0.5)
    assert compute_demand_factor(result.findings) == pytest.approx(1, abs=0.02)
    assert not result.comparisons
    assert load_windows(load_json(tmp_path / "adapted" / MANIFEST)) == [windows]


@pytest.mark.parametrize(("sensors", "lag_s"), [({}, 0), ({"kind": "loops"}, 30)])
def test_a_short_observation_is_of_the_peak(windows, run, tmp_path, sensors, lag_s):
    """A stop-line loop has not yet counted the vehicles that departed in the last `lag_s`."""
    source = load_world_model(run)
    source.settings = Settings.from_dict({"sensors": sensors})
    target_domain = TargetDomain(
        write_late_peak(tmp_path, 1.3), 0.25, source, FIRST_SUMO_SEED, windows
    )
    target_data = target_domain.collect_data(HEURISTIC, np.random.default_rng(0))
    assert target_domain.used_s == 900
    expected = 1.3 * (1 - lag_s / 900)
    assert compute_demand_factor(target_data.findings) == pytest.approx(expected, abs=0.05)


def test_logs_scale_each_window_by_the_factor_of_the_peak(windows, run, tmp_path):
    source = load_world_model(run)
    logs = write_logs(write_late_peak(tmp_path, 0.6), tmp_path / "log")
    field = read_field_data([logs.events], logs.detectors, source.regions)
    target_data = estimate_from_logs(source, field, np.random.default_rng(0), windows)
    assert compute_demand_factor(target_data.findings) == pytest.approx(0.6, abs=0.05)
    expected_count = 0.6 * len(source.recordings[-1].sources)
    assert len(target_data.recordings[-1].sources) == pytest.approx(expected_count, rel=0.08)


@pytest.mark.parametrize(
    ("time_s", "expected_step"), [(1000, 50), (5020, 360), (4800, 500), (5700, 450), (4400, 250)]
)
def test_a_time_maps_to_the_window_that_represents_it(time_s, expected_step):
    peak = Peak(duration_s=1300, remaining_s=0, recovery_ratio=0, fill_s=0, lead_s=500)
    windows = Window(1000, 1500, 100), Window(5000, 5500, 100, peak=peak)
    assert find_step(windows, time_s, 2) == expected_step


def test_the_planner_expects_the_demand_of_the_time_of_day(config, run, tmp_path):
    planner, recording = Planner(run), load_world_model(run).recordings[-1]
    with open_sumo(config, tmp_path) as sumo:
        planner.attach(sumo)
    for time_s, expected_per_h in ((1000, 200), (4500, 1000)):
        steps = [planner.find_recorded_step(time_s + offset_s) for offset_s in range(360)]
        count = np.isin(recording.sources["step"], steps).sum()
        assert 10 * count == pytest.approx(expected_per_h, rel=0.15)


def test_vehicles_without_a_tripinfo_device_are_counted(tmp_path):
    vehicle_type = '<vType id="t"><param key="has.tripinfo.device" value="false"/></vType>'
    routes = vehicle_type + format_flows({("NC", "CS"): 1}, end=10, vehicle_type="t")
    job = EpisodeJob(write_scenario(tmp_path, routes), Settings(), FIRST_SUMO_SEED, None)
    assert start_episode(job).result().vehicle_count == 10
