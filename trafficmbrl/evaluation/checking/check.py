"""Reports a scenario's signals, demand and likely errors, without simulating it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np

from trafficmbrl.errors import InputError, SumoError, describe_cause
from trafficmbrl.evaluation.checking.capacity import compute_load, get_turn
from trafficmbrl.evaluation.checking.demand import PEAK_S, DemandCounts, Turn, count_routed_demand
from trafficmbrl.evaluation.checking.intervals import find_implausible_intervals
from trafficmbrl.scenario.catalogue import find_scenario
from trafficmbrl.settings import Settings
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.rules import SignalRules, build_signal_rules
from trafficmbrl.sumo.jobs import ScenarioInfo, start_inspection

_EXAMPLE_COUNT = 3


@dataclass(frozen=True)
class PhaseReport:
    """One green phase, as a SUMO state string with its minimum duration."""

    state: str
    min_green_s: float


@dataclass(frozen=True)
class SignalReport:
    """The phases, timing limits and peak demand of one controlled signal."""

    signal: str
    phases: list[PhaseReport]
    movements: int  # This and the next two are counts.
    crossings: int
    lanes: int
    yellow_s: tuple[float, float]  # minimum and maximum over its movements
    clearance_s: tuple[float, float]
    max_green_s: float | None
    max_wait_s: float
    phase_order: str
    peak_vehicles_per_h: float | None  # None if the demand could not be counted
    load: float | None  # above 1, no controller could serve the peak


@dataclass(frozen=True)
class CheckReport:
    """The result of `check`. Its field names are the keys of `--json`."""

    scenario: str
    begin_s: float
    duration_s: float
    vehicles: int | None  # None if the demand could not be counted
    people: int | None
    signals: list[SignalReport]
    left_alone: dict[str, str]  # the reason, by uncontrolled signal
    problems: list[str]
    notes: list[str] = field(default_factory=list)  # what was not counted or not checked


def check(scenario: str | Path, settings: Settings | str | Path | None = None) -> CheckReport:
    """Inspect `scenario` as training would under `settings`, and list its likely errors."""
    config, loaded_settings = find_scenario(scenario), Settings.load(settings)
    info: ScenarioInfo = start_inspection(config, loaded_settings, must_be_trainable=False).result()
    demand, notes = _count_demand(config, info)
    signals, problems = [], list(_find_demand_problems(info, demand))
    for region in info.regions:
        try:
            rules = build_signal_rules(region, loaded_settings)
            flows = _compute_peak_flows(region, demand, info) if demand else None
            signals.append(_build_signal_report(region, rules, loaded_settings, flows))
            for problem in _find_signal_problems(region, rules, signals[-1], demand):
                problems.append(f"Signal {region.signal}: {problem}")
        except (ArithmeticError, LookupError, ValueError) as error:
            problems.append(f"Signal {region.signal}: its check failed: {describe_cause(error)}.")
    return CheckReport(
        scenario=str(config),
        begin_s=info.begin_s,
        duration_s=info.duration_s,
        vehicles=round(demand.vehicle_count * info.scale) if demand else None,
        people=round(demand.person_count * info.scale) if demand else None,
        signals=signals,
        left_alone=info.left_alone,
        problems=problems,
        notes=notes,
    )


def _count_demand(config: Path, info: ScenarioInfo) -> tuple[DemandCounts | None, list[str]]:
    """Return the demand, or None if the router fails, and notes on what was not counted."""
    try:
        demand = count_routed_demand(config, info)
    except (InputError, SumoError, ParseError) as error:
        cause = describe_cause(error).removeprefix(f"{config}: ")
        return None, [f"Vehicles, routes and loads were not counted: {cause}."]
    if not demand.calibrator_ids:
        return demand, []
    examples = ", ".join(demand.calibrator_ids[:_EXAMPLE_COUNT])
    return demand, [
        "Vehicles that calibrators insert or remove were not counted, so flows and loads omit "
        f"them. Calibrators that set a flow: {len(demand.calibrator_ids):,}, such as {examples}."
    ]


def _compute_peak_flows(
    region: Region, demand: DemandCounts, info: ScenarioInfo
) -> dict[Turn, float]:
    """Return each turn's flow in vehicles per hour, in the signal's busiest 15 minutes."""
    counts = {
        (a.edge, exit_edge): demand.turns[a.edge, exit_edge]
        for a in region.approaches
        for exit_edge in a.exits
    }
    totals = sum(counts.values(), Counter())
    peak = max(totals, key=totals.__getitem__, default=0)
    hours = min(PEAK_S, info.duration_s) / 3600
    return {turn: by_quarter[peak] * info.scale / hours for turn, by_quarter in counts.items()}


def _build_signal_report(
    region: Region, tables: SignalRules, settings: Settings, flows: dict[Turn, float] | None
) -> SignalReport:
    rules, limits = settings.get_signal_rules(region.signal), tables.movements
    min_greens_s = np.diagonal(tables.switches)["min_duration_s"].tolist()
    served = limits["served_by"] >> np.arange(len(region.phases))[:, None] & 1
    yellows_s = limits["yellow_s"][limits["yellow_s"] > 0].tolist() or [0.0]
    has_barriers = rules.barriers or region.phases[0].side is not None
    order = "barriers" if has_barriers and rules.phase_order == "free" else rules.phase_order
    return SignalReport(
        signal=region.signal,
        phases=[PhaseReport(p.state, s) for p, s in zip(region.phases, min_greens_s, strict=True)],
        movements=sum(not movement.is_crossing for movement in region.movements),
        crossings=len({m.exit for m in region.movements if m.is_walked}),
        lanes=len(region.lanes),
        yellow_s=(float(min(yellows_s)), float(max(yellows_s))),
        clearance_s=(float(limits["clearance_s"].min()), float(limits["clearance_s"].max())),
        max_green_s=rules.max_green_s,
        max_wait_s=rules.max_wait_s,
        phase_order=order,
        peak_vehicles_per_h=None if flows is None else round(sum(flows.values())),
        load=None if flows is None else round(compute_load(region, served, flows), 2),
    )


def _find_demand_problems(info: ScenarioInfo, demand: DemandCounts | None) -> Iterator[str]:
    if not info.regions:
        yield "No signal can be controlled, so there is nothing to train."
    if demand is None:
        return
    if demand.unrouted_ids:
        examples = ", ".join(demand.unrouted_ids[:_EXAMPLE_COUNT])
        yield f"Trips with no route: {len(demand.unrouted_ids):,}, such as {examples}."
    if demand.calibrator_ids:
        return
    if not demand.vehicle_count:
        yield "No vehicle departs while the scenario runs."
    elif info.regions and not demand.turns:
        yield "No vehicle passes a signal that can be controlled."


def _find_signal_problems(
    region: Region, rules: SignalRules, report: SignalReport, demand: DemandCounts | None
) -> Iterator[str]:
    for index in np.flatnonzero(rules.movements["served_by"] == 0).tolist():
        movement = region.movements[index]
        message = (
            f"link {movement.links[0]} ({movement.from_lane} to {movement.exit}) is never green"
        )
        vehicle_count = 0
        if demand and not movement.is_crossing:
            vehicle_count = demand.turns[get_turn(region, index)].total()
        yield (
            f"{message}. Vehicles that make this turn: {vehicle_count:,}."
            if vehicle_count
            else f"{message}."
        )
    if report.load and report.load > 1:
        yield f"demand is beyond capacity. Its peak needs green {report.load:.0%} of the time."
    yield from find_implausible_intervals(region, rules)
    if rules.forced_wait_s > report.max_wait_s:
        yield (
            "its own minimum greens and clearances can keep a movement waiting for "
            f"{rules.forced_wait_s:g} s, which is over max_wait_s = {report.max_wait_s:g}. "
            f"The controller allows {rules.signal['relaxed_wait_s']:.0f} s when it must."
        )
