"""The influence-augmented local simulator: local models whose boundary the predictor samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self

import numpy as np

from trafficmbrl.backend.device import CPU, Device
from trafficmbrl.models.influence.grounding import DecisionBatch, Grounding
from trafficmbrl.models.influence.predictor import CountSampler, is_series_parameter
from trafficmbrl.models.physics.set_state import set_traffic_state
from trafficmbrl.models.physics.simulator import LocalSimulator
from trafficmbrl.models.physics.state import DemandTables, InfluenceSample
from trafficmbrl.settings import Settings
from trafficmbrl.signals.approaches import NONE
from trafficmbrl.signals.observation import count_outflow
from trafficmbrl.signals.region import Region
from trafficmbrl.signals.rules import TimingRules
from trafficmbrl.signals.sensing import Detections
from trafficmbrl.signals.timing import SignalState
from trafficmbrl.storage import Arrays

_RESET_FRACTION = 1 / 16  # of the environments after each rollout, so that no jam is permanent
_MAX_WAITING_COUNT = 12  # per entry; a longer queue outside the boundary adds no training signal


@dataclass(frozen=True)
class SourceModel:
    """The predictor of one kind of influence source, with its index map for some regions."""

    predictor: Arrays
    # [periods, regions, series per region]: the predictor's series, or NONE if always zero
    series_indices: np.ndarray
    max_count: int

    @classmethod
    def from_predictor(cls, predictor: Arrays, series_indices: np.ndarray, max_count: int) -> Self:
        """Return a model that keeps only the parameters that `series_indices` refer to."""
        used_indices = np.unique(series_indices[series_indices != NONE])
        parameters = {
            name: array[:, used_indices] if is_series_parameter(name) else array
            for name, array in predictor.items()
        }
        new_indices = np.searchsorted(used_indices, series_indices)
        return cls(parameters, np.where(series_indices == NONE, NONE, new_indices), max_count)


@dataclass(frozen=True)
class ShardModelParams:
    """The fitted parameters that replace the rest of the network for a shard, as plain arrays."""

    arrivals: SourceModel
    exits: SourceModel
    gates: SourceModel
    demand: DemandTables
    period_steps: int  # steps after which arrivals advance to the scenario's next demand period
    time_loss: np.ndarray  # [regions] as recorded, in seconds per second
    headway_levels: np.ndarray  # [regions] fractional indices into HEADWAY_FACTORS
    driver_spread: float = 0  # see `randomize_vehicle_types`
    grounding: Arrays = field(default_factory=dict)
    # For a latent model: its weights, and recorded states [regions, K, ...] to start rollouts from.
    network: Arrays = field(default_factory=dict)
    initial_states: Arrays = field(default_factory=dict)


class _SourceSampler:
    """Samples one source's `counts` [N, series per region] for a model's N environments."""

    def __init__(
        self,
        source: SourceModel,
        model: LocalModel,
        rng: np.random.Generator,
        logit_offsets: np.ndarray | float = 0,
    ) -> None:
        self._source, self._model = source, model
        series_indices, device = self._get_series_indices(), model.device
        self.counts = device.to_device(np.zeros(series_indices.shape, np.int8))
        self._active_indices = np.flatnonzero(series_indices != NONE)
        self.is_active = len(self._active_indices) > 0
        if self.is_active:
            logit_offsets = np.broadcast_to(logit_offsets, series_indices.shape)
            self._logit_offsets = logit_offsets.take(self._active_indices)
            self._sampler = CountSampler(
                predictor=source.predictor,
                counts=self.counts.ravel(),
                count_indices=self._active_indices,
                rng=rng,
                max_count=source.max_count,
                device=device,
            )
            self.update_periods()

    def update_periods(self) -> None:
        """Switch each environment to the series of its current demand period."""
        if self.is_active:
            series_indices = self._get_series_indices().take(self._active_indices)
            self._sampler.set_series(series_indices, self._logit_offsets)

    def set_counts(self, counts: np.ndarray) -> None:
        self.counts.put(self._active_indices, counts.take(self._active_indices))

    def sample_counts(self, covariates: np.ndarray | None = None) -> None:
        if self.is_active:
            self._sampler.sample_counts(covariates)

    def _get_series_indices(self) -> np.ndarray:
        series_indices, model = self._source.series_indices, self._model
        return series_indices[model.periods % len(series_indices), model.env_regions]


class InfluenceSampler:
    """Samples the arrivals, exit levels and gate states of a local model's environments."""

    def __init__(
        self,
        model: LocalModel,
        params: ShardModelParams,
        rng: np.random.Generator,
        arrival_logit_offsets: np.ndarray | float,
        from_first_period: bool,
    ) -> None:
        self._model, self._params, self._step_count = model, params, 0
        periods = model.periods
        with model.device.on_host(periods):
            periods[:] = (
                0 if from_first_period else rng.integers(self._count_periods(), size=len(periods))
            )
        self._arrivals = _SourceSampler(params.arrivals, model, rng, arrival_logit_offsets)
        self._exits = _SourceSampler(params.exits, model, rng)
        self._gates = _SourceSampler(params.gates, model, rng)
        self._outflow = model.device.to_device(np.zeros_like(self._exits.counts))

    def set_state(self, steps: np.ndarray | int) -> None:
        """Continue from these `steps` of the scenario, and the signals' current exits and gates."""
        model, lights = self._model, self._model.signals.lights
        model.periods[:] = steps // self._params.period_steps % self._count_periods()
        self._step_count = 0
        self._arrivals.update_periods()
        levels = np.zeros((len(lights), self._params.exits.series_indices.shape[2]), np.int8)
        exit_indices = model.rules.movements["leaves_by"][model.env_regions]
        np.maximum.at(levels, (np.arange(len(lights))[:, None], exit_indices), lights["exit_level"])
        self._exits.set_counts(levels)
        self._gates.set_counts(model.signals.gates["is_red"])

    def sample_influence(self) -> InfluenceSample:
        """Advance by one step, and return the influence on each environment in that step."""
        model, signals = self._model, self._model.signals
        self._step_count += 1
        if self._step_count % self._params.period_steps == 0 and self._count_periods() > 1:
            with model.device.on_host(model.periods):
                model.periods[:] = (model.periods + 1) % self._count_periods()
            self._arrivals.update_periods()
        if self._exits.is_active:
            kernel_args = model.rules, signals.clocks, model.passed, self._outflow
            model.device.run_kernel(count_outflow, len(self._outflow), *kernel_args)
        self._arrivals.sample_counts()
        self._exits.sample_counts(self._outflow.ravel())
        self._gates.sample_counts(signals.gates.ravel()["approaching"])
        return InfluenceSample(
            arrivals=self._arrivals.counts[model.rng_source_index],
            exits=self._exits.counts[model.rng_source_index],
            gates=self._gates.counts[model.rng_source_index],
        )

    def _count_periods(self) -> int:
        return len(self._params.demand.entries)


