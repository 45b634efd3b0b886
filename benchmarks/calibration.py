"""Sets known vehicle parameters in a copy of a run's scenario, and estimates them from one hour.

python benchmarks/calibration.py RUN [--drivers rain snow] [--seed 2000001]

The sensors observe the run's controller, and the logs are written under the scenario's own plan.
The scenario must define its vehicle types in route files, without the attributes that are set.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

from trafficmbrl import Controller, write_logs
from trafficmbrl.runs.files import MANIFEST, find_run_scenarios
from trafficmbrl.runs.model_files import load_world_model
from trafficmbrl.runs.windows import load_windows
from trafficmbrl.storage import load_json
from trafficmbrl.transfer.adaptation.target_data import estimate_from_logs
from trafficmbrl.transfer.adaptation.target_domain import TargetDomain
from trafficmbrl.transfer.logs.field import read_field_data

ATTRIBUTES = "accel", "decel", "emergencyDecel", "tau", "startupDelay"
DRIVERS = {
    "none": (None,) * 5,
    "light-load": (1, 2.5, 6, None, 0.5),
    "heavy-load": (1, 2.5, 6, None, 0.75),
    "rain": (0.75, 3.5, 6, None, 0.25),
    "snow": (0.5, 1.5, 2, None, 0.5),
    "wary": (1.8, 3.5, None, 1.7, 1.2),
    "distracted": (1.5, None, None, None, 2.5),
}


def write_target(config, directory, values):
    """Copy the scenario to `directory` with `values` as its vType ATTRIBUTES. Return its config."""
    attributes = "".join(f'{name}="{v}" ' for name, v in zip(ATTRIBUTES, values, strict=True) if v)
    shutil.copytree(config.parent, directory)
    for routes in directory.glob("*.rou.xml"):
        routes.write_text(routes.read_text().replace("<vType ", f"<vType {attributes}"))
    return directory / config.name


def estimate_parameters(run, config, seed, temp_directory):
    """Return the vehicle parameters that are estimated from sensors and from event logs."""
    source_model, rng = load_world_model(run), np.random.default_rng(0)
    (windows,) = load_windows(load_json(run / MANIFEST))
    sensor_data = TargetDomain(config, 1, source_model, seed, windows).collect_data(
        Controller.load(run).weights, rng
    )
    log_files = write_logs(config, temp_directory / "logs")
    field_data = read_field_data([log_files.events], log_files.detectors, source_model.regions)
    target_data = {
        "sensors": sensor_data,
        "logs": estimate_from_logs(source_model, field_data, np.random.default_rng(0), windows),
    }
    return {
        method: {f.name: f.estimate for f in data.findings[:4]}
        for method, data in target_data.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--drivers", nargs="+", choices=DRIVERS, default=list(DRIVERS))
    parser.add_argument("--seed", type=int, default=2_000_001)
    args = parser.parse_args()
    (config,) = find_run_scenarios(args.run)
    for name in args.drivers:
        with tempfile.TemporaryDirectory() as temp_directory:
            target = write_target(config, Path(temp_directory) / "target", DRIVERS[name])
            estimates = estimate_parameters(args.run, target, args.seed, Path(temp_directory))
        print(json.dumps({"drivers": name, **estimates}), flush=True)


if __name__ == "__main__":
    main()
