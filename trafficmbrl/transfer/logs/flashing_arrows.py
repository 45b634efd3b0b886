"""Matches a log's flashing yellow arrows to the left-turn lanes that the table gives none."""

from collections.abc import Sequence

import numpy as np

from trafficmbrl.transfer.logs.detectors import Detector
from trafficmbrl.transfer.logs.events import Events
from trafficmbrl.transfer.logs.excerpts import Excerpt
from trafficmbrl.transfer.logs.signal_groups import SignalGroup

_LEFT_TURN_PHASES = 1, 3, 5, 7  # in NEMA's numbering


def assign_flashing_arrows(
    events: Events, detectors: Sequence[Detector]
) -> tuple[list[Detector], list[str]]:
    """Return one signal's `detectors` with the matched arrows, and a note for each match."""
    excerpt = Excerpt(events, np.inf)
    phases = {detector.protected for detector in detectors if not detector.permissive}
    arrows: dict[SignalGroup | None, SignalGroup] = {
        phase: arrow
        for phase in (SignalGroup("phase", number) for number in _LEFT_TURN_PHASES)
        if phase in phases and (arrow := _find_arrow(excerpt, phase.number))
    }
    assigned = [
        detector._replace(permissive=detector.permissive or arrows.get(detector.protected))
        for detector in detectors
    ]
    return assigned, [f"took {arrow} for the lanes of phase {key}" for key, arrow in arrows.items()]


def _find_arrow(excerpt: Excerpt, phase_number: int) -> SignalGroup | None:
    """Return the arrow that mostly flashes during the opposing through phase, `phase_number` + 1.

    The enumerations number the arrows of phases 1, 3, 5 and 7 from 1 to 4. The phase's own number
    is tried too, since the opposing green tells the two numberings apart.
    """
    opposing_greens = excerpt.get_greens(SignalGroup("phase", phase_number + 1))
    for number in ((phase_number + 1) // 2, phase_number):
        begins_s, ends_s = excerpt.get_greens(arrow := SignalGroup("FYA", number))
        if 2 * opposing_greens.contains((begins_s + ends_s) / 2).sum() > len(begins_s):
            return arrow
    return None
