"""Runs a policy in a latent model as training does: in short rollouts from recorded states."""

from collections.abc import Callable

import numpy as np

from trafficmbrl.models.influence.predictor import use_single_thread
from trafficmbrl.models.latent.dataset import SequenceDataset
from trafficmbrl.models.latent.model import LatentModel
from trafficmbrl.models.latent.simulator import LatentSimulator
from trafficmbrl.models.recording import Recording
from trafficmbrl.signals.features import PRESENT
from trafficmbrl.storage import Arrays
from trafficmbrl.training.physics_rollouts import collect_step_metrics

_MAX_ENVS = 2048


class LatentRollouts:
    """Computes step metrics [steps, segments, regions] on segments spread over a recording."""

    def __init__(self, model: LatentModel, weights: Arrays, recording: Recording) -> None:
        self._model, self._weights, self._recording = model, weights, recording
        self._dataset, region_count = SequenceDataset(recording, model.topology), len(model.regions)
        self._step_count = min(model.settings.latent.horizon_steps, len(recording.history) - 1)
        segment_count = min(
            (len(recording.history) - 1) // self._step_count, _MAX_ENVS // region_count + 1
        )
        self._start_steps = np.linspace(
            0, len(recording.history) - 1 - self._step_count, segment_count
        ).astype(int)
        self._simulator = LatentSimulator(
            model.regions, model.settings, segment_count * region_count
        )

    def get_recorded_metrics(self) -> np.ndarray:
        """Return SUMO's metrics. Time loss is the model's target: weighted, with pedestrians."""
        step_indices = self._start_steps + 1 + np.arange(self._step_count)[:, None]
        metrics = self._recording.history[step_indices]
        metrics["time_loss"] = self._dataset.frames[..., PRESENT][step_indices].sum(
            axis=-1, dtype="f4"
        )
        return metrics

    def simulate_replay(self) -> np.ndarray:
        """Return the model's metrics under the recorded influence sources."""
        simulator = self._simulator
        recording = self._recording
        step_indices = self._start_steps.copy()

        def step(actions: np.ndarray) -> np.ndarray:
            step_indices[:] += 1
            exit_levels, upstream_reds = (
                table[step_indices].reshape(len(actions), -1)
                for table in (recording.exit_levels, recording.closed_gates)
            )
            return simulator.step(
                actions, self._dataset.get_arrivals(step_indices), exit_levels, upstream_reds
            )

        return self._simulate(step)

    def simulate_sampled(self) -> np.ndarray:
        """Return the model's metrics under influence sources sampled from the predictors."""
        return self._simulate(self._simulator.sample_step)

    @use_single_thread()
    def _simulate(self, step: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        simulator, region_count = self._simulator, len(self._model.regions)
        rng = np.random.default_rng(0)
        (model_params,) = self._model.build_shard_params([range(region_count)])
        simulator.reset_all(model_params, rng)
        states = self._dataset.get_states(
            self._start_steps.repeat(region_count), simulator.env_regions
        )
        simulator.set_state_at_step(self._start_steps.repeat(region_count), states, rng)
        return collect_step_metrics(
            simulator,
            self._weights,
            self._step_count,
            lambda actions: -step(actions) / simulator.interval_s,
        )
