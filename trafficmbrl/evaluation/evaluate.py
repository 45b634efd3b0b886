"""Evaluates every combination of scenario, controller, seed and demand scale in SUMO."""

import shlex
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import product
from pathlib import Path

from trafficmbrl.backend.machine import get_package_versions, validate_worker_count
from trafficmbrl.evaluation import EVALUATION_SEEDS, outputs
from trafficmbrl.evaluation.comparing import (
    ControllerEpisodes,
    compare_controllers,
    compute_paired_difference,
)
from trafficmbrl.evaluation.controller_specs import (
    ControllerSpec,
    build_controller_specs,
    count_controllers,
    reserve_unique_name,
)
from trafficmbrl.evaluation.episodes import EpisodeRequest, EpisodeRunner, ResultOrError
from trafficmbrl.evaluation.limits import validate_request
from trafficmbrl.evaluation.prepared_scenario import PreparedScenario, prepare_scenario
from trafficmbrl.evaluation.programs import select_retimable
from trafficmbrl.evaluation.tuning import tune_baselines
from trafficmbrl.report.evaluation_page import render_evaluation_page
from trafficmbrl.results.evaluation import PLAN, DesignChange, Evaluation, NetworkGeometry, Replay
from trafficmbrl.scenario.catalogue import compute_scenario_digest, find_scenario
from trafficmbrl.scenario.inputs import (
    compute_inputs_digest,
    list_input_files,
    read_modification_times,
)
from trafficmbrl.settings import Settings, to_list
from trafficmbrl.storage import compute_digest, parse_local_path, save_text
from trafficmbrl.sumo.jobs import start_inspection


def evaluate(
    scenarios: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    runs: str | Path | Sequence[str | Path] = (),
    seeds: Sequence[int] = EVALUATION_SEEDS,
    scales: Sequence[float] = (1,),
    baselines: Sequence[str] | None = None,
    controllers: Sequence[str] = (),
    settings: Settings | str | Path | None = None,
    workers: int | None = None,
    address: str | None = None,
    on_progress: Callable[[float, str], None] = lambda fraction, status: None,
) -> Evaluation:
    """Evaluate controllers in SUMO, and write the tables and `report.html` to `out`.

    A repeated call runs only the episodes that are not cached. `baselines` selects baselines by
    name, and `controllers` are user-defined, each given as `FILE.py:NAME`.
    """
    scenarios, runs, controllers = to_list(scenarios), to_list(runs), to_list(controllers)
    baselines = None if baselines is None else to_list(baselines)
    pair_count = len(set(map(str, scenarios))) * count_controllers(runs, baselines, controllers)
    seeds, scales = validate_request(pair_count, seeds, scales)
    validate_worker_count(workers)
    configs = list(dict.fromkeys(map(find_scenario, scenarios)))
    output_directory = parse_local_path(out)
    specs = build_controller_specs(runs, baselines, controllers, settings)
    with (
        tempfile.TemporaryDirectory(prefix="trafficmbrl-") as temp_directory,
        closing(
            EpisodeRunner(output_directory / "episodes", workers, address, on_progress)
        ) as runner,
    ):
        prepared_scenarios = _prepare_scenarios(configs, specs[0].settings, Path(temp_directory))
        request: dict[str, list] = {
            "scenarios": list(map(compute_scenario_digest, configs)),
            "controllers": [_compute_controller_digest(spec) for spec in specs],
            "seeds": seeds,
            "scales": scales,
        }
        outputs.prepare_output_directory(output_directory, request)
        tasks = [
            (prepared, spec, scale)
            for prepared, spec, scale in product(prepared_scenarios, specs, scales)
            if _is_applicable(prepared, spec)
        ]
        tuned_parameters = tune_baselines(tasks, runner)
        episode_requests = [
            EpisodeRequest(
                prepared,
                spec,
                parameters,
                scale,
                seed,
                records_trajectories=(scale, seed) == (scales[0], seeds[0]),
            )
            for (prepared, spec, scale), parameters in zip(tasks, tuned_parameters, strict=True)
            for seed in seeds
        ]
        episode_results = list(
            zip(episode_requests, runner.run(episode_requests, "evaluating"), strict=True)
        )

    argv = ["trafficmbrl", "evaluate", *scenarios, *(arg for run in runs for arg in ("--run", run))]
    argv += [arg for name in controllers for arg in ("--controller", name)]
    argv += [] if baselines is None else ["--baselines", *(baselines or ["plan"])]
    argv += ["--config", settings] if isinstance(settings, str | Path) else []
    argv += ["--seeds", *map(str, seeds)]
    argv += ["--scales", *(f"{scale:g}" for scale in scales), "--out", out]
    evaluation = _build_evaluation(shlex.join(map(str, argv)), seeds, episode_results)
    outputs.write_tables(output_directory, evaluation, episode_results)
    curves = [outputs.load_learning_curve(spec.name, spec.source) for spec in specs if spec.source]
    geometries = [_attach_replays(prepared, episode_results) for prepared in prepared_scenarios]
    page = render_evaluation_page(evaluation, geometries, [curve for curve in curves if curve])
    save_text(output_directory / outputs.REPORT, page)
    return evaluation


