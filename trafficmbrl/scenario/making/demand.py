"""How generated demand varies over time, and random trips on any network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trafficmbrl.scenario.making.build_directory import (
    DEPARTURE_ATTRIBUTES,
    NETWORK,
    BuildDirectory,
)
from trafficmbrl.scenario.making.limits import MAX_DURATION_S, MAX_SEED, require_between

SLICES_PER_PEAK = 9  # Odd, so that one slice lies on the maximum.


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """When generated vehicles depart.

    Parameters
    ----------
    duration_s
        Length of the scenario.
    peaks
        Number of evenly spaced peaks in demand.
    peak_factor
        Demand at the top of a peak, as a multiple of the base demand.
    seed
        The same seed gives the same vehicles.
    """

    duration_s: int = 3600
    peaks: int = 0
    peak_factor: float = 1.5
    seed: int = 0

    def __post_init__(self) -> None:
        require_between("duration_s", self.duration_s, 60, MAX_DURATION_S)
        require_between("peaks", self.peaks, 0, min(24, self.duration_s // 60))
        require_between("peak_factor", self.peak_factor, 1, 10)
        require_between("seed", self.seed, 0, MAX_SEED)

    def compute_levels(self) -> list[float]:
        """Return the demand in each of the equal time slices, as a multiple of the base demand."""
        phases = ((k + 0.5) / SLICES_PER_PEAK for k in range(SLICES_PER_PEAK * self.peaks))
        return [1 + (self.peak_factor - 1) * math.sin(math.pi * p) ** 2 for p in phases] or [1.0]

    def compute_expected_vehicle_count(self, base_per_h: float) -> float:
        levels = self.compute_levels()
        return base_per_h * sum(levels) / len(levels) * self.duration_s / 3600


def write_random_routes(
    build: BuildDirectory,
    name: str,
    rates_per_h: Sequence[float],
    timeline: Timeline,
    source: str | Path,
) -> None:
    """Write the fastest routes between random edges, mostly from and to the network's border."""
    options = {
        "net-file": NETWORK,
        "route-file": name,
        "end": timeline.duration_s,
        "insertion-rate": list(rates_per_h),
        "random-depart": True,
        "fringe-factor": 10,
        "lanes": True,
        "speed-exponent": 1,
        "trip-attributes": DEPARTURE_ATTRIBUTES,
        "seed": timeline.seed,
        "threads": 1,
        "duarouter-xml-validation": "never",
        "duarouter-routing-algorithm": "astar",  # far quicker on a large network
    }
    build.run("randomTrips.py", options, source)
