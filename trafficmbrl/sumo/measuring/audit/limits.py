"""Derives the minimum of each interval from a signal's programs and the agency's rules."""

from collections.abc import Iterator, Sequence
from math import inf

from trafficmbrl.scenario.network import Program, Signal
from trafficmbrl.settings import Rules
from trafficmbrl.sumo.measuring.audit import kinds, nema
from trafficmbrl.sumo.measuring.audit.geometry import Geometry
from trafficmbrl.sumo.measuring.audit.intervals import Interval
from trafficmbrl.sumo.measuring.audit.stage_graph import list_transitions, measure_program
from trafficmbrl.sumo.measuring.audit.states import GREEN, YELLOW, Links, select_links

DEFAULT_GREEN_S = 5.0
DEFAULT_YELLOW_S = 3.0
WALKING_SPEED_M_S = 1.2
# A longer interval in the plan is spare time, which a controller may use.
CAPS_S = {
    kinds.SHORT_GREEN: DEFAULT_GREEN_S,
    kinds.SHORT_WALK: 7.0,
    kinds.SHORT_INTERGREEN: 10.0,
    kinds.SHORT_ALL_RED: 6.0,
    kinds.SHORT_LEADING_INTERVAL: 10.0,
}

type Pair = tuple[int, int]


def list_programs(signal: Signal) -> list[Program]:
    """Return the signal's active program, then each other that its timetable switches to."""
    programs = (signal.program, *(program for _, program in signal.schedule.switches))
    return list({program.id: program for program in programs}.values())


