"""Enforce the timing rules: which actions are legal, and which colour each movement shows.

The local simulator and the controller in SUMO both run these kernels, one environment at a time.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from trafficmbrl.backend.jit import define_record, f32, kernel
from trafficmbrl.signals.detectors.state import (
    DetectorState,
    apply_action_delay,
    create_detector_state,
)
from trafficmbrl.signals.indications import PERMITTED, RED, YELLOW
from trafficmbrl.signals.rings import are_rings_limited, keeps_ring_limits
from trafficmbrl.signals.rules import TimingRules

EPSILON_S = 1e-3
NEVER = np.inf
MAX_EXTENSION_S = 20  # of a clearance

CLOCK = define_record(
    now_s="f8",
    green_at_s="f8",  # when the phase's green began, or will
    cleared_at_s="f8",  # the same, but for any extension of the clearance
    traffic_at_s="f8",  # the same, counting earlier phases that differ only in their crossings
    free_at_s="f8",  # the end of its minimum green
    ring1_at_s="f8",  # when the green of each NEMA ring's phase began
    ring2_at_s="f8",
    region="u4",
    phase="i2",
    previous="i2",  # the same as `phase`, once the change is over
)
LIGHT = define_record(
    called_at_s="f8",
    flow="f4",
    exit_history="f4",
    colour="i1",
    exit_level="i1",
    is_red_amber="i1",  # its colour is then RED
)
GATE = define_record(is_red="i1", approaching="i1")  # an upstream stop line, and its vehicle count


class SignalState(NamedTuple):
    """The state of N environments, each running one region's signal."""

    clocks: np.ndarray  # [N] CLOCK
    lights: np.ndarray  # [N, M] LIGHT
    masks: np.ndarray  # [N, P] 1 where a phase is a legal action
    gates: np.ndarray  # [N, G] GATE
    equipment: DetectorState | None  # with None, the detector code is compiled out


def create_signal_state(rules: TimingRules, env_regions: np.ndarray) -> SignalState:
    """Return the state of one environment per entry of `env_regions`, in phase 0 at 0 s."""
    env_count, (_, phase_count, movement_count) = len(env_regions), rules.colours.shape
    signals = SignalState(
        np.zeros(env_count, CLOCK),
        np.zeros((env_count, movement_count), LIGHT),
        np.zeros((env_count, phase_count), "i1"),
        np.zeros((env_count, max(rules.signals["gates"].max(), 1)), GATE),
        create_detector_state(rules.detector_layout, env_count) if rules.detector_layout else None,
    )
    signals.clocks["region"] = env_regions
    start_phase(rules, signals, np.arange(env_count), 0, 0.0)
    return signals


def start_phase(
    rules: TimingRules, signals: SignalState, env_indices: Any, phase: int, at_s: float
) -> None:
    """Put `env_indices` in `phase`, whose green begins at `at_s`, and clear their calls."""
    clocks, region = signals.clocks, signals.clocks["region"][env_indices]
    clocks["phase"][env_indices] = clocks["previous"][env_indices] = phase
    for field in ("green_at_s", "cleared_at_s", "traffic_at_s", "ring1_at_s", "ring2_at_s"):
        clocks[field][env_indices] = at_s
    clocks["free_at_s"][env_indices] = at_s + rules.switches["min_duration_s"][region, phase, phase]
    signals.lights["called_at_s"][env_indices] = NEVER
    signals.lights["colour"][env_indices] = rules.colours[region, phase]
    signals.lights["is_red_amber"][env_indices] = False


@kernel
def take_action(rules: TimingRules, signals: SignalState, env_index: int, action: int) -> None:
    """Start the change to phase `action`. A masked one keeps the phase, or takes a forced one."""
    clock, mask = signals.clocks[env_index], signals.masks[env_index]
    action = apply_action_delay(signals.equipment, env_index, action, clock.phase, mask)
    if action < 0 or action >= len(mask) or not mask[action]:
        action = clock.phase
        while not mask[action]:
            action = (action + 1) % len(mask)
    if action != clock.phase:
        switch = rules.switches[clock.region, clock.phase, action]
        clock.previous, clock.phase = clock.phase, action
        clock.green_at_s = clock.cleared_at_s = clock.now_s + switch.intergreen_s
        clock.free_at_s = clock.green_at_s + switch.min_duration_s
        if not switch.is_same_traffic:
            clock.traffic_at_s = clock.green_at_s
        if rules.signals[clock.region].has_rings:
            if rules.rings[clock.region, clock.previous, action, 0].advances:
                clock.ring1_at_s = clock.green_at_s
            if rules.rings[clock.region, clock.previous, action, 1].advances:
                clock.ring2_at_s = clock.green_at_s


