"""Build the tables that `timing` enforces, from the regions' phases and the agency's rules."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import shortest_path

from trafficmbrl.backend.jit import define_record
from trafficmbrl.errors import InputError
from trafficmbrl.settings import Rules, Settings
from trafficmbrl.signals.detectors.placement import build_detector_layout
from trafficmbrl.signals.detectors.state import DetectorLayout
from trafficmbrl.signals.indications import (
    LETTERS,
    PERMITTED,
    RED,
    STOP_THEN_GO,
)
from trafficmbrl.signals.order import compute_allowed_switches
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.rings import RING, build_ring_limits
from trafficmbrl.signals.transitions import (
    ChangeSchedule,
    GroupLimits,
    build_group_limits,
    count_ticks,
    schedule_changes,
)

ALL_RED = -1  # as the phase that a change comes from
# A phase that a longer vehicle clearance follows lasts as long as that, or as in the program.
LONG_CLEARANCE_S = 15
_RELAXED_WAIT_FACTOR = 1.25  # times the shortest possible wait, where max_wait_s can't be met
_MAX_RELAXED_WAIT_S = 175  # if possible, since after 3 minutes drivers take a signal for broken
_PEDESTRIAN_HEAD_START = 0.4  # of the longest wait
_STALLING_FRACTION = 0.7  # of the way through the junction
_WAIT_SETTING_KEYS = {
    "min_green_s",
    "max_wait_s",
    "phase_order",
    "barriers",
    "decision_interval_s",
}

SIGNAL = define_record(
    phases="i4",  # the number of phases
    movements="i4",  # the number of movements
    max_wait_s="f4",
    relaxed_wait_s="f4",  # the limit while no action can serve every call within max_wait_s
    safe_wait_s="f4",  # up to this wait, no choice can lead to one that is too long
    interval_s="f4",
    tick_s="f4",
    service_cycle_s="f4",  # the longest that serving every call in turn can take
    exits="i4",  # the number of exits
    gates="i4",  # the number of upstream stop lines
    longest_interval_s="f4",  # of its intergreens, walks and leading pedestrian intervals
    has_rings="i1",
)
SWITCH = define_record(
    intergreen_s="f4",  # from the decision to the new green
    min_duration_s="f4",  # of the new green
    option_duration_s="f4",  # from the decision to the next decision point
    latest_s="f4",  # how long the vehicles' green may have lasted, for the maximum to hold
    red_amber_s="f4",  # before the new green
    first_change="u4",  # its rows in TimingRules.changes
    change_count="u2",
    allowed="i1",
    is_same_traffic="i1",  # the phases differ at most in their crossings
    first_step="i1",  # the phase to go to, on the way to this one
)
CHANGE = define_record(  # of one movement, with times from the decision
    yellow_at_s="f4",
    red_at_s="f4",
    red_amber_at_s="f4",
    release_at_s="f4",
    movement="u2",
    initial_colour="i1",
    final_colour="i1",
)
MOVEMENT = define_record(
    yellow_s="f4",
    clearance_s="f4",
    served_by="i8",  # a bit mask of phases
    home_phase="i4",  # the phase that is forced to serve its call
    head_start_s="f4",  # added to the age of a new call
    stall_range_m="f4",  # past the line; a vehicle that stands there may cause gridlock
    leaves_by="i4",  # its exit index
)


class TimingRules(NamedTuple):
    """The timing tables of R regions, padded to P phases and M movements."""

    signals: np.ndarray  # [R] SIGNAL
    colours: np.ndarray  # [R, P, M]
    switches: np.ndarray  # [R, P + 1, P] SWITCH, from one phase or ALL_RED to another
    changes: np.ndarray  # CHANGE
    rings: np.ndarray  # [R, P, P, 2] RING
    movements: np.ndarray  # [R, M] MOVEMENT
    detector_layout: DetectorLayout | None  # None if sensing and actuation are ideal


class SignalRules(NamedTuple):
    """One signal's part of `TimingRules`, without padding."""

    signal: np.ndarray
    colours: np.ndarray
    switches: np.ndarray
    changes: np.ndarray
    rings: np.ndarray
    movements: np.ndarray
    forced_wait_s: float  # when all movements call at once and their phases are served in turn
    shortest_green_s: float  # the smallest max_green_s that can be kept, if one is set


