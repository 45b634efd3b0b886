"""Extract from a signal's program its green phases, and each link's yellow and clearance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby, product, takewhile

from trafficmbrl.scenario.network import Program, Signal, Stage
from trafficmbrl.settings import Rules

DEFAULT_YELLOW_S = 3.0
# A green stage shorter than this may be a step between two phases.
FULL_STAGE_S = 5.0
_METERING_FRACTION = 0.4
GREEN, YELLOW, CHANGING, STOP_LETTERS = "Gg", "yY", "yYu", "ryYu"
_PRECEDENCE = "rusoOgG"


@dataclass(frozen=True)
class RingPhase:
    """One NEMA phase, and its position in its ring between two barriers."""

    name: str
    max_green_s: float | None
    is_on_recall: bool
    is_on_max_recall: bool
    earlier_recall_count: int
    later_recall_count: int
    is_last: bool


@dataclass(frozen=True)
class Phase:
    """A set of links that are green together, as a SUMO state string."""

    state: str
    min_green_s: float = 0  # the program's minDur
    side: int | None = None  # of the barrier
    ranks: tuple[int, ...] = ()  # its position in each ring
    # Runs of format version 1 may lack these three, and are still of the same phases.
    planned_s: float = field(default=0, compare=False)  # its duration in the program
    cycle_position: int = field(default=0, compare=False)  # orders phases as `next` runs them
    ring_phases: tuple[RingPhase, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class PhaseSet:
    """A signal's green phases, with the change intervals of its links."""

    phases: tuple[Phase, ...]
    yellow_s: tuple[float, ...]  # by link index
    clearance_s: tuple[float, ...]  # from the end of green to a conflicting green


def extract_phase_set(signal: Signal) -> PhaseSet:
    """Return the phases and intervals of the active program.

    A program that is scheduled later adds its longer intervals, and any greens that are missing.
    """
    crossings = {link.index for link in signal.links if link.crossing}
    phase_set = _extract_program_phase_set(signal.program, crossings)
    for _, program in signal.schedule.switches:
        scheduled = _extract_program_phase_set(program, crossings)
        served = [get_green_links(phase.state) for phase in phase_set.phases]
        phase_set = PhaseSet(
            (
                *phase_set.phases,
                *(p for p in scheduled.phases if get_green_links(p.state).difference(*served)),
            ),
            tuple(map(max, phase_set.yellow_s, scheduled.yellow_s, strict=False)),
            tuple(map(max, phase_set.clearance_s, scheduled.clearance_s, strict=False)),
        )
    return phase_set


def get_programs(signal: Signal) -> list[Program]:
    """Return the active program, and then those that the timetable will switch to."""
    return [signal.program, *(program for _, program in signal.schedule.switches)]


def override_intervals(phase_set: PhaseSet, signal: Signal, rules: Rules) -> PhaseSet:
    """Return `phase_set` with the yellows and clearances that `rules` override."""
    crossings = {link.index for link in signal.links if link.crossing}
    yellows_s, clearances_s = list(phase_set.yellow_s), list(phase_set.clearance_s)
    for link, (yellow_s, clearance_s) in enumerate(zip(yellows_s, clearances_s, strict=True)):
        if link in crossings:
            clearances_s[link] = rules.pedestrian_clearance_s or clearance_s
            yellows_s[link] = min(yellow_s, clearances_s[link])
        elif rules.yellow_s or rules.all_red_s is not None:
            all_red_s = clearance_s - yellow_s if rules.all_red_s is None else rules.all_red_s
            yellows_s[link] = rules.yellow_s or yellow_s
            clearances_s[link] = yellows_s[link] + all_red_s
    return PhaseSet(phase_set.phases, tuple(yellows_s), tuple(clearances_s))


def _extract_program_phase_set(program: Program, crossings: set[int]) -> PhaseSet:
    if program.kind == "NEMA":
        phases, changes = _build_nema_phases(program), _get_nema_change_intervals(program.stages)
    else:
        stages = _merge_repeated_stages(program.stages)
        phases = _locate_phases(_find_green_phases(stages, crossings), program.stages, crossings)
        cycles = _list_cycles(program.stages)
        changes = [
            _measure_change_intervals(i, cycles, i in crossings)
            for i in range(len(stages[0].state))
        ]
        if len(phases) == 1 and (red_stage := _find_metering_red(stages)):
            phases.append(Phase(red_stage.state))
            changes = [(yellow_s, yellow_s) for yellow_s, _ in changes]
    yellows = [
        yellow_s or (0 if index in crossings else DEFAULT_YELLOW_S)
        for index, (yellow_s, _) in enumerate(changes)
    ]
    has_yellow = any(yellow_s for yellow_s, _ in changes)
    # If the program has no yellow, a red between its greens is an all-red after the default yellow.
    clearances = [
        max(
            applied_yellow_s,
            clearance_s + (0 if has_yellow else applied_yellow_s),
            0 if applied_yellow_s else DEFAULT_YELLOW_S,
        )
        for applied_yellow_s, (_, clearance_s) in zip(yellows, changes, strict=True)
    ]
    return PhaseSet(tuple(phases), tuple(yellows), tuple(clearances))


