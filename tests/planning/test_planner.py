"""The planner, against exact answers in its own model and against its policy in SUMO."""

from dataclasses import replace

import numpy as np
import pytest
from crossroads import (
    PLAN,
    format_flows,
    format_program,
    open_sumo,
    run_controller,
    write_arterial,
    write_run,
    write_scenario,
)

from trafficmbrl import Controller, InputError, Planner, Settings
from trafficmbrl.algorithms.ppo import init_training_weights
from trafficmbrl.models.influence.augmented import AugmentedSimulator, RootState
from trafficmbrl.models.physics.set_state import set_traffic_state
from trafficmbrl.planning.closures import close_lanes, divert_demand
from trafficmbrl.planning.lookahead import Lookahead, select_improved_actions
from trafficmbrl.policies.phase_scorer import initialize_weights
from trafficmbrl.runs.model_files import load_world_model
from trafficmbrl.scenario.making.demand import Timeline
from trafficmbrl.scenario.making.grid import Traffic, make_grid
from trafficmbrl.scenario.making.grid_layout import Streets
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.features import FLOW
from trafficmbrl.signals.sensing import DETECTION, Detections
from trafficmbrl.sumo.trips import TRIPS_FILE, read_trips

HEURISTIC = initialize_weights(np.random.default_rng(0))
HORIZON = 16


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("planned")
    steady = '<vType id="steady" sigma="0" speedDev="0"/>' + format_flows(vehicle_type="steady")
    config = write_scenario(directory, steady)
    return write_run(directory / "run", config, HEURISTIC)


def create_empty_simulator(model, num_envs, prepare=lambda simulator: None):
    """Return a reset simulator with no arrivals, or the result of `prepare` if it has one."""
    simulator = AugmentedSimulator(model.regions, model.settings, num_envs)
    prepared = prepare(simulator)
    simulator.reset_all(
        *model.build_shard_params([[0]]), np.random.default_rng(0), arrival_logit_offsets=-100
    )
    return prepared or simulator


def build_root_state(model, queued_count, approaching):
    """Return a state after the minimum green, with a queue at the east approach's red.

    `approaching` has the (distance_m, speed) of each vehicle at the north approach's green.
    """
    (region,), simulator = model.regions, create_empty_simulator(model, 1)
    for _ in range(4):
        simulator.sample_step(np.zeros(1, int))
    rows = []
    for link, vehicles in ((4, [(1 + 7.5 * i, 0) for i in range(queued_count)]), (1, approaching)):
        ((movement_index, movement),) = [
            pair for pair in enumerate(region.movements) if link in pair[1].links
        ]
        approach = region.lanes[movement.lane].approach
        turn = region.approaches[approach].exits.index(movement.exit)
        rows += [
            (0, approach, movement.lane, turn, movement_index, 0, NONE, 1e6, 1, *state)
            for state in vehicles
        ]
    detections = Detections([], np.array(rows, DETECTION), None, None)
    return RootState(0, simulator.signals, simulator.features, detections)


def find_optimal_action(model, root_state):
    """Return the optimal first action, by exhaustive search over the legal action sequences."""
    plans, discount = np.zeros((1, 0), int), model.settings.learning.discount_per_s**2
    for _ in range(HORIZON + 1):
        simulator, costs_s = create_empty_simulator(model, len(plans)), 0
        simulator.set_state(root_state, np.random.default_rng(0))
        for step, actions in enumerate(plans.T):
            costs_s -= discount**step * simulator.sample_step(actions.copy())
        parents, actions = simulator.signals.masks.nonzero()
        complete_plans, plans = plans, np.column_stack([plans[parents], actions])
    return complete_plans[np.argmin(costs_s), 0]


def test_the_root_action_is_that_of_exact_dynamic_programming(run):
    model, critic = load_world_model(run), init_training_weights(np.random.default_rng(0))
    critic["critic_bias"][:], critic["critic_out"][:] = 1, -1  # so the critic predicts 0
    lookahead = create_empty_simulator(
        model,
        6,
        lambda simulator: Lookahead(simulator, 2, HEURISTIC, critic, model.settings.learning),
    )
    cases = [
        (3, []),
        (1, [(45, 13), (65, 13)]),
        (5, [(150, 13)]),
        (2, [(40, 13)]),
        (1, [(110, 13)]),
    ]
    expected, actual = [], []
    for case in cases:
        expected.append(find_optimal_action(model, root_state := build_root_state(model, *case)))
        costs_s = lookahead.estimate_costs_s(
            root_state, HORIZON, np.random.default_rng(0), lambda: False
        )
        actual.append(costs_s[0].mean(axis=1).argmin())
    assert actual == expected
    assert set(expected) == {0, 1}


def test_an_insignificant_saving_keeps_the_policy_action():
    costs_s = np.array([[[10, 20, 30, 40], [9, 19, 29, 39]], [[10, 20, 30, 40], [19, 9, 39, 29]]])
    actions, all_legal, first_legal = np.zeros(2, int), np.ones((2, 2)), np.array([[1, 0]] * 2)
    assert select_improved_actions(actions, costs_s, all_legal, 1.5).tolist() == [1, 0]
    assert select_improved_actions(actions, costs_s, first_legal, 1.5).tolist() == [0, 0]


