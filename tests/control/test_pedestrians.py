"""Test pedestrian calls, walks and clearances in SUMO."""

import xml.etree.ElementTree as ET

import numpy as np
import pytest
from audit import LOG_STATES, find_link_spans, find_violations, read_logged_states
from crossroads import format_flows, format_program, open_sumo, run_controller, write_scenario

import trafficmbrl
from trafficmbrl import Controller, Settings
from trafficmbrl.signals.features import FEATURES

# Links 12 to 15 cross the north, east, south and west arms. Link 16 is unused.
PLAN = [
    ("gGgrrrgGgrrrrGrGG", 25),
    ("gGgrrrgGgrrrrrrrr", 6),
    ("yyyrrryyyrrrrrrrr", 3),
    ("rrrgGgrrrgGgGrGrr", 25),
    ("rrrgGgrrrgGgrrrrr", 6),
    ("rrryyyrrryyyrrrrr", 3),
]
STREAM = '<flow id="n" from="NC" to="CS" begin="0" end="600" period="1.5" departSpeed="max"/>'


def format_pedestrians(timing):
    """Return a flow of pedestrians across the north arm, which needs the east-west phase."""
    walk = '<walk from="NC" to="CN" arrivalPos="5"/>'
    return f'<personFlow id="p" departPos="-5" {timing}>{walk}</personFlow>'


def write_crossing_scenario(directory, routes, **options):
    netconvert = [
        "--sidewalks.guess",
        "--sidewalks.guess.min-speed",
        "0",
        "--sidewalks.guess.max-speed",
        "20",
    ]
    netconvert += ["--crossings.guess", "--crossings.guess.speed-threshold", "20"]
    return write_scenario(
        directory, routes, format_program(PLAN) + LOG_STATES, netconvert=netconvert, **options
    )


def run_episode(directory, weights, routes, rules=None):
    """Return the logged signal states, and each pedestrian's waiting time in seconds."""
    with open_sumo(write_crossing_scenario(directory / "in", routes), directory) as sumo:
        run_controller(sumo, Controller(weights, Settings(rules=rules or {})), 600)
    trips = ET.parse(directory / "trafficmbrl-trips.xml")
    return read_logged_states(directory), [
        float(walk.get("waitingTime")) for walk in trips.iter("walk")
    ]


def test_crossings_get_their_walk_and_clearance(tmp_path, switching_weights):
    states, _ = run_episode(
        tmp_path,
        switching_weights,
        format_flows() + format_pedestrians('begin="0" end="600" period="20"'),
    )
    assert (
        find_violations(states, [s for s, _ in PLAN], [3] * 12 + [0] * 5, [3] * 12 + [9] * 5) == []
    )
    colours = [colour for link in range(12, 16) for colour, *_ in find_link_spans(states, link)]
    assert colours.count("g") > 20
    assert "y" not in colours


def test_the_wait_is_bounded_even_with_a_pedestrian_weight_of_zero(tmp_path, heuristic):
    routes = STREAM + format_pedestrians('begin="20" end="300" period="140"')
    _, waits_s = run_episode(tmp_path, heuristic, routes, {"pedestrian_weight": 0})
    assert len(waits_s) == 2
    assert 55 < max(waits_s) <= 0.6 * 120


def test_a_higher_pedestrian_weight_shortens_the_wait(tmp_path, heuristic):
    routes = STREAM + format_pedestrians('begin="20" end="300" period="140"')
    _, waits_s = run_episode(tmp_path, heuristic, routes, {"pedestrian_weight": 50})
    assert max(waits_s) < 20


@pytest.mark.parametrize("simulator", ["sumo", "local"])
def test_calls_are_observed_and_their_wait_is_in_the_reward(tmp_path, simulator):
    routes = format_flows({("NC", "CS"): 0.002}) + '<trip id="t" depart="0" from="NC" to="CS"/>'
    config = write_crossing_scenario(
        tmp_path, routes + format_pedestrians('begin="0" end="600" period="10"')
    )
    env = trafficmbrl.parallel_env(
        config, simulator, settings=Settings(rules={"pedestrian_weight": 3})
    )
    env.reset(seed=1)
    for _ in range(28):
        observations, rewards, *_ = env.step({"C": 0})
    features = observations["C"].reshape(-1, len(FEATURES))
    waiting_count = (
        features[features[:, FEATURES.index("crossing")] == 1, FEATURES.index("queued_0m")].sum()
        / 3
    )
    assert 2 <= waiting_count <= 12
    assert rewards["C"] == pytest.approx(-3 * 2 * waiting_count, abs=3 * 2 + 1)
    rewards = [env.step({"C": 2})[1]["C"] for _ in range(20)]
    assert np.mean(rewards[-5:]) > -4
    env.close()


@pytest.mark.parametrize(("order", "max_green_s"), [("free", 20), ("fixed", 30)])
def test_dropping_a_walk_does_not_restart_the_maximum_green(
    tmp_path, heuristic, order, max_green_s
):
    states, _ = run_episode(
        tmp_path, heuristic, STREAM, {"max_green_s": max_green_s, "phase_order": order}
    )
    greens_s = [end - start for colour, start, end in find_link_spans(states, 1) if colour == "g"]
    assert len(greens_s) > 5
    assert max_green_s - 10 <= max(greens_s) <= max_green_s


def test_a_pedestrian_blocked_during_a_walk_keeps_the_age_of_the_call(tmp_path, heuristic):
    """A bus stands across the crossing until after the first walk."""
    bus = '<vType id="bus" vClass="bus"/><trip id="b" type="bus" depart="0" from="NC" to="CS" '
    bus += 'departPos="-1"><stop lane=":C_1_0" endPos="8" until="100"/></trip>'
    stream = '<flow id="s" from="SC" to="CN" begin="0" end="600" period="1.5" departSpeed="max"/>'
    routes = bus + stream + format_pedestrians('begin="5" number="1" period="1"')
    _, waits_s = run_episode(tmp_path, heuristic, routes, {"pedestrian_weight": 0})
    assert 90 < max(waits_s) < 140