@kernel
def update_colours(rules: TimingRules, signals: SignalState, env_index: int) -> None:
    """Update the colours to the current time, and clear the calls that they serve."""
    clock = signals.clocks[env_index]
    if clock.previous == clock.phase:
        return
    if clock.now_s < clock.green_at_s - EPSILON_S:
        update_change_colours(rules, signals, env_index)
        return
    for movement in range(rules.signals[clock.region].movements):
        light = signals.lights[env_index, movement]
        light.colour, light.is_red_amber = rules.colours[clock.region, clock.phase, movement], False
        if rules.movements[clock.region, movement].served_by >> clock.phase & 1:
            light.called_at_s = NEVER
    clock.previous = clock.phase


@kernel
def update_change_colours(rules: TimingRules, signals: SignalState, env_index: int) -> None:
    """Set the colours of the movements that the running change of phase affects."""
    clock = signals.clocks[env_index]
    switch = rules.switches[clock.region, clock.previous, clock.phase]
    elapsed_s = f32(clock.now_s - clock.cleared_at_s + EPSILON_S) + switch.intergreen_s
    # An extended clearance delays only the movements that are released last.
    delayed_s = f32(clock.now_s - clock.green_at_s + EPSILON_S) + switch.intergreen_s
    for index in range(switch.first_change, switch.first_change + switch.change_count):
        change = rules.changes[index]
        release_clock_s = elapsed_s if change.release_at_s < switch.intergreen_s else delayed_s
        is_released = release_clock_s >= change.release_at_s
        colour = change.initial_colour
        if is_released:
            colour = change.final_colour
        elif elapsed_s >= change.yellow_at_s:
            colour = YELLOW if elapsed_s < change.red_at_s else RED
        light = signals.lights[env_index, change.movement]
        light.colour = colour
        light.is_red_amber = release_clock_s >= change.red_amber_at_s and not is_released


@kernel
def extend_clearance(
    rules: TimingRules, signals: SignalState, env_index: int, movement: int
) -> None:
    """Delay the next green until the next observation, for a vehicle stalled in the junction.

    Cross traffic that drove up to it could cause permanent gridlock. Urgent calls take priority.
    """
    clock = signals.clocks[env_index]
    signal = rules.signals[clock.region]
    extension_s = min(
        clock.now_s + signal.interval_s + signal.tick_s - clock.green_at_s,
        clock.cleared_at_s + MAX_EXTENSION_S - clock.green_at_s,
    )
    extension_s = math.floor(extension_s / signal.tick_s + EPSILON_S) * signal.tick_s
    is_released = rules.colours[clock.region, clock.phase, movement] >= PERMITTED
    is_same_traffic = clock.traffic_at_s < clock.green_at_s
    if clock.previous == clock.phase or extension_s <= 0 or is_released or is_same_traffic:
        return
    red_amber_s = rules.switches[clock.region, clock.previous, clock.phase].red_amber_s
    if clock.now_s > clock.green_at_s - red_amber_s - EPSILON_S:
        return
    oldest = find_oldest_call(rules, signals, env_index, 0)
    oldest_call_s = clock.now_s if oldest < 0 else signals.lights[env_index, oldest].called_at_s
    if (
        clock.free_at_s + extension_s + signal.service_cycle_s
        <= oldest_call_s + signal.relaxed_wait_s
    ):
        clock.green_at_s += extension_s
        clock.traffic_at_s += extension_s
        clock.free_at_s += extension_s


