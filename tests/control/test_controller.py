"""Test the controller in SUMO, against SUMO's log of signal states."""

import json

import numpy as np
import pytest
import safetensors.numpy
import traci
from audit import (
    LOG_STATES,
    PLAN_CLEARANCE_S,
    PLAN_YELLOW_S,
    find_spans,
    find_violations,
    read_logged_states,
)
from crossroads import (
    PLAN,
    format_program,
    load_scenario_regions,
    open_sumo,
    run_controller,
    write_arterial,
    write_scenario,
)

from trafficmbrl import Controller, InputError, Settings
from trafficmbrl.policies.layout import Layout
from trafficmbrl.policies.phase_scorer import compute_greedy_actions
from trafficmbrl.scenario.programs import get_sumo_home, run_program
from trafficmbrl.signals.features import ARRIVING, FLOW, IN_JUNCTION, QUEUED
from trafficmbrl.signals.observation import build_static_features
from trafficmbrl.signals.rules import build_timing_rules

PLAN_STATES = [state for state, _ in PLAN]


def run_and_log_states(controller, directory, until_s=400, attach_at_s=0, **scenario):
    config = write_scenario(directory / "in", additional=format_program() + LOG_STATES, **scenario)
    with open_sumo(config, directory) as sumo:
        run_controller(sumo, controller, until_s, attach_at_s)
    return read_logged_states(directory)


@pytest.mark.parametrize("step_s", [1, 0.1, 0.3, 0.7, 2])
def test_states_are_legal_at_any_step_length(tmp_path, switching_weights, step_s):
    states = run_and_log_states(
        Controller(switching_weights, Settings()), tmp_path, options={"step-length": step_s}
    )
    assert len(find_spans(states)) > 40
    assert find_violations(states, PLAN_STATES, PLAN_YELLOW_S, PLAN_CLEARANCE_S) == []


@pytest.mark.parametrize("attach_at_s", [29, 30, 31, 34, 35, 36, 37, 62, 65, 71, 74])
def test_a_controller_takes_over_a_running_signal_legally(tmp_path, switching_weights, attach_at_s):
    states = run_and_log_states(
        Controller(switching_weights, Settings()), tmp_path, 200, attach_at_s
    )
    assert find_violations(states, PLAN_STATES, PLAN_YELLOW_S, PLAN_CLEARANCE_S) == []
    assert len(find_spans([row for row in states if row[0] > attach_at_s])) > 20


def test_a_second_controller_takes_over_from_the_first(tmp_path, switching_weights, heuristic):
    short_program = format_program(
        [(state, min(seconds, 2)) for state, seconds in PLAN], name="unused"
    )
    config = write_scenario(
        tmp_path / "in", additional=format_program() + short_program + LOG_STATES
    )
    with open_sumo(config, tmp_path) as sumo:
        sumo.trafficlight.setProgram("C", "test")
        for until_s in range(23, 1200, 23):
            run_controller(sumo, Controller(switching_weights, Settings()), until_s)
    states = read_logged_states(tmp_path)
    assert find_violations(states, PLAN_STATES, PLAN_YELLOW_S, PLAN_CLEARANCE_S) == []
    assert len(find_spans([row for row in states if row[0] > 450])) > 20


def test_with_no_weights_the_plan_runs(tmp_path):
    states = run_and_log_states(Controller(None, Settings()), tmp_path, 150)
    assert [(state, end - start) for state, start, end in find_spans(states)][:7] == PLAN[1:]


def test_traci_and_libsumo_give_the_same_states(tmp_path, heuristic):
    libsumo_states = run_and_log_states(Controller(heuristic, Settings()), tmp_path, 200)
    config = tmp_path / "in" / "cross.sumocfg"
    traci.start(
        [str(get_sumo_home() / "bin" / "sumo"), "-c", str(config), "--seed", "1"], label="test"
    )
    connection = traci.getConnection("test")
    run_controller(connection, Controller(heuristic, Settings()), 200)
    connection.close()
    assert read_logged_states(config.parent) == libsumo_states


def test_weights_and_settings_survive_save_and_load(tmp_path, switching_weights):
    settings = Settings(rules={"min_green_s": 8}, signals={"C": {"max_green_s": 40}})
    Controller(switching_weights, settings).save(tmp_path / "controller.safetensors")
    loaded = Controller.load(tmp_path)
    assert (
        loaded.settings.get_signal_rules("C").min_green_s,
        loaded.settings.get_signal_rules("C").max_green_s,
    ) == (8, 40)
    assert all(
        (loaded.weights[name] == switching_weights[name]).all() for name in switching_weights
    )


