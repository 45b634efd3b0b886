"""Test changes of phase in SUMO, against the sequences that each plan prescribes."""

from contextlib import closing
from itertools import groupby, pairwise
from pathlib import Path

import libsumo
import numpy as np
import pytest
from crossroads import PLAN, format_program, open_sumo, run_controller, write_scenario
from test_programs import format_nema_program

import trafficmbrl
from trafficmbrl import Controller, SafeController, Settings
from trafficmbrl.evaluation.programs import apply_interval_settings, compute_min_greens_s
from trafficmbrl.sumo.jobs import start_inspection

CASES = Path(__file__).parents[1] / "cases" / "signal_rules"
ALL_RED = "r" * 20


class ScriptedController(SafeController):
    """Goes to each of `phases` in turn, as soon as that is legal, and stays in the last."""

    def __init__(self, phases, **rules):
        super().__init__(Settings(decision_interval_s=1, rules=rules))
        self.pending = list(phases)

    def choose(self, driver, sightings):
        if len(self.pending) > 1 and driver.signals.clocks["phase"][0] == self.pending[0]:
            self.pending.pop(0)
        return np.array(self.pending[:1])


def record_states(sumo, controller, duration_s):
    """Return (state, seconds) for each state of the first signal. The last is cut short."""
    signal, states = sumo.trafficlight.getIDList()[0], []
    for _ in range(round(duration_s / sumo.simulation.getDeltaT())):
        controller.step()
        sumo.simulationStep()
        states.append(sumo.trafficlight.getRedYellowGreenState(signal))
    step_s = sumo.simulation.getDeltaT()
    return [(state, round(len(list(run)) * step_s, 3)) for state, run in groupby(states)]


def run_script(config, output_directory, phases, duration_s=120, **rules):
    """Return the states after the initial phase, without traffic."""
    with open_sumo(config, output_directory) as sumo:
        sumo.simulation.setScale(0)
        (controller := ScriptedController(phases, **rules)).attach(sumo)
        return record_states(sumo, controller, duration_s)[1:]


def test_each_approach_gets_its_own_intergreen_and_red_amber(tmp_path):
    assert run_script(CASES / "intergreen.sumocfg", tmp_path, [1, 0])[:8] == [
        ("yyyyrrrryyyyrrrrrrrr", 3),
        ("rrrruuuurrrrrrrrrrrr", 1),
        ("rrrrgGGgrrrrrrrrrrrr", 3),
        ("rrrrgGGgrrrruuuurrrr", 1),
        ("rrrrgGGgrrrrgGGgrrrr", 5),
        ("rrrryyyyrrrryyyyrrrr", 3),
        (ALL_RED, 2),
        ("uuuurrrruuuurrrrrrrr", 1),
    ]


def test_skipping_a_stage_keeps_its_all_red(tmp_path):
    states = run_script(CASES / "skipped_stage" / "case.sumocfg", tmp_path, [2])
    assert states[:2] == [("yyyyrrrryyyyrrrr", 3), ("r" * 16, 2)]


def test_a_protected_turn_gets_a_yellow_and_a_permissive_one_is_not_trapped(tmp_path):
    states = run_script(CASES / "yellow_trap.sumocfg", tmp_path, [1, 0])
    assert states[:2] == [("gGGyrrrrrrrrrrrrrrrr", 4), ("gGGrrrrrrrrrrrrrrrrr", 2)]
    # Link 11 loses its green, so the oncoming links 1 and 2 end too, and start again.
    assert [(state[1:3] + state[11], seconds) for state, seconds in states[3:5]] == [
        ("yyy", 4),
        ("rrr", 2),
    ]
    assert states[5][0] == "gGGGrrrrrrrrrrrrrrrr"


def test_a_walk_keeps_its_lead_its_duration_and_its_clearance(tmp_path):
    """The plan has a lead of 4 s, and 22 s from the end of a walk to the next."""
    states = run_script(CASES / "pedestrians.sumocfg", tmp_path, [2, 0])
    assert states[1:7] == [
        ("gGGgrrrrgGGgrrrrrrrr", 16),
        ("yyyyrrrryyyyrrrrrrrr", 4),
        (ALL_RED, 2),
        ("rrrrrrrrrrrrrrrrGrGr", 4),
        ("rrrrgGGgrrrrgGGgGrGr", 5),
        ("rrrrgGGgrrrrgGGgrrrr", 16),
    ]


