"""Runs plain functions as Ray tasks, which are retried when their node is lost."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from trafficmbrl.errors import TrainingError
from trafficmbrl.runtime.cluster import Cluster

_MAX_ATTEMPT_COUNT = 5
_RETRY_DELAY_S = 1  # lets the cluster detect that the node is gone
_POLL_PERIOD_S = 0.02


class Task:
    """A call that waits for a node if there is none. The function's exceptions are not retried."""

    def __init__(self, cluster: Cluster, function: Callable, *arguments: Any) -> None:
        self._cluster, self._function, self._arguments = cluster, function, arguments
        self._node, self._attempt_count, self._retry_at = "", 0, 0.0
        self._call: Any = None
        self._outcome: list[Any] = []  # its result or its error, once it has one
        self.is_done()

    def is_done(self) -> bool:
        """Poll the call, submit or resubmit it if needed, and return whether it has an outcome."""
        cluster = self._cluster
        if self._call is not None and cluster.is_done(self._call):
            try:
                self._outcome = [cluster.ray.get(self._call)]
            except cluster.ray.exceptions.RayTaskError as error:
                self._outcome = [error.cause]
            except cluster.ray.exceptions.RayError as error:
                self._retry_at = time.monotonic() + _RETRY_DELAY_S
                if self._attempt_count == _MAX_ATTEMPT_COUNT:
                    self._outcome = [
                        TrainingError(f"A task was lost {_MAX_ATTEMPT_COUNT} times: {error}")
                    ]
            self._release_node()
        if not cluster.has_node(self._node):  # Ray may take minutes to fail a call to a dead node
            self.stop()
        is_due = self._call is None and not self._outcome and time.monotonic() >= self._retry_at
        if is_due and (node := cluster.find_least_loaded_node()) is not None:
            self._call, self._node = cluster.call(node, self._function, *self._arguments), node
            cluster.task_counts[node] += 1
            self._attempt_count += 1
        return bool(self._outcome)

    def get_outcome(self) -> Any:
        """Return the result or the exception of a task that is done."""
        return self._outcome[0]

    def result(self) -> Any:
        """Return the result of a task that is done, or raise its exception."""
        if isinstance(self.get_outcome(), Exception):
            raise self.get_outcome()
        return self.get_outcome()

    def stop(self) -> None:
        if self._call is not None:
            self._cluster.ray.cancel(self._call)
            self._release_node()

    def _release_node(self) -> None:
        self._call = None
        self._cluster.task_counts[self._node] -= 1


def run_tasks(
    cluster: Cluster, function: Callable, arguments: Sequence[tuple], max_concurrency: int | None
) -> Iterator[tuple[int, Any]]:
    """Call `function` on each of `arguments`, and yield each index and outcome as it finishes.

    With `max_concurrency` None, one task runs for each core.
    """
    pending, running = list(reversed(range(len(arguments)))), dict[int, Task]()
    try:
        while pending or running:
            while pending and len(running) < (max_concurrency or cluster.count_cores()):
                index = pending.pop()
                running[index] = Task(cluster, function, *arguments[index])
            time.sleep(_POLL_PERIOD_S)
            for index in [index for index, task in running.items() if task.is_done()]:
                yield index, running.pop(index).get_outcome()
    finally:
        for task in running.values():
            task.stop()
