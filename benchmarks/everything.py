"""Measures the time and peak memory of every command and public function, by network size.

python benchmarks/everything.py [--sizes 1 20 100 1000] [--scenarios SCENARIO...] [--only JOB...]

Each job is a new process, as a user would start it, with the kernels compiled beforehand. A size is
a generated grid with that many signals. `growth` compares a job with its last size: at 1, its time
or memory grew in step with the signals. Jobs that step a simulator also give their rate, beside
that of sumo-rl or of SUMO alone. The time and memory of `env-sumo` include those of bare libsumo.
"""

import argparse
import json
import math
import shlex
import sys
import tempfile
from pathlib import Path

from inputs import write_city_flow, write_counts, write_osm
from watching import COMMAND, measure_command

from trafficmbrl.scenario.catalogue import find_scenario
from trafficmbrl.scenario.making.demand import Timeline
from trafficmbrl.scenario.making.grid import make_grid

DURATION_S, STEP_COUNT = 300, 120_000
STEPPING = (
    f"{shlex.quote(sys.executable)} {shlex.quote(str(Path(__file__).with_name('stepping.py')))}"
)
# Each runs in one directory per size, after the earlier jobs whose outputs it names.
JOBS = {
    "help": "{tm} --help",
    "grid": "{tm} scenario grid {rows} {columns} --out grid",
    "from-osm": "{tm} scenario from-osm town.osm --out osm",
    "from-cityflow": "{tm} scenario from-cityflow roadnet.json flow.json --out cityflow",
    "from-counts": "{tm} scenario from-counts {config} counts.csv --out counted",
    "check": "{tm} check {config}",
    "train": "{tm} train {config} --out run --steps {steps}",
    "resume": "{tm} train {config} --out run --steps {more_steps} --resume",
    "train-latent": "{tm} train {config} --out latent --steps {steps} --model latent",
    "evaluate": "{tm} evaluate {config} --run run --baselines plan --seeds 101 --out results",
    "report": "{tm} evaluate {config} --run run --baselines plan --seeds 101 --out results",
    "fidelity": "{tm} fidelity run",
    "abstract": "{tm} abstract run --out table --decisions 2000",
    "export": "{tm} export run --out exported",
    "write-logs": "{tm} write-logs {config} --out logs",
    "adapt": "{tm} adapt run --target {config} --remedy randomisation --steps {steps} --out new",
    "adapt-logs": "{tm} adapt run --logs logs/events.csv --detectors logs/detectors.csv --out own",
    "transfer": "{tm} transfer run --shift rain --remedies calibration --steps {steps} "
    "--baselines plan --seeds 101 --out gap",
    **{
        name: f"{STEPPING} {name} {{config}}"
        for name in ("sumo-rl", "controller", "env-sumo", "env-local", "vector-env")
    },
}
JOBS_NEEDING_RUN = {
    "resume",
    "evaluate",
    "report",
    "fidelity",
    "abstract",
    "export",
    "adapt",
    "transfer",
}
IMPORTERS = {"grid", "from-osm", "from-cityflow", "from-counts"}


def measure_jobs(jobs, directory, config, signal_count=None):
    """Yield each job's name and metrics, on a generated grid of `signal_count` signals.

    If `signal_count` is None, the jobs run on `config` and the importers are skipped.
    """
    row_count = max(
        row for row in range(1, math.isqrt(signal_count or 1) + 1) if (signal_count or 1) % row == 0
    )
    column_count = (signal_count or 1) // row_count
    if signal_count:
        config = make_grid(
            row_count, column_count, directory / "city", timeline=Timeline(duration_s=DURATION_S)
        )
        write_osm(directory / "town.osm", row_count, column_count)
        write_city_flow(directory, row_count, column_count)
        write_counts(directory / "counts.csv", config)
    placeholders = {
        "tm": shlex.quote(COMMAND),
        "config": shlex.quote(str(config)),
        "steps": STEP_COUNT,
    }
    placeholders |= {"rows": row_count, "columns": column_count, "more_steps": 2 * STEP_COUNT}
    for name in jobs if signal_count else (job for job in jobs if job not in IMPORTERS):
        with tempfile.TemporaryFile("w+") as output:
            metrics = measure_command(
                shlex.split(JOBS[name].format(**placeholders)), directory=directory, output=output
            )
            output.seek(0)
            yield name, metrics | (json.load(output) if JOBS[name].startswith(STEPPING) else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[1, 20, 100, 1000])
    parser.add_argument("--scenarios", nargs="+", default=[])
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS)
    args = parser.parse_args()
    selected = set(args.only)
    selected |= {"write-logs", "train"} if "adapt-logs" in selected else set()
    selected |= {"train"} if selected & JOBS_NEEDING_RUN else set()
    selected |= {"evaluate"} if "report" in selected else set()
    jobs, previous = [name for name in JOBS if name in selected], {}
    cases = [(None, size) for size in args.sizes]
    for config, size in cases + [(find_scenario(name), None) for name in args.scenarios]:
        with tempfile.TemporaryDirectory() as directory:
            for name, metrics in measure_jobs(jobs, Path(directory), config, size):
                if size and name in previous:
                    previous_metrics, previous_size = previous[name]
                    ratio = max(
                        metrics[key] / previous_metrics[key] for key in ("wall_s", "peak_gib")
                    )
                    metrics["growth"] = round(math.log(ratio) / math.log(size / previous_size), 2)
                previous[name] = metrics, size
                print(
                    json.dumps({"job": name, "input": size or config.stem, **metrics}), flush=True
                )


if __name__ == "__main__":
    main()
