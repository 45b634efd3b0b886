"""Provides a local environment's influence predictor, from a run or a short SUMO recording."""

import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np

from trafficmbrl.backend.jit import compute_source_digest, get_cache_directory
from trafficmbrl.errors import InputError
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.policies.phase_scorer import initialize_weights
from trafficmbrl.runs.files import save_regions
from trafficmbrl.runs.model_files import load_world_model, save_world_model
from trafficmbrl.runs.run import RunWriter
from trafficmbrl.runs.storage import RunStorage
from trafficmbrl.scenario.catalogue import find_scenario
from trafficmbrl.scenario.inputs import compute_inputs_digest
from trafficmbrl.settings import Settings
from trafficmbrl.storage import compute_digest, create_directory_atomically, parse_run_path
from trafficmbrl.sumo.jobs import FIRST_SUMO_SEED, EpisodeJob, start_episode, start_inspection
from trafficmbrl.sumo.windows import choose_windows

# The recording's duration times the signal count: a small network is fast, so it runs for longer.
_RECORDED_SIGNAL_S = 120_000
_MIN_RECORDED_S, _MAX_RECORDED_S = 900, 3600


def get_influence_model(
    scenario: str | Path, run: str | Path | None, settings: Settings | str | Path | None
) -> InfluenceModel:
    """Return the model of `run`, or if that is None, a cached one fitted to a SUMO recording."""
    config = find_scenario(scenario)
    if run is not None:
        return _load_run_model(config, parse_run_path(run), settings)
    physics_settings = Settings.load(settings).model_copy(update={"model": "physics"})
    cache_directory = (
        get_cache_directory() / "influence" / _compute_cache_key(config, physics_settings)
    )
    with suppress(InputError):
        return load_world_model(cache_directory)
    model = _record_and_fit(config, physics_settings)
    with suppress(OSError, InputError):  # the cache only saves time
        _save_to_cache(model, cache_directory)
    return model


def _load_run_model(
    config: Path, run: Path, settings: Settings | str | Path | None
) -> InfluenceModel:
    """Load the model of `run`, and check that it matches the scenario and the settings."""
    model = load_world_model(run)
    env_settings = model.settings if settings is None else Settings.load(settings)
    if env_settings.decision_interval_s != model.settings.decision_interval_s:
        raise InputError(
            f"{run} predicts steps of {model.settings.decision_interval_s} s, so "
            f"decision_interval_s can't be {env_settings.decision_interval_s}."
        )
    regions = start_inspection(config, env_settings).result().regions
    if regions != model.regions:
        raise InputError(f"{run} was trained on other signals or lanes than those of {config}.")
    # Equality ignores `signal_groups`, which a stored run may lack or have for other settings.
    model.regions, model.settings = regions, env_settings
    return model


def _compute_cache_key(config: Path, settings: Settings) -> str:
    return compute_digest(
        compute_source_digest("**/*.py"), settings.to_dict(), compute_inputs_digest(config)
    )


def _record_and_fit(config: Path, settings: Settings) -> InfluenceModel:
    info = start_inspection(config, settings).result()
    regions, rng = info.regions, np.random.default_rng(0)
    duration_s = min(max(_RECORDED_SIGNAL_S / len(regions), _MIN_RECORDED_S), _MAX_RECORDED_S)
    weights, windows = initialize_weights(rng), choose_windows(info, duration_s)
    job = EpisodeJob(config, settings, FIRST_SUMO_SEED, weights, records=True, windows=windows)
    model = InfluenceModel(regions, settings)
    model.refit(start_episode(job).result().recording, rng)
    return model


def _save_to_cache(model: InfluenceModel, directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    with create_directory_atomically(directory) as staging_directory:
        RunWriter(
            RunStorage(staging_directory, staging_directory), model.settings
        ).update_manifest()
        save_regions(staging_directory, model.regions)
        save_world_model(staging_directory, model)
