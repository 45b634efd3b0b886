"""Random signal programs for the crossroads with pedestrian crossings.

Links 0-2 come from the north, 3-5 from the east, 6-8 from the south and 9-11 from the west (right,
through, left). Links 12, 13 and 14 cross the north, east and south arms; 15 and 16 the west arm.
"""

from itertools import permutations

from crossroads import format_program, write_scenario

LINK_COUNT = 17
NORTH, EAST, SOUTH, WEST = 0, 3, 6, 9  # the first link of each approach
# The crossings that each approach's right turn yields to.
PARALLEL_CROSSINGS = {NORTH: (15, 16), EAST: (12,), SOUTH: (13,), WEST: (14,)}
CROSSINGS = range(12, LINK_COUNT)
NEMA_THROUGHS = {2: EAST, 6: WEST, 4: NORTH, 8: SOUTH}
NEMA_LEFTS = {5: EAST, 1: WEST, 7: NORTH, 3: SOUTH}


def write_junction(directory):
    """Build the network, with no traffic, and return the path of its configuration."""
    options = "--sidewalks.guess --sidewalks.guess.min-speed 0 --sidewalks.guess.max-speed 20"
    options += " --crossings.guess --crossings.guess.speed-threshold 20"
    return write_scenario(directory, "", "", {"end": 3600}, netconvert=options.split())


def format_nema_program(phases, rings, **parameters):
    """`phases` maps each number to its state and attributes. Each ring lists four numbers."""

    def get_barrier(end):
        return ",".join(str(next(n for n in reversed(ring[:end]) if n)) for ring in rings)

    parameters |= {f"ring{i}": ",".join(map(str, ring)) for i, ring in enumerate(rings, 1)}
    parameters |= {"barrier2Phases": get_barrier(2), "barrierPhases": get_barrier(4)}
    stages = [(state, 90, f'name="{n}" vehext="2"', times) for n, (state, times) in phases.items()]
    elements = "".join(f'<param key="{k}" value="{v}"/>' for k, v in parameters.items())
    return format_program(stages, "NEMA", parameters=elements)


def draw_seconds(rng, low_s, high_s):
    """Return a duration in tenths of a second."""
    return round(rng.uniform(low_s, high_s), 1)


def generate_program(rng, kind):
    """Return a `tlLogic` element. `kind` is "static", "actuated", "next" or "NEMA"."""
    if kind == "NEMA":
        return _generate_nema_program(rng)
    phases = [*_generate_phases(rng, NORTH, SOUTH), *_generate_phases(rng, EAST, WEST)]
    transitions = [(index, (index + 1) % len(phases)) for index in range(len(phases))]
    if kind == "next":
        others = [
            (source, target)
            for source, target in permutations(range(len(phases)), 2)
            if (source, target) not in transitions and "G" not in phases[source][0][CROSSINGS[0] :]
        ]
        transitions += rng.sample(others, min(len(others), rng.randint(1, 3)))
    has_red_amber, keeps_turns_green = rng.random() < 0.3, rng.random() < 0.3
    stages, successors, phase_indices, last_indices = [], [], {}, []
    for index, (state, duration_s) in enumerate(phases):
        phase_indices[index] = len(stages)
        is_variable = kind != "static" and duration_s > 10 and rng.random() < 0.8
        limits = f'minDur="{draw_seconds(rng, 4, duration_s)}" maxDur="50"' if is_variable else ""
        stages.append((state, duration_s, limits))
        successors.append([])
        for target in (target for source, target in transitions if source == index):
            previous = phase_indices[index]
            for stage in _generate_change(
                rng, state, phases[target][0], has_red_amber, keeps_turns_green
            ):
                successors[previous].append(len(stages))
                previous = len(stages)
                stages.append(stage)
                successors.append([])
            last_indices.append((previous, target))
    for previous, target in last_indices:
        successors[previous].append(phase_indices[target])
    if kind == "next":
        stages = [
            (*stage, f'next="{" ".join(map(str, indices))}"')
            for stage, indices in zip(stages, successors, strict=True)
        ]
    return format_program(stages, "static" if kind == "static" else "actuated")


