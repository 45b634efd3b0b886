"""Aggregates episodes into means, paired differences and a text summary."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from scipy import stats

from trafficmbrl.evaluation.caveats import list_caveats
from trafficmbrl.evaluation.controller_specs import ControllerSpec
from trafficmbrl.evaluation.episodes import ResultOrError
from trafficmbrl.results.evaluation import (
    METRICS,
    PLAN,
    ControllerResult,
    Estimate,
    LocationMetrics,
    ScenarioResult,
    get_level_of_service,
)
from trafficmbrl.settings import Settings
from trafficmbrl.sumo.measuring.records import MeasuredEpisode

type BySeed = Mapping[int, float]
_NON_TIMING_RULES = {"bus_weight", "pedestrian_weight"}
_ROAD_USERS = {"bus_delay_s": "Buses", "pedestrian_delay_s": "Pedestrians"}
_INSIGNIFICANT = ", which is not statistically significant"
_MIN_REPORTED_CHANGE_S = 0.05  # A smaller change is printed as 0.0 s.


@dataclass(frozen=True)
class ControllerEpisodes:
    """The episodes of one controller, on one scenario at one demand scale."""

    spec: ControllerSpec
    parameters: dict[str, Any]
    results: dict[int, ResultOrError]  # by seed

    @property
    def finished(self) -> dict[int, MeasuredEpisode]:
        return {
            seed: result for seed, result in self.results.items() if not isinstance(result, str)
        }

    @property
    def failures(self) -> dict[int, str]:
        return {seed: result for seed, result in self.results.items() if isinstance(result, str)}

    def get_metric(self, metric: str) -> BySeed:
        """Return the value of `metric` by seed, for the finished episodes that have one."""
        values = {seed: episode.measures[metric] for seed, episode in self.finished.items()}
        return {seed: value for seed, value in values.items() if value is not None}


def estimate_mean(values: Sequence[float]) -> Estimate:
    """Return the mean of `values` and its 95% Student's t confidence interval."""
    mean = fmean(values)
    if len(values) < 2:
        return Estimate(mean, None, None)
    margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return Estimate(mean, mean - margin, mean + margin)


def compute_paired_difference(values: BySeed, reference: BySeed) -> Estimate | None:
    """Estimate the mean of `values - reference` over their common seeds, if there are any."""
    differences = [values[seed] - reference[seed] for seed in values if seed in reference]
    return estimate_mean(differences) if differences else None


def compare_controllers(
    scenario: str, scale: float, controllers: Sequence[ControllerEpisodes], caveats: list[str]
) -> ScenarioResult:
    """Rank `controllers` by mean delay and summarise them. `controllers[0]` must be the plan."""
    plan = controllers[0]
    ranked = sorted(controllers, key=lambda c: fmean(c.get_metric("delay_s").values() or [np.inf]))
    eligible = [c for c in ranked if not (c.failures or _find_count_mismatches(c, plan))]
    results = [
        _summarize_controller(
            controller, plan, next((other for other in eligible if other is not controller), None)
        )
        for controller in ranked
    ]
    best, runner_up = [*(controller.spec.name for controller in eligible), None, None][:2]
    summary = [*_describe_ranking(results, best, runner_up), *list_caveats(results), *caveats]
    episodes = (episode for controller in controllers for episode in controller.finished.values())
    time_to_teleport_s = next((episode.time_to_teleport_s for episode in episodes), None)
    return ScenarioResult(
        scenario=scenario,
        scale=scale,
        verdict=summary,
        best=best,
        rival=runner_up,
        outcomes=results,
        time_to_teleport_s=time_to_teleport_s,
    )


