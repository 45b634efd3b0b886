"""The adaptation methods (remedies). Each prepares the local models for fine-tuning a policy."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trafficmbrl.errors import InputError
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.models.latent.model import LatentModel
from trafficmbrl.models.recording import Recording
from trafficmbrl.runs.files import MANIFEST, find_run_scenarios
from trafficmbrl.runs.windows import load_windows
from trafficmbrl.settings import Sensors, Settings
from trafficmbrl.storage import Arrays, load_json
from trafficmbrl.sumo.jobs import EpisodeJob, start_episode
from trafficmbrl.training.budget import Budget
from trafficmbrl.training.evaluation_scheduler import EXPLORATION_TEMPERATURE
from trafficmbrl.training.latent_checks import make_fit_schedule
from trafficmbrl.transfer import Remedy
from trafficmbrl.transfer.adaptation import target_data
from trafficmbrl.transfer.adaptation.grounding import TEMPERATURE, fit_grounding
from trafficmbrl.transfer.adaptation.target_domain import TargetDomain
from trafficmbrl.transfer.calibration.drivers import assign_vehicle_types
from trafficmbrl.transfer.calibration.findings import CalibrationFinding

_DRIVER_SPREAD, _DEMAND_RANGE = 0.7, 0.3
_SOURCE_EPISODE_COUNT = 2
_FIT_FRACTION = 0.2  # of the budget, for each of a latent model's fits


class AdaptationContext(NamedTuple):
    """The inputs of an adaptation method."""

    run: Path
    source: InfluenceModel
    weights: Arrays  # the run's policy
    target: TargetDomain
    budget: Budget
    rng: np.random.Generator


@dataclass(frozen=True)
class PreparedModels:
    """The output of an adaptation method."""

    model: InfluenceModel  # stored in the new run
    findings: list[CalibrationFinding] = field(default_factory=list)
    training_model: InfluenceModel | None = None  # replaces `model` during fine-tuning
    has_changed: bool = True
    # whether the model's recordings come from the target, not the source run
    is_sensed: bool = False


def build_calibrated_models(
    data: target_data.TargetData, source: InfluenceModel, weights: Arrays, rng: np.random.Generator
) -> PreparedModels:
    """Fit local models to `data`. `weights` is the policy under which it was collected."""
    model = target_data.fit_target_model(source, data, weights, rng)
    has_changed = any(finding.has_changed for finding in data.findings)
    return PreparedModels(model, data.findings, has_changed=has_changed, is_sensed=data.is_sensed)


def _prepare_calibration(context: AdaptationContext) -> PreparedModels:
    data = context.target.collect_data(context.weights, context.rng)
    return build_calibrated_models(data, context.source, context.weights, context.rng)


def _prepare_randomisation(context: AdaptationContext) -> PreparedModels:
    """Randomize the drivers and widen the demand range during training, with no target data."""
    randomized, learning = copy(context.source), context.source.settings.learning
    widened_learning = learning.model_copy(
        update={"demand_range": max(learning.demand_range, _DEMAND_RANGE)}
    )
    randomized.settings = randomized.settings.model_copy(update={"learning": widened_learning})
    randomized.driver_spread = _DRIVER_SPREAD
    return PreparedModels(context.source, training_model=randomized)


def _prepare_grounding(context: AdaptationContext, is_gated: bool) -> PreparedModels:
    recordings = context.target.record_observations(context.weights, TEMPERATURE)
    grounded = copy(context.source)
    grounded.grounding = fit_grounding(
        context.source, recordings, context.weights, is_gated, context.rng
    )
    return PreparedModels(
        context.source, training_model=grounded, has_changed=bool(grounded.grounding)
    )


def _prepare_latent(context: AdaptationContext) -> PreparedModels:
    """Fine-tune a latent model on the target.

    If the run has none, one is first fitted on the source scenario, which uses no target hours.
    """
    source, rng = context.source, context.rng
    settings = source.settings.model_copy(update={"model": "latent"})
    network = source.network
    if not network:
        recordings = _record_source_episodes(context, settings)
        network = _fit_latent_model(
            LatentModel(source.regions, settings), recordings, context
        ).network
    model = LatentModel(source.regions, settings)
    model.network = network
    observed = context.target.record_observations(context.weights, EXPLORATION_TEMPERATURE)
    target_recordings = [
        assign_vehicle_types(source.recordings[-1], recording, rng) for recording in observed
    ]
    if not all(len(recording.sources) for recording in target_recordings):
        return PreparedModels(source, has_changed=False)
    return PreparedModels(_fit_latent_model(model, target_recordings, context), is_sensed=True)


def _record_source_episodes(context: AdaptationContext, settings: Settings) -> list[Recording]:
    (config,) = find_run_scenarios(context.run)
    last_recording = context.source.recordings[-1]
    duration_s = last_recording.duration_s
    seeds = range(last_recording.seed, last_recording.seed + _SOURCE_EPISODE_COUNT)
    job = EpisodeJob(config, settings, 0, context.weights, records=True, max_duration_s=duration_s)
    (windows,) = load_windows(load_json(context.run / MANIFEST))
    job = replace(job, windows=windows, temperature=EXPLORATION_TEMPERATURE)
    jobs = (replace(job, seed=seed) for seed in seeds)
    return [start_episode(job).result().recording for job in jobs]


def _fit_latent_model(
    model: LatentModel, recordings: list[Recording], context: AdaptationContext
) -> LatentModel:
    for recording in recordings[:-1]:
        model.add(recording)
    model.refit(recordings[-1], context.rng)
    model.fit_dynamics(make_fit_schedule(context.budget, _FIT_FRACTION), context.rng)
    return model


ADAPTATION_METHODS: dict[Remedy, Callable[[AdaptationContext], PreparedModels]] = {
    "calibration": _prepare_calibration,
    "randomisation": _prepare_randomisation,
    "grounding": partial(_prepare_grounding, is_gated=False),
    "gated-grounding": partial(_prepare_grounding, is_gated=True),
    "latent": _prepare_latent,
}


def validate_method_name(remedy: str) -> None:
    if remedy not in ADAPTATION_METHODS:
        raise InputError(
            f"There is no remedy '{remedy}'. They are: {', '.join(ADAPTATION_METHODS)}."
        )


def is_applicable(remedy: Remedy, settings: Settings, run: Path) -> bool:
    """Return whether `remedy` can adapt `run` under `settings`.

    Only "latent" is restricted. It needs each vehicle's arrival and time loss, which realistic
    sensors don't provide. It also needs a latent model or a source scenario to fit one on, and the
    scenario of an adapted run is a target, where recording uses target hours.
    """
    manifest = load_json(run / MANIFEST)
    has_source = manifest["settings"].get("model") == "latent" or "adaptation" not in manifest
    return remedy != "latent" or (settings.sensors == Sensors() and has_source)