class Limits:
    """What one signal's programs permit, under one set of rules."""

    def __init__(self, signal: Signal, geometry: Geometry, rules: Rules) -> None:
        programs = list_programs(signal)
        self._geometry = geometry
        self.links = frozenset(link.index for link in signal.links)
        self.vehicle_links = self.links.difference(geometry.crossing_lengths_m)
        self.states = {state for program in programs for state in _iterate_states(program)}
        self.transitions: set[tuple[str, str]] = set()
        # By kind and links. A forbidden kind has an entry where the plan itself shows it.
        self._minimums_s: dict[tuple[str, tuple[int, ...]], float] = {}
        # By kind, links and the first link's letter, which tells the NEMA phase that ended.
        self._ring_minimums_s: dict[tuple[str, tuple[int, ...], str], float] = {}
        self.concurrent = {link: self._find_concurrent(link, GREEN) for link in self.links}
        if signal.program.kind == "NEMA":
            self._add_ring_phases(signal.program, rules)
        else:
            self._add_stage_programs([p for p in programs if p.kind != "NEMA"])
        self._add_defaults()
        self._apply_rules(rules)

    def get_minimum_s(self, interval: Interval) -> float:
        """Return the least legal duration of `interval`."""
        kind, links, _, letter = interval
        ring_minimum_s = self._ring_minimums_s.get((kind, links, letter), 0.0)
        return max(self._minimums_s.get((kind, links), 0.0), ring_minimum_s)

    def get_clearance_s(self, link: int) -> float:
        """Return the least time from `link`'s green to one that the plan never shows with it."""
        return self._minimums_s.get((kinds.SHORT_CLEARANCE, (link,)), 0.0)

    def is_waived(self, interval: Interval) -> bool:
        """Return whether the plan itself shows this forbidden change on the same links."""
        return (interval.kind, interval.links) in self._minimums_s

    def _find_concurrent(self, link: int, letters: str) -> Links:
        """Return the links that are green in any state that gives `link` one of `letters`."""
        states = (state for state in self.states if link in select_links(state, letters))
        return frozenset().union(*(select_links(state, GREEN) for state in states))

    def _iterate_conflicts(self) -> Iterator[Pair]:
        """Yield the ordered pairs of foes that the plan never shows green together."""
        for starting, foes in self._geometry.foes.items():
            for ending in foes - self.concurrent.get(starting, frozenset()):
                yield ending, starting

    def _get_cap_s(self, kind: str, link: int) -> float:
        if kind == kinds.SHORT_PEDESTRIAN_CLEARANCE:
            return self._geometry.crossing_lengths_m[link] / WALKING_SPEED_M_S
        return CAPS_S.get(kind, inf)

    def _add_stage_programs(self, programs: Sequence[Program]) -> None:
        """Take each interval's shortest instance in any of `programs`."""
        shortest_s: dict[tuple[str, tuple[int, ...]], float] = {}
        for program in programs:
            stages = program.stages
            self.transitions |= {
                (stages[source].state, stages[target].state)
                for source, target in list_transitions(stages)
            }
            intervals = measure_program(stages, self._geometry, self.concurrent)
            for kind, links, duration_s, _ in intervals:
                is_absent = kind == kinds.SHORT_RED_AMBER and not duration_s
                if not is_absent and duration_s < shortest_s.get((kind, links), inf):
                    shortest_s[kind, links] = duration_s
        capped_s = {
            (kind, links): min(duration_s, self._get_cap_s(kind, links[0]))
            for (kind, links), duration_s in shortest_s.items()
            if kind != kinds.BELOW_MIN_DUR
        }
        self._lower_non_adjacent_all_reds(capped_s)
        conflicts = set(self._iterate_conflicts())
        gaps = kinds.SHORT_INTERGREEN, kinds.SHORT_ALL_RED, kinds.SHORT_PEDESTRIAN_CLEARANCE
        self._minimums_s = {
            (kind, links): duration_s
            for (kind, links), duration_s in capped_s.items()
            if kind not in gaps or links in conflicts
        }

    def _lower_non_adjacent_all_reds(
        self, minimums_s: dict[tuple[str, tuple[int, ...]], float]
    ) -> None:
        """Give such a pair the longer all-red: after its first link, or before its second."""
        after_s: dict[int, float] = {}
        before_s: dict[int, float] = {}
        non_adjacent = []
        for (kind, pair), all_red_s in minimums_s.items():
            if kind != kinds.SHORT_ALL_RED:
                continue
            ending, starting = pair
            if (kinds.SHORT_INTERGREEN, pair) not in minimums_s:
                non_adjacent.append(pair)
                continue
            before_s[starting] = min(before_s.get(starting, inf), all_red_s)
            if starting not in self._geometry.reverse_crossings:
                after_s[ending] = min(after_s.get(ending, inf), all_red_s)
        for pair in non_adjacent:
            borrowed_s = max(after_s.get(pair[0], 0.0), before_s.get(pair[1], 0.0))
            key = kinds.SHORT_ALL_RED, pair
            minimums_s[key] = min(minimums_s[key], borrowed_s)

    def _add_ring_phases(self, program: Program, rules: Rules) -> None:
        """Hold each link to the shortest times of the NEMA phases that give it the same green."""
        for link in self.vehicle_links:
            for letter in GREEN:
                phases = [stage for stage in program.stages if stage.state[link] == letter]
                if not phases:
                    continue
                yellow_s = rules.yellow_s or min(stage.yellow_s for stage in phases)
                self._ring_minimums_s[kinds.SHORT_YELLOW, (link,), letter] = yellow_s
                red_s = min(stage.red_s for stage in phases)
                red_s = red_s if rules.all_red_s is None else rules.all_red_s
                held = self._geometry.foes.get(link, set()) - self._find_concurrent(link, letter)
                if letter == "G":
                    min_dur_s = min(stage.min_duration_s or 0 for stage in phases)
                    self._minimums_s[kinds.BELOW_MIN_DUR, (link,)] = min_dur_s
                    if link in self._geometry.oncoming:  # It may restart as a permissive turn.
                        held.add(link)
                for starting in held:
                    self._ring_minimums_s[kinds.SHORT_ALL_RED, (link, starting), letter] = red_s
        for ending, starting in self._iterate_conflicts():
            phases = [stage for stage in program.stages if stage.state[ending] in GREEN]
            if phases and ending not in self.vehicle_links:
                kind = kinds.SHORT_PEDESTRIAN_CLEARANCE
                change_s = min(stage.yellow_s + stage.red_s for stage in phases)
                self._minimums_s[kind, (ending, starting)] = min(
                    change_s, self._get_cap_s(kind, ending)
                )
                walk_s = max(DEFAULT_GREEN_S, min(stage.min_duration_s or 0 for stage in phases))
                self._minimums_s[kinds.SHORT_WALK, (ending,)] = min(
                    walk_s, CAPS_S[kinds.SHORT_WALK]
                )

    def _add_defaults(self) -> None:
        """Cover the links that the plan never ends, and the plans that have no yellow at all."""
        has_yellow = any(select_links(state, YELLOW) for state in self.states)
        for link in self.links:
            green_kind = kinds.SHORT_GREEN if link in self.vehicle_links else kinds.SHORT_WALK
            self._minimums_s.setdefault((green_kind, (link,)), DEFAULT_GREEN_S)
        for link in self.vehicle_links:
            if not has_yellow or (kinds.SHORT_YELLOW, (link,)) not in self._minimums_s:
                self._minimums_s[kinds.SHORT_YELLOW, (link,)] = DEFAULT_YELLOW_S
            if not has_yellow:
                clearance_s = max(DEFAULT_YELLOW_S, self.get_clearance_s(link))
                self._minimums_s[kinds.SHORT_CLEARANCE, (link,)] = clearance_s

    def _apply_rules(self, rules: Rules) -> None:
        """Replace the plan's intervals with those that `rules` sets."""
        minimums_s = self._minimums_s
        if rules.yellow_s is not None:
            self._replace_yellows(rules.yellow_s)
        for link in self.links:
            if link in self.vehicle_links:
                if rules.min_green_s > DEFAULT_GREEN_S:
                    minimums_s[kinds.SHORT_GREEN, (link,)] = rules.min_green_s
                all_red_s = inf if rules.all_red_s is None else rules.all_red_s
                clearance_s = minimums_s[kinds.SHORT_YELLOW, (link,)] + all_red_s
            else:
                if rules.walk_s is not None:
                    minimums_s[kinds.SHORT_WALK, (link,)] = rules.walk_s
                clearance_s = rules.pedestrian_clearance_s or inf
            minimums_s[kinds.SHORT_CLEARANCE, (link,)] = min(
                clearance_s, self.get_clearance_s(link)
            )
        for pair in self._iterate_conflicts():
            if pair[0] not in self.vehicle_links:
                if rules.pedestrian_clearance_s is not None:
                    minimums_s[kinds.SHORT_PEDESTRIAN_CLEARANCE, pair] = (
                        rules.pedestrian_clearance_s
                    )
            elif rules.all_red_s is not None:
                minimums_s[kinds.SHORT_ALL_RED, pair] = rules.all_red_s
                minimums_s.pop((kinds.SHORT_INTERGREEN, pair), None)

    def _replace_yellows(self, yellow_s: float) -> None:
        """Set each vehicle link's yellow, and move its intergreens by the same difference."""
        shifts_s = {
            link: yellow_s - self._minimums_s[kinds.SHORT_YELLOW, (link,)]
            for link in self.vehicle_links
        }
        for kind, links in self._minimums_s:
            if kind in (kinds.SHORT_YELLOW, kinds.SHORT_CLEARANCE, kinds.SHORT_INTERGREEN):
                self._minimums_s[kind, links] += shifts_s.get(links[0], 0.0)


def _iterate_states(program: Program) -> Iterator[str]:
    if program.kind == "NEMA":
        return nema.iterate_states(program)
    return (stage.state for stage in program.stages)
