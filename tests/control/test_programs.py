"""Test every kind of signal program, against SUMO's log of signal states."""

from itertools import pairwise

import pytest
from audit import (
    LOG_STATES,
    PLAN_CLEARANCE_S,
    PLAN_YELLOW_S,
    find_link_spans,
    find_spans,
    find_violations,
    read_logged_states,
)
from crossroads import PLAN, format_flows, format_program, open_sumo, run_controller, write_scenario

from trafficmbrl import Controller, Settings

PLAN_STATES = [state for state, _ in PLAN]
VARIABLE_STAGES = [
    (state, s, 'minDur="12" maxDur="50"') if s > 20 else (state, s) for state, s in PLAN
]
NIGHT_STAGES = [("rrrGGgrrrrrr", 20), ("rrryyyrrrrrr", 5), *PLAN[3:], *PLAN[:3]]
# The phase that each NEMA number shows; 2 and 6 run east and west, and 1 and 5 are their lefts.
NEMA = {
    1: "rrrrrrrrrrrG",
    2: "rrrGGgrrrrrr",
    3: "rrrrrrrrGrrr",
    4: "GGgrrrrrrrrr",
    5: "rrrrrGrrrrrr",
    6: "rrrrrrrrrGGg",
    7: "rrGrrrrrrrrr",
    8: "rrrrrrGGgrrr",
}


def run_episode(directory, weights, additional, rules=None, until_s=600, **scenario):
    controller = Controller(weights, Settings(rules=rules or {}))
    config = write_scenario(directory / "in", additional=additional + LOG_STATES, **scenario)
    with open_sumo(config, directory) as sumo:
        run_controller(sumo, controller, until_s)
    return read_logged_states(directory), controller


def get_min_durations_s(states, key):
    """Return the shortest duration of each value of `key` in `states`."""
    spans = find_spans(states, key)
    return {
        name: min(end - start for span_name, start, end in spans if span_name == name)
        for name, *_ in spans
    }


def get_phase_durations(states, phases):
    """Return (phase index, seconds) for each phase that was shown, in order."""
    return [(phases.index(s), end - start) for s, start, end in find_spans(states) if s in phases]


@pytest.mark.parametrize("kind", ["static", "actuated", "delay_based"])
def test_the_programs_minimum_duration_holds(tmp_path, switching_weights, kind):
    states, _ = run_episode(tmp_path, switching_weights, format_program(VARIABLE_STAGES, kind))
    assert find_violations(states, PLAN_STATES, PLAN_YELLOW_S, PLAN_CLEARANCE_S) == []
    greens_s = [end - start for colour, start, end in find_link_spans(states, 1) if colour == "g"]
    assert 12 <= min(greens_s) <= 13


def test_the_active_program_is_used_and_not_the_first(tmp_path, switching_weights):
    states, _ = run_episode(
        tmp_path, switching_weights, format_program(NIGHT_STAGES, name="unused") + format_program()
    )
    assert NIGHT_STAGES[0][0] not in {state for _, state in states}


@pytest.mark.parametrize(
    ("kind", "repeat", "procedure"),
    [
        ("static", "", ""),
        ("actuated", "", ""),
        ("static", 'period="150"', ""),
        ("static", "", 'procedure="GSP" synchron="true"'),
    ],
)
def test_a_switch_by_time_of_day_never_shows(tmp_path, switching_weights, kind, repeat, procedure):
    timetable = (
        f'<WAUT id="w" refTime="10" startProg="test" {repeat}>'
        '<wautSwitch time="0:00:41" to="night"/>'
        '<wautSwitch time="97" to="test"/><wautSwitch time="130" to="night"/></WAUT>'
        f'<wautJunction wautID="w" junctionID="C" {procedure}/>'
    )
    states, _ = run_episode(
        tmp_path,
        switching_weights,
        format_program(NIGHT_STAGES, kind, "night") + format_program(kind=kind) + timetable,
    )
    assert find_violations(states, PLAN_STATES, PLAN_YELLOW_S, PLAN_CLEARANCE_S) == []
    assert max(end - start for _, start, end in find_spans(states)) < 12
    assert states[-1][0] - find_spans(states)[-1][2] < 12