def compute_tick_s(step_s: float) -> float:
    """Return the duration of the fewest SUMO steps that last at least a second."""
    return float(count_ticks(1, step_s) * step_s)


def compute_decision_interval_s(settings: Settings, tick_s: float) -> float:
    """Return `decision_interval_s`, rounded to a whole number of ticks."""
    return max(1, round(settings.decision_interval_s / tick_s)) * tick_s


def build_timing_rules(
    regions: Sequence[Region], settings: Settings, tick_s: float = 1
) -> TimingRules:
    """Return the tables of `regions`. Times are rounded up to the colour update period `tick_s`."""
    per_signal = [build_signal_rules(region, settings, tick_s) for region in regions]
    region_count, (max_phase_count, max_movement_count) = (
        len(per_signal),
        np.max([phase_count.colours.shape for phase_count in per_signal], axis=0),
    )
    tables = TimingRules(
        signals=np.stack([signal_rules.signal for signal_rules in per_signal], dtype=SIGNAL),
        colours=np.zeros((region_count, max_phase_count, max_movement_count), np.int8),
        switches=np.zeros((region_count, max_phase_count + 1, max_phase_count), SWITCH),
        changes=np.concatenate([signal_rules.changes for signal_rules in per_signal], dtype=CHANGE),
        rings=np.zeros((region_count, max_phase_count, max_phase_count, 2), RING),
        movements=np.zeros((region_count, max_movement_count), MOVEMENT),
        detector_layout=build_detector_layout(
            regions, settings, compute_decision_interval_s(settings, tick_s)
        ),
    )
    first_change = 0
    for index, signal_rules in enumerate(per_signal):
        phase_count, movement_count = signal_rules.colours.shape
        signal_rules.switches["first_change"] += first_change
        first_change += len(signal_rules.changes)
        tables.colours[index, :phase_count, :movement_count] = signal_rules.colours
        tables.switches[index, [*range(phase_count), ALL_RED], :phase_count] = signal_rules.switches
        tables.rings[index, :phase_count, :phase_count] = signal_rules.rings
        tables.movements[index, :movement_count] = signal_rules.movements
    return tables


def build_signal_rules(region: Region, settings: Settings, tick_s: float = 1) -> SignalRules:
    """Return one signal's tables. Rules that contradict each other are kept as far as possible."""
    rules, interval_s = (
        settings.get_signal_rules(region.signal),
        compute_decision_interval_s(settings, tick_s),
    )
    colours = _get_colours(region)
    groups = build_group_limits(region, colours, tick_s)
    allowed = compute_allowed_switches(region, rules)
    schedule = schedule_changes(groups, _get_min_greens(region, rules, groups, tick_s), allowed)
    switches = np.zeros(schedule.duration.shape, SWITCH)
    switches["intergreen_s"], switches["min_duration_s"] = (
        schedule.duration * tick_s,
        schedule.hold * tick_s,
    )
    option_duration_s = (schedule.duration + schedule.hold) * tick_s
    switches["option_duration_s"] = count_ticks(option_duration_s, interval_s) * interval_s
    switches["latest_s"] = math.inf
    changes = _list_changes(groups, schedule, switches, tick_s)

    phase_switches = switches[:ALL_RED]
    step_counts, predecessors = shortest_path(
        allowed.T, "D", unweighted=True, return_predecessors=True
    )
    phase_switches["allowed"] = allowed
    phase_switches["first_step"] = np.where(
        step_counts > 0, predecessors, np.arange(len(allowed))
    ).T
    # How long any vehicles' green goes on after the decision to end it.
    held_s = np.where(groups.is_walk, 0, schedule.end[:ALL_RED]).max(axis=2).clip(0) * tick_s
    is_vehicle = np.array([not movement.is_crossing for movement in region.movements])
    shortest_green_s = _limit_greens(
        rules, phase_switches, colours[:, is_vehicle], held_s, interval_s
    )

    movements = _build_movements(region, colours, groups, tick_s)
    forced_wait_s = _compute_forced_wait_s(phase_switches, movements)
    max_wait_s = relaxed_wait_s = rules.max_wait_s
    if forced_wait_s > max_wait_s:  # or every green would end at its minimum
        relaxed_wait_s = _RELAXED_WAIT_FACTOR * forced_wait_s
        if forced_wait_s < _MAX_RELAXED_WAIT_S:
            relaxed_wait_s = min(relaxed_wait_s, _MAX_RELAXED_WAIT_S)
    # A vehicle can keep a pedestrian from a walk, so the first comes early enough for another.
    service_cycle_s = forced_wait_s + phase_switches["option_duration_s"].max()
    head_start_s = np.clip(max_wait_s - service_cycle_s, 0, max_wait_s * _PEDESTRIAN_HEAD_START)
    movements["head_start_s"] = head_start_s * ~is_vehicle
    signal = np.zeros((), SIGNAL)
    for name, value in {
        "phases": len(colours),
        "movements": len(movements),
        "max_wait_s": max_wait_s,
        "relaxed_wait_s": relaxed_wait_s,
        "safe_wait_s": max_wait_s
        - (len(colours) * step_counts.max() + 1) * phase_switches["option_duration_s"].max(),
        "interval_s": interval_s,
        "tick_s": tick_s,
        "service_cycle_s": service_cycle_s,
        "exits": len(region.exits),
        "gates": len(region.gates),
        "longest_interval_s": tick_s
        * max(t.max() for t in (groups.intergreen, groups.clearance, groups.lead, groups.min_walk)),
        "has_rings": bool(region.phases[0].ring_phases),
    }.items():
        signal[name] = value
    rings = build_ring_limits(region.phases, phase_switches, held_s, interval_s)
    return SignalRules(
        signal, colours, switches, changes, rings, movements, forced_wait_s, shortest_green_s
    )