def _compute_controller_digest(spec: ControllerSpec) -> str:
    """Return the digest that identifies `spec` in `request.json`.

    It omits the code of a user's controller, which may be edited and evaluated again in the same
    output directory.
    """
    # Defaults are excluded because a release may add settings.
    settings = spec.settings.model_dump(exclude_defaults=True, exclude=set(spec.inherited_settings))
    return compute_digest(spec.name, spec.kind == "own" or spec.digest, settings)


def _is_applicable(scenario: PreparedScenario, spec: ControllerSpec) -> bool:
    """Return whether `spec` is the plan or can control a signal of `scenario`."""
    signals = scenario.info.signals
    return spec.kind == "plan" or bool(
        select_retimable(signals) if spec.is_run_by_sumo else signals
    )


def _list_scenario_caveats(scenario: PreparedScenario) -> list[str]:
    signals = scenario.info.signals
    if not signals:
        return ["It has no signal to control, so only the plan was run."]
    unretimable_count = len(signals) - len(select_retimable(signals))
    cause = f"{unretimable_count} of its {len(signals)} signals have NEMA or timetabled programs"
    return (
        [f"{cause}, which webster, actuated and delay-based can't retime."]
        if unretimable_count
        else []
    )


def _prepare_scenarios(
    configs: list[Path], settings: Settings, temp_directory: Path
) -> list[PreparedScenario]:
    """Inspect and route each scenario. The route files are written to `temp_directory`."""
    scenarios, used_names = [], set[str]()
    for index, config in enumerate(configs):
        modification_times = read_modification_times(list_input_files(config))
        digest = compute_digest(compute_inputs_digest(config), settings.to_dict())
        info = start_inspection(config, settings, must_be_trainable=False).result()
        routes = temp_directory / f"{index}.rou.xml"
        name = reserve_unique_name(config, config.stem, used_names)
        scenario = prepare_scenario(name, config, digest, info, routes)
        scenarios.append(replace(scenario, modification_times=modification_times))
    return scenarios


def _build_evaluation(
    command: str, seeds: list[int], episode_results: list[tuple[EpisodeRequest, ResultOrError]]
) -> Evaluation:
    """Group `episode_results` by scenario, scale and controller, and compare the groups."""
    by_case: dict[tuple[str, float], dict[str, ControllerEpisodes]] = {}
    for request, result in episode_results:
        spec: ControllerSpec = request.spec
        by_controller = by_case.setdefault((request.scenario.name, request.scale), {})
        episodes = by_controller.setdefault(
            spec.name, ControllerEpisodes(spec, request.parameters, {})
        )
        episodes.results[request.seed] = result
    caveats = {
        request.scenario.name: _list_scenario_caveats(request.scenario)
        for request, _ in episode_results
    }
    first_scenario = episode_results[0][0].scenario.name
    designs = []
    for (scenario, scale), by_controller in by_case.items():
        if scenario == first_scenario:
            continue
        for name, episodes in by_controller.items():
            reference = by_case[first_scenario, scale].get(
                name, by_case[first_scenario, scale][PLAN]
            )
            if change := compute_paired_difference(
                episodes.get_metric("delay_s"), reference.get_metric("delay_s")
            ):
                designs.append(DesignChange(scenario, scale, name, change))
    return Evaluation(
        command=command,
        versions=get_package_versions(),
        seeds=seeds,
        cases=[
            compare_controllers(scenario, scale, list(by_controller.values()), caveats[scenario])
            for (scenario, scale), by_controller in by_case.items()
        ],
        designs=designs,
        failed_episodes=sum(isinstance(result, str) for _, result in episode_results),
    )


def _attach_replays(
    scenario: PreparedScenario, episode_results: list[tuple[EpisodeRequest, ResultOrError]]
) -> NetworkGeometry:
    """Return the geometry of `scenario` with the replay of each controller that has one."""
    replays = {
        request.spec.name: Replay(result.switches, result.film)
        for request, result in episode_results
        if request.scenario is scenario
        and request.records_trajectories
        and not isinstance(result, str)
    }
    return replace(scenario.geometry, replays=replays)
