"""Checks the order of phases: NEMA's rings and recalls, `barriers` and a fixed order.

The states do not tell which phase a controller chose, as a change can pass through a state that
equals another phase. The check therefore tracks every legal explanation of the states so far, like
a nondeterministic automaton, and reports a violation when none is left.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from trafficmbrl.scenario.network import Program
from trafficmbrl.settings import Rules
from trafficmbrl.sumo.measuring.audit import nema
from trafficmbrl.sumo.measuring.audit.stage_graph import get_successors
from trafficmbrl.sumo.measuring.audit.states import (
    GREEN,
    Links,
    compare_states,
    is_substate,
    keep_links,
    merge_states,
    select_links,
)


class RingPhase(NamedTuple):
    state: str
    is_required: bool  # if so, it may not be skipped


class _Position(NamedTuple):
    group_index: int
    ring_indices: tuple[int, ...]


class _Explanation(NamedTuple):
    """The last phase that was reached, and the links that have started since."""

    source: _Position
    started: Links


type _Groups = list[list[list[RingPhase]]]  # by barrier group, ring and index in the ring


def build_order_check(
    program: Program, rules: Rules, phase_states: Sequence[str], links: Links, vehicle_links: Links
) -> OrderCheck | None:
    """Return the check that applies, or None if the order is free or `phase_states` is unknown."""
    is_fixed = rules.phase_order == "fixed"
    if program.kind == "NEMA" and rules.barriers is None:
        return OrderCheck(_list_ring_phases(program, is_fixed), vehicle_links)
    if not phase_states or (rules.barriers is None and not is_fixed):
        return None
    numbers = rules.barriers or (_sort_phase_numbers(program, phase_states, vehicle_links),)
    groups = [
        [RingPhase(phase_states[n], is_fixed) for n in group if 0 <= n < len(phase_states)]
        for group in numbers
    ]
    return OrderCheck([[ring] for ring in groups if ring], links)


def _sort_phase_numbers(
    program: Program, phase_states: Sequence[str], vehicle_links: Links
) -> list[int]:
    """Return the phase numbers in the program's order, which `next` can make differ from theirs."""
    indices = [0]
    for _ in program.stages:
        indices.append(get_successors(program.stages, indices[-1])[0])
    cycle = list(dict.fromkeys(indices))
    if cycle == sorted(cycle):
        return list(range(len(phase_states)))
    states = [program.stages[index].state for index in (*cycle, *range(len(program.stages)))]
    greens = [select_links(state, GREEN) & vehicle_links for state in states]

    def find_position(number: int) -> int:
        if (state := phase_states[number]) in states:
            return states.index(state)
        return greens.index(select_links(state, GREEN) & vehicle_links)

    return sorted(range(len(phase_states)), key=find_position)


def _list_ring_phases(program: Program, is_fixed: bool) -> _Groups:
    recalls, groups = nema.read_recalls(program), []
    for rings in nema.read_barrier_groups(program):
        longest = max(rings, key=len)
        # A ring that only repeats phases of the other one adds nothing to the order.
        is_redundant = all(stage in longest for ring in rings for stage in ring)
        groups.append(
            [
                [RingPhase(stage.state, is_fixed or stage.name in recalls) for stage in ring]
                for ring in ([longest] if is_redundant else rings)
            ]
        )
    return groups


class OrderCheck:
    """Serves groups in turn, moves each ring forward within one, and skips no required phase."""

    def __init__(self, groups: _Groups, required_links: Links) -> None:
        """A phase counts as reached when those of its greens that are in `required_links` show."""
        self._groups, self._required_links = groups, required_links
        self._states = {
            _Position(group_index, indices): merge_states(
                ring[index].state for ring, index in zip(rings, indices, strict=True)
            )
            for group_index, rings in enumerate(groups)
            for indices in product(*(range(len(ring)) for ring in rings))
        }
        self._successors = {source: self._find_successors(source) for source in self._states}
        self._explanations: set[_Explanation] = set()

    def is_violated(self, old: str, new: str) -> bool:
        """Record that `new` follows `old`. Tracking begins at the first state that is a phase."""
        change, was_tracking = compare_states(old, new), bool(self._explanations)
        reached = {position for position in self._states if self._is_shown(position, new)}
        explanations = set()
        for source, started in self._explanations:
            # Within one change, a link that has started does not end again.
            if started.isdisjoint(change.downgraded):
                started |= change.upgraded
                started_state = keep_links(new, started)
                for target in self._successors[source]:
                    if is_substate(started_state, self._states[target]):
                        explanations.add(_Explanation(source, started))
                        if target in reached:
                            explanations.add(_Explanation(target, frozenset()))
        self._explanations = explanations or {_Explanation(p, frozenset()) for p in reached}
        return was_tracking and not explanations

    def _is_shown(self, position: _Position, state: str) -> bool:
        phase_state = self._states[position]
        required_state = keep_links(phase_state, self._required_links)
        return is_substate(required_state, state) and is_substate(state, phase_state)

    def _find_successors(self, source: _Position) -> list[_Position]:
        """Return `source` and each position that may directly follow it."""

        def is_skippable(phase: RingPhase) -> bool:
            # A phase that starts no green cannot be told from the change that follows `source`.
            return not phase.is_required or is_substate(
                keep_links(phase.state, self._required_links), self._states[source]
            )

        return list(self._iterate_moves(source, is_skippable))

    def _iterate_moves(
        self, source: _Position, is_skippable: Callable[[RingPhase], bool]
    ) -> Iterator[_Position]:
        rings = list(zip(self._groups[source.group_index], source.ring_indices, strict=True))
        next_index = (source.group_index + 1) % len(self._groups)
        may_cross = all(all(map(is_skippable, ring[index + 1 :])) for ring, index in rings)
        for target in self._states:
            if target.group_index == source.group_index and all(
                index <= end and all(map(is_skippable, ring[index + 1 : end]))
                for (ring, index), end in zip(rings, target.ring_indices, strict=True)
            ):
                yield target
            elif target.group_index == next_index and may_cross:
                entered = zip(self._groups[next_index], target.ring_indices, strict=True)
                if all(all(map(is_skippable, ring[:end])) for ring, end in entered):
                    yield target
