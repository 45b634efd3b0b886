"""The vector environment's spaces, seeding, autoreset and demand."""

import numpy as np
import pytest
from crossroads import TRIPS, format_flows, write_scenario

import trafficmbrl
from trafficmbrl import InputError


def run_steps(envs, seed, step_count=50, action=1):
    envs.reset(seed=seed)
    return [envs.step(np.full(envs.num_envs, action)) for _ in range(step_count)]


def measure_inflow_per_s(config):
    envs = trafficmbrl.vector_env(config, 64)
    run_steps(envs, 0, step_count=300)
    return envs.simulator.state.envs["entered_count"].mean() / 600


def test_steps_have_the_declared_shapes_and_dtypes(cross):
    envs = trafficmbrl.vector_env(cross, num_envs=8)
    assert (envs.unwrapped.decision_interval, envs.signals) == (2, ["C"] * 8)
    for observations, rewards, terminated, truncated, info in run_steps(envs, 0):
        assert observations in envs.observation_space
        assert (rewards.shape, terminated.any(), truncated.any()) == ((8,), False, False)
        assert (info["action_mask"].shape, info["action_mask"].dtype) == ((8, 3), np.int8)
    assert (info["phase"] == 1).all()
    assert rewards.sum() < 0


def test_a_seed_repeats_and_another_differs(cross):
    envs = trafficmbrl.vector_env(cross, num_envs=4)
    first, other, again = (run_steps(envs, seed)[-1][0] for seed in (1, 2, 1))
    assert (first == again).all()
    assert (first != other).any()


def test_an_episode_is_truncated_and_the_next_step_resets(cross):
    steps = run_steps(trafficmbrl.vector_env(cross, 4, episode_s=60), 0, step_count=32)
    assert [index for index, step in enumerate(steps) if step[3].all()] == [29]
    assert not steps[30][1].any()
    assert (steps[30][4]["phase"] == 0).all()


def test_inflow_follows_the_demand_even_after_its_file_changes(tmp_path):
    for trips in (TRIPS, {("NC", "CS"): 0.15}):
        config = write_scenario(tmp_path, format_flows(trips, 3600), options={"end": 3600})
        assert measure_inflow_per_s(config) == pytest.approx(sum(trips.values()), rel=0.1)


def test_invalid_use_is_explained(cross):
    with pytest.raises(InputError, match="num_envs"):
        trafficmbrl.vector_env(cross, 0)
    envs = trafficmbrl.vector_env(cross, 4)
    with pytest.raises(RuntimeError, match="reset"):
        envs.step(np.zeros(4, int))
    envs.reset()
    with pytest.raises(InputError, match="4 whole numbers"):
        envs.step(np.zeros(3, int))
