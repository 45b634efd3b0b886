"""Injects one violation of each kind in SUMO, and a legal sequence that differs in one value."""

import random
from contextlib import closing
from typing import Any, NamedTuple

import libsumo
import pytest
from crossroads import format_program
from signal_programs import format_nema_program, generate_program, write_junction

from trafficmbrl import Settings
from trafficmbrl.scenario.reading import read_network
from trafficmbrl.sumo.launch import start_sumo
from trafficmbrl.sumo.measuring.audit import Audit, kinds


def parse_state(text):
    """The groups are the north, east, south and west approaches, and then the crossings."""
    return text.replace(" ", "").ljust(17, "r")


def to_yellow(state):
    return parse_state(state[:12].replace("G", "y").replace("g", "y"))


def build_cycle(*phases, yellow_s=4, all_red_s=2):
    """Follow each of `phases`, a state with its duration, by a yellow and an all-red."""
    return [
        stage
        for phase in phases
        for stage in (phase, (to_yellow(phase[0]), yellow_s), (RED, all_red_s))
    ]


RED = parse_state("")
NS, EW = parse_state("gGg rrr gGg"), parse_state("rrr gGg rrr gGg")
N, E, S = parse_state("gGg"), parse_state("rrr gGg"), parse_state("rrr rrr gGg")
N_PROTECTED, NS_LEFTS = parse_state("gGG"), parse_state("rrG rrr rrG")
N_LEFT_YELLOW = parse_state("gGy")
NS_TRAP, NS_AMBER = parse_state("yyy rrr gGg"), parse_state("uuu rrr uuu")
WALK, NS_WALK = parse_state("rrr rrr rrr rrr rGrGG"), parse_state("gGg rrr gGg rrr rGrGG")
NS_YELLOW, N_YELLOW = to_yellow(NS), to_yellow(N)

TWO_PHASE_STAGES = build_cycle((NS, 20), (EW, 20))
TWO_PHASES = format_program(TWO_PHASE_STAGES)
STAGGERED = format_program([(NS, 20), (NS_YELLOW, 3), (RED, 1), (E, 6), *build_cycle((EW, 20))])
SPLIT = format_program(
    [
        *build_cycle((N, 20), all_red_s=1),
        *build_cycle((E, 20), all_red_s=3),
        *build_cycle((S, 20), all_red_s=1),
    ]
)
LEADING_LEFT = format_program([(N_PROTECTED, 10), (N_LEFT_YELLOW, 4), *TWO_PHASE_STAGES])
PEDESTRIANS = format_program([(WALK, 4), (NS_WALK, 8), *TWO_PHASE_STAGES])
EXCLUSIVE_WALK = format_program([(WALK, 9), (RED, 12), *TWO_PHASE_STAGES])
RED_AMBER = format_program([*TWO_PHASE_STAGES, (NS_AMBER, 2)])
ACTUATED = format_program(build_cycle((NS, 20, 'minDur="12" maxDur="50"'), (EW, 20)), "actuated")
ACTUATED_WALK = format_program(
    [(NS_WALK, 20, 'minDur="12" maxDur="50"'), (NS_YELLOW, 4), *build_cycle((EW, 20))], "actuated"
)
# Only the second branch has the 2 s all-red.
BRANCHING = format_program(
    [
        (NS, 20, 'minDur="5" maxDur="50" next="1"'),
        (NS_YELLOW, 4, 'next="2 3"'),
        (RED, 3, 'next="4"'),
        (RED, 2, 'next="4"'),
        *build_cycle((EW, 20)),
    ],
    "actuated",
)
REORDERED = format_program(
    [
        stage
        for state, successor in ((N, 4), (E, 0), (S, 2))
        for stage in ((state, 20), (to_yellow(state), 4, f'next="{successor}"'))
    ]
)
SCHEDULE = (
    format_program(build_cycle((NS, 20), (EW, 20), yellow_s=3), name="night")
    + TWO_PHASES
    + '<WAUT id="w" startProg="test"><wautSwitch time="900" to="night"/></WAUT>'
    + '<wautJunction wautID="w" junctionID="C"/>'
)

