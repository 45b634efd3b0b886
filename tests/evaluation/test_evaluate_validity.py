"""`evaluate` reuses no stale episode, counts every vehicle, and states what limits its results."""

import csv
import shutil
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from crossroads import format_flows, write_scenario

import trafficmbrl
from trafficmbrl import Controller, InputError, Settings
from trafficmbrl.cli.arguments import pack_number_lists
from trafficmbrl.cli.main import app
from trafficmbrl.evaluation import episodes, tuning
from trafficmbrl.evaluation.comparing import ControllerEpisodes, compare_controllers
from trafficmbrl.evaluation.controller_specs import (
    BASELINES,
    ControllerSpec,
    build_controller_specs,
)
from trafficmbrl.results.evaluation import METRICS
from trafficmbrl.sumo.jobs import start_inspection, start_measured_episode
from trafficmbrl.sumo.measuring.records import ControllerFactory, MeasuredEpisode, MeasuredJob

CASES = Path(__file__).parents[1] / "cases"
WALKABLE = ("--sidewalks.guess", "--crossings.guess")
PEOPLE = (
    '<personFlow id="p" begin="0" end="100" period="10" departPos="280">'
    '<walk from="NC" to="CS"/></personFlow>'
)
BUSES = (
    '<flow id="b" type="bus" line="1" from="EC" to="CW" begin="0" end="100" period="20">{}</flow>'
)


@pytest.fixture
def executed_requests(monkeypatch):
    """Run episodes in SUMO sequentially, without Ray, and list the requests that ran."""
    requests = []

    def run_tasks(cluster, function, arguments, workers):
        for index, (request, archive) in enumerate(arguments):
            requests.append(request)
            yield index, function(request, archive)

    monkeypatch.setattr(episodes, "run_tasks", run_tasks)
    cluster = SimpleNamespace(is_local=True)
    monkeypatch.setattr(episodes, "open_cluster", lambda address: nullcontext(cluster))
    return requests


def evaluate_case(config, output_directory, **options):
    options = {"seeds": [1], "baselines": []} | options
    (case,) = trafficmbrl.evaluate(config, output_directory, **options).cases
    return case, {outcome.controller: outcome for outcome in case.outcomes}


def test_changed_inputs_give_new_results(tmp_path, executed_requests):
    source = shutil.copytree(CASES / "stale_evaluation", tmp_path / "source")

    def compute_delays_s():
        controllers = [f"{source}/mine.py:Cycle"]
        _, outcomes = evaluate_case(
            source / "stale.sumocfg", tmp_path / "out", controllers=controllers
        )
        return [outcomes[name].measures["delay_s"].mean for name in ("plan", "Cycle")]

    first = compute_delays_s()
    (source / "hold.txt").write_text("25")
    second = compute_delays_s()
    assert [request.spec.name for request in executed_requests] == ["plan", "Cycle", "Cycle"]
    assert (second[0] == first[0], second[1] == first[1]) == (True, False)
    (source / "speeds.xml").write_text('<vss><step time="0" speed="4"/></vss>')
    assert not set(compute_delays_s()) & set(second)


def test_an_episode_is_not_cached_if_its_inputs_changed_meanwhile(tmp_path, executed_requests):
    source = shutil.copytree(CASES / "stale_evaluation", tmp_path / "source")

    def edit_input(fraction, status):
        (source / "speeds.xml").write_text('<vss><step time="0" speed="4"/></vss>')

    evaluate_case(source / "stale.sumocfg", tmp_path / "out", on_progress=edit_input)
    assert not list((tmp_path / "out" / "episodes").iterdir())


def test_a_gridlock_is_named_also_from_the_cache_until_sumo_changes(
    tmp_path, executed_requests, monkeypatch
):
    config = CASES / "gridlock" / "short_edge.sumocfg"
    case, outcomes = evaluate_case(config, tmp_path)
    assert "plan gridlocked in 1 of 1 episodes (seed 1)" in case.verdict[-1]
    assert case.verdict[-1].endswith("at junction 4.")
    with (tmp_path / "results.csv").open() as file:
        assert [row["gridlocked_junctions"] for row in csv.DictReader(file)] == ["4"]
    assert evaluate_case(config, tmp_path)[1]["plan"].gridlocks == outcomes["plan"].gridlocks
    assert len(executed_requests) == 1
    monkeypatch.setattr(episodes, "version", lambda package: "99")
    uncached = episodes.compute_software_digest.__wrapped__
    monkeypatch.setattr(episodes, "compute_software_digest", uncached)
    evaluate_case(config, tmp_path)
    assert len(executed_requests) == 2


