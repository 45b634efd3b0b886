"""Measures the delay under each kind of sensor, and with detectors dead.

    python benchmarks/sensors.py SCENARIO OUT [STEPS]

It trains one controller on loops. The other is `pretrained`, which learned from every vehicle.
"""

import sys
from pathlib import Path

from trafficmbrl import evaluate, local_ray, train
from trafficmbrl.transfer.shifts import Target

PRETRAINED_ON = {
    "all": "sensors:kind=all",
    "connected": "sensors:kind=connected",
    "zone": "sensors:kind=zone",
    "loops": "sensors:kind=loops",
    "loops-dead": "sensors:kind=loops+dead-detectors",
}
TRAINED_ON = {"loops": "sensors", "loops-dead": "dead-detectors"}


def main(scenario, output_directory, step_count=4_000_000):
    output_directory, files = Path(output_directory), []
    with local_ray():
        loops = {"sensors": {"kind": "loops"}}
        train(
            scenario, output_directory / "run", steps=int(step_count), settings=loops, resume=True
        )
        for run, targets in (("pretrained", PRETRAINED_ON), (output_directory / "run", TRAINED_ON)):
            for name, shifts in targets.items():
                files.append(output_directory / f"{Path(run).name}-on-{name}.safetensors")
                Target.shifted(scenario, shifts, output_directory / "copy").controller(run).save(
                    files[-1]
                )
        (case,) = evaluate(
            scenario, output_directory / "evaluation", runs=files, baselines=[]
        ).cases
    for outcome in case.outcomes:
        delay_s, violations = outcome.measures["delay_s"].mean, sum(outcome.violations.values())
        print(f"{outcome.controller:28}{delay_s:7.1f} s, {violations} timing violations")


if __name__ == "__main__":
    main(*sys.argv[1:])