def test_a_green_that_only_a_later_program_gives_is_served(tmp_path, heuristic):
    early = format_program([*PLAN[:3], ("rrrGGgrrrrrr", 20), ("rrryyyrrrrrr", 3)], name="early")
    timetable = (
        '<WAUT id="w" startProg="early"><wautSwitch time="100" to="test"/></WAUT>'
        '<wautJunction wautID="w" junctionID="C"/>'
    )
    states, _ = run_episode(tmp_path, heuristic, format_program() + early + timetable)
    assert sum(colour == "g" for colour, *_ in find_link_spans(states, 10)) > 5


def format_nema_program(ring1="1,2,3,4", ring2="5,6,7,8", barriers=("4,8", "2,6")):
    timing = 'minDur="7" maxDur="40" vehext="2" yellow="4" red="2"'
    values = {
        "ring1": ring1,
        "ring2": ring2,
        "barrierPhases": barriers[0],
        "barrier2Phases": barriers[1],
    }
    parameters = "".join(f'<param key="{key}" value="{value}"/>' for key, value in values.items())
    stages = [(s, 90, timing, f'name="{n}"') for n, s in NEMA.items() if str(n) in ring1 + ring2]
    return format_program(stages, "NEMA", parameters=parameters)


def test_a_nema_phase_that_is_in_both_rings_runs_alone(tmp_path, switching_weights):
    (tmp_path / "nema.xml").write_text(
        f"<additional>{format_nema_program(ring2='1,2,3,4', barriers=('4,4', '2,2'))}</additional>"
    )
    states, _ = run_episode(tmp_path, switching_weights, '<include href="../nema.xml"/>')
    assert (
        find_violations(states, [NEMA[n] for n in (1, 2, 3, 4)], [4] * 12, [6] * 12, min_green_s=7)
        == []
    )
    assert len(find_spans(states)) > 50


@pytest.mark.parametrize("order", ["free", "fixed"])
def test_nema_keeps_its_rings_barriers_yellow_and_red(tmp_path, switching_weights, order):
    states, _ = run_episode(
        tmp_path, switching_weights, format_nema_program(), {"phase_order": order}, until_s=1500
    )
    pairs = {
        "".join(max(a, b, key="rgG".find) for a, b in zip(NEMA[i], NEMA[j], strict=True)): (i, j)
        for side in (((1, 2), (5, 6)), ((3, 4), (7, 8)))
        for i in side[0]
        for j in side[1]
    }
    assert find_violations(states, list(pairs), [4] * 12, [6] * 12, min_green_s=7) == []
    shown = [
        pairs[state]
        for state, start, end in find_spans(states)
        if state in pairs and end - start >= 7
    ]
    assert len(shown) > 50
    for before, after in pairwise(shown):
        crosses_barrier = (before[0] > 2) != (after[0] > 2)
        assert crosses_barrier or (before[0] <= after[0] and before[1] <= after[1])
        assert order == "free" or {(b - a) % 4 for a, b in zip(before, after, strict=True)} <= {
            0,
            1,
        }


def test_the_minimum_and_maximum_green_settings_hold(tmp_path, switching_weights, heuristic):
    phases, rules = PLAN_STATES[0:6:3] + PLAN_STATES[5:6], {"min_green_s": 11, "max_green_s": 16}
    one_way = format_flows({("NC", "CS"): 0.4})
    for name, weights in (("switching", switching_weights), ("staying", heuristic)):
        states, _ = run_episode(tmp_path / name, weights, format_program(), rules, routes=one_way)
        seconds = [seconds for _, seconds in get_phase_durations(states, phases)]
        assert 11 <= min(seconds) <= max(seconds) <= 16
    assert max(seconds) >= 15