def test_an_invalid_controller_file_is_rejected(tmp_path, heuristic):
    file = tmp_path / "controller.safetensors"

    def get_load_error(path=tmp_path):
        with pytest.raises(InputError, match=str(tmp_path)) as error_info:
            Controller.load(path)
        return str(error_info.value)

    def write_controller(weights, **header):
        header = {"format_version": 1, "holds": "controller", "settings": {}, **header}
        safetensors.numpy.save_file(weights, file, {"trafficmbrl": json.dumps(header)})

    assert "doesn't exist" in get_load_error(tmp_path / "none")
    assert "holds no controller" in get_load_error()
    write_controller(heuristic)
    file.write_bytes(file.read_bytes()[:-100])
    assert "can't be read" in get_load_error()
    safetensors.numpy.save_file(heuristic, file)
    assert "not written by trafficmbrl" in get_load_error()
    write_controller(heuristic, format_version=99)
    assert "format version 99" in get_load_error()
    write_controller({**heuristic, "score": heuristic["score"] + np.nan})
    assert "not all finite" in get_load_error()
    write_controller({"score": heuristic["score"]})
    assert "not those of a policy" in get_load_error()


@pytest.mark.parametrize("external_state", ["GGGrrrrrrrrr", "yyyrrrrrrrrr"])
def test_a_state_that_another_client_set_is_ended_legally(
    tmp_path, switching_weights, external_state
):
    config = write_scenario(tmp_path / "in", additional=format_program() + LOG_STATES)
    with open_sumo(config, tmp_path) as sumo:
        sumo.trafficlight.setRedYellowGreenState("C", external_state)
        run_controller(sumo, Controller(switching_weights, Settings()), 200)
    states = read_logged_states(tmp_path)
    assert (
        find_violations(states, [*PLAN_STATES, external_state], PLAN_YELLOW_S, PLAN_CLEARANCE_S)
        == []
    )
    assert len(find_spans(states)) > 20
    assert "yyyrrrrrrrrr" in {state for _, state in states}


def test_a_vehicle_that_is_rerouted_while_it_waits_gets_its_new_green(tmp_path, heuristic):
    stages = [("GGrrrrrrrrrr", 20), ("yyrrrrrrrrrr", 3), ("rrGrrrrrrrrr", 9), ("rryrrrrrrrrr", 3)]
    trip = '<trip id="v" depart="0" from="NC" to="CS"/>'
    with open_sumo(write_scenario(tmp_path, trip, format_program(stages)), tmp_path) as sumo:
        controller = Controller(heuristic, Settings())
        controller.attach(sumo)
        for second in range(60):
            controller.step()
            sumo.simulationStep()
            if second == 16:
                sumo.vehicle.changeTarget("v", "CE")
        assert sumo.vehicle.getIDList() == () or sumo.vehicle.getRoadID("v") == "CE"


def test_a_vehicle_at_a_stop_line_inside_the_junction_is_served(tmp_path, heuristic):
    stages = [
        ("GGgrrrGGgrrrr", 30),
        ("yyyrrryyyrrrr", 3),
        ("rrrrrrrrrrrrG", 6),
        ("rrrrrrrrrrrry", 3),
    ]
    inner_stop_line = '<connection from="NC" to="CE" fromLane="0" toLane="0" '
    inner_stop_line += 'tl="C" linkIndex="2" linkIndex2="12"/>'
    (tmp_path / "n.tll.xml").write_text(
        f"<tlLogics>{format_program(stages, name='0')}{inner_stop_line}</tlLogics>"
    )
    trip = '<trip id="v" depart="0" from="NC" to="CE"/>'
    config = write_scenario(tmp_path, trip, "")
    options = {
        "sumo-net-file": "net.net.xml",
        "tllogic-files": "n.tll.xml",
        "output-file": "net.net.xml",
    }
    run_program("netconvert", options, tmp_path, "test")
    with open_sumo(config, tmp_path) as sumo:
        run_controller(sumo, controller := Controller(heuristic, Settings()), 100)
        assert controller.driver.regions[0].movements[-1].links == (12,)
        assert sumo.vehicle.getIDList() == ()


def test_a_turn_blocked_on_a_short_link_ends_the_green_that_blocks_it(tmp_path, heuristic):
    """The deadlock penalty outweighs any queue that the green is serving."""
    regions = load_scenario_regions(write_arterial(tmp_path, block_m=60), tmp_path)[:1]
    layout = Layout.from_regions(regions, build_timing_rules(regions, Settings()).colours)
    ((_, phase, turn),) = np.argwhere(layout.blocking_turns)
    features = build_static_features(regions)
    features[0, layout.phase_movement_matrix[0, 2 * phase] > 0, ARRIVING : ARRIVING + 4] = 3
    keeps_phase = []
    for column in (FLOW, IN_JUNCTION, QUEUED):
        features[0, turn, column] = 5
        mask = np.ones(layout.blocking_turns.shape[:2])
        keeps_phase.append(
            compute_greedy_actions(heuristic, features, layout, np.array([phase]), mask)[0] == phase
        )
    assert keeps_phase == [True, True, False]


def test_fallback_signals_survive_save_and_load(tmp_path, heuristic):
    config = write_arterial(tmp_path)
    first, second = (region.signal for region in load_scenario_regions(config, tmp_path))
    Controller(heuristic, Settings(), [first]).save(str(tmp_path / "part.safetensors"))
    with open_sumo(config, tmp_path) as sumo:
        run_controller(sumo, controller := Controller.load(tmp_path / "part.safetensors"), 100)
        assert [sumo.trafficlight.getProgram(name) for name in (first, second)] == ["0", "online"]
    assert list(controller.left_alone) == [first]