def test_a_state_copied_from_sumo_gives_the_same_features(run, tmp_path):
    model, controller, errors = load_world_model(run), Controller.load(run), []
    simulator, rng = create_empty_simulator(model, 1), np.random.default_rng(0)
    with open_sumo(run.parent / "cross.sumocfg", tmp_path) as sumo:
        controller.attach(sumo)
        for _ in range(300):
            if detections := controller.step():
                simulator.reset(np.arange(1), rng)
                set_traffic_state(simulator, detections.rows)
                simulator._step(np.arange(1), np.zeros(1, int), 0, simulator.zero_influence)
                errors.append(
                    abs(simulator.features - controller.driver.features)[..., :FLOW].sum()
                )
            sumo.simulationStep()
    assert np.mean(np.array(errors) < 0.01) > 0.8


def measure_delay_s(controller, config, output_directory):
    with open_sumo(config, output_directory) as sumo:
        run_controller(sumo, controller, 600)
    return read_trips(output_directory / TRIPS_FILE).delays_s.mean()


def test_the_planner_beats_its_policy_and_equals_it_with_no_time_budget(run, tmp_path):
    config, timed_out = run.parent / "cross.sumocfg", Planner(run, budget_ms=1e-6)
    policy_s = measure_delay_s(Controller.load(run), config, tmp_path)
    assert (measure_delay_s(timed_out, config, tmp_path), timed_out.overruled) == (policy_s, 0)
    assert measure_delay_s(Planner(run, budget_ms=1e6), config, tmp_path) < 0.95 * policy_s


def test_a_lane_that_is_opened_again_is_planned_for_as_before(run, tmp_path):
    planners = [Planner(run, budget_ms=1e6) for _ in range(3)]
    for planner in planners[1:]:
        planner.close_lane("NC_0")
    planners[2].open_lane("NC_0")
    overruled = []
    for planner in planners:
        with open_sumo(run.parent / "cross.sumocfg", tmp_path) as sumo:
            run_controller(sumo, planner, 200)
        overruled.append((planner.overruled, planner.choices))
    assert overruled[0] == overruled[2] != overruled[1]


def count_passed_vehicles(model, closed):
    """Return the count of vehicles that pass, by movement, while the phases cycle."""
    (region,), (params,) = model.regions, model.build_shard_params([[0]])
    simulator, total = AugmentedSimulator([close_lanes(region, closed)], Settings(), 32), 0
    diverted = replace(params, demand=divert_demand(params.demand, [region], closed))
    simulator.reset_all(diverted, np.random.default_rng(0))
    for step in range(100):
        simulator.sample_step(np.full(32, step // 10 % len(region.phases)))
        total += simulator.passed.sum(axis=0)
    return total


def test_the_models_traffic_moves_to_the_lane_beside_a_closed_one(tmp_path):
    streets, traffic = Streets(lanes=2, pocket_m=0), Traffic(entry_vehicles_per_h=400)
    config = make_grid(1, 1, tmp_path / "wide", streets, traffic, Timeline(duration_s=400))
    model = load_world_model(write_run(tmp_path / "run", config, HEURISTIC))
    (region,), lanes = model.regions, np.array([m.lane for m in model.regions[0].movements])
    lane = region.lanes[lanes[0]]
    before, after = count_passed_vehicles(model, set()), count_passed_vehicles(model, {lane.id})
    assert after[lanes == lanes[0]].sum() == 0 < before[lanes == lanes[0]].sum()
    is_adjacent = np.isin(lanes, lane.neighbours)
    assert after[is_adjacent].sum() > 1.3 * before[is_adjacent].sum()


@pytest.mark.parametrize("lane", ["NC_0", "WC_1"])
def test_a_turn_whose_only_lane_is_closed_is_not_made(run, lane):
    model = load_world_model(run)
    uses_lane = np.array([m.from_lane == lane for m in model.regions[0].movements])
    assert (
        count_passed_vehicles(model, {lane})[uses_lane].sum()
        == 0
        < count_passed_vehicles(model, set())[uses_lane].sum()
    )


def test_a_scenario_with_different_timings_is_rejected(run, tmp_path):
    longer = [(state, 6 if "y" in state else seconds) for state, seconds in PLAN]
    config = write_scenario(tmp_path / "longer", additional=format_program(longer))
    with open_sumo(config, tmp_path) as sumo, pytest.raises(InputError, match="lanes and timings"):
        Planner.load(run).attach(sumo)


def test_bad_input_is_named(run, tmp_path):
    with pytest.raises(InputError, match="No lane 'NC_1' leads to a signal"):
        Planner(run).close_lane("NC_1")
    with pytest.raises(InputError, match="budget_ms must be over 0"):
        Planner(run, budget_ms=0)
    with (
        open_sumo(write_arterial(tmp_path), tmp_path) as sumo,
        pytest.raises(InputError, match="has no model of signal"),
    ):
        Planner(run).attach(sumo)
