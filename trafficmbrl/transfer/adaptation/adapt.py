"""Creates a run for a target domain from a source run. docs/adapting.md describes it."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trafficmbrl.control.controller import Controller
from trafficmbrl.errors import InputError
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.policies.phase_scorer import SHAPES
from trafficmbrl.runs.files import MANIFEST, PREDICTOR, find_run_scenarios, save_regions
from trafficmbrl.runs.model_files import (
    add_signal_groups,
    load_critic,
    load_world_model,
    save_critic,
    save_world_model,
)
from trafficmbrl.runs.run import RunWriter
from trafficmbrl.runs.storage import lock_run
from trafficmbrl.runs.windows import dump_windows, load_windows
from trafficmbrl.scenario.catalogue import find_scenario
from trafficmbrl.scenario.making.limits import require_between
from trafficmbrl.settings import Settings, merge_settings, to_list
from trafficmbrl.storage import Arrays, load_json, parse_run_path
from trafficmbrl.training.budget import Budget
from trafficmbrl.training.evaluation_scheduler import sample_sumo_seeds
from trafficmbrl.training.learner import Learner
from trafficmbrl.training.request import TrainingRequest, list_manifest_scenarios
from trafficmbrl.transfer import Remedy
from trafficmbrl.transfer.adaptation import target_data
from trafficmbrl.transfer.adaptation.critic import pair_with_critic
from trafficmbrl.transfer.adaptation.learning import LogLine, fine_tune_policy
from trafficmbrl.transfer.adaptation.local_cost import compute_local_cost
from trafficmbrl.transfer.adaptation.methods import (
    ADAPTATION_METHODS,
    AdaptationContext,
    build_calibrated_models,
    is_applicable,
    validate_method_name,
)
from trafficmbrl.transfer.adaptation.target_domain import MAX_HOURS, MIN_HOURS, TargetDomain
from trafficmbrl.transfer.calibration.findings import CalibrationFinding
from trafficmbrl.transfer.logs.field import LogReport, read_field_data
from trafficmbrl.transfer.logs.timestamps import DateOrder

DEFAULT_MINUTES = 3.0
_MIN_RELATIVE_GAIN = 0.02  # a smaller gain may be sampling noise or the local models' error
_FINALIZATION_S = 5  # reserved for comparing the policies in the local models and writing the run


@dataclass(frozen=True)
class PolicyComparison:
    """The costs of the source policy (`before`) and of the adapted policy (`after`).

    In the local models it is the training cost, and in the target the time loss at a signal.
    """

    where: str  # "local models" or "target"
    before: float
    after: float

    @property
    def is_improvement(self) -> bool:
        return self.after < (1 - _MIN_RELATIVE_GAIN) * self.before


@dataclass(frozen=True)
class Adaptation:
    """The result of `adapt`. Its field names are JSON keys."""

    run: str
    source: str
    remedy: Remedy
    findings: list[CalibrationFinding]
    is_adapted: bool  # if False, the new run has the source run's controller
    comparisons: list[PolicyComparison]  # empty if no change was detected, so nothing was trained
    target_hours: float  # simulated time in the target
    logs: LogReport | None
    decisions: int
    elapsed_s: float


def adapt(
    run: str | Path,
    out: str | Path,
    *,
    target: str | Path | None = None,
    target_hours: float | None = None,
    logs: str | Path | Sequence[str | Path] = (),
    detectors: str | Path | None = None,
    dates: DateOrder | None = None,
    signal: str | None = None,
    remedy: Remedy = "calibration",
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    settings: Settings | str | Path | None = None,
    on_progress: Callable[[float, str], None] = lambda fraction, stage: None,
    started_at: float | None = None,
) -> Adaptation:
    """Adapt `run` to the `target` scenario or to field `logs`, and write the new run to `out`.

    `settings` holds the target's rules and sensors where they differ from the run's. `signal` names
    the signal of logs that have no signal column.
    """
    started_at = started_at or time.monotonic()
    logs = to_list(logs)
    _validate_data_source(target, target_hours, logs, detectors)
    request = TrainingRequest(
        [find_scenario(target)] if target else [], None, minutes, steps, seed, workers
    )
    budget = Budget.from_limits(minutes or DEFAULT_MINUTES, steps, started_at)
    source_directory, output_directory = parse_run_path(run), parse_run_path(out)
    controller, source = load_source_run(source_directory, settings)
    if f"{output_directory.resolve()}/".startswith(f"{source_directory.resolve()}/"):
        raise InputError(
            f"{output_directory} is in the run, which is never changed. Give another directory."
        )
    _validate_method(remedy, bool(logs), source.settings, source_directory)
    rng = np.random.default_rng([seed, 3])
    seeds = sample_sumo_seeds(rng)
    learner = Learner(rng, is_pretrained=True)
    source_policy, critic_weights = controller.policy, load_critic(source_directory)
    target_domain, report = None, None
    (windows,) = load_windows(load_json(source_directory / MANIFEST))

    with lock_run(output_directory, may_resume=False) as store:
        on_progress(0, "observing the target" if target else "calibrating to the logs")
        if target:
            sumo_seed = seeds["validation"][0]
            target_domain = TargetDomain(
                request.configs[0], target_hours or 1, source, sumo_seed, windows
            )
            prepared = ADAPTATION_METHODS[remedy](
                AdaptationContext(
                    source_directory, source, source_policy, target_domain, budget, rng
                )
            )
        else:
            field_data = read_field_data(logs, detectors or "", source.regions, dates, signal)
            data = target_data.estimate_from_logs(source, field_data, rng, windows)
            report = field_data.report
            prepared = build_calibrated_models(data, source, source_policy, rng)
        model, training_model = prepared.model, prepared.training_model or prepared.model
        log_lines, comparisons = [], []
        if prepared.has_changed or source.settings != _select_physics_model(controller.settings):
            reserve_s = _FINALIZATION_S + (target_domain.evaluation_s if target_domain else 0)
            learner.weights = critic_weights = pair_with_critic(
                source_policy, critic_weights, training_model, rng
            )
            log_lines = fine_tune_policy(
                learner, training_model, budget, reserve_s, workers, seed, on_progress
            )
            on_progress(1, "comparing the policies")
            comparisons = _compare_policies(
                training_model, target_domain, source_policy, _get_policy(learner)
            )
        is_adapted = bool(comparisons) and comparisons[-1].is_improvement
        result = Adaptation(
            run=str(output_directory),
            source=str(source_directory),
            remedy=remedy,
            findings=prepared.findings,
            is_adapted=is_adapted,
            comparisons=comparisons,
            target_hours=target_domain.used_s / 3600 if target_domain else 0,
            logs=report,
            decisions=learner.decision_count,
            elapsed_s=round(budget.get_elapsed_s(), 1),
        )
        if is_adapted:
            controller = Controller(_get_policy(learner), model.settings, controller.left_to_plan)
            critic_weights = learner.weights
        controller.settings = model.settings
        output_run = RunWriter(store, model.settings)
        output_run.manifest |= _build_manifest_entries(
            request, budget, seeds, source_directory, result
        )
        recorded_windows = (
            target_domain.periods.windows if target_domain and prepared.is_sensed else windows
        )
        output_run.manifest["windows"] = dump_windows(output_run.manifest, [recorded_windows])
        _write_run(output_run, model, controller, critic_weights, log_lines)
    return result


def _validate_data_source(
    target: object, hours: float | None, logs: Sequence[object], detectors: object
) -> None:
    if bool(target) == bool(logs):
        raise InputError("Give either a target or logs.")
    if bool(logs) != bool(detectors):
        raise InputError("Logs and a table of their detectors go together. Give both or neither.")
    if hours is not None:
        if logs:
            raise InputError("With logs no target is simulated, so give no target hours.")
        require_between("target hours", hours, MIN_HOURS, MAX_HOURS)


def _validate_method(remedy: Remedy, has_logs: bool, settings: Settings, run: Path) -> None:
    validate_method_name(remedy)
    if has_logs and remedy != "calibration":
        raise InputError("With logs, the only remedy is calibration.")
    if not is_applicable(remedy, settings, run):
        raise InputError(
            f"The {remedy} remedy needs sensors that see every vehicle, without faults, and "
            "a run that has a latent model or has not been adapted before."
        )


def _select_physics_model(settings: Settings) -> Settings:
    return settings.model_copy(update={"model": "physics"})


def load_source_run(
    directory: Path, settings: Settings | str | Path | None = None
) -> tuple[Controller, InfluenceModel]:
    """Return the run's controller, and its physics model with `settings` merged into the run's."""
    controller = Controller.load(directory)
    if not (directory / PREDICTOR).exists():
        raise InputError(
            f"{directory} has no local models to adapt. Give a directory that train wrote."
        )
    if not controller.weights or controller.left_to_plan:
        raise InputError(
            f"{directory} leaves signals to their plan, which no local model can be compared with. "
            "Train on the target instead."
        )
    if len(list_manifest_scenarios(load_json(directory / MANIFEST))) > 1:
        raise InputError(f"{directory} was trained on several scenarios. Adapt a run of one.")
    model = load_world_model(directory)
    with suppress(InputError):  # adapting doesn't need the run's own scenario
        add_signal_groups(model, find_run_scenarios(directory))
    overrides = Settings.load(settings).model_dump(exclude_unset=True)
    target_settings = Settings.from_dict(merge_settings(controller.settings.to_dict(), overrides))
    if target_settings.decision_interval_s != model.settings.decision_interval_s:
        raise InputError(f"{directory} has another decision_interval_s, which can't be adapted.")
    source = InfluenceModel(model.regions, _select_physics_model(target_settings))
    source.recordings, source.recording_count = model.recordings, model.recording_count
    source.headway_levels, source.network = model.headway_levels, model.network
    source.predictors = model.predictors
    return controller, source


def _get_policy(learner: Learner) -> Arrays:
    """Return the policy's current weights.

    `learner.get_latest_candidate()` would return the pretrained policy until the first update.
    """
    return {name: learner.weights[name] for name in SHAPES}


def _compare_policies(
    model: InfluenceModel,
    target_domain: TargetDomain | None,
    old_policy: Arrays,
    new_policy: Arrays,
) -> list[PolicyComparison]:
    """Compare the greedy policies. The last comparison decides which one is kept."""
    before, after = (compute_local_cost(model, policy) for policy in (old_policy, new_policy))
    local_comparison = PolicyComparison("local models", before, after)
    time_losses_s = (
        target_domain.evaluate_policy(new_policy)
        if target_domain and local_comparison.is_improvement
        else None
    )
    if not time_losses_s:
        return [local_comparison]
    before, after = time_losses_s
    return [local_comparison, PolicyComparison("target", before, after)]


def _build_manifest_entries(
    request: TrainingRequest,
    budget: Budget,
    seeds: dict[Any, list[int]],
    source: Path,
    result: Adaptation,
) -> dict[str, Any]:
    source_manifest = load_json(source / MANIFEST)
    scenario = {name: source_manifest.get(name) for name in ("scenario", "scenario_digest")}
    return {
        "status": "adapted",
        **(request.build_scenario_entries() if request.configs else scenario),
        "minutes": None if request.steps else budget.seconds / 60,
        "steps": request.steps,
        "workers": request.workers,
        "seeds": {**seeds, "run": request.seed},
        "controller": "adapted policy"
        if result.is_adapted
        else source_manifest.get("controller", "plan"),
        "adaptation": asdict(result),
    }


def _write_run(
    run: RunWriter,
    model: InfluenceModel,
    controller: Controller,
    critic_weights: Arrays,
    log_lines: list[LogLine],
) -> None:
    """Write the run's log, models, controller, manifest and critic.

    No checkpoint is written, because resuming would discard the target data and restart from the
    signal plan.
    """
    run.begin_log("start", 0, 0)
    for event, decisions, elapsed_s, values in log_lines:
        run.log(event, decisions, elapsed_s, **values)
    save_regions(run.directory, model.regions)
    save_world_model(run.directory, model, len(model.recordings))
    run.save_controller(controller)
    run.update_manifest()
    save_critic(run.directory, critic_weights)
