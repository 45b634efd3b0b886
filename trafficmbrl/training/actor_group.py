"""Assigns the shards to the live actors and gathers their updates, one round at a time."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, replace
from statistics import fmean

from trafficmbrl.backend.machine import MAX_WORKERS
from trafficmbrl.errors import InputError, TrainingError
from trafficmbrl.models.influence.model import InfluenceModel
from trafficmbrl.runtime.actors import PooledActor
from trafficmbrl.runtime.hosts import ActorHost
from trafficmbrl.training.actor import Actor, ActorUpdate, RoundRequest, ShardAssignment
from trafficmbrl.training.budget import ROUND_S, Budget
from trafficmbrl.training.learner import Learner, partition_regions

_DEFAULT_MAX_ACTORS = 8  # exceeded only on a cluster, up to one actor per signal
_JOIN_TIMEOUT_S = 5  # wait for other new actors, since each reassignment resets every simulator
_SYNCHRONOUS_CORE_REQUEST = 0.01  # synchronous mode needs every actor, even with few cores
_WAIT_TIMEOUT_S = 0.05  # short, since the SUMO episodes must be polled too
_IDLE_SLEEP_S = 0.005
_MAX_REJECTED_ROUNDS = 10
_MAX_STALE_ROUNDS = 3  # consecutive; the actor is then evicted as too slow


class ActorGroup:
    """Runs rounds on a pool of actors and passes their updates to the learner."""

    def __init__(
        self,
        cluster: ActorHost,
        worker_count: int | None,
        learner: Learner,
        model: InfluenceModel,
        budget: Budget,
        log: Callable[..., None],
        has_gpus: bool = False,
    ) -> None:
        if has_gpus and not cluster.count_gpus():
            raise InputError(
                "No Ray node offers a GPU. Start one with `trafficmbrl node --gpus 1`."
            )
        self._has_gpus = has_gpus
        self._cluster, self._worker_count, self._budget = cluster, worker_count, budget
        self._learner, self._model, self._log = learner, model, log
        cluster_cores = _SYNCHRONOUS_CORE_REQUEST if budget.is_synchronous else 1
        self._pool = cluster.create_actor_pool(
            Actor,
            (model.regions[:1], model.settings, "cuda" if has_gpus else "cpu"),
            cores=0 if cluster.is_local else cluster_cores,
            on_loss=lambda cause: log("actor_lost", cause=" ".join(cause.split())[:300]),
            gpus=int(has_gpus),
        )
        self._active_actors: list[PooledActor] = []  # the actors that have shards
        self._pending_assignments: dict[PooledActor, ShardAssignment] = {}  # not yet sent
        self._assignment_key: tuple[list[PooledActor], int] = [], 0  # actors, recordings
        self._awaited_actors: set[PooledActor] = set()
        self._updates: dict[PooledActor, list[ActorUpdate]] = {}
        self._stale_round_counts: Counter[PooledActor] = Counter()
        self._rejected_round_count = 0
        self._first_update_at = self._first_join_at = math.inf

    def poll(self) -> None:
        """Collect the actors' results without blocking, and start any missing actors."""
        pool = self._pool
        for actor, updates in pool.poll_results():
            self._first_update_at = min(self._first_update_at, time.monotonic())
            self._updates[actor] = updates
        pool.resize(self._get_target_actor_count())
        started_actors = [actor for actor in pool.actors if actor.has_started]
        self._active_actors = [actor for actor in self._active_actors if actor in started_actors]
        if len(started_actors) > len(self._active_actors):
            self._first_join_at = min(self._first_join_at, time.monotonic())
            is_overdue = time.monotonic() > self._first_join_at + _JOIN_TIMEOUT_S
            if len(started_actors) == len(pool.actors) or is_overdue:
                self._active_actors, self._first_join_at = started_actors, math.inf

    def is_ready(self) -> bool:
        """Poll, and return whether an actor can start a round."""
        self.poll()
        if self._budget.is_synchronous and len(self._active_actors) < len(self._pool.actors):
            return False
        return any(actor.call is None for actor in self._active_actors)

    def start_round(self, seed: tuple[int, ...], progress: float) -> None:
        """Send a request to every actor that has finished its previous round."""
        learner = self._learner
        self._assign_shards()
        max_decisions, max_seconds = self._budget.get_round_limits(
            learner.decision_count, len(self._active_actors)
        )
        base_request = RoundRequest(
            weights=learner.weights,
            version=learner.version,
            seed=seed,
            progress=progress,
            assignment=None,
            max_decisions=max_decisions,
            max_seconds=max_seconds,
        )
        self._awaited_actors = set()
        for actor_index, actor in enumerate(self._active_actors):
            if actor.call is None and actor not in self._updates:
                request = replace(
                    base_request,
                    seed=(*seed, actor_index),
                    assignment=self._pending_assignments.pop(actor, None),
                    returns_optimizer_state=not self._awaited_actors,
                )
                self._pool.submit(actor, "learn", request)
                self._awaited_actors.add(actor)

    def is_round_over(self) -> bool:
        """Return whether every actor has replied, or the stragglers have timed out.

        Their timeout is a round's typical duration from the first reply. Synchronous mode has none.
        """
        self._pool.wait(self._awaited_actors.intersection(self._active_actors), _WAIT_TIMEOUT_S)
        self.poll()
        if not any(actor.call for actor in self._awaited_actors.intersection(self._active_actors)):
            return True
        deadline = self._first_update_at + max(self._pool.get_median_call_s(), ROUND_S)
        return not self._budget.is_synchronous and time.monotonic() > deadline

    def take_updates(self) -> list[ActorUpdate]:
        """Return and clear the received updates, and evict actors that are repeatedly stale."""
        received = [
            (actor, self._updates[actor]) for actor in self._active_actors if actor in self._updates
        ]
        self._updates, self._first_update_at = {}, math.inf
        for actor, updates in received:
            is_stale = not self._learner.is_recent(updates[0])
            self._stale_round_counts[actor] = self._stale_round_counts[actor] + 1 if is_stale else 0
            if self._stale_round_counts[actor] == _MAX_STALE_ROUNDS:
                self._pool.evict(actor, f"Its updates were stale for {_MAX_STALE_ROUNDS} rounds.")
        return [update for _, updates in received for update in updates]

    def end_round(self) -> None:
        """Pass the received updates to the learner, and log their mean statistics."""
        if not (updates := self.take_updates()):
            time.sleep(_IDLE_SLEEP_S)
            return
        rejected_count = self._learner.aggregate(updates)
        stats = [
            {"local_time_loss": update.mean_cost, **asdict(update.stats)} for update in updates
        ]
        means = {name: fmean(row[name] for row in stats) for name in stats[0]}
        finite_means = {name: value for name, value in means.items() if math.isfinite(value)}
        counts = {"updates": len(updates), "refused_updates": rejected_count}
        self._log("round", version=self._learner.version, **finite_means | counts)
        self._rejected_round_count = (
            self._rejected_round_count + 1 if rejected_count == len(updates) else 0
        )
        if self._rejected_round_count == _MAX_REJECTED_ROUNDS:
            raise TrainingError(
                f"All updates were rejected as non-finite or stale for {_MAX_REJECTED_ROUNDS} "
                "consecutive rounds. Reduce learning.learning_rate (currently "
                f"{self._model.settings.learning.learning_rate})."
            )

    def close(self) -> None:
        self._pool.close()

    def _get_target_actor_count(self) -> int:
        """Return the pool size. In synchronous mode it is machine-independent, to be repeatable."""
        if self._has_gpus:
            return max(min(self._cluster.count_gpus(), self._worker_count or MAX_WORKERS), 1)
        if self._worker_count or self._budget.is_synchronous:
            return self._worker_count or 2
        max_actors = _DEFAULT_MAX_ACTORS if self._cluster.is_local else len(self._model.regions)
        return min(self._cluster.count_cores(), max(max_actors, _DEFAULT_MAX_ACTORS), MAX_WORKERS)

    def _assign_shards(self) -> None:
        """Reassign the shards if the active actors or the model's recordings have changed."""
        model, actor_count = self._model, len(self._active_actors)
        if self._assignment_key == (self._active_actors, model.recording_count):
            return
        if self._assignment_key[0] != self._active_actors:
            self._log("crew", actors=actor_count, cores=self._cluster.count_cores())
        self._assignment_key = list(self._active_actors), model.recording_count
        shards = partition_regions(
            len(model.regions), max(model.settings.learning.shards or 0, actor_count)
        )
        actor_shards = [shards[actor_index::actor_count] for actor_index in range(actor_count)]
        region_indices = [
            [index for shard in assigned_shards for index in shard]
            for assigned_shards in actor_shards
        ]
        self._pending_assignments = {
            actor: ShardAssignment(
                [model.regions[index] for index in indices],
                list(map(len, assigned_shards)),
                model_params,
                self._learner.optimizer_state,
            )
            for actor, assigned_shards, indices, model_params in zip(
                self._active_actors,
                actor_shards,
                region_indices,
                model.build_shard_params(region_indices),
                strict=True,
            )
        }
