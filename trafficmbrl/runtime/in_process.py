"""Runs actors sequentially in this process, without Ray, for tests and debuggers."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial
from typing import Any

from trafficmbrl.runtime.actors import PooledActor


class InProcessPool:
    """Has `ActorPool`'s interface. `poll_results` runs the submitted calls, so it blocks.

    Arguments and results are copied, as they are between processes.
    """

    def __init__(self, create_actor: Callable[[], Any], on_loss: Callable[[str], None]) -> None:
        self.actors: list[PooledActor] = []
        self._create_actor, self._on_loss = create_actor, on_loss

    def get_median_call_s(self) -> float:
        """Return 0, since no call is in progress after a poll."""
        return 0

    def resize(self, count: int) -> None:
        while len(self.actors) < count:
            self.actors.append(PooledActor(self._create_actor(), call=None, has_started=True))

    def submit(self, actor: PooledActor, method: str, argument: Any) -> None:
        actor.call = partial(getattr(actor.handle, method), deepcopy(argument))

    def wait(self, actors: Iterable[PooledActor], timeout_s: float) -> None:
        """Return immediately, since calls run only in `poll_results`."""

    def poll_results(self) -> list[tuple[PooledActor, Any]]:
        results = [(actor, deepcopy(actor.call())) for actor in self.actors if actor.call]
        for actor, _ in results:
            actor.call = None
        return results

    def evict(self, actor: PooledActor, cause: str) -> None:
        self.actors.remove(actor)
        self._on_loss(cause)

    def close(self) -> None:
        self.actors.clear()


class InProcessHost:
    """An `ActorHost` with one core and no GPU."""

    is_local = True

    def count_cores(self) -> int:
        return 1

    def count_gpus(self) -> int:
        return 0

    def create_actor_pool(
        self,
        actor_class: type,
        arguments: tuple[Any, ...],
        cores: float,
        on_loss: Callable[[str], None],
        gpus: int = 0,
    ) -> InProcessPool:
        return InProcessPool(lambda: actor_class(*deepcopy(arguments)), on_loss)
