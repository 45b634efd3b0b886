"""Finds the signals and movements with more delay under a controller than under the plan."""

from collections.abc import Sequence
from dataclasses import dataclass

from trafficmbrl.results.evaluation import ControllerResult, LocationMetrics


@dataclass(frozen=True)
class LocationComparison:
    """The metrics of one signal or movement, under a controller and under the plan."""

    location: LocationMetrics
    plan_location: LocationMetrics | None

    @property
    def change_s(self) -> float:
        return self.location.change_s.mean if self.location.change_s else 0

    @property
    def is_significant(self) -> bool:
        return self.location.change_s is not None and not self.location.change_s.is_insignificant


@dataclass(frozen=True)
class Regressions:
    """All compared locations, and those at which delay increased."""

    comparisons: list[LocationComparison]  # the largest increase in delay first
    worse: list[LocationComparison]  # the largest increase in total vehicle delay first
    significant_count: int  # of `worse`


def find_regressions(
    result: ControllerResult, plan: ControllerResult | None, table: str
) -> Regressions:
    """Compare `result` with `plan` at each location of `table`, "signals" or "movements"."""
    plan_locations: Sequence[LocationMetrics] = getattr(plan, table, ())
    plan_by_key = {_get_location_key(location): location for location in plan_locations}
    comparisons = [
        LocationComparison(location, plan_by_key.get(_get_location_key(location)))
        for location in getattr(result, table)
    ]
    comparisons.sort(key=lambda comparison: (-comparison.change_s, -comparison.location.delay_s))
    worse = [comparison for comparison in comparisons if comparison.change_s > 0]
    # Without the weight, turns with a single delayed vehicle would sort first.
    worse.sort(key=lambda comparison: -comparison.change_s * comparison.location.vehicles)
    return Regressions(comparisons, worse, sum(comparison.is_significant for comparison in worse))


def _get_location_key(location: LocationMetrics) -> tuple[str, str | None, str | None]:
    return location.signal, location.from_edge, location.to_edge
