"""Tracks the usable cores: this machine's, or those of a cluster, whose nodes join and leave."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from trafficmbrl.backend.machine import get_usable_core_count, get_version_fingerprint
from trafficmbrl.errors import InputError, TrainingError
from trafficmbrl.runtime.actors import ActorPool
from trafficmbrl.runtime.session import join_ray_cluster, local_ray

_NODE_POLL_PERIOD_S = 0.5
_NO_NODE_TIMEOUT_S = 900  # a scheduler may be slow to grant the first node


class Cluster:
    """The nodes of a running Ray. A node counts once its versions match this process's."""

    def __init__(self, ray: Any, is_local: bool) -> None:
        self.ray, self.is_local = ray, is_local
        self.task_counts: Counter[str] = Counter()  # tasks in progress, by node ID
        self._core_counts: dict[str, int] = {}
        self._probes: dict[str, Any] = {}
        self._polled_at, self._last_node_seen_at = -math.inf, time.monotonic()
        self._remote_functions: dict[Callable, Any] = {}

    def count_cores(self) -> int:
        return get_usable_core_count() if self.is_local else sum(self._poll_core_counts().values())

    def count_gpus(self) -> int:
        return int(self.ray.cluster_resources().get("GPU", 0))

    def create_actor_pool(
        self,
        actor_class: type,
        arguments: tuple[Any, ...],
        cores: float,
        on_loss: Callable[[str], None],
        gpus: int = 0,
    ) -> ActorPool:
        return ActorPool(self.ray, actor_class, arguments, cores, on_loss, gpus)

    def has_node(self, node: str) -> bool:
        return self.is_local or node in self._poll_core_counts()

    def find_least_loaded_node(self) -> str | None:
        """Return the ID with the fewest tasks per core: "" if local, None if there is no node."""
        if self.is_local:
            return ""
        core_counts = self._poll_core_counts()
        return min(
            core_counts,
            key=lambda node: (self.task_counts[node] + 1) / core_counts[node],
            default=None,
        )

    def call(self, node: str, function: Callable, *arguments: Any) -> Any:
        """Submit `function(*arguments)` to `node`, and return Ray's reference to the result."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        if function not in self._remote_functions:
            self._remote_functions[function] = self.ray.remote(num_cpus=0, max_retries=0)(function)
        strategy = NodeAffinitySchedulingStrategy(node, soft=False) if node else "DEFAULT"
        return (
            self._remote_functions[function]
            .options(scheduling_strategy=strategy)
            .remote(*arguments)
        )

    def put(self, value: object) -> Any:
        """Store `value` once for many calls, which receive the value in place of the reference."""
        return self.ray.put(value)

    def is_done(self, call: Any) -> bool:
        return bool(self.ray.wait([call], timeout=0)[0])

    def _poll_core_counts(self) -> dict[str, int]:
        """Return the core count of each live and verified node, by node ID."""
        if time.monotonic() > self._polled_at + _NODE_POLL_PERIOD_S:
            live_nodes = [n for n in self.ray.nodes() if n["Alive"] and n["Resources"].get("CPU")]
            self._core_counts = {
                node["NodeID"]: math.ceil(node["Resources"]["CPU"])
                for node in live_nodes
                if node["NodeID"] in self._core_counts or self._verify_version(node)
            }
            self._polled_at = time.monotonic()
            self._last_node_seen_at = (
                self._polled_at if self._core_counts else self._last_node_seen_at
            )
            if self._polled_at > self._last_node_seen_at + _NO_NODE_TIMEOUT_S:
                raise TrainingError(
                    f"The cluster has had no core to offer for {_NO_NODE_TIMEOUT_S} s."
                )
        return self._core_counts

    def _verify_version(self, node: dict[str, Any]) -> bool:
        """Return whether the node's version probe has passed. Raise `InputError` on a mismatch."""
        node_id = node["NodeID"]
        if node_id not in self._probes:
            self._probes[node_id] = self.call(node_id, get_version_fingerprint)
        if not self.is_done(self._probes[node_id]):
            return False
        try:
            remote = self.ray.get(self._probes.pop(node_id))
        except self.ray.exceptions.RayTaskError as error:
            cause = f"can't load this trafficmbrl ({str(error).strip().splitlines()[-1]})"
        except self.ray.exceptions.RayError:
            return False
        else:
            if remote == (local := get_version_fingerprint()):
                return True
            key = next(key for key in local if local[key] != remote.get(key))
            cause = f"has {key} {remote.get(key)}, where this machine has {local[key]}"
        raise InputError(
            f"The node at {node['NodeManagerAddress']} {cause}. Install the same on every machine."
        )


@contextmanager
def open_cluster(address: str | None, gpus: int = 0) -> Iterator[Cluster]:
    """Join the cluster at `address`, or else start a local Ray with `gpus` GPUs."""
    with join_ray_cluster(address) if address else local_ray(gpus) as ray:
        yield Cluster(ray, is_local=not address)
