"""Scales the flows that calibrators enforce, which SUMO's `scale` option doesn't change."""

import copy
import xml.etree.ElementTree as ET
from itertools import pairwise

from sumolib.miscutils import parseTime

from trafficmbrl.scenario.calibrator_flows import scale_flow
from trafficmbrl.transfer.shifts.draft import Draft


def scale_calibrator_flows(draft: Draft, factor: float, window_s: tuple[float, float]) -> bool:
    """Multiply the target flows within `window_s` by `factor`. Return whether there were any."""
    is_changed = False
    for parent in draft.get_calibrator_definitions():
        flows = parent.findall("flow")
        # An interval with no end lasts until the next one begins.
        bounds_s = [*(parseTime(flow.get("begin", "0")) for flow in flows), draft.end_s]
        for flow, (begin_s, next_begin_s) in zip(flows, pairwise(bounds_s), strict=True):
            end_s = parseTime(flow.attrib["end"]) if "end" in flow.attrib else next_begin_s
            if "vehsPerHour" in flow.attrib and max(begin_s, window_s[0]) < min(end_s, window_s[1]):
                index = list(parent).index(flow)
                parent[index : index + 1] = _split_flow(flow, begin_s, end_s, factor, window_s)
                is_changed = True
    return is_changed


def _split_flow(
    flow: ET.Element, begin_s: float, end_s: float, factor: float, window_s: tuple[float, float]
) -> list[ET.Element]:
    """Split `flow` at the bounds of `window_s`, and scale the part between them."""
    parts = []
    inner_bounds_s = (bound_s for bound_s in window_s if begin_s < bound_s < end_s)
    for part_begin_s, part_end_s in pairwise([begin_s, *inner_bounds_s, end_s]):
        part = copy.deepcopy(flow)
        part.attrib |= {"begin": str(part_begin_s), "end": str(part_end_s)}
        if window_s[0] <= part_begin_s < window_s[1]:
            scale_flow(part, factor)
        parts.append(part)
    return parts
