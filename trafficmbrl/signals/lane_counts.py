"""Define the per-lane traffic counts from which sumo-rl's observation and rewards are computed."""

from typing import NamedTuple

import numpy as np

from trafficmbrl.backend.jit import define_record
from trafficmbrl.signals.region import Region

LANE_COUNT = define_record(
    vehicles="f8",
    halted="f8",
    vehicle_length_m="f8",  # these three are sums over the vehicles
    speed_share="f8",  # speed as a fraction of desired speed
    waited_s="f8",
    length_m="f8",  # of the lane
)


class LaneCounts(NamedTuple):
    """The lane counts of N environments."""

    incoming: np.ndarray  # [N, lanes] LANE_COUNT, in the order of `get_incoming_lanes`
    on_exits: np.ndarray  # [N] vehicles


def get_incoming_lanes(region: Region) -> list[str]:
    """Return the IDs of the lanes that end at the signal, in the order of its links."""
    return list(dict.fromkeys(movement.from_lane for movement in region.movements))