def validate_rules(region: Region, settings: Settings, tick_s: float = 1) -> None:
    """Raise an InputError if the settings contradict each other or the signal's program."""
    rules, tables = (
        settings.get_signal_rules(region.signal),
        build_signal_rules(region, settings, tick_s),
    )
    min_duration_s = max(phase.min_green_s for phase in region.phases)
    min_green = f"min_green_s = {rules.min_green_s:g}"
    if min_duration_s > rules.min_green_s:
        min_green = f"the scenario's own minDur of {min_duration_s:g} s"
    if rules.max_green_s and rules.max_green_s < tables.shortest_green_s:
        raise InputError(
            f"signal {region.signal}: max_green_s = {rules.max_green_s:g} contradicts {min_green}: "
            f"the shortest green is {tables.shortest_green_s:g} s."
        )
    explicit_settings = rules.model_dump(exclude_defaults=True) | settings.model_dump(
        exclude_defaults=True
    )
    if tables.forced_wait_s > rules.max_wait_s and explicit_settings.keys() & _WAIT_SETTING_KEYS:
        raise InputError(
            f"signal {region.signal}: max_wait_s = {rules.max_wait_s:g} contradicts {min_green}: "
            f"serving each phase in turn, with decision_interval_s = "
            f"{settings.decision_interval_s}, takes {tables.forced_wait_s:g} s."
        )


def _get_colours(region: Region) -> np.ndarray:
    rows = [[phase.state[m.links[0]] for m in region.movements] for phase in region.phases]
    return np.array([[max(LETTERS.find(letter), RED) for letter in row] for row in rows], np.int8)


def _get_min_greens(region: Region, rules: Rules, groups: GroupLimits, tick_s: float) -> np.ndarray:
    """Return each phase's minimum duration, in ticks."""
    is_driven = (groups.colours >= PERMITTED) & ~groups.is_walk
    clearances_s = (is_driven * groups.clearance).max(axis=1) * tick_s
    seconds = [
        max(
            rules.min_green_s,
            phase.min_green_s,
            min(phase.planned_s, clearance_s) if clearance_s > LONG_CLEARANCE_S else 0,
        )
        for phase, clearance_s in zip(region.phases, clearances_s, strict=True)
    ]
    return count_ticks(seconds, tick_s)


