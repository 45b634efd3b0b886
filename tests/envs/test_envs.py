"""The PettingZoo and Gymnasium environments, on both simulators."""

import os
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from commands import find_sumo_processes
from crossroads import format_flows, write_scenario
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test, parallel_seed_test

import trafficmbrl
from trafficmbrl import InputError, Observation, Settings
from trafficmbrl.envs.measures import REWARDS
from trafficmbrl.scenario.catalogue import find_catalogue_scenarios
from trafficmbrl.scenario.programs import get_sumo_home

both_simulators = pytest.mark.parametrize("simulator", ["sumo", "local"])
no_warnings = pytest.mark.filterwarnings("error::UserWarning")


@no_warnings
@both_simulators
def test_the_pettingzoo_api_and_seed_tests_pass(simulator):
    def make_env():
        return trafficmbrl.parallel_env("cologne3", simulator, episode_s=200)

    parallel_api_test(make_env(), num_cycles=150)
    parallel_seed_test(make_env, num_cycles=50)


@no_warnings
@both_simulators
def test_the_gymnasium_env_checker_passes(cross, simulator):
    with gymnasium.make("trafficmbrl/Signal-v0", scenario=cross, simulator=simulator) as env:
        check_env(env.unwrapped)


def run_episode(env, seed=1, policy=lambda step, agent: step // 10):
    """Run one episode, and return each step's observations, rewards and infos."""
    observations, infos = env.reset(seed=seed)
    steps = [(observations, {}, infos)]
    while env.agents:
        actions = {a: policy(len(steps) - 1, a) % env.action_space(a).n for a in env.agents}
        observations, rewards, terminated, _, infos = env.step(actions)
        assert not any(terminated.values())
        steps.append((observations, rewards, infos))
    env.close()
    return steps


@both_simulators
@pytest.mark.parametrize("observation", ["movements", "sumo-rl"])
def test_observations_lie_in_their_spaces_even_in_a_jam(simulator, observation):
    env = trafficmbrl.parallel_env("cologne3", simulator, observation=observation, episode_s=900)
    steps = run_episode(env, policy=lambda step, agent: 1)
    assert len(steps) == 451
    for observations, _, infos in steps:
        for agent, row in observations.items():
            assert row in env.observation_space(agent)
            mask = infos[agent]["action_mask"]
            assert mask[env.action_space(agent).sample(mask)] == 1


@pytest.mark.parametrize("reward", ["time-loss", "queue", "average-speed"])
def test_the_two_simulators_give_similar_rewards(tmp_path, reward):
    config = write_scenario(tmp_path, format_flows(end=3600), options={"end": 3600})
    in_sumo, local = (
        np.mean(
            [
                rewards["C"]
                for _, rewards, _ in run_episode(
                    trafficmbrl.parallel_env(config, name, reward=reward),
                    policy=lambda step, _: step // 15 % 2,
                )[1:]
            ]
        )
        for name in ("sumo", "local")
    )
    assert local == pytest.approx(in_sumo, rel=0.2)


SUMO_RL_EPISODE = """
import pickle, sys, sumo_rl
directory, out = sys.argv[1:]
env = sumo_rl.SumoEnvironment(
    f"{directory}/cologne3.net.xml", f"{directory}/cologne3.rou.xml", begin_time=25200,
    num_seconds=900, yellow_time=3, sumo_seed=1, add_system_info=False, add_per_agent_info=False,
    reward_fn=lambda ts: {name: reward(ts) for name, reward in ts.reward_fns.items()},
)
steps = [(env.reset(), {})]
for step in range(180):
    actions = {n: step // 4 % ts.num_green_phases for n, ts in env.traffic_signals.items()}
    steps.append(env.step(actions)[:2])
pickle.dump(steps, open(out, "wb"))
"""


def test_sumo_rls_observation_and_rewards_are_equal_on_the_same_episode(tmp_path):
    program = [
        sys.executable,
        "-c",
        SUMO_RL_EPISODE,
        find_catalogue_scenarios()["cologne3"].parent,
        tmp_path / "out",
    ]
    environment = {**os.environ, "SUMO_HOME": str(get_sumo_home())}
    subprocess.run(program, env=environment, check=True, capture_output=True)
    expected = np.load(tmp_path / "out", allow_pickle=True)
    options = {
        "settings": Settings(decision_interval_s=5),
        "observation": "sumo-rl",
        "episode_s": 900,
    }
    for name in REWARDS.keys() - {"time-loss"}:
        actual = run_episode(
            trafficmbrl.parallel_env("cologne3", reward=name, **options), 1, lambda s, _: s // 4
        )
        for (observations, rewards, _), (expected_observations, expected_rewards) in zip(
            actual, expected, strict=True
        ):
            assert {
                a: pytest.approx(row, abs=1e-6) for a, row in observations.items()
            } == expected_observations
            assert rewards == pytest.approx({a: r[name] for a, r in expected_rewards.items()})
        assert len({rewards["360082"] for _, rewards, _ in actual[1:]}) > 5


def test_custom_observations_and_rewards_work_in_parallel_and_vector_envs():
    options = {
        "observation": Observation(lambda view: view.lanes["halted"], low=0, high=500),
        "reward": lambda view: -view.lanes["halted"].sum(axis=-1),
    }
    for observations, rewards, _ in run_episode(
        trafficmbrl.parallel_env("cologne3", "local", episode_s=200, **options)
    )[1:]:
        assert rewards == {agent: -row.sum() for agent, row in observations.items()}
    assert min(rewards.values()) < 0
    envs = trafficmbrl.vector_env("cologne3", 7, **options)
    envs.reset(seed=0)
    for _ in range(50):
        observations, rewards, *_ = envs.step(np.zeros(7, int))
    assert observations in envs.observation_space
    assert (rewards == -observations.sum(axis=1)).all()
    assert rewards.min() < 0


def test_concurrent_envs_are_independent_and_leave_no_process(cross):
    before = find_sumo_processes()
    envs = [trafficmbrl.parallel_env(cross) for _ in range(3)]
    totals = np.zeros(3)
    for env, seed in zip(envs, (1, 1, 2), strict=True):
        env.reset(seed=seed)
    for _ in range(100):
        totals += [env.step({"C": 0})[1]["C"] for env in envs]
    assert totals[0] == totals[1] != totals[2]
    assert len(find_sumo_processes() - before) == 3
    envs[0].close()
    del envs, env
    assert find_sumo_processes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "has 3 signals. Choose one"),
        ({"signal": "36008"}, "Did you mean 36008"),
        ({"simulator": "SUMO2"}, "'sumo' or 'local'"),
        ({"reward": "queues"}, "Did you mean queue"),
        ({"observation": lambda view: view.features}, "one row of numbers"),
    ],
)
def test_invalid_options_are_explained(options, message):
    with pytest.raises(InputError, match=message):
        gymnasium.make("trafficmbrl/Signal-v0", scenario="cologne3", **options)


@pytest.mark.integration
@pytest.mark.parametrize(
    ("example", "module", "budget"),
    [("stable_baselines3_ppo.py", "stable_baselines3", 2000), ("rllib_ppo.py", "tree", 2)],
)
def test_an_example_trains(example, module, budget, tmp_path, monkeypatch):
    pytest.importorskip(module, reason="the examples extra is not installed")
    script = Path(__file__).parents[2] / "examples" / example
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # beside a busy core, torch's threads only spin
    process = subprocess.run(
        [sys.executable, script, str(budget)], capture_output=True, text=True, cwd=tmp_path
    )
    assert process.returncode == 0, process.stderr
    assert float(process.stdout.split()[-2]) > 0
