"""Remakes the `pretrained` controller, from generated networks alone.

python pretraining/remake.py DIRECTORY [--minutes 10] [--networks 16]

DIRECTORY receives the networks and the run. The controller replaces the one in the package.
"""

import argparse
import random
import xml.etree.ElementTree as ET
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import sumolib

import trafficmbrl
from trafficmbrl.policies.phase_scorer import (
    PRETRAINED_CRITIC_FILE,
    PRETRAINED_FILE,
    initialize_weights,
)
from trafficmbrl.runs.checkpoint import CHECKPOINT, Checkpoint
from trafficmbrl.scenario.making.build_directory import (
    DEMAND,
    NETWORK,
    make_element,
    open_build_directory,
)
from trafficmbrl.scenario.making.demand import Timeline, write_random_routes
from trafficmbrl.scenario.making.grid import Traffic, make_grid
from trafficmbrl.scenario.making.grid_layout import Streets
from trafficmbrl.storage import save_arrays
from trafficmbrl.sumo.jobs import FIRST_SUMO_SEED, EpisodeJob, start_episode

DURATION_S = 1200
OFFERED_PER_H = 15_000  # trips, of which each network keeps what it can carry
MAX_LOAD_RANGE_PER_H = (
    800,
    1500,
)  # at the busiest signal: vehicles in a lane, summed over its approaches
MAX_DELAYED_VEHICLES = 14  # vehicles at any signal, on average, under the heuristic


def sample_topology(rng: random.Random, index: int) -> dict[str, object]:
    """Return netgenerate's options for a skewed grid, a random network or a spider, by `index`."""
    block_m = rng.choice([70, 110, 160, 260])
    skewed = {
        "grid": True,
        "grid.x-number": rng.choice([2, 3, 4]),
        "grid.y-number": 2,
        "grid.x-length": block_m,
        "grid.y-length": rng.choice([120, 250]),
        "grid.attach-length": 220,
        "perturb-x": 12,
        "perturb-y": 12,
    }
    scattered = {
        "rand": True,
        "rand.iterations": rng.randint(22, 34),
        "rand.min-distance": block_m * 0.8,
        "rand.max-distance": block_m * 1.2 + 100,
        "rand.connectivity": 0.75,
        "rand.min-angle": 55,
    }
    spider = {
        "spider": True,
        "spider.arm-number": rng.choice([3, 5]),
        "spider.circle-number": 1,
        "spider.space-radius": block_m + 60,
        "spider.attach-length": 220,
    }
    return (skewed, scattered, scattered, spider, scattered)[index % 5]


def sample_street_options(rng: random.Random) -> dict[str, object]:
    return {
        "default.lanenumber": rng.choice([1, 2, 2, 3]),
        "random-lanenumber": rng.random() < 0.6,
        "default.speed": rng.choice([8.3, 11.1, 13.9, 13.9, 16.7, 19.4]),
        "turn-lanes": rng.choice([0, 0, 1]),
        "turn-lanes.length": rng.choice([20, 35]),
        "no-turnarounds.tls": rng.random() < 0.7,
        "lefthand": rng.random() < 0.2,
        "tls.guess": True,
        "tls.guess.threshold": 0,
        "tls.layout": rng.choice(["opposites", "opposites", "opposites", "incoming"]),
        "tls.left-green.time": rng.choice([0, 6, 6]),
        "tls.minor-left.max-speed": rng.choice([10, 30, 30]),
        "tls.yellow.time": rng.choice([3, 3, 4, 5]),
        "tls.allred.time": rng.choice([0, 0, 1, 2]),
    }


def sample_vehicle_types(rng: random.Random) -> ET.Element:
    car = {
        "accel": round(rng.uniform(1.6, 2.9), 2),
        "tau": rng.choice([1, 1, 1.2, 1.4]),
        "sigma": rng.choice([0.2, 0.5, 0.5]),
        "length": rng.choice([4.3, 5]),
        "minGap": rng.choice([1.5, 2.5]),
    }
    truck = {"vClass": "truck", "probability": rng.choice([0, 0.03, 0.1])}
    vehicle_types = (
        make_element("vType", {"id": "car", **car}),
        make_element("vType", {"id": "lorry", **truck}),
    )
    return make_element("vTypeDistribution", {"id": "drivers"}, *vehicle_types)


def compute_max_load_per_h(network: Path, vehicles: list[ET.Element]) -> float:
    """Return the busiest signal's vehicles per hour and lane, summed over its approaches."""
    net, loads = sumolib.net.readNet(str(network)), Counter()
    for vehicle in vehicles:
        for name, _ in pairwise(vehicle[0].attrib["edges"].split()):
            if (edge := net.getEdge(name)).getTLS():
                lanes = min(road.getLaneNumber() for road in (edge, *edge.getOutgoing()))
                loads[edge.getToNode()] += 3600 / DURATION_S / lanes
    return max(loads.values())


