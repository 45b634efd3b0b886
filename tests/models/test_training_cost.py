"""Tests of each term of the training cost against values computed by hand."""

import numpy as np
import pytest
from crossroads import load_scenario_regions

from trafficmbrl import Settings
from trafficmbrl.backend.device import CPU
from trafficmbrl.backend.jit import f32
from trafficmbrl.models.factory import create_simulator
from trafficmbrl.models.physics.reward import convert_reward_to_cost
from trafficmbrl.signals.reward import compute_time_loss


@pytest.mark.parametrize(("speed", "expected_s"), [(0, 1), (2.5, 0.75), (10, 0), (12, 0)])
def test_time_loss_is_the_fraction_of_the_desired_speed_that_is_lost(speed, expected_s):
    assert compute_time_loss(f32(speed), f32(10)) == expected_s


def test_the_cost_is_the_time_loss_plus_the_upstream_spillback_and_exit_terms(cross, tmp_path):
    simulator = create_simulator(load_scenario_regions(cross, tmp_path), Settings(), 5, CPU)
    lights, passed, envs = simulator.signals.lights, simulator.passed, simulator.env_state
    envs["upstream_s"][1], envs["spillback_s"][2] = 0.5, 2
    passed[3:, 0], lights["exit_history"][3:, 0] = 2, 0.25
    lights["exit_level"][3:, 0] = 3, 1  # level 1 has no penalty
    rewards, penalties = np.full(5, -4, "f4"), (f32(3), f32(10))
    CPU.run_kernel(convert_reward_to_cost, 5, lights, passed, envs, *penalties, rewards)
    assert rewards.tolist() == [4, 4 + 0.5, 4 + 3 * 2, 4 + 10 * (3 - 1) * 0.25 * 2, 4]
