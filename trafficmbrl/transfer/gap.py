"""Measures a controller's sim-to-real gap in each target, and how much each remedy closes."""

import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from trafficmbrl.control.controller import Controller
from trafficmbrl.errors import InputError
from trafficmbrl.evaluation import EVALUATION_SEEDS, outputs
from trafficmbrl.evaluation.comparing import compute_paired_difference
from trafficmbrl.evaluation.controller_specs import build_controller_specs, count_controllers
from trafficmbrl.evaluation.evaluate import evaluate
from trafficmbrl.evaluation.limits import validate_request
from trafficmbrl.report.transfer_page import (
    AS_IS,
    ON_TARGET,
    Transfer,
    TransferGap,
    render_transfer_page,
)
from trafficmbrl.runs.files import MANIFEST, find_run_scenarios, read_log
from trafficmbrl.runtime.cluster import open_cluster
from trafficmbrl.scenario.catalogue import compute_scenario_digest, find_scenario
from trafficmbrl.scenario.inputs import compute_inputs_digest
from trafficmbrl.scenario.making.limits import require_between
from trafficmbrl.settings import Settings, to_list
from trafficmbrl.storage import (
    compute_digest,
    load_json,
    parse_local_path,
    parse_run_path,
    save_json,
    save_text,
)
from trafficmbrl.training.request import TrainingRequest
from trafficmbrl.training.train import train
from trafficmbrl.transfer import Remedy
from trafficmbrl.transfer.adaptation.adapt import adapt, load_source_run
from trafficmbrl.transfer.adaptation.methods import (
    ADAPTATION_METHODS,
    is_applicable,
    validate_method_name,
)
from trafficmbrl.transfer.adaptation.target_domain import MAX_HOURS, MIN_HOURS, TargetDomain
from trafficmbrl.transfer.results import compute_transfer_result, read_delays_s, write_table
from trafficmbrl.transfer.shifts import Target, parse_shifts

TABLE_FILE = "transfer.csv"
_MAX_DIRECTORY_NAME_LENGTH = 60
# By section, the settings that stored requests hash even at their defaults. Never extend this:
# any other setting is hashed only when it differs from its default.
_VERSION_1_SETTINGS = {
    "": "model decision_interval_s sees_neighbours sumo_timeout_s rules signals sensors actuation "
    "learning latent",
    "rules": "min_green_s max_green_s max_wait_s phase_order barriers leave_alone bus_weight "
    "pedestrian_weight",
    "sensors": "kind range_m stop_bar_m connected_share count_noise missed_share dead_share "
    "stuck_share fail_after_s fault_seed latency_s",
    "actuation": "delay_s",
    "learning": "copies gpu_copies shards rollout_steps minibatch learning_rate discount_per_s "
    "gae_lambda clip entropy_bonus demand_spread demand_range spill_price exit_toll_s start "
    "predictor",
    "latent": "loss size ensemble horizon_steps",
}


