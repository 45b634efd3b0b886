"""Tests of `evaluate`, with real Ray and real SUMO."""

import csv
import json
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import numpy as np
import pytest
from crossroads import PLAN, TRIPS, format_flows, format_program, write_arterial, write_scenario

import trafficmbrl
from trafficmbrl import Controller, InputError, Settings
from trafficmbrl.evaluation.comparing import (
    ControllerEpisodes,
    compare_controllers,
    compute_paired_difference,
    estimate_mean,
)
from trafficmbrl.evaluation.controller_specs import (
    BASELINES,
    ControllerSpec,
    build_controller_specs,
)
from trafficmbrl.evaluation.episodes import EpisodeRequest, build_job
from trafficmbrl.evaluation.prepared_scenario import prepare_scenario
from trafficmbrl.evaluation.tuning import tune_baselines
from trafficmbrl.policies.phase_scorer import initialize_weights
from trafficmbrl.results.evaluation import METRICS, get_level_of_service
from trafficmbrl.scenario.catalogue import compute_scenario_digest
from trafficmbrl.scenario.programs import run_program
from trafficmbrl.sumo.jobs import start_inspection, start_measured_episode
from trafficmbrl.sumo.measuring.audit import STARVED
from trafficmbrl.sumo.measuring.records import MeasuredEpisode

COMMAND = str(Path(sys.executable).with_name("trafficmbrl"))
RECKLESS_SOURCE = '''
from pathlib import Path

class Reckless:
    """Cuts greens short with no yellow, shows everyone green, and then starves the side road."""

    def __init__(self, settings):
        self.states = {10: "rrrGGgrrrGGg", 12: "G" * 12, 14: "GGgrrrGGgrrr"}

    def attach(self, sumo):
        self.sumo = sumo
        if sumo.simulation.getOption("seed") == "2" and Path(__file__).with_name("broken").exists():
            raise RuntimeError("out of order")

    def step(self):
        if state := self.states.get(self.sumo.simulation.getTime()):
            self.sumo.trafficlight.setRedYellowGreenState("C", state)
'''
FAULTY_SOURCE = """class Faulty:
    def __init__(self, settings):
        pass

    def attach(self, sumo):
        self.sumo = sumo

    def step(self):
        if self.sumo.simulation.getTime() == 7:
            {}
"""


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    """Evaluate with more demand than can be inserted, and a run named like a formula."""
    directory = tmp_path_factory.mktemp("evaluated")
    config = write_scenario(directory / "in", format_flows(TRIPS | {("EC", "CW"): 0.6}))
    run = directory / "=run.safetensors"
    Controller(initialize_weights(np.random.default_rng(0)), Settings()).save(run)
    (directory / "own.py").write_text(RECKLESS_SOURCE)
    (directory / "broken").touch()
    command = [
        COMMAND,
        "evaluate",
        config,
        "--run",
        run,
        "--seeds",
        "1",
        "2",
        "--out",
        directory / "out",
    ]
    command += ["--controller", f"{directory}/own.py:Reckless", "--baselines", "plan"]
    process = subprocess.run(command, capture_output=True, text=True)
    rows = {
        (row["controller"], row["seed"]): row for row in read_csv(directory / "out" / "results.csv")
    }
    (case,) = json.loads((directory / "out" / "results.json").read_text())["cases"]
    outcomes = {outcome["controller"]: outcome for outcome in case["outcomes"]}
    fields = {"directory": directory, "config": config, "run": run, "process": process}
    return SimpleNamespace(**fields, rows=rows, case=case, outcomes=outcomes)


def test_the_plans_measures_are_those_of_the_sumo_program(evaluated, tmp_path):
    options = {"configuration-file": evaluated.config, "seed": 2, "time-to-teleport": -1}
    options |= {"tripinfo-output": "trips.xml", "tripinfo-output.write-unfinished": True}
    run_program("sumo", options | {"tripinfo-output.write-undeparted": True}, tmp_path, "test")
    trips = [trip.attrib for trip in ET.parse(tmp_path / "trips.xml").getroot()]
    assert any(float(trip["depart"]) < 0 for trip in trips)
    row = evaluated.rows["plan", "2"]
    delay_s = fmean(float(trip["timeLoss"]) + float(trip["departDelay"]) for trip in trips)
    assert float(row["delay_s"]) == pytest.approx(delay_s, abs=1e-3)
    assert int(row["arrived"]) == sum(float(trip["arrival"]) >= 0 for trip in trips)
    assert float(row["co2_kg"]) / float(row["fuel_kg"]) == pytest.approx(3.1, abs=0.1)
    assert (row["timing_violations"], row["bus_delay_s"]) == ("0", "")


