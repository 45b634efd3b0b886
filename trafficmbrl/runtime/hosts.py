"""Selects where actors run: on Ray by default, or in this process."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, Protocol

from trafficmbrl.runtime.actors import PooledActor
from trafficmbrl.runtime.cluster import open_cluster


class Pool(Protocol):
    """A resizable set of actors of one class. `ActorPool` documents the methods."""

    actors: list[PooledActor]

    def get_median_call_s(self) -> float: ...
    def resize(self, count: int) -> None: ...
    def submit(self, actor: PooledActor, method: str, argument: Any) -> None: ...
    def wait(self, actors: Iterable[PooledActor], timeout_s: float) -> None: ...
    def poll_results(self) -> list[tuple[PooledActor, Any]]: ...
    def evict(self, actor: PooledActor, cause: str) -> None: ...
    def close(self) -> None: ...


class ActorHost(Protocol):
    """Provides cores and actor pools. `Cluster` and `InProcessHost` implement it."""

    is_local: bool

    def count_cores(self) -> int: ...
    def count_gpus(self) -> int: ...
    def create_actor_pool(
        self,
        actor_class: type,
        arguments: tuple[Any, ...],
        cores: float,
        on_loss: Callable[[str], None],
        gpus: int = 0,
    ) -> Pool: ...


_local_host: ContextVar[ActorHost | None] = ContextVar("local_host", default=None)


@contextmanager
def use_local_host(host: ActorHost) -> Iterator[None]:
    """Run the actors of runs without a cluster address on `host`, in place of a local Ray."""
    with _local_host.set(host):
        yield


def open_local_host(gpus: int = 0) -> AbstractContextManager[ActorHost]:
    """Open the host that `use_local_host` set, or else a local Ray with `gpus` GPUs."""
    host = _local_host.get()
    return nullcontext(host) if host else open_cluster(None, gpus)