@lru_cache(maxsize=4096)
def get_green_links(state: str) -> frozenset[int]:
    """Return the indices of the links that are green in `state`."""
    return frozenset(index for index, colour in enumerate(state) if colour in GREEN)


def get_released_links(before: str, after: str) -> frozenset[int]:
    """Return the links that turn green, or from permitted to protected."""
    return frozenset(
        i for i in get_green_links(after) if before[i] != "G" and before[i] != after[i]
    )


def is_covering_state(phase: str, state: str) -> bool:
    """Return whether `phase` has every green and every protection that `state` has."""
    return not get_released_links(phase, state)


def _merge_repeated_stages(stages: tuple[Stage, ...]) -> list[Stage]:
    """Merge consecutive stages that show the same state."""
    merged = []
    for state, group in groupby(stages, key=lambda stage: stage.state):
        repeats = list(group)
        minimums = [stage.min_duration_s for stage in repeats if stage.min_duration_s]
        merged.append(Stage(state, sum(s.duration_s for s in repeats), max(minimums, default=None)))
    return merged


def get_successors(stages: Sequence[Stage], index: int) -> list[int]:
    """Return the indices of the stages that may follow stage `index`."""
    return [i for i in stages[index].next if i >= 0] or [(index + 1) % len(stages)]


def _locate_phases(
    phases: list[Phase], stages: tuple[Stage, ...], crossings: set[int]
) -> list[Phase]:
    """Return `phases` with their durations in the program, and their positions in its cycle."""
    order = [0]
    while (successor := get_successors(stages, order[-1])[0]) not in order:
        order.append(successor)
    is_reordered = order != sorted(order)
    cycle = _merge_repeated_stages(
        tuple(stages[index] for index in order)
    ) + _merge_repeated_stages(stages)
    located = []
    for phase in phases:
        # A phase that is no stage is a stage without its walks, or without its yellows.
        exact = (i for i, stage in enumerate(cycle) if stage.state == phase.state)
        vehicle_links = get_green_links(phase.state) - crossings
        similar = (
            i
            for i, stage in enumerate(cycle)
            if get_green_links(stage.state) - crossings == vehicle_links
        )
        position = next(exact, None)
        position = next(similar) if position is None else position
        planned_s = cycle[position].duration_s
        located.append(replace(phase, planned_s=planned_s, cycle_position=position * is_reordered))
    return located


def _list_cycles(stages: tuple[Stage, ...]) -> list[list[Stage]]:
    """Return, for each stage and each successor, that stage and the full cycle that follows."""

    cycles = []
    for start in range(len(stages)):
        for second in get_successors(stages, start):
            order = [second]
            while len(order) < len(stages):
                order.append(get_successors(stages, order[-1])[0])
            cycles.append(
                [stages[start], *_merge_repeated_stages(tuple(stages[index] for index in order))]
            )
    return cycles


def is_steady(stage: Stage) -> bool:
    """Return whether `stage` has a green, and no yellow or red-and-amber."""
    return bool(get_green_links(stage.state)) and not set(stage.state) & set(CHANGING)


def _find_green_phases(stages: list[Stage], crossings: set[int]) -> list[Phase]:
    """Return the distinct phases of `stages`, and for each with a walk a variant without it."""
    steady = [stage for stage in stages if is_steady(stage)]
    if not steady:  # there is no moment at which to take over
        return []
    min_green_s: dict[str, float] = {}
    for stage in steady:
        is_transitional = stage.duration_s < FULL_STAGE_S and any(
            other.state != stage.state
            and is_covering_state(other.state, stage.state)
            and get_green_links(other.state) & crossings == get_green_links(stage.state) & crossings
            for other in steady
        )
        if not is_transitional:
            previous_min_s = min_green_s.get(stage.state, 0)
            min_green_s[stage.state] = max(previous_min_s, stage.min_duration_s or 0)
    for stage in stages:  # a link that is green only while others change still needs a phase
        if get_green_links(stage.state).difference(*map(get_green_links, min_green_s)):
            min_green_s["".join("r" if c in CHANGING else c for c in stage.state)] = 0
    phases = []
    for state, seconds in min_green_s.items():
        phases.append(Phase(state, seconds))
        # Without a pedestrian call, a walk and its long clearance can be skipped.
        no_walk = "".join("r" if i in crossings else c for i, c in enumerate(state))
        if get_green_links(no_walk) and no_walk not in (
            *min_green_s,
            *(phase.state for phase in phases),
        ):
            phases.append(Phase(no_walk, seconds))
    return phases


def _find_metering_red(stages: list[Stage]) -> Stage | None:
    """Return an all-red that fills much of the cycle, and so meters traffic, as on a ramp."""
    cycle_s = sum(stage.duration_s for stage in stages)
    reds = (
        s for s in stages if set(s.state) == {"r"} and s.duration_s >= _METERING_FRACTION * cycle_s
    )
    return next(reds, None)


