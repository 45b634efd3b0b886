"""The `train` function, which turns scenarios into a run directory."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import TypeAdapter

from trafficmbrl.errors import InputError, SumoError, TrainingError
from trafficmbrl.runs.checkpoint import CHECKPOINT, Checkpoint, State
from trafficmbrl.runs.storage import RunStorage, lock_run
from trafficmbrl.scenario.catalogue import find_scenario
from trafficmbrl.settings import DeviceName, Model, Settings, is_gpu_requested, to_list
from trafficmbrl.storage import parse_run_path
from trafficmbrl.sumo.jobs import ScenarioInfo, inspect_scenarios
from trafficmbrl.training.budget import Budget
from trafficmbrl.training.request import TrainingRequest
from trafficmbrl.training.result import Progress, TrainingResult, build_training_result

if TYPE_CHECKING:
    from trafficmbrl.runtime.cluster import Cluster

MAX_SCENARIOS = 1000


def train(
    scenario: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    model: Model | None = None,
    workers: int | None = None,
    settings: Settings | str | Path | None = None,
    address: str | None = None,
    device: DeviceName = "auto",
    resume: bool = False,
    on_progress: Callable[[Progress], None] = lambda progress: None,
    started_at: float | None = None,
) -> TrainingResult:
    """Train one controller and write the run to `out`. Ctrl-C stops it and keeps the best so far.

    `started_at` is the `time.monotonic()` from which `minutes` counts.
    """
    started_at = started_at or time.monotonic()
    scenarios = to_list(scenario)
    if not 0 < len(scenarios) <= MAX_SCENARIOS:
        raise InputError(f"Give from 1 to {MAX_SCENARIOS:,} scenarios, not {len(scenarios):,}.")
    configs = list(dict.fromkeys(map(find_scenario, scenarios)))
    loaded_settings = None if settings is None else Settings.load(settings)
    request = TrainingRequest(
        configs, loaded_settings, minutes, steps, seed, workers, model, device
    )
    if not address:
        _count_local_gpus(request)

    with lock_run(parse_run_path(out), resume) as storage, ExitStack() as exit_stack:
        checkpoint = Checkpoint(State({}))
        if (storage.directory / CHECKPOINT).exists():
            checkpoint = Checkpoint.load(storage.location / CHECKPOINT)
            request = request.merge_with_manifest(checkpoint.state.manifest, storage.location)
        budget = Budget.from_limits(
            request.minutes, request.steps, started_at - checkpoint.state.spent_s
        )
        if finished_result := _get_finished_result(checkpoint.state, budget):
            return replace(finished_result, run=str(storage.location))
        with inspect_scenarios(configs, request.resolve_settings()) as scenario_infos:
            # These imports take seconds, during which SUMO loads the scenarios.
            import trafficmbrl.training.trainer  # noqa: F401
            from trafficmbrl.runtime.cluster import open_cluster

            cluster = exit_stack.enter_context(open_cluster(address)) if address else None
        return _run_training(
            request, storage, checkpoint, scenario_infos, budget, cluster, on_progress
        )


def _count_local_gpus(request: TrainingRequest) -> int:
    if not is_gpu_requested(request.device):
        return 0
    from trafficmbrl.backend.device import get_gpu_count  # imports torch

    return get_gpu_count()


def _get_finished_result(state: State, budget: Budget) -> TrainingResult | None:
    """Return the stored result of a finished run, or None if unfinished or `budget` is larger."""
    manifest = state.manifest
    if manifest.get("status") != "finished":
        return None
    previous_budget_s = 60 * manifest["minutes"] if manifest["minutes"] else state.spent_s
    if (
        budget.steps > (manifest["steps"] or state.decisions)
        and budget.seconds > previous_budget_s + 1e-6
    ):
        return None
    return TypeAdapter(TrainingResult).validate_python(manifest["result"])


def _run_training(
    request: TrainingRequest,
    storage: RunStorage,
    checkpoint: Checkpoint,
    scenario_infos: list[ScenarioInfo],
    budget: Budget,
    cluster: Cluster | None,
    on_progress: Callable[[Progress], None],
) -> TrainingResult:
    """Train from `checkpoint`, and write the status and result to the manifest however it ends."""
    from trafficmbrl.models.factory import create_model
    from trafficmbrl.runs.files import save_regions
    from trafficmbrl.runs.run import RunWriter
    from trafficmbrl.runtime.hosts import open_local_host
    from trafficmbrl.training.evaluation_scheduler import EvaluationScheduler, sample_sumo_seeds
    from trafficmbrl.training.sumo_hosts import SumoHosts
    from trafficmbrl.training.trainer import Trainer

    settings, seed = request.resolve_settings(), request.seed or 0
    seeds = sample_sumo_seeds(np.random.default_rng([seed, 0]))
    manifest = {
        "status": "training",
        **request.build_scenario_entries(),
        "minutes": None if request.steps else budget.seconds / 60,
        "steps": request.steps,
        "workers": request.workers,
        "device": "cuda" if is_gpu_requested(request.device) else "cpu",
        "seeds": dict(seeds.items(), run=seed),
    }
    model = create_model(
        [region for scenario_info in scenario_infos for region in scenario_info.regions], settings
    )
    scheduler = EvaluationScheduler(
        SumoHosts(request.configs, cluster), scenario_infos, settings, seeds, budget.job_budget_s
    )
    if scheduler.needs_new_windows(checkpoint.state.extents):
        checkpoint.state.clear_evaluations()
    run = RunWriter.open_from_checkpoint(storage, checkpoint, model, manifest)
    trainer = Trainer(run, checkpoint, model, scheduler, budget, on_progress)
    status = "failed"
    try:
        scheduler.start()
        save_regions(storage.directory, model.regions)
        cluster_context = (
            nullcontext(cluster) if cluster else open_local_host(_count_local_gpus(request))
        )
        with cluster_context as actor_cluster:
            trainer.learn(actor_cluster, request.workers, is_gpu_requested(request.device))
        trainer.finish()
        status = "finished"
    except KeyboardInterrupt:
        status = "interrupted"
    except InputError:  # an error in a scenario or on a node that appears only at run time
        status = "refused"
        raise
    except (SumoError, TrainingError) as error:
        best_name = trainer.selector.best_candidate.name
        hint = f"The run so far is kept in {storage.location} ({best_name})."
        raise type(error)(f"{str(error).rstrip('.')}. {hint}") from None
    finally:
        scheduler.stop()
        result = build_training_result(
            run=storage.location,
            scenario_infos=scenario_infos,
            selector=trainer.selector,
            decision_count=trainer.learner.decision_count,
            elapsed_s=budget.get_elapsed_s(),
            interrupted=status == "interrupted",
        )
        result = replace(result, doubts=run.manifest["doubts"])
        run.update_manifest(status=status, result=asdict(result))
        if status == "refused" and not scheduler.episode_specs:
            storage.discard()
        elif status == "finished":  # otherwise the state may be inconsistent
            trainer.save_checkpoint(is_final=True)
    return result
