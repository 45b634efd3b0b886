"""Checks how long phases last: `min_green_s`, `minDur` and `max_green_s`.

A change between two phases can pass through a state that equals a third, so a short state alone is
no violation. A phase was cut short if a green that it started ends before any state has been held
for its minimum.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from math import inf

from trafficmbrl.scenario.network import Program, Stage
from trafficmbrl.sumo.measuring.audit.stage_graph import get_shortest_duration_s, get_successors
from trafficmbrl.sumo.measuring.audit.states import (
    EPSILON_S,
    GREEN,
    Links,
    compare_states,
    is_below_limit,
    is_substate,
    keep_links,
    select_links,
)


def derive_phase_minimums(
    programs: Sequence[Program], links: Links
) -> tuple[dict[str, float], dict[str, float]]:
    """Return the shortest duration and the shortest `minDur` of each state in `programs`."""
    durations_s: dict[str, float] = {}
    min_durs_s: dict[str, float] = {}
    for program in programs:
        for run in _iterate_runs(program.stages):
            state = keep_links(run[0].state, links)
            duration_s = sum(map(get_shortest_duration_s, run))
            min_dur_s = max(stage.min_duration_s or 0 for stage in run)
            if program.kind == "static":  # SUMO ignores `minDur` there.
                min_dur_s = min(min_dur_s, duration_s)
            durations_s[state] = min(durations_s.get(state, inf), duration_s)
            min_durs_s[state] = min(min_durs_s.get(state, inf), min_dur_s)
    return durations_s, min_durs_s


def _iterate_runs(stages: Sequence[Stage]) -> Iterator[list[Stage]]:
    """Yield each sequence of stages that the program cannot leave, and that show one state."""
    successors = [get_successors(stages, index) for index in range(len(stages))]
    entries = {
        target
        for source, targets in enumerate(successors)
        for target in targets
        if stages[source].state != stages[target].state
    }
    for index in entries:
        run = [index]
        while len(targets := successors[run[-1]]) == 1 and targets[0] not in run:
            if stages[targets[0]].state != stages[index].state:
                break
            run.append(targets[0])
        yield [stages[member] for member in run]


class MinimumDurationCheck:
    """Detects a phase that ends before the minimum that `minimums_s` gives for its state.

    Only the greens of `links` are checked.
    """

    def __init__(
        self, minimums_s: Mapping[str, float], links: Links, vehicle_links: Links, step_s: float
    ) -> None:
        self._minimums_s, self._links = minimums_s, links
        self._vehicle_links, self._step_s = vehicle_links, step_s
        self._unserved: Links = frozenset()  # started since a state last reached its minimum
        self._get_minimum_s = cache(self._compute_minimum_s)

    def is_violated(self, old: str, new: str, duration_s: float) -> bool:
        """Record that `new` follows `old`, which was shown for `duration_s`."""
        change = compare_states(old, new)
        if self._unserved and not is_below_limit(
            duration_s, self._get_minimum_s(old), self._step_s
        ):
            self._unserved = frozenset()
        is_violated = not self._unserved.isdisjoint(change.downgraded)
        self._unserved = frozenset() if is_violated else self._unserved
        self._unserved |= change.upgraded & self._links
        return is_violated

    def _compute_minimum_s(self, state: str) -> float:
        """Match `state` to itself, else to a state with walks added, else to any superset."""
        if state in self._minimums_s:
            return self._minimums_s[state]
        supersets = [other for other in self._minimums_s if is_substate(state, other)]
        with_walks = [s for s in supersets if keep_links(s, self._vehicle_links) == state]
        return min((self._minimums_s[other] for other in with_walks or supersets), default=0.0)


class MaximumGreenCheck:
    """Detects vehicle greens that stay unchanged for over `max_green_s`, whatever the walks do."""

    def __init__(self, max_green_s: float, vehicle_links: Links) -> None:
        self._max_green_s, self._vehicle_links = max_green_s, vehicle_links
        self._timed_state, self._since_s = "", 0.0

    def is_violated(self, new: str, now_s: float) -> bool:
        """Record the state `new`, or "" at the episode's end. Report a green when it ends."""
        vehicle_state = keep_links(new, self._vehicle_links)
        timed_state = vehicle_state if select_links(vehicle_state, GREEN) else new
        if timed_state == self._timed_state:
            return False
        had_green, duration_s = select_links(self._timed_state, GREEN), now_s - self._since_s
        self._timed_state, self._since_s = timed_state, now_s
        return bool(had_green) and duration_s > self._max_green_s + EPSILON_S