def _summarize_controller(
    controller: ControllerEpisodes, plan: ControllerEpisodes, best_other: ControllerEpisodes | None
) -> ControllerResult:
    """Return the metrics of `controller`, paired by seed with those of `plan` and `best_other`."""
    values = {name: by_seed for name in METRICS if (by_seed := controller.get_metric(name))}
    changes = {
        name: compute_paired_difference(by_seed, plan.get_metric(name))
        for name, by_seed in values.items()
    }
    episodes = list(controller.finished.values())
    violations = sum((Counter(episode.violations) for episode in episodes), Counter())
    queues: Any = (
        np.mean([episode.queues for episode in episodes], axis=0) if episodes else np.zeros(0)
    )
    rules, signal_rules = _dump_timing_rules(controller.spec.settings)
    return ControllerResult(
        controller=controller.spec.name,
        kind=controller.spec.kind,
        parameters=controller.parameters,
        seeds=list(controller.finished),
        failures=controller.failures,
        measures={name: estimate_mean(list(by_seed.values())) for name, by_seed in values.items()},
        changes={
            name: change for name, change in changes.items() if change and controller is not plan
        },
        lead_s=compute_paired_difference(
            controller.get_metric("delay_s"), best_other.get_metric("delay_s") if best_other else {}
        ),
        violations=dict(violations),
        signals=_compute_location_metrics(controller, plan, "by_signal"),
        movements=_compute_location_metrics(controller, plan, "by_movement"),
        queues=[(time_s, halted, waiting) for time_s, halted, waiting in queues.round(2).tolist()],
        rules=rules,
        signal_rules=signal_rules,
        violations_by_signal=_count_violations_by_signal(episodes),
        policy=controller.spec.policy,
        left_to_plan=list(controller.spec.control.left_to_plan),
        sensing=episodes[0].sensing if episodes else {},
        gridlocks={
            seed: episode.gridlocks
            for seed, episode in controller.finished.items()
            if episode.gridlocks
        },
        vehicle_count_mismatches=_find_count_mismatches(controller, plan),
    )


def _find_count_mismatches(
    controller: ControllerEpisodes, plan: ControllerEpisodes
) -> dict[int, tuple[int, int]]:
    """Return both vehicle counts for each seed on which `controller` and `plan` differ."""
    counts, plan_counts = controller.get_metric("vehicles"), plan.get_metric("vehicles")
    return {
        seed: (int(count), int(plan_counts[seed]))
        for seed, count in counts.items()
        if count != plan_counts.get(seed, count)
    }


def _count_violations_by_signal(episodes: Sequence[MeasuredEpisode]) -> dict[str, dict[str, int]]:
    """Return the violation counts by signal and kind, both in descending order."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for episode in episodes:
        for signal, kinds in episode.violations_by_signal.items():
            counts[signal].update(kinds)
    return {
        name: dict(counts[name].most_common())
        for name in sorted(counts, key=lambda signal_id: -counts[signal_id].total())
    }


def _dump_timing_rules(settings: Settings) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Return the timing rules common to all signals, and each signal's overrides."""
    common, by_signal = settings.rules.model_dump(exclude=_NON_TIMING_RULES), {}
    for signal in settings.signals:
        rules = settings.get_signal_rules(signal).model_dump(exclude=_NON_TIMING_RULES)
        if overrides := {name: value for name, value in rules.items() if value != common[name]}:
            by_signal[signal] = overrides
    return common, by_signal


def _compute_location_metrics(
    controller: ControllerEpisodes, plan: ControllerEpisodes, table: str
) -> list[LocationMetrics]:
    """Average the rows of `table`, which is "by_signal" or "by_movement", over seeds."""

    def group_rows(source: ControllerEpisodes) -> dict[tuple[Any, ...], dict[int, dict[str, Any]]]:
        grouped: dict[tuple[Any, ...], dict[int, dict[str, Any]]] = defaultdict(dict)
        for seed, episode in source.finished.items():
            for row in getattr(episode, table):
                grouped[row["signal"], row.get("from"), row.get("to")][seed] = row
        return grouped

    plan_rows, seed_count = group_rows(plan), len(controller.finished)
    locations = []
    for (signal, from_edge, to_edge), rows in group_rows(controller).items():
        delays_s, plan_delays_s = (
            {seed: row["delay_s"] for seed, row in by_seed.items()}
            for by_seed in (rows, plan_rows[signal, from_edge, to_edge])
        )
        delay_s = fmean(delays_s.values())
        bus_delays_s = [
            row["bus_delay_s"] for row in rows.values() if row["bus_delay_s"] is not None
        ]
        locations.append(
            LocationMetrics(
                signal,
                from_edge,
                to_edge,
                vehicles=sum(row["vehicles"] for row in rows.values()) / seed_count,
                delay_s=delay_s,
                delay_p95_s=fmean(row["delay_p95_s"] for row in rows.values()),
                longest_delay_s=fmean(row["longest_delay_s"] for row in rows.values()),
                queue=sum(row["queue"] for row in rows.values()) / seed_count,
                bus_delay_s=fmean(bus_delays_s) if bus_delays_s else None,
                level_of_service=get_level_of_service(delay_s),
                change_s=None
                if controller is plan
                else compute_paired_difference(delays_s, plan_delays_s),
                direction=next(iter(rows.values())).get("direction", ""),
            )
        )
    return locations


