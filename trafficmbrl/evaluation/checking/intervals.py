"""Finds implausible yellows, all-reds and pedestrian clearances."""

from collections import defaultdict
from collections.abc import Iterator

from trafficmbrl.signals.intergreens import WALKING_SPEED
from trafficmbrl.signals.region import Movement, Region
from trafficmbrl.signals.rules import SignalRules

MIN_YELLOW_S, MAX_YELLOW_S, MAX_ALL_RED_S = 3, 6, 10
_MAX_SHORT_YELLOW_SPEED = 8.4  # up to 30 km/h, as for cyclists, a yellow of 2 s is usual
_MAX_CLEARANCE_MARGIN_S = 30  # beyond the time to cross


def find_implausible_intervals(region: Region, rules: SignalRules) -> Iterator[str]:
    """Yield one sentence for each implausible value, with its links and the setting for it."""
    links_by_problem: dict[tuple[str, str], set[int]] = defaultdict(set)
    for movement, limits in zip(region.movements, rules.movements, strict=True):
        if limits["served_by"]:
            lane_speed = 0 if movement.is_crossing else region.lanes[movement.lane].speed_limit
            for key in _check_movement(movement, lane_speed, float(limits["clearance_s"])):
                links_by_problem[key].update(movement.links)
    for (problem, setting), links in links_by_problem.items():
        link_list = ", ".join(map(str, sorted(links)))
        yield f"{problem} (link{'s' * (len(links) > 1)} {link_list}). Set {setting} to override it."


def _check_movement(
    movement: Movement, lane_speed: float, clearance_s: float
) -> Iterator[tuple[str, str]]:
    """Yield each problem of `movement`, with the name of the setting that overrides the value."""
    if movement.is_walked:
        crossing_s = movement.length_m / WALKING_SPEED
        is_short = clearance_s < crossing_s / 2
        if is_short or clearance_s > crossing_s + _MAX_CLEARANCE_MARGIN_S:
            problem = f"a pedestrian clearance of {clearance_s:g} s is implausibly "
            problem += f"{'short' if is_short else 'long'} for a crossing of {crossing_s:.0f} s"
            yield problem, "pedestrian_clearance_s"
        return
    is_short = movement.yellow_s < MIN_YELLOW_S and lane_speed > _MAX_SHORT_YELLOW_SPEED
    if is_short or movement.yellow_s > MAX_YELLOW_S:
        length = "short" if is_short else "long"
        yield f"a yellow of {movement.yellow_s:g} s is implausibly {length}", "yellow_s"
    if (all_red_s := clearance_s - movement.yellow_s) > MAX_ALL_RED_S:
        yield f"an all-red of {all_red_s:g} s is implausibly long", "all_red_s"
