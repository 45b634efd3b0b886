"""A recording as a latent model's dataset: training sequences, and initial states of rollouts."""

import numpy as np
import torch

from trafficmbrl.errors import InputError
from trafficmbrl.models.latent.controls import CONTROL_SIZE, OBSERVED_COLUMNS, RegionTopology
from trafficmbrl.models.latent.stepping import ARRIVAL_SPAN, ArrivalBatch
from trafficmbrl.models.latent.trainer import SequenceBatch
from trafficmbrl.models.physics.state import ARRIVAL
from trafficmbrl.models.recording import Recording
from trafficmbrl.signals.features import PRESENT
from trafficmbrl.storage import Arrays

_CHUNK_SIZE = 4096  # region-steps at a time, which bounds the memory in use
_MIN_SEQUENCE_COUNT = 4
_MIN_STEPS_TO_HOLD_OUT = 20
_HOLDOUT_BLOCK_STEPS = 60  # every tenth block of this many steps is held out


class SequenceDataset:
    """A recording's frames and control inputs. `controls[t]` leads from frame t to frame t + 1."""

    def __init__(self, recording: Recording, topology: RegionTopology) -> None:
        assert recording.frames is not None and recording.clocks is not None
        self.frames, self.clocks, self._topology = recording.frames, recording.clocks, topology
        self._closed_gates, self._arrivals = recording.closed_gates, recording.sources
        self._exit_levels = recording.exit_levels
        self._entry_count = topology.tables.pedestrian_routes.shape[1]
        step_count, region_count, movement_count, _ = self.frames.shape
        if step_count < 2:
            raise InputError("The scenario is too short for a latent model: it has one decision.")
        step_shape = region_count, movement_count, CONTROL_SIZE
        self.controls = np.empty((step_count - 1, *step_shape), np.float16)
        # A busy junction has the most delay to save, and the hardest dynamics to learn.
        time_loss = recording.history["time_loss"].mean(axis=0, dtype=float)
        region_weights = np.sqrt(time_loss + 0.01 * time_loss.mean() + 1e-6)
        self._region_probs = region_weights / region_weights.sum()
        chunk_steps = max(_CHUNK_SIZE // region_count, 1)
        for start in range(0, step_count - 1, chunk_steps):
            steps = np.arange(start, min(start + chunk_steps, step_count - 1))
            self.controls[steps] = self._compute_controls(steps).reshape(-1, *step_shape)

    def sample_batch(
        self, movement_count: int, length: int, rng: np.random.Generator, held_out: bool | None
    ) -> SequenceBatch:
        """Return sequences of up to `length` steps, with about `movement_count` movements in all.

        `held_out` selects the held-out steps (True), the training steps (False) or any (None).
        """
        step_count, region_count, movements_per_region, _ = self.controls.shape
        length = min(length, max(step_count // 4, 1))
        sequence_count = max(movement_count // movements_per_region, _MIN_SEQUENCE_COUNT)
        starts = np.arange(step_count - length + 1)
        if held_out is not None and step_count >= _MIN_STEPS_TO_HOLD_OUT:
            block_steps = min(_HOLDOUT_BLOCK_STEPS, step_count // 10)
            is_start_held, is_end_held = np.add.outer([0, length], starts) // block_steps % 10 == 6
            starts = starts[is_start_held if held_out else ~is_start_held & ~is_end_held]
        region_probs = self._region_probs if held_out is False else None
        return self._build_batch(
            starts=rng.choice(starts, sequence_count),
            regions=rng.choice(region_count, sequence_count, p=region_probs),
            length=length,
        )

    def _build_batch(self, starts: np.ndarray, regions: np.ndarray, length: int) -> SequenceBatch:
        steps, topology = starts + np.arange(length + 1)[:, None], self._topology
        frames = torch.from_numpy(self.frames[steps, regions]).float()
        return SequenceBatch(
            observations=frames[..., OBSERVED_COLUMNS],
            controls=torch.from_numpy(self.controls[steps[:-1], regions]).float(),
            outcomes=frames[1:, ..., PRESENT:],
            previous_cost=frames[0, ..., PRESENT].sum(1),
            regions=torch.from_numpy(regions),
            links=torch.from_numpy(topology.links[regions]),
            movement_mask=torch.from_numpy(topology.features[regions, :, PRESENT]),
        )

    def get_states(self, steps: np.ndarray, regions: np.ndarray) -> Arrays:
        """Return the states of `regions` at `steps`, before the controller's decision."""
        clocks, previous = self.clocks[steps, regions], self.clocks[(steps - 1).clip(0), regions]
        previous["now_s"], previous["previous"] = clocks["now_s"], previous["phase"]
        return {
            "features": self.frames[steps, regions, :, :PRESENT],
            "clocks": np.where(clocks["phase"] == previous["phase"], clocks, previous),
            "exits": self._get_exit_levels(steps, regions),
            "gates": self._closed_gates[steps, regions],
        }

    def get_arrivals(self, steps: np.ndarray) -> ArrivalBatch:
        """Return the arrivals at increasing `steps`, with an environment per step and region."""
        arrival_steps = self._arrivals["step"]
        records = self._arrivals[slice(*arrival_steps.searchsorted([steps[0], steps[-1] + 1]))]
        records = records[np.isin(records["step"], steps)]
        env_indices = steps.searchsorted(records["step"]) * self.frames.shape[1] + records["region"]
        spans = np.zeros((len(steps) * self.frames.shape[1], self._entry_count), ARRIVAL_SPAN)
        span_indices = env_indices * self._entry_count + records["entry"]
        counts = np.bincount(span_indices, minlength=spans.size).reshape(spans.shape)
        spans["pool_size"] = spans["count"] = counts
        spans["pool_offset"] = counts.cumsum().reshape(spans.shape) - counts
        arrivals = records[np.argsort(span_indices, kind="stable")][list(ARRIVAL.names or ())]
        return ArrivalBatch(spans, arrivals.astype(ARRIVAL))

    def _get_exit_levels(self, steps: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """Return the true level of each movement's exit, which the sensors may not measure."""
        exit_indices = self._topology.rules.movements["leaves_by"][regions]
        return self._exit_levels[steps[..., None], regions[..., None], exit_indices]

    def _compute_controls(self, steps: np.ndarray) -> np.ndarray:
        """Return the control inputs at `steps`, [steps * regions, M, CONTROL_SIZE]."""
        topology, regions = self._topology, np.arange(self.frames.shape[1])
        clocks = self.clocks[steps].ravel()
        signals = topology.build_signals(np.tile(regions, len(steps)), clocks)
        exit_levels = self._get_exit_levels(steps[:, None], regions)
        signals.lights["exit_level"] = exit_levels.reshape(len(clocks), -1)
        signals.gates["is_red"] = self._closed_gates[steps].reshape(len(clocks), -1)
        next_gates = self._closed_gates[steps + 1].reshape(len(clocks), -1)
        actions = clocks["phase"].astype(np.int64)
        return topology.step_controls(signals, actions, self.get_arrivals(steps + 1), next_gates)