class RootState(NamedTuple):
    """The state of the real network at a decision, with one row for each region."""

    step: int  # since the scenario began
    signals: SignalState
    features: np.ndarray
    detections: Detections


class LocalModel(Protocol):
    """N environments of one region each, with sampled influence: physics, or a latent model."""

    device: Device  # where its arrays are, and where the actions must be
    regions: Sequence[Region]
    interval_s: int
    rollout_steps: int  # between calls of `reset_between_rollouts`
    rules: TimingRules
    env_regions: np.ndarray  # [N] indices into `regions`
    signals: SignalState
    features: np.ndarray  # [N, M, F], updated in place
    periods: np.ndarray  # [N] indices of the current demand period
    passed: np.ndarray  # [N, M] vehicles that crossed the stop line in the last step
    env_state: np.ndarray  # [N] with ENV_STATE's `boundary_backlog`, `upstream_s` and `spillback_s`
    rng_source_index: np.ndarray | slice  # [N] the environment whose random numbers each one reuses

    def compile(self) -> None:
        """Load the kernels now, instead of at the first step."""

    def assign_regions(self, env_regions: np.ndarray) -> None:
        """Set each environment's region. `reset_all` must follow."""

    def reset_all(
        self,
        params: ShardModelParams,
        rng: np.random.Generator,
        arrival_logit_offsets: np.ndarray | float = 0,
        from_first_period: bool = False,
    ) -> None:
        """Load `params` and reset every environment, by default to a random demand period.

        `arrival_logit_offsets` [N, entries] is added to the logits of an arrival.
        """

    def reset_between_rollouts(self, rng: np.random.Generator) -> None:
        """Reset as many environments as is needed to keep their states useful for training."""

    def set_state(self, root: RootState, rng: np.random.Generator) -> None:
        """Set each environment to its region's state in `root`. This requires the CPU device."""

    def sample_step(self, actions: np.ndarray) -> np.ndarray:
        """Step one decision interval with sampled influence, and return the rewards [N].

        The next step overwrites the returned array.
        """


