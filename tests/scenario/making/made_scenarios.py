"""Reads and simulates the scenarios that these tests make."""

import math
import os
import subprocess
import xml.etree.ElementTree as ET
from collections import Counter
from itertools import pairwise
from pathlib import Path

import sumolib

from trafficmbrl.scenario.making.build_directory import DEMAND, NETWORK
from trafficmbrl.scenario.programs import get_sumo_home

RECIPES = Path(__file__).parents[3] / "scenarios"
INPUTS = RECIPES / "inputs"


def read_network(config):
    return sumolib.net.readNet(str(config.parent / NETWORK), withPrograms=True)


def read_phases(config, signal):
    (program,) = read_network(config).getTLS(signal).getPrograms().values()
    return [(phase.duration, phase.state) for phase in program.getPhases()]


def read_vehicles(config):
    return list(ET.parse(config.parent / DEMAND).iter("vehicle"))


def get_route(vehicle):
    return vehicle.find("route").get("edges").split()


def count_planned_turns(config):
    return Counter(
        turn for vehicle in read_vehicles(config) for turn in pairwise(get_route(vehicle))
    )


def read_files(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir()}


def simulate(config, output_directory, *options):
    """Run SUMO, and return the attributes of its statistics by element name."""
    output = output_directory / "statistics.xml"
    command = [get_sumo_home() / "bin" / "sumo", "-c", config, "--statistic-output", output]
    command += ["--duration-log.statistics", "--collision.check-junctions", *options]
    environment = os.environ | {"SUMO_HOME": str(get_sumo_home())}
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return {entry.tag: entry.attrib for entry in ET.parse(output).getroot()}


def assert_flows_freely(statistics):
    assert statistics["safety"]["collisions"] == "0"
    assert statistics["teleports"]["total"] == "0"
    assert float(statistics["vehicleTripStatistics"]["departDelay"]) < 2


def count_driven_turns(config, output_directory, *options):
    """Run SUMO, and return how many vehicles drove each movement."""
    output = output_directory / "driven.xml"
    details = ["--vehroute-output.exit-times", "--vehroute-output.write-unfinished"]
    simulate(config, output_directory, "--vehroute-output", output, *details, *options)
    turns = Counter()
    for route in ET.parse(output).iterfind(".//route[@exitTimes]"):
        exits = zip(
            pairwise(route.get("edges").split()), route.get("exitTimes").split(), strict=False
        )
        turns.update(turn for turn, exit_s in exits if float(exit_s) >= 0)
    return turns


def compute_geh(modelled_per_h, counted_per_h):
    return math.sqrt(2 * (modelled_per_h - counted_per_h) ** 2 / (modelled_per_h + counted_per_h))