def test_a_kept_plan_teleports_and_a_removed_vehicle_are_stated(tmp_path, executed_requests):
    config = write_scenario(tmp_path / "in", options={"time-to-teleport": "0:01:30", "end": 100})
    Controller(None, Settings()).save(tmp_path / "run")
    (tmp_path / "own.py").write_text(
        "class Scaler:\n"
        "    def __init__(self, settings): pass\n"
        "    def attach(self, sumo): sumo.simulation.setScale(0.5)\n"
        "    def step(self): pass\n"
    )
    options = {"runs": tmp_path / "run", "controllers": f"{tmp_path}/own.py:Scaler"}
    case, outcomes = evaluate_case(config, tmp_path / "out", **options)
    counts = [int(outcomes[name].measures["vehicles"].mean) for name in ("Scaler", "plan")]
    assert outcomes["Scaler"].vehicle_count_mismatches == {1: tuple(counts)}
    assert not outcomes["run"].vehicle_count_mismatches
    verdict = " ".join(case.verdict)
    assert f"Scaler differs from the plan's: {counts[0]} against {counts[1]} on seed 1" in verdict
    assert outcomes["Scaler"].measures["delay_s"].mean < outcomes["plan"].measures["delay_s"].mean
    assert (case.best, case.rival) == ("plan", "run")
    assert verdict.startswith("Of the controllers with the plan's vehicle count, plan has")
    assert "run kept the plan" in verdict
    assert "after a halt of 90 s" in case.describe_teleports()


def test_scales_apply_to_calibrators(tmp_path, executed_requests):
    flow = '<flow begin="0" end="200" route="{}" vehsPerHour="180" speed="13"/>'
    additional = (
        '<route id="r" edges="NC CS"/><route id="q" edges="WC CE"/>'
        f'<calibrator id="c" edge="NC" pos="10">{flow.format("r")}</calibrator>'
        '<calibrator id="d" edge="WC" pos="10" file="flows.xml"/>'
    )
    config = write_scenario(tmp_path / "in", "", additional, {"end": 200})
    config.with_name("flows.xml").write_text(f"<additional>{flow.format('q')}</additional>")
    cases = trafficmbrl.evaluate(config, tmp_path / "out", seeds=[1], baselines=[], scales=[1, 0.5])
    counts = [case.outcomes[0].measures["vehicles"].mean for case in cases.cases]
    assert counts == [20, 10]


def measure_plan(directory, options=None, type_parameter="", vehicle_parameter=""):
    routes = f'<vType id="bus" vClass="bus">{type_parameter}</vType>{format_flows(end=100)}{PEOPLE}'
    options = {"end": 120, "device.rerouting.probability": 0.5} | (options or {})
    routes += BUSES.format(vehicle_parameter)
    config = write_scenario(directory, routes, "", options, netconvert=WALKABLE)
    info = start_inspection(config, Settings()).result()
    control = ControllerFactory(programs="<additional/>")
    job = MeasuredJob(config, Settings(), control, 1, 120, info.signals, info.regions)
    job = replace(job, additional_files=info.routing["additional-files"])
    result = start_measured_episode(job).result()
    return result.measures, result.by_movement


@pytest.fixture(scope="module")
def unsampled(tmp_path_factory):
    measures, by_movement = measure_plan(tmp_path_factory.mktemp("unsampled"))
    assert min(measures[name] for name in ("bus_delay_s", "pedestrian_delay_s", "fuel_kg")) > 0
    return measures, by_movement


@pytest.mark.parametrize(
    "changes",
    [
        {"options": {"device.tripinfo.probability": 0.1, "remote-port": 8813, "num-clients": 2}},
        {
            "options": {
                "device.tripinfo.explicit": "b.0",
                "device.vehroute.probability": 0.1,
                "device.emissions.explicit": "b.0",
                "personinfo-output": "people.xml",
                "vehroute-output.skip-ptlines": "true",
                "vehroute-output.dua": "true",
                "emissions.volumetric-fuel": "true",
                "precision": 0,
            }
        },
        {"options": {"device.tripinfo.deterministic": "true", "device.tripinfo.probability": 0.5}},
        {
            "type_parameter": '<param key="device.tripinfo.probability" value="0"/>'
            '<param key="has.emissions.device" value="false"/>'
        },
        {
            "vehicle_parameter": '<param key="has.tripinfo.device" value="false"/>'
            "<param value='false' key='has.vehroute.device'/>"
        },
    ],
    ids=["sample and port", "outputs", "deterministic", "type", "vehicle"],
)
def test_a_scenario_cannot_exclude_vehicles_from_the_measures(tmp_path, unsampled, changes):
    assert measure_plan(tmp_path, **changes) == unsampled


