"""Measure, in a signal's programs, the limits that every change of its state must keep.

The limits are measured between link indices and then merged into signal groups.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product

from trafficmbrl.scenario.network import Link, Network, Program, Signal, Stage
from trafficmbrl.settings import Rules
from trafficmbrl.signals.plan import (
    DEFAULT_YELLOW_S,
    FULL_STAGE_S,
    YELLOW,
    get_green_links,
    get_programs,
    get_released_links,
    get_successors,
)

WALKING_SPEED = 1.2
# A longer interval in a program is unused time, and not a safety margin.
MAX_INTERGREEN_S, MAX_ALL_RED_S, MAX_WALK_S, MAX_LEAD_S = 10.0, 6.0, 7.0, 10.0
_MAX_ONCOMING_COSINE = -0.7
_TOLERANCE_S = 1e-6

type Pair = tuple[int, int]
type Timeline = list[tuple[float, str]]  # states, each with the time at which it begins


@dataclass(frozen=True)
class SignalGroup:
    """Movements that always change together. The dictionaries and tuples name other groups."""

    movements: tuple[int, ...]
    min_walk_s: float = 0
    red_amber_s: float = 0
    max_clearance_s: float | None = None  # the rest of its movements' clearance is unused time
    ends_protection_with_yellow: bool = False
    # From the end of this green, and from the end of its yellow, to a conflicting green.
    intergreens_s: dict[int, float] = field(default_factory=dict)
    all_reds_s: dict[int, float] = field(default_factory=dict)
    leads_s: dict[int, float] = field(default_factory=dict)  # from this walk to a turn across it
    interrupts: tuple[int, ...] = ()  # may not be green when this walk starts
    oncoming: tuple[int, ...] = ()  # may not be green when this permissive turn gets its yellow


@dataclass
class _Geometry:
    """The conflicts between one signal's link indices."""

    foes: dict[int, set[int]]
    oncoming: set[Pair]  # a turn, and a through movement from the opposite approach
    crossing_lengths_m: dict[int, float]
    in_matrix: set[Pair]  # the foes that the network file lists


@dataclass
class _Gaps:
    """From the end of one link's green, and of its yellow, to the release of a foe."""

    intergreens_s: dict[Pair, float] = field(default_factory=dict)
    all_reds_s: dict[Pair, float] = field(default_factory=dict)


@dataclass
class _Intervals:
    """The shortest of each interval in one program."""

    starts: _Gaps = field(default_factory=_Gaps)
    upgrades: _Gaps = field(default_factory=_Gaps)  # the second link only gains protection
    releases_s: dict[int, float] = field(default_factory=dict)  # from a green's end to any start
    leads_s: dict[Pair, float] = field(default_factory=dict)
    walks_s: dict[int, float] = field(default_factory=dict)
    red_ambers_s: dict[int, float] = field(default_factory=dict)


def build_signal_groups(
    network: Network,
    signal: Signal,
    rules: Rules,
    group_movements: Sequence[tuple[int, ...]],
    link_groups: dict[int, int],
    yellow_changes_s: Sequence[float],
) -> tuple[SignalGroup, ...]:
    """Return each group with the strictest limit of its links, over all of the signal's programs.

    `link_groups` maps a link index to its group. `yellow_changes_s` is, by link index, how much
    `rules.yellow_s` adds to the program's yellow.
    """
    geometry = _find_conflicts(network, signal)
    limits: list[dict] = [defaultdict(dict) for _ in group_movements]
    for program in get_programs(signal):
        for name, link, other, value in _derive_limits(program, geometry, rules, yellow_changes_s):
            if link not in link_groups:  # a state may have letters that control nothing
                continue
            values = limits[link_groups[link]][name]
            key = None if other is None else link_groups[other]
            if key != link_groups[link]:
                values[key] = max(values.get(key, value), value)
    return tuple(
        SignalGroup(
            movements=movements,
            min_walk_s=values["walk"].get(None, 0),
            red_amber_s=values["red_amber"].get(None, 0),
            max_clearance_s=values["max_clearance"].get(None),
            ends_protection_with_yellow=bool(values["protection"]),
            intergreens_s=values["intergreen"],
            all_reds_s=values["all_red"],
            leads_s=values["lead"],
            interrupts=tuple(sorted(values["interrupts"])),
            oncoming=tuple(sorted(values["oncoming"])),
        )
        for movements, values in zip(group_movements, limits, strict=True)
    )