def test_the_maximum_wait_setting_holds(tmp_path, heuristic):
    """A constant stream from the north would keep its green, and one car waits in the east."""
    routes = '<flow id="n" from="NC" to="CS" begin="0" end="600" period="1.5" departSpeed="max"/>'
    routes += '<trip id="e" depart="30" from="EC" to="CW" departPos="-1.5"/>'
    states, _ = run_episode(
        tmp_path, heuristic, format_program(), {"max_wait_s": 45}, routes=routes
    )
    served_at_s = next(at_s for at_s, state in states if state[4] == "G")
    assert 30 + 38 <= served_at_s <= 31 + 45


@pytest.mark.parametrize(
    ("rules", "allowed_switches"),
    [
        ({"phase_order": "fixed"}, {(0, 1), (1, 2), (2, 0)}),
        ({"barriers": [[0], [2, 1]]}, {(0, 1), (0, 2), (2, 1), (1, 0), (2, 0)}),
    ],
)
def test_the_phase_order_settings_hold(tmp_path, switching_weights, rules, allowed_switches):
    states, _ = run_episode(tmp_path, switching_weights, format_program(), rules)
    order = [
        phase for phase, _ in get_phase_durations(states, PLAN_STATES[0:6:3] + PLAN_STATES[5:6])
    ]
    assert len(order) > 30
    assert set(pairwise(order)) <= allowed_switches


@pytest.mark.parametrize(
    ("stages", "rules", "reason"),
    [
        (PLAN, {"leave_alone": True}, "the settings say so"),
        ([("G" * 12, 82), ("y" * 12, 3), ("r" * 12, 5)], {}, "only one green phase"),
        ([("GGgrrrrrrrry", 20), ("rrrGGgrrrrry", 20), ("rrrrrrGGgrry", 20)], {}, "without yellow"),
        ([("r" * 12, 40), ("u" * 12, 40)], {}, "no green phase"),
    ],
)
def test_an_uncontrolled_signal_runs_its_program(
    tmp_path, switching_weights, stages, rules, reason
):
    states, controller = run_episode(
        tmp_path, switching_weights, format_program(stages), rules, until_s=200
    )
    assert reason in controller.left_alone["C"]
    assert [(s, end - start) for s, start, end in find_spans(states)][: len(stages) - 1] == stages[
        1:
    ]


def test_a_ramp_meters_long_red_is_a_phase(tmp_path, switching_weights):
    meter = [("g" * 12, 30), ("y" * 12, 3), ("r" * 12, 30)]
    states, _ = run_episode(tmp_path, switching_weights, format_program(meter), until_s=100)
    assert get_min_durations_s(states, lambda state: state[0]) == {"g": 6, "y": 3, "r": 5}


def test_a_minimum_duration_that_equals_the_maximum_holds(tmp_path, switching_weights):
    stages = [(*PLAN[0], 'minDur="30" maxDur="30"'), *PLAN[1:]]
    states, _ = run_episode(tmp_path, switching_weights, format_program(stages, "actuated"))
    shown = get_phase_durations(states, [PLAN[0][0], PLAN[3][0]])
    assert min(seconds for phase, seconds in shown if phase == 0) >= 30
    assert min(seconds for phase, seconds in shown if phase == 1) < 10


def test_stages_listed_out_of_order_are_followed_by_their_next(tmp_path, switching_weights):
    stages = [
        ("GGgrrrGGgrrr", 30, 'next="2"'),
        ("rrrGGgrrrGGg", 30, 'next="4"'),
        ("yyyrrryyyrrr", 5),
        ("rrrrrrrrrrrr", 3, 'next="1"'),
        ("rrryyyrrryyy", 5),
        ("rrrrrrrrrrrr", 3),
    ]
    states, _ = run_episode(tmp_path, switching_weights, format_program(stages))
    assert get_min_durations_s(states, lambda state: state[0] + state[3]) == {
        "Gr": 6,
        "yr": 5,
        "rr": 3,
        "rG": 6,
        "ry": 5,
    }
    assert max(end - start for state, start, end in find_spans(states) if "G" not in state) == 5
