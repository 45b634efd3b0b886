"""Defines the local simulator's arrays: the regions' static geometry and the dynamic state."""

from typing import NamedTuple, Self

import numpy as np

from trafficmbrl.backend.jit import define_record
from trafficmbrl.models.physics.vehicle_store import BLOCK_SIZE, VehicleStore
from trafficmbrl.signals.rules import TimingRules

# An environment's headway level selects one of these multipliers of its vehicle types' headways.
HEADWAY_FACTORS = (1.0, 1.15, 1.32, 1.52, 1.75, 2.0)
MIN_HEADWAY_S = 1.0  # the simulator's step; a shorter headway would let vehicles collide

LOOKAHEAD_LANES = 4  # lanes examined per iteration of the search for a leader

LANE = define_record(
    start_m="f4",  # positions are distances to the stop line, and negative beyond it
    end_m="f4",
    clear_m="f4",  # a vehicle's rear obstructs its previous lane until this position
    speed_limit="f4",
    gate="i2",  # index of the upstream stop line that its traffic has yet to pass, or NONE
    neighbour_m="f4",  # position of that line, or else of the upstream junction's exit
    gives_way="i1",
    keeps_clear="i1",  # vehicles must not block the junction at its end
)
LANE_ROUTE = define_record(
    movement="i2",
    next_lane="i2",
    change_to="i2",  # the adjacent lane that the turn requires, or NONE
    alternative_lanes=("i2", 2),  # adjacent lanes that serve the turn equally, then NONE
    downstream_lanes=("u2", LOOKAHEAD_LANES),  # padded with L, which is always empty
    has_more_lanes="i1",
    limit_drop_m="f4",  # position of the next drop in the speed limit, and the new limit
    limit_drop_speed="f4",
)
INTERNAL_LINK = define_record(  # a movement's path through the junction
    length_m="f4",
    yield_position_m="f4",  # where vehicles stop to yield: at the stop line, or past it
    speed_limit="f4",
    removal_position_m="f4",  # where its vehicles leave the region
    has_crossing_conflict="i1",
)
CONFLICT = define_record(
    position_m="f4",  # where the first movement's path meets the second's
    exists="i1",
    gives_way="i1",
    merges="i1",
)
ENTRY = define_record(
    arrival_offset="i4", arrival_count="i4", crossing="i4", weight="f4", is_fed_by_signal="i1"
)
# `driver` indexes the vehicle types. Recordings store these fields and VEHICLE_TYPE's by name.
ARRIVAL = define_record(
    lane="i2", turn="i2", driver="i4", distance_m="f4", speed="f4", speed_factor="f4", weight="f4"
)
VEHICLE_TYPE = define_record(
    length_m="f4",
    min_gap_m="f4",
    accel="f4",
    decel="f4",
    headway_s="f4",
    imperfection="f4",
    max_speed="f4",
    startup_delay_s="f4",
)
BLOCK_FLAGS = define_record(  # one bit for each vehicle of a block, valid for one second
    may_yield="u2",  # may have to stop for something other than a leader or a red
    wants_lane_change="u2",
    is_at_junction="u2",  # could reach the stop line, or is past it
    is_clearing="u2",  # is inside the junction without right of way
    has_event="u2",  # has passed its `next_event_m`
)
BINS = define_record(  # each vehicle's contribution to its movement's features, for one block
    movement=("u4", BLOCK_SIZE),
    queued_column=("u4", BLOCK_SIZE),
    queued=("f4", (2, BLOCK_SIZE)),
    arriving_column=("u4", BLOCK_SIZE),
    arriving=("f4", (2, BLOCK_SIZE)),
    speed=("f4", BLOCK_SIZE),
    proximity=("f4", BLOCK_SIZE),
)
ENV_STATE = define_record(
    rng_state="u4",
    vehicle_type_offset="u4",  # index of the first vehicle type of its headway level
    vehicle_count="i4",
    entered_count="i8",
    exited_count="i8",
    boundary_backlog="i4",  # vehicles that wait beyond the region's boundary
    upstream_s="f4",  # time loss behind the upstream stop lines, in the last step
    spillback_s="f4",  # vehicle-seconds spent blocking upstream junctions, in the last step
    has_blocked_exit="i1",
    has_startup_delay="i1",
    first_entry="i2",  # the first entry that may admit vehicles; 0 unless the store is full
)
QUEUE = define_record(
    cursor="i4",  # index of the entry's next recorded arrival
    waiting_count="i4",  # vehicles that found the region full, or pedestrians at the kerb
    occupied_until_s="f8",  # turning vehicles yield to the crossing's pedestrians until then
)


class Geometry(NamedTuple):
    """The static tables of R regions, padded to L lanes, T turns and M movements."""

    lanes: np.ndarray  # [R, L] LANE: the approaches, then each movement's internal and exit lane
    routes: np.ndarray  # [R, L, T] LANE_ROUTE
    internal_links: np.ndarray  # [R, M] INTERNAL_LINK
    conflicts: np.ndarray  # [R, M, M] CONFLICT


class DemandTables(NamedTuple):
    """The recorded arrivals at each region's E entries. The influence predictor times them."""

    entries: np.ndarray  # [periods, R, E] ENTRY, each a span of `arrivals`
    arrivals: np.ndarray  # ARRIVAL
    vehicle_types: np.ndarray  # VEHICLE_TYPE


class SimState(NamedTuple):
    """The dynamic state of N environments, each of one region."""

    envs: np.ndarray  # [N] ENV_STATE
    vehicle_store: VehicleStore
    queues: np.ndarray  # [N, E] QUEUE
    periods: np.ndarray  # [N] index of the demand period
    passed: np.ndarray  # [N, M] vehicles that crossed the stop line in the last step
    rearmost: np.ndarray  # [N, L + 1] the handle of the last vehicle on each lane
    # Scratch space, for each of the S environments that step concurrently:
    flags: np.ndarray  # [S, blocks] BLOCK_FLAGS
    lane_heads: np.ndarray  # [S, L + 1] handles of the vehicles that are first in their lanes
    bins: np.ndarray  # [S, 1] BINS


class InfluenceSample(NamedTuple):
    """The values of the influence sources of N environments in one step, as int8."""

    arrivals: np.ndarray  # [N, E] arrival counts
    exits: np.ndarray  # [N, X] exit occupancy levels
    gates: np.ndarray  # [N, G] 1 where the upstream stop line is red

    @classmethod
    def zeros(cls, rules: TimingRules, num_envs: int, entry_count: int) -> Self:
        """Return a sample with no arrivals, free exits and no upstream reds."""
        widths = entry_count, rules.signals["exits"].max(), max(rules.signals["gates"].max(), 1)
        return cls(*(np.zeros((num_envs, width), np.int8) for width in widths))


class EnvView(NamedTuple):
    """One environment's slices of the geometry, demand, dynamic state and signal state."""

    lanes: np.ndarray
    routes: np.ndarray
    internal_links: np.ndarray
    conflicts: np.ndarray
    entries: np.ndarray
    vehicle_types: np.ndarray
    blocks: np.ndarray
    vehicles: np.ndarray
    words: np.ndarray
    queues: np.ndarray
    passed: np.ndarray
    rearmost: np.ndarray
    flags: np.ndarray
    lane_heads: np.ndarray
    bins: np.ndarray
    lights: np.ndarray
    gates: np.ndarray