def _find_conflicts(network: Network, signal: Signal) -> _Geometry:
    geometry = _Geometry(defaultdict(set), set(), {}, set())
    by_lanes = {(k.connection.from_lane, k.connection.to_lane): k for k in signal.links}
    for link in signal.links:
        if link.crossing:
            geometry.crossing_lengths_m[link.index] = network.lanes[link.crossing].length_m
        if link.foes is None:  # such as a crossing's far curb, or a stop line inside the junction
            foes = [other for other in signal.links if _paths_cross(link, other)]
        else:
            foes = [by_lanes[lanes] for lanes in link.foes & by_lanes.keys()]
            geometry.in_matrix |= {(link.index, foe.index) for foe in foes}
        for foe in (foe for foe in foes if foe.index != link.index):
            for first, second in ((link, foe), (foe, link)):
                geometry.foes[first.index].add(second.index)
                if _turns_across(first, second):
                    geometry.oncoming.add((first.index, second.index))
    return geometry


def _paths_cross(link: Link, other: Link) -> bool:
    """Return whether SUMO's interface reports a conflict between the two."""
    return link.connection.from_lane != other.connection.from_lane and any(
        not first.crosses.isdisjoint((second.crossing, *second.connection.via))
        or second.connection.from_lane in first.gives_way_to
        for first, second in ((link, other), (other, link))
    )


def _turns_across(turn: Link, through: Link) -> bool:
    return (
        not (turn.crossing or through.crossing)
        and turn.direction != "s" == through.direction
        and math.cos(turn.heading - through.heading) < _MAX_ONCOMING_COSINE
    )


def _derive_limits(
    program: Program, geometry: _Geometry, rules: Rules, yellow_changes_s: Sequence[float]
) -> Iterator[tuple[str, int, int | None, float]]:
    """Yield the limits of one program, each as its name, its one or two links, and its value."""
    stages = () if program.kind == "NEMA" else program.stages  # these are not shown in sequence
    edges = [(i, j) for i in range(len(stages)) for j in get_successors(stages, i)]
    changes = {(stages[i].state, stages[j].state) for i, j in edges}
    intervals, crossings = _Intervals(), geometry.crossing_lengths_m
    for source, target in edges:
        if stages[source].state != stages[target].state:
            for timeline in _list_timelines(stages, source, target):
                _measure_timeline(timeline, geometry, intervals)

    yield from (("red_amber", link, None, s) for link, s in intervals.red_ambers_s.items())
    yield from _derive_intergreens(stages, geometry, intervals, rules, yellow_changes_s)
    has_branches = len(edges) > len(stages)  # the first start on one says nothing of another
    for link, release_s in () if has_branches else intervals.releases_s.items():
        if link in crossings:
            cap_s = rules.pedestrian_clearance_s or crossings[link] / WALKING_SPEED
        else:
            cap_s = MAX_INTERGREEN_S + (rules.all_red_s or 0) + (rules.yellow_s or 0)
        # The program may lack a yellow, which then comes on top.
        yield "max_clearance", link, None, max(cap_s, release_s + DEFAULT_YELLOW_S)
    # A sequence that is otherwise forbidden is allowed on the links where the program shows it.
    for turn, through in geometry.oncoming:
        if not any(old[turn] + new[turn] == "Gg" for old, new in changes):
            yield "protection", turn, None, True
        if not any(
            old[turn] == "g" and new[turn] in YELLOW and through in get_green_links(new)
            for old, new in changes
        ):
            yield "oncoming", turn, through, True
    for crossing in crossings:
        walk_s = min(intervals.walks_s.get(crossing, 0), MAX_WALK_S)
        yield "walk", crossing, None, rules.walk_s or walk_s
        onsets = [
            (old, new)
            for old, new in changes
            if crossing in get_green_links(new) - get_green_links(old)
        ]
        for link in geometry.foes[crossing] - crossings.keys():
            is_waived = any(
                link in get_green_links(old) & get_green_links(new) for old, new in onsets
            )
            if not is_waived:
                yield "interrupts", crossing, link, True
            if not is_waived or (crossing, link) in intervals.leads_s:
                lead_s = intervals.leads_s.get((crossing, link), 0)
                yield "lead", crossing, link, min(lead_s, MAX_LEAD_S)