EW_LEFTS, W_PROTECTED = parse_state("rrr rrG rrr rrG"), parse_state("rrr rrr rrr gGG")
NEMA_STATES = {1: "rrr rrr rrr rrG", 2: "rrr gGg", 3: "rrr rrr rrG", 4: "gGg"}
NEMA_STATES |= {5: "rrr rrG", 6: "rrr rrr rrr gGg", 7: "rrG", 8: "rrr rrr gGg"}
NEMA_PHASES = {
    number: (parse_state(state), f'minDur="8" maxDur="20" yellow="{4 + number % 2}" red="2"')
    for number, state in NEMA_STATES.items()
}
RINGS = [1, 2, 3, 4], [5, 6, 7, 8]
NEMA = format_nema_program(NEMA_PHASES, RINGS)
NEMA_RECALL = format_nema_program(NEMA_PHASES, RINGS, minRecall="3")

CAR = '<trip id="car" depart="0" from="NC" to="CS" departPos="-1.5"/>'
PEDESTRIAN = '<person id="p" depart="0" departPos="-1"><walk from="NC" to="CE"/></person>'


class Variants(NamedTuple):
    """A value that differs between the illegal and the legal version of a sequence."""

    illegal: Any
    legal: Any


class Case(NamedTuple):
    kind: str
    programs: str
    sequence: list  # of (state, seconds); either, or a whole list of them, may be Variants
    rules: dict | None = None
    phase_states: tuple = ()
    routes: str = ""


def build_safe_sequence(*states):
    """Return a safe sequence that shows each of `states` for 10 s."""
    return build_cycle(*((state, 10) for state in states), yellow_s=5, all_red_s=3)


def change_ns_to_ew(yellow_s, all_red_s):
    return [(NS, 10), (NS_YELLOW, yellow_s), (RED, all_red_s), (EW, 5)]


def hold_state(state, duration_s):
    return [(RED, 1), (state, duration_s), (to_yellow(state), 5)]


