"""Test the phases and change intervals that are extracted from a signal program."""

import pytest
from audit import PLAN_CLEARANCE_S, PLAN_YELLOW_S
from crossroads import PLAN

from trafficmbrl.scenario.network import Connection, Link, Program, Signal, Stage
from trafficmbrl.signals.plan import extract_phase_set


def build_phase_set(stages, crossings=(), kind="static", parameters=None):
    connection = Connection("a_0", "b_0", (), False, False)
    links = tuple(Link(i, connection, ":J_c0_0", (), frozenset(), frozenset()) for i in crossings)
    program = Program("0", kind, tuple(Stage(*stage) for stage in stages), parameters or {})
    return extract_phase_set(Signal("J", program, links))


def get_states(phase_set):
    return [phase.state for phase in phase_set.phases]


def test_phases_yellow_and_clearance_come_from_the_program():
    phase_set = build_phase_set(PLAN)
    assert get_states(phase_set) == ["GGgrrrGGgrrr", "rrrGGgrrrGGg", "rrrrrrrrrrrG"]
    assert list(phase_set.yellow_s) == PLAN_YELLOW_S
    assert list(phase_set.clearance_s) == PLAN_CLEARANCE_S


@pytest.mark.parametrize(
    ("stages", "clearance_s"),
    [([("Gr", 20), ("rG", 20)], 3), ([("Gr", 20), ("rr", 2), ("rG", 20), ("rr", 2)], 5)],
)
def test_a_plan_with_no_yellow_gets_three_seconds_before_its_all_red(stages, clearance_s):
    phase_set = build_phase_set(stages)
    assert (phase_set.yellow_s, phase_set.clearance_s) == ((3, 3), (clearance_s, clearance_s))


def test_red_and_amber_counts_as_clearance():
    phase_set = build_phase_set(
        [("Gr", 20), ("yr", 3), ("ru", 1), ("rG", 20), ("ry", 3), ("ur", 1)]
    )
    assert (get_states(phase_set), phase_set.clearance_s) == (["Gr", "rG"], (4, 4))


def test_clearance_runs_to_the_conflicting_green_not_to_an_earlier_compatible_one():
    stages = [("GrG", 20), ("Gry", 3), ("Grr", 9), ("yrr", 3), ("rrG", 2), ("rGG", 20), ("ryG", 3)]
    assert build_phase_set(stages).clearance_s[0] == 5


def test_a_crossing_has_clearance_and_no_yellow():
    phase_set = build_phase_set(
        [("GrG", 20), ("Grr", 5), ("yrr", 3), ("rGr", 20), ("ryr", 3)], crossings=[2]
    )
    assert get_states(phase_set) == ["GrG", "Grr", "rGr"]
    assert (phase_set.yellow_s, phase_set.clearance_s) == ((3, 3, 0), (3, 3, 8))


def test_transitional_and_repeated_stages_are_not_phases():
    stages = [
        ("Grr", 1),
        ("GGr", 3),
        ("GGr", 3),
        ("yyr", 3),
        ("rrG", 9),
        ("rry", 3),
        ("GGr", 9),
        ("yyr", 3),
    ]
    assert get_states(build_phase_set(stages)) == ["GGr", "rrG"]


def test_a_link_that_is_green_only_during_a_change_gets_a_phase():
    assert "rrG" in get_states(
        build_phase_set([("Grr", 20), ("yrG", 6), ("rry", 3), ("rGr", 20), ("ryr", 3)])
    )


def test_a_phase_keeps_its_minimum_duration():
    phase_set = build_phase_set([("Gr", 30, 12), ("yr", 3), ("rG", 30), ("ry", 3)])
    assert [phase.min_green_s for phase in phase_set.phases] == [12, 0]


def test_nema_phases_are_the_pairs_on_one_side_of_the_barrier():
    stages = [("r" * i + "G" + "r" * (7 - i), 90, 5, str(i + 1), 4, 1.5) for i in range(8)]
    rings = {
        "ring1": "1,2,3,4",
        "ring2": "5,6,7,8",
        "barrierPhases": "4,8",
        "barrier2Phases": "2,6",
    }
    phase_set = build_phase_set(stages, kind="NEMA", parameters=rings)
    pairs = [(p.state.index("G") + 1, p.state.rindex("G") + 1, p.side) for p in phase_set.phases]
    assert pairs == [
        (a, b, a > 2) for a, b in [(1, 5), (1, 6), (2, 5), (2, 6), (3, 7), (3, 8), (4, 7), (4, 8)]
    ]
    assert set(zip(phase_set.yellow_s, phase_set.clearance_s, strict=True)) == {(4, 5.5)}


def test_a_short_protected_turn_ends_the_clearance_of_vehicles_but_not_of_pedestrians():
    stages = [("GgrG", 30), ("ygrr", 3), ("rGrr", 4), ("ryrr", 3), ("rrGr", 20), ("rryr", 3)]
    assert build_phase_set(stages, crossings=[3]).clearance_s == (3, 3, 3, 10)


def test_a_phase_with_a_walk_has_a_variant_without_it():
    phase_set = build_phase_set([("GrG", 20), ("yrr", 3), ("rGr", 20), ("ryr", 3)], crossings=[2])
    assert get_states(phase_set) == ["GrG", "Grr", "rGr"]