def test_a_failed_episode_is_named_and_loses_no_other(evaluated):
    assert (evaluated.process.returncode, "Traceback" in evaluated.process.stderr) == (1, False)
    assert [key for key, row in evaluated.rows.items() if row["status"] != "ok"] == [
        ("Reckless", "2")
    ]
    assert "out of order" in evaluated.rows["Reckless", "2"]["error"]
    assert "Reckless failed on seed 2. Its figures leave those out" in evaluated.process.stdout
    assert (evaluated.case["best"], evaluated.case["rival"]) == ("=run", "plan")


def test_each_kind_of_violation_is_counted(evaluated):
    violations = evaluated.outcomes["Reckless"]["violations"]
    assert violations.pop(STARVED) >= 2
    assert violations == {
        "conflicting greens": 1,
        "short green": 1,
        "short yellow": 2,
        "short clearance": 1,
        "short all-red": 1,
        "short intergreen": 1,
        "protected turn ends without yellow": 1,
    }
    assert evaluated.outcomes["=run"]["violations"] == {}


def test_violations_name_their_signal(evaluated):
    rows = {row["controller"]: row for row in read_csv(evaluated.directory / "out" / "signals.csv")}
    total = float(evaluated.rows["Reckless", "1"]["timing_violations"])
    assert (rows["Reckless"]["signal"], float(rows["Reckless"]["timing_violations"])) == (
        "C",
        total,
    )
    assert "short green; short intergreen; short yellow" in rows["Reckless"]["violation_kinds"]
    assert float(rows["plan"]["timing_violations"]) == 0
    assert "At C, " in (evaluated.directory / "out" / "report.html").read_text("utf-8")


def test_turns_are_named_by_approach_and_direction(evaluated):
    turns = evaluated.outcomes["plan"]["movements"]
    directions = {(turn["from_edge"], turn["to_edge"]): turn["direction"] for turn in turns}
    assert [
        directions[turn] for turn in (("NC", "CE"), ("SC", "CE"), ("EC", "CW"), ("WC", "CN"))
    ] == [
        "from the north, left",
        "from the south, right",
        "from the east, through",
        "from the west, left",
    ]


def test_names_are_escaped_for_spreadsheets(evaluated):
    for table in ("results", "signals", "movements"):
        names = {
            row["controller"] for row in read_csv(evaluated.directory / "out" / f"{table}.csv")
        }
        assert names == {"plan", "'=run", "Reckless"}


def test_the_same_command_runs_only_what_is_missing(evaluated, tmp_path):
    out = Path(shutil.copytree(evaluated.directory / "out", tmp_path / "out"))
    modification_times = {path: path.stat().st_mtime_ns for path in (out / "episodes").iterdir()}
    (evaluated.directory / "broken").unlink()
    arguments = {"runs": evaluated.run, "controllers": [f"{evaluated.directory}/own.py:Reckless"]}
    evaluation = trafficmbrl.evaluate(
        evaluated.config, out, seeds=[1, 2], baselines=[], **arguments
    )
    assert (
        evaluation.failed_episodes,
        len(modification_times),
        len(list((out / "episodes").iterdir())),
    ) == (0, 4, 4)
    assert all(
        path.stat().st_mtime_ns == modified_ns for path, modified_ns in modification_times.items()
    )
    with pytest.raises(InputError, match="other seeds"):
        trafficmbrl.evaluate(evaluated.config, out, seeds=[1], baselines=[], **arguments)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"seeds": [1_000_001]}, "train and validate"),
        ({"scales": [0]}, "over 0"),
        ({"scales": [float("nan")]}, "over 0"),
        ({"baselines": ["maxpressure"]}, "Did you mean max-pressure"),
        ({"controllers": ["mine.py"]}, "FILE.py:NAME"),
        ({"seeds": 1_000_001}, "train and validate"),
        ({"scales": 0}, "over 0"),
        ({"baselines": "maxpressure"}, "Did you mean max-pressure"),
        ({"controllers": "nowhere.py:Mine"}, "no such file"),
        ({"controllers": ["nowhere.py:Mine"]}, "no such file"),
        ({"controllers": [f"{__file__}:Nobody"]}, "defines no Nobody"),
        ({"controllers": ["pathlib:Path"]}, "no controller can be made"),
        ({"runs": [__file__]}, "can't be read as a controller"),
    ],
)
def test_a_bad_request_creates_no_output_directory(cross, tmp_path, arguments, cause):
    with pytest.raises(InputError, match=cause):
        trafficmbrl.evaluate(cross, tmp_path / "out", **arguments)
    assert not (tmp_path / "out").exists()


