"""Stores an environment's vehicles as a blocked struct of arrays, for vector instructions.

A block holds each field of 16 vehicles contiguously. The same memory is also viewed as single
vehicle records with strided fields, which a handle indexes. Each lane is a singly linked list:
the lane holds the handle of its rearmost vehicle, and each vehicle that of its leader. A vehicle
whose front has left a lane, but whose rear still obstructs it, stays at the head of that list.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from trafficmbrl.backend.jit import ONE, ZERO, define_record, f32, kernel
from trafficmbrl.backend.prefetch import CACHE_LINE_BYTES
from trafficmbrl.signals.approaches import FAR_M, NONE

MAX_VEHICLES = 255  # per environment; further arrivals wait at their entry, and their wait counts
BLOCK_SIZE = 16  # vehicles per block
NULL_HANDLE = 0  # a sentinel vehicle far downstream, so its followers have a free road
KEEP_LANE, MAY_OVERTAKE, MUST_CHANGE = range(3)

Handle = Any  # unsigned, so that indexing skips the check for a negative index

_FIELDS = {
    "position_m": "f4",
    "rear_position_m": "f4",
    "speed": "f4",
    "next_speed": "f4",
    "weight": "f4",
    "waited_s": "f4",
    "leader": "u4",
    # Copied from its vehicle type:
    "length_m": "f4",
    "min_gap_m": "f4",
    "accel": "f4",
    "decel": "f4",
    "headway_s": "f4",
    "imperfection": "f4",
    # Cached from its lane and route:
    "lane": "u4",
    "turn": "u4",
    "movement": "u4",
    "lane_change_state": "i4",
    "gate": "i4",
    "is_upstream_red": "i4",  # the upstream stop line `gate` is red
    "free_speed": "f4",
    "limit_drop_m": "f4",
    "limit_drop_speed": "f4",
    "neighbour_m": "f4",
    "stop_position_m": "f4",  # the lane's end, if the vehicle may have to stop there
    "yield_position_m": "f4",
    "junction_exit_m": "f4",
    "next_event_m": "f4",  # where it next leaves a lane, clears one, or is removed
    "entry_position_m": "f4",  # upstream of this, it is queued outside the region
    # Cached at the start of each second:
    "leader_rear_m": "f4",
    "leader_speed": "f4",
    "leader_decel": "f4",
    "colour": "i4",
    # Rarely read:
    "previous_lane": "i4",
    "speed_factor": "f4",
    "max_speed": "f4",
    "startup_delay_s": "f4",
    "halted_s": "i4",  # consecutive; like the next, updated only with a start-up delay
    "startup_elapsed_s": "i4",  # since it became free to move after a halt, or NONE once moving
}
_FIELD_COUNT = len(_FIELDS)
_BLOCK_WORDS = _FIELD_COUNT * BLOCK_SIZE  # the stride of handles from one block to the next
_BLOCK_COUNT = (MAX_VEHICLES + 1) // BLOCK_SIZE
VEHICLE_BLOCK = define_record(**{name: (dtype, BLOCK_SIZE) for name, dtype in _FIELDS.items()})
_OFFSETS = [field[1] for field in (VEHICLE_BLOCK.fields or {}).values()]
# Without `align=True`, a GPU reads each field a byte at a time.
_VEHICLE = np.dtype(
    {"names": list(_FIELDS), "formats": list(_FIELDS.values()), "offsets": _OFFSETS}, align=True
)
BLOCK_BYTES = VEHICLE_BLOCK.itemsize
_NO_LANE = 2**16
_FAR_M = f32(FAR_M)
_NULL_DISTANCE_M = f32(1e4)


class VehicleStore(NamedTuple):
    """Three views of the vehicles of N environments, numbered contiguously from 1 in each."""

    blocks: np.ndarray  # [N, blocks] VEHICLE_BLOCK
    vehicles: np.ndarray  # [N, handles]
    words: np.ndarray  # [N, words]

    @classmethod
    def empty(cls, num_envs: int, device: Any) -> Self:
        """Allocate a store, aligned so that each field of a block fills one CPU cache line."""
        memory = device.to_device(
            np.zeros(num_envs * _BLOCK_COUNT * BLOCK_BYTES + CACHE_LINE_BYTES, np.uint8)
        )
        aligned = memory[-memory.ctypes.data % CACHE_LINE_BYTES :][: len(memory) - CACHE_LINE_BYTES]
        blocks = aligned.view(VEHICLE_BLOCK).reshape(num_envs, _BLOCK_COUNT)
        words = blocks.view(np.uint32)
        shape = len(blocks), (_BLOCK_COUNT - 1) * _BLOCK_WORDS + BLOCK_SIZE
        return cls(blocks, np.ndarray(shape, _VEHICLE, words, strides=words.strides), words)

    def get_vehicles(self, env_index: int, vehicle_count: int) -> np.ndarray:
        """Return a copy of one environment's vehicle records."""
        return self.vehicles[
            env_index, [get_handle(number) for number in range(1, vehicle_count + 1)]
        ]


@kernel
def get_handle(number: int) -> Any:
    """Return the handle of the vehicle with this number, counted from 1."""
    return np.uint32((number >> 4) * _BLOCK_WORDS + (number & 15))


@kernel
def count_used_blocks(env: Any) -> int:
    return (env.vehicle_count >> 4) + 1