def test_a_clearance_outlasts_a_phase_without_the_walk(tmp_path):
    states = run_script(CASES / "pedestrians.sumocfg", tmp_path, [1, 2])
    assert states[1:3] == [("gGGgrrrrgGGgrrrrrrrr", 16), ("yyyyrrrryyyyrrrrrrrr", 4)]


def test_a_walk_does_not_start_into_running_traffic(tmp_path):
    states = [state for state, _ in run_script(CASES / "pedestrians.sumocfg", tmp_path, [1, 0])]
    turns_at_walk = [new[0] + new[3] for old, new in pairwise(states) if old[17] + new[17] == "rG"]
    assert turns_at_walk == ["rr"]


def test_a_yellow_and_an_all_red_are_each_rounded_up(tmp_path):
    stages = [("GGgrrrGGgrrr", 30), ("yyyrrryyyrrr", 3.2), ("r" * 12, 1.8)]
    stages += [("rrrGGgrrrGGg", 30), ("rrryyyrrryyy", 3.2), ("r" * 12, 1.8)]
    config = write_scenario(
        tmp_path, additional=format_program(stages), options={"step-length": 0.1}
    )
    assert run_script(config, tmp_path, [1], 30)[:2] == [("yyyrrryyyrrr", 4), ("r" * 12, 2)]


@pytest.mark.parametrize(
    ("rules", "expected_s"),
    [
        ({}, [100]),
        ({"yellow_s": 4}, [4]),
        ({"yellow_s": 3.5, "all_red_s": 2}, [4, 2]),
    ],
)
def test_settings_override_the_yellow_and_the_all_red(tmp_path, rules, expected_s):
    config = CASES / "placeholder_yellow" / "case.sumocfg"
    states = run_script(config, tmp_path, [1], 250, **rules)
    assert [seconds for _, seconds in states[:-1]] == expected_s


def test_settings_override_the_walk_and_its_clearance(tmp_path):
    states = run_script(
        CASES / "pedestrians.sumocfg", tmp_path, [2, 0], walk_s=15, pedestrian_clearance_s=12
    )
    first = next(index for index, (state, _) in enumerate(states) if state[16] == "G")
    assert [(state[16:], seconds) for state, seconds in states[first : first + 6]] == [
        ("GrGr", 4),
        ("GrGr", 11),
        ("rrrr", 6),
        ("rrrr", 4),
        ("rrrr", 2),
        ("rGrG", 4),
    ]


def test_check_names_an_implausible_yellow_until_a_setting_overrides_it():
    config = CASES / "placeholder_yellow" / "case.sumocfg"
    problems = " ".join(trafficmbrl.check(config).problems)
    assert "a yellow of 100 s is implausibly long" in problems
    assert "The controller allows 375 s when it must" in problems
    assert trafficmbrl.check(config, Settings(signals={"C": {"yellow_s": 3}})).problems == []


def test_a_wait_that_cannot_be_met_does_not_end_each_green_at_its_minimum(tmp_path):
    """Minimum greens of 130 s, and a policy that never leaves its phase."""
    stages = [(state, 150, 'minDur="130"') if s > 20 else (state, s) for state, s in PLAN]
    with open_sumo(write_scenario(tmp_path, additional=format_program(stages)), tmp_path) as sumo:
        (controller := ScriptedController([0])).attach(sumo)
        states = record_states(sumo, controller, 600)
    # The first green ends sooner, since its calls come late enough for the limit to be met.
    assert [seconds for state, seconds in states if state == PLAN[0][0]][1] > 160


def test_no_vehicle_is_discarded_or_kept_out_by_a_red(tmp_path):
    with open_sumo(CASES / "fast_insertion.sumocfg", tmp_path) as sumo:
        (controller := Controller.load("pretrained")).attach(sumo)
        departed_count = 0
        while sumo.simulation.getTime() < 600:
            controller.step()
            sumo.simulationStep()
            departed_count += sumo.simulation.getDepartedNumber()
        pending_count = len(sumo.simulation.getPendingVehicles())
    assert departed_count + pending_count == 220
    assert pending_count < 10