def test_designs_and_scales_are_compared(cross, tmp_path):
    light = write_scenario(tmp_path / "light", format_flows({("NC", "CS"): 0.05}))
    unsignalled = write_scenario(tmp_path / "priority", additional="", kind="priority")
    evaluation = trafficmbrl.evaluate(
        [cross, light, unsignalled], tmp_path / "out", seeds=[1], scales=[1, 2], baselines=[]
    )
    assert [(case.scenario, case.scale) for case in evaluation.cases][1:3] == [
        ("cross", 2),
        ("light/cross", 1),
    ]
    means = [{k: v.mean for k, v in case.outcomes[0].measures.items()} for case in evaluation.cases]
    assert means[1]["vehicles"] == pytest.approx(2 * means[0]["vehicles"], rel=0.2)
    assert evaluation.designs[0].change_s.mean == pytest.approx(
        means[2]["delay_s"] - means[0]["delay_s"]
    )
    assert "no signal to control" in evaluation.cases[-1].verdict[-1]
    # All of its delay is at its one turn, except for the time lost to dawdling on the exit edge.
    (turn,) = evaluation.cases[2].outcomes[0].movements
    assert (turn.signal, turn.from_edge, turn.to_edge) == ("C", "NC", "CS")
    assert turn.delay_s == pytest.approx(means[2]["delay_s"] - 1.5, abs=1.5)


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    directory = tmp_path_factory.mktemp("arterial")
    config = write_arterial(directory, 3, 150)
    info = start_inspection(config, Settings()).result()
    return prepare_scenario(
        "arterial", config, compute_scenario_digest(config), info, directory / "routes.xml"
    )


def test_the_corridor_is_the_arterial(scenario):
    assert np.diff([signal.at_m for signal in scenario.geometry.corridor]) == pytest.approx(
        [150] * 2, abs=2
    )


def measure_controller(scenario, name):
    spec = build_controller_specs([], [name], [], None)[-1]
    initial_parameters = {parameter: values[0] for parameter, values in spec.search_space.items()}
    return start_measured_episode(
        build_job(EpisodeRequest(scenario, spec, initial_parameters, 1, 1))
    ).result()


@pytest.fixture(scope="module")
def plan_delay_s(scenario):
    return measure_controller(scenario, "plan").measures["delay_s"]


@pytest.mark.parametrize("name", BASELINES)
def test_each_baseline_is_legal_and_beats_an_even_split(scenario, plan_delay_s, name):
    result = measure_controller(scenario, name)
    assert result.violations == {}
    assert result.measures["delay_s"] < 0.9 * plan_delay_s