def _build_state(approaches, crossings=()):
    """`approaches` maps an approach's first link to its three letters."""
    letters = ["G" if link in crossings else "r" for link in range(LINK_COUNT)]
    for link, approach_letters in approaches.items():
        letters[link : link + 3] = approach_letters
    return "".join(letters)


def _generate_phases(rng, first, second):
    """Return the steady states of two opposite approaches, each with its duration."""

    def generate_turn_phase():
        approaches = rng.choice([{first: "gGG"}, {second: "gGG"}, {first: "rrG", second: "rrG"}])
        return _build_state(approaches), draw_seconds(rng, 3, 14)

    has_lead, has_lag = rng.random() < 0.4, rng.random() < 0.4
    throughs = dict.fromkeys((first, second), "gGg" if rng.random() < 0.8 else "gGr")
    crossings = PARALLEL_CROSSINGS[first] + PARALLEL_CROSSINGS[second]
    crossings = crossings if rng.random() < 0.7 else ()
    phases = [generate_turn_phase()] if has_lead else []
    if crossings and rng.random() < 0.5:  # a leading pedestrian interval
        phases.append((_build_state({}, crossings), draw_seconds(rng, 2, 7)))
    elif rng.random() < 0.3:  # a staggered start
        phases.append((_build_state({first: throughs[first]}), draw_seconds(rng, 1, 4)))
    phases.append((_build_state(throughs, crossings), draw_seconds(rng, 5, 25)))
    if crossings:  # the pedestrian clearance
        phases.append((_build_state(throughs), draw_seconds(rng, 1, 12)))
    return [*phases, generate_turn_phase()] if has_lag else phases


def _generate_change(rng, old, new, has_red_amber, keeps_turns_green):
    """Return the stages between two steady states.

    With `keeps_turns_green`, as in netconvert's programs, a turn has no yellow between two greens.
    """

    def build_stage(ending_letter, starting_letter):
        letters = []
        for link, (before, after) in enumerate(zip(old, new, strict=True)):
            is_interrupted = {before, after} == {"G", "g"} and not keeps_turns_green
            if before == "r":
                letters.append("r" if after == "r" or link in CROSSINGS else starting_letter)
            elif after == "r":
                letters.append("r" if link in CROSSINGS else ending_letter)
            else:
                letters.append(ending_letter if is_interrupted else before)
        return "".join(letters)

    stages = []
    if "y" in (yellow := build_stage("y", "r")):
        stages.append((yellow, draw_seconds(rng, 3, 5.5)))
        if rng.random() < 0.7:
            stages.append((build_stage("r", "r"), draw_seconds(rng, 0.5, 4)))
    if has_red_amber and "u" in (red_amber := build_stage("r", "u")):
        stages.append((red_amber, draw_seconds(rng, 1, 2)))
    return stages


def _generate_nema_program(rng):
    rings = [[], []]
    states = {}
    for pairs in (((1, 2), (5, 6)), ((3, 4), (7, 8))):
        has_walks, is_permissive = rng.random() < 0.5, rng.random() < 0.7
        for ring, (left, through) in zip(rings, pairs, strict=True):
            approach = NEMA_THROUGHS[through]
            states[through] = _build_state(
                {approach: "gGg" if is_permissive else "gGr"},
                PARALLEL_CROSSINGS[approach] if has_walks else (),
            )
            if is_permissive and rng.random() < 0.3:
                ring += [0, through]
            else:
                states[left] = _build_state({NEMA_LEFTS[left]: "rrG"})
                ring += [left, through] if rng.random() < 0.7 else [through, left]
    phases = {}
    for number, state in sorted(states.items()):
        times = f'minDur="{draw_seconds(rng, 5, 12)}" maxDur="{draw_seconds(rng, 25, 50)}" '
        times += f'yellow="{draw_seconds(rng, 3, 5)}" red="{draw_seconds(rng, 0, 3)}"'
        phases[number] = state, times
    recalls = ",".join(map(str, rng.sample(sorted(states), 2)))
    return format_nema_program(phases, rings, **rng.choice([{}, {"minRecall": recalls}]))
