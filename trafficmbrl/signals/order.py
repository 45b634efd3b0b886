"""Determine which phase may follow which, under rings, barriers or a fixed order."""

import numpy as np

from trafficmbrl.errors import InputError
from trafficmbrl.settings import Rules
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.rings import forbid_skipping_recalls

type RingPosition = tuple[int, tuple[int, ...]]  # a side of the barriers, and a rank in each ring


def compute_allowed_switches(region: Region, rules: Rules) -> np.ndarray:
    """Return [P, P]: whether each phase may follow each other. Staying is always allowed."""
    positions = _get_ring_positions(region, rules)
    side = np.array([side for side, _ in positions])
    crosses = side == (side[:, None] + 1) % (side.max() + 1)
    advances = np.array(
        [[old != new and _is_at_or_after(new, old) for new in positions] for old in positions]
    )
    stays = np.eye(len(positions), dtype=bool)
    if rules.phase_order == "free":
        allowed = stays | advances | crosses
        return (
            allowed if rules.barriers else forbid_skipping_recalls(region.phases, allowed, advances)
        )
    skips = advances @ advances
    is_last, is_first = ~advances.any(axis=1), ~advances.any(axis=0)
    return stays | (advances & ~skips) | (crosses & np.reshape(is_last, (-1, 1)) & is_first)


def _is_at_or_after(new: RingPosition, old: RingPosition) -> bool:
    return new[0] == old[0] and all(a >= b for a, b in zip(new[1], old[1], strict=False))


def _get_ring_positions(region: Region, rules: Rules) -> list[RingPosition]:
    """Return each phase's position, from `rules.barriers` or else from the program."""
    if rules.barriers is None:
        sides = sorted({phase.side or 0 for phase in region.phases})
        cycle = sorted(range(len(region.phases)), key=lambda i: region.phases[i].cycle_position)
        return [
            (sides.index(phase.side or 0), phase.ranks or (cycle.index(index),))
            for index, phase in enumerate(region.phases)
        ]
    groups = [group for group in rules.barriers if group]
    positions = {
        p: (side, (rank,)) for side, group in enumerate(groups) for rank, p in enumerate(group)
    }
    listed_phases = sorted(phase for group in groups for phase in group)
    if listed_phases != list(range(len(region.phases))) or len(groups) < 2:
        raise InputError(
            f"signal {region.signal}: barriers must split its phases, 0 to "
            f"{len(region.phases) - 1}, into two or more groups that list each phase once. "
            "`trafficmbrl check` shows the phases."
        )
    return [positions[phase] for phase in listed_phases]