def make_irregular(output_directory: Path, index: int) -> Path:
    """Generate a network with netgenerate and its demand, and return its config."""
    rng = random.Random(index)
    with open_build_directory(output_directory) as build_directory:
        options = {
            **sample_topology(rng, index),
            **sample_street_options(rng),
            "seed": index,
            "output-file": NETWORK,
        }
        build_directory.run("netgenerate", options, output_directory)
        timeline = Timeline(duration_s=DURATION_S, seed=index)
        write_random_routes(
            build_directory, "offered.xml", [OFFERED_PER_H], timeline, output_directory
        )
        offered = ET.parse(build_directory.path / "offered.xml").findall("vehicle")
        # A few entries carry most of the traffic, as main roads do.
        entry_weights = {}
        for vehicle in offered:
            entry_weights.setdefault(
                vehicle[0].attrib["edges"].split()[0], rng.choice([0.2, 0.4, 1])
            )
        offered = [
            v for v in offered if rng.random() < entry_weights[v[0].attrib["edges"].split()[0]]
        ]
        keep_probability = rng.uniform(*MAX_LOAD_RANGE_PER_H) / compute_max_load_per_h(
            build_directory.path / NETWORK, offered
        )
        kept = [vehicle for vehicle in offered if rng.random() < keep_probability]
        for vehicle in kept:
            vehicle.set("type", "drivers")
        build_directory.write_xml(DEMAND, "routes", [sample_vehicle_types(rng), *kept])
        return build_directory.publish([NETWORK, DEMAND], {}, DURATION_S)


def make_regular(output_directory: Path, index: int) -> Path:
    """Generate an arterial or a grid, with turn pockets or pedestrians, and return its config."""
    rng = random.Random(index)
    lanes, has_crossings = rng.choice([1, 2, 2]), index % 8 == 7
    traffic = Traffic(
        entry_vehicles_per_h=lanes * rng.uniform(300, 480),
        side_street_share=rng.choice([0.3, 0.6]),
        turn_share=rng.choice([0.2, 0.35]),
        crossing_pedestrians_per_h=40 * has_crossings,
    )
    layout = Streets(lanes=lanes, block_m=rng.choice([110, 200, 350]), pocket_m=50)
    timeline = Timeline(duration_s=DURATION_S, peaks=1, seed=index)
    return make_grid(*rng.choice([(1, 5), (2, 3)]), output_directory, layout, traffic, timeline)


def make_network(directory: Path, index: int) -> Path:
    """Generate scenario `index`, and thin its demand until it is free of gridlock.

    A gridlocked network gives no learning signal.
    """
    config = (make_regular if index % 4 == 3 else make_irregular)(directory / f"n{index}", index)
    heuristic, rng = initialize_weights(np.random.default_rng(0)), random.Random(index)
    job = EpisodeJob(config, trafficmbrl.Settings(), FIRST_SUMO_SEED, heuristic, records=True)
    while (
        start_episode(job).result().recording.history["time_loss"].mean(0).max()
        > MAX_DELAYED_VEHICLES
    ):
        demand = ET.parse(config.with_name(DEMAND))
        routes = demand.getroot()
        routes[:] = [
            element for element in routes if element.tag != "vehicle" or rng.random() < 0.8
        ]
        demand.write(config.with_name(DEMAND))
    return config


def install_weights(run: Path) -> None:
    """Save the run's policy and its critic in the package, as the initial weights of new runs."""
    policy = trafficmbrl.Controller.load(run).weights
    weights = Checkpoint.load(run / CHECKPOINT).arrays["weights"]
    trafficmbrl.Controller(policy, trafficmbrl.Settings()).save(PRETRAINED_FILE)
    critic = {name: weights[name] for name in weights.keys() - policy.keys()}
    save_arrays(PRETRAINED_CRITIC_FILE, "critic", critic, {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--networks", type=int, default=16)
    args = parser.parse_args()
    configs = [make_network(args.directory, index) for index in range(args.networks)]
    run, settings = args.directory / "run", trafficmbrl.Settings(learning={"start": "heuristic"})
    result = trafficmbrl.train(configs, run, minutes=args.minutes, settings=settings)
    for scenario in result.scenarios:
        print(
            f"{scenario.scenario}: plan {scenario.plan_delay_s} s, controller {scenario.delay_s} s"
        )
    install_weights(run)


if __name__ == "__main__":
    main()