def compute_rollout_steps(min_steps: int, rules: TimingRules) -> int:
    """Return a rollout length of at least `min_steps` and at least twice the longest option.

    An option that outlasts its rollout gives no training sample.
    """
    max_option_s = rules.switches["option_duration_s"].max()
    return max(min_steps, 2 * math.ceil(max_option_s / rules.signals["interval_s"][0]))


class AugmentedSimulator(LocalSimulator):
    """The `LocalModel` that uses the compiled vehicle physics."""

    def __init__(
        self, regions: Sequence[Region], settings: Settings, env_count: int, device: Device = CPU
    ) -> None:
        super().__init__(regions, settings, env_count, device)
        self.rollout_steps = compute_rollout_steps(settings.learning.rollout_steps, self.rules)
        state = self.state
        self.periods, self.passed, self.env_state = state.periods, state.passed, state.envs
        self.rng_source_index: np.ndarray | slice = slice(None)

    def compile(self) -> None:
        self.reset(np.arange(len(self.features)), np.random.default_rng(0))

    def reset_all(
        self,
        params: ShardModelParams,
        rng: np.random.Generator,
        arrival_logit_offsets: np.ndarray | float = 0,
        from_first_period: bool = False,
    ) -> None:
        """Load `params` and remove all vehicles, since they refer to the previous demand tables."""
        headway_levels = params.headway_levels[self.env_regions]
        self.load_demand(params.demand, headway_levels, rng, params.driver_spread)
        self._grounding = Grounding.from_arrays(params.grounding) if params.grounding else None
        self._influence_sampler = InfluenceSampler(
            self, params, rng, arrival_logit_offsets, from_first_period
        )

    def reset_between_rollouts(self, rng: np.random.Generator) -> None:
        """Truncate the entry queues, and reset a random `_RESET_FRACTION` of the environments."""
        waiting_counts = self.device.as_tensor(self.state.queues["waiting_count"])
        waiting_counts.clamp_(max=_MAX_WAITING_COUNT)
        self.reset(np.flatnonzero(rng.random(len(waiting_counts)) < _RESET_FRACTION), rng)

    def set_state(self, root: RootState, rng: np.random.Generator) -> None:
        self.reset(np.arange(len(self.features)), rng)
        for column in (self.state.envs["rng_state"], self.state.queues["cursor"]):
            column[:] = column[self.rng_source_index]
        for name in ("clocks", "lights", "masks", "gates"):
            getattr(self.signals, name)[:] = getattr(root.signals, name)[self.env_regions]
        self.features[:] = root.features[self.env_regions]
        set_traffic_state(self, root.detections.rows)
        self._influence_sampler.set_state(root.step)

    def sample_step(self, actions: np.ndarray) -> np.ndarray:
        if self._grounding:
            envs, actions = np.flatnonzero(self.signals.masks.sum(axis=1) > 1), actions.copy()
            decisions = DecisionBatch.from_observations(
                rules=self.rules,
                regions=self.env_regions[envs],
                features=self.features[envs],
                masks=self.signals.masks[envs],
            )
            actions[envs] = self._grounding.ground_actions(decisions, actions[envs])
        return self.step(actions, self._influence_sampler.sample_influence())