@pytest.mark.parametrize(
    ("settings", "expected_s"),
    [(None, 5), (Settings(rules={"min_green_s": 8}), 5), (Settings(decision_interval_s=2), 2)],
)
def test_baselines_take_the_runs_decision_interval(tmp_path, heuristic, settings, expected_s):
    Controller(heuristic, Settings(decision_interval_s=5)).save(tmp_path / "run")
    _, baseline, _ = build_controller_specs([tmp_path / "run"], ["sotl"], [], settings)
    assert baseline.settings.decision_interval_s == expected_s


def test_an_inherited_decision_interval_leaves_the_stored_request_unchanged(
    tmp_path, executed_requests
):
    config = write_scenario(tmp_path / "in", options={"end": 30})
    Controller(None, Settings(decision_interval_s=5)).save(tmp_path / "run")
    evaluate_case(config, tmp_path / "out")
    _, outcomes = evaluate_case(config, tmp_path / "out", runs=tmp_path / "run")
    assert set(outcomes) == {"plan", "run"}


def test_baselines_are_tuned_on_a_late_peak(tmp_path, executed_requests, monkeypatch):
    """Short greens suit the light demand at the start, but can't serve the peak."""
    demand = {"light": (0, 3000, 0.01), "peak": (3000, 3600, 0.2)}
    routes = "".join(
        f'<flow id="{name}{start}" from="{start}" to="{end}" begin="{begin_s}" end="{end_s}" '
        f'probability="{probability}"/>'
        for name, (begin_s, end_s, probability) in demand.items()
        for start, end in (("NC", "CS"), ("EC", "CW"))
    )
    config = write_scenario(tmp_path / "in", routes, options={"end": 3600})
    monkeypatch.setattr(tuning, "_SIGNAL_SECONDS", 1300)
    monkeypatch.setitem(BASELINES, "actuated", {"max_green_s": (5, 50)})
    _, outcomes = evaluate_case(config, tmp_path / "out", baselines=["actuated"])
    windows = {request.window for request in executed_requests if request.window}
    assert any(window.start_s >= 2700 and window.weight > 0.5 for window in windows)
    assert sum(window.simulated_s for window in windows) <= 1300
    assert outcomes["actuated"].parameters == {"max_green_s": 50}


def make_controller_episodes(name, kind, sensing=None, **measures):
    episode = MeasuredEpisode(dict.fromkeys(METRICS, 0) | measures, {}, sensing=sensing or {})
    return ControllerEpisodes(ControllerSpec(name, kind, Settings()), {}, {1: episode})


def test_the_summary_states_worse_off_road_users_and_unequal_sensing():
    controllers = [
        make_controller_episodes("plan", "plan", delay_s=40, bus_delay_s=30, pedestrian_delay_s=20),
        make_controller_episodes(
            "sotl", "baseline", {"decision_interval_s": 2}, delay_s=20, pedestrian_delay_s=50
        ),
        make_controller_episodes(
            "ours", "run", {"decision_interval_s": 5}, delay_s=25, bus_delay_s=45
        ),
    ]
    assert [
        line.partition(" Against")[0]
        for line in compare_controllers("x", 1, controllers, []).verdict[3:]
    ] == [
        "Pedestrians are worse off under sotl, with 50.0 s of delay.",
        "Buses are worse off under ours, with 45.0 s of delay.",
        "This is not like for like: ours and sotl differ in decision_interval_s.",
    ]


@pytest.mark.parametrize(
    "options",
    [{"seeds": range(10**12)}, {"scales": count(1)}, {"seeds": range(4000), "scales": [1, 2, 3]}],
)
def test_an_oversized_request_is_rejected_before_any_file_is_read(tmp_path, options):
    missing = {"runs": "missing", "controllers": "missing.py:Missing"}
    with pytest.raises(InputError, match="the limit is 100,000"):
        trafficmbrl.evaluate("missing.sumocfg", tmp_path / "out", **missing, **options)


def test_packed_number_lists_parse_to_the_same_values():
    seeds = [str(seed) for seed in range(150)]
    arguments = ["evaluate", "a", "--seeds", *seeds, "--scales", "1", "0.5", "--out", "b"]
    packed = pack_number_lists(arguments)
    assert len(packed) == 9
    assert app.parse_args(packed)[1].arguments == app.parse_args(arguments)[1].arguments
