"""Measures the intervals in a sequence of states, for the plan and for a controller alike."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple, Self

from trafficmbrl.sumo.measuring.audit import kinds
from trafficmbrl.sumo.measuring.audit.geometry import Geometry
from trafficmbrl.sumo.measuring.audit.states import (
    EPSILON_S,
    GREEN,
    RED_AMBER,
    YELLOW,
    StateChange,
    compare_states,
    select_links,
)

FULL_GREEN_S = 5.0  # A green of this duration between two others makes them non-adjacent.


class Interval(NamedTuple):
    """A duration that ends at a change of state."""

    kind: str  # the violation, if the duration is too short
    links: tuple[int, ...]  # for a pair, the link that was green first comes first
    duration_s: float = 0.0
    letter: str = ""  # `G` or `g`: the green that the first link ended with


class IntervalMeter:
    """Tracks when each link last changed. An interval that began before `state` is not measured."""

    def __init__(self, geometry: Geometry, state: str) -> None:
        self.geometry, self.state = geometry, state
        self._started_at_s: dict[int, float] = {}
        self.ended_at_s: dict[int, float] = {}
        self.upgraded_at_s: dict[int, float] = {}
        self._stopped_at_s: dict[int, float] = {}
        self._amber_at_s = dict.fromkeys(select_links(state, RED_AMBER), -inf)
        self._last_letters: dict[int, str] = {}

    def copy(self) -> Self:
        """Return an independent meter with the same history."""
        duplicate = object.__new__(type(self))
        vars(duplicate).update(
            (name, value.copy() if isinstance(value, dict) else value)
            for name, value in vars(self).items()
        )
        return duplicate

    def measure_change(self, new: str, now_s: float) -> list[Interval]:
        """Move to the state `new` at `now_s`, and return the intervals that this completes."""
        old, self.state = self.state, new
        change = compare_states(old, new)
        self._last_letters.update((link, old[link]) for link in change.ended)
        self.ended_at_s.update(dict.fromkeys(change.ended, now_s))
        self._started_at_s.update(dict.fromkeys(change.started, now_s))
        yellow_ended = change.stopped | (change.started & select_links(old, YELLOW))
        self._stopped_at_s.update(dict.fromkeys(yellow_ended, now_s))
        intervals = list(self._measure_greens(old, change, now_s))
        for link in yellow_ended & self.ended_at_s.keys():
            yellow_s = now_s - self.ended_at_s[link]
            intervals.append(
                Interval(kinds.SHORT_YELLOW, (link,), yellow_s, self._last_letters[link])
            )
        if change.started:
            intervals += self._measure_starts(old, change, now_s)
        self.upgraded_at_s.update(dict.fromkeys(change.upgraded, now_s))
        self._amber_at_s = {
            link: self._amber_at_s.get(link, now_s) for link in select_links(new, RED_AMBER)
        }
        return intervals

    def _measure_greens(self, old: str, change: StateChange, now_s: float) -> Iterator[Interval]:
        """Yield the greens that end, and the turns that end unsafely."""
        green = select_links(self.state, GREEN)
        for link in change.downgraded:
            oncoming = self.geometry.oncoming.get(link, set())
            if old[link] == "G" and link in self.upgraded_at_s:
                yield Interval(kinds.BELOW_MIN_DUR, (link,), now_s - self.upgraded_at_s[link])
            if link in green:
                if oncoming:
                    yield Interval(kinds.PROTECTED_WITHOUT_YELLOW, (link,))
                continue
            if link in self._started_at_s:
                is_crossing = link in self.geometry.crossing_lengths_m
                kind = kinds.SHORT_WALK if is_crossing else kinds.SHORT_GREEN
                yield Interval(kind, (link,), now_s - self._started_at_s[link])
            if old[link] == "g" and link in select_links(self.state, YELLOW):
                for through in oncoming & green:
                    yield Interval(kinds.YELLOW_TRAP, (link, through))

    def _measure_starts(self, old: str, change: StateChange, now_s: float) -> Iterator[Interval]:
        """Yield the intervals that precede each green that starts."""
        crossings, green = self.geometry.crossing_lengths_m, select_links(self.state, GREEN)
        yellow, full_green_at_s = select_links(self.state, YELLOW), self._get_last_full_green_s()
        for link in change.started:
            if link in select_links(old, "r" + RED_AMBER):
                amber_s = now_s - self._amber_at_s.get(link, now_s)
                yield Interval(kinds.SHORT_RED_AMBER, (link,), amber_s)
            if link in self.ended_at_s:
                red_s = now_s - self._stopped_at_s[link]
                yield Interval(kinds.SHORT_ALL_RED, (link, link), red_s, self._last_letters[link])
            for foe in self.geometry.foes.get(link, ()):
                pair = foe, link
                if foe in green:
                    if foe in crossings and link not in crossings and foe in self._started_at_s:
                        lead_s = now_s - self._started_at_s[foe]
                        yield Interval(kinds.SHORT_LEADING_INTERVAL, pair, lead_s)
                    if link in crossings and foe not in crossings and foe not in change.started:
                        yield Interval(kinds.WALK_INTO_TRAFFIC, pair)
                elif foe in self.ended_at_s:
                    gap_s = now_s - self.ended_at_s[foe]
                    if foe in crossings:
                        yield Interval(kinds.SHORT_PEDESTRIAN_CLEARANCE, pair, gap_s)
                        continue
                    red_s = 0.0 if foe in yellow else now_s - self._stopped_at_s[foe]
                    yield Interval(kinds.SHORT_ALL_RED, pair, red_s, self._last_letters[foe])
                    if self.ended_at_s[foe] > full_green_at_s:
                        yield Interval(kinds.SHORT_INTERGREEN, pair, gap_s)

    def _get_last_full_green_s(self) -> float:
        """Return the latest start of a green that has since lasted `FULL_GREEN_S` and ended."""
        return max(
            (
                start_s
                for link, start_s in self.upgraded_at_s.items()
                if self.ended_at_s.get(link, -inf) - start_s >= FULL_GREEN_S - EPSILON_S
            ),
            default=-inf,
        )
