"""Runs instances of a plain class as Ray actors, and replaces those that die or hang."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from trafficmbrl.errors import TrainingError

_TIMEOUT_FACTOR = 20  # timeout_s = _TIMEOUT_FACTOR * max(median_call_s, 1)
_INITIAL_TIMEOUT_S = 600  # for a constructor, and until a call has been timed
_MAX_FAILURES_PER_ACTOR = 5  # with no result between them; more are not caused by the machines


@dataclass(eq=False)
class PooledActor:
    """An actor with at most one call in progress. The first call is its constructor."""

    handle: Any
    call: Any
    called_at: float = field(default_factory=time.monotonic)
    has_started: bool = False


class ActorPool:
    """Each actor requests `cores` and `gpus` from Ray. A request of 1 or more may be queued."""

    def __init__(
        self,
        ray: Any,
        actor_class: type,
        arguments: tuple[Any, ...],
        cores: float,
        on_loss: Callable[[str], None],
        gpus: int = 0,
    ) -> None:
        self.actors: list[PooledActor] = []
        self._ray, self._arguments, self._on_loss = ray, arguments, on_loss
        resources = {"num_cpus": cores, "num_gpus": gpus}
        self._remote_class = ray.remote(**resources, scheduling_strategy="SPREAD")(actor_class)
        self._may_queue = max(cores, gpus) >= 1
        self._durations_s: deque[float] = deque(maxlen=32)
        self._failure_count, self._max_actor_count = 0, 2

    def get_median_call_s(self) -> float:
        return median(self._durations_s or [0])

    def resize(self, count: int) -> None:
        """Start actors, or remove those that have not started, to reach `count`."""
        self._max_actor_count = max(self._max_actor_count, count)
        while len(self.actors) < count:
            handle = self._remote_class.remote(*self._arguments)
            self.actors.append(PooledActor(handle, handle.__ray_ready__.remote()))
        unstarted = [actor for actor in self.actors if not actor.has_started]
        for actor in unstarted[::-1][: len(self.actors) - count]:
            self._remove(actor)

    def submit(self, actor: PooledActor, method: str, argument: Any) -> None:
        actor.called_at = time.monotonic()
        actor.call = getattr(actor.handle, method).remote(argument)

    def wait(self, actors: Iterable[PooledActor], timeout_s: float) -> None:
        """Block until a call of `actors` finishes or `timeout_s` passes, without busy polling."""
        self._ray.wait([actor.call for actor in actors if actor.call], timeout=timeout_s)

    def poll_results(self) -> list[tuple[PooledActor, Any]]:
        """Return the newly finished calls' results, and evict actors that died or timed out."""
        busy = {actor.call: actor for actor in self.actors if actor.call is not None}
        finished, unfinished = self._ray.wait(list(busy), num_returns=len(busy) or 1, timeout=0)
        results, now = [], time.monotonic()
        for actor in map(busy.__getitem__, finished):
            try:
                result = self._ray.get(actor.call)
            except self._ray.exceptions.RayTaskError as error:
                if isinstance(error.cause, TrainingError):
                    raise error.cause from None
                raise TrainingError(f"An actor failed: {error.cause!r}") from None
            except self._ray.exceptions.RayError as error:
                if getattr(error, "actor_init_failed", False):
                    cause = str(error).strip().splitlines()[-1]
                    raise TrainingError(f"An actor failed to start: {cause}") from None
                self.evict(actor, str(error))
                continue
            if actor.has_started:
                results.append((actor, result))
                self._durations_s.append(now - actor.called_at)
                self._failure_count = 0
            actor.call, actor.has_started = None, True
        normal_timeout_s = round(_TIMEOUT_FACTOR * max(self.get_median_call_s(), 1))
        for actor in map(busy.__getitem__, unfinished):
            has_estimate = actor.has_started and self._durations_s
            timeout_s = normal_timeout_s if has_estimate else _INITIAL_TIMEOUT_S
            is_queued = self._may_queue and not actor.has_started
            if now > actor.called_at + timeout_s and not is_queued:
                self.evict(actor, f"The actor's call timed out after {timeout_s} s.")
        return results

    def evict(self, actor: PooledActor, cause: str) -> None:
        """Kill `actor`, and pass `cause` to `on_loss`. The next `resize` replaces it."""
        self._failure_count += 1
        if self._failure_count > _MAX_FAILURES_PER_ACTOR * self._max_actor_count:
            raise TrainingError(f"Actors keep dying. {' '.join(cause.split())}")
        self._remove(actor)
        self._on_loss(cause)

    def close(self) -> None:
        while self.actors:
            self._remove(self.actors[-1])

    def _remove(self, actor: PooledActor) -> None:
        self.actors.remove(actor)
        self._ray.kill(actor.handle)
