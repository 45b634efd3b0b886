"""The recordings of a scenario, and the influence predictors that are fitted to them."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from trafficmbrl.models.influence.augmented import ShardModelParams, SourceModel
from trafficmbrl.models.influence.fitting import (
    DEFAULT_UPDATE_COUNT,
    FitScore,
    Series,
    fit_predictor,
)
from trafficmbrl.models.influence.predictor import MAX_COUNT
from trafficmbrl.models.recording import Recording, build_demand, select_shard_demand
from trafficmbrl.settings import Settings
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.exits import BLOCKED
from trafficmbrl.signals.region import Region
from trafficmbrl.storage import Arrays

RECORDING_CAPACITY = 3  # older recordings come from an outdated policy
_MAX_COUNTS = {"arrivals": MAX_COUNT, "exits": BLOCKED, "gates": 1}
_OUTPUT_COUNTS = {"arrivals": 3, "exits": BLOCKED + 1, "gates": 2}
_MIN_OCCUPIED_FRACTION = 0.005  # of steps; an exit that is occupied less often is treated as free
_PERIOD_S = 300  # demand is assumed stationary for about this long
_MAX_PERIOD_COUNT = 12
# A recording of many hours gets more periods, since longer ones would average its peaks away.
_MAX_PERIOD_S, _MAX_LONG_PERIOD_COUNT = 900, 96


class InfluenceModel:
    """Holds the latest recordings of `regions`, and every parameter that is fitted to them."""

    def __init__(self, regions: Sequence[Region], settings: Settings) -> None:
        self.regions, self.settings = regions, settings
        self.recordings: deque[Recording] = deque()
        self.recording_count = 0  # added so far, including the evicted ones
        self.predictors: dict[str, Arrays] = {}  # by kind of source; none for an all-zero kind
        # Fractional indices into physics.state.HEADWAY_FACTORS.
        self.headway_levels = np.zeros(len(regions), np.float32)
        self.network: Arrays = {}  # the weights of a latent model
        # Set by the adaptation methods, and never stored:
        self.driver_spread = 0.0
        self.grounding: Arrays = {}

    def add(self, recording: Recording) -> None:
        """Append `recording`, and evict the oldest ones over the capacity. `refit` must follow."""
        self.recordings.append(recording)
        self.recording_count += 1
        while len(self.recordings) > self.get_recording_capacity():
            self.recordings.popleft()

    def get_recording_capacity(self) -> int:
        return RECORDING_CAPACITY

    def refit(
        self,
        recording: Recording,
        rng: np.random.Generator,
        update_count: int = DEFAULT_UPDATE_COUNT,
    ) -> dict[str, FitScore]:
        """Add `recording`, warm-start and fit each predictor, and return the scores by kind."""
        self.add(recording)
        previous_predictors, self.predictors, scores = self.predictors, {}, {}
        if self.settings.learning.predictor != "learned":
            previous_predictors, update_count = {}, 0
        for kind, series in self.build_series(self.recordings).items():
            flat_series = Series._make(
                array if array is None else array.reshape(*array.shape[:2], -1) for array in series
            )
            if series.counts.any():
                predictor, scores[kind] = fit_predictor(
                    flat_series,
                    output_count=_OUTPUT_COUNTS[kind],
                    rng=rng,
                    update_count=update_count,
                    previous_weights=previous_predictors.get(kind),
                )
                self.predictors[kind] = predictor.to_arrays()
        return scores

    def build_series(self, recordings: Sequence[Recording]) -> dict[str, Series]:
        """Return the series of `recordings` by kind, in the layout of this model's predictors.

        Each array is [recordings, steps, periods, regions, series per region].
        """
        entry_count = max(region.entry_count for region in self.regions)
        first_step, period_count, period_steps = self._compute_periods()
        arrivals = _stack_tables([r.count_arrivals(entry_count)[first_step:] for r in recordings])
        arrivals_by_period = arrivals[:, : period_count * period_steps].reshape(
            -1, period_count, period_steps, *arrivals.shape[3:]
        )
        is_occupied = _stack_tables([r.exit_levels > 0 for r in self.recordings])
        is_modelled = is_occupied.mean(axis=(0, 1)) >= _MIN_OCCUPIED_FRACTION
        levels = _stack_tables([r.exit_levels for r in recordings]) * is_modelled
        return {
            "arrivals": Series(arrivals_by_period.swapaxes(1, 2)),
            "exits": Series(levels, _stack_tables([r.sent for r in recordings])),
            "gates": Series(
                _stack_tables([r.closed_gates for r in recordings]),
                _stack_tables([r.approaching for r in recordings]),
            ),
        }

    def build_shard_params(self, shards: Sequence[Sequence[int]]) -> list[ShardModelParams]:
        """Return the simulator parameters of each shard, which is a list of region indices."""
        first_step, period_count, period_steps = self._compute_periods()
        period_starts = [first_step + period * period_steps for period in range(1, period_count)]
        series_indices = {}
        for kind, (counts, _) in self.build_series(self.recordings).items():
            indices = np.arange(counts[0, 0].size).reshape(counts.shape[2:])
            series_indices[kind] = np.where(counts.any(axis=(0, 1, 2)), indices, NONE)
        time_loss = self.recordings[-1].history["time_loss"].mean(axis=0)
        demand = build_demand(self.recordings, self.regions, self.settings, period_starts)
        shard_params = []
        for shard in map(list, shards):
            regions = [self.regions[index] for index in shard]
            widths = np.max(
                [(r.entry_count, len(r.exits), max(len(r.gates), 1)) for r in regions], 0
            )
            arrivals, exits, gates = (
                SourceModel.from_predictor(
                    predictor=self.predictors.get(kind, {}),
                    series_indices=series_indices[kind][:, shard, :width],
                    max_count=_MAX_COUNTS[kind],
                )
                for kind, width in zip(_MAX_COUNTS, widths, strict=True)
            )
            params = ShardModelParams(
                arrivals=arrivals,
                exits=exits,
                gates=gates,
                demand=select_shard_demand(demand, shard, widths[0]),
                period_steps=period_steps,
                time_loss=time_loss[shard],
                headway_levels=self.headway_levels[shard],
                driver_spread=self.driver_spread,
                grounding=self.grounding,
            )
            shard_params.append(params)
        return shard_params

    def _compute_periods(self) -> tuple[int, int, int]:
        """Return the demand periods' first step, their count, and the steps per period."""
        recording, interval_s = self.recordings[-1], self.settings.decision_interval_s
        first_step = 0 if recording.is_whole else _find_warm_up_end(recording)
        step_count = max(min(len(r.history) for r in self.recordings) - first_step, 1)
        duration_s = step_count * interval_s
        period_count = min(max(round(duration_s / _PERIOD_S), 1), _MAX_PERIOD_COUNT)
        period_count = max(period_count, min(duration_s // _MAX_PERIOD_S, _MAX_LONG_PERIOD_COUNT))
        if self.settings.learning.predictor == "constant":
            period_count = 1
        if predictor := self.predictors.get("arrivals"):  # its shape fixes the count until a refit
            series_per_period = len(self.regions) * max(r.entry_count for r in self.regions)
            period_count = predictor["place_odds"].shape[1] // series_per_period
        return first_step, period_count, step_count // period_count


def _stack_tables(tables: list[np.ndarray]) -> np.ndarray:
    """Stack each recording's [steps, regions, n] into [recordings, steps, 1 period, regions, n]."""
    step_count = min(map(len, tables))
    return np.stack([table[:step_count, None] for table in tables])


def _find_warm_up_end(recording: Recording) -> int:
    """Return the step at which the cumulative arrivals lag furthest behind their mean rate.

    The start of a scenario represents the rest only from then on, when the network has filled.
    """
    cumulative = np.bincount(recording.sources["step"], minlength=len(recording.history)).cumsum()
    lag = np.linspace(0, cumulative[-1], len(cumulative) + 1)[1:] - cumulative
    return int(np.argmax(lag[: len(lag) // 5 + 1]))