def test_webster_keeps_the_plans_transitions_and_shares_one_cycle(scenario, cross, tmp_path):
    def build_programs(scenario):
        spec = build_controller_specs([], ["webster"], [], None)[-1]
        parameters = {"nominal_cycle_s": 60, "headway_s": 2, "minor_stage_s": 10}
        return ET.fromstring(
            build_job(EpisodeRequest(scenario, spec, parameters, 1, 1)).control.programs
        )

    logics = build_programs(scenario)
    assert len({sum(float(phase.get("duration")) for phase in logic) for logic in logics}) == 1
    assert len({logic.get("offset") for logic in logics}) == 3
    info = start_inspection(cross, Settings()).result()
    (logic,) = build_programs(prepare_scenario("cross", cross, "", info, tmp_path / "routes.xml"))
    stages = [(phase.get("state"), float(phase.get("duration"))) for phase in logic]
    assert [s for s in stages if "G" not in s[0]] == [s for s in PLAN if "G" not in s[0]]


def test_tuning_combines_the_best_values_and_avoids_starvation(scenario):
    class FakeRunner:
        """Delay falls with `hold_s` and is minimal at `range_m` 100. `hold_s` 20 starves."""

        def run(self, requests, stage):
            assert all(request.seed >= 1_000_000 for request in requests)
            return [self.make_result(**request.parameters) for request in requests]

        def make_result(self, hold_s, range_m, downstream_weight):
            delay_s = 100 - hold_s + abs(range_m - 100)
            starved = {STARVED: 1} if hold_s == 20 else {}
            return (
                MeasuredEpisode({"delay_s": delay_s}, starved) if downstream_weight else "crashed"
            )

    task = scenario, build_controller_specs([], ["max-pressure"], [], None)[-1], 1
    assert tune_baselines([task], FakeRunner()) == [
        {"hold_s": 10, "range_m": 100, "downstream_weight": 0.5}
    ]


def test_intervals_are_students_and_paired():
    assert vars(estimate_mean([1, 2, 3])) == pytest.approx(
        {"mean": 2, "low": -0.484, "high": 4.484}, abs=1e-3
    )
    change = compute_paired_difference({1: 11, 2: 52, 3: 91.5, 4: 0}, {1: 10, 2: 51, 3: 90})
    assert (change.mean, change.is_insignificant) == (pytest.approx(7 / 6), False)
    assert estimate_mean([1, 2, 3]).is_insignificant
    assert estimate_mean([5]).is_insignificant
    assert "".join(map(get_level_of_service, (10, 10.1, 35, 55, 80, 81))) == "ABCDEF"


def test_a_scenarios_digest_follows_the_files_that_it_includes(tmp_path):
    config = write_scenario(tmp_path, additional='<include href="inner.xml"/>')
    digests = set()
    for text in ("<additional/>", '<additional><include href="inner.xml"/></additional>'):
        (tmp_path / "inner.xml").write_text(text)
        digests.add(compute_scenario_digest(config))
    assert len(digests) == 2


def prepare_crossroads(config, settings=None):
    info = start_inspection(config, settings or Settings()).result()
    return prepare_scenario("cross", config, "", info, config.with_name("routed.xml"))


@pytest.mark.parametrize(
    "routes",
    [
        '<trip id="v" depart="0" from="NC" to="CS"><stop busStop="halt" duration="60"/></trip>',
        '<vType id="bike" vClass="bicycle"/>'
        '<trip id="v" type="bike" depart="20" from="NC" to="CS"/>',
        '<trip id="v" depart="triggered" from="NC" to="CS"/><person id="p" depart="30">'
        '<ride from="NC" to="CS" lines="v"/></person>',
        '<flow id="f" from="NC" to="CS" begin="0" end="600" period="1"/>',
    ],
    ids=["a stop", "a slow vehicle", "a triggered one", "a jam at the entry"],
)
def test_a_signal_gets_all_of_the_delay_that_it_causes_and_no_more(tmp_path, routes):
    stop = '<busStop id="halt" lane="NC_0" startPos="100" endPos="130"/>'
    result = measure_controller(
        prepare_crossroads(write_scenario(tmp_path, routes, format_program() + stop)), "plan"
    )
    (signal,) = result.by_signal
    assert signal["vehicles"] == result.measures["vehicles"]
    assert signal["delay_s"] == pytest.approx(result.measures["delay_s"], abs=6)


