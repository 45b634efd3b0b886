"""Shifts of traffic volume, departure times and turning ratios."""

import copy
import xml.etree.ElementTree as ET
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Annotated

import numpy as np
from pydantic import Field

from trafficmbrl.errors import InputError
from trafficmbrl.evaluation.checking.demand import get_controlled_turns
from trafficmbrl.transfer.shifts.base import Seed, Shift, TemporaryShift
from trafficmbrl.transfer.shifts.calibrators import scale_calibrator_flows
from trafficmbrl.transfer.shifts.draft import Draft, get_route_edges

_MAX_DEPARTURE_OFFSET_S = 60  # between the departures of a vehicle and its duplicate

_Factor = Annotated[float, Field(ge=0, le=20)]


class DemandScale(Shift):
    """Multiplies all demand by `scale`."""

    scale: Annotated[float, Field(gt=0, le=100)] = 1.3

    def apply(self, draft: Draft) -> None:
        current_scale = float(str(draft.options.get("scale", draft.info.scale)))
        draft.options["scale"] = f"{current_scale * self.scale:g}"
        scale_calibrator_flows(draft, self.scale, (draft.info.begin_s, draft.end_s))


class Surge(TemporaryShift):
    """Multiplies the departures in the window by `scale`."""

    scale: Annotated[float, Field(gt=1, le=20)] = 2
    seed: Seed = 0

    def apply(self, draft: Draft) -> None:
        window_s = self.get_window_s(draft)
        departing = [
            vehicle
            for vehicle in draft.get_vehicles()
            if window_s[0] <= _get_departure_s(vehicle) < window_s[1]
        ]
        has_calibrator_flows = scale_calibrator_flows(draft, self.scale, window_s)
        if not (departing or has_calibrator_flows):
            raise InputError(f"no vehicle of {draft.config} departs during the surge.")
        rng = np.random.default_rng(self.seed)
        counts = _round_stochastically(np.full(len(departing), self.scale - 1), rng)
        draft.added_vehicles += _duplicate_vehicles(
            departing, counts, window_s, f"surge{len(draft.added_vehicles)}", rng
        )


class Turning(Shift):
    """Weights each vehicle by the mean factor of its turns at signals, keeping the total count."""

    left: _Factor = 2
    right: _Factor = 1
    seed: Seed = 0

    def apply(self, draft: Draft) -> None:
        factors = {}
        for turn in get_controlled_turns(draft.info):
            start, end = map(draft.network.getEdge, turn)
            direction = start.getConnections(end)[0].getDirection().lower()
            factors[turn] = {"l": self.left, "r": self.right}.get(direction, 1)
        vehicles = draft.get_vehicles()
        route_factors = [
            [factors[turn] for turn in pairwise(get_route_edges(vehicle)) if turn in factors]
            for vehicle in vehicles
        ]
        weights = np.array([fmean(values or [1]) for values in route_factors])
        passes_signal = np.array([*map(bool, route_factors)])
        if not (weights * passes_signal).any():
            has_calibrators = draft.get_calibrator_definitions()
            hint = " It doesn't change what calibrators insert." if has_calibrators else ""
            raise InputError(f"it leaves no vehicle that passes a signal of {draft.config}.{hint}")
        weights[passes_signal] /= weights[passes_signal].mean()
        rng, begin_s = np.random.default_rng(self.seed), draft.info.begin_s
        counts = _round_stochastically(weights, rng)
        window_s = (begin_s, begin_s + draft.info.duration_s)
        tag = f"turn{len(draft.added_vehicles)}"
        kept = [vehicle for vehicle, count in zip(vehicles, counts, strict=True) if count]
        draft.replace_vehicles(
            [*kept, *_duplicate_vehicles(vehicles, counts - 1, window_s, tag, rng)]
        )


def _get_departure_s(vehicle: ET.Element) -> float:
    return float(vehicle.attrib["depart"])


def _round_stochastically(means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Round each of `means` up or down at random, without bias."""
    return np.floor(means + rng.random(len(means))).astype(int)


def _duplicate_vehicles(
    vehicles: Sequence[ET.Element],
    counts: np.ndarray,
    window_s: tuple[float, float],
    tag: str,
    rng: np.random.Generator,
) -> Iterator[ET.Element]:
    """Yield `counts[i]` duplicates of `vehicles[i]`, departing near it and within `window_s`."""
    for vehicle, count in zip(vehicles, counts.tolist(), strict=True):
        departure_s = _get_departure_s(vehicle)
        span_s = (
            max(departure_s - _MAX_DEPARTURE_OFFSET_S, window_s[0]),
            min(departure_s + _MAX_DEPARTURE_OFFSET_S, window_s[1]),
        )
        for index in range(count):
            duplicate = copy.deepcopy(vehicle)
            duplicate.set("id", f"{vehicle.get('id')}.{tag}.{index}")
            duplicate.set("depart", f"{rng.uniform(*span_s):.2f}")
            yield duplicate