@kernel
def place_call(
    rules: TimingRules, signals: SignalState, env_index: int, movement: int, is_waiting: bool
) -> None:
    """Place a call if `is_waiting`, backdated by one interval. Only service clears the call."""
    clock, light = signals.clocks[env_index], signals.lights[env_index, movement]
    limits = rules.movements[clock.region, movement]
    is_unserved = (limits.served_by != 0) & (limits.served_by >> clock.phase & 1 == 0)
    if is_waiting & is_unserved & (light.called_at_s == NEVER):
        age_s = rules.signals[clock.region].interval_s + limits.head_start_s
        light.called_at_s = clock.now_s - age_s


@kernel
def fill_mask(rules: TimingRules, signals: SignalState, env_index: int) -> None:
    """Set the environment's action mask to the phases that the timing rules now allow."""
    clock, mask = signals.clocks[env_index], signals.masks[env_index]
    signal = rules.signals[clock.region]
    for phase in range(len(mask)):
        mask[phase] = 0
    if clock.now_s < clock.free_at_s - EPSILON_S:
        mask[clock.phase] = 1
        return
    oldest = find_oldest_call(rules, signals, env_index, 0)
    is_urgent = oldest >= 0 and (
        clock.now_s - signals.lights[env_index, oldest].called_at_s > signal.safe_wait_s
    )
    green_s, legal_count = clock.now_s - clock.traffic_at_s - EPSILON_S, 0
    is_limited = signal.has_rings != 0 and are_rings_limited(rules, clock, oldest >= 0)
    for attempt in range(1 + (signal.relaxed_wait_s > signal.max_wait_s)):
        limit_s = signal.relaxed_wait_s if attempt else signal.max_wait_s
        for phase in range(signal.phases if legal_count == 0 else 0):
            switch = rules.switches[clock.region, clock.phase, phase]
            if not switch.allowed or green_s > switch.latest_s:
                continue
            if signal.has_rings and not keeps_ring_limits(rules, clock, phase, is_limited):
                continue
            if not is_urgent or can_serve_all_calls(rules, signals, env_index, phase, limit_s):
                mask[phase] = 1
                legal_count += 1
    if legal_count == 0:  # every action exceeds a wait or green limit, so minimise the excess
        target = np.int32((clock.phase + 1) % signal.phases)
        if oldest >= 0:
            target = rules.movements[clock.region, oldest].home_phase
        mask[rules.switches[clock.region, clock.phase, target].first_step] = 1


@kernel
def find_oldest_call(
    rules: TimingRules, signals: SignalState, env_index: int, served_phases: int
) -> int:
    """Return the longest-waiting movement that no phase in the bit mask serves, or -1."""
    region = signals.clocks[env_index].region
    oldest, oldest_call_s = -1, NEVER
    for movement in range(rules.signals[region].movements):
        called_at_s = signals.lights[env_index, movement].called_at_s
        if (
            called_at_s < oldest_call_s
            and not rules.movements[region, movement].served_by & served_phases
        ):
            oldest, oldest_call_s = movement, called_at_s
    return oldest


@kernel
def can_serve_all_calls(
    rules: TimingRules, signals: SignalState, env_index: int, action: int, limit_s: float
) -> bool:
    """Return whether, after `action`, serving calls oldest first keeps each within `limit_s`."""
    clock = signals.clocks[env_index]
    signal = rules.signals[clock.region]
    at_s, phase, next_phase, served_phases = clock.now_s, np.int64(clock.phase), np.int64(action), 0
    oldest = find_oldest_call(rules, signals, env_index, served_phases)
    while oldest >= 0:
        switch = rules.switches[clock.region, phase, next_phase]
        deadline_s = signals.lights[env_index, oldest].called_at_s + limit_s
        if at_s + switch.intergreen_s > deadline_s + EPSILON_S:
            return False
        at_s += signal.interval_s if next_phase == phase else switch.option_duration_s
        phase, served_phases = next_phase, served_phases | 1 << int(next_phase)
        oldest = find_oldest_call(rules, signals, env_index, served_phases)
        target = rules.movements[clock.region, max(oldest, 0)].home_phase
        next_phase = np.int64(rules.switches[clock.region, phase, target].first_step)
    return True
