"""Test that no sequence of actions breaks a timing rule."""

from dataclasses import replace

import numpy as np
import pytest
from audit import PLAN_CLEARANCE_S, PLAN_YELLOW_S, find_spans, find_violations
from crossroads import PLAN, load_scenario_regions
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from trafficmbrl import InputError, Settings
from trafficmbrl.control.driver import take_actions, update_all_colours
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.indications import LETTERS
from trafficmbrl.signals.observation import build_static_features
from trafficmbrl.signals.plan import Phase
from trafficmbrl.signals.rules import build_timing_rules, validate_rules
from trafficmbrl.signals.sensing import DETECTION, observe_detections
from trafficmbrl.signals.timing import create_signal_state

LINK_COUNT = 12


@pytest.fixture(scope="module")
def region(cross, tmp_path_factory):
    return load_scenario_regions(cross, tmp_path_factory.mktemp("outputs"))[0]


def simulate_signal(region, signal_settings, actions, calls, duration_s=500, stalled=()):
    """Return the state at each second, and the longest wait. `calls` is [seconds, links].

    On each of the `stalled` links, a vehicle stands just inside the junction throughout.
    """
    rules = build_timing_rules([region], signal_settings)
    signals, features = create_signal_state(rules, np.arange(1)), build_static_features([region])
    free_exits, open_gates = np.zeros((1, len(region.exits)), "i1"), np.zeros((1, 1), "i1")
    states, waited_s, longest_wait_s = [], np.zeros(LINK_COUNT), 0
    for second in range(duration_s):
        signals.clocks["now_s"] = second
        update_all_colours(rules, signals)
        waited_s += (waited_s > 0) | calls[second]
        decision, offset = divmod(second, signal_settings.decision_interval_s)
        if not offset:
            rows = np.zeros(np.count_nonzero(waited_s) + len(stalled), DETECTION)
            rows["movement"], rows["gate"] = [*stalled, *np.flatnonzero(waited_s)], NONE
            rows["distance_m"][: len(stalled)] = -2
            observe_detections(rules, signals, rows, free_exits, open_gates, features)
            assert signals.masks.any()
            take_actions(rules, signals, np.array([actions[decision % len(actions)]]))
        state = "".join(LETTERS[colour] for colour in signals.lights["colour"][0])
        states.append((second, state))
        waited_s[[colour in "Gg" for colour in state]] = 0
        longest_wait_s = max(longest_wait_s, waited_s.max())
    return states, longest_wait_s


@st.composite
def generate_phase_states(draw):
    """Return 2 to 6 distinct phase states that together serve every link."""
    rows = draw(
        st.lists(st.text("rrsgG", min_size=LINK_COUNT, max_size=LINK_COUNT), min_size=2, max_size=6)
    )
    for link in range(LINK_COUNT):
        serving_phase = draw(st.integers(0, len(rows) - 1))
        rows[serving_phase] = rows[serving_phase][:link] + "G" + rows[serving_phase][link + 1 :]
    assume(len(set(rows)) == len(rows))
    return rows


@settings(max_examples=150)
@given(
    phase_states=generate_phase_states(),
    actions=st.lists(st.integers(-1, 7), min_size=1, max_size=60),
    interval_s=st.integers(1, 5),
    min_green_s=st.integers(5, 9),
    max_green_s=st.none() | st.integers(15, 40),
    max_wait_s=st.sampled_from([70, 90, 120]),
    order=st.sampled_from(["free", "fixed"]),
    call_probability=st.sampled_from([0.003, 0.03, 1]),
)
def test_no_actions_break_a_rule(
    region,
    phase_states,
    actions,
    interval_s,
    min_green_s,
    max_green_s,
    max_wait_s,
    order,
    call_probability,
):
    rules = {
        "min_green_s": min_green_s,
        "max_green_s": max_green_s,
        "max_wait_s": max_wait_s,
        "phase_order": order,
    }
    signal_settings = Settings(decision_interval_s=interval_s, rules=rules)
    generated_region = replace(region, phases=tuple(map(Phase, phase_states)), signal_groups=())
    calls = np.random.default_rng(len(actions)).random((500, LINK_COUNT)) < call_probability
    try:
        validate_rules(generated_region, signal_settings)
    except InputError:
        assume(False)
    states, longest_wait_s = simulate_signal(generated_region, signal_settings, actions, calls)
    assert find_violations(states, phase_states, PLAN_YELLOW_S, PLAN_CLEARANCE_S, min_green_s) == []
    assert longest_wait_s <= max_wait_s


