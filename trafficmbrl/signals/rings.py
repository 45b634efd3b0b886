"""Express the `maxDur` and the recalls of a NEMA program as limits on phase switches."""

import math
from collections.abc import Sequence
from itertools import permutations, product
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from trafficmbrl.backend.jit import define_record, kernel
from trafficmbrl.signals.plan import Phase

_TOLERANCE_S = 1e-3

# Limits on how long a NEMA ring's phase has been green, for a switch to be legal.
RING = define_record(
    earliest_s="f4",
    latest_s="f4",  # while another phase is called
    advances="i1",  # the switch ends that phase
    has_recall="i1",  # a phase that isn't showing is always called
)


def forbid_skipping_recalls(
    phases: Sequence[Phase], allowed: np.ndarray, advances: np.ndarray
) -> np.ndarray:
    """Return `allowed` without the switches on which a NEMA ring skips a phase on recall."""
    if not any(ring_phase.is_on_recall for phase in phases for ring_phase in phase.ring_phases):
        return allowed
    restricted = allowed.copy()
    for (i, old), (j, new) in permutations(enumerate(phases), 2):
        if advances[i, j]:
            skipped_counts = [
                b.earlier_recall_count - a.earlier_recall_count - a.is_on_recall
                for a, b in zip(old.ring_phases, new.ring_phases, strict=False)
            ]
        else:
            skipped_counts = [ring_phase.later_recall_count for ring_phase in old.ring_phases]
            skipped_counts += [ring_phase.earlier_recall_count for ring_phase in new.ring_phases]
        restricted[i, j] &= max(skipped_counts) <= 0
    # NEMA phases with the same state are one phase here, so a ring may have to pass over one.
    return restricted if connected_components(restricted, connection="strong")[0] == 1 else allowed


def build_ring_limits(
    phases: Sequence[Phase], switches: np.ndarray, held_s: np.ndarray, interval_s: float
) -> np.ndarray:
    """Return [P, P, 2] RING: each NEMA phase's `maxDur` and recalls, as limits on the switches."""
    rings = np.zeros((*switches.shape, 2), RING)
    rings["latest_s"] = math.inf
    recalled = {
        ring_phase
        for phase in phases
        for ring_phase in phase.ring_phases
        if ring_phase.is_on_recall
    }
    for old, new in product(range(len(phases)), repeat=2) if phases[0].ring_phases else ():
        limits = rings[old, new]
        limits["advances"] = old != new
        limits["has_recall"] = not recalled.issubset(phases[old].ring_phases)
        for limit, ring_phase in zip(limits, phases[old].ring_phases, strict=False):
            max_green_s = ring_phase.max_green_s or math.inf
            limit["advances"] = ring_phase not in phases[new].ring_phases
            if limit["advances"]:
                limit["earliest_s"] = max_green_s if ring_phase.is_on_max_recall else 0
            elif (
                old == new or not ring_phase.is_last
            ):  # the last waits at the barrier for the other ring
                option_duration_s = (
                    interval_s if old == new else switches[old, new]["option_duration_s"]
                )
                limit["latest_s"] = max_green_s - option_duration_s - held_s[new].max()
    return rings


@kernel
def are_rings_limited(rules: Any, clock: Any, is_called: bool) -> bool:
    """Return whether `maxDur` applies: another phase is called, and no recall holds this one."""
    can_switch = False
    for phase in range(rules.signals[clock.region].phases):
        if phase != clock.phase and rules.switches[clock.region, clock.phase, phase].allowed:
            can_switch |= keeps_ring_limits(rules, clock, phase, False)
    has_recall = rules.rings[clock.region, clock.phase, clock.phase, 0].has_recall != 0
    return can_switch and (is_called or has_recall)


@kernel
def keeps_ring_limits(rules: Any, clock: Any, phase: int, is_limited: bool) -> bool:
    """Return whether going to `phase` keeps each recall, and each `maxDur` if `is_limited`."""
    is_legal = True
    for ring in range(2):
        limit = rules.rings[clock.region, clock.phase, phase, ring]
        green_s = clock.now_s - (clock.ring2_at_s if ring else clock.ring1_at_s)
        is_legal &= green_s > limit.earliest_s - _TOLERANCE_S
        is_legal &= green_s < limit.latest_s + _TOLERANCE_S or not is_limited
    return is_legal
