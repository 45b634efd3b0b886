"""Test that no action sequence makes a `SafeController` fail the audit on a generated program."""

import random
from contextlib import closing

import libsumo
import numpy as np
import pytest
from signal_programs import draw_seconds, generate_program, write_junction

from trafficmbrl import Settings
from trafficmbrl.control.safe import SafeController
from trafficmbrl.scenario.reading import read_network
from trafficmbrl.signals.region import find_regions
from trafficmbrl.sumo.launch import start_sumo
from trafficmbrl.sumo.measuring.audit import Audit

PROGRAM_KINDS = "static", "actuated", "next", "NEMA"
STEP_LENGTHS_S = 1, 1, 1, 0.5, 0.4, 0.25, 2
DURATION_S = 500


class RandomController(SafeController):
    """Ignores the action mask, and repeats its last action with a fixed probability."""

    def __init__(self, settings, rng):
        super().__init__(settings)
        self._rng, self._action = rng, 0
        self._repeat_probability = rng.choice([0, 0, 0.5, 0.9])

    def choose(self, driver, sightings):
        if self._rng.random() >= self._repeat_probability:
            self._action = self._rng.randrange(len(driver.regions[0].phases))
        return np.array([self._action])


def generate_rules(rng, phase_count):
    """Return a random subset of the agency's rules."""
    phase_indices = rng.sample(range(phase_count), phase_count)
    split = rng.randrange(1, phase_count)
    rules = {
        "yellow_s": draw_seconds(rng, 2, 6),
        "all_red_s": rng.choice([0, draw_seconds(rng, 0, 7)]),
        "walk_s": draw_seconds(rng, 4, 12),
        "pedestrian_clearance_s": draw_seconds(rng, 3, 15),
        "min_green_s": draw_seconds(rng, 5, 12),
        "max_green_s": draw_seconds(rng, 70, 90),
        "phase_order": "fixed",
        "barriers": [phase_indices[:split], phase_indices[split:]],
    }
    return {name: value for name, value in rules.items() if rng.random() < 0.3}


def run_example(config, directory, kind, seed):
    """Return the violations, and a description of the example with every state that it showed."""
    rng = random.Random(f"{kind} {seed}")
    program, step_s = generate_program(rng, kind), rng.choice(STEP_LENGTHS_S)
    (directory / "plan.add.xml").write_text(f"<additional>{program}</additional>")
    options = ["-a", str(directory / "plan.add.xml"), "--step-length", str(step_s)]
    start_sumo(config, 1, directory, options)
    with closing(libsumo):
        network = read_network(libsumo)
        (region,), _ = find_regions(network, Settings())
        rules = generate_rules(rng, len(region.phases)) if rng.random() < 0.4 else {}
        # The plan need not keep an agency's rules, so under those it never runs.
        attach_at_s = 0 if rules else rng.choice([0, rng.uniform(0, 100)])
        interval_s = rng.choice([1, 2, 2, 5])
        settings = Settings(decision_interval_s=interval_s, rules={"max_wait_s": 3600, **rules})
        audit = Audit(libsumo, network.signals, settings, {"C": [p.state for p in region.phases]})
        controller, states = RandomController(settings, rng), []
        while (now_s := libsumo.simulation.getTime()) < DURATION_S:
            if now_s >= attach_at_s:
                if not controller.driver:
                    controller.attach(libsumo)
                controller.step()
            libsumo.simulationStep()
            audit.record_step(now_s)
            state = libsumo.trafficlight.getRedYellowGreenState("C")
            if not states or state != states[-1][1]:
                states.append((now_s, state))
        audit.close(now_s)
        assert libsumo.trafficlight.getProgram("C") != network.signals[0].program.id
    assert sum(at_s > attach_at_s for at_s, _ in states) >= 3
    return dict(audit.violations["C"]), f"{program}\n{step_s=} {attach_at_s=} {rules=}\n{states}"


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return write_junction(tmp_path_factory.mktemp("junction"))


@pytest.mark.parametrize("kind", PROGRAM_KINDS)
@pytest.mark.parametrize("seed", range(10))
def test_no_sequence_of_actions_fails_the_audit(config, tmp_path, kind, seed):
    violations, description = run_example(config, tmp_path, kind, seed)
    assert violations == {}, description
