"""Replays a static or actuated program at its shortest durations, along every `next` branch."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from math import inf

from trafficmbrl.scenario.network import Stage
from trafficmbrl.sumo.measuring.audit import kinds
from trafficmbrl.sumo.measuring.audit.geometry import Geometry
from trafficmbrl.sumo.measuring.audit.intervals import Interval, IntervalMeter
from trafficmbrl.sumo.measuring.audit.states import Links, compare_states


def get_shortest_duration_s(stage: Stage) -> float:
    """Return the least time for which the program shows `stage`."""
    return min(stage.duration_s, stage.min_duration_s or inf)


def get_successors(stages: Sequence[Stage], index: int) -> list[int]:
    """Return the indices of the stages that may follow `stages[index]`."""
    return [i for i in stages[index].next if i >= 0] or [(index + 1) % len(stages)]


def list_transitions(stages: Sequence[Stage]) -> list[tuple[int, int]]:
    """Return each pair of stage indices between which the state changes."""
    return [
        (source, target)
        for source in range(len(stages))
        for target in get_successors(stages, source)
        if stages[source].state != stages[target].state
    ]


def measure_program(
    stages: Sequence[Stage], geometry: Geometry, concurrent: Mapping[int, Links]
) -> Iterator[Interval]:
    """Yield intervals of the program, with the shortest instance of each among them.

    `concurrent` gives, for each link, the links that the plan ever shows green with it.
    """
    for source, target in list_transitions(stages):
        ended = compare_states(stages[source].state, stages[target].state).ended & concurrent.keys()
        next_green_s = _measure_time_to_next_green(stages, source, target)
        yield from (Interval(kinds.SHORT_CLEARANCE, (link,), next_green_s) for link in ended)
        for now_s, meter, state in _iterate_changes(stages, geometry, source, target):
            # A later branch shortens a clearance only if it starts a link that must wait for it.
            if now_s < next_green_s and (started := compare_states(meter.state, state).started):
                links = (link for link in ended if not started <= concurrent[link])
                yield from (Interval(kinds.SHORT_CLEARANCE, (link,), now_s) for link in links)
            yield from meter.measure_change(state, now_s)


def _measure_time_to_next_green(stages: Sequence[Stage], source: int, target: int) -> float:
    """Follow first successors from a transition until any link starts or gains protection."""
    elapsed_s = 0.0
    for _ in stages:
        if compare_states(stages[source].state, stages[target].state).upgraded:
            break
        elapsed_s += get_shortest_duration_s(stages[target])
        source, target = target, get_successors(stages, target)[0]
    return elapsed_s


def _iterate_changes(
    stages: Sequence[Stage], geometry: Geometry, source: int, target: int
) -> Iterator[tuple[float, IntervalMeter, str]]:
    """Run Dijkstra's search from one transition, and yield each other at its earliest time.

    The caller advances the yielded meter, which has the history of that path, to the yielded state.
    """
    tie_breaker = count()
    queue = [(0.0, next(tie_breaker), target, IntervalMeter(geometry, stages[source].state))]
    expanded: set[int] = set()
    while queue:
        now_s, _, index, meter = heapq.heappop(queue)
        yield now_s, meter, stages[index].state
        if index not in expanded:
            expanded.add(index)
            end_s = now_s + get_shortest_duration_s(stages[index])
            for branch, successor in enumerate(get_successors(stages, index)):
                branch_meter = meter.copy() if branch else meter
                heapq.heappush(queue, (end_s, next(tie_breaker), successor, branch_meter))
