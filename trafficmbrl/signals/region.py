"""Build regions: each is one signal with its movements, phases and approach lanes."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from trafficmbrl.errors import InputError
from trafficmbrl.scenario.network import Link, Network, Point, Signal
from trafficmbrl.settings import Settings
from trafficmbrl.signals.approaches import (
    FAR_M,
    NONE,
    RANGE_M,
    ApproachLane,
    LaneRoute,
    SignalLinkIndex,
    UpstreamStopLine,
    compute_lane_routes,
    find_upstream_lanes,
    get_connection_speed_limit,
    is_fed_by_signal,
    sum_lane_lengths,
)
from trafficmbrl.signals.exits import Exit, build_exit
from trafficmbrl.signals.intergreens import SignalGroup, build_signal_groups
from trafficmbrl.signals.plan import (
    Phase,
    PhaseSet,
    extract_phase_set,
    get_programs,
    override_intervals,
)

MAX_PHASES = 62  # a set of phases is one 64-bit integer
MAX_MOVEMENTS = 256
MAX_LANES = 2000
_CYCLING_SPEED = 5.0
_UNCONTROLLED_KINDS = {
    "rail": "it is a rail signal or a level crossing",
    "off": "it is switched off",
    "other": "its kind of program is not supported",
}


@dataclass(frozen=True)
class Movement:
    """The traffic from one lane to one exit under one colour, or one crossing's pedestrians.

    A second stop line, inside the junction, is treated as a crossing: any vehicle there calls.
    """

    links: tuple[int, ...]
    from_lane: str
    lane: int  # its index in the region, or NONE for a crossing
    exit: str  # the ID of the exit edge, or of the crossing's edge
    leaves_by: int  # an index into the region's exits
    yellow_s: float
    clearance_s: float
    speed_limit: float
    exit_speed_limit: float
    length_m: float
    wait_m: float  # how far into the junction it drives to wait for a gap
    inside: dict[str, float]  # its internal lanes, and how far past the stop line each starts
    shape: tuple[Point, ...]
    conflicts: tuple[int, ...]
    gives_way_to: tuple[int, ...]  # the conflicting movements that it yields to

    @property
    def is_crossing(self) -> bool:
        return self.lane == NONE

    @property
    def is_walked(self) -> bool:
        return self.exit.startswith(":")


@dataclass(frozen=True)
class Approach:
    """An edge that ends at the signal."""

    edge: str
    exits: tuple[str, ...]  # a turn is an index into these
    is_fed_by_signal: bool


@dataclass(frozen=True)
class Region:
    """One signal with its movements, phases, approach lanes and exits."""

    signal: str
    phases: tuple[Phase, ...]
    movements: tuple[Movement, ...]
    approaches: tuple[Approach, ...]
    lanes: tuple[ApproachLane, ...]
    exits: tuple[Exit, ...]
    # Runs of format version 1 may lack them. Each movement then has only its yellow and clearance.
    signal_groups: tuple[SignalGroup, ...] = field(default=(), compare=False)

    @property
    def crossings(self) -> list[int]:
        """The crossings' movement indices. Two directions with the same colours count once."""
        distinct = {
            (movement.exit, *(phase.state[movement.links[0]] for phase in self.phases)): index
            for index, movement in enumerate(self.movements)
            if movement.is_crossing
        }
        return list(distinct.values())

    @property
    def entry_count(self) -> int:
        """The number of entries for traffic: first the approaches, and then the crossings."""
        return len(self.approaches) + len(self.crossings)

    @cached_property
    def gates(self) -> dict[UpstreamStopLine, int]:
        """The index of each upstream stop line."""
        distinct = dict.fromkeys(lane.gate for lane in self.lanes if lane.gate)
        return {gate: index for index, gate in enumerate(distinct)}

    def get_upstream_signal(self, lane: ApproachLane) -> tuple[int, float]:
        """Return the index of the gate ahead or NONE, and the distance where spillback begins."""
        if lane.gate:
            return self.gates[lane.gate], lane.gate.at_m
        return NONE, lane.start_m if lane.starts_at_signal else FAR_M

    def get_approach_lanes(self, movement: Movement) -> list[ApproachLane]:
        """Return the lanes of the movement's approach, up to any upstream signal."""
        approach = self.lanes[movement.lane].approach
        return [lane for lane in self.lanes if lane.approach == approach and not lane.gate]

    def get_sight_fraction(self, movement: Movement) -> float:
        """Return the fraction of RANGE_M that the movement's approach covers."""
        lanes = [] if movement.is_crossing else self.get_approach_lanes(movement)
        return min(max((lane.start_m for lane in lanes), default=0) / RANGE_M, 1)

    def compute_routes(self) -> dict[tuple[int, int], LaneRoute]:
        """Return the route for each (lane index, turn)."""
        routes: dict[tuple[int, int], LaneRoute] = {}
        for approach_index, approach in enumerate(self.approaches):
            lanes = {
                i: lane for i, lane in enumerate(self.lanes) if lane.approach == approach_index
            }
            for turn, exit_edge in enumerate(approach.exits):
                movements = {
                    movement.lane: index
                    for index, movement in enumerate(self.movements)
                    if movement.lane in lanes and movement.exit == exit_edge
                }
                routes |= {
                    (i, turn): route for i, route in compute_lane_routes(lanes, movements).items()
                }
        return routes


