"""Times `trafficmbrl train`, measures its memory, and scores the run on seeds 101 to 103.

python benchmarks/training.py SCENARIO MINUTES RUN [--plan]
"""

import argparse
import json
from pathlib import Path
from statistics import fmean

from watching import COMMAND, measure_command

from trafficmbrl import Controller
from trafficmbrl.scenario.catalogue import find_scenario
from trafficmbrl.sumo.jobs import EpisodeJob, start_episode

SEEDS = (101, 102, 103)


def measure_mean_delay_s(config: Path, controller: Controller) -> float:
    """Return the mean delay of `controller` in SUMO over SEEDS."""
    jobs = [
        EpisodeJob(
            config,
            controller.settings,
            seed,
            controller.weights,
            left_to_plan=controller.left_to_plan,
        )
        for seed in SEEDS
    ]
    processes = [start_episode(job) for job in jobs]
    return round(fmean(process.result().delay_s for process in processes), 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("scenario", "minutes", "run"):
        parser.add_argument(name)
    parser.add_argument("--plan", action="store_true", help="score the scenario's own plan too")
    args = parser.parse_args()
    command = [COMMAND, "train", args.scenario, "--minutes", args.minutes, "--out", args.run]
    metrics = {"scenario": Path(args.scenario).stem, **measure_command(command, period_s=0.5)}
    config, controller = find_scenario(args.scenario), Controller.load(args.run)
    metrics["delay_s"] = measure_mean_delay_s(config, controller)
    if args.plan:
        metrics["plan_delay_s"] = measure_mean_delay_s(
            config, Controller(None, controller.settings)
        )
    print(json.dumps(metrics))


if __name__ == "__main__":
    main()