TIMETABLE = (
    '<WAUT id="w" startProg="test" period="50"><wautSwitch time="13" to="night"/>'
    '<wautSwitch time="37" to="test"/></WAUT><wautJunction wautID="w" junctionID="C"/>'
)


@pytest.mark.parametrize(
    "additional",
    [
        format_program(),
        format_nema_program(),
        format_program(name="night") + format_program() + TIMETABLE,
    ],
    ids=["static", "NEMA", "timetable"],
)
def test_no_kind_of_program_discards_a_vehicle_or_logs_a_warning(tmp_path, capfd, additional):
    routes = (
        '<vType id="car" speedDev="0"/><flow id="west" type="car" end="200" period="10" '
        'from="WC" to="CE" departLane="0" departPos="-5" departSpeed="11"/>'
    )
    config = write_scenario(tmp_path, routes, additional)
    libsumo.start(["sumo", "-c", str(config), "--no-step-log"])
    with closing(libsumo):
        (controller := ScriptedController([0])).attach(libsumo)
        departed_count = 0
        for _ in range(200):
            controller.step()
            libsumo.simulationStep()
            departed_count += libsumo.simulation.getDepartedNumber()
        assert departed_count + len(libsumo.simulation.getPendingVehicles()) == 20
    assert "online" not in capfd.readouterr().err


def test_a_state_holds_for_days(tmp_path):
    """The online program has the plan's stages too, and must never advance to them."""
    config = write_scenario(tmp_path, "", options={"end": 300_000, "step-length": 10})
    with open_sumo(config, tmp_path) as sumo:
        run_controller(sumo, ScriptedController([1]), 100)
        for day in (1, 2, 3):
            sumo.simulationStep(day * 90_000)
            assert sumo.trafficlight.getRedYellowGreenState("C") == PLAN[3][0]


@pytest.mark.parametrize("saved_at_s", [0, 40, 97, 103])
@pytest.mark.parametrize("reload", ["loadState", "load"])
def test_a_controller_continues_after_sumo_reloads(
    tmp_path, cross, switching_weights, reload, saved_at_s
):
    """States are saved under the plan up to 50 s, and then under the controller."""
    controller, state_file = Controller(switching_weights, Settings()), str(tmp_path / "state.xml")
    with open_sumo(cross, tmp_path) as sumo:
        run_controller(sumo, controller, saved_at_s, min(saved_at_s, 50))
        sumo.simulation.saveState(state_file)
        record_states(sumo, controller, 200)
        if reload == "load":
            sumo.simulation.load(["-c", str(cross), "--begin", str(10 * saved_at_s), "-e", "9999"])
        else:
            sumo.simulation.loadState(next(map(str, tmp_path.rglob("*state.xml"))))
        states = record_states(sumo, controller, 200)
    assert max(seconds for _, seconds in states[-20:]) <= 8
    assert len(states) > 30


def test_a_signal_that_another_client_sets_is_taken_back(tmp_path, cross):
    with open_sumo(cross, tmp_path) as sumo:
        run_controller(sumo, controller := ScriptedController([0]), 20)
        sumo.trafficlight.setRedYellowGreenState("C", "rrrGGGrrrrrr")
        states = record_states(sumo, controller, 30)
    assert [state for state, _ in states] == ["rrrGGGrrrrrr", "rrryyyrrrrrr", "r" * 12, PLAN[0][0]]


def run_nema(tmp_path, controller, recalls, routes=None):
    """Return each ring phase's green times, by a link that it alone gives a `G`."""
    parameters = "".join(f'<param key="{key}" value="{value}"/>' for key, value in recalls.items())
    logic = format_nema_program().replace("</tlLogic>", f"{parameters}</tlLogic>")
    with open_sumo(write_scenario(tmp_path, routes, logic), tmp_path) as sumo:
        controller.attach(sumo)
        states = record_states(sumo, controller, 600)
    links = {1: 11, 2: 4, 3: 8, 4: 1, 5: 5, 6: 10, 7: 2, 8: 7}
    return {
        name: [
            sum(seconds for _, seconds in run)
            for is_green, run in groupby(states, lambda row, link=link: row[0][link] == "G")
            if is_green
        ]
        for name, link in links.items()
    }