def _measure_change_intervals(
    link: int, cycles: list[list[Stage]], is_crossing: bool
) -> tuple[float, float]:
    """Return the yellow and clearance after a link's green, in seconds.

    If the green ends more than once in a cycle, these are the shortest.
    """
    states = {first.state for first, *_ in cycles if first.state[link] in GREEN}
    concurrent = {(i, state[i]) for state in states for i in get_green_links(state)}
    # A turn that gains protection ends a vehicle's clearance. A pedestrian is still crossing then.
    compatible = concurrent | {
        (i, c) for i, _ in concurrent for c in (GREEN if is_crossing else "g")
    }
    yellows, clearances = [], []
    for first, *cycle in cycles:
        before = first.state
        if before[link] not in GREEN or cycle[0].state[link] in GREEN:
            continue
        yellow = takewhile(lambda stage: stage.state[link] in YELLOW, cycle)
        yellows.append(sum(stage.duration_s for stage in yellow))
        elapsed_s = 0.0
        for stage in cycle:
            starting = get_released_links(before, stage.state)
            conflicts = any((i, stage.state[i]) not in compatible for i in starting)
            if conflicts or (starting and is_steady(stage) and stage.duration_s >= FULL_STAGE_S):
                break
            elapsed_s += min(stage.duration_s, stage.min_duration_s or stage.duration_s)
            before = stage.state
        # An interval that a conflicting green ended is the better evidence.
        clearances.append((not conflicts, elapsed_s))
    return min(filter(None, yellows), default=0.0), min(clearances, default=(True, 0.0))[1]


def _build_nema_phases(program: Program) -> list[Phase]:
    """Return a phase for each pair of NEMA phases, one per ring, on one side of the barrier."""
    by_name = {stage.name: stage for stage in program.stages}

    def parse_names(*keys: str) -> list[str]:
        text = next(filter(None, map(program.parameters.get, keys)))
        return [name.strip() for name in text.split(",")]

    ends = parse_names("barrier2Phases", "coordinatePhases"), parse_names("barrierPhases")
    phases: dict[str, Phase] = {}
    for side in (0, 1):
        rings = []
        for ring_index, ring in enumerate((parse_names("ring1"), parse_names("ring2"))):
            start = ring.index(ends[1 - side][ring_index]) + 1
            rotated = ring[start:] + ring[:start]
            names = rotated[: rotated.index(ends[side][ring_index]) + 1]
            rings.append([by_name[name] for name in names if name in by_name])
        ring_phases = dict(row for ring in rings for row in _describe_ring(ring, program))
        for ranks, stages in _list_concurrent_stages([ring for ring in rings if ring]):
            columns = zip(*(stage.state for stage in stages), strict=True)
            state = "".join(max(colours, key=_PRECEDENCE.find) for colours in columns)
            min_green_s = max(stage.min_duration_s or 0 for stage in stages)
            in_rings = tuple(ring_phases[stage] for stage in stages)
            phases.setdefault(state, Phase(state, min_green_s, side, ranks, ring_phases=in_rings))
    return list(phases.values())


def _describe_ring(ring: list[Stage], program: Program) -> Iterator[tuple[Stage, RingPhase]]:
    """Yield the stages of one ring between two barriers, with the recalls that `program` lists."""
    min_recalls, max_recalls = (
        program.parameters.get(key, "").replace(",", " ").split()
        for key in ("minRecall", "maxRecall")
    )
    is_on_recall = [stage.name in min_recalls + max_recalls for stage in ring]
    for rank, stage in enumerate(ring):
        yield (
            stage,
            RingPhase(
                name=stage.name,
                max_green_s=stage.max_duration_s,
                is_on_recall=is_on_recall[rank],
                is_on_max_recall=stage.name in max_recalls,
                earlier_recall_count=sum(is_on_recall[:rank]),
                later_recall_count=sum(is_on_recall[rank + 1 :]),
                is_last=rank == len(ring) - 1,
            ),
        )


def _list_concurrent_stages(
    rings: list[list[Stage]],
) -> Iterator[tuple[tuple[int, ...], list[Stage]]]:
    """Yield the stages that may run together, with their ranks. One in both rings runs alone."""
    shared = [stage for stage in rings[0] if stage in rings[1]] if len(rings) > 1 else []
    unpaired = {stage: rank for ring in rings for rank, stage in enumerate(ring)}
    for ranks in product(*(range(len(ring)) for ring in rings)) if rings else ():
        stages = [ring[rank] for ring, rank in zip(rings, ranks, strict=True)]
        if stages[0] == stages[-1] or not any(stage in shared for stage in stages):
            unpaired = {stage: rank for stage, rank in unpaired.items() if stage not in stages}
            yield ranks, stages
    yield from (((rank - 1,) * len(rings), [stage]) for stage, rank in unpaired.items())


def _get_nema_change_intervals(stages: tuple[Stage, ...]) -> list[tuple[float, float]]:
    """Return each link's yellow and clearance, in seconds."""
    changes = []
    for link in range(len(stages[0].state)):
        green_stages = [stage for stage in stages if stage.state[link] in GREEN]
        yellow_s = max([DEFAULT_YELLOW_S, *(stage.yellow_s for stage in green_stages)])
        changes.append(
            (yellow_s, yellow_s + max((stage.red_s for stage in green_stages), default=0))
        )
    return changes
