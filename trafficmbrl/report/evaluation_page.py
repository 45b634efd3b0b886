"""Renders the HTML report of an evaluation."""

from collections.abc import Sequence
from dataclasses import asdict, astuple
from typing import Any

from trafficmbrl.report.controllers import describe_controller
from trafficmbrl.report.regressions import find_regressions
from trafficmbrl.report.rendering import render_page
from trafficmbrl.report.scenes import MAX_TRAJECTORY_ROWS, build_scene
from trafficmbrl.results.evaluation import (
    METRICS,
    PLAN,
    ControllerResult,
    Estimate,
    Evaluation,
    LearningCurve,
    NetworkGeometry,
    ScenarioResult,
)

_SCRIPTS = (
    "tracks",
    "aspects",
    "results",
    "map",
    "timelines",
    "corridor",
    "frames",
    "replay",
    "evaluation",
)


def render_evaluation_page(
    evaluation: Evaluation, geometries: Sequence[NetworkGeometry], curves: Sequence[LearningCurve]
) -> str:
    """Return the report as HTML. `geometries` has one entry per scenario."""
    cases, scenarios = evaluation.cases, [geometry.scenario for geometry in geometries]
    replay_cases = [next(case for case in cases if case.scenario == name) for name in scenarios]
    scenes = [
        build_scene(geometry, case, MAX_TRAJECTORY_ROWS // len(geometries))
        for geometry, case in zip(geometries, replay_cases, strict=True)
    ]
    all_results = [result for case in cases for result in case.outcomes]
    by_name = {result.controller: result for result in all_results}
    by_name |= {result.controller: result for result in all_results if result.seeds}
    results = sorted(by_name.values(), key=lambda result: result.controller != PLAN)
    data = {
        "controllers": [name for name in by_name if name != PLAN],
        "plan": PLAN,
        "cases": [_build_case_data(case, scenarios.index(case.scenario)) for case in cases],
        "scenes": scenes,
        "curves": [asdict(curve) for curve in curves],
    }
    return render_page(
        "evaluation.html",
        _SCRIPTS,
        data,
        evaluation=evaluation,
        scenarios=scenarios,
        replay_groups=list(zip(geometries, scenes, replay_cases, strict=True)),
        curves=curves,
        METRICS=METRICS,
        PLAN=PLAN,
        find_regressions=find_regressions,
        get_plan_result=_get_plan_result,
        select_map_results=_select_map_results,
        descriptions=list(map(describe_controller, results)),
        rule_groups=_group_by_rules(results),
    )


def _group_by_rules(results: Sequence[ControllerResult]) -> list[list[ControllerResult]]:
    """Group the controllers that have identical timing rules."""
    rule_sets = [(result.rules, result.signal_rules) for result in results]
    groups: dict[int, list[ControllerResult]] = {}
    for result, rules in zip(results, rule_sets, strict=True):
        groups.setdefault(rule_sets.index(rules), []).append(result)
    return list(groups.values())


def _get_plan_result(case: ScenarioResult) -> ControllerResult | None:
    return next(
        (result for result in case.outcomes if result.controller == PLAN and result.seeds), None
    )


def _select_map_results(case: ScenarioResult) -> list[ControllerResult]:
    """Return the controllers to map against the plan, those with no failed episode first.

    Return the plan itself if no other controller finished an episode.
    """
    finished = sorted(
        (result for result in case.outcomes if result.seeds),
        key=lambda result: bool(result.failures),
    )
    return [result for result in finished if result.controller != PLAN] or finished


def _build_case_data(case: ScenarioResult, scene_index: int) -> dict[str, Any]:
    """Return the data that the page's scripts need for `case`."""

    def to_tuple(estimate: Estimate | None) -> tuple[float, ...] | None:
        return astuple(estimate) if estimate else None

    return {
        "scene": scene_index,
        "outcomes": [
            {
                "controller": result.controller,
                "delay": to_tuple(result.measures.get("delay_s")),
                "failures": len(result.failures),
                "queues": result.queues,
            }
            for result in case.outcomes
        ],
        "maps": [
            [
                {
                    "signal": location.signal,
                    "delay": location.delay_s,
                    "level": location.level_of_service,
                    "change": location.change_s and location.change_s.mean,
                    "isInsignificant": location.change_s and location.change_s.is_insignificant,
                }
                for location in result.signals
            ]
            for result in _select_map_results(case)
        ],
        "hasIntervals": any(len(result.seeds) > 1 for result in case.outcomes),
    }