def _derive_intergreens(
    stages: Sequence[Stage],
    geometry: _Geometry,
    intervals: _Intervals,
    rules: Rules,
    yellow_changes_s: Sequence[float],
) -> Iterator[tuple[str, int, int, float]]:
    """Yield an intergreen for every pair of foes. It is 0 where the link's clearance suffices."""
    after_s: dict[int, float] = {}
    before_s: dict[int, float] = {}
    for pair, all_red_s in intervals.starts.all_reds_s.items():
        if pair in geometry.in_matrix or not geometry.in_matrix:
            _record_minimum(after_s, pair[0], all_red_s)
            _record_minimum(before_s, pair[1], all_red_s)
    green_sets = {get_green_links(stage.state) for stage in stages}
    for ending, foes in list(geometry.foes.items()):
        concurrent = frozenset().union(*(links for links in green_sets if ending in links))
        length_m = geometry.crossing_lengths_m.get(ending)
        for pair in product([ending], foes):
            is_upgrade = pair in intervals.upgrades.intergreens_s
            gaps = intervals.upgrades if is_upgrade else intervals.starts
            gap_s, starting = gaps.intergreens_s.get(pair, 0), pair[1]
            if length_m is not None:
                is_yielding = starting in concurrent and not is_upgrade
                is_replaced = is_yielding or rules.pedestrian_clearance_s
                intergreen_s = 0 if is_replaced else min(gap_s, length_m / WALKING_SPEED)
            elif rules.all_red_s is not None:
                intergreen_s = 0
            else:
                change_s = yellow_changes_s[ending]
                intergreen_s = min(gap_s + change_s, MAX_INTERGREEN_S + max(change_s, 0))
                nearest_s = max(after_s.get(ending, 0), before_s.get(starting, 0))
                all_red_s = gaps.all_reds_s.get(pair, nearest_s)
                yield "all_red", ending, starting, min(all_red_s, MAX_ALL_RED_S)
            yield "intergreen", ending, starting, max(intergreen_s, 0)


def _list_timelines(stages: Sequence[Stage], source: int, target: int) -> list[Timeline]:
    """Return the quickest way to each later change of stage, from the change `source` to `target`.

    A timeline begins with the state of `source`, and the state of `target` begins at 0 s.
    """
    pending = [(0.0, source, target, [(-math.inf, stages[source].state)])]
    visited, timelines = {(source, target)}, []
    while pending:
        start_s, _, index, timeline = heapq.heappop(pending)
        stage = stages[index]
        timeline = [*timeline, (start_s, stage.state)]
        end_s = start_s + min(stage.duration_s, stage.min_duration_s or math.inf)
        next_edges = {(index, successor) for successor in get_successors(stages, index)} - visited
        visited |= next_edges
        for edge in next_edges:
            heapq.heappush(pending, (end_s, *edge, timeline))
        if not next_edges:
            timelines.append(timeline)
    return timelines


def _measure_timeline(timeline: Timeline, geometry: _Geometry, intervals: _Intervals) -> None:
    """Record the intervals that begin with the first change of `timeline`."""
    crossings = geometry.crossing_lengths_m.keys()
    (_, before), (_, first) = timeline[:2]
    ended, continuing = (
        get_green_links(before) - get_green_links(first),
        get_green_links(before) & get_green_links(first),
    )
    walking = (get_green_links(first) - get_green_links(before)) & crossings
    red_amber = {link for link, letter in enumerate(first) if letter == "u" != before[link]}
    released_at_s: dict[int, float] = {}
    red_at_s: dict[int, float] = {}
    served: set[int] = set()  # links that have had a full stage since then
    for (_, old), (now_s, new) in pairwise(timeline):
        if not (ended or walking or red_amber):
            return
        for link in get_green_links(old) - get_green_links(new):
            if now_s - released_at_s.get(link, math.inf) > FULL_STAGE_S - _TOLERANCE_S:
                served.add(link)
            if link in walking:
                _record_minimum(intervals.walks_s, link, now_s)
        for link in red_amber & get_green_links(new):
            _record_minimum(intervals.red_ambers_s, link, now_s)
        red_amber = {link for link in red_amber if new[link] == "u"}
        ended, walking = ended - get_green_links(new), walking & get_green_links(new)
        continuing &= get_green_links(new)
        red_at_s = {link: now_s for link in ended if new[link] not in YELLOW} | red_at_s
        starting = get_released_links(old, new)
        for link in get_green_links(before) - get_green_links(first) if starting else ():
            _record_minimum(intervals.releases_s, link, now_s)
        for link in starting:
            is_upgrade = link in get_green_links(old)
            if not is_upgrade and link not in crossings:
                for crossing in geometry.foes[link] & walking:
                    _record_minimum(intervals.leads_s, (crossing, link), now_s)
            if is_upgrade and (served or link not in continuing):
                continue
            gaps = intervals.upgrades if is_upgrade else intervals.starts
            for foe in geometry.foes[link] & (ended & crossings if served else ended):
                _record_minimum(gaps.intergreens_s, (foe, link), now_s)
                if foe not in crossings:
                    _record_minimum(gaps.all_reds_s, (foe, link), now_s - red_at_s.get(foe, now_s))
        released_at_s |= dict.fromkeys(starting, now_s)
        served -= starting


def _record_minimum[Key](minimums: dict[Key, float], key: Key, value: float) -> None:
    minimums[key] = min(minimums.get(key, value), value)
