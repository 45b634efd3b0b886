"""Encode the structure of each junction as matrices that the policy multiplies by."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from trafficmbrl.signals.approaches import VEHICLE_SPACE_M
from trafficmbrl.signals.indications import BLINKING, DARK, PROTECTED, STOP_THEN_GO
from trafficmbrl.signals.region import Movement, Region

POOLING_SCALE = 0.25  # the sums over movements would otherwise dwarf the other inputs
_SHORT_LINK_M = 50
_YELLOW_ARRIVAL_COUNT = 2  # vehicles that may still arrive during a yellow


class Layout(NamedTuple):
    """The matrices of N junctions, padded to P phases and M movements, as arrays or tensors."""

    # [N, 2P + 1, M]: for each phase, the movements it serves and those it protects; then all ones.
    phase_movement_matrix: Any
    # [N, P, M]: turns from a short link that each phase leaves waiting in the junction for a gap.
    # Most networks have none, and then this and the next are empty.
    blocking_turns: Any
    # [N, M, M]: for such a turn, the fraction of its link that each movement's vehicle occupies.
    link_occupancy_weights: Any

    @classmethod
    def from_regions(cls, regions: Sequence[Region], colours: np.ndarray) -> Self:
        """Build the layout of `regions`, whose phases show `colours` [N, P, M]."""
        served = (colours >= BLINKING) + 0.4 * (colours == STOP_THEN_GO)
        is_protected = (colours == PROTECTED) | (colours == DARK)
        region_count, _, movement_count = colours.shape
        by_phase = np.stack([served, is_protected], axis=2).reshape(
            region_count, -1, movement_count
        )
        matrix = (
            np.concatenate([by_phase, np.ones((region_count, 1, movement_count))], axis=1)
            * POOLING_SCALE
        )
        blocking, occupancy = (
            np.zeros(colours.shape, "f4"),
            np.zeros((region_count, movement_count, movement_count), "f4"),
        )
        for index, region in enumerate(regions):
            for turn, movement in enumerate(region.movements):
                if (
                    movement.wait_m
                    and (link_m := _get_link_length_m(region, movement)) < _SHORT_LINK_M
                ):
                    blocking[index, :, turn] = served[index][:, list(movement.gives_way_to)].any(1)
                    capacity = max(link_m / VEHICLE_SPACE_M - _YELLOW_ARRIVAL_COUNT, 1)
                    occupancy[index, turn, _get_approach_movements(region, movement)] = 1 / capacity
        blocking *= (served > 0) & ~is_protected
        width = movement_count if blocking.any() else 0
        return cls(matrix.astype("f4"), blocking[..., :width], occupancy[:, :width])

    def take(self, rows: np.ndarray) -> Layout:
        """Return the layout of the junctions at the indices `rows`."""
        return Layout._make(table.take(rows, 0) for table in self)


def _get_link_length_m(region: Region, movement: Movement) -> float:
    """Return the distance from the upstream signal, or infinity if there is none."""
    lanes = [] if movement.is_crossing else region.get_approach_lanes(movement)
    return min((lane.start_m for lane in lanes if lane.starts_at_signal), default=np.inf)


def _get_approach_movements(region: Region, movement: Movement) -> list[int]:
    """Return the indices of the movements on the same approach as `movement`."""
    approach = region.lanes[movement.lane].approach
    others = enumerate(region.movements)
    return [i for i, m in others if not m.is_crossing and region.lanes[m.lane].approach == approach]
