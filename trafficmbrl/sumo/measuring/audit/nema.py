"""The ring-and-barrier structure of a NEMA program."""

from collections.abc import Iterator
from itertools import product

from trafficmbrl.scenario.network import Program, Stage
from trafficmbrl.sumo.measuring.audit.states import merge_states

type BarrierGroup = list[list[Stage]]  # for each ring, its phases between two barriers


def read_barrier_groups(program: Program) -> list[BarrierGroup]:
    """Return the groups in the order in which they run, without empty rings or groups."""
    stages = {stage.name: stage for stage in program.stages}
    second_key = (
        "barrier2Phases" if program.parameters.get("barrier2Phases") else "coordinatePhases"
    )
    barriers = _read_names(program, "barrierPhases"), _read_names(program, second_key)
    groups: list[BarrierGroup] = [[], []]
    for ring_index, key in enumerate(("ring1", "ring2")):
        ring = _read_names(program, key)
        first, second = (ring.index(barrier[ring_index]) + 1 for barrier in barriers)
        rotated, split = ring[first:] + ring[:first], (second - first) % len(ring)
        for group, names in zip(groups, (rotated[:split], rotated[split:]), strict=True):
            if phases := [stages[name] for name in names if name in stages]:
                group.append(phases)
    return [group for group in groups if group]


def read_recalls(program: Program) -> set[str]:
    """Return the names of the phases that the program explicitly puts on recall."""
    return {*_read_names(program, "minRecall"), *_read_names(program, "maxRecall")}


def iterate_states(program: Program) -> Iterator[str]:
    """Yield the state of each phase, and of each pair of phases that may run concurrently."""
    yield from (stage.state for stage in program.stages)
    for group in read_barrier_groups(program):
        yield from (merge_states(stage.state for stage in pair) for pair in product(*group))


def _read_names(program: Program, key: str) -> list[str]:
    return program.parameters.get(key, "").replace(",", " ").split()
