"""The control inputs of a latent model's step: the signal indications and the influence sources.

Recordings and rollouts share this code, so the model gets the same inputs as in fitting.
"""

from collections.abc import Sequence

import numpy as np

from trafficmbrl.backend.jit import build_cpu_loop
from trafficmbrl.models.latent.stepping import (
    ARRIVAL_ROUTE,
    STATIC_OFFSET,
    ArrivalBatch,
    TopologyTables,
    fill_controls,
)
from trafficmbrl.settings import Settings
from trafficmbrl.signals.approaches import FAR_M, NONE
from trafficmbrl.signals.features import FEATURES, FLOW, PRESENT, WAIT
from trafficmbrl.signals.observation import build_static_features
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.rules import build_timing_rules
from trafficmbrl.signals.timing import SignalState, create_signal_state

OBSERVED_COLUMNS = np.delete(np.arange(WAIT), FLOW)  # the features that are encoded and predicted
LINK_TYPES = ("same lane", "same turn", "gives way to")  # edges of the graph of movements
CONTROL_SIZE = STATIC_OFFSET + len(FEATURES) - PRESENT  # per movement


class RegionTopology:
    """The static structure of R regions, padded to M movements.

    `links` [R, M * link types, M] holds the adjacency matrices between a region's movements.
    """

    def __init__(self, regions: Sequence[Region], settings: Settings) -> None:
        self.rules = build_timing_rules(regions, settings)
        self.features = build_static_features(regions)
        region_count, movement_count, _ = self.features.shape
        lane_count = max(len(region.lanes) for region in regions)
        turn_count = max(
            len(approach.exits) for region in regions for approach in region.approaches
        )
        gate_count = max(self.rules.signals["gates"].max(), 1)
        entry_count = max(region.entry_count for region in regions)
        links = np.zeros((region_count, movement_count, len(LINK_TYPES), movement_count), "f4")
        self.tables = tables = TopologyTables(
            features=self.features,
            gate_weights=np.zeros((region_count, movement_count, gate_count), "f4"),
            vehicle_routes=np.zeros((region_count, lane_count, turn_count), ARRIVAL_ROUTE),
            pedestrian_routes=np.zeros((region_count, entry_count), ARRIVAL_ROUTE),
        )
        for index, region in enumerate(regions):
            _fill_links(region, links[index], tables.gate_weights[index])
            for (lane, turn), route in region.compute_routes().items():
                tables.vehicle_routes[index, lane, turn] = (
                    route.movement,
                    *region.get_upstream_signal(region.lanes[lane]),
                )
            for entry, movement in enumerate(region.crossings, len(region.approaches)):
                tables.pedestrian_routes[index, entry] = movement, NONE, FAR_M
        self.links = links.reshape(region_count, -1, movement_count)

    def build_signals(self, regions: np.ndarray, clocks: np.ndarray) -> SignalState:
        """Return the state of the signals with indices `regions` [N] and timers `clocks` [N]."""
        signals = create_signal_state(self.rules, regions)
        signals.clocks[:] = clocks
        signals.clocks["region"] = regions
        signals.lights["colour"] = self.rules.colours[regions, clocks["phase"]]
        signals.masks[np.arange(len(clocks)), clocks["phase"]] = 1
        return signals

    def step_controls(
        self,
        signals: SignalState,
        actions: np.ndarray,
        arrivals: ArrivalBatch,
        closed_gates: np.ndarray,
    ) -> np.ndarray:
        """Advance `signals` by one step, to `closed_gates`. Return the controls [N, M, C]."""
        arrival_features, controls = (
            np.empty((*signals.lights.shape, size), "f4") for size in (WAIT, CONTROL_SIZE)
        )
        kernel_args = self.rules, self.tables, signals, actions, arrivals, closed_gates
        build_cpu_loop(fill_controls)(len(actions), (*kernel_args, arrival_features, controls))
        return controls


def _fill_links(region: Region, links: np.ndarray, gate_weights: np.ndarray) -> None:
    """Fill one region's `links` [M, link types, M] and `gate_weights` [M, G]."""

    def get_approach(lane: int) -> int:
        return NONE if lane == NONE else region.lanes[lane].approach

    for index, movement in enumerate(region.movements):
        approach = get_approach(movement.lane)
        for other_index, other in enumerate(region.movements):
            shares_approach = other_index != index and approach == get_approach(other.lane) != NONE
            links[index, :, other_index] = (
                shares_approach and movement.lane == other.lane,
                shares_approach and movement.exit == other.exit,
                other_index in movement.gives_way_to
                or (other_index in movement.conflicts and other.is_crossing),
            )
        lanes = (lane for lane in region.lanes if lane.approach == approach)
        if gate_indices := list({region.gates[lane.gate] for lane in lanes if lane.gate}):
            gate_weights[index, gate_indices] = 1 / len(gate_indices)