def find_regions(network: Network, settings: Settings) -> tuple[list[Region], dict[str, str]]:
    """Return a region for each signal to control, and why each other signal is uncontrolled."""
    signal_links = {
        (link.connection.from_lane, link.connection.to_lane): (signal.id, link.index)
        for signal in network.signals
        if signal.program.kind not in _UNCONTROLLED_KINDS
        for link in signal.links
    }
    regions, uncontrolled = [], {}
    for signal in network.signals:
        if reason := _UNCONTROLLED_KINDS.get(signal.program.kind):
            uncontrolled[signal.id] = reason
        elif settings.get_signal_rules(signal.id).leave_alone:
            uncontrolled[signal.id] = "the settings say so"
        elif any(p.kind in (*_UNCONTROLLED_KINDS, "NEMA") for _, p in signal.schedule.switches):
            uncontrolled[signal.id] = "its timetable switches it off, or to a NEMA program"
        elif not any(_carries_vehicles(network, link) for link in signal.links):
            uncontrolled[signal.id] = "no vehicle lane passes it"
        elif len((phase_set := extract_phase_set(signal)).phases) < 2:
            description = (
                "only one green phase" if phase_set.phases else "no green phase without yellow"
            )
            uncontrolled[signal.id] = (
                f"its program has {description}, so there is nothing to choose"
            )
        else:
            regions.append(_build_region(network, signal, phase_set, signal_links, settings))
    return regions, uncontrolled


def _carries_vehicles(network: Network, link: Link) -> bool:
    from_lane = network.lanes[link.connection.from_lane]
    return not link.crossing and from_lane.takes_vehicles and not from_lane.id.startswith(":")


def _build_region(
    network: Network,
    signal: Signal,
    phase_set: PhaseSet,
    signal_links: SignalLinkIndex,
    settings: Settings,
) -> Region:
    """Build the region of `signal`, or raise an InputError if it exceeds a size limit."""

    def is_neighbour(signal_id: str) -> bool:
        return settings.sees_neighbours and signal_id != signal.id

    grouped: dict[tuple[str, str, str], list[Link]] = defaultdict(list)
    turns: dict[str, dict[str, None]] = defaultdict(dict)
    for link in signal.links:
        colours = "".join(phase.state[link.index] for phase in phase_set.phases)
        exit_edge = network.lanes[link.crossing or link.connection.to_lane].edge
        grouped[link.connection.from_lane, exit_edge, colours].append(link)
        if _carries_vehicles(network, link):
            turns[network.lanes[link.connection.from_lane].edge][exit_edge] = None

    lanes: list[ApproachLane] = []
    for approach_index, edge in enumerate(turns):
        lanes += find_upstream_lanes(
            network, edge, approach_index, len(lanes), signal_links, is_neighbour
        )
    for label, count, limit in (
        ("green phases", len(phase_set.phases), MAX_PHASES),
        ("movements", len(grouped), MAX_MOVEMENTS),
        ("lanes leading to it", len(lanes), MAX_LANES),
    ):
        if count > limit:
            raise InputError(f"signal {signal.id} has {count} {label}, and the limit is {limit}")

    stop_lane_indices = {lane.id: index for index, lane in enumerate(lanes) if lane.end_m == 0}
    groups = list(grouped.values())
    group_exits = [
        build_exit(network, [link.connection.to_lane for link in group]) for group in groups
    ]
    exits = tuple(dict.fromkeys(group_exits))
    rules = settings.get_signal_rules(signal.id)
    overridden = override_intervals(phase_set, signal, rules)
    movements = tuple(
        _build_movement(
            network, overridden, group, groups, stop_lane_indices, exits.index(group_exit)
        )
        for group, group_exit in zip(groups, group_exits, strict=True)
    )
    yellow_changes_s = [
        new - old for new, old in zip(overridden.yellow_s, phase_set.yellow_s, strict=True)
    ]
    group_movements = _group_movements(signal, movements)
    link_groups = {
        link: group
        for group, indices in enumerate(group_movements)
        for index in indices
        for link in movements[index].links
    }
    return Region(
        signal=signal.id,
        phases=phase_set.phases,
        movements=movements,
        approaches=tuple(
            Approach(edge, tuple(exit_edges), is_fed_by_signal(network, edge, signal_links))
            for edge, exit_edges in turns.items()
        ),
        lanes=tuple(lanes),
        exits=exits,
        signal_groups=build_signal_groups(
            network, signal, rules, group_movements, link_groups, yellow_changes_s
        ),
    )


