"""Measures the error of a run's local models against SUMO, under the run's policy."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from trafficmbrl.control.controller import Controller
from trafficmbrl.errors import InputError
from trafficmbrl.evaluation.calibration import compute_calibrations
from trafficmbrl.models.latent.dataset import SequenceDataset
from trafficmbrl.models.latent.model import EVALUATION_MOVEMENT_COUNT, LatentModel
from trafficmbrl.models.latent.network import LatentNetwork
from trafficmbrl.models.latent.quality import HorizonErrors, compute_horizon_errors
from trafficmbrl.models.recording import Recording, concatenate_regions
from trafficmbrl.policies.phase_scorer import initialize_weights
from trafficmbrl.report.fidelity_page import render_fidelity_page
from trafficmbrl.results.evaluation import Calibration, Fidelity, RegionFidelity, TrafficMetrics
from trafficmbrl.runs.files import MANIFEST, find_run_scenarios
from trafficmbrl.runs.model_files import add_signal_groups, load_world_model
from trafficmbrl.runs.windows import load_windows
from trafficmbrl.storage import (
    Arrays,
    is_url,
    load_json,
    parse_local_path,
    parse_run_path,
    require_new_file,
    require_writable,
    save_text,
)
from trafficmbrl.sumo.jobs import EpisodeJob, start_episode
from trafficmbrl.training.latent_rollouts import LatentRollouts
from trafficmbrl.training.physics_rollouts import simulate_replay, simulate_sampled

_MIN_SATURATED_STEPS = 10
_OTHER_POLICIES = {"heuristic": 0, "erratic": 8}  # sampling temperatures of the heuristic


def fidelity(
    run: str | Path, *, scenario: str | Path | None = None, out: str | Path | None = None
) -> Fidelity:
    """Compare the local models of `run` with SUMO, and write a page of plots.

    The page is written to `out`, by default `fidelity.html` in the run. `scenario` is the path of
    the run's scenario, if it has moved.
    """
    run_directory = parse_run_path(run)
    controller, configs = (
        Controller.load(run_directory),
        find_run_scenarios(run_directory, scenario),
    )
    if not out and is_url(run_directory):
        raise InputError(f"{run_directory} is on a store. Give a file for the page with --out.")
    page_path = parse_local_path(out) if out else run_directory / "fidelity.html"
    if out:
        require_new_file(page_path)
    else:
        require_writable(run_directory)
    model, manifest = load_world_model(run_directory), load_json(run_directory / MANIFEST)
    add_signal_groups(model, configs)
    heuristic = initialize_weights(np.random.default_rng(0))
    weights = controller.policy or heuristic
    seed = manifest["seeds"]["verdict"][0]
    last_recording = model.recordings[-1]
    duration_s = last_recording.duration_s

    def record_episodes(policy: Arrays, temperature: float = 0) -> list[Recording]:
        job = EpisodeJob(
            configs[0],
            model.settings,
            seed,
            policy,
            records=True,
            max_duration_s=duration_s,
            temperature=temperature,
        )
        return [
            start_episode(replace(job, config=config, windows=windows)).result().recording
            for config, windows in zip(configs, load_windows(manifest), strict=True)
        ]

    recordings = record_episodes(weights)
    recording = concatenate_regions(recordings)
    names = [
        f"{config.parent.name}/{config.stem}: {signal}" if len(configs) > 1 else signal
        for config, scenario_recording in zip(configs, recordings, strict=True)
        for signal in scenario_recording.signals
    ]
    horizons = {}
    if isinstance(model, LatentModel):
        rollouts = LatentRollouts(model, weights, recording)
        histories = [
            rollouts.get_recorded_metrics(),
            rollouts.simulate_replay(),
            rollouts.simulate_sampled(),
        ]
        horizons["own policy"] = _measure_horizon_errors(model, recording)
        for name, temperature in _OTHER_POLICIES.items():
            horizons[name] = _measure_horizon_errors(
                model, concatenate_regions(record_episodes(heuristic, temperature))
            )
    else:
        local_histories = (
            simulate(model, weights, recording) for simulate in (simulate_replay, simulate_sampled)
        )
        histories = [recording.history[:, None], *local_histories]

    def compare_regions(
        name: str, region_slice: slice, calibration: dict[str, Calibration]
    ) -> RegionFidelity:
        actual, replayed, sampled = (
            _summarize_traffic(history[:, :, region_slice], last_recording.interval_s)
            for history in histories
        )
        return RegionFidelity(
            signal=name,
            sumo=actual,
            replayed=replayed,
            sampled=sampled,
            vehicle_error=replayed.time_loss - actual.time_loss,
            predictor_error=sampled.time_loss - replayed.time_loss,
            calibration=calibration,
        )

    *by_region, overall = compute_calibrations(model, recording)
    regions = [
        compare_regions(name, slice(index, index + 1), by_region[index])
        for index, name in enumerate(names)
    ]
    policy_name = (
        manifest.get("policy", manifest["controller"]) if controller.weights else "heuristic"
    )
    result = Fidelity(
        run=str(run_directory),
        scenario=", ".join(map(str, configs)),
        controller=policy_name,
        seed=seed,
        simulated_s=duration_s,
        network=compare_regions("network", slice(None), overall),
        regions=sorted(regions, key=lambda r: -abs(r.vehicle_error) - abs(r.predictor_error)),
        page=str(page_path),
        interval_s=last_recording.interval_s,
        horizons=horizons,
    )
    save_text(page_path, render_fidelity_page(result))
    return result


def _measure_horizon_errors(model: LatentModel, recording: Recording) -> HorizonErrors:
    """Return the prediction errors of `model` at each horizon, on samples of `recording`."""
    settings, rng = model.settings, np.random.default_rng(0)
    dataset, horizon_steps = (
        SequenceDataset(recording, model.topology),
        settings.latent.horizon_steps,
    )
    batch = dataset.sample_batch(EVALUATION_MOVEMENT_COUNT, horizon_steps, rng, held_out=None)
    discount = settings.learning.discount_per_s**recording.interval_s
    return compute_horizon_errors(LatentNetwork.from_arrays(model.network), batch, discount, rng)


def _summarize_traffic(history: np.ndarray, interval_s: float) -> TrafficMetrics:
    """Summarise per-step metrics of shape [steps, envs, regions], summed over the regions."""
    queued, saturated_count = history["queued"].sum(axis=2), int(history["saturated"].sum())
    has_enough_samples = saturated_count >= _MIN_SATURATED_STEPS * history.shape[1]
    steps_per_h = 3600 / interval_s
    return TrafficMetrics(
        time_loss=float(history["time_loss"].sum(axis=2).mean()),
        throughput_per_h=float(history["passed"].sum(axis=2).mean() * steps_per_h),
        queue=float(queued.mean()),
        queue_p95=float(np.percentile(queued, 95)),
        discharge_per_h=int(history["discharged"].sum()) / saturated_count * steps_per_h
        if has_enough_samples
        else None,
    )