def test_a_phase_is_kept_while_there_is_no_other_call(region):
    states, _ = simulate_signal(region, Settings(), [0], np.zeros((500, LINK_COUNT), bool))
    assert {state for _, state in states} == {PLAN[0][0]}


def test_a_waiting_movement_is_served_at_the_limit_and_not_long_before(region):
    calls = np.zeros((500, LINK_COUNT), bool)
    calls[10, 4] = True
    _, longest_wait_s = simulate_signal(region, Settings(), [0], calls)
    assert 114 <= longest_wait_s <= 120


def test_a_change_shows_the_plans_yellow_and_all_red(region):
    states, _ = simulate_signal(
        region, Settings(), [1] * 5 + [0] * 5, np.zeros((500, LINK_COUNT), bool)
    )
    durations = [(state, end - start) for state, start, end in find_spans(states)]
    assert durations[:3] == [("yyyrrryyyrrr", 4), ("rrrrrrrrrrrr", 2), ("rrrGGgrrrGGg", 6)]


def test_a_turn_that_loses_its_protection_gets_a_yellow_before_others_start(region):
    states, _ = simulate_signal(
        region, Settings(), [2] * 9 + [1] * 9, np.zeros((500, LINK_COUNT), bool)
    )
    durations = [(state, end - start) for state, start, end in find_spans(states)]
    assert durations[2:4] == [("rrrrrrrrrrrG", 6), ("rrrrrrrrrrry", 3)]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"min_green_s": 20, "max_green_s": 15}, "max_green_s = 15 contradicts min_green_s = 20"),
        ({"min_green_s": 60, "max_wait_s": 50}, "max_wait_s = 50 contradicts min_green_s = 60"),
        ({"barriers": [[0], [1]]}, "list each phase once"),
    ],
)
def test_contradicting_rules_name_the_signal_and_both_rules(region, rules, message):
    with pytest.raises(InputError, match=f"signal C: .*{message}"):
        validate_rules(region, Settings(signals={"C": rules}))


@pytest.mark.parametrize(("stalled", "clearance_s"), [((), 6), ((2,), 6), ((1,), 26), ((4,), 6)])
def test_only_a_vehicle_stalled_on_its_way_across_extends_the_clearance(
    region, stalled, clearance_s
):
    """Link 1 is a through movement, link 2 waits for gaps, and link 4 is about to turn green."""
    states, _ = simulate_signal(
        region, Settings(), [1], np.zeros((60, LINK_COUNT), bool), 60, stalled
    )
    ended_s = next(second for second, state in states if state[1] == "y")
    began_s = next(second for second, state in states if state[4] == "G")
    assert began_s - ended_s == clearance_s
    assert [state[1] for _, state in states[ended_s:began_s]].count("y") == 4


@settings(max_examples=40)
@given(actions=st.lists(st.integers(0, 2), min_size=1, max_size=40), seed=st.integers(0, 99))
def test_an_extended_clearance_breaks_no_other_rule(region, actions, seed):
    calls = np.random.default_rng(seed).random((500, LINK_COUNT)) < 0.03
    signal_settings = Settings(rules={"max_wait_s": 70})
    states, longest_wait_s = simulate_signal(
        region, signal_settings, actions, calls, stalled=(1, 4, 7)
    )
    assert longest_wait_s <= 70
    assert (
        find_violations(states, [state for state, _ in PLAN], PLAN_YELLOW_S, PLAN_CLEARANCE_S) == []
    )
