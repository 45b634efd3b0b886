"""Builds signal programs for the baselines that SUMO runs: the plan's stages, retimed."""

import math
import xml.etree.ElementTree as ET
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise, starmap
from typing import Any

import numpy as np

from trafficmbrl.control.driver import encode_lights, format_state, take_actions, update_all_colours
from trafficmbrl.scenario.making.build_directory import make_element
from trafficmbrl.scenario.network import Signal, Stage
from trafficmbrl.settings import Rules, Settings
from trafficmbrl.signals.intergreens import MAX_LEAD_S, WALKING_SPEED
from trafficmbrl.signals.plan import extract_phase_set, get_green_links, is_steady
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.rules import build_timing_rules
from trafficmbrl.signals.timing import create_signal_state, start_phase
from trafficmbrl.sumo.jobs import ScenarioInfo

PROGRAM_ID = "trafficmbrl"
_SUMO_NAMES = {
    "max_gap_s": "max-gap",
    "detector_s": "detector-gap",
    "range_m": "detectorRange",
    "min_loss_s": "minTimeLoss",
}


def build_adaptive_programs(
    kind: str, signals: Sequence[Signal], settings: Settings, parameters: Mapping[str, Any]
) -> str:
    """Return an additional file with programs of `kind`, "actuated" or "delay_based"."""
    sumo_parameters = {
        _SUMO_NAMES[name]: value for name, value in parameters.items() if name in _SUMO_NAMES
    }
    logics = []
    for signal in select_retimable(signals):
        rules, stages = settings.get_signal_rules(signal.id), []
        max_green_s = min(parameters["max_green_s"], rules.max_green_s or math.inf)
        for stage, min_s in zip(
            signal.program.stages, compute_min_greens_s(signal, rules), strict=True
        ):
            # Without this cap, through traffic in the same lane extends a short protected turn.
            is_minor = stage.duration_s < parameters.get("minor_stage_s", 0)
            max_s = min(stage.duration_s, max_green_s) if is_minor else max_green_s
            limits = {"minDur": min_s, "maxDur": max(max_s, min_s)} if min_s else {}
            stages.append(
                build_phase_element(replace(stage, duration_s=min_s or stage.duration_s), **limits)
            )
        param_elements = (
            make_element("param", {"key": key, "value": value})
            for key, value in sumo_parameters.items()
        )
        logics.append(build_logic_element(signal, kind, [*stages, *param_elements]))
    return format_additional_file(logics)


def apply_interval_settings(info: ScenarioInfo, settings: Settings) -> ScenarioInfo:
    """Return `info` with programs rebuilt wherever `settings` override an interval."""
    signals = []
    for signal, region in zip(info.signals, info.regions, strict=True):
        rules = settings.get_signal_rules(signal.id)
        intervals = rules.yellow_s, rules.all_red_s, rules.walk_s, rules.pedestrian_clearance_s
        if select_retimable([signal]) and any(seconds is not None for seconds in intervals):
            stages = _build_cycle(signal, region, settings)
            signal = replace(signal, program=replace(signal.program, stages=stages))
        signals.append(signal)
    return replace(info, signals=tuple(signals))


def _build_cycle(signal: Signal, region: Region, settings: Settings) -> tuple[Stage, ...]:
    """Return the program's phases in order, with the transitions that a controller would show."""
    planned_states = {stage.state for stage in signal.program.stages}
    served = frozenset().union(
        *(get_green_links(p.state) for p in region.phases if p.state in planned_states)
    )
    # A link that is green only during transitions has a phase that matches no stage.
    order = [
        index
        for index, phase in enumerate(region.phases)
        if phase.state in planned_states or get_green_links(phase.state) - served
    ]
    order.sort(key=lambda index: region.phases[index].cycle_position)
    rules = build_timing_rules([region], Settings(rules=settings.get_signal_rules(signal.id)))
    signals, stages = create_signal_state(rules, np.arange(1)), []
    signals.masks[:] = 1
    for from_phase, to_phase in pairwise([order[-1], *order]):
        switch, states = rules.switches[0, from_phase, to_phase], []
        start_phase(rules, signals, 0, from_phase, 0)
        signals.clocks["now_s"] = 0
        take_actions(rules, signals, np.array([to_phase]))
        for second in range(round(switch["intergreen_s"])):
            signals.clocks["now_s"] = second
            update_all_colours(rules, signals)
            states.append(format_state(region, encode_lights(signals.lights[0])))
        for state, run in groupby(states):
            seconds = len(list(run))
            stages.append(Stage(state, seconds, seconds))
        phase, min_duration_s = region.phases[to_phase], float(switch["min_duration_s"])
        stages.append(Stage(phase.state, max(phase.planned_s, min_duration_s), min_duration_s))
    return tuple(stages)


def select_retimable(signals: Sequence[Signal]) -> list[Signal]:
    """Return the signals whose programs a baseline can replace.

    A NEMA program has no stages to retime, and a time-of-day schedule would replace the new program
    at its next switch.
    """
    return [s for s in signals if s.program.kind != "NEMA" and not s.schedule.switches]


def compute_min_greens_s(signal: Signal, rules: Rules) -> list[float]:
    """Return the minimum duration of each stage, or 0 for a stage that is part of a transition."""
    phase_set, stages = extract_phase_set(signal), signal.program.stages
    min_greens_s = {phase.state: phase.min_green_s for phase in phase_set.phases}
    crossing_s = {
        link.index: sum(starmap(math.dist, pairwise(link.shape))) / WALKING_SPEED
        for link in signal.links
        if link.crossing
    }
    durations_s: list[float] = []
    remaining_s = 0.0  # of the longest active clearance
    # The first pass over the cycle finds the clearance that carries over into the second.
    for previous, stage in pairwise([stages[-1], *stages, *stages]):
        ended = get_green_links(previous.state) - get_green_links(stage.state)
        for link in ended:
            remaining_s = max(remaining_s, phase_set.clearance_s[link], crossing_s.get(link, 0))
        planned_s = min(stage.duration_s, stage.min_duration_s or math.inf)
        # A stage with a walk may be the walk's minimum, or its leading interval.
        walk_s = MAX_LEAD_S if get_green_links(stage.state) & crossing_s.keys() else 0
        durations_s.append(0)
        if is_steady(stage) and stage.state in min_greens_s and ended.isdisjoint(crossing_s):
            required_s = min(planned_s, max(walk_s, remaining_s))
            durations_s[-1] = max(rules.min_green_s, min_greens_s[stage.state], required_s)
        remaining_s -= durations_s[-1] or planned_s
    return durations_s[len(stages) :]


def build_phase_element(stage: Stage, **limits: float) -> ET.Element:
    next_attribute = {"next": " ".join(map(str, stage.next))} if stage.next else {}
    return make_element(
        "phase",
        {"duration": f"{stage.duration_s:g}", "state": stage.state} | limits | next_attribute,
    )


def build_logic_element(
    signal: Signal, kind: str, children: list[ET.Element], offset: object = 0
) -> ET.Element:
    attributes = {"id": signal.id, "type": kind, "programID": PROGRAM_ID, "offset": offset}
    return make_element("tlLogic", attributes, *children)


def format_additional_file(logics: Iterable[ET.Element]) -> str:
    return ET.tostring(make_element("additional", {}, *logics), "unicode")