@pytest.mark.parametrize(
    ("state", "violation"), [("O" * 12, "conflicting greens"), ("GGgyyyGGgyyy", STARVED)]
)
def test_a_dark_signal_or_an_endless_yellow_is_a_violation(tmp_path, state, violation):
    (tmp_path / "own.py").write_text(
        RECKLESS_SOURCE.replace('14: "GGgrrrGGgrrr"', f'14: "{state}"')
    )
    spec = build_controller_specs([], [], [f"{tmp_path}/own.py:Reckless"], None)[-1]
    job = build_job(
        EpisodeRequest(prepare_crossroads(write_scenario(tmp_path / "in")), spec, {}, 1, 1)
    )
    assert start_measured_episode(job).result().violations[violation] >= 2


@pytest.mark.parametrize(
    ("reference", "statement", "expected"),
    [
        ("{}/faulty.py:Faulty", "1 / 0", "ZeroDivisionError: division by zero"),
        ("faulty:Faulty", "raise SystemExit(3)", "SystemExit: 3"),
    ],
)
def test_a_controller_that_crashes_is_reported_in_one_line(
    tmp_path, monkeypatch, reference, statement, expected
):
    (tmp_path / "faulty.py").write_text(FAULTY_SOURCE.format(statement))
    monkeypatch.syspath_prepend(tmp_path)
    config = write_scenario(tmp_path / "in")
    spec = build_controller_specs([], [], [reference.format(tmp_path)], None)[-1]
    with pytest.raises(InputError) as failure:
        start_measured_episode(
            build_job(EpisodeRequest(prepare_crossroads(config), spec, {}, 1, 1))
        ).result()
    location = "after 7 s (faulty.py, line 10)"
    assert str(failure.value) == f"{config}: the controller failed {location}: {expected}."


def test_a_maximum_green_binds_webster_and_is_audited(scenario):
    settings = Settings(signals={scenario.info.signals[0].id: {"max_green_s": 15}})
    plan, webster = build_controller_specs([], ["webster"], [], settings)
    parameters = {"nominal_cycle_s": 90, "headway_s": 2, "minor_stage_s": 10}
    jobs = (
        build_job(EpisodeRequest(scenario, plan, {}, 1, 1)),
        build_job(EpisodeRequest(scenario, webster, parameters, 1, 1)),
    )
    assert [set(start_measured_episode(job).result().violations) for job in jobs] == [
        {"long green"},
        set(),
    ]


def list_green_phases(scenario, name, **overrides):
    """Return the phases of the first signal's program that have a green and no yellow."""
    spec = build_controller_specs([], [name], [], None)[-1]
    initial_parameters = {parameter: values[0] for parameter, values in spec.search_space.items()}
    logic = ET.fromstring(
        build_job(
            EpisodeRequest(scenario, spec, initial_parameters | overrides, 1, 1)
        ).control.programs
    )[0]
    phases = (phase.attrib for phase in logic.iter("phase"))
    return [phase for phase in phases if "G" in phase["state"] and "y" not in phase["state"]]


