"""Detects gridlock: a cycle in the wait-for graph of vehicles that have been halted for minutes.

An oversaturated queue still moves, so its vehicles never enter the graph. A queue at a long red
does enter it, but as a path that ends at the stop line and not as a cycle.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

MIN_HALT_S = 120
_SAMPLE_PERIOD_S = 30
_LOOKAHEAD_M = 100
_JUNCTION_M = 20  # the distance ahead within which conflicts can block a vehicle
# The distance within which a vehicle counts as being at a stop line, or directly behind another.
_CONTACT_M = 5
_STOP_STATES = frozenset("ruyY")
# The bits of `vehicle.getNeighbors`' mode are: right side, leaders, and only those that block.
_BLOCKING_NEIGHBOR_MODES = {1: (0b100, 0b110), -1: (0b101, 0b111)}


@dataclass(frozen=True)
class Gridlock:
    """A set of vehicles that blocked each other. Every field can be stored as JSON."""

    junction: str  # the junction that holds most of the vehicles in the cycle
    junctions: tuple[str, ...]  # all junctions of the cycle, sorted; several around a block
    begin_s: float  # the simulation time since which every vehicle in the cycle was halted
    duration_s: float  # until the last sample that contained the cycle

    def describe(self) -> str:
        """Return a clause such as "junction A1 was gridlocked for 12 min from 300 s"."""
        others = [junction for junction in self.junctions if junction != self.junction]
        extent = f" (with {', '.join(others)})" if others else ""
        return (
            f"junction {self.junction}{extent} was gridlocked "
            f"for {self.duration_s / 60:.0f} min from {self.begin_s:.0f} s"
        )


class GridlockDetector:
    """Call `record_step` after each simulation step, and read `gridlocks` at any time."""

    def __init__(self, sumo: Any) -> None:
        self._sumo = sumo
        self._next_sample_s = sumo.simulation.getTime() + MIN_HALT_S
        self._longest_by_junction: dict[str, Gridlock] = {}

    @property
    def gridlocks(self) -> list[Gridlock]:
        """The longest gridlock so far at each junction, earliest first."""
        return sorted(self._longest_by_junction.values(), key=lambda g: (g.begin_s, g.junction))

    def record_step(self, _elapsed_s: float) -> None:
        """Search for cycles, if a sample is due. Other calls only read the simulation time."""
        time_s = self._sumo.simulation.getTime()
        if time_s < self._next_sample_s:
            return
        self._next_sample_s = time_s + _SAMPLE_PERIOD_S
        vehicles = self._sumo.vehicle
        halt_times_s = {
            vehicle: halt_s
            for vehicle in vehicles.getIDList()
            if (halt_s := vehicles.getWaitingTime(vehicle)) >= MIN_HALT_S
        }
        edges = [edge for vehicle in halt_times_s for edge in _find_wait_edges(self._sumo, vehicle)]
        for cycle in _find_cycles([edge for edge in edges if halt_times_s.keys() >= set(edge)]):
            junctions = _rank_junctions(self._sumo, cycle)
            duration_s = min(halt_times_s[vehicle] for vehicle in cycle)
            gridlock = Gridlock(
                junctions[0], tuple(sorted(junctions)), time_s - duration_s, duration_s
            )
            previous = self._longest_by_junction.get(gridlock.junction, gridlock)
            if duration_s >= previous.duration_s:
                self._longest_by_junction[gridlock.junction] = gridlock


def _find_wait_edges(sumo: Any, vehicle: str) -> Iterator[tuple[str, str]]:
    """Yield pairs of a vehicle and one that has to move before it can, which involve `vehicle`."""
    vehicles = sumo.vehicle
    leader, gap_m = vehicles.getLeader(vehicle, _LOOKAHEAD_M) or ("", 0)
    is_following = bool(leader) and vehicles.getLaneID(leader) == vehicles.getLaneID(vehicle)
    if not is_following and _is_held_by_signal(vehicles, vehicle):
        # A green would not release it if the exit lane has no space for it.
        required_m = vehicles.getLength(vehicle) + vehicles.getMinGap(vehicle)
        if leader and vehicles.getLanePosition(leader) - vehicles.getLength(leader) < required_m:
            yield vehicle, leader
        return
    if leader:
        yield vehicle, leader
    if is_following and gap_m < _CONTACT_M and not _is_internal(vehicles.getRoadID(vehicle)):
        return
    for direction, modes in _BLOCKING_NEIGHBOR_MODES.items():
        if vehicles.getLaneChangeState(vehicle, direction)[0] & sumo.constants.LCA_URGENT:
            for mode in modes:
                yield from ((vehicle, other) for other, _ in vehicles.getNeighbors(vehicle, mode))
    yield from _find_conflict_edges(vehicles, vehicle)


def _find_conflict_edges(vehicles: Any, vehicle: str) -> Iterator[tuple[str, str]]:
    """Test each conflict in both directions, because SUMO may report it to only one vehicle."""
    for foe, *distances_m in vehicles.getJunctionFoes(vehicle, _JUNCTION_M):
        # The distances are from a vehicle's front to the conflict area, and negative beyond it.
        entry_m = {vehicle: distances_m[0], foe: distances_m[1]}
        exit_m = {vehicle: distances_m[2], foe: distances_m[3]}
        blocker, blocked = sorted((vehicle, foe), key=entry_m.__getitem__)
        if (
            0 <= entry_m[blocked] < _JUNCTION_M
            and entry_m[blocker] < min(entry_m[blocked], _CONTACT_M)
            and exit_m[blocker] > -vehicles.getLength(blocker)
            and (entry_m[blocker] < 0 or _is_internal(vehicles.getRoadID(blocker)))
        ):
            yield blocked, blocker


def _is_held_by_signal(vehicles: Any, vehicle: str) -> bool:
    return any(
        state in _STOP_STATES and distance_m < _CONTACT_M
        for _, _, distance_m, state in vehicles.getNextTLS(vehicle)
    )


def _is_internal(edge: str) -> bool:
    return edge.startswith(":")


def _find_cycles(edges: list[tuple[str, str]]) -> list[list[str]]:
    """Return the graph's strongly connected components that have at least two nodes."""
    if not edges:
        return []
    from scipy.sparse import coo_array, csgraph  # Most episodes never need this slow import.

    nodes, indices = np.unique(edges, return_inverse=True)
    adjacency = coo_array((np.ones(len(edges)), tuple(indices.T)), (len(nodes), len(nodes)))
    _, labels = csgraph.connected_components(adjacency, connection="strong")
    components = defaultdict(list)
    for node, label in zip(nodes.tolist(), labels, strict=True):
        components[label].append(node)
    return [component for component in components.values() if len(component) > 1]


def _rank_junctions(sumo: Any, cycle: list[str]) -> list[str]:
    """Order junctions by the count of vehicles of `cycle` inside them, then approaching them."""
    edges = [sumo.vehicle.getRoadID(vehicle) for vehicle in cycle]
    total = Counter(map(sumo.edge.getToJunction, edges))
    inside = Counter(map(sumo.edge.getToJunction, filter(_is_internal, edges)))
    return sorted(total, key=lambda junction: (-inside[junction], -total[junction], junction))
