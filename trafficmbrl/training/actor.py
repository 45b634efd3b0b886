"""The actor, which simulates a subset of the regions and runs PPO on them."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from trafficmbrl.algorithms import ppo
from trafficmbrl.algorithms.rollout import Rollout
from trafficmbrl.backend.device import Device, get_device, translate_out_of_memory
from trafficmbrl.models.factory import create_simulator
from trafficmbrl.models.influence.augmented import LocalModel, ShardModelParams
from trafficmbrl.settings import DeviceName, Learning, Settings
from trafficmbrl.signals.features import FEATURES
from trafficmbrl.signals.region import Region
from trafficmbrl.storage import Arrays

_MAX_LOGIT_OFFSET = 1.5  # added to the logit of an arrival
_ROLLOUT_MEMORY_FRACTION = 0.25  # of GPU memory, for rollout features; the update needs the rest
_MAX_LEARNING_RATE_SCALE = 1.5


@dataclass(frozen=True)
class ShardAssignment:
    """The shards that an actor trains on, with their model parameters."""

    regions: Sequence[Region]  # concatenated in shard order
    shard_sizes: Sequence[int]
    model_params: ShardModelParams
    optimizer_state: Arrays = field(default_factory=dict)  # for newly created optimisers


@dataclass(frozen=True)
class RoundRequest:
    """Requests one round of training, which ends at the first rollout that reaches either limit."""

    weights: Arrays
    version: int
    seed: tuple[int, ...]
    progress: float  # from 0 to 1 over the whole run
    assignment: ShardAssignment | None  # None if unchanged since the previous request
    max_decisions: float = math.inf
    max_seconds: float = math.inf
    returns_optimizer_state: bool = False


@dataclass(frozen=True)
class ActorUpdate:
    """The result of one round for one shard."""

    weights: Arrays
    version: int  # of the weights that the round started from
    region_count: int
    decision_count: int
    mean_cost: float  # time loss plus penalties, in vehicle-seconds per second and signal
    stats: ppo.UpdateStats
    optimizer_state: Arrays = field(default_factory=dict)


class Actor:
    """Trains shards that share one simulator. Each takes gradient steps on its own samples."""

    def __init__(
        self, regions: Sequence[Region], settings: Settings, device: DeviceName = "cpu"
    ) -> None:
        """Compile the kernels. `regions` is used only for that, so any regions are valid."""
        torch.set_num_threads(1)
        self._settings, self._device = settings, get_device(device)
        self._train_states: list[ppo.TrainState] = []
        self._regions: Sequence[Region] = ()
        create_simulator(regions, settings, len(regions), self._device).compile()

    @translate_out_of_memory("learning.gpu_copies")
    def learn(self, request: RoundRequest) -> list[ActorUpdate]:
        """Alternate rollouts and PPO updates for one round. Return one update per shard."""
        deadline = time.monotonic() + request.max_seconds
        rng = np.random.default_rng(request.seed)
        if request.assignment:
            self._apply_assignment(request.assignment, rng.spawn(1)[0])
        learning = self._learning
        train_states = self._train_states
        remaining_fraction = 1 - request.progress
        for train_state in train_states:
            train_state.load_weights(
                request.weights, learning.learning_rate * max(remaining_fraction, 0.02)
            )
        entropy_bonus = learning.entropy_bonus * remaining_fraction
        get_inputs = self._rollout.get_inputs
        step_count, total_costs_s = 0, np.zeros(len(self._simulator.features))
        while True:
            batch, costs_s = self._rollout.collect(train_states[0].weights, rng)
            self._simulator.reset_between_rollouts(rng)
            step_count = step_count + len(costs_s)
            total_costs_s = total_costs_s + costs_s.sum(0).numpy(force=True)
            stats = [
                ppo.update_policy(
                    train_state, shard_batch, get_inputs, learning, entropy_bonus, rng
                )
                for train_state, shard_batch in zip(
                    train_states, self._split_by_shard(batch), strict=True
                )
            ]
            is_round_over = (
                step_count * len(total_costs_s) >= request.max_decisions
                or time.monotonic() >= deadline
            )
            # A rollout uses one policy, so stop once several shards' weights have diverged.
            if is_round_over or stats[0].refused_updates or len(train_states) > 1:
                break
        env_shards = self._region_shards[self._simulator.env_regions]
        return [
            ActorUpdate(
                weights=train_state.get_weights(),
                version=request.version,
                region_count=int((self._region_shards == shard).sum()),
                decision_count=step_count * int((env_shards == shard).sum()),
                mean_cost=float(total_costs_s[env_shards == shard].mean())
                / (step_count * self._simulator.interval_s),
                stats=stats[shard],
                optimizer_state=train_state.get_optimizer_state()
                if request.returns_optimizer_state and not shard
                else {},
            )
            for shard, train_state in enumerate(train_states)
        ]

    def _split_by_shard(self, batch: ppo.Batch | None) -> list[ppo.Batch | None]:
        if not batch or len(self._train_states) == 1:
            return [batch] * len(self._train_states)
        region_shards = torch.tensor(self._region_shards, device=self._device.torch)
        sample_shards = region_shards[self._rollout.get_regions(batch.rows)]
        shard_rows = (
            (sample_shards == shard).nonzero()[:, 0] for shard in range(len(self._train_states))
        )
        return [
            ppo.Batch(*(column[rows] for column in batch)) if len(rows) else None
            for rows in shard_rows
        ]

    def _build_simulator(self, regions: Sequence[Region]) -> None:
        self._regions = regions
        self._learning = scale_learning_for_device(self._device, self._settings, regions)
        env_count = len(regions) * math.ceil(self._learning.copies / len(regions))
        self._simulator = create_simulator(regions, self._settings, env_count, self._device)
        self._rollout = Rollout(self._simulator, self._learning)

    def _apply_assignment(self, assignment: ShardAssignment, rng: np.random.Generator) -> None:
        if assignment.regions != self._regions:
            self._build_simulator(assignment.regions)
        shard_count = len(assignment.shard_sizes)
        self._region_shards = np.arange(shard_count).repeat(assignment.shard_sizes)
        new_states = (
            ppo.TrainState(assignment.optimizer_state, self._device)
            for _ in range(shard_count - len(self._train_states))
        )
        self._train_states = [*self._train_states[:shard_count], *new_states]
        simulator, learning, model_params = self._simulator, self._learning, assignment.model_params
        simulator.assign_regions(
            allocate_envs_by_delay(model_params.time_loss, len(simulator.features))
        )
        reset_with_randomization(simulator, model_params, learning, rng)


def scale_learning_for_device(
    device: Device, settings: Settings, regions: Sequence[Region]
) -> Learning:
    """Return the learning settings, with environments, minibatch and rate scaled up for a GPU.

    A GPU takes as many gradient steps per rollout as a CPU core, each from far more samples.
    """
    learning = settings.learning
    if not device.is_gpu:
        return learning
    movement_count = max(len(region.movements) for region in regions)
    step_count = (
        settings.latent.horizon_steps if settings.model == "latent" else learning.rollout_steps
    )
    bytes_per_env = step_count * movement_count * len(FEATURES) * 4
    max_envs = _ROLLOUT_MEMORY_FRACTION * device.get_memory_bytes() / bytes_per_env
    env_count = int(min(learning.gpu_copies, max_envs))
    scale = max(env_count / learning.copies, 1)
    learning_rate = learning.learning_rate * min(scale**0.5, _MAX_LEARNING_RATE_SCALE)
    overrides = {
        "copies": env_count,
        "minibatch": round(scale * learning.minibatch),
        "learning_rate": learning_rate,
    }
    return learning.model_copy(update=overrides)


def reset_with_randomization(
    simulator: LocalModel,
    model_params: ShardModelParams,
    learning: Learning,
    rng: np.random.Generator,
) -> None:
    """Reset every environment, with random offsets to the arrival logits of its entries.

    The offsets are heavy-tailed, so a few entries are far busier. Otherwise a policy trained on
    light traffic would never see a long queue.
    """
    env_count, entry_count = len(simulator.features), model_params.arrivals.series_indices.shape[2]
    logit_offsets = learning.demand_spread * rng.standard_t(2, (env_count, entry_count))
    logit_offsets += learning.demand_range * rng.normal(size=(env_count, 1))
    simulator.reset_all(
        model_params, rng, logit_offsets.clip(-_MAX_LOGIT_OFFSET, _MAX_LOGIT_OFFSET)
    )


def allocate_envs_by_delay(time_loss: np.ndarray, env_count: int) -> np.ndarray:
    """Return the region index of each environment [env_count].

    Every region gets one environment, and the rest are allocated in proportion to the square root
    of `time_loss` [regions]. Advantages are divided by that root, so the gradient is then that of
    the total delay.
    """
    cumulative_weights = np.sqrt(time_loss + 0.1 * time_loss.mean() + 1e-6).cumsum()
    extra_count = env_count - len(time_loss)
    extra_regions = np.searchsorted(
        cumulative_weights,
        (np.arange(extra_count) + 0.5) / max(extra_count, 1) * cumulative_weights[-1],
    )
    return np.concatenate([np.arange(len(time_loss)), extra_regions])