def _list_changes(
    groups: GroupLimits, schedule: ChangeSchedule, switches: np.ndarray, tick_s: float
) -> np.ndarray:
    """Return a CHANGE for each movement that a switch changes, and point `switches` at theirs."""
    ends, is_released = schedule.end >= 0, schedule.release >= 0
    old_colours = np.r_[groups.colours, np.zeros_like(groups.colours[:1])][:, None]
    is_changed = (ends | (old_colours != groups.colours))[..., groups.movement_groups]
    old, new, movement = np.nonzero(is_changed)
    group = groups.movement_groups[movement]
    end_s = np.where(ends, schedule.end, np.inf)[old, new, group] * tick_s
    release_s = np.where(is_released, schedule.release, np.inf)[old, new, group] * tick_s
    changes = np.zeros(len(movement), CHANGE)
    changes["movement"], changes["final_colour"] = movement, groups.colours[new, group]
    changes["initial_colour"] = schedule.initial_colours[old, new, group]
    changes["yellow_at_s"], changes["red_at_s"] = end_s, end_s + groups.yellow[group] * tick_s
    changes["red_amber_at_s"] = release_s - schedule.red_amber[old, new, group] * tick_s
    changes["release_at_s"] = release_s
    counts = is_changed.sum(axis=2)
    switches["change_count"] = counts
    switches["first_change"] = counts.cumsum().reshape(counts.shape) - counts
    is_last = schedule.release == schedule.duration[..., None]
    switches["red_amber_s"] = (schedule.red_amber * is_last).max(axis=2) * tick_s
    return changes


def _build_movements(
    region: Region, colours: np.ndarray, groups: GroupLimits, tick_s: float
) -> np.ndarray:
    movements = np.zeros(len(region.movements), MOVEMENT)
    # A movement that is never green is served by its least restrictive colour in the program.
    serves = colours >= colours.max(axis=0).clip(STOP_THEN_GO, PERMITTED)
    green_counts = (colours >= PERMITTED).sum(axis=1)
    movements["served_by"] = (1 << np.arange(len(colours))) @ serves
    movements["home_phase"] = (serves * (len(movements) + 1) + green_counts[:, None]).argmax(axis=0)
    movements["yellow_s"] = groups.yellow[groups.movement_groups] * tick_s
    movements["clearance_s"] = groups.clearance[groups.movement_groups] * tick_s
    # Turns that wait for a gap inside the junction stand there in normal operation.
    movements["stall_range_m"] = [
        0 if movement.wait_m else _STALLING_FRACTION * movement.length_m
        for movement in region.movements
    ]
    movements["leaves_by"] = [movement.leaves_by for movement in region.movements]
    return movements


def _compute_forced_wait_s(switches: np.ndarray, movements: np.ndarray) -> float:
    """Return the longest wait when all movements call at once and are served in turn."""
    home_phases = sorted(set(movements["home_phase"][movements["served_by"] != 0]))
    cycle_s = 0.0
    for phase, target in pairwise([*home_phases, *home_phases[:1]]):
        while phase != target:
            next_phase = switches[phase, target]["first_step"]
            cycle_s, phase = (
                cycle_s + float(switches[phase, next_phase]["option_duration_s"]),
                next_phase,
            )
    return cycle_s - float(np.diagonal(switches)["min_duration_s"][home_phases].min())


def _limit_greens(
    rules: Rules, switches: np.ndarray, colours: np.ndarray, held_s: np.ndarray, interval_s: float
) -> float:
    """Fill in the limits for `max_green_s`, and return its smallest feasible value.

    `colours` are those of the vehicles alone.
    """
    if not rules.max_green_s:
        return 0
    is_same = switches["is_same_traffic"] = (colours[:, None] == colours).all(axis=2)
    is_other = ~np.eye(len(switches), dtype=bool)
    may_switch = (switches["allowed"] != 0) & is_other
    # How long each phase's green goes on after the decision to end it: into the change, or
    # through a phase that must follow and only drops a walk.
    overrun_s = (held_s * (may_switch & ~is_same)).max(axis=1)
    can_end = (may_switch & ~is_same).any(axis=1) | is_same.all(axis=1)
    for _ in range(len(switches)):
        through_s = ((switches["option_duration_s"] + overrun_s) * may_switch).max(axis=1)
        overrun_s = np.where(can_end, overrun_s, through_s)
    remaining_green_s = np.where(is_other, switches["option_duration_s"], interval_s) + overrun_s
    switches["latest_s"] = np.where(is_same, rules.max_green_s - remaining_green_s, math.inf)
    return float(
        ((switches["option_duration_s"] - switches["intergreen_s"] + overrun_s) * may_switch).max()
    )