def test_a_nema_phase_ends_at_its_maximum_only_if_another_is_called(tmp_path):
    assert run_nema(tmp_path / "empty", ScriptedController([3]), {}, routes="")[2][-1] > 500
    greens_s = run_nema(tmp_path / "called", ScriptedController([3]), {})
    assert 38 <= max(greens_s[2][1:-1]) <= 40


def test_a_nema_phase_on_recall_is_served_in_every_cycle(tmp_path):
    greens_s = run_nema(
        tmp_path, ScriptedController([3]), {"minRecall": "3,8", "maxRecall": "7"}, routes=""
    )
    assert len(greens_s[2]) > 3
    assert all(len(greens_s[name]) >= len(greens_s[2]) - 1 for name in (3, 7, 8))
    assert set(greens_s[7][:-1]) == {40}


def test_baselines_that_sumo_runs_take_the_interval_settings():
    settings = Settings(rules={"yellow_s": 4, "all_red_s": 1})
    scenario_info = start_inspection(
        CASES / "placeholder_yellow" / "case.sumocfg", settings
    ).result()
    (signal,) = apply_interval_settings(scenario_info, settings).signals
    assert [(stage.state, stage.duration_s) for stage in signal.program.stages] == [
        ("rrryyyrrryyy", 4),
        ("r" * 12, 1),
        ("GGgrrrGGgrrr", 100),
        ("yyyrrryyyrrr", 4),
        ("r" * 12, 1),
        ("rrrGGgrrrGGg", 100),
    ]


def test_a_baseline_with_interval_settings_serves_a_link_that_is_green_only_in_a_change(tmp_path):
    stages = [("GGgrrrGGgrrr", 30), ("yyyrrryyyrrr", 3), ("rrrGGgrrrGGr", 30)]
    stages += [("rrryyyrrryyG", 3), ("rrrrrrrrrrry", 3)]
    settings = Settings(rules={"yellow_s": 4})
    scenario_info = start_inspection(
        write_scenario(tmp_path, additional=format_program(stages)), settings
    ).result()
    (signal,) = apply_interval_settings(scenario_info, settings).signals
    greens = [stage.state for stage in signal.program.stages if "G" in stage.state]
    assert greens == ["GGgrrrGGgrrr", "rrrGGgrrrGGr", "rrrrrrrrrrrG"]


def test_the_longest_wait_holds_while_the_present_calls_allow_it(tmp_path):
    """A call for the first phase could wait over 120 s, but only the second is called."""
    stages = [*PLAN[:3], (PLAN[3][0], 130, 'minDur="120"'), *PLAN[4:]]
    trip = '<trip id="v" depart="0" from="EC" to="CW" departPos="-1.5"/>'
    with open_sumo(write_scenario(tmp_path, trip, format_program(stages)), tmp_path) as sumo:
        (controller := ScriptedController([0])).attach(sumo)
        states = record_states(sumo, controller, 200)
    assert controller.driver.rules.signals["relaxed_wait_s"] > 150
    assert 115 <= sum(seconds for _, seconds in states[:3]) <= 122
    assert states[3][0] == PLAN[3][0]


def test_a_baseline_keeps_a_stage_that_runs_within_a_clearance(tmp_path):
    stages = [
        ("GGgrrrGGgrrr", 30),
        ("yyyrrrGGgrrr", 3),
        ("rrrrrrGGgrrr", 8),
        ("rrrrrryyyrrr", 3),
        ("rrrGGgrrrGGg", 30),
        ("rrryyyrrryyy", 3),
    ]
    config = write_scenario(tmp_path, additional=format_program(stages))
    (signal,) = start_inspection(config, Settings()).result().signals
    assert compute_min_greens_s(signal, Settings().rules) == [5, 0, 8, 0, 5, 0]
