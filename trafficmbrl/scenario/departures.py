"""Reads when a scenario's vehicles and persons are due to depart, without simulating them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trafficmbrl.scenario.reading import get_option_paths
from trafficmbrl.scenario.xml_files import scan_xml

MIN_DEFAULT_DURATION_S = 3600.0  # of a scenario with no end time
_DEFAULT_FLOW_DURATION_S = 86_400.0  # SUMO's, for a flow with no end in such a scenario
_VEHICLE_TAGS = ("vehicle", "trip", "flow")
_SINGLE_TAGS = ("vehicle", "trip", "person", "container")
_FLOW_TAGS = ("flow", "personFlow", "containerFlow")
_HOURLY_RATES = ("vehsPerHour", "personsPerHour", "containersPerHour", "perHour")
_BIN_S, _MAX_BIN_COUNT = 60, 4000


class Departure(NamedTuple):
    """One departure, or a flow of departures at a constant rate. Times are simulation times."""

    begin_s: float
    end_s: float  # equals begin_s for a single departure
    expected_count: float
    is_vehicle: bool
    depends_on_begin: bool  # SUMO would move or refuse it under a later `--begin`


@dataclass(frozen=True)
class DemandProfile:
    """The expected number of departing vehicles in consecutive bins that span the scenario."""

    bin_s: float
    vehicle_counts: tuple[float, ...]  # after SUMO's `scale`
    is_seekable: bool  # a later `--begin` leaves the remaining demand unchanged


def read_departures(sumo: Any) -> list[Departure]:
    """Return the departures in the route and additional files, and in their includes.

    `sumo` must not have been stepped yet.
    """
    begin_s, end_s = sumo.simulation.getTime(), sumo.simulation.getEndTime()
    return [
        departure
        for option in ("additional-files", "route-files")
        for path in get_option_paths(sumo, option)
        for departure in _read_file(path, begin_s, end_s)
    ]


def compute_default_duration_s(departures: list[Departure], begin_s: float, step_s: float) -> float:
    """Return the duration of a scenario with no end time.

    It includes the step of the last departure, and is at least `MIN_DEFAULT_DURATION_S`.
    """
    ends_s = (
        end_s if end_s > start_s else start_s + (begin_s - start_s) % step_s + step_s
        for start_s, end_s, expected_count, *_ in departures
        if expected_count > 0
    )
    duration_s = math.ceil(max(ends_s, default=begin_s) - begin_s - 1e-6)
    return max(float(duration_s), MIN_DEFAULT_DURATION_S)


def read_demand_profile(sumo: Any, duration_s: float) -> DemandProfile:
    """Return the profile of the first `duration_s` seconds. `sumo` must not have been stepped."""
    departures, begin_s = read_departures(sumo), sumo.simulation.getTime()
    bin_s = _BIN_S * math.ceil(duration_s / _BIN_S / _MAX_BIN_COUNT)
    edges_s = begin_s + np.append(np.arange(0, duration_s, bin_s), duration_s)
    vehicles = [departure for departure in departures if departure.is_vehicle]
    times_s = [vehicle.begin_s for vehicle in vehicles if vehicle.end_s == vehicle.begin_s]
    counts = np.diff(np.searchsorted(np.sort(times_s), edges_s)).astype(float)
    for flow in vehicles:
        if flow.end_s > flow.begin_s:
            counts += np.diff(np.interp(edges_s, flow[:2], (0, flow.expected_count)))
    is_seekable = not (
        sumo.simulation.getOption("load-state")
        or any(departure.depends_on_begin for departure in departures)
    )
    return DemandProfile(bin_s, tuple((counts * sumo.simulation.getScale()).tolist()), is_seekable)


def _read_file(path: Path, begin_s: float, end_s: float) -> list[Departure]:
    departures: list[Departure] = []
    interval: dict[str, str] = {}  # the default `begin` and `end` of the flows inside it

    def handle_start(tag: str, attributes: dict[str, str]) -> None:
        if tag == "interval":
            interval.update(attributes)
        elif tag == "include":
            departures.extend(_read_file(path.parent / attributes["href"], begin_s, end_s))
        elif tag in _FLOW_TAGS:
            departures.append(_parse_flow(tag, interval | attributes, begin_s, end_s))
        elif tag in _SINGLE_TAGS:
            depart = attributes.get("depart", "begin")
            depart_s, is_vehicle = _parse_time_s(depart, begin_s), tag in _VEHICLE_TAGS
            departures.append(Departure(depart_s, depart_s, 1, is_vehicle, depart == "begin"))

    def handle_end(tag: str) -> None:
        if tag == "interval":
            interval.clear()

    scan_xml(path, handle_start, handle_end)
    return departures


def _parse_flow(
    tag: str, attributes: Mapping[str, str], scenario_begin_s: float, scenario_end_s: float
) -> Departure:
    """Apply SUMO's defaults for a flow's `begin`, `end` and `number`."""
    begin = attributes.get("begin", "begin")
    begin_s = _parse_time_s(begin, scenario_begin_s)
    rate_per_s, number = _parse_rate_per_s(attributes), attributes.get("number")
    if "end" in attributes:
        end_s = _parse_time_s(attributes["end"], begin_s)
    elif number and rate_per_s:
        end_s = begin_s + float(number) / rate_per_s
    else:
        end_s = scenario_end_s if scenario_end_s > 0 else begin_s + _DEFAULT_FLOW_DURATION_S
    end_s = max(end_s, begin_s)
    expected_count = float(number) if number else rate_per_s * (end_s - begin_s)
    is_bounded = bool(number) or "end" in attributes
    depends_on_begin = (
        is_bounded if begin == "begin" else bool(number and "probability" in attributes)
    )
    return Departure(begin_s, end_s, expected_count, tag in _VEHICLE_TAGS, depends_on_begin)


def _parse_rate_per_s(attributes: Mapping[str, str]) -> float:
    """Return a flow's departures per second, or 0 if it states no rate."""
    if period := attributes.get("period"):
        if period.startswith("exp("):
            return float(period.removeprefix("exp(").removesuffix(")"))
        return 1 / max(_parse_time_s(period, math.inf), 1e-3)
    per_hour = sum(float(attributes.get(name, 0)) for name in _HOURLY_RATES)
    return per_hour / 3600 + float(attributes.get("probability", 0))


def _parse_time_s(text: str, default_s: float) -> float:
    """Parse seconds or `H:M:S`. A keyword such as `triggered` gives `default_s`."""
    from sumolib.miscutils import parseTime

    return default_s if text.isalpha() else float(parseTime(text))
