"""The progress reports and the final result of a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from trafficmbrl.sumo.gridlock import Gridlock
from trafficmbrl.sumo.jobs import ScenarioInfo
from trafficmbrl.sumo.windows import Window

if TYPE_CHECKING:
    from trafficmbrl.training.learner import Candidate
    from trafficmbrl.training.model_selection import ModelSelector


@dataclass(frozen=True)
class Progress:
    """A progress report, as passed to the `on_progress` callback of `train`."""

    stage: str
    done: float  # the completed fraction of the budget
    left_s: float | None  # the estimated remaining time
    best: str  # the best candidate's name
    best_delay_s: float | None
    plan_delay_s: float | None


@dataclass(frozen=True)
class ScenarioResult:
    """The delays of the controller and the plan on one scenario."""

    scenario: str
    delay_s: float | None  # None if the time budget ended before the episode
    plan_delay_s: float | None
    simulated_s: float | None  # including the warm-ups
    scenario_s: float
    lost_to_plan: bool = False  # on the test seed, the controller had more delay than the plan
    is_estimate: bool = False  # the delays are estimated from `windows`
    windows: list[Window] = field(default_factory=list)  # the measured parts, in order of time
    # The longest at each junction, on any seed:
    gridlocks: list[Gridlock] = field(default_factory=list)
    plan_gridlocks: list[Gridlock] = field(default_factory=list)


@dataclass(frozen=True)
class TrainingResult:
    """The result of `train`. Over several scenarios, delays are geometric means and times sums."""

    run: str
    controller: str  # "policy N", or the "heuristic", "pretrained" or "plan" that nothing beat
    delay_s: float | None
    plan_delay_s: float | None
    plan_delay_is_a_floor: bool  # the plan's episode timed out, so its delay is a lower bound
    is_oversaturated: bool  # under the controller, with no gridlock, vehicles wait long to enter
    seed_was_unseen: bool  # True if the delays are from the test seed, not from validation
    simulated_s: float | None
    scenario_s: float
    signals: int  # the number of controlled signals
    left_alone: dict[str, str]  # the reason for each uncontrolled signal
    decisions: int
    elapsed_s: float
    interrupted: bool
    scenarios: list[ScenarioResult]
    doubts: list[str] = field(default_factory=list)  # warnings about a latent model
    lost_to_plan: bool = False  # in any scenario
    rejected_controller: str | None = None  # it won validation, but the test seed outweighed that


def build_training_result(
    run: Path,
    scenario_infos: Sequence[ScenarioInfo],
    selector: ModelSelector,
    decision_count: int,
    elapsed_s: float,
    interrupted: bool,
) -> TrainingResult:
    """Return the result for the best candidate of `selector`."""
    from trafficmbrl.control.safe import FALLBACK_REASON
    from trafficmbrl.training.evaluation_scheduler import compute_overall_delay_s
    from trafficmbrl.training.learner import PLAN

    fallback_signals = selector.best_candidate.fallback_signals
    episode_specs = selector.scheduler.episode_specs
    best_result, plan_result = selector.get_comparable_results()
    rejected = selector.find_rejected() if selector.best_candidate is PLAN else None
    scenarios = [
        ScenarioResult(
            str(config),
            best_result.delays_s[index] if best_result else None,
            plan_result.delays_s[index] if plan_result else None,
            episode_specs[index].duration_s if episode_specs else None,
            scenario_infos[index].duration_s,
            lost_to_plan=selector.has_lost_test(index),
            is_estimate=bool(episode_specs) and episode_specs[index].cut_after_s is not None,
            windows=sorted(
                episode_specs[index].windows if episode_specs else (),
                key=lambda window: window.start_s,
            ),
            gridlocks=_list_gridlocks(selector, selector.best_candidate, index),
            plan_gridlocks=_list_gridlocks(selector, PLAN, index),
        )
        for index, config in enumerate(selector.scheduler.hosts.configs)
    ]
    uncontrolled_signals = {
        name: reason
        for scenario_info in scenario_infos
        for name, reason in scenario_info.left_alone.items()
    }
    return TrainingResult(
        run=str(run),
        controller=selector.best_candidate.name,
        delay_s=compute_overall_delay_s(best_result.delays_s) if best_result else None,
        plan_delay_s=compute_overall_delay_s(plan_result.delays_s) if plan_result else None,
        plan_delay_is_a_floor=bool(plan_result and not plan_result.is_complete),
        is_oversaturated=bool(best_result and best_result.is_oversaturated),
        seed_was_unseen=bool(best_result and best_result.purpose == "verdict"),
        simulated_s=sum(episode_spec.duration_s for episode_spec in episode_specs) or None,
        scenario_s=sum(scenario_info.duration_s for scenario_info in scenario_infos),
        signals=len(selector.model.regions) - len(fallback_signals),
        left_alone=uncontrolled_signals | dict.fromkeys(fallback_signals, FALLBACK_REASON),
        decisions=decision_count,
        elapsed_s=round(elapsed_s, 1),
        interrupted=interrupted,
        scenarios=scenarios,
        lost_to_plan=any(scenario.lost_to_plan for scenario in scenarios),
        rejected_controller=rejected.name if rejected else None,
    )


def _list_gridlocks(
    selector: ModelSelector, candidate: Candidate, scenario_index: int
) -> list[Gridlock]:
    """Return the longest gridlock at each junction under `candidate`, the longest first."""
    gridlocks = [
        gridlock
        for result in selector.results.values()
        if result.version == candidate.version and result.gridlocks
        for gridlock in result.gridlocks[scenario_index]
    ]
    longest: dict[str, Gridlock] = {}
    for gridlock in sorted(gridlocks, key=lambda gridlock: -gridlock.duration_s):
        longest.setdefault(gridlock.junction, gridlock)
    return list(longest.values())