@pytest.mark.parametrize(
    "renumber",
    [lambda k: k + 2, lambda k: k // 3 % 2, lambda k: k % 3 * 4 + k // 3],
    ids=["unused", "shared", "interleaved"],
)
def test_webster_does_not_depend_on_how_links_are_numbered(tmp_path, renumber):
    def compute_greens_s(directory, map_index):
        config = write_scenario(
            directory, format_flows({("NC", "CS"): 0.05, ("EC", "CW"): 0.15}), ""
        )
        (path,) = directory.glob("*.net.xml")
        net, roads = ET.parse(path), {map_index(k): k // 3 % 2 for k in range(12)}
        for link in net.iterfind("connection[@tl]"):
            link.set("linkIndex", str(map_index(int(link.get("linkIndex")))))
        stages = [
            ("".join(letter if roads.get(k) == road else "r" for k in range(max(roads) + 1)), s)
            for road in (0, 1)
            for letter, s in (("G", 30), ("y", 4))
        ]
        net.find("tlLogic")[:] = ET.fromstring(format_program(stages))
        net.write(path)
        return [
            float(phase["duration"])
            for phase in list_green_phases(prepare_crossroads(config), "webster")
        ]

    expected = compute_greens_s(tmp_path / "usual", lambda k: k)
    assert expected == pytest.approx([13, 39], abs=4)
    assert compute_greens_s(tmp_path / "odd", renumber) == expected


@pytest.mark.parametrize(
    ("name", "overrides", "turn_s"),
    [("delay-based", {}, 6), ("delay-based", {"minor_stage_s": 0}, 50), ("actuated", {}, 50)],
)
def test_only_delay_based_control_caps_a_short_stage(tmp_path, name, overrides, turn_s):
    phases = list_green_phases(prepare_crossroads(write_scenario(tmp_path)), name, **overrides)
    assert [float(phase["maxDur"]) for phase in phases] == [50, 50, turn_s]


@pytest.fixture(scope="module")
def jammed(tmp_path_factory):
    """Insert one car per second at a permanent red, with `max-depart-delay` set to discard them."""
    routes = '<flow id="f" from="NC" to="CS" begin="0" end="500" period="1"/>'
    closed = format_program([("rrrGGgrrrGGg", 700), ("rrryyyrrryyy", 4), *PLAN[:2]])
    options = {"max-depart-delay": 20}
    config = write_scenario(tmp_path_factory.mktemp("jammed"), routes, closed, options)
    return measure_controller(prepare_crossroads(config), "plan")


def test_a_scenario_cannot_discard_the_vehicles_that_wait_to_depart(jammed):
    assert (jammed.measures["vehicles"], jammed.measures["arrived"]) == (500, 0)
    assert jammed.measures["delay_s"] == pytest.approx(350, abs=3)


def test_a_wait_to_depart_is_a_stop(jammed):
    assert jammed.measures["stops"] == pytest.approx(1, abs=0.1)


def make_controller_episodes(name, kind, delay_s, settings=None, **measures):
    episode = MeasuredEpisode(dict.fromkeys(METRICS, 0) | {"delay_s": delay_s, **measures}, {})
    return ControllerEpisodes(
        ControllerSpec(name, kind, Settings.from_dict(settings or {})), {}, {1: episode, 2: episode}
    )


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"rules": {"min_green_s": 10, "max_wait_s": 90}}, ["min_green_s, max_wait_s."]),
        ({"signals": {"C": {"max_green_s": 30}}}, ["those of single signals."]),
        ({"rules": {"bus_weight": 9}, "signals": {"C": {"min_green_s": 5}}}, []),
    ],
)
def test_the_summary_states_when_timing_rules_differ(settings, expected):
    case = compare_controllers(
        "x",
        1,
        [
            make_controller_episodes("plan", "plan", 40),
            make_controller_episodes("ours", "run", 20, settings),
        ],
        [],
    )
    assert [line.partition("differ in ")[2] for line in case.verdict[2:]] == expected


def test_the_summary_reports_incidents_and_the_rank_of_a_run():
    controllers = [
        make_controller_episodes("plan", "plan", 40, collisions=1, teleports=2),
        make_controller_episodes("sotl", "baseline", 20, collisions=3, teleports=1),
        make_controller_episodes("webster", "baseline", 45),
        make_controller_episodes("ours", "run", 50),
    ]
    assert compare_controllers("x", 1, controllers, []).verdict[2:] == [
        "It has more collisions than the plan: 3.0 an episode against 1.0.",
        "ours is number 4 of 4, with 50.0 s. Against sotl: +30.0 s (150% more), "
        "95% interval +30.0 to +30.0 s.",
    ]


def test_webster_sees_the_last_approach_beside_crossings(tmp_path):
    walkable = ["--sidewalks.guess", "--crossings.guess"]
    routes = format_flows({("NC", "CS"): 0.03, ("WC", "CE"): 0.2})
    scenario = prepare_crossroads(write_scenario(tmp_path, routes, "", netconvert=walkable))
    links = scenario.info.signals[0].links
    assert any(link.crossing for link in links)
    west = next(link.index for link in links if link.connection.from_lane.startswith("WC"))
    longest = max(
        list_green_phases(scenario, "webster"), key=lambda phase: float(phase["duration"])
    )
    assert longest["state"][west] in "Gg"
    assert "from the west, through" in [
        t["direction"] for t in measure_controller(scenario, "plan").by_movement
    ]