def _group_movements(signal: Signal, movements: tuple[Movement, ...]) -> list[tuple[int, ...]]:
    """Return the movements that share a link index, or that every stage treats alike."""
    states = [stage.state for program in get_programs(signal) for stage in program.stages]
    labels = list(range(len(movements)))
    first_with_key: dict[object, int] = {}
    for index, movement in enumerate(movements):
        for link in movement.links:
            column = "".join(state[link] for state in states)
            for key in (link, (column, movement.clearance_s, movement.is_walked)):
                old, new = labels[index], labels[first_with_key.setdefault(key, index)]
                if old != new:
                    labels = [new if label == old else label for label in labels]
    groups: dict[int, list[int]] = defaultdict(list)
    for index, label in enumerate(labels):
        groups[label].append(index)
    return [tuple(indices) for indices in groups.values()]


def _build_movement(
    network: Network,
    phase_set: PhaseSet,
    links: list[Link],
    groups: list[list[Link]],
    stop_lane_indices: dict[str, int],
    exit_index: int,
) -> Movement:
    """Build the movement of `links`, which is one of the signal's `groups`."""

    def get_internal_lanes(link: Link) -> tuple[str, ...]:
        return (link.crossing,) if link.crossing else link.connection.via

    middle_link = links[len(links) // 2]
    connection = middle_link.connection
    conflicts = [
        index
        for index, others in enumerate(groups)
        if others[0].connection.from_lane != connection.from_lane
        and any(
            not (
                a.crosses.isdisjoint(get_internal_lanes(b))
                and b.crosses.isdisjoint(get_internal_lanes(a))
            )
            for a in links
            for b in others
        )
    ]
    length_m = sum_lane_lengths(network, get_internal_lanes(middle_link))
    # A program may rely on its phase order to clear a slow cyclist, and a controller's can differ.
    is_cycle_lane = network.lanes[connection.from_lane].is_cycle_lane
    cycling_s = length_m / _CYCLING_SPEED if is_cycle_lane else 0
    return Movement(
        links=tuple(link.index for link in links),
        from_lane=connection.from_lane,
        lane=stop_lane_indices.get(connection.from_lane, NONE),
        exit=network.lanes[middle_link.crossing or connection.to_lane].edge,
        leaves_by=exit_index,
        yellow_s=max(phase_set.yellow_s[link.index] for link in links),
        clearance_s=max(cycling_s, *(phase_set.clearance_s[link.index] for link in links)),
        speed_limit=get_connection_speed_limit(network, connection),
        exit_speed_limit=network.lanes[connection.to_lane].speed_limit,
        length_m=length_m,
        wait_m=sum_lane_lengths(network, connection.via[:-1]),
        inside={
            name: sum_lane_lengths(network, link.connection.via[:index])
            for link in links
            for index, name in enumerate(link.connection.via)
        },
        shape=middle_link.shape,
        conflicts=tuple(conflicts),
        gives_way_to=tuple(
            index
            for index in conflicts
            if groups[index][0].connection.from_lane in middle_link.gives_way_to
        ),
    )
