"""Counts through vehicles' stops on an arterial, with and without `sees_neighbours`.

python benchmarks/green_wave.py [--minutes 2] [--block-m 100]
"""

import argparse
import json
import tempfile
import xml.etree.ElementTree as ET
from pathlib import Path
from statistics import fmean

import libsumo

import trafficmbrl
from trafficmbrl.scenario.making.build_directory import DEMAND
from trafficmbrl.scenario.making.grid import Traffic, make_grid
from trafficmbrl.scenario.making.grid_layout import Streets
from trafficmbrl.sumo.launch import start_sumo
from trafficmbrl.sumo.trips import TRIPS_FILE, read_trips

SIGNAL_COUNT, SEEDS = 6, (101, 102, 103)
FROM_SCRATCH = {"start": "heuristic"}  # the pretrained controller has seen neighbours
TRAFFIC = Traffic(entry_vehicles_per_h=600, side_street_share=0.3)


def find_through_vehicles(config: Path) -> set[str]:
    """Return the IDs of the vehicles that pass every signal."""
    vehicles = ET.parse(config.with_name(DEMAND)).iter("vehicle")
    return {v.attrib["id"] for v in vehicles if len(v[0].attrib["edges"].split()) > SIGNAL_COUNT}


def measure_stops_and_delay(config: Path, run: Path, seed: int) -> tuple[float, float]:
    """Return the mean stops of a through vehicle, and the mean delay of all in seconds."""
    controller, duration_s = trafficmbrl.Controller.load(run), start_sumo(config, seed, run)
    controller.attach(libsumo)
    while libsumo.simulation.getTime() < duration_s:
        controller.step()
        libsumo.simulationStep()
    libsumo.close()
    trips, through = read_trips(run / TRIPS_FILE), find_through_vehicles(config)
    is_through = [name in through for name in trips.ids]
    return trips.vehicles["waitingCount"][is_through].mean(), trips.delays_s.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--block-m", type=float, default=100)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        streets = Streets(block_m=args.block_m, pocket_m=0)
        config = make_grid(1, SIGNAL_COUNT, Path(temp_directory) / "arterial", streets, TRAFFIC)
        for sees_neighbours in (True, False):
            run = Path(temp_directory) / f"run-{sees_neighbours}"
            settings = trafficmbrl.Settings(sees_neighbours=sees_neighbours, learning=FROM_SCRATCH)
            trafficmbrl.train(config, run, minutes=args.minutes, settings=settings)
            stops, delays_s = zip(
                *(measure_stops_and_delay(config, run, seed) for seed in SEEDS), strict=True
            )
            metrics = {
                "through_stops": round(fmean(stops), 3),
                "delay_s": round(fmean(delays_s), 2),
            }
            print(json.dumps({"sees_neighbours": sees_neighbours, **metrics}), flush=True)


if __name__ == "__main__":
    main()
