"""Define the layout and state of a signal's detectors, and of its link to the policy.

A stop is a lane at the stop line. Each has one detector, the stop bar. With loops there are also
advance loops upstream.
"""

from typing import NamedTuple, get_args

import numpy as np

from trafficmbrl.backend.jit import define_record, kernel
from trafficmbrl.settings import SensorKind
from trafficmbrl.signals.features import WAIT

KINDS = get_args(SensorKind)
ALL, ZONE, LOOPS, CONNECTED = range(len(KINDS))
HEALTHY, DEAD, STUCK = range(3)
ARRIVAL_BIN_COUNT = 32
_KEEP_PHASE = -1

SENSOR = define_record(
    kind="i4",
    stop_count="i4",
    advance_count="i4",
    movement_count="i4",
    interval_s="f4",
    range_m="f4",
    stop_bar_m="f4",
    detection_probability="f4",  # per vehicle
    expansion_factor="f4",  # the vehicles that each detected one represents in a flow
    count_noise="f4",
    dead_share="f4",
    stuck_share="f4",
    fail_after_s="f4",
    inactivity_timeout_s="f4",  # a detector that is inactive for this long is not trusted
    button_weight="f4",
    can_miss_vehicles="i1",  # a vehicle may wait undetected
)
LANE_DETECTORS = define_record(
    stop="i2",  # NONE unless the lane ends at the stop line
    advance="i2",  # the loop that it carries, or that its traffic has passed, or NONE
)
STOP = define_record(
    approach="i4",
    movement_fraction="f4",  # of the lane's traffic, for each of its movements
    speed="f4",
)
ADVANCE = define_record(lane="i4", at_m="f4")
MOVEMENT_DETECTORS = define_record(stop="i4", sight="f4")  # stop is NONE for a crossing

UNIT = define_record(rng_state="u4", observation_count="i4", action_count="i4")
DETECTOR = define_record(
    count="f4",  # since the last observation
    inactive_s="f4",  # since it last counted a vehicle or changed state
    is_occupied="i1",
    was_occupied="i1",
    is_trusted="i1",
    fault="i1",  # only `detection` may read this
)
ESTIMATE = define_record(
    queued="f4",
    flow="f4",  # vehicles per second
    measured_s="f4",  # how long the flow has been measured
    green_s="f4",  # how long the queue has been free to move
    stalled_s="f4",  # green time since the last departure
    inflow_count="f4",  # over its advance loops, since the last observation
    is_counted="i1",  # by an advance loop that is trusted
    arrivals=("f4", ARRIVAL_BIN_COUNT),  # by observations until the stop line
)


class DetectorLayout(NamedTuple):
    """The detectors of R regions, padded to L lanes, S stops, A advance loops and M movements."""

    sensors: np.ndarray  # [R] SENSOR
    lanes: np.ndarray  # [R, L] LANE_DETECTORS
    stop_fractions: np.ndarray  # [R, L, S] the fraction of a lane's traffic assumed at each stop
    stops: np.ndarray  # [R, S] STOP
    advances: np.ndarray  # [R, A] ADVANCE
    movements: np.ndarray  # [R, M] MOVEMENT_DETECTORS
    latency: int  # of reports, in decisions
    delay: int  # of actions, in decisions


class DetectorState(NamedTuple):
    """The detector state of N environments."""

    detector_layout: DetectorLayout
    units: np.ndarray  # [N] UNIT
    bars: np.ndarray  # [N, S] DETECTOR
    loops: np.ndarray  # [N, A] DETECTOR
    estimates: np.ndarray  # [N, S] ESTIMATE
    waited_s: np.ndarray  # [N, M] according to the reports
    pending_reports: np.ndarray  # [N, latency, M, columns] in transit to the policy
    pending_actions: np.ndarray  # [N, delay] in transit to the signal


class DetectorView(NamedTuple):
    """One environment's rows of `DetectorLayout` and `DetectorState`."""

    sensor: np.ndarray  # [1], as Numba can't return a record in a tuple
    unit: np.ndarray  # [1]
    lanes: np.ndarray
    stop_fractions: np.ndarray
    stops: np.ndarray
    advances: np.ndarray
    movements: np.ndarray
    bars: np.ndarray
    loops: np.ndarray
    estimates: np.ndarray


def create_detector_state(layout: DetectorLayout, env_count: int) -> DetectorState:
    """Return a zeroed state for `env_count` environments."""
    stop_count, movement_count = layout.stops.shape[1], layout.movements.shape[1]
    return DetectorState(
        layout,
        np.zeros(env_count, UNIT),
        np.zeros((env_count, stop_count), DETECTOR),
        np.zeros((env_count, layout.advances.shape[1]), DETECTOR),
        np.zeros((env_count, stop_count), ESTIMATE),
        np.zeros((env_count, movement_count), "f4"),
        np.zeros((env_count, layout.latency, movement_count, WAIT), "f4"),
        np.zeros((env_count, layout.delay), "i1"),
    )


@kernel
def get_detector_view(equipment: DetectorState, env_index: int, region: int) -> DetectorView:
    layout = equipment.detector_layout
    return DetectorView(
        layout.sensors[region : region + 1],
        equipment.units[env_index : env_index + 1],
        layout.lanes[region],
        layout.stop_fractions[region],
        layout.stops[region],
        layout.advances[region],
        layout.movements[region],
        equipment.bars[env_index],
        equipment.loops[env_index],
        equipment.estimates[env_index],
    )


@kernel
def apply_action_delay(
    equipment: DetectorState | None, env_index: int, action: int, phase: int, mask: np.ndarray
) -> int:
    """Enqueue `action`, and return the delayed action that now reaches the signal.

    Only a freely chosen change is sent: the signal makes forced changes by itself.
    """
    if equipment is None:
        return action
    unit, delay = equipment.units[env_index], equipment.detector_layout.delay
    if delay == 0:
        return action
    legal_count, is_change = 0, False
    for other in range(len(mask)):
        legal_count += mask[other]
        is_change |= other == action and other != phase and mask[other] != 0
    buffer_index = unit.action_count % delay
    delayed_action = (
        equipment.pending_actions[env_index, buffer_index]
        if unit.action_count >= delay
        else _KEEP_PHASE
    )
    equipment.pending_actions[env_index, buffer_index] = (
        action if is_change and legal_count > 1 else _KEEP_PHASE
    )
    unit.action_count += 1
    return delayed_action
