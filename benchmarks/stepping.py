"""Measures the signal-seconds simulated in a wall-clock second, through one interface.

python benchmarks/stepping.py {sumo-rl,controller,env-sumo,env-local,vector-env} SCENARIO

All run the first 1,200 s in steps of 5 s, and move to the next phase every 20 s. `env-sumo` also
gives the rate of bare libsumo under the same lights. `controller` is `Controller.step` with the
pretrained policy, and also gives its time for a decision.
"""

import json
import os
import sys
import tempfile
import time
from contextlib import contextmanager
from importlib.metadata import distribution
from itertools import product
from pathlib import Path

import trafficmbrl
from trafficmbrl.scenario.catalogue import find_scenario, read_config_options

MAX_DURATION_S, STEP_S, PHASE_S, TIME_SLICE_S = 1200, 5, 20, 60
SETTINGS = {"decision_interval_s": STEP_S}


def get_duration_s(config):
    options = read_config_options(config)
    return int(
        min(float(options.get("end", "inf")) - float(options.get("begin", 0)), MAX_DURATION_S)
    )


def measure_rates(config, signal_count, clock=time.perf_counter, **steps):
    """Return the signal-seconds per second of each of `steps`, functions of the simulation time.

    They are interleaved in slices of TIME_SLICE_S, so that machine load affects them equally.
    """
    elapsed_s, end_s = dict.fromkeys(steps, 0), get_duration_s(config)
    for first_s, (name, step) in product(range(0, end_s, TIME_SLICE_S), steps.items()):
        start_s = clock()
        for second in range(first_s, min(first_s + TIME_SLICE_S, end_s), STEP_S):
            step(second)
        elapsed_s[name] += clock() - start_s
    return {name: round(signal_count * end_s / total_s) for name, total_s in elapsed_s.items()}


def make_cycling_step(env, phase_counts):
    return lambda second: env.step(
        {name: second // PHASE_S % count for name, count in phase_counts.items()}
    )


def make_sumo_rl_env(config, duration_s, **options):
    """Return sumo-rl's fastest environment: libsumo, the queue reward, and no extra info."""
    os.environ["SUMO_HOME"] = str(distribution("eclipse-sumo").locate_file("sumo"))
    os.environ["LIBSUMO_AS_TRACI"] = "quiet"
    import traci
    from sumo_rl import SumoEnvironment

    assert traci.isLibsumo(), "over a socket, SUMO's own time would go uncounted"
    config_options = read_config_options(config)
    return SumoEnvironment(
        net_file=str(config.parent / config_options["net-file"]),
        route_file=",".join(
            str(config.parent / name) for name in config_options["route-files"].split(",")
        ),
        begin_time=int(float(config_options.get("begin", 0))),
        num_seconds=duration_s,
        delta_time=STEP_S,
        reward_fn="queue",
        add_system_info=False,
        add_per_agent_info=False,
        sumo_seed=1,
        sumo_warnings=False,
        additional_sumo_cmd="--no-step-log",
        **options,
    )


def measure_sumo_rl(config, clock=time.perf_counter):
    env = make_sumo_rl_env(config, MAX_DURATION_S)
    env.reset()
    phase_counts = {name: signal.num_green_phases for name, signal in env.traffic_signals.items()}
    return measure_rates(
        config, len(phase_counts), clock, signal_s_per_s=make_cycling_step(env, phase_counts)
    )


def measure_parallel_env(config, simulator, **baseline_steps):
    env = trafficmbrl.parallel_env(config, simulator, settings=SETTINGS)
    env.reset(seed=1)
    phase_counts = {name: env.action_space(name).n for name in env.agents}
    return measure_rates(
        config,
        len(phase_counts),
        signal_s_per_s=make_cycling_step(env, phase_counts),
        **baseline_steps,
    )


def measure_vector_env(config):
    envs = trafficmbrl.vector_env(config, settings=SETTINGS)
    envs.reset(seed=1)
    phase_counts = envs.simulator.rules.signals["phases"][envs.simulator.env_regions]
    return measure_rates(
        config,
        envs.num_envs,
        signal_s_per_s=lambda second: envs.step(second // PHASE_S % phase_counts),
    )


@contextmanager
def open_sumo(config):
    """Start SUMO, and yield libsumo and the number of steps to take."""
    import libsumo  # here, so that the local simulators' memory is measured without it

    from trafficmbrl.sumo.launch import start_sumo

    with tempfile.TemporaryDirectory() as output_directory:
        start_sumo(config, 1, Path(output_directory))
        yield libsumo, round(get_duration_s(config) / libsumo.simulation.getDeltaT())
        libsumo.close()


class CyclingController(trafficmbrl.SafeController):
    decision_count = -1

    def choose(self, driver, sightings):
        self.decision_count += 1
        return self.decision_count * STEP_S // PHASE_S % driver.rules.signals["phases"]


def iterate_state_changes(config):
    """Yield the (signal, state) changes that the environment makes before each SUMO step."""
    controller, previous_states = CyclingController(trafficmbrl.Settings(**SETTINGS)), set()
    with open_sumo(config) as (sumo, step_count):
        controller.attach(sumo)
        names = [region.signal for region in controller.driver.regions]
        for _ in range(step_count):
            controller.step()
            states = {(name, sumo.trafficlight.getRedYellowGreenState(name)) for name in names}
            yield states - previous_states
            previous_states = states
            sumo.simulationStep()


def measure_sumo_env(config):
    changes = list(iterate_state_changes(config))
    with open_sumo(config) as (sumo, _):
        step_s = sumo.simulation.getDeltaT()

        def replay(second):
            for step_changes in changes[round(second / step_s) : round((second + STEP_S) / step_s)]:
                for name, state in step_changes:
                    sumo.trafficlight.setRedYellowGreenState(name, state)
                sumo.simulationStep()

        return measure_parallel_env(config, "sumo", bare_sumo_signal_s_per_s=replay)


def measure_controller(config):
    controller, controller_s, decision_count = trafficmbrl.Controller.load("pretrained"), 0, 0
    with open_sumo(config) as (sumo, step_count):
        controller.attach(sumo)
        controller.step()  # loads its kernels
        start_s = time.perf_counter()
        for _ in range(step_count):
            sumo.simulationStep()
            step_start_s = time.perf_counter()
            decision_count += controller.step() is not None
            controller_s += time.perf_counter() - step_start_s
        rate = (
            len(controller.driver.regions)
            * get_duration_s(config)
            / (time.perf_counter() - start_s)
        )
    return {
        "signal_s_per_s": round(rate),
        "decision_ms": round(1000 * controller_s / decision_count, 2),
    }


INTERFACES = {
    "sumo-rl": measure_sumo_rl,
    "controller": measure_controller,
    "env-sumo": measure_sumo_env,
    "env-local": lambda config: measure_parallel_env(config, "local"),
    "vector-env": measure_vector_env,
}

if __name__ == "__main__":
    print(json.dumps(INTERFACES[sys.argv[1]](find_scenario(sys.argv[2]))))