def measure_gap(
    run: str | Path,
    out: str | Path,
    *,
    shifts: Sequence[str] = (),
    target: str | Path | None = None,
    scenario: str | Path | None = None,
    remedies: Sequence[Remedy] | None = None,
    target_hours: float = 1,
    seeds: Sequence[int] = EVALUATION_SEEDS,
    baselines: Sequence[str] | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    workers: int | None = None,
    on_progress: Callable[[float, str], None] = lambda fraction, status: None,
) -> Transfer:
    """Write the results table and `report.html` to `out`. A repeated call resumes the study.

    The shifts apply to `scenario`, or else to the run's scenario. `minutes` or `steps` is the
    budget of each remedy and of training on each target. The latter defaults to the run's budget.
    """
    run, output_directory = parse_run_path(run), parse_local_path(out)
    shifts = list(dict.fromkeys(to_list(shifts)))
    remedies, baselines = (
        None if names is None else to_list(names) for names in (remedies, baselines)
    )
    run_names = [AS_IS, ON_TARGET, *(ADAPTATION_METHODS if remedies is None else remedies)]
    seeds, _ = validate_request(count_controllers(run_names, baselines, ()), seeds, [1])
    if bool(shifts) == bool(target):
        raise InputError("Give either shifts or a target scenario.")
    for text in shifts:
        parse_shifts(text)
    source = find_scenario(target or scenario or _get_run_scenario(run))
    adaptation_budget: dict[str, Any] = {"minutes": minutes, "steps": steps}
    training_budget = adaptation_budget
    if minutes is None and steps is None and (run / MANIFEST).is_file():
        training_budget = {name: load_json(run / MANIFEST).get(name) for name in adaptation_budget}
    # Validate every argument before anything is written.
    TrainingRequest([source], None, seed=None, workers=workers, **training_budget)
    require_between("target hours", target_hours, MIN_HOURS, MAX_HOURS)
    remedies = _select_methods(remedies, run, source)
    *baseline_specs, run_spec = build_controller_specs([run], baselines, (), None)
    request: dict[str, list[Any]] = {
        "runs": [compute_digest(run_spec.digest, _dump_request_settings(run_spec.settings))],
        "scenarios": [compute_scenario_digest(source), compute_inputs_digest(source)],
        "budgets": [compute_digest(training_budget, adaptation_budget, float(target_hours))],
        "remedies": list(remedies),
        "baselines": [spec.name for spec in baseline_specs],
        "seeds": seeds,
    }
    outputs.prepare_output_directory(output_directory, request)

    targets = [_build_shifted_target(source, text, output_directory) for text in shifts] or [
        Target.of(source)
    ]
    study = _Study(
        run,
        output_directory,
        remedies,
        target_hours,
        seeds,
        baselines,
        training_budget,
        adaptation_budget,
        workers,
    )
    gaps: list[TransferGap] = []
    with open_cluster(None):  # one Ray instance for all targets
        for target_domain in targets:

            def report_status(status: str, name: str = target_domain.name) -> None:
                on_progress(len(gaps) / len(targets), f"{name}: {status}")

            gaps.append(study.measure_target(target_domain, report_status))
    result = Transfer(str(run), source.stem, seeds, gaps)
    save_json(output_directory / "transfer.json", asdict(result))
    write_table(output_directory / TABLE_FILE, gaps)
    save_text(output_directory / outputs.REPORT, render_transfer_page(result))
    return result


def _dump_request_settings(settings: Settings) -> dict[str, Any]:
    """Return the settings that identify a study, which stay the same when a release adds one."""

    def select_entries(entries: dict[str, Any], defaults: dict[str, Any], section: str) -> Any:
        names = _VERSION_1_SETTINGS.get(section, "").split()
        return {
            name: select_entries(value, defaults[name], name)
            if isinstance(value, dict) and name != "signals"
            else value
            for name, value in entries.items()
            if name in names or value != defaults[name]
        }

    return select_entries(settings.to_dict(), Settings().to_dict(), "")


def _select_methods(remedies: Sequence[Remedy] | None, run: Path, source: Path) -> Sequence[Remedy]:
    """Return `remedies`. They default to all, or to none if `run` can't be adapted to `source`."""
    for name in remedies or ():
        validate_method_name(name)
    methods = list(ADAPTATION_METHODS) if remedies is None else remedies
    try:
        if methods:
            TargetDomain(source, MIN_HOURS, load_source_run(run)[1], 0)
    except InputError:
        if remedies:
            raise
        return []
    return methods


def _get_run_scenario(run: Path) -> Path:
    Controller.load(run)  # raises a specific error if the run is invalid
    configs = find_run_scenarios(run) if (run / MANIFEST).is_file() else []
    if len(configs) != 1:
        raise InputError(f"{run} is not the run of one scenario. Name one with --scenario.")
    return configs[0]