CASES = {
    "greens never together": Case(
        kinds.CONFLICTING_GREENS, TWO_PHASES, [(Variants(parse_state("gGg rGr"), N), 5)]
    ),
    "unplanned protection": Case(
        kinds.CONFLICTING_GREENS, TWO_PHASES, [(Variants(N_PROTECTED, N), 5)]
    ),
    "dark signal": Case(kinds.CONFLICTING_GREENS, TWO_PHASES, [(Variants("O" * 17, RED), 5)]),
    "green": Case(kinds.SHORT_GREEN, TWO_PHASES, hold_state(NS, Variants(4, 5))),
    "green under 5 s in the plan": Case(
        kinds.SHORT_GREEN,
        format_program(build_cycle((NS, 3), (EW, 20))),
        hold_state(NS, Variants(2, 3)),
    ),
    "min_green_s": Case(
        kinds.SHORT_GREEN, TWO_PHASES, hold_state(NS, Variants(8, 9)), {"min_green_s": 9}
    ),
    "min_green_s of a protected turn": Case(
        kinds.SHORT_GREEN,
        LEADING_LEFT,
        [(N, 20), (N_PROTECTED, Variants(8, 9)), (N_YELLOW, 4)],
        {"min_green_s": 9},
    ),
    "max_green_s across a walk": Case(
        kinds.LONG_GREEN,
        PEDESTRIANS,
        [(WALK, 4), (NS_WALK, 10), (NS, Variants(11, 10)), (NS_YELLOW, 4)],
        {"max_green_s": 20},
    ),
    "max_green_s at the end": Case(
        kinds.LONG_GREEN, TWO_PHASES, [(NS, Variants(21, 20))], {"max_green_s": 20}
    ),
    "yellow": Case(kinds.SHORT_YELLOW, TWO_PHASES, change_ns_to_ew(Variants(3, 4), 5)),
    "yellow rounded down": Case(
        kinds.SHORT_YELLOW,
        format_program(build_cycle((NS, 20), (EW, 20), yellow_s=4.8)),
        change_ns_to_ew(Variants(3, 4), 5),
    ),
    "yellow of a later program": Case(
        kinds.SHORT_YELLOW, SCHEDULE, change_ns_to_ew(Variants(2, 3), 5)
    ),
    "yellow that returns to green": Case(
        kinds.SHORT_YELLOW,
        LEADING_LEFT,
        [(N_PROTECTED, 9), (N_LEFT_YELLOW, Variants(3, 4)), (N, 5)],
    ),
    "shorter yellow_s": Case(
        kinds.SHORT_YELLOW,
        TWO_PHASES,
        change_ns_to_ew(Variants(2, 3), Variants(3, 2)),
        {"yellow_s": 3},
    ),
    "longer yellow_s": Case(
        kinds.SHORT_YELLOW,
        TWO_PHASES,
        change_ns_to_ew(Variants(5, 6), Variants(3, 2)),
        {"yellow_s": 6},
    ),
    "red-and-amber": Case(
        kinds.SHORT_RED_AMBER, RED_AMBER, [(RED, 5), (NS_AMBER, Variants(1, 2)), (NS, 5)]
    ),
    "no red-and-amber": Case(kinds.SHORT_RED_AMBER, RED_AMBER, [(RED, 5), (Variants(NS, EW), 5)]),
    "clearance before a link that is no foe": Case(
        kinds.SHORT_CLEARANCE,
        TWO_PHASES,
        [(N, 9), (N_YELLOW, 4), (RED, Variants(1, 2)), (parse_state("rrr grr"), 5)],
    ),
    "clearance with a branch that restarts the walk": Case(
        kinds.SHORT_CLEARANCE,
        format_program(
            [(NS_WALK, 9), (NS, 2, 'next="2 0"'), (NS_YELLOW, 4), *build_cycle((EW, 9))]
        ),
        [(WALK, 9), (RED, Variants(5, 6)), (EW, 5)],
    ),
    "intergreen": Case(
        kinds.SHORT_INTERGREEN,
        STAGGERED,
        [(NS, 9), (NS_YELLOW, 3), (RED, 1), (E, Variants(5, 6)), (EW, 5)],
    ),
    "intergreen moved by yellow_s": Case(
        kinds.SHORT_INTERGREEN,
        STAGGERED,
        [(NS, 9), (NS_YELLOW, 2), (RED, 1), (E, Variants(5, 6)), (EW, 5)],
        {"yellow_s": 2},
    ),
    "all-red": Case(kinds.SHORT_ALL_RED, TWO_PHASES, change_ns_to_ew(6, Variants(1, 2))),
    "all-red over a skipped stage": Case(
        kinds.SHORT_ALL_RED, SPLIT, [(N, 9), (N_YELLOW, 4), (RED, Variants(2, 3)), (S, 5)]
    ),
    "all-red of a second branch": Case(
        kinds.SHORT_ALL_RED, BRANCHING, change_ns_to_ew(Variants(6, 4), Variants(1, 2))
    ),
    "shorter all_red_s": Case(
        kinds.SHORT_ALL_RED,
        TWO_PHASES,
        change_ns_to_ew(Variants(6, 4), Variants(0, 1)),
        {"all_red_s": 1},
    ),
    "longer all_red_s": Case(
        kinds.SHORT_ALL_RED, TWO_PHASES, change_ns_to_ew(4, Variants(7, 8)), {"all_red_s": 8}
    ),
    "yellow trap": Case(
        kinds.YELLOW_TRAP, TWO_PHASES, [(NS, 9), (Variants(NS_TRAP, NS_YELLOW), 4)]
    ),
    "yellow trap that the plan has on other links": Case(
        kinds.YELLOW_TRAP,
        format_program([(NS, 20), (NS_TRAP, 4), *build_cycle((S, 9), (EW, 20))]),
        [(NS, 9), (Variants(parse_state("gGg rrr yyy"), NS_TRAP), 4)],
    ),
    "protected turn": Case(
        kinds.PROTECTED_WITHOUT_YELLOW,
        LEADING_LEFT,
        [(N_PROTECTED, 9), (N_LEFT_YELLOW, Variants(0, 4)), (NS, 5)],
    ),
    "walk": Case(kinds.SHORT_WALK, EXCLUSIVE_WALK, hold_state(WALK, Variants(6, 7))),
    "walk_s": Case(
        kinds.SHORT_WALK, EXCLUSIVE_WALK, hold_state(WALK, Variants(3, 4)), {"walk_s": 4}
    ),
    # The 6.4 m crossings take 5.3 s, although the first vehicles start after 2 s.
    "pedestrian clearance": Case(
        kinds.SHORT_PEDESTRIAN_CLEARANCE,
        format_program(
            [(WALK, 9), (RED, 2), (parse_state("rGr"), 9), *build_cycle((NS, 9), (EW, 9))]
        ),
        [(WALK, 9), (RED, Variants(4, 5)), (EW, 5)],
    ),
    "pedestrian_clearance_s": Case(
        kinds.SHORT_PEDESTRIAN_CLEARANCE,
        EXCLUSIVE_WALK,
        [(WALK, 9), (RED, Variants(14, 15)), (EW, 5)],
        {"pedestrian_clearance_s": 15},
    ),
    "leading pedestrian interval": Case(
        kinds.SHORT_LEADING_INTERVAL, PEDESTRIANS, [(RED, 1), (WALK, Variants(3, 4)), (NS_WALK, 9)]
    ),
    "walk into traffic": Case(
        kinds.WALK_INTO_TRAFFIC,
        ACTUATED_WALK,
        [(Variants(NS, parse_state("rGr rrr rGr")), 9), (NS_WALK, 9)],
    ),
    "minDur": Case(kinds.BELOW_MIN_DUR, ACTUATED, hold_state(NS, Variants(11, 12))),
    "minDur without the walks": Case(
        kinds.BELOW_MIN_DUR, ACTUATED_WALK, hold_state(NS, Variants(11, 12))
    ),
    "fixed order": Case(
        kinds.PHASE_ORDER,
        SPLIT,
        [Variants(build_safe_sequence(N, S), build_safe_sequence(N, E, S, N))],
        {"phase_order": "fixed"},
        (N, E, S),
    ),
    "fixed order that follows next": Case(
        kinds.PHASE_ORDER,
        REORDERED,
        [Variants(build_safe_sequence(N, E), build_safe_sequence(N, S, E, N))],
        {"phase_order": "fixed"},
        (N, E, S),
    ),
    "backwards within a barrier group": Case(
        kinds.PHASE_ORDER,
        SPLIT,
        [Variants(build_safe_sequence(N, E, S), build_safe_sequence(N, S, E, N, E, N, S, N))],
        {"barriers": [[0], [2, 1]]},
        (N, E, S),
    ),
    "NEMA yellow of the left turns": Case(
        kinds.SHORT_YELLOW, NEMA, [(EW_LEFTS, 9), (to_yellow(EW_LEFTS), Variants(4, 5)), (RED, 5)]
    ),
    "NEMA yellow of the throughs": Case(
        kinds.SHORT_YELLOW, NEMA, change_ns_to_ew(Variants(3, 4), 2)
    ),
    "NEMA red": Case(kinds.SHORT_ALL_RED, NEMA, change_ns_to_ew(4, Variants(1, 2))),
    "NEMA red before the oncoming through": Case(
        kinds.SHORT_ALL_RED,
        NEMA,
        [(EW_LEFTS, 9), (to_yellow(EW_LEFTS), 5), (RED, Variants(1, 2)), (EW, 5)],
    ),
    "NEMA minDur": Case(kinds.BELOW_MIN_DUR, NEMA, hold_state(EW_LEFTS, Variants(7, 8))),
    "NEMA yellow trap": Case(kinds.YELLOW_TRAP, NEMA, [(NS, 9), (Variants(NS_TRAP, NS_YELLOW), 4)]),
    "NEMA barrier": Case(
        kinds.CONFLICTING_GREENS, NEMA, [(Variants(parse_state("gGg gGg"), NS), 5)]
    ),
    "NEMA ring": Case(
        kinds.PHASE_ORDER,
        NEMA,
        [
            Variants(
                build_safe_sequence(EW, W_PROTECTED), build_safe_sequence(W_PROTECTED, EW, NS, EW)
            )
        ],
    ),
    "NEMA recall": Case(
        kinds.PHASE_ORDER,
        NEMA_RECALL,
        [Variants(build_safe_sequence(EW, NS), build_safe_sequence(EW, NS_LEFTS, NS, EW))],
    ),
    "NEMA maxDur": Case(kinds.ABOVE_MAX_DUR, NEMA, [(EW_LEFTS, Variants(35, 20))], routes=CAR),
    "NEMA maxDur at a barrier": Case(
        kinds.ABOVE_MAX_DUR,
        NEMA,
        [
            (W_PROTECTED, 18),
            (parse_state("rrr rrr rrr gGy"), 5),
            (parse_state("rrr rrr rrr gGr"), 2),
            (EW, Variants(35, 20)),
        ],
        routes=CAR,
    ),
    "NEMA maxDur of a turn that is also permissive": Case(
        kinds.ABOVE_MAX_DUR,
        NEMA,
        [(Variants(parse_state("rrr rrr rrr rrG"), parse_state("rrr rrr rrr rrg")), 35)],
        routes=CAR,
    ),
    "vehicle's wait": Case(
        kinds.STARVED, TWO_PHASES, [(EW, Variants(45, 30))], {"max_wait_s": 30}, routes=CAR
    ),
    "pedestrian's wait": Case(
        kinds.PEDESTRIAN_STARVED,
        PEDESTRIANS,
        [(NS, Variants(60, 30))],
        {"max_wait_s": 30},
        routes=PEDESTRIAN,
    ),
}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return write_junction(tmp_path_factory.mktemp("junction"))


