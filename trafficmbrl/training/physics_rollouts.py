"""Runs a policy in the local models for a recording's duration, and collects the same metrics."""

from collections.abc import Callable

import numpy as np

from trafficmbrl.models.influence.augmented import AugmentedSimulator, LocalModel
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.models.physics.state import HEADWAY_FACTORS, InfluenceSample
from trafficmbrl.models.physics.time_loss import compute_time_loss_rates
from trafficmbrl.models.recording import Recording, build_demand
from trafficmbrl.models.step_metrics import MetricsRecorder
from trafficmbrl.policies.layout import Layout
from trafficmbrl.policies.phase_scorer import compute_greedy_actions
from trafficmbrl.storage import Arrays

_MIN_ENVS = 128  # enough to average out the sampling noise
_MIN_ENVS_PER_REGION = 2
_TIME_LOSS_OFFSET = 0.3  # in seconds per second; errors well below this have little weight
_HEADWAY_LEVEL_PENALTY = 0.04  # the relative error that each headway level must explain


def fit_headway_level(model: InfluenceModel, weights: Arrays, recording: Recording) -> np.ndarray:
    """Return the headway level [regions] at which each region's model has SUMO's time loss.

    The level compensates for what the vehicle model omits, which mostly lowers a junction's
    capacity.
    """
    region_count, levels = len(model.regions), np.arange(len(HEADWAY_FACTORS))
    headway_levels = np.tile(
        levels.repeat(region_count), max(_MIN_ENVS // (2 * len(levels) * region_count), 1)
    )
    losses = simulate_replay(model, weights, recording, headway_levels)["time_loss"].mean(axis=0)
    simulated_losses = (
        losses.reshape(-1, len(levels), region_count).mean(axis=0) + _TIME_LOSS_OFFSET
    )
    errors = np.log(
        simulated_losses / (recording.history["time_loss"].mean(axis=0) + _TIME_LOSS_OFFSET)
    )
    fine_levels = np.linspace(0, levels[-1], 4 * levels[-1] + 1)
    costs = [
        abs(np.interp(fine_levels, levels, region_errors)) + _HEADWAY_LEVEL_PENALTY * fine_levels
        for region_errors in errors.T
    ]
    return fine_levels[np.argmin(costs, axis=1)].astype(np.float32)


def simulate_replay(
    model: InfluenceModel,
    weights: Arrays,
    recording: Recording,
    headway_levels: np.ndarray | None = None,
) -> np.ndarray:
    """Return step metrics [steps, envs per region, regions] under the recorded influence sources.

    `headway_levels` [envs] overrides the model's.
    """
    if headway_levels is None:
        headway_levels = np.tile(model.headway_levels, _get_envs_per_region(model))
    simulator = AugmentedSimulator(model.regions, model.settings, len(headway_levels))
    demand = build_demand([recording], model.regions, model.settings)
    simulator.load_demand(demand, headway_levels, np.random.default_rng(0))
    simulator.state.queues["cursor"] = 0
    arrivals = (
        recording.count_arrivals(simulator.zero_influence.arrivals.shape[1])
        .clip(max=127)
        .astype(np.int8)
    )
    recorded_steps = zip(arrivals, recording.exit_levels, recording.closed_gates, strict=True)

    def step(actions: np.ndarray) -> np.ndarray:
        counts, exit_levels, upstream_reds = (
            row[simulator.env_regions] for row in next(recorded_steps)
        )
        simulator.step(actions, InfluenceSample(counts, exit_levels, upstream_reds))
        return compute_time_loss_rates(simulator)

    return collect_step_metrics(simulator, weights, len(recording.history), step)


def simulate_sampled(model: InfluenceModel, weights: Arrays, recording: Recording) -> np.ndarray:
    """Return step metrics as `simulate_replay` does, under sources sampled from the predictors."""
    region_count = len(model.regions)
    simulator = AugmentedSimulator(
        model.regions, model.settings, _get_envs_per_region(model) * region_count
    )
    (model_params,) = model.build_shard_params([range(region_count)])
    simulator.reset_all(model_params, np.random.default_rng(0), from_first_period=True)

    def step(actions: np.ndarray) -> np.ndarray:
        simulator.sample_step(actions)
        return compute_time_loss_rates(simulator)

    return collect_step_metrics(simulator, weights, len(recording.history), step)


def _get_envs_per_region(model: InfluenceModel) -> int:
    return max(_MIN_ENVS // len(model.regions), _MIN_ENVS_PER_REGION)


def select_greedy_actions(simulator: LocalModel, weights: Arrays, layout: Layout) -> np.ndarray:
    """Return each environment's highest-scoring legal action. `layout` has a row for each."""
    masks, phases = simulator.signals.masks, simulator.signals.clocks["phase"]
    actions, indices = masks.argmax(1), np.flatnonzero(masks.sum(1) > 1)
    if len(indices):
        features, choice_layout = simulator.features[indices], layout.take(indices)
        actions[indices] = compute_greedy_actions(
            weights, features, choice_layout, phases[indices], masks[indices]
        )
    return actions


def collect_step_metrics(
    simulator: LocalModel,
    weights: Arrays,
    step_count: int,
    step: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Run the greedy policy, and return step metrics [step_count, envs per region, regions].

    `step` applies the actions and returns each environment's rate of time loss.
    """
    recorder = MetricsRecorder()
    layout = Layout.from_regions(simulator.regions, simulator.rules.colours).take(
        simulator.env_regions
    )
    for _ in range(step_count):
        time_loss = step(select_greedy_actions(simulator, weights, layout))
        recorder.record_step(simulator.features, simulator.passed, time_loss)
    return np.stack(recorder.steps).reshape(step_count, -1, len(simulator.regions))
