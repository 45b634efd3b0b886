"""Implements `abstract`, which writes a new run whose controller is a table."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from itertools import batched, chain
from pathlib import Path
from statistics import fmean

import numpy as np

from trafficmbrl.control.controller import CONTROLLER_FILE, Controller
from trafficmbrl.errors import InputError
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.planning.tabulation import DEFAULT_DECISION_COUNT, DEFAULT_STATE_COUNT
from trafficmbrl.planning.tabulation.describing import build_drawing, measure_abstraction
from trafficmbrl.planning.tabulation.sampling import OptionSampler
from trafficmbrl.planning.tabulation.solving import Abstraction
from trafficmbrl.policies.tabular import Table, compute_region_key
from trafficmbrl.report.abstraction_page import AbstractionResult, render_abstraction_page
from trafficmbrl.runs.files import MANIFEST, find_run_scenarios
from trafficmbrl.runs.model_files import add_signal_groups, copy_models, load_world_model
from trafficmbrl.runs.windows import load_windows
from trafficmbrl.storage import (
    create_directory_atomically,
    load_json,
    parse_local_path,
    parse_run_path,
    require_new_directory,
    save_text,
)
from trafficmbrl.sumo.jobs import Episode, EpisodeJob, start_episode
from trafficmbrl.sumo.windows import Window
from trafficmbrl.training.evaluation_scheduler import compute_overall_delay_s

MAX_STATES, MAX_DECISIONS = 1000, 10**9
_SIGNALS_PER_BATCH = 25  # signals whose model parameters are in memory at once
PAGE_FILE = "abstraction.html"


def abstract(
    run: str | Path,
    out: str | Path,
    *,
    states: int = DEFAULT_STATE_COUNT,
    decisions: int = DEFAULT_DECISION_COUNT,
    scenario: str | Path | None = None,
    on_progress: Callable[[float, str], None] = lambda done, status: None,
) -> AbstractionResult:
    """Write a run to `out` whose controller is a table, and compare it with the policy in SUMO.

    Each signal gets at most `states` abstract states, estimated from `decisions` simulated
    decisions. `scenario` is the current path of the run's scenario, if it has moved.
    """
    source, output_directory = parse_run_path(run), parse_local_path(out)
    controller, configs = Controller.load(source), find_run_scenarios(source, scenario)
    if not (policy := controller.policy):
        raise InputError(f"{source} kept the scenario's own plan, so it has no policy to abstract.")
    model, manifest = load_world_model(source), load_json(source / MANIFEST)
    add_signal_groups(model, configs)
    min_states = max(len(region.phases) for region in model.regions)
    if not min_states <= states <= MAX_STATES:
        raise InputError(
            f"states must be from {min_states}, one for each phase, to {MAX_STATES:,}."
        )
    if not 0 < decisions <= MAX_DECISIONS:
        raise InputError(f"decisions must be from 1 to {MAX_DECISIONS:,}, not {decisions:,}.")
    require_new_directory(output_directory)

    # Several scenarios may hold the same signal, which gets the first one's table.
    index_by_key = {
        compute_region_key(region).tobytes(): index
        for index, region in reversed(list(enumerate(model.regions)))
    }
    indices = [
        i
        for i in sorted(index_by_key.values())
        if model.regions[i].signal not in controller.left_to_plan
    ]
    groups = batched(indices, _SIGNALS_PER_BATCH, strict=False)
    all_params = chain.from_iterable(
        model.build_shard_params([[i] for i in group]) for group in groups
    )
    tables: list[Table] = []
    signals, drawings = [], []
    for index, params in zip(indices, all_params, strict=True):
        region = model.regions[index]
        rng = np.random.default_rng([manifest["seeds"]["run"], index])
        on_progress(len(tables) / (len(indices) + 1), f"signal {len(tables) + 1} of {len(indices)}")
        sampler = OptionSampler(region, model.settings, params, policy, rng)
        abstraction = Abstraction(sampler, states, rng)
        abstraction.explore(decisions)
        values = abstraction.compute_action_values()
        tables.append(abstraction.build_table(region, values))
        signals.append(measure_abstraction(region, abstraction, values))
        drawings.append(build_drawing(region, abstraction, values))

    on_progress(len(indices) / (len(indices) + 1), "validating in SUMO")
    weights = policy | Table.stack(tables).to_weights()
    seed = manifest["seeds"]["verdict"][0]
    tabular = Controller(weights, model.settings, controller.left_to_plan)
    neural = Controller(policy, model.settings, controller.left_to_plan)
    pairs = [
        _run_episodes(config, windows, (tabular, neural), model, seed)
        for config, windows in zip(configs, load_windows(manifest), strict=True)
    ]
    delay_s, policy_delay_s = (
        compute_overall_delay_s([pair[side].delay_s for pair in pairs]) for side in (0, 1)
    )
    result = AbstractionResult(
        run=str(output_directory),
        source=str(source),
        table_share=fmean(pair[0].table_share for pair in pairs),
        delay_s=delay_s,
        policy_delay_s=policy_delay_s,
        loss=delay_s / policy_delay_s - 1 if policy_delay_s else 0,
        seed=seed,
        simulated_s=sum(pair[0].duration_s for pair in pairs),
        signals=signals,
        page=str(output_directory / PAGE_FILE),
    )
    with create_directory_atomically(output_directory) as staging_directory:
        entries = {
            "controller": "table",
            "policy": manifest.get("policy", manifest["controller"]),
            "status": "finished",
            "result": asdict(result),
        }
        copy_models(source, staging_directory, entries)
        tabular.save(staging_directory / CONTROLLER_FILE)
        save_text(staging_directory / PAGE_FILE, render_abstraction_page(result, drawings))
    return result


def _run_episodes(
    config: Path,
    windows: tuple[Window, ...],
    controllers: Sequence[Controller],
    model: InfluenceModel,
    seed: int,
) -> list[Episode]:
    """Run a SUMO episode for each controller in parallel, as long as the run's last recording."""
    duration_s = model.recordings[-1].duration_s
    processes = []
    with ExitStack() as stack:
        for controller in controllers:
            job = EpisodeJob(
                config,
                controller.settings,
                seed,
                controller.weights,
                max_duration_s=duration_s,
                left_to_plan=controller.left_to_plan,
                windows=windows,
            )
            processes.append(start_episode(job))
            stack.callback(processes[-1].stop)
        return [process.result() for process in processes]