@kernel
def get_block_size(view: Any) -> int:
    """Return BLOCK_SIZE as a run-time value. A constant loop is unrolled, not vectorised."""
    return len(view.words) // (_FIELD_COUNT * _BLOCK_COUNT) & BLOCK_SIZE


@kernel
def make_bit(is_set: bool, index: int) -> Any:
    """Return `is_set << index` as a uint32. Numba would widen it, and halve the vector length."""
    return np.uint32(np.uint32(is_set) << np.uint32(index))


@kernel
def find_lowest_bit(mask: Any) -> int:
    """Return the index of the lowest set bit of a 16-bit mask, by de Bruijn multiplication."""
    return ~0x328157B0496CADEF >> 4 * ((mask & -mask) * 0x09AF >> 12 & 15) & 15


@kernel
def clear_block(vehicles: np.ndarray, block_index: int) -> None:
    for offset in range(BLOCK_SIZE):
        _clear_vehicle(vehicles[get_handle(block_index * BLOCK_SIZE + offset)])


@kernel
def _clear_vehicle(vehicle: Any) -> None:
    """Make a record inert. It is still stepped with its block, but never moves or loses time."""
    vehicle.position_m = vehicle.speed = vehicle.accel = vehicle.weight = ZERO
    vehicle.rear_position_m = vehicle.length_m = -_NULL_DISTANCE_M
    vehicle.decel = vehicle.headway_s = vehicle.free_speed = ONE
    vehicle.yield_position_m = vehicle.next_event_m = -_FAR_M
    vehicle.neighbour_m, vehicle.lane_change_state = _FAR_M, KEEP_LANE
    vehicle.lane, vehicle.movement = _NO_LANE, 0


@kernel
def allocate_vehicle(vehicles: np.ndarray, env: Any) -> Any:
    """Return the handle of a new vehicle, clearing its block first if that was unused."""
    env.vehicle_count += 1
    if env.vehicle_count % BLOCK_SIZE == 0:
        clear_block(vehicles, env.vehicle_count // BLOCK_SIZE)
    return get_handle(env.vehicle_count)


@kernel
def remove_vehicle(view: Any, env: Any, handle: Handle) -> None:
    """Remove a vehicle, and move the last one to its handle to keep the numbering contiguous."""
    unlink_vehicle(view, handle)
    last_handle = get_handle(env.vehicle_count)
    vehicle = view.vehicles[last_handle]
    if last_handle != handle:
        replace_leader(view, vehicle.lane, last_handle, handle)
        if vehicle.previous_lane != NONE:
            replace_leader(view, vehicle.previous_lane, last_handle, handle)
        for field in range(_FIELD_COUNT):
            view.words[handle + field * BLOCK_SIZE] = view.words[last_handle + field * BLOCK_SIZE]
    _clear_vehicle(vehicle)
    env.vehicle_count -= 1


@kernel
def find_adjacent_vehicles(
    view: Any, lane: int, position_m: float, handle: Handle
) -> tuple[Any, Any]:
    """Return the handles of the leader and follower of a vehicle at `position_m` on `lane`."""
    leader, follower = np.uint32(view.rearmost[lane]), np.uint32(NULL_HANDLE)
    while True:
        other = view.vehicles[leader]
        if not is_behind(other.position_m, leader, position_m, handle) & (other.lane == lane):
            return leader, follower
        leader, follower = other.leader, leader


@kernel
def is_behind(position_m: float, handle: Handle, other_m: float, other_handle: Handle) -> bool:
    """Return whether one vehicle is behind another. The handles break a tie in position."""
    return (position_m > other_m) | ((position_m == other_m) & (handle > other_handle))


@kernel
def link_vehicle(view: Any, handle: Handle, leader: Handle, follower: Handle) -> None:
    """Insert a vehicle into its lane's list, between the handles `leader` and `follower`."""
    vehicle = view.vehicles[handle]
    vehicle.leader = leader
    if follower == NULL_HANDLE:
        view.rearmost[vehicle.lane] = handle
    else:
        view.vehicles[follower].leader = handle


@kernel
def unlink_vehicle(view: Any, handle: Handle) -> None:
    """Remove a vehicle from the lists of its lane and its previous lane."""
    vehicle = view.vehicles[handle]
    replace_leader(view, vehicle.lane, handle, vehicle.leader)
    unlink_from_previous_lane(view, handle)


@kernel
def unlink_from_previous_lane(view: Any, handle: Handle) -> None:
    vehicle = view.vehicles[handle]
    if vehicle.previous_lane != NONE:
        replace_leader(view, vehicle.previous_lane, handle, np.uint32(NULL_HANDLE))
        vehicle.previous_lane = NONE


@kernel
def replace_leader(view: Any, lane: int, old_handle: Handle, new_handle: Handle) -> None:
    """Replace the reference to `old_handle` in the list of `lane` with `new_handle`."""
    if view.rearmost[lane] == old_handle:
        view.rearmost[lane] = new_handle
        return
    follower = find_follower(view, lane, old_handle)
    if follower != NULL_HANDLE:
        view.vehicles[follower].leader = new_handle


@kernel
def find_follower(view: Any, lane: int, handle: Handle) -> Any:
    """Return the handle of the vehicle whose leader on `lane` is `handle`, or NULL_HANDLE."""
    other = np.uint32(view.rearmost[lane])
    while (other != handle) & (view.vehicles[other].lane == lane):
        if view.vehicles[other].leader == handle:
            return other
        other = view.vehicles[other].leader
    return np.uint32(NULL_HANDLE)