def _describe_ranking(
    results: Sequence[ControllerResult], best: str | None, runner_up: str | None
) -> Iterator[str]:
    """Yield sentences on the best controller, the ranks of the user's, and failed episodes."""
    by_name = {result.controller: result for result in results}
    if best:
        winner = by_name[best]
        delay_s = winner.measures["delay_s"].mean
        has_mismatches = any(result.vehicle_count_mismatches for result in results)
        scope = "Of the controllers with the plan's vehicle count, " if has_mismatches else ""
        yield f"{scope}{best} has the least delay: {delay_s:.1f} s per vehicle."
        if change := winner.changes.get("delay_s"):
            yield _describe_difference("the plan", change, delay_s)
        if runner_up and winner.lead_s and runner_up != PLAN:
            yield _describe_difference(f"the next best, {runner_up}", winner.lead_s, delay_s)
        if violation_count := sum(winner.violations.values()):
            yield f"It broke a timing rule {violation_count} times: {', '.join(winner.violations)}."
        yield from _describe_incident_increases(winner)
    ranked = [
        result for result in results if not (result.failures or result.vehicle_count_mismatches)
    ]
    for rank, other in enumerate(ranked[2:], 3):
        if other.kind in ("run", "own") and other.lead_s:
            delay_s = other.measures["delay_s"].mean
            rank_text = (
                f"{other.controller} is number {rank} of {len(ranked)}, with {delay_s:.1f} s."
            )
            yield f"{rank_text} {_describe_difference(ranked[0].controller, other.lead_s, delay_s)}"
    for result in results:
        if result.controller == best or result.kind in ("run", "own"):
            yield from _describe_delayed_road_users(result)
    for result in results:
        if result.failures:
            seeds = " and seed ".join(map(str, result.failures))
            cause = next(iter(result.failures.values()))
            subject = "Its figures leave those out, and it" if result.seeds else "It"
            yield f"{result.controller} failed on seed {seeds}. {subject} is not ranked. {cause}"


def _describe_incident_increases(winner: ControllerResult) -> Iterator[str]:
    """Report any increase in collisions or teleports, significant or not, since they are rare."""
    for name in ("collisions", "teleports"):
        if (change := winner.changes.get(name)) and change.mean > 0:
            mean = winner.measures[name].mean
            qualifier = _INSIGNIFICANT if change.low is not None and change.is_insignificant else ""
            yield (
                f"It has more {name} than the plan: {mean:.1f} an episode against "
                f"{mean - change.mean:z.1f}{qualifier}."
            )


def _describe_delayed_road_users(result: ControllerResult) -> Iterator[str]:
    """Report increased bus or pedestrian delay, which the mean vehicle delay does not reveal."""
    for metric, road_users in _ROAD_USERS.items():
        if (change := result.changes.get(metric)) and change.mean >= _MIN_REPORTED_CHANGE_S:
            delay_s = result.measures[metric].mean
            yield (
                f"{road_users} are worse off under {result.controller}, with {delay_s:.1f} s of "
                f"delay. {_describe_difference('the plan', change, delay_s)}"
            )


def _describe_difference(other: str, change: Estimate, delay_s: float) -> str:
    """Describe `change`, which is `delay_s` minus the delay of the controller named `other`."""
    other_delay_s = delay_s - change.mean
    text = f"Against {other}: {change.mean:+.1f} s"
    if other_delay_s >= _MIN_REPORTED_CHANGE_S:
        text += f" ({abs(change.mean) / other_delay_s:.0%} {'more' if change.mean > 0 else 'less'})"
    if change.low is None or change.high is None:
        return f"{text}. One seed is too few to test its significance."
    interval = f"95% interval {change.low:+.1f} to {change.high:+.1f} s"
    return f"{text}, {interval}{_INSIGNIFICANT if change.is_insignificant else ''}."