def _make_directory_name(name: str) -> str:
    """Return `name` without special characters: SUMO rejects commas, and Windows colons."""
    sanitized = re.sub(r"[^\w+-]+", "_", name)[:_MAX_DIRECTORY_NAME_LENGTH]
    return sanitized if sanitized == name else f"{sanitized}-{compute_digest(name)[:6]}"


def _build_shifted_target(source: Path, shifts: str, output_directory: Path) -> Target:
    scenario_directory = output_directory / _make_directory_name(shifts) / "scenario"
    # an earlier attempt may have left it incomplete
    shutil.rmtree(scenario_directory, ignore_errors=True)
    return Target.shifted(source, shifts, scenario_directory)


@dataclass(frozen=True)
class _Study:
    """The arguments of `measure_gap` that are the same for every target."""

    run: Path
    output_directory: Path
    remedies: Sequence[Remedy]
    target_hours: float
    seeds: Sequence[int]
    baselines: Sequence[str] | None
    training_budget: dict[str, Any]  # for training on the target
    adaptation_budget: dict[str, Any]  # for each remedy
    workers: int | None

    def measure_target(self, target: Target, report_status: Callable[[str], None]) -> TransferGap:
        """Train on `target`, adapt with each applicable remedy, and evaluate all controllers."""
        directory = self.output_directory / _make_directory_name(target.name)
        directory.mkdir(exist_ok=True)
        settings = target.controller(self.run).settings
        training_result = train(
            target.config,
            directory / ON_TARGET,
            settings=settings,
            workers=self.workers,
            resume=True,
            on_progress=lambda progress: report_status(progress.stage),
            **self.training_budget,
        )
        if training_result.interrupted:
            raise KeyboardInterrupt
        runs, hours = {AS_IS: self.run}, {AS_IS: 0.0}
        for remedy in dict.fromkeys(
            name for name in self.remedies if is_applicable(name, settings, self.run)
        ):
            report_status(remedy)
            runs[remedy] = directory / remedy
            hours[remedy] = self._run_adaptation(remedy, target, settings, directory / remedy)
        for name, run in runs.items():
            target.controller(run).save(directory / f"{name}.safetensors")
        (case,) = evaluate(
            target.config,
            directory / "evaluation",
            runs=[*(directory / f"{name}.safetensors" for name in runs), directory / ON_TARGET],
            seeds=self.seeds,
            baselines=self.baselines,
            workers=self.workers,
            on_progress=lambda fraction, status: report_status(status),
        ).cases
        hours[ON_TARGET] = _sum_simulated_hours(directory / ON_TARGET)
        delays_s = read_delays_s(directory / "evaluation" / "results.csv")
        standings = [compute_transfer_result(outcome, delays_s, hours) for outcome in case.outcomes]
        gap_s = compute_paired_difference(delays_s[AS_IS], delays_s[ON_TARGET])
        return TransferGap(
            target.name, f"{directory.name}/evaluation/{outputs.REPORT}", gap_s, standings
        )

    def _run_adaptation(
        self, name: Remedy, target: Target, settings: Settings, directory: Path
    ) -> float:
        """Adapt the run unless that is already done, and return the target hours used."""
        if (marker_path := directory.with_name(f"{directory.name}.json")).is_file():
            return float(load_json(marker_path)["used_hours"])
        shutil.rmtree(directory, ignore_errors=True)  # left by an interrupted attempt
        result = adapt(
            self.run,
            directory,
            target=target.config,
            target_hours=self.target_hours,
            remedy=name,
            workers=self.workers,
            settings=settings,
            **self.adaptation_budget,
        )
        save_json(marker_path, {"used_hours": result.target_hours})
        return result.target_hours


def _sum_simulated_hours(run: Path) -> float:
    evaluations = (line for line in read_log(run) if line["event"] in ("validation", "verdict"))
    return float(sum(line["seeds"] * line["simulated_s"] for line in evaluations)) / 3600
