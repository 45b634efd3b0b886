"""Applies lane closures to a local model's regions and demand."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from trafficmbrl.models.physics.state import DemandTables
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.region import Region

_MAX_EXTRA_CHANGES = 20  # a route whose lane-change cost rises by more crosses a closed lane


def close_lanes(region: Region, closed: Collection[str]) -> Region:
    """Return `region` with the lanes `closed` barred to cars, which avoid them like bus lanes."""
    lanes = (
        replace(lane, takes_cars=False) if lane.id in closed else lane for lane in region.lanes
    )
    return replace(region, lanes=tuple(lanes))


def divert_demand(
    demand: DemandTables, regions: Sequence[Region], closed: Collection[str]
) -> DemandTables:
    """Return `demand` with no arrival that needs one of the lanes `closed`.

    An arrival on a closed lane moves to an adjacent one. An arrival whose route is blocked is
    replaced by a copy of a routable one on its approach. An approach with no route left gets no
    arrivals.
    """
    entries, arrivals = demand.entries.copy(), demand.arrivals.copy()
    for index, region in enumerate(regions):
        if not (closed_indices := {i for i, lane in enumerate(region.lanes) if lane.id in closed}):
            continue
        closed_region, open_routes = close_lanes(region, closed), region.compute_routes()
        is_blocked = {
            key: key[0] in closed_indices
            or route.changes > open_routes[key].changes + _MAX_EXTRA_CHANGES
            for key, route in closed_region.compute_routes().items()
        }
        for period, approach in np.ndindex(len(entries), len(region.approaches)):
            pool = entries[period, index, approach]
            pool_arrivals = arrivals[pool["arrival_offset"] :][: pool["arrival_count"]]
            for lane in closed_indices:
                pool_arrivals["lane"][pool_arrivals["lane"] == lane] = _find_open_neighbour(
                    closed_region, lane
                )
            is_unroutable = np.array(
                [is_blocked[key] for key in pool_arrivals[["lane", "turn"]].tolist()], bool
            )
            if is_unroutable.all():
                pool["arrival_count"] = 0
            else:
                pool_arrivals[is_unroutable] = np.resize(
                    pool_arrivals[~is_unroutable], is_unroutable.sum()
                )
    return demand._replace(entries=entries, arrivals=arrivals)


def _find_open_neighbour(region: Region, lane: int) -> int:
    """Return the index of an adjacent lane that allows cars, or `lane` if there is none."""
    neighbours = (index for index in region.lanes[lane].neighbours if index != NONE)
    return next((index for index in neighbours if region.lanes[index].takes_cars), lane)