def resolve_variants(sequence, version):
    """Return `sequence` with each `Variants` replaced by its field named `version`."""

    def resolve(value):
        return getattr(value, version) if isinstance(value, Variants) else value

    stages = [
        s for item in sequence for s in (resolve(item) if isinstance(item, Variants) else [item])
    ]
    return [(resolve(state), resolve(duration_s)) for state, duration_s in stages]


def run_audit(config, directory, case, sequence, step_s=1):
    """Show `sequence`, in which a state of None leaves the signal to its program."""
    (directory / "case.add.xml").write_text(f"<additional>{case.programs}</additional>")
    (directory / "case.rou.xml").write_text(f"<routes>{case.routes}</routes>")
    options = ["-a", str(directory / "case.add.xml"), "-r", str(directory / "case.rou.xml")]
    start_sumo(config, 1, directory, [*options, "--step-length", str(step_s)])
    with closing(libsumo):
        settings = Settings(rules=case.rules or {})
        audit = Audit(libsumo, read_network(libsumo).signals, settings, {"C": case.phase_states})
        for state, duration_s in sequence:
            for _ in range(round(duration_s / step_s)):
                now_s = libsumo.simulation.getTime()
                if state:
                    libsumo.trafficlight.setRedYellowGreenState("C", state)
                libsumo.simulationStep()
                audit.record_step(now_s)
        audit.close(libsumo.simulation.getTime())
    return dict(audit.violations["C"])


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_injected_violation_is_reported_and_its_legal_variant_passes(config, tmp_path, case):
    illegal, legal = (resolve_variants(case.sequence, version) for version in Variants._fields)
    assert run_audit(config, tmp_path, case, illegal) == {case.kind: 1}
    assert run_audit(config, tmp_path, case, legal) == {}


def test_every_kind_of_violation_has_a_case():
    names = {value for name, value in vars(kinds).items() if name.isupper()} - {kinds.FORBIDDEN}
    assert {case.kind for case in CASES.values()} == names


@pytest.mark.parametrize("kind", ["static", "actuated", "next", "NEMA"])
@pytest.mark.parametrize(("seed", "step_s"), [(0, 1), (1, 1), (2, 0.5), (3, 0.3)])
def test_generated_plan_passes_its_own_audit(config, tmp_path, kind, seed, step_s):
    case = Case("", generate_program(random.Random(seed), kind), [])
    assert run_audit(config, tmp_path, case, [(None, 400)], step_s) == {}
